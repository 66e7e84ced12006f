"""When a feed runs, what it is waiting for, and how it stands."""
