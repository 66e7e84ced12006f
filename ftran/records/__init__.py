"""Transforms and validates records. No input or output."""
