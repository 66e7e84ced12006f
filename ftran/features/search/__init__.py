"""Finding records by their id, their key or any field."""
