"""How one file turned out to be laid out. It is stored with the file, as JSON."""

from typing import Any

import msgspec

ORIGINAL_ROW = "Original row"
"""The column of an error workbook that ties each row to its record."""


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a field is among a record's cells."""

    cell: int
    start: int = 0
    length: int | None = None
    """With a length, the field is that many characters of the cell, from `start`."""


class Layout(msgspec.Struct, frozen=True):
    columns: tuple[str, ...] = ()
    """A name for each cell; empty where the file gives none."""
    places: dict[str, Place] = {}
    dialect: dict[str, str] = {}
    """What a writer needs to write the same kind of file: the delimiter, the encoding, the sheet."""

    @classmethod
    def stored(cls, data: dict[str, Any] | None) -> "Layout":
        return msgspec.convert(data or {}, cls)
