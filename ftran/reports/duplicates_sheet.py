"""Lists a file's duplicate rows, apart from the failed ones: sent back with those, they would be applied."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ftran.errors import RecordCode
from ftran.formats.xlsx_mark import DUPLICATES_SHEET
from ftran.formats.xlsx_writer import ExactWorksheet
from ftran.records.columns import LINE
from ftran.reports import stored, template
from ftran.secrecy.causes import Quoting, of_records
from ftran.store.database import Connection
from ftran.store.files import File

_MAX_LISTED = 10_000


def add(workbook: Any, connection: Connection, file: File, quoting: Quoting) -> None:
    listed = list(islice(_duplicates(connection, file, quoting), _MAX_LISTED)) if file.skipped else []
    if not listed:
        return
    sheet = workbook.add_worksheet(DUPLICATES_SHEET, ExactWorksheet)
    sheet.set_tab_color("#FFE699")
    template.fit_to_page(sheet)
    sheet.set_column(0, 0, 12)
    sheet.set_column(1, 1, 70)
    sheet.write_string(0, 0, file.request_type, workbook.add_format(template.TITLE))
    sheet.write_string(1, 0, f"These rows of {file} were skipped. They need no fixing.")
    if len(listed) == _MAX_LISTED:
        sheet.write_string(2, 0, f"Only the first {_MAX_LISTED:,} are listed.")
    heading = workbook.add_format(template.OPTIONAL)
    for column, title in enumerate(("Row", "Why it was skipped")):
        sheet.write_string(3, column, title, heading)
    for index, (line, why) in enumerate(listed, 4):
        sheet.write_string(index, 0, f"Row {line}")
        sheet.write_string(index, 1, why)


def _duplicates(connection: Connection, file: File, quoting: Quoting) -> Iterator[tuple[int, str]]:
    for records in stored.in_rows(connection, file, ("SKIPPED",)):
        for line, causes in zip(records[LINE], of_records(records["errors"], quoting), strict=True):
            for cause in causes:
                if cause.get("code") == RecordCode.DUPLICATE_RECORD:
                    yield line, cause.get("detail") or cause["message"]
