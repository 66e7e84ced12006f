"""What looking for a value in JSON and in XML have in common."""

from functools import lru_cache

from ftran.formats.pieces import MAX_COLUMNS
from ftran.formats.table import simplified

plain = lru_cache(maxsize=4 * MAX_COLUMNS)(simplified)
"""A name without its case and spacing. The same few come in every record."""


class Fault(Exception):
    """Why well-formed text gives no value, in words that quote none of it."""

    def __init__(self, problem: str, key: str | None = None) -> None:
        super().__init__(problem)
        self.key = key

    def added_to(self, earlier: str | None, field: str) -> str:
        return f"{earlier or ''} {field} {self}.".lstrip()
