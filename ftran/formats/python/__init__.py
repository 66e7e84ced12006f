"""Files that a function of the user's reads."""
