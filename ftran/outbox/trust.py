"""Whom a mail server's certificate must come from."""

from ftran.services.http_access import trusting

__all__ = ["trusting"]
