"""A reconciliation as a workbook: a sheet of records, and one of sums."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, BinaryIO

from ftran.features.reconcile.reconcile import COLUMNS, Balance, by_type
from ftran.formats.xlsx.writer import new_workbook

_EXCEL_DIGITS = 15
_PLACE = ("Request type", "Feed", "Day")
_UNKNOWN = "Not known: records were purged or erased before this sum was kept."


def name_for(first: date, last: date) -> str:
    return f"reconciliation-{first}-to-{last}.xlsx"


def write(stream: BinaryIO, balances: list[Balance]) -> None:
    rows = [one for total, each in by_type(balances) for one in (*each, total)]
    figures = [column.capitalize() for column in COLUMNS]
    with new_workbook(stream) as workbook:
        records = ((one, one.files, one.corrections, one.refused, *one.records.values()) for one in rows)
        _add_sheet(workbook, "Records", ("Files", "Corrections", "Refused files", *figures), records)
        sums = [
            (one, name, *(by.values() if by else [_UNKNOWN])) for one in rows for name, by in one.sums.items()
        ]
        if sums:
            _add_sheet(workbook, "Sums", ("Sum of", *figures, "Added by corrections"), sums)


def _add_sheet(workbook: Any, name: str, heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    sheet, styles = workbook.add_worksheet(name), {}

    def style(number_format: str, *, bold: bool) -> Any:
        if (number_format, bold) not in styles:
            styles[number_format, bold] = workbook.add_format({"num_format": number_format, "bold": bold})
        return styles[number_format, bold]

    sheet.set_column(0, 1, 26)
    sheet.set_column(2, len(_PLACE) + len(heads), 19)
    sheet.freeze_panes(1, 0)
    sheet.write_row(0, 0, (*_PLACE, *heads), style("@", bold=True))
    for row, (balance, *figures) in enumerate(rows, 1):
        bold = balance.day is None
        for column, cell in enumerate(
            (balance.request_type, balance.feed or "", balance.day or "Total", *figures)
        ):
            if isinstance(cell, date):
                sheet.write_datetime(row, column, cell, style("yyyy-mm-dd", bold=bold))
            elif isinstance(cell, str):
                sheet.write_string(row, column, cell, style("@", bold=bold))
            elif len((number := Decimal(cell)).as_tuple().digits) > _EXCEL_DIGITS:
                # As a number, Excel would round it.
                sheet.write_string(row, column, f"{number:f}", style("@", bold=bold))
            else:
                places = "0" * -int(number.as_tuple().exponent)
                sheet.write_number(
                    row, column, float(number), style(f"#,##0.{places}".rstrip("."), bold=bold)
                )
