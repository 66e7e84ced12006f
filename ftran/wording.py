"""Counts and causes, worded alike in commands, emails and pages."""

from collections.abc import Mapping


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(counts: Mapping[str, int]) -> str:
    """Those that are not zero, such as "998 processed, 2 failed"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def shared_cause(count: int, first_line: int, field: str | None, message: str) -> str:
    """To follow "line" or "row"."""
    more = f" and {count - 1:,} more" * (count > 1)
    return f"{first_line}{more}: {field or 'the record'} {message}"
