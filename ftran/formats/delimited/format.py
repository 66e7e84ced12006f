"""CSV, PSV and other delimited files."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import polars as pl
from msgspec.structs import replace

from ftran.config.request_type import RequestType
from ftran.config.type_spec import FileFormat, Locator
from ftran.formats import table
from ftran.formats.controls import padded_like
from ftran.formats.delimited.rows import SPAN, Grammar, continued, refuse_stray_quotes, row_frames
from ftran.formats.pieces import BLOCK_BYTES, block_bytes_for, unreadable
from ftran.formats.table import column_of, named_fields, names_among
from ftran.formats.text import head_of, ignored, line_end_characters, line_frames, text_dialect, write_lines
from ftran.records.columns import FORMULAS, TEXT, Layout, without
from ftran.records.values import unwrapped

check = table.check

SEP_LINE = re.compile(r'"?sep=([^\w"])"?[,;\t ]*', re.IGNORECASE)
_DELIMITERS = ",;\t|"


class DelimitedReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._stream, self._file = stream, request_type.file
        self._block_bytes = block_bytes_for(request_type, block_bytes)
        dialect = text_dialect(stream, self._file.encoding)
        ends = line_end_characters(dialect["encoding"])
        start = head_of(stream, self._file.encoding)
        head, self._has_feeds = re.split(f"\r\n|[{ends}]", start), "\n" in start
        sep_line = SEP_LINE.fullmatch(head[0])
        self._child_tags = [str(child.tag) for child in request_type.children]
        self._met_formulas = False
        self._sep_lines = 1 if sep_line else 0
        delimiter = sep_line[1] if sep_line else _delimiter(head[self._file.skip_lines :], request_type)
        self._table = table.TableReader(request_type, dialect | {"delimiter": delimiter})

    @property
    def layout(self) -> Layout:
        layout = self._table.layout
        return replace(layout, dialect=layout.dialect | {FORMULAS: "read"}) if self._met_formulas else layout

    def __iter__(self) -> Iterator[pl.DataFrame]:
        set_aside = ignored(self._file, pl.col(TEXT), self._sep_lines).alias(table.IGNORED)
        frames = line_frames(self._stream, self._file.encoding, self._block_bytes)
        grammar = _grammar(self._file, self.layout)
        frames = (lines.with_columns(set_aside) for lines in frames)
        if grammar.escapes:
            frames = continued(frames, grammar.escapes, has_feeds=self._has_feeds)
        for pieces in self._table.pieces(row_frames(frames, grammar, with_spans=self._file.quote is None)):
            if SPAN in pieces.columns:
                refuse_stray_quotes(pieces, len(self.layout.columns), grammar, self._child_tags)
            self._met_formulas = grammar.met_formulas
            yield without(pieces, SPAN)


reader = DelimitedReader


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    grammar = _grammar(request_type.file, layout)
    cells = _cells(text, grammar)
    for locator, value in values.items():
        index = column_of(locator, layout.columns)
        if index is not None:
            cells += [""] * (index + 1 - len(cells))
            old = cells[index].strip().removeprefix("=")
            number = padded_like(old.strip(grammar.quote), value)
            quote = grammar.quote if old.startswith(grammar.quote) or grammar.delimiter in number else ""
            cells[index] = f"{quote}{number}{quote}"
    return str(grammar.masks.off(pl.Series([grammar.delimiter.join(cells)])).item())


def retyped(text: str, values: Mapping[int, str], request_type: RequestType, layout: Layout) -> str:
    """A line with any text in some of its cells, which are counted from 0."""
    grammar = _grammar(request_type.file, layout)
    cells = grammar.masks.off(pl.Series(_cells(text, grammar))).to_list()
    cells += [""] * (max(values) + 1 - len(cells))
    for index, value in values.items():
        cells[index] = pl.select(grammar.quoted(pl.lit(value))).item()
    return layout.dialect["delimiter"].join(cells)


def _cells(text: str, grammar: Grammar) -> list[str]:
    """As written, with the masks on."""
    masked = grammar.masks.on(pl.Series([text])).item()
    return [written[:-1] for written in re.findall(grammar.cell, masked + grammar.delimiter)]


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    grammar = _grammar(request_type.file, layout)
    if layout.dialect.get(FORMULAS) == "kept" and grammar.has_formulas:
        pieces = (frame.with_columns(unwrapped(table.CELLS)) for frame in pieces)
    ignore_lines = request_type.file.ignore_lines
    lines = (
        frame[TEXT].fill_null(grammar.rows(frame, ignore_lines)) if frame[TEXT].has_nulls() else frame[TEXT]
        for frame in pieces
    )
    write_lines(stream, lines, layout.dialect)


def _grammar(file: FileFormat, layout: Layout) -> Grammar:
    return Grammar(layout.dialect["delimiter"], file.quote_mark, file.escape)


def _delimiter(head: list[str], request_type: RequestType) -> str:
    """The format's own, unless just one of the others fits the column names better."""
    file = request_type.file
    usual = "|" if file.format == "psv" else ","
    if file.delimiter or not file.column_names:
        return file.delimiter or usual
    if _fit(head, usual, request_type) == max(1, len(named_fields(request_type))):
        return usual
    fits = {
        mark: _fit(head, mark, request_type)
        for mark in _DELIMITERS
        if mark not in (file.quote_mark, file.escape)
    }
    best = [mark for mark, fit in fits.items() if fit == max(fits.values())]
    if usual in best:
        return usual
    if len(best) > 1:
        raise unreadable(
            f"The file's column names fit more than one delimiter: {' and '.join(map(repr, best))}.",
            "Set `delimiter` under [file].",
        )
    return best[0]


def _fit(head: list[str], delimiter: str, request_type: RequestType) -> int:
    """How many of the names one row has; with no names to look for, whether the first row splits."""
    quote, names = request_type.file.quote_mark, named_fields(request_type)
    rows = csv.reader(
        (line + "\n" for line in head if line.strip()),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=quote != " ",
    )
    fit = 0
    with suppress(csv.Error):  # This is only a look: the reader proper reports what is wrong.
        for row in islice(rows, table.SAMPLE_ROWS if names else 1):
            fit = max(fit, names_among(row, names) if names else len(row) > 1)
            if fit == len(names):
                break
    return fit
