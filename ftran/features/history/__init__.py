"""The history of tracked tables: keeping it, reading it, and bringing in an old system's."""
