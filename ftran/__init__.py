"""Applies the records of dropped files to PostgreSQL, each exactly once."""

from ftran.errors import PassingFault

__all__ = ["PassingFault"]
