"""The template with a file's failed rows. Sent back, it corrects that file."""

from collections.abc import Collection
from typing import BinaryIO

from ftran.formats.xlsx_mark import Mark
from ftran.formats.xlsx_writer import new_workbook
from ftran.records.layout import ORIGINAL_ROW
from ftran.reports import duplicates_sheet, stored, template
from ftran.reports.later_changes import later_changes
from ftran.reports.record_sheet import CHANGED_LATER, REASONS, RecordSheet
from ftran.secrecy.causes import Quoting
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File

_NOT_TRIED = "It was given up before it was tried."


def write(
    stream: BinaryIO,
    connection: Connection,
    file: File,
    statuses: Collection[str],
    quoting: Quoting,
    written_after: int,
) -> None:
    request_type = files.request_type(connection, file)
    template.require_template(request_type)
    later = later_changes(connection, file, statuses)
    danger = (
        "a fix that would undo that row's newer values is refused"
        if request_type.sets
        else "your fix would be applied after that row"
    )
    steps = (
        f"The first sheet has the rows of {file} that were not applied.",
        f'Fix the red cells: the column "{REASONS}" says what is wrong. A row that you delete stays failed.',
        f'Where "{CHANGED_LATER}" is filled in, {danger}.',
        f'Leave the column "{ORIGINAL_ROW}" as it is: it says which row each one replaces.',
        "Then send this workbook as it is. For other changes, start from a new template.",
    )
    mark = Mark(request_type.code, file.file_id, file.sha256, written_after)
    with new_workbook(stream) as workbook:
        records = RecordSheet(
            workbook, file, request_type, {REASONS: 90, CHANGED_LATER: 40, ORIGINAL_ROW: 14}, quoting
        )
        sheet = template.lay_out(workbook, request_type, records.names, records.fields, mark, steps)
        records.name_notes(sheet, request_type.file.skip_lines)
        frames = stored.in_rows(connection, file, statuses)
        rows = (row for frame in frames for row in records.rows(frame.filter(details.IS_OUTSTANDING)))
        for index, row in enumerate(rows, request_type.file.skip_lines + 1):
            flag = f"{later[row.record_no]} changed it since." if row.record_no in later else ""
            records.write(sheet, index, row, row.reasons or _NOT_TRIED, flag, str(row.line))
        duplicates_sheet.add(workbook, connection, file, quoting)
