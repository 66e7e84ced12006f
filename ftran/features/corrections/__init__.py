"""Files that mend another, and records that are applied out of their order."""
