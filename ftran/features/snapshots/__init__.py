"""Files that are all of a table."""
