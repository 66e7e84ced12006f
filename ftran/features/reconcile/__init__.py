"""What was received, and what became of it, in records and in sums."""
