"""Writes pieces as a workbook in which every value is text."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any, BinaryIO
from zipfile import ZipFile

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.pieces import MAX_RECORD_BYTES
from ftran.formats.xlsx.cells import Cell, Unfit, decode_row
from ftran.formats.xlsx.package import Mark
from ftran.formats.xlsx.workbook import SHEET_ROWS
from ftran.records.columns import TEXT, Layout, cell

AS_TEXT: dict[str, Any] = {"num_format": "@"}
"""So that Excel also keeps what is typed, such as 007, as text."""

_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
_UNWRITABLE = r"[\x00-\x08\x0b-\x1f\ufffe\uffff]"
_TO_ESCAPE = re.compile(rf"{_UNWRITABLE}|_(?=x[0-9A-Fa-f]{{4}})")
_COLUMN_WIDTH = 18
_NO_ROWS = b"<sheetData/>"


class ExactWorksheet(Worksheet):  # type: ignore[misc]
    """Its rows wait in a file without a name, since they may be decrypted. XlsxWriter's own has one."""

    def __init__(self) -> None:
        super().__init__()
        self.xls_strmax = MAX_RECORD_BYTES  # XlsxWriter would cut a longer text.

    def _initialize(self, init_data: dict[str, Any]) -> None:
        super()._initialize(init_data)
        self.constant_memory = True
        self.fh = self.row_data_fh = TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115

    def _write_optimized_sheet_data(self) -> None:
        self.fh.write(_NO_ROWS.decode())  # `_put_rows_in` fills it.

    @staticmethod
    def _escape_control_characters(text: str) -> str:
        # XlsxWriter's own misses escapes that overlap, as in _x0041_x0042_.
        return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)

    def _xml_rich_inline_string(self, text: str, attributes: Any) -> None:
        # XlsxWriter would take a text between <r> and </r> for markup.
        self._xml_inline_string(text, False, attributes)


@contextmanager
def new_workbook(stream: BinaryIO) -> Iterator[Any]:
    """Each of its sheets must be written from the top down."""
    outline = io.BytesIO()
    workbook = Workbook(outline, {"in_memory": True})
    workbook.worksheet_class = ExactWorksheet
    try:
        yield workbook
        workbook.close()
        _put_rows_in(outline, workbook.worksheets(), stream)
    finally:
        for sheet in workbook.worksheets():
            sheet.row_data_fh.close()


def _put_rows_in(outline: BinaryIO, sheets: Sequence[ExactWorksheet], stream: BinaryIO) -> None:
    """Copy a workbook that has all but its rows."""
    waiting: dict[str, Any] = {
        f"xl/worksheets/sheet{number}.xml": one.row_data_fh for number, one in enumerate(sheets, 1)
    }
    with ZipFile(outline) as source, ZipFile(stream, "w") as target:
        for part in source.infolist():
            content = source.read(part)
            if (rows := waiting.get(part.filename)) is None:
                target.writestr(part, content)
                continue
            before, _, after = content.partition(_NO_ROWS)
            part.file_size += rows.tell()  # By this, zipfile knows whether the part needs ZIP64.
            rows.seek(0)
            with target.open(part, "w") as whole:
                whole.write(before + b"<sheetData>")
                shutil.copyfileobj(rows.buffer, whole)
                whole.write(b"</sheetData>" + after)


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    with new_workbook(stream) as workbook:
        if origin := layout.dialect.get("errors of"):
            Mark.of(request_type.code, origin).put(workbook)
        sheet = add_sheet(workbook, request_type, layout.dialect.get("sheet"))
        as_text = workbook.add_format(AS_TEXT)
        sheet.set_column(0, max(len(layout.columns) - 1, 0), _COLUMN_WIDTH, as_text)
        for row, cells in enumerate(_rows(pieces, layout)):
            if row == SHEET_ROWS:  # XlsxWriter would drop the rest.
                message = f"A sheet holds {SHEET_ROWS:,} rows, and there are more."
                raise FtranError(Code.CANNOT_EXPORT, message, "Write fewer at a time, or another format.")
            for column, value in enumerate(cells):
                write_cell(sheet, row, column, value, as_text)


def write_cell(sheet: Any, row: int, column: int, value: Cell, style: Any) -> None:
    if isinstance(value, Unfit):
        _write_unfit(sheet, row, column, value, style)
    elif value:
        sheet.write_string(row, column, value, style)


def add_sheet(workbook: Any, request_type: RequestType, name: str | None) -> Any:
    """At the number that the request type looks for."""
    number = request_type.file.sheet if isinstance(request_type.file.sheet, int) else 1
    unused = [workbook.add_worksheet(f"Unused {index}") for index in range(1, number)]
    sheet = workbook.add_worksheet()
    sheet.name = name or sheet.name
    sheet.activate()
    for other in unused:
        other.hide()
    return sheet


def _rows(pieces: Iterable[pl.DataFrame], layout: Layout) -> Iterator[Sequence[Cell]]:
    for frame in pieces:
        cells = [cell(index) for index in range(len(layout.columns)) if cell(index) in frame.columns]
        for text, *values in frame.select(TEXT, *cells).iter_rows():
            yield values if text is None else decode_row(text)


def _write_unfit(sheet: Any, row: int, column: int, value: Unfit, style: Any) -> None:
    """As text it would be valid, so it is written as a cell that fails again until it is typed over."""
    if value.number is not None:
        sheet.write_number(row, column, float(value.number), style)
    elif value.error in _ERRORS:
        sheet.write_formula(row, column, f"={value.error}", style, value.error)
    else:
        sheet.write_formula(row, column, "=#VALUE!", style, "")
