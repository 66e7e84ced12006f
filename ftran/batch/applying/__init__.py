"""How a file's records get from their units to the tables and their rows."""
