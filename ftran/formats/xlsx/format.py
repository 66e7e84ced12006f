"""Excel workbooks: one sheet's rows, read as a table."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.config.type_spec import Addendum, Control, Field, Locator
from ftran.errors import FaultKind
from ftran.formats import table
from ftran.formats.pieces import BLOCK_BYTES, MAX_COLUMNS, MAX_RECORD_BYTES, TAG, located, unreadable
from ftran.formats.table import MAX_CELLS, SAMPLE_ROWS, column_of, named_fields, names_among
from ftran.formats.xlsx.cells import (
    ERROR,
    TOTAL,
    cell_name,
    decode_row,
    encode_row,
    filled_cells,
    letters,
    put_cell,
    row_texts,
)
from ftran.formats.xlsx.package import DUPLICATES_SHEET, GUIDE_SHEET, too_large
from ftran.formats.xlsx.totals import TypedTotals
from ftran.formats.xlsx.workbook import Sheet, Workbook
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, Layout, cell
from ftran.records.numbers import decimal_mark

log = logging.getLogger("ftran")

check = table.check

_IS_RECORD = pl.col(TAG).is_null()

_LINE, _COLUMN = pl.col("line"), pl.col("column")

_PROBLEM = pl.col("problem")


class XlsxReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType) -> None:
        self._type = request_type
        self._source: Iterable[pl.DataFrame] = ()
        self._waiting: list[pl.DataFrame] = []
        """The cells of the rows that the TableReader has taken and not yet given back."""
        self._warned = False
        dialect = {}
        if stream.seek(0, os.SEEK_END):
            stream.seek(0)
            max_bytes = request_type.overrides.get("max_file_bytes", Settings().max_file_bytes)
            workbook = Workbook(stream, max_bytes)
            sheet = workbook.sheet(request_type.file.sheet)
            if request_type.file.sheet is None:
                _check_other_sheets(workbook, sheet, request_type)
            self._source = bounded(filled_cells(workbook, sheet), max_bytes)
            dialect["sheet"] = sheet.name
        self._table = table.TableReader(request_type, dialect)

    @property
    def layout(self) -> Layout:
        return self._table.layout

    def __iter__(self) -> Iterator[pl.DataFrame]:
        totals = TypedTotals()
        for pieces in self._table.pieces(self._rows()):
            if pieces.height:
                cells = self._cells_up_to(pieces[LINE][-1])
                pieces = self._without_strays(pieces, cells)
                # Totals are sought before the numbers get the type's decimal mark.
                pieces = totals.with_faults(_with_faults(pieces, cells, self._type, self.layout), self.layout)
                pieces, cells = _with_numbers(pieces, cells, self._type, self.layout)
                yield _with_text(pieces, cells)

    def _rows(self) -> Iterator[pl.DataFrame]:
        last = 0
        for cells in self._source:
            self._waiting.append(cells)
            rows = as_rows(cells)
            # Skipped rows count though they are empty, so a file that is written again needs them too.
            if last < (skipped := min(self._type.file.skip_lines, rows[LINE][-1])):
                empty = (
                    pl.int_range(last + 1, skipped + 1, eager=True).to_frame(LINE).join(rows, LINE, "anti")
                )
                rows = pl.concat([rows, empty], how="diagonal").sort(LINE)
            last = rows[LINE][-1]
            # Few rows need their TEXT, so it is made afterwards. Until then the tag serves for messages.
            yield rows.with_columns(pl.col(cell(0)).fill_null("").alias(TEXT))

    def _cells_up_to(self, line: int) -> pl.DataFrame:
        waiting = pl.concat(self._waiting)
        count = waiting["line"].search_sorted(line, side="right")
        self._waiting = [waiting[count:]]
        return waiting[:count]

    def _without_strays(self, pieces: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
        """A row that has cells only to the right of the table is no record."""
        width = len(self.layout.columns)
        if self.layout.places and not self._type.file.column_names:
            width = max(place.cell for place in self.layout.places.values()) + 1
        if not (cells["column"] >= width).any():
            return pieces
        filled = cells.filter(pl.col("text").str.strip_chars() != "")
        strays = filled.filter(pl.col("line").is_first_distinct(), pl.col("column") >= width)
        strays = strays.join(pieces.filter(_IS_RECORD), left_on="line", right_on=LINE, how="semi")
        if strays.height and not self._warned:
            self._warned = True
            first = cell_name(*strays.select("line", "column").row(0))
            log.warning(
                "Rows with cells only outside the table are no records. The first such cell is %s.", first
            )
        return pieces.filter(~pl.col(LINE).is_in(strays["line"].implode()))


reader = XlsxReader


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    row = decode_row(text)
    for locator, value in values.items():
        if (column := column_of(locator, layout.columns)) is not None:
            put_cell(row, column, value)
    return encode_row(row)


def shown(text: str, layout: Layout) -> str:
    """A row's cells, joined by commas."""
    return ",".join(one if isinstance(one, str) else "" for one in decode_row(text))


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    from ftran.formats.xlsx import writer  # Reading need not wait for XlsxWriter to load.

    writer.write(stream, pieces, request_type, layout)


def _with_text(pieces: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    rows = pieces.select((~_IS_RECORD | pl.col(FAULT).is_not_null()).arg_true()).to_series()
    if rows.is_empty():
        return pieces
    texts = row_texts(pieces[LINE].gather(rows), cells)
    return pieces.with_columns(pieces[TEXT].clear(pieces.height).scatter(rows, texts))


# A sheet's cells as the rows that a TableReader takes.


def bounded(frames: Iterable[pl.DataFrame], max_bytes: int) -> Iterator[pl.DataFrame]:
    """Frames of cells that stay small as rows, though one shared string may fill a million cells."""
    total = 0
    for cells in frames:
        total += _size(cells)
        if total > max_bytes:
            raise too_large(f"The sheet's cells hold more text than the limit of {max_bytes:,} bytes.")
        yield from _halved(_near(cells))


def as_rows(cells: pl.DataFrame) -> pl.DataFrame:
    """LINE, and a column for each cell up to the last filled one."""
    lines = cells["line"].unique(maintain_order=True)
    height, width = len(lines), _width(cells)
    places = cells["column"] * height + cells["line"].rle_id()
    order = pl.int_range(cells.height, dtype=pl.UInt32, eager=True)
    texts = cells["text"].gather(order.clear(height * width).scatter(places, order))
    # Adding "" copies a column's own text out. Else each would be stored with that of all the others.
    return pl.DataFrame(
        {LINE: lines} | {cell(index): texts.slice(index * height, height) + "" for index in range(width)}
    )


def _near(cells: pl.DataFrame) -> pl.DataFrame:
    """Leave out stray cells past the last column that a field can read."""
    if _width(cells) <= MAX_COLUMNS:
        return cells
    adjoining = (_COLUMN.diff() == 1) & (_LINE.diff() == 0)
    for line, column in cells.filter(_COLUMN >= MAX_COLUMNS, adjoining).select(_LINE, _COLUMN).iter_rows():
        raise unreadable(
            f"The table reaches cell {cell_name(line, column)}; the limit is {MAX_COLUMNS:,} columns.",
            "Have unused columns left out.",
        )
    return cells.filter(_COLUMN < MAX_COLUMNS)


def _halved(cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if cells.is_empty():
        return
    first, last, size = cells["line"][0], cells["line"][-1], _size(cells)
    if first == last and size > MAX_RECORD_BYTES:
        raise too_large(f"Row {first} of the sheet holds more than the limit of {MAX_RECORD_BYTES:,} bytes.")
    if first == last or (size <= BLOCK_BYTES and cells["line"].n_unique() * _width(cells) <= MAX_CELLS):
        yield cells
        return
    half = cells["line"].search_sorted((first + last) // 2, side="right")
    yield from _halved(cells[:half])
    yield from _halved(cells[half:])


def _size(cells: pl.DataFrame) -> int:
    return int(cells["text"].str.len_bytes().cast(pl.Int64).sum())


def _width(cells: pl.DataFrame) -> int:
    return int(cells.select(_COLUMN.max()).item()) + 1


# What depends on the field that reads a cell: how a number is spelled, and which cells fail a record.


def _with_numbers(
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


def _with_faults(
    pieces: pl.DataFrame, cells: pl.DataFrame, request_type: RequestType, layout: Layout
) -> pl.DataFrame:
    """Give a FAULT to each record or tagged line in which a cell with a problem is read."""
    if cells["problem"].null_count() == cells.height:
        return pieces
    means_null = (_PROBLEM == ERROR) & pl.col("nulls").list.contains(pl.col("text"))
    faults = (
        cells.filter(_PROBLEM.is_not_null())
        .join(pieces.select(TAG, line=LINE), on="line")
        .filter(_IS_RECORD | (_PROBLEM != TOTAL))
        .join(_read_columns(request_type, layout), on=[TAG, "column"], nulls_equal=True)
        .filter(~means_null)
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
    file = request_type.file
    nulls = [request_type.field(name).nulls_in(file) if name else file.null_values for _, _, name in read]
    columns = pl.DataFrame(
        [
            (tag, column, name, letters(column or 0), f" ({name})" if name else "")
            for tag, column, name in read
        ],
        {TAG: pl.String, "column": pl.Int64, "field": pl.String, "letters": pl.String, "owner": pl.String},
        orient="row",
    )
    return columns.with_columns(pl.Series("nulls", nulls, pl.List(pl.String))).with_row_index("order")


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
        locators += [at for total in kind.sums.values() for at in (total.source, total.opening) if at]
        locators += [count.source for count in kind.tallies.values()]
    return locators


def _is_number(field: Field) -> bool:
    return field.type in ("integer", "decimal")


def _check_other_sheets(workbook: Workbook, chosen: Sheet, request_type: RequestType) -> None:
    """Makes sure that reading only the first visible sheet leaves no records behind."""
    names = named_fields(request_type) if request_type.file.column_names else []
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
            ).about(_why_two(workbook, chosen, names, request_type), sheet=sheet.number)
        log.warning(
            "Read sheet %d of the workbook, and not sheet %d. `sheet` says so in advance.",
            chosen.number,
            sheet.number,
        )


def _why_two(workbook: Workbook, first: Sheet, names: list[Field], request_type: RequestType) -> FaultKind:
    cells = next(filled_cells(workbook, first), None)
    has_records = cells is not None and (not names or _names_most(cells, names, request_type.file.skip_lines))
    return FaultKind.SEVERAL_SHEETS if has_records else FaultKind.NOT_FIRST_SHEET


def _is_ours(workbook: Workbook, sheet: Sheet, request_type: RequestType) -> bool:
    """One that a template or an error workbook adds, which starts with the type's code."""
    is_named = sheet.name in (GUIDE_SHEET, DUPLICATES_SHEET)
    cells = next(filled_cells(workbook, sheet), None) if is_named else None
    return cells is not None and cells["text"].first() == request_type.code


def _names_most(cells: pl.DataFrame, fields: list[Field], skip_lines: int) -> bool:
    """Whether one of its first rows has over half of the names: a renamed column must not hide a sheet."""
    needed = [field for field in fields if not field.optional]
    rows = cells.group_by("line", maintain_order=True).agg("text").head(skip_lines + SAMPLE_ROWS)
    return any(names_among(row, needed or fields) * 2 > len(needed) for row in rows["text"].to_list())
