"""What the JSON and XML readers share: text that can be read twice at once, frames of pieces, and faults."""

import io
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import BinaryIO, NamedTuple, cast

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import FileFormat, Locator
from ftran.errors import FtranError
from ftran.formats.pieces import (
    MAX_COLUMNS,
    MAX_NESTING,
    MAX_RECORD_BYTES,
    TAG,
    USUAL_LIMIT,
    RecordLimit,
    located,
    unreadable,
)
from ftran.formats.table import simplified
from ftran.formats.text import text_blocks
from ftran.records.columns import LINE, TEXT, Layout, Place

PIECE_SCHEMA = {LINE: pl.Int64, TAG: pl.String, TEXT: pl.String}

_MAX_CELLS = 2_000_000

plain = lru_cache(maxsize=4 * MAX_COLUMNS)(simplified)
"""A name without its case and spacing. The same few come in every record."""


class Piece(NamedTuple):
    line: int
    tag: str | None
    text: str


class _View:
    """Its own position in a stream, so that one reading can run ahead of another."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._position = 0

    def seek(self, position: int) -> None:
        self._position = position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        self._stream.seek(self._position)
        data = self._stream.read(size)
        self._position += len(data)
        return data


class Document(NamedTuple):
    stream: BinaryIO
    request_type: RequestType
    block_bytes: int

    def blocks(self, encoding: str | None = None) -> Iterator[str]:
        """The file's text with every line end as LF, which changes no value in either format."""
        view = cast(BinaryIO, _View(self.stream))
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        for block in text_blocks(view, encoding or self.request_type.file.encoding, self.block_bytes):
            yield line_ends.decode(block)
        yield line_ends.decode("", final=True)


def refuse_options(file: FileFormat, *others: str, has_lines: bool = False) -> None:
    """Raise a Mistake for options of the other formats, and for these."""
    of_lines = () if has_lines else ("skip_lines", "ignore_lines")
    for name in ("delimiter", "escape", *of_lines, "record_length", "sheet", *others):
        if getattr(file, name):
            raise Mistake(f"{name} does not apply to {file.format.upper()}.", "Remove it from [file].")


def layout_of(request_type: RequestType, dialect: dict[str, str]) -> Layout:
    names = tuple(field.name for field in request_type.located_fields)
    return Layout(names, {name: Place(index) for index, name in enumerate(names)}, dialect)


def rows_at_a_time(request_type: RequestType) -> int:
    """A block of very short records takes many times its size once each has its cells."""
    return _MAX_CELLS // max(len(request_type.fields), 20)


def with_located(
    pieces: pl.DataFrame, found: Mapping[int, Mapping[Locator, str | None]], locators: Iterable[Locator]
) -> pl.DataFrame:
    """Add the values that were found in the tagged pieces, which are given by row number."""
    columns = []
    for locator in dict.fromkeys(locators):
        column = pl.Series(located(locator), dtype=pl.String).clear(pieces.height)
        values = pl.Series([values.get(locator) for values in found.values()], dtype=pl.String)
        columns.append(column.scatter(list(found), values) if found else column)
    return pieces.with_columns(columns)


def too_long(what: str, line: int, hint: str, limit: RecordLimit = USUAL_LIMIT) -> FtranError:
    return unreadable(
        f"The {what} that starts on line {line} of the file is longer than the limit of "
        f"{limit.bytes // 2**20} MB or {limit.values:,} values.",
        hint,
    )


def too_deep(line: int) -> FtranError:
    return unreadable(
        f"The file is nested more than the limit of {MAX_NESTING} levels deep, at line {line}.",
        "Ask the sender for a flatter file.",
    )


def is_too_long(text: str) -> bool:
    return len(text) > MAX_RECORD_BYTES // 4 and len(text.encode()) > MAX_RECORD_BYTES


class Fault(Exception):
    """Why well-formed text gives no value, in words that quote none of it."""

    def __init__(self, problem: str, key: str | None = None) -> None:
        super().__init__(problem)
        self.key = key

    def added_to(self, earlier: str | None, field: str) -> str:
        return f"{earlier or ''} {field} {self}.".lstrip()
