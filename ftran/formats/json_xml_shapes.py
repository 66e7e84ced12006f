"""Takes records apart a frame at a time, where they differ from a sample in their values alone.

The sample goes through the exact reader with each value replaced by its number, which shows where each
cell comes from. One pattern then proves that a record has the sample's shape, and cuts out its values.
Records of no common shape go through the exact reader themselves.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import polars as pl

from ftran.formats.pieces import TAG
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, cell

MIN_RECORDS = 32
"""Fewer are read faster one by one."""
MAX_SAMPLE_CHARACTERS = 20_000
MAX_SAMPLE_VALUES = 200

_MAX_SHAPES = 64
_MAX_MISSES = 4
_WORTH_TWO_CORES = 2_000
_ROW = "#row"

Row = Sequence[str | None]
"""TAG, FAULT, FAULT_FIELD, then the cells."""


class Shape(NamedTuple):
    pattern: str
    """Its group v3 is the value with the number 3. The group v0 is empty, and marks a match."""
    numbers: Sequence[str | None]
    """For each cell, the number of its value."""


class Records(Protocol):
    def exact(self, records: pl.DataFrame) -> list[Row]: ...

    def shape_of(self, line: int, text: str) -> Shape | None: ...

    def cell_of(self, written: pl.Series, index: int) -> pl.Series:
        """A cell, from the values as a shape's pattern cut them out."""


def shape_from(around: Sequence[str], values: Sequence[str], row: Row) -> Shape | None:
    """From the patterns of a sample's values and of what is around them, and the row of its numbers."""
    tag, fault, _, *numbers = row
    if tag or fault:
        return None
    groups = (
        f"(?P<v{number}>{value})" if str(number) in numbers else f"(?:{value})"
        for number, value in enumerate(values, 1)
    )
    body = "".join(group + after for group, after in zip(groups, around[1:], strict=True))
    return Shape(rf"\A(?P<v0>){around[0]}{body}\z", numbers)


def with_cells(pieces: pl.DataFrame, records: Records, width: int) -> pl.DataFrame:
    """Add FAULT, FAULT_FIELD and the cells to frames of LINE, TAG and TEXT."""
    schema = dict.fromkeys([TAG, FAULT, FAULT_FIELD, *map(cell, range(width))], pl.String)
    pieces = pieces.with_row_index(_ROW)
    left = pieces.filter(pl.col(TAG).is_null()).drop(TAG)
    parts = [pl.DataFrame(schema=schema), pieces.filter(pl.col(TAG).is_not_null())]
    misses = 0
    for attempt in range(_MAX_SHAPES):
        if left.height < MIN_RECORDS or misses == _MAX_MISSES:
            break
        before = left.height
        # Steps of the golden ratio spread the samples over the frame.
        line, text = left.select(LINE, TEXT).row(int(before * ((attempt + 1) * 0.618 % 1)))
        if len(text) <= MAX_SAMPLE_CHARACTERS and (shape := records.shape_of(line, text)):
            shaped, left = _split_by(shape, left, records)
            parts.append(shaped)
        misses = misses + 1 if (before - left.height) * 50 <= before else 0
    if left.height:
        rows = records.exact(left)
        columns = dict(zip(schema, zip(*rows, strict=True), strict=True))
        parts.append(left.hstack(pl.DataFrame(columns, schema=schema)))
    return pl.concat(parts, how="diagonal").sort(_ROW).drop(_ROW)


def _split_by(shape: Shape, frame: pl.DataFrame, records: Records) -> tuple[pl.DataFrame, pl.DataFrame]:
    # polars matches on one core, but takes separate frames at once.
    halves = frame.iter_slices(frame.height // 2 + 1) if frame.height > _WORTH_TWO_CORES else [frame]
    cut = pl.col(TEXT).str.extract_groups(shape.pattern).struct.unnest()
    groups = pl.concat(pl.collect_all([half.lazy().select(cut) for half in halves]))
    matched = groups["v0"].is_not_null()
    groups = groups.filter(matched)
    cells = (
        records.cell_of(groups[f"v{number}"], index).alias(cell(index))
        for index, number in enumerate(shape.numbers)
        if number
    )
    return frame.filter(matched).with_columns(cells), frame.filter(~matched)
