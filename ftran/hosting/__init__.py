"""What a process that runs unattended owes its host."""
