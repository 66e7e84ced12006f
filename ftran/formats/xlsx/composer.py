"""New rows of a sheet. Each value is a text cell, so none is ever a formula."""

from collections.abc import Sequence

import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.composers import Spot, Spots, refuse
from ftran.formats.table import CELLS, as_ignore_lines_sees_it
from ftran.formats.table_composer import TableComposer
from ftran.records import json_text
from ftran.records.columns import RECORD_NO

_CELL_CHARACTERS = 32_767


class XlsxComposer(TableComposer):
    def __init__(self, request_type: RequestType, spots: Spots) -> None:
        self._file = file = request_type.file
        super().__init__(request_type, spots, {"sheet": file.sheet} if isinstance(file.sheet, str) else {})

    def row(self, cells: pl.DataFrame, spots: Sequence[Spot]) -> pl.Series:
        for spot in spots:
            is_long = spot.text.str.len_chars() > _CELL_CHARACTERS
            refuse(cells, is_long, f"is longer than the {_CELL_CHARACTERS:,} characters of a cell", spot)
        if pattern := self._file.ignore_lines:
            is_ignored = as_ignore_lines_sees_it().str.contains(pattern) & pl.col(RECORD_NO).is_not_null()
            refuse(cells, is_ignored, "would match ignore_lines")
        return json_text.array_of(cells.select(CELLS))


composer = XlsxComposer
