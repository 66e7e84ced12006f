"""Counts, worded alike in commands, emails and pages."""

from collections.abc import Mapping


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(counts: Mapping[str, int]) -> str:
    """Those that are not zero, such as "998 processed, 2 failed"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
