"""The engine: accept a file, then advance it to its end."""
