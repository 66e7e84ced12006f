"""New rows of a delimited file."""

from collections.abc import Sequence

import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.composers import Spot, Spots, dialect_of, refuse, refuse_matching
from ftran.formats.delimited.escapes import in_pattern
from ftran.formats.delimited.rows import SPAN, Grammar, holding_records
from ftran.formats.table_composer import TableComposer
from ftran.formats.text import line_end_characters
from ftran.records.columns import LINE, RECORD_NO


class DelimitedComposer(TableComposer):
    def __init__(self, request_type: RequestType, spots: Spots) -> None:
        self._file = file = request_type.file
        self._delimiter = file.delimiter or ("|" if file.format == "psv" else ",")
        self._child_tags = [str(child.tag) for child in request_type.children]
        self._grammar = Grammar(self._delimiter, file.quote_mark, file.escape)
        super().__init__(request_type, spots, dialect_of(file) | {"delimiter": self._delimiter})

    def row(self, cells: pl.DataFrame, spots: Sequence[Spot]) -> pl.Series:
        file = self._file
        if next_line := line_end_characters(file.encoding).removeprefix("\r\n"):
            refuse_matching(cells, spots, in_pattern(next_line), "has a line end")
        if not (file.quote_mark or file.escape):
            for spot in spots:
                is_cut = spot.text.str.contains(rf"[\r\n]|{self._parts_cells()}")
                refuse(cells, is_cut, "has a line end or the delimiter, and the layout has no quote", spot)
        rows = self._grammar.rows(cells, file.ignore_lines)
        if file.quote is None and not file.escape and (has_ends := rows.str.contains(r"[\r\n]")).any():
            spans = self._grammar.masks.on(rows).to_frame(SPAN).with_row_index(LINE).filter(has_ends)
            doubtful = holding_records(spans, len(self.layout.columns), self._grammar, self._child_tags)
            is_doubtful = pl.int_range(pl.len()).is_in(doubtful.cast(pl.Int64).implode())
            refuse(
                cells, is_doubtful, "has a value with lines that look like records, and `quote` is not set"
            )
        if file.ignore_lines and not cells[RECORD_NO].has_nulls():
            refuse(cells, rows.str.contains(file.ignore_lines), "would match ignore_lines")
        return rows

    def _parts_cells(self) -> str:
        """Beside a long delimiter, a part of one would make a second."""
        marks = f"[{in_pattern(self._delimiter)}]"
        return rf"{in_pattern(self._delimiter)}|\A{marks}|{marks}\z"


composer = DelimitedComposer
