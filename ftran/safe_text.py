"""Users' text, made safe for one line of output or for the database."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """A file's name or value may hold line ends and terminal controls, which must not forge a line."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def storable(text: str) -> str:
    """PostgreSQL takes neither NUL, which becomes its symbol, nor a name's bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\u2400")
