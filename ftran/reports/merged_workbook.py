"""A job as one workbook: a sheet for each file, in the order of applying, with each row's result."""

import re
from typing import BinaryIO

from ftran.errors import Code, FtranError
from ftran.formats.xlsx_writer import ExactWorksheet, new_workbook
from ftran.reports import stored, template
from ftran.reports.record_sheet import REASONS, RecordSheet
from ftran.secrecy.causes import Quoting
from ftran.store import details, files
from ftran.store.database import Connection
from ftran.store.files import File

_MAX_SHEET_NAME = 31


def write(stream: BinaryIO, connection: Connection, file: File, quoting: Quoting) -> None:
    """Of the job that the file is in."""
    with connection.transaction():
        # One snapshot, so that a record which a run moves from its unit to its row is seen once.
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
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
                request_type = files.request_type(connection, each)
                sheet = workbook.add_worksheet(_sheet_name(each), ExactWorksheet)
                records = RecordSheet(workbook, each, request_type, {"Result": 16, REASONS: 70}, quoting)
                template.name_columns(workbook, sheet, records.names, records.fields)
                records.name_notes(sheet, 0)
                frames = stored.everywhere(connection, each, details.STATUSES)
                for index, row in enumerate((row for frame in frames for row in records.rows(frame)), 1):
                    records.write(sheet, index, row, row.status, row.reasons)


def _sheet_name(file: File) -> str:
    name = re.sub(r"[^\w .-]|[^\x00-\uffff]", "_", file.file_name)
    return f"{file.file_id} {name}"[:_MAX_SHEET_NAME]
