"""Files that people hand in, rather than drop."""
