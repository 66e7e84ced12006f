"""What is written for people: error logs, rejects and listings."""
