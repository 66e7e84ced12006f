"""Applies valid records: one module for each kind of service."""
