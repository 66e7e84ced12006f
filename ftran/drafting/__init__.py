"""Drafts a request type and its table from a sample file."""
