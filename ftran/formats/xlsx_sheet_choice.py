"""Makes sure that reading only the first visible sheet leaves no records behind."""

import logging

import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.column_names import names_among, sought_names
from ftran.formats.pieces import unreadable
from ftran.formats.table import SAMPLE_ROWS
from ftran.formats.xlsx_cells import filled_cells
from ftran.formats.xlsx_mark import DUPLICATES_SHEET, GUIDE_SHEET
from ftran.formats.xlsx_workbook import Sheet, Workbook

log = logging.getLogger("ftran")


def check_other_sheets(workbook: Workbook, chosen: Sheet, request_type: RequestType) -> None:
    names = sought_names(request_type) if request_type.file.column_names else []
    for sheet in workbook.visible_sheets:
        cells = (
            None
            if sheet == chosen or _is_ours(workbook, sheet, request_type)
            else next(filled_cells(workbook, sheet), None)
        )
        if cells is None:
            continue
        if not names or _names_most(cells, names, request_type.file.skip_lines):
            raise unreadable(
                f"Sheet {sheet.number} of the workbook "
                f"{'has the columns of the records' if names else 'may hold records'}, "
                f"but only the first visible sheet (number {chosen.number}) would be read.",
                "Set `sheet` under [file] to the name or number of the sheet to read. "
                "If several hold records, ask for them on one sheet, or in a file each.",
                f"The sheets are named {chosen.name!r} and {sheet.name!r}.",
            )
        log.warning(
            "Read sheet %d of the workbook, and not sheet %d. `sheet` says so in advance.",
            chosen.number,
            sheet.number,
        )


def _is_ours(workbook: Workbook, sheet: Sheet, request_type: RequestType) -> bool:
    """One that a template or an error workbook adds, which starts with the type's code."""
    is_named = sheet.name in (GUIDE_SHEET, DUPLICATES_SHEET)
    cells = next(filled_cells(workbook, sheet), None) if is_named else None
    return cells is not None and cells["text"].first() == request_type.code


def _names_most(cells: pl.DataFrame, names: list[str], skip_lines: int) -> bool:
    """Whether one of its first rows has over half of the names: a renamed column must not hide a sheet."""
    rows = cells.group_by("line", maintain_order=True).agg("text").head(skip_lines + SAMPLE_ROWS)
    return any(names_among(row, names) * 2 > len(names) for row in rows["text"].to_list())
