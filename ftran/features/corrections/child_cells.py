"""The cells of a record's children, where those are lines of a table, so that they can be fixed too.

A fix names a record's own cell by its column, from 0, and a child's by a number that has its line as well.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Child, Field, qualified
from ftran.formats.delimited import format as delimited
from ftran.formats.pieces import MAX_COLUMNS
from ftran.formats.table import column_of
from ftran.formats.xlsx import format as xlsx
from ftran.records import children
from ftran.records.children import CHILD_NO
from ftran.records.columns import LINE, TEXT, Layout, cell


def cell_number(line: int, column: int) -> int:
    return line * MAX_COLUMNS + column


def is_a_childs(number: int) -> bool:
    return number >= MAX_COLUMNS


@dataclass(frozen=True)
class ChildLine:
    kind: str
    line: int
    texts: dict[int, str]
    """By column."""


class ChildCells:
    """For one file."""

    def __init__(self, request_type: RequestType, layout: Layout) -> None:
        self._type, self._layout = request_type, layout
        self._kinds = [child for child in request_type.children if child.tag]
        self.fields: dict[str, dict[int, list[Field]]] = {child.name: {} for child in self._kinds}
        """For each kind of children, the fields that read each column."""
        for child in self._kinds:
            for column, field in zip(self._columns(child), child.located_fields, strict=True):
                if column is not None:
                    its = self.fields[child.name].setdefault(column, [])
                    its.append(request_type.field(qualified(child.name, field.name)))

    def of(self, record: Mapping[str, Any]) -> list[ChildLine]:
        found = [
            ChildLine(child.name, row[LINE], {at: row[cell(n)] or "" for n, at in self._read(child)})
            for child in self._kinds
            for row in self._unpacked(record, child).to_dicts()
        ]
        return sorted(found, key=lambda one: one.line)

    def put(self, record: dict[str, Any], texts: Mapping[int, str]) -> None:
        """Into the record's packed children, for a check of its fields."""
        for child in self._kinds:
            rows = self._unpacked(record, child).drop(CHILD_NO)
            for n, column in self._read(child):
                typed = [texts.get(cell_number(line, column)) for line in rows[LINE]]
                rows = rows.with_columns(pl.Series(cell(n), typed, pl.String).fill_null(rows[cell(n)]))
            if rows.height:
                record[self._packed(child)] = children.packed(rows, 1)[0]

    def put_in_lines(self, lines: pl.DataFrame, texts: Mapping[int, Mapping[int, str]]) -> pl.DataFrame:
        """Into the file's own lines. `texts` is by line and by column."""
        if (rows := lines[LINE].is_in(list(texts)).arg_true()).is_empty():
            return lines
        retyped = [self._retyped(text, texts[line]) for line, text in lines[rows].select(LINE, TEXT).rows()]
        return lines.with_columns(lines[TEXT].clone().scatter(rows, retyped))

    def _retyped(self, text: str, texts: Mapping[int, str]) -> str:
        if self._type.file.format == "xlsx":
            return xlsx.restate(text, {at + 1: new for at, new in texts.items()}, self._type, self._layout)
        return delimited.retyped(text, texts, self._type, self._layout)

    def _columns(self, child: Child) -> list[int | None]:
        return [column_of(field.locator, self._layout.columns) for field in child.located_fields]

    def _read(self, child: Child) -> list[tuple[int, int]]:
        """Each field's place among the packed cells, and its column."""
        return [(n, column) for n, column in enumerate(self._columns(child)) if column is not None]

    def _packed(self, child: Child) -> str:
        return cell(self._layout.places[child.name].cell)

    def _unpacked(self, record: Mapping[str, Any], child: Child) -> pl.DataFrame:
        packed = pl.Series([record[self._packed(child)]], dtype=pl.String)
        return children.unpacked(packed, len(child.located_fields))
