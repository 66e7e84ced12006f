"""What depends on the field that reads a cell: how a number is spelled, and which cells fail a record."""

from collections.abc import Iterator

import polars as pl

from ftran.config.field import Field
from ftran.config.layout import Addendum, Control, Locator
from ftran.config.request_type import RequestType
from ftran.formats.column_names import column_of
from ftran.formats.pieces import TAG, located
from ftran.formats.xlsx_cells import ERROR, TOTAL, letters
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, cell
from ftran.records.layout import Layout
from ftran.records.numbers import decimal_mark

_LINE, _COLUMN = pl.col("line"), pl.col("column")
_PROBLEM = pl.col("problem")
_IS_RECORD = pl.col(TAG).is_null()


def with_numbers(
    pieces: pl.DataFrame, cells: pl.DataFrame, request_type: RequestType, layout: Layout
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both again, with the bare number, and the type's decimal mark, where a number field reads one."""
    number = pl.col("number")
    if (mark := decimal_mark(request_type.file)) != ".":
        number = number.str.replace(".", mark, literal=True)
    numbers = cells.with_row_index().filter(number != pl.col("text")).select("index", _LINE, _COLUMN, number)
    if numbers.is_empty():
        return pieces, cells
    texts = cells["text"].clone()
    for name, column, is_kind in _number_places(request_type, layout):
        rows = pieces.select(pl.col(LINE).alias("line"), TAG).with_row_index("row").filter(is_kind)
        found = numbers.filter(_COLUMN.eq(column)).join(rows, on="line").sort("line")
        if found.height:
            pieces = pieces.with_columns(pieces[name].clone().scatter(found["row"], found["number"]))
            texts.scatter(found["index"], found["number"])
    return pieces, cells.with_columns(texts)


def with_faults(
    pieces: pl.DataFrame, cells: pl.DataFrame, request_type: RequestType, layout: Layout
) -> pl.DataFrame:
    """Give a FAULT to each record or tagged line in which a cell with a problem is read."""
    if cells["problem"].null_count() == cells.height:
        return pieces
    means_null = (_PROBLEM == ERROR) & pl.col("text").is_in(list(request_type.file.null_values))
    faults = (
        cells.filter(_PROBLEM.is_not_null(), ~means_null)
        .join(pieces.select(TAG, line=LINE), on="line")
        .filter(_IS_RECORD | (_PROBLEM != TOTAL))
        .join(_read_columns(request_type, layout), on=[TAG, "column"], nulls_equal=True)
        .sort("order")
        .with_columns(fault=pl.format("Cell {}{}{} {}.", "letters", _LINE, "owner", _PROBLEM))
        .group_by(_LINE.alias(LINE))
        .agg(pl.col("fault").str.join(" "), pl.col("field").first())
    )
    return (
        pieces.join(faults, on=LINE, how="left", maintain_order="left")
        .with_columns(pl.coalesce(FAULT, "fault"), pl.coalesce(FAULT_FIELD, "field"))
        .drop("fault", "field")
    )


def _read_columns(request_type: RequestType, layout: Layout) -> pl.DataFrame:
    """The columns that are read in each kind of piece, in the order of their fields."""
    read: list[tuple[str | None, int | None, str | None]]
    read = [(None, place.cell, name) for name, place in layout.places.items()]
    if request_type.whole or request_type.transform:
        others = set(range(len(layout.columns))) - {place.cell for place in layout.places.values()}
        read += [(None, column, None) for column in sorted(others)]
    for kind in request_type.tagged:
        names = {locator: name for name, locator in kind.values.items()}
        read += [(kind.tag, column_of(each, layout.columns), names.get(each)) for each in kind.locators]
    return pl.DataFrame(
        [
            (tag, column, name, letters(column or 0), f" ({name})" if name else "")
            for tag, column, name in read
        ],
        {TAG: pl.String, "column": pl.Int64, "field": pl.String, "letters": pl.String, "owner": pl.String},
        orient="row",
    ).with_row_index("order")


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
