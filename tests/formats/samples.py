"""Reads small files that a test spells out."""

import io
import sys
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import polars as pl
import pytest

from ftran.config.new_home import SHIPPED
from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import FtranError
from ftran.formats.pieces import BLOCK_BYTES
from ftran.formats.reading import Block, Reading, check, format_of
from ftran.formats.rewriting import write_subset
from ftran.records.columns import FAULT, LINE, RECORD_NO
from ftran.records.transform import Transform


def request_type(toml):
    built = RequestType.build(TypeSource("T", f"process = false\n{toml}", {})).for_feed([])
    check(built)
    return built


@dataclass
class Result:
    kind: RequestType
    reading: Reading
    blocks: list

    @property
    def records(self):
        filled = [block.records for block in self.blocks if block.records.height]
        return pl.concat(filled) if filled else pl.DataFrame(schema=[RECORD_NO, LINE, FAULT])

    @property
    def rows(self):
        """Each record's fields as text, or its fault."""
        if self.records.is_empty():
            return []
        values = Transform(self.kind, self.reading.layout, self.reading.constants).values(self.records)
        rows = zip(*(parsed.value for parsed in values.values()), strict=True)
        return [fault or row for fault, row in zip(self.records[FAULT], rows, strict=True)]

    @property
    def line_numbers(self):
        return self.records[LINE].to_list()

    def subset(self, numbers):
        chosen = pl.col(RECORD_NO).is_in(pl.lit(list(numbers), pl.List(pl.Int64)))
        blocks = [Block(block.records.filter(chosen), block.lines) for block in self.blocks]
        stream = io.BytesIO()
        write_subset(stream, lambda: iter(blocks), self.kind, self.reading.layout, self.reading.constants)
        return stream.getvalue()


def read(content, kind, block_bytes=BLOCK_BYTES):
    kind = request_type(kind) if isinstance(kind, str) else kind
    reading = Reading(io.BytesIO(content.encode() if isinstance(content, str) else content), kind, {})
    module = sys.modules[format_of(kind).__name__]
    with patch.object(module, "reader", partial(module.reader, block_bytes=block_bytes)):
        return Result(kind, reading, list(reading))


def refusal(content, kind, block_bytes=BLOCK_BYTES):
    with pytest.raises(FtranError) as raised:
        read(content, kind, block_bytes)
    return raised.value


def shipped(code):
    built = RequestType.build(TypeSource.read(SHIPPED / "request_types" / f"{code}.toml")).for_feed([])
    check(built)
    return built


def named_rows(result, *names):
    places = [[field.name for field in result.kind.fields].index(name) for name in names]
    return [tuple(row[place] for place in places) for row in result.rows]


def child_rows(result, child, *names):
    transform = Transform(result.kind, result.reading.layout, result.reading.constants)
    parsed = transform.children(result.records, child).parsed
    return list(zip(*(parsed[name].value for name in names), strict=True))
