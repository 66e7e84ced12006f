"""Finds the row that names a table's columns, and each field's column."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ftran.config.layout import Locator
from ftran.config.request_type import RequestType
from ftran.formats.pieces import unreadable
from ftran.records.layout import Place

log = logging.getLogger("ftran")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    """Trimmed, up to the last filled one."""
    width: int | None
    """How many cells it was written with; None in a sheet."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def column_of(locator: Locator, columns: Sequence[str]) -> int | None:
    """The index of the column that a number or a name means; None if no column has the name."""
    if isinstance(locator, int):
        return locator - 1
    wanted = simplified(locator)
    found = [index for index, name in enumerate(columns) if name == locator.strip()] or [
        index for index, name in enumerate(columns) if name and simplified(name) == wanted
    ]
    if len(found) > 1:
        raise unreadable(
            f"The file has the column {locator} twice, as columns {found[0] + 1} and {found[1] + 1}.",
            "Have one of them renamed, or give the column's number as the field's `source`.",
        )
    return found[0] if found else None


def sought_names(request_type: RequestType) -> list[str]:
    """The column names that the fields ask for."""
    return [field.locator for field in request_type.located_fields if isinstance(field.locator, str)]


def names_among(cells: Sequence[str], names: list[str]) -> int:
    """How many of the names are among the cells."""
    present = {simplified(text) for text in cells}
    return sum(simplified(name) in present for name in names)


def find_names(rows: list[Row], request_type: RequestType) -> Row:
    """The first row with the most of the names sought. It is an error if a row above it may be a record."""
    sought = sought_names(request_type)
    best = next((row for row in rows if names_among(row.cells, sought) == len(sought)), None)
    best = best or max(rows, key=lambda row: names_among(row.cells, sought))
    if not names_among(best.cells, sought):
        wide = [row for row in rows if row.filled > 1]
        best = wide[0] if len(wide) * 2 >= len(rows) else rows[0]
    places = places_by_name(best, request_type)
    if not names_among(best.cells, sought):
        _check_is_no_record(best, places, request_type)
    titles = rows[: rows.index(best)]
    for title in titles:
        if _may_be_record(title, best, places, request_type):
            raise unreadable(
                f"Line {title.line} of the file is above the column names (line {best.line}), "
                "but looks like a record.",
                f"Have the column names put first. If it is a title, set skip_lines = {titles[-1].line} "
                "under [file], or match it with ignore_lines.",
            )
    if titles:
        log.warning(
            "Read the lines above the column names (line %d) as a title. skip_lines says so in advance.",
            best.line,
        )
    return best


def places_by_name(names: Row, request_type: RequestType) -> dict[str, Place]:
    places, missing = {}, []
    for field in request_type.located_fields:
        index = column_of(field.locator, names.cells)
        if index is not None and index < max(len(names.cells), names.width or index + 1):
            places[field.name] = Place(index)
        elif not request_type.may_be_absent(field):
            missing.append(str(field.locator))
    if missing:
        raise unreadable(
            f"The file has no column {', '.join(missing)} among the column names on line {names.line}.",
            "Add or rename the columns, and send the file again. If the file is right, check each field's "
            "`source`, and `delimiter`, `sheet`, `encoding` and `column_names` under [file].",
            f"That line has: {', '.join(names.cells)[:300]!r}.",
        )
    return places


def places_by_position(request_type: RequestType) -> dict[str, Place]:
    return {
        field.name: Place(field.source - 1 if isinstance(field.source, int) else index)
        for index, field in enumerate(request_type.located_fields)
    }


def simplified(name: str) -> str:
    return re.sub(r"[\s_\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def _cells_of_fields(row: Row, places: dict[str, Place]) -> dict[str, str]:
    return {name: "".join(row.cells[place.cell : place.cell + 1]) for name, place in places.items()}


def _may_be_record(row: Row, names: Row, places: dict[str, Place], request_type: RequestType) -> bool:
    if request_type.file.record_tag:
        return row.cells[0] == request_type.file.record_tag
    if row.width is not None and row.width < len(names.cells):
        return False
    if row.filled == 1 and len(names.cells) > 1:
        return not any(map(str.isalpha, "".join(row.cells)))
    values = _cells_of_fields(row, places)
    required = [text for name, text in values.items() if request_type.field(name).required]
    return row.filled * 2 > len(names.cells) or (bool(required) and all(required))


def _check_is_no_record(names: Row, places: dict[str, Place], request_type: RequestType) -> None:
    """With no name to look for, a file that lacks the row would lose its first record."""
    for name, text in _cells_of_fields(names, places).items():
        if request_type.field(name).type != "text" and re.fullmatch(r"[-+0-9.,/: T]*[0-9]-?", text):
            raise unreadable(
                f"Line {names.line} of the file should name the columns, but has a value for {name}.",
                "For files without column names, set column_names = false under [file].",
            )
