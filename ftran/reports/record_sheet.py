"""A file's stored records as rows of a sheet, with columns of notes after the file's own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ftran.config.field import Field
from ftran.config.request_type import RequestType
from ftran.config.template_columns import column_name
from ftran.errors import Code, FtranError, RecordCode
from ftran.formats import xlsx_row_text
from ftran.formats.xlsx_markup import SHEET_ROWS
from ftran.formats.xlsx_row_text import Cell, Unfit
from ftran.formats.xlsx_writer import AS_TEXT, write_cell
from ftran.records.columns import FAULT, LINE, RECORD_NO, STATUS, TEXT
from ftran.records.layout import ORIGINAL_ROW, Layout
from ftran.records.request import cells_of
from ftran.reports import field_words, template
from ftran.secrecy.causes import Cause, Quoting, of_records
from ftran.store.files import File
from ftran.wording import labelled_cause

REASONS = "Why it was not applied"
CHANGED_LATER = "Changed by a later row"

_MAX_NOTE_LENGTH = 2000


@dataclass(frozen=True)
class SheetRow:
    record_no: int
    line: int
    status: str
    cells: list[Cell]
    bad: set[int]
    reasons: str


class RecordSheet:
    def __init__(
        self, workbook: Any, file: File, request_type: RequestType, notes: Mapping[str, int], quoting: Quoting
    ) -> None:
        """`notes` has the name and the width of each added column."""
        self._file, self._type, self._notes = file, request_type, notes
        self._quoting = quoting
        self._layout = Layout.stored(file.layout)
        places = {name: place.cell for name, place in self._layout.places.items()}
        readers = {cell: request_type.field(name) for name, cell in reversed(places.items())}
        # A file that was an error workbook has notes of its own, which are out of date.
        self._kept = [
            index
            for index, name in enumerate(self._layout.columns)
            if index in readers or name not in (REASONS, CHANGED_LATER, ORIGINAL_ROW)
        ]
        self._column_of = {name: self._kept.index(cell) for name, cell in places.items()}
        self.names = [self._layout.columns[index] for index in self._kept]
        self.fields: list[Field | None] = [readers.get(index) for index in self._kept]
        cell = AS_TEXT | {"valign": "top"}
        self._plain = workbook.add_format(cell)
        self._bad = workbook.add_format(cell | {"bg_color": "#FFC7CE", "font_color": "#9C0006", "border": 1})
        self._note = workbook.add_format(template.WRAPPED | {"font_color": "#9C0006"})
        self._heading = workbook.add_format(template.HEADING | {"bg_color": "#FFE699"})

    def name_notes(self, sheet: Any, row: int) -> None:
        for column, (name, width) in enumerate(self._notes.items(), len(self.names)):
            sheet.set_column(column, column, width)
            sheet.write_string(row, column, name, self._heading)

    def rows(self, records: pl.DataFrame) -> Iterator[SheetRow]:
        own = records.select(RECORD_NO, LINE, STATUS, TEXT, FAULT, *cells_of(self._layout)).rows()
        shown = of_records(records["errors"], self._quoting)
        for (record_no, line, status, text, fault, *read), causes in zip(own, shown, strict=True):
            reasons = [self._reason(cause) for cause in causes]
            bad = {
                self._column_of[name] for cause in causes if (name := cause["field"] or "") in self._column_of
            }
            if text is not None and self._type.file.format == "xlsx":
                read = [*xlsx_row_text.decode(text), *[None] * len(read)]
            cells = [read[index] for index in self._kept]
            if fault and cells and self._type.file.format != "xlsx":
                # Its values may be in the wrong columns, and in a sheet nothing would show that.
                cells[min(self._column_of.values(), default=0)] = Unfit(error="#VALUE!")
                reasons.append(f"Check every cell, and type over #VALUE!. The line was: {text}")
                bad = set(range(len(cells)))
            bad |= {index for index, value in enumerate(cells) if isinstance(value, Unfit)}
            yield SheetRow(record_no, line, status, cells, bad, "\n".join(reasons))

    def write(self, sheet: Any, index: int, row: SheetRow, *notes: str) -> None:
        if index >= SHEET_ROWS:
            raise FtranError(
                Code.TOO_LARGE,
                f"The rows of {self._file} do not fit a sheet, which holds {SHEET_ROWS:,}.",
                "Write them in the file's own format.",
            )
        notes = tuple(
            note if len(note) <= _MAX_NOTE_LENGTH else f"{note[:_MAX_NOTE_LENGTH]}..." for note in notes
        )
        if row.reasons:
            sheet.set_row(index, template.height_for(notes, list(self._notes.values())))
        for column, value in enumerate(row.cells):
            if value:
                write_cell(sheet, index, column, value, self._bad if column in row.bad else self._plain)
            elif column in row.bad:
                sheet.write_blank(index, column, None, self._bad)
        for column, note in enumerate(notes, len(row.cells)):
            if note:
                sheet.write_string(index, column, note, self._note if row.reasons else self._plain)

    def _reason(self, cause: Cause) -> str:
        name, message = cause.get("field"), cause["message"] or ""
        if cause.get("code") == RecordCode.SERVICE_REFUSED and cause.get("detail"):
            message = ""  # It only names the service, whose own words follow.
        column = None
        if name and name in self._column_of:
            field = self._type.field(name)
            column, message = column_name(field), field_words.for_people(message, field, self._type)
        return ": ".join(filter(None, (labelled_cause(name, message, column), cause.get("detail"))))
