"""Excel workbooks: one sheet's rows, read as a table."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.config.layout import Locator
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.formats import table, xlsx_fields, xlsx_row_text, xlsx_rows
from ftran.formats.column_names import column_of
from ftran.formats.pieces import TAG
from ftran.formats.xlsx_cells import cell_name, filled_cells
from ftran.formats.xlsx_sheet_choice import check_other_sheets
from ftran.formats.xlsx_workbook import Workbook
from ftran.records.columns import FAULT, LINE, TEXT, cell
from ftran.records.layout import Layout

log = logging.getLogger("ftran")

check = table.check

_IS_RECORD = pl.col(TAG).is_null()


class XlsxReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType) -> None:
        self._type = request_type
        self._source: Iterable[pl.DataFrame] = ()
        self._waiting: list[pl.DataFrame] = []
        """The cells of the rows that the TableReader has taken and not yet given back."""
        self._warned = False
        dialect = {}
        if stream.seek(0, os.SEEK_END):
            stream.seek(0)
            max_bytes = request_type.overrides.get("max_file_bytes", Settings().max_file_bytes)
            workbook = Workbook(stream, max_bytes)
            sheet = workbook.sheet(request_type.file.sheet)
            if request_type.file.sheet is None:
                check_other_sheets(workbook, sheet, request_type)
            self._source = xlsx_rows.bounded(filled_cells(workbook, sheet), max_bytes)
            dialect["sheet"] = sheet.name
        self._table = table.TableReader(request_type, dialect)

    @property
    def layout(self) -> Layout:
        return self._table.layout

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for pieces in self._table.pieces(self._rows()):
            if pieces.height:
                cells = self._cells_up_to(pieces[LINE][-1])
                pieces = self._without_strays(pieces, cells)
                pieces, cells = xlsx_fields.with_numbers(pieces, cells, self._type, self.layout)
                pieces = xlsx_fields.with_faults(pieces, cells, self._type, self.layout)
                yield _with_text(pieces, cells)

    def _rows(self) -> Iterator[pl.DataFrame]:
        last = 0
        for cells in self._source:
            self._waiting.append(cells)
            rows = xlsx_rows.as_rows(cells)
            # Skipped rows count though they are empty, so a file that is written again needs them too.
            if last < (skipped := min(self._type.file.skip_lines, rows[LINE][-1])):
                empty = (
                    pl.int_range(last + 1, skipped + 1, eager=True).to_frame(LINE).join(rows, LINE, "anti")
                )
                rows = pl.concat([rows, empty], how="diagonal").sort(LINE)
            last = rows[LINE][-1]
            # Few rows need their TEXT, so it is made afterwards. Until then the tag serves for messages.
            yield rows.with_columns(pl.col(cell(0)).fill_null("").alias(TEXT))

    def _cells_up_to(self, line: int) -> pl.DataFrame:
        waiting = pl.concat(self._waiting)
        count = waiting["line"].search_sorted(line, side="right")
        self._waiting = [waiting[count:]]
        return waiting[:count]

    def _without_strays(self, pieces: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
        """A row that has cells only to the right of the table is no record."""
        width = len(self.layout.columns)
        if self.layout.places and not self._type.file.column_names:
            width = max(place.cell for place in self.layout.places.values()) + 1
        if not (cells["column"] >= width).any():
            return pieces
        filled = cells.filter(pl.col("text").str.strip_chars() != "")
        strays = filled.filter(pl.col("line").is_first_distinct(), pl.col("column") >= width)
        strays = strays.join(pieces.filter(_IS_RECORD), left_on="line", right_on=LINE, how="semi")
        if strays.height and not self._warned:
            self._warned = True
            first = cell_name(*strays.select("line", "column").row(0))
            log.warning(
                "Rows with cells only outside the table are no records. The first such cell is %s.", first
            )
        return pieces.filter(~pl.col(LINE).is_in(strays["line"].implode()))


reader = XlsxReader


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    row = xlsx_row_text.decode(text)
    for locator, value in values.items():
        if (column := column_of(locator, layout.columns)) is not None:
            xlsx_row_text.put(row, column, value)
    return xlsx_row_text.encode(row)


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    from ftran.formats import xlsx_writer  # Reading need not wait for XlsxWriter to load.

    xlsx_writer.write(stream, pieces, request_type, layout)


def _with_text(pieces: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    rows = pieces.select((~_IS_RECORD | pl.col(FAULT).is_not_null()).arg_true()).to_series()
    if rows.is_empty():
        return pieces
    texts = xlsx_row_text.of_lines(pieces[LINE].gather(rows), cells)
    return pieces.with_columns(pieces[TEXT].clear(pieces.height).scatter(rows, texts))
