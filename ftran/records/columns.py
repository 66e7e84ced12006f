"""The columns that frames of records carry, and how one file's cells turned out to be laid out.

`#` keeps those columns apart from the names of fields.
"""

from typing import Any

import msgspec
import polars as pl

RECORD_NO = "#record_no"
"""Int64, from 1."""
LINE = "#line"
"""Int64: the line, or the sheet's row, on which it starts, from 1."""
TEXT = "#text"
"""The record as written, where its cells do not hold all of it; else null."""
FAULT = "#fault"
"""Why the reader could not take the record apart, without its values; else null."""
FAULT_FIELD = "#fault_field"
"""The field that the fault is in, where it is in one."""

RECORD_SCHEMA: dict[str, type[pl.DataType]] = {
    RECORD_NO: pl.Int64,
    LINE: pl.Int64,
    TEXT: pl.String,
    FAULT: pl.String,
    FAULT_FIELD: pl.String,
}
"""A frame of records has these columns, then its cells."""


STATUS = "#status"
"""The status that a record has had so far. Only records that were stored before carry it."""
RETRY_COUNT = "#retry_count"
LOOKED_UP = "looked_up"
"""What its lookups gave, as a JSON object. Only records that were applied have it."""
CLEARED = "#cleared"
"""Among a valid record's fields: the names of those that said #CLEAR, as ",a,b,"."""
POSITION = "#position"
"""Among a valid record's fields: its place in the order of applying, from 1."""

ORIGINAL_ROW = "Original row"
"""The column of an error workbook that ties each row to its record."""

FORMULAS = "formulas"
"""In a delimited file's dialect: "read" if it had cells such as ="007", or "kept" if its cells may still."""

_HUGE_RECORD_BYTES = 2 * 2**20


def cell(index: int) -> str:
    """The column of a record's cell, from 0: text as it was read, not trimmed. Empty is null or ""."""
    return f"#{index}"


def unfit(service: int) -> str:
    """Among a valid record's fields: JSON of why they would not fit if that service's `when` held."""
    return f"#unfit_{service}"


# A query is handed to polars' threads and back, which takes longer than a small file's work does. In a frame
# of one row, it also copies every value several times. So these do without one where they can.


def without(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """As `drop`."""
    return frame[[name for name in frame.columns if name not in names]]


def where(frame: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    """As `filter`."""
    if not mask.any():
        return frame.clear()
    return frame if mask.all() and not mask.has_nulls() else frame.filter(mask)


def size_of(frame: pl.DataFrame) -> int:
    """The bytes of its values. polars' own estimate counts a value once if one-row frames repeat it."""
    if frame.height == 1:
        return int(frame.estimated_size())  # It is exact, and a query would copy the values.
    texts = frame.select(pl.col(pl.String).str.len_bytes().sum())
    others = (column.estimated_size() for column in frame if column.dtype != pl.String)
    return int(sum(texts.row(0) if texts.width else ()) + sum(others))


def are_huge(size: int, records: int) -> bool:
    """Whether records of that size in all must go one at a time: each is copied many times on its way."""
    return size > records * _HUGE_RECORD_BYTES


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a field is among a record's cells."""

    cell: int
    start: int = 0
    length: int | None = None
    """With a length, the field is that many characters of the cell, from `start`."""


class Layout(msgspec.Struct, frozen=True):
    """How one file turned out to be laid out. It is stored with the file, as JSON."""

    columns: tuple[str, ...] = ()
    """A name for each cell; empty where the file gives none."""
    places: dict[str, Place] = {}
    dialect: dict[str, str] = {}
    """What a writer needs to write the same kind of file: the delimiter, the encoding, the sheet."""

    @classmethod
    def stored(cls, data: dict[str, Any] | None) -> "Layout":
        return msgspec.convert(data or {}, cls)
