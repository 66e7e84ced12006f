"""A job's records as workbooks: its failed rows, to be fixed and sent back, or all its rows with results."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.errors import Code, FtranError, RecordCode
from ftran.formats.xlsx.cells import Cell, Unfit, decode_row
from ftran.formats.xlsx.package import DUPLICATES_SHEET, Mark
from ftran.formats.xlsx.workbook import SHEET_ROWS
from ftran.formats.xlsx.writer import AS_TEXT, new_workbook, write_cell
from ftran.records.columns import FAULT, LINE, ORIGINAL_ROW, RECORD_NO, STATUS, TEXT, Layout
from ftran.records.keys import Key
from ftran.records.request import cells_of
from ftran.records.transform import Transform
from ftran.records.values import aliased
from ftran.reports import stored, template
from ftran.reports.reasons import Reasons
from ftran.secrecy.causes import Quoting, of_records
from ftran.services.plan import Plan
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File

REASONS = "Why it was not applied"
CHANGED_LATER = "Changed by a later row"

_MAX_NOTE_LENGTH = 2000

_MAX_DUPLICATES_LISTED = 10_000

NOT_TRIED = "The job ended or stopped before this row was tried."

_MAX_SHEET_NAME = 31


def write_error_workbook(
    stream: BinaryIO,
    connection: Connection,
    file: File,
    statuses: Collection[str],
    quoting: Quoting,
    mark: Mark,
) -> None:
    """The template with a file's failed rows. Sent back, it corrects that file."""
    request_type = files.request_type(connection, file)
    template.require_template(request_type)
    later = _later_changes(connection, file, statuses)
    danger = (
        "a fix that would undo that row's newer values is refused"
        if request_type.sets
        else "your fix would be applied after that row"
    )
    steps = (
        f"The first sheet has the rows of {file.as_job} that were not applied.",
        f'Fix the red cells: the column "{REASONS}" says what is wrong. A row that you delete stays failed.',
        f'Where "{CHANGED_LATER}" is filled in, {danger}.',
        f'Leave the column "{ORIGINAL_ROW}" as it is: it says which row each one replaces.',
        "Then send this workbook as it is. For other changes, start from a new template.",
    )
    with new_workbook(stream) as workbook:
        records = _RecordSheet(
            workbook, connection, file, {REASONS: 90, CHANGED_LATER: 40, ORIGINAL_ROW: 14}, quoting
        )
        sheet = template.lay_out(workbook, request_type, records.names, records.fields, mark, steps)
        records.name_notes(sheet, request_type.file.skip_lines)
        frames = stored.everywhere(connection, file, statuses)
        rows = (row for frame in frames for row in records.rows(frame.filter(details.IS_OUTSTANDING)))
        for index, row in enumerate(rows, request_type.file.skip_lines + 1):
            flag = f"{later[row.record_no]} changed it since." if row.record_no in later else ""
            records.write(sheet, index, row, row.reasons or NOT_TRIED, flag, str(row.line))
        _add_duplicates_sheet(workbook, connection, file, quoting)


def write_merged_workbook(stream: BinaryIO, connection: Connection, file: File, quoting: Quoting) -> None:
    """The file's job: a sheet for each file, in the order of applying, with each row's result."""
    with stored.snapshot(connection):
        job = files.of_job(connection, file.merged_into) if file.merged_into else []
        if not job:
            raise FtranError(
                Code.WRONG_STATUS,
                f"{file} is in no merged job.",
                "An upload joins one when the window of merge_seconds closes.",
            )
        if purged := next((each for each in job if each.purged_at), None):
            raise FtranError(
                Code.PURGED, f"The records of {purged} were purged.", "`ftran files` has its counts."
            )
        with new_workbook(stream) as workbook:
            for each in job:
                sheet = workbook.add_worksheet(_sheet_name(each))
                records = _RecordSheet(workbook, connection, each, {"Result": 16, REASONS: 70}, quoting)
                template.name_columns(workbook, sheet, records.names, records.fields)
                records.name_notes(sheet, 0)
                frames = stored.everywhere(connection, each, details.STATUSES)
                for index, row in enumerate((row for frame in frames for row in records.rows(frame)), 1):
                    records.write(sheet, index, row, row.status, row.reasons)


def _sheet_name(file: File) -> str:
    name = re.sub(r"[^\w .-]|[^\x00-\uffff]", "_", file.file_name)
    return f"{file.file_id} {name}"[:_MAX_SHEET_NAME]


@dataclass(frozen=True)
class _SheetRow:
    record_no: int
    line: int
    status: str
    cells: list[Cell]
    bad: set[int]
    reasons: str


class _RecordSheet:
    """A file's stored records as rows of a sheet, with columns of notes after the file's own."""

    def __init__(
        self, workbook: Any, connection: Connection, file: File, notes: Mapping[str, int], quoting: Quoting
    ) -> None:
        """`notes` has the name and the width of each added column."""
        request_type = files.request_type(connection, file)
        self._file, self._type, self._notes = file, request_type, notes
        self._quoting, self._reasons = quoting, Reasons(connection, file.file_id, request_type)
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

    def rows(self, records: pl.DataFrame) -> Iterator[_SheetRow]:
        own = records.select(RECORD_NO, LINE, STATUS, TEXT, FAULT, *cells_of(self._layout)).rows()
        shown = self._reasons.plain(of_records(records["errors"], self._quoting))
        for (record_no, line, status, text, fault, *read), causes in zip(own, shown, strict=True):
            reasons = [self._reasons.sentence(cause) for cause in causes]
            bad = {
                self._column_of[name] for cause in causes if (name := cause["field"] or "") in self._column_of
            }
            if text is not None and self._type.file.format == "xlsx":
                read = [*decode_row(text), *[None] * len(read)]
            cells = [read[index] for index in self._kept]
            if fault and cells and self._type.file.format != "xlsx":
                # Its values may be in the wrong columns, and in a sheet nothing would show that.
                cells[min(self._column_of.values(), default=0)] = Unfit(error="#VALUE!")
                reasons.append(f"Check every cell, and type over #VALUE!. The line was: {text}")
                bad = set(range(len(cells)))
            bad |= {index for index, value in enumerate(cells) if isinstance(value, Unfit)}
            yield _SheetRow(record_no, line, status, cells, bad, "\n".join(reasons))

    def write(self, sheet: Any, index: int, row: _SheetRow, *notes: str) -> None:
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


def _add_duplicates_sheet(workbook: Any, connection: Connection, file: File, quoting: Quoting) -> None:
    """They are apart from the failed rows: sent back with those, they would be applied."""
    listed = (
        list(islice(_duplicates(connection, file, quoting), _MAX_DUPLICATES_LISTED)) if file.skipped else []
    )
    if not listed:
        return
    sheet = workbook.add_worksheet(DUPLICATES_SHEET)
    sheet.set_tab_color("#FFE699")
    template.fit_to_page(sheet)
    sheet.set_column(0, 0, 12)
    sheet.set_column(1, 1, 70)
    sheet.write_string(0, 0, file.request_type, workbook.add_format(template.TITLE))
    sheet.write_string(1, 0, f"These rows of {file.as_job} were skipped. They need no fixing.")
    if len(listed) == _MAX_DUPLICATES_LISTED:
        sheet.write_string(2, 0, f"Only the first {_MAX_DUPLICATES_LISTED:,} are listed.")
    heading = workbook.add_format(template.OPTIONAL)
    for column, title in enumerate(("Row", "Why it was skipped")):
        sheet.write_string(3, column, title, heading)
    for index, (line, why) in enumerate(listed, 4):
        sheet.write_string(index, 0, f"Row {line}")
        sheet.write_string(index, 1, why)


def _duplicates(connection: Connection, file: File, quoting: Quoting) -> Iterator[tuple[int, str]]:
    reasons = Reasons(connection, file.file_id, files.request_type(connection, file))
    for records in stored.in_rows(connection, file, ("SKIPPED",)):
        shown = reasons.plain(of_records(records["errors"], quoting))
        for line, causes in zip(records[LINE], shown, strict=True):
            for cause in causes:
                if cause.get("code") == RecordCode.DUPLICATE_RECORD:
                    yield line, cause["detail"] or cause["message"]


def _later_changes(connection: Connection, file: File, statuses: Collection[str]) -> dict[int, str]:
    """The failed records whose key a later record of the same job changed: a fix would undo that.

    By record number: the last row with the same key that was applied, or skipped as a duplicate.
    """
    parts = list(_keys(connection, file, statuses))
    if not parts:
        return {}
    failed, found = pl.concat(parts).select(RECORD_NO, "key"), {}
    job = files.of_job(connection, file.merged_into or file.file_id)
    for other in (other for other in job if other.file_id >= file.file_id and other.processed):
        is_own = other.file_id == file.file_id
        for applied in _keys(connection, other, ("PROCESSED", "SKIPPED")):
            pairs = failed.join(applied.unique("key", keep="last"), "key", suffix=" later")
            pairs = pairs.filter(pl.col(f"{RECORD_NO} later") > pl.col(RECORD_NO)) if is_own else pairs
            for record_no, line in pairs.select(RECORD_NO, LINE).rows():
                found[record_no] = f"Row {line} of {other.file_name if is_own else f'job {other.file_id}'}"
    return found


def _keys(connection: Connection, file: File, statuses: Collection[str]) -> Iterator[pl.DataFrame]:
    request_type, key = _with_key(connection, files.request_type(connection, file))
    if not key.fields:
        return
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    for records in stored.in_rows(connection, file, statuses):
        values = {name: parsed.value for name, parsed in transform.values(records, key.names).items()}
        known = records.select(RECORD_NO, LINE).with_columns(aliased(values))
        known = known.filter(pl.any_horizontal(pl.col(key.names).is_not_null()))
        if known.height:
            yield known.select(RECORD_NO, LINE, key=key.exact(known))


def _with_key(connection: Connection, request_type: RequestType) -> tuple[RequestType, Key]:
    try:
        plan = Plan.make(connection, request_type)
    except FtranError:
        # A file is often cancelled because its table is missing, and its rows must still be had.
        return request_type, Key([request_type.field(name) for name in request_type.key or ()])
    return plan.request_type, plan.order.key
