"""Applies the records of dropped files to PostgreSQL, each exactly once."""
