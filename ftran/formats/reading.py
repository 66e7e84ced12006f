"""The engine's one way into a file: its records in blocks."""

from collections.abc import Iterator
from decimal import Decimal
from typing import BinaryIO, NamedTuple

import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.pieces import TAG
from ftran.formats.registry import format_of
from ftran.records.columns import LINE, RECORD_NO, RECORD_SCHEMA, TEXT, cell
from ftran.records.layout import Layout

AFTER = "after"


class Block(NamedTuple):
    records: pl.DataFrame
    lines: pl.DataFrame


class Reading:
    def __init__(self, stream: BinaryIO, request_type: RequestType, feed_values: dict[str, str]) -> None:
        self._reader = format_of(request_type).reader(stream, request_type)
        self.constants: dict[str, str | None] = dict(feed_values)
        self.total = 0
        self.sequence: str | None = None
        self.header: dict[str, str | None] | None = None
        self.footer: dict[str, str | None] | None = None
        self.totals: dict[str, Decimal] = {}

    @property
    def layout(self) -> Layout:
        return self._reader.layout

    def __iter__(self) -> Iterator[Block]:
        is_record = pl.col(TAG).is_null()
        for pieces in self._reader:
            pieces = pieces.with_columns((is_record.cum_sum().cast(pl.Int64) + self.total).alias(RECORD_NO))
            cells = map(cell, range(len(self.layout.columns)))
            records = pieces.filter(is_record).select(*RECORD_SCHEMA, *cells)
            self.total += records.height
            yield Block(
                records, pieces.filter(~is_record).select(pl.col(RECORD_NO).alias(AFTER), LINE, TAG, TEXT)
            )
