"""The processes that run unattended: the daemon and the workers."""
