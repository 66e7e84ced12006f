"""An entity's history as a workbook, with a row for each changed attribute."""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

from ftran.features.history.events import Revision
from ftran.formats.xlsx.writer import AS_TEXT, new_workbook, write_cell
from ftran.reports import template

_WIDTHS = {
    "Event": 8,
    "Time": 26,
    "By": 18,
    "Section": 26,
    "Key": 24,
    "Action": 10,
    "Attribute": 22,
    "Before": 30,
    "After": 30,
    "Source": 20,
    "File": 32,
    "Row": 8,
    "Ticket": 16,
}


class Provenance(NamedTuple):
    """Where a revision came from, as far as its reader may know."""

    source: str
    file_name: str | None = None
    row: int | None = None
    ticket: str | None = None


def write(stream: BinaryIO, revisions: Iterable[tuple[Revision, Provenance]]) -> None:
    with new_workbook(stream) as workbook:
        sheet = workbook.add_worksheet("History")
        text, heading = workbook.add_format(AS_TEXT), workbook.add_format(template.OPTIONAL)
        template.fit_to_page(sheet)
        sheet.freeze_panes(1, 0)
        for column, (name, width) in enumerate(_WIDTHS.items()):
            sheet.set_column(column, column, width)
            sheet.write_string(0, column, name, heading)
        row = 0
        for number, (revision, provenance) in enumerate(revisions, 1):
            at = revision.first.at.astimezone().isoformat(" ", "seconds")
            for event in revision.events:
                key = ", ".join(part or "" for part in event.key.values())
                for name, change in event.changes.items():
                    row += 1
                    cells = (
                        number,
                        at,
                        event.actor,
                        event.section,
                        key,
                        event.action,
                        name,
                        *change,
                        *provenance,
                    )
                    for column, cell in enumerate(cells):
                        if isinstance(cell, int):
                            sheet.write_number(row, column, cell)
                        else:
                            write_cell(sheet, row, column, cell, text)
        sheet.autofilter(0, 0, row, len(_WIDTHS) - 1)
