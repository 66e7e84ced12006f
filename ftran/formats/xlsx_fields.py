"""What depends on the field that reads a cell: how a number is spelled, and which cells fail a record."""

from collections.abc import Iterator

import polars as pl

from ftran.config.field import Field
from ftran.config.layout import Addendum, Control, Locator
from ftran.config.request_type import RequestType
from ftran.formats.column_names import column_of
from ftran.formats.pieces import TAG, located, unreadable
from ftran.formats.xlsx_cells import ERROR, cell_name, letters
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, cell
from ftran.records.layout import Layout
from ftran.records.numbers import decimal_mark

_LINE, _COLUMN, _PROBLEM = pl.col("line"), pl.col("column"), pl.col("problem")
_IS_RECORD = pl.col(TAG).is_null()


def with_numbers(
    pieces: pl.DataFrame, cells: pl.DataFrame, request_type: RequestType, layout: Layout
) -> pl.DataFrame:
    """Where a number field reads a number cell, give it the bare number, with the decimal mark it expects."""
    number = pl.col("number")
    if (mark := decimal_mark(request_type.file)) != ".":
        number = number.str.replace(".", mark, literal=True)
    numbers = cells.filter(number != pl.col("text")).select(_LINE, _COLUMN, number)
    if numbers.is_empty():
        return pieces
    for name, column, is_kind in _number_places(request_type, layout):
        found = numbers.filter(_COLUMN.eq(column))
        spelled = pl.col(LINE).replace_strict(
            found["line"], found["number"], default=None, return_dtype=pl.String
        )
        pieces = pieces.with_columns(pl.coalesce(pl.when(is_kind).then(spelled), name).alias(name))
    return pieces


def with_faults(
    pieces: pl.DataFrame, cells: pl.DataFrame, request_type: RequestType, layout: Layout
) -> pl.DataFrame:
    """Fail each record in which a field reads a cell with a problem."""
    if cells["problem"].null_count() == cells.height:
        return pieces
    means_null = (_PROBLEM == ERROR) & pl.col("text").is_in(list(request_type.file.null_values))
    unfit = cells.filter(_PROBLEM.is_not_null(), ~means_null)
    _refuse_tagged_lines(pieces, unfit, request_type, layout)
    readers = _readers(request_type, layout)
    faults = (
        unfit.join(readers, on="column")
        .sort("order")
        .with_columns(fault=pl.format("Cell {}{}{} {}.", "letters", _LINE, "owner", _PROBLEM))
        .group_by(_LINE.alias(LINE))
        .agg(pl.col("fault").str.join(" "), pl.col("field").first())
    )
    return (
        pieces.join(faults, on=LINE, how="left", maintain_order="left")
        .with_columns(
            pl.coalesce(FAULT, pl.when(_IS_RECORD).then("fault")),
            pl.coalesce(FAULT_FIELD, pl.when(_IS_RECORD).then("field")),
        )
        .drop("fault", "field")
    )


def _readers(request_type: RequestType, layout: Layout) -> pl.DataFrame:
    """The columns that are read, in the order of their fields."""
    read: list[tuple[int, str | None]] = [(place.cell, name) for name, place in layout.places.items()]
    if request_type.whole or request_type.transform:
        others = set(range(len(layout.columns))) - {column for column, _ in read}
        read += [(column, None) for column in sorted(others)]
    return pl.DataFrame(
        [(column, name, letters(column), f" ({name})" if name else "") for column, name in read],
        {"column": pl.Int64, "field": pl.String, "letters": pl.String, "owner": pl.String},
        orient="row",
    ).with_row_index("order")


def _refuse_tagged_lines(
    pieces: pl.DataFrame, unfit: pl.DataFrame, request_type: RequestType, layout: Layout
) -> None:
    for kind in request_type.tagged:
        lines = pieces.filter(pl.col(TAG) == kind.tag)[LINE].implode()
        columns = [column_of(locator, layout.columns) for locator in kind.locators]
        read = unfit.filter(_LINE.is_in(lines), _COLUMN.is_in(pl.Series(columns, dtype=pl.Int64).implode()))
        for line, column, problem in read.select(_LINE, _COLUMN, _PROBLEM).iter_rows():
            raise unreadable(
                f"Cell {cell_name(line, column)}, in the {kind.tag} row, {problem}.",
                "Ask the sender to correct that cell and drop the file again.",
            )


def _number_places(request_type: RequestType, layout: Layout) -> Iterator[tuple[str, int, pl.Expr]]:
    """The column of the pieces, the column of the sheet, and the pieces that have a number there."""
    for name, place in layout.places.items():
        if _is_number(request_type.field(name)):
            yield cell(place.cell), place.cell, _IS_RECORD
    for kind in request_type.tagged:
        for locator in _number_locators(kind, request_type):
            if (column := column_of(locator, layout.columns)) is not None:
                yield located(locator), column, pl.col(TAG) == kind.tag


def _number_locators(kind: Control | Addendum, request_type: RequestType) -> list[Locator]:
    locators = [locator for name, locator in kind.values.items() if _is_number(request_type.field(name))]
    if isinstance(kind, Control):
        locators += [total.source for total in kind.sums.values()] + ([kind.count] if kind.count else [])
    return locators


def _is_number(field: Field) -> bool:
    return field.type in ("integer", "decimal")
