"""Removing one entity's values from all that ftran keeps."""
