"""Turns rows of cells, from a delimited file or a sheet, into pieces.

    table = TableReader(request_type, dialect)
    yield from table.pieces(frames)  # then table.layout

The frames hold the file's rows in order; empty rows may be left out. Their columns:

- LINE, and TEXT: the row as the format's writer wants it back. It is kept for rows that are no
  record and for records with a FAULT, and set to null for the others.
- cell(0), cell(1) and so on, as text, with no gap. Frames may differ in how many they have.
- FAULT and FAULT_FIELD, if the reader found any.
- WIDTH, in a delimited file: how many cells the row was written with. With it, a record with too few
  cells or with extra filled ones fails. Without it, cells outside the layout are dropped.
- IGNORED, if the reader applies skip_lines and ignore_lines itself. Without it, ignore_lines is
  matched against the cells joined by commas.

Any other column is passed through. Empty rows are dropped, unless they are skipped or ignored.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl
import polars.selectors as cs

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.formats import column_names
from ftran.formats.column_names import Row, column_of
from ftran.formats.lines import ignored
from ftran.formats.pieces import FILLER, MAX_COLUMNS, TAG, located, unreadable
from ftran.formats.row_faults import is_blank, repeated_names, row_of_totals, wrong_width
from ftran.formats.structure import no_header
from ftran.formats.tags import refuse_unknown_tags
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, cell, size_of
from ftran.records.layout import Layout

WIDTH = "#width"
IGNORED = "#ignored"
CELLS = cs.matches(r"^#[0-9]+$")

MAX_CELLS = 2_000_000
"""In one frame, so that a few wide rows among many short ones cannot fill the memory."""

SAMPLE_ROWS = 100
_MAX_HELD_BYTES = 64 * 2**20
_NO_TEXT = pl.lit(None, pl.String)
_IS_RECORD = pl.col(TAG).is_null()


def check(request_type: RequestType) -> None:
    """Raise a Mistake for a locator that cannot be a column."""
    sources = [field.source for field in request_type.located_fields if field.source is not None]
    for locator in chain(sources, *(line.locators for line in request_type.tagged)):
        if isinstance(locator, str) and not request_type.file.column_names:
            raise Mistake(
                f"{locator} is a column's name, but column_names is false.",
                "Give the column's number, from 1 and without quotes.",
            )
        if isinstance(locator, int) and locator > MAX_COLUMNS:
            raise Mistake(
                f"column {locator} is past the limit of {MAX_COLUMNS:,} columns.",
                "Give the column's number, from 1.",
            )


class TableReader:
    def __init__(self, request_type: RequestType, dialect: dict[str, str]) -> None:
        self._type = request_type
        self._names_line = 0
        self.layout = Layout(dialect=dialect)

    def pieces(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        tagged = map(self._tagged, frames)
        held: deque[pl.DataFrame] = deque()
        sample: list[Row] = []
        lacking, held_bytes = self._type.header, 0
        for frame in tagged:
            lacking = None if lacking and (frame[TAG] == lacking.tag).any() else lacking
            sample += _rows(frame.filter(_IS_RECORD).head(SAMPLE_ROWS - len(sample)))
            if not sample and not self._locates_by_name():
                yield self._finished(frame)
                continue
            held.append(frame)
            held_bytes += size_of(frame)
            if len(sample) == SAMPLE_ROWS or (sample and held_bytes > _MAX_HELD_BYTES):
                break
            if held_bytes > _MAX_HELD_BYTES:
                raise unreadable("The file's column names are not near its start.", "Check the tags.")
        if lacking:  # Said first, since a header with a wrong tag would pass for a stray record.
            raise no_header(lacking)
        self._settle(sample)
        sample.clear()
        for frame in chain((held.popleft() for _ in range(len(held))), tagged):
            for part in frame.iter_slices(MAX_CELLS // max(1, len(self.layout.columns))):
                yield self._finished(part)

    def _locates_by_name(self) -> bool:
        return any(isinstance(locator, str) for line in self._type.tagged for locator in line.locators)

    def _tagged(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = _with_columns(frame, [cell(0), FAULT, FAULT_FIELD])
        if IGNORED not in frame.columns:
            joined = pl.concat_str(CELLS.fill_null(""), separator=",").str.strip_chars_end(",")
            frame = frame.with_columns(ignored(self._type.file, joined).alias(IGNORED))
        first = pl.col(cell(0)).str.strip_chars()
        tags = [line.tag for line in self._type.tagged]
        tag = pl.when(IGNORED).then(pl.lit(FILLER))
        frame = frame.with_columns((tag.when(first.is_in(tags)).then(first) if tags else tag).alias(TAG))
        empty = frame
        for name in cs.expand_selector(frame, CELLS):
            empty = empty.filter(is_blank(pl.col(name)))
            if empty.is_empty():
                return frame.drop(IGNORED)
        lines = empty.filter(_IS_RECORD & pl.col(FAULT).is_null())[LINE]
        return frame.filter(~pl.col(LINE).is_in(lines.implode())).drop(IGNORED)

    def _settle(self, sample: list[Row]) -> None:
        """Fix the layout, from the first rows that are neither tagged nor ignored."""
        names: list[str] = []
        if self._type.file.column_names and sample:
            row = column_names.find_names(sample, self._type)
            self._names_line, names = row.line, row.cells
            places = column_names.places_by_name(row, self._type)
        else:
            places = column_names.places_by_position(self._type)
        width = max([len(names), *(place.cell + 1 for place in places.values())])
        if not names and all(field.source for field in self._type.located_fields):
            width = max(width, _usual_width(sample))
        if width > MAX_COLUMNS:
            raise unreadable(
                f"The file has {width:,} columns; the limit is {MAX_COLUMNS:,}.", "Have unused ones left out."
            )
        self.layout = Layout((*names, *[""] * (width - len(names))), places, self.layout.dialect)

    def _finished(self, frame: pl.DataFrame) -> pl.DataFrame:
        cells = [cell(index) for index in range(len(self.layout.columns))]
        present = tuple(map(cell, range(len(cs.expand_selector(frame, CELLS)))))
        frame = _with_columns(frame, cells)
        if frame.height and frame[LINE][0] <= self._names_line:
            above = _IS_RECORD & (pl.col(LINE) <= self._names_line)
            frame = frame.with_columns(pl.when(above).then(pl.lit(FILLER)).otherwise(TAG).alias(TAG))
        if record_tag := self._type.file.record_tag:
            refuse_unknown_tags(frame, pl.col(cell(0)).str.strip_chars().eq_missing(record_tag), self._type)
        extra = present[len(cells) :]
        faults = self._faults(frame, extra) if cells else []
        fault = pl.coalesce(FAULT, *(pl.when(_IS_RECORD).then(fault) for fault in faults))
        return (
            frame.with_columns(fault, **self._located(present))
            .with_columns(pl.when(~_IS_RECORD | pl.col(FAULT).is_not_null()).then(TEXT).alias(TEXT))
            .drop(WIDTH, *extra, strict=False)
        )

    def _faults(self, frame: pl.DataFrame, extra: tuple[str, ...]) -> list[pl.Expr]:
        return [
            *(wrong_width(frame[WIDTH], extra, self.layout) if WIDTH in frame.columns else []),
            *repeated_names(frame, self.layout),
            *row_of_totals(frame, self.layout, self._type),
        ]

    def _located(self, present: tuple[str, ...]) -> dict[str, pl.Expr]:
        found = {}
        for locator in chain(*(line.locators for line in self._type.tagged)):
            index = column_of(locator, self.layout.columns)
            if index is None and self._names_line:
                raise unreadable(
                    f"The file has no column {locator}, which a header, footer or addendum reads.",
                    "Check the name, or give the cell's number.",
                )
            absent = index is None or index >= len(present)
            found[located(locator)] = _NO_TEXT if absent else pl.when(~_IS_RECORD).then(cell(index or 0))
        return found


def _with_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    present = set(frame.columns)
    return frame.with_columns(_NO_TEXT.alias(name) for name in names if name not in present)


def _rows(frame: pl.DataFrame) -> Iterator[Row]:
    widths = frame[WIDTH].to_list() if WIDTH in frame.columns else [None] * frame.height
    for line, width, texts in zip(frame[LINE], widths, frame.select(CELLS).iter_rows(), strict=True):
        cells = [(text or "").strip() for text in texts]
        while len(cells) > 1 and not cells[-1]:
            cells.pop()
        yield Row(line, cells, width)


def _usual_width(sample: list[Row]) -> int:
    """The last column that is filled in any row of the most common length; the shorter, if two tie."""
    counts = Counter(row.width or 0 for row in sample)
    usual = min(counts, key=lambda width: (-counts[width], width), default=0)
    return max((len(row.cells) for row in sample if (row.width or 0) == usual), default=0)
