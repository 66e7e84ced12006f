"""The values that types are tried on: all those of the first records, then one of each new pattern."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import polars as pl

from ftran.drafting.shape import Shape, no_records
from ftran.records.columns import FAULT, LINE, cell, size_of
from ftran.records.values import aliased, trimmed

_FIRST_CELLS = 400_000
_FIRST_BYTES = 16 * 2**20
_MAX_PATTERNS = 200
_MAX_CHARACTERS = 200  # No number or date is as long.


@dataclass
class Evidence:
    first: pl.DataFrame
    """The first records, with a column for each of the shape's."""
    values: list[pl.Series]
    """For each column, distinct values without nulls."""
    filled: list[bool]
    total: int
    malformed: int
    first_malformed: int | None
    """Its line."""


def text_frames(stream: BinaryIO, shape: Shape) -> Iterator[pl.DataFrame]:
    """The records: LINE, FAULT, and each column's trimmed text."""
    reading = shape.reading(stream)
    for block in reading:
        if block.records.height:
            places = reading.layout.places
            texts = {name: trimmed(pl.col(cell(place.cell))) for name, place in places.items()}
            yield block.records.select(LINE, FAULT, *aliased(texts))


def gather(stream: BinaryIO, shape: Shape) -> Evidence:
    parts: list[pl.DataFrame] = []
    later = [pl.Series(dtype=pl.String) for _ in shape.columns]
    filled = [True] * len(later)
    room, size, total, malformed, first_malformed = max(100, _FIRST_CELLS // len(later)), 0, 0, 0, None
    for frame in text_frames(stream, shape):
        faulty = frame.drop_nulls(FAULT)[LINE]
        total, malformed = total + frame.height, malformed + len(faulty)
        first_malformed = first_malformed or next(iter(faulty), None)
        frame = frame.filter(pl.col(FAULT).is_null()).drop(LINE, FAULT)
        kept = frame[: room if size < _FIRST_BYTES else 0]
        if kept.height:
            parts.append(kept)
            room, size = room - kept.height, size + size_of(frame)
        for index, texts in enumerate(frame):
            filled[index] &= not texts.has_nulls()
            if kept.height < frame.height and len(later[index]) < _MAX_PATTERNS:
                later[index] = _one_of_each_pattern(pl.concat([later[index], _distinct(texts)]))
    if not parts:
        raise no_records()
    first = pl.concat(parts)
    values = [_distinct(pl.concat([texts, more])) for texts, more in zip(first, later, strict=True)]
    return Evidence(first, values, filled, total, malformed, first_malformed)


def _distinct(texts: pl.Series) -> pl.Series:
    return texts.drop_nulls().str.head(_MAX_CHARACTERS).unique(maintain_order=True)


def _one_of_each_pattern(texts: pl.Series) -> pl.Series:
    """007 has another pattern than 123, so that a code late in the sample still keeps its column text."""
    patterns = texts.str.contains("^[-+]?0").cast(pl.String) + texts.str.replace_all("[0-9]", "9")
    # Through a list, so that the few that are kept do not hold on to their whole block.
    return pl.Series(texts.filter(patterns.is_first_distinct())[:_MAX_PATTERNS].to_list(), dtype=pl.String)
