"""`ftran recover`: brings a restored database up to its archive."""
