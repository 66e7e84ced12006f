"""Counts, causes and users' text, put into words alike for commands, emails, pages and logs."""

import re
from collections.abc import Mapping

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

CHILD_PLACE = " (child {}, on line {})"
"""In the message of a cause that is a child's: its number in its record, and its line."""
ANY_CHILD_PLACE = r" \(child [0-9]+, on line [0-9]+\)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(counts: Mapping[str, int]) -> str:
    """Those that are not zero, such as "998 processed, 2 failed"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def is_sentence(field: str | None, message: str) -> bool:
    """Whether a cause's message has a subject of its own, so that none may be put before it.

    Most messages follow their field or "the record": "is required". Those of a reader are whole sentences,
    and are stored so: "The record has 1 cell, not 3." or "info matches 2 times."
    """
    return message[:1].isupper() or (bool(field) and message.startswith(f"{field} ") and "." in message)


def cause_clause(field: str | None, message: str, column: str | None = None) -> str:
    """A cause with its subject, once, to go inside a sentence. `column` is the field's name in the file."""
    if not is_sentence(field, message):
        return f"{column or field or 'the record'} {message}"
    if field and message.startswith(f"{field} "):
        return f"{column or field}{message.removeprefix(field).removesuffix('.')}"
    return f"{message[0].lower()}{message[1:].removesuffix('.')}"


def labelled_cause(field: str | None, message: str, column: str | None = None) -> str:
    """A cause that stands alone: "amount: is required"."""
    return ": ".join(filter(None, (None if is_sentence(field, message) else column or field, message)))


def printable(text: object) -> str:
    """A file's name or value may hold line ends and terminal controls, which must not forge a line."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def storable(text: str) -> str:
    """PostgreSQL takes neither NUL, which becomes its symbol, nor a name's bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\u2400")
