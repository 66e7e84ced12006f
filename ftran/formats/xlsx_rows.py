"""Lays a sheet's cells out as the rows that a TableReader takes."""

from collections.abc import Iterable, Iterator

import polars as pl

from ftran.formats.pieces import BLOCK_BYTES, MAX_COLUMNS, MAX_RECORD_BYTES, unreadable
from ftran.formats.table import MAX_CELLS
from ftran.formats.xlsx_cells import cell_name
from ftran.formats.xlsx_package import too_large
from ftran.records.columns import LINE, cell

_LINE, _COLUMN = pl.col("line"), pl.col("column")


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
