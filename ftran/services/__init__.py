"""Applies valid records, by each kind of service."""
