"""Why a row of a table, though it stands among the records, cannot be taken as one."""

import polars as pl

from ftran.config.request_type import RequestType
from ftran.records.columns import cell
from ftran.records.layout import Layout

_TOTAL = r"(?i)\A\s*(?:grand |sub-?)?totals?:?\s*\z"


def is_blank(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().fill_null("") == ""


def wrong_width(widths: pl.Series, extra_cells: tuple[str, ...], layout: Layout) -> list[pl.Expr]:
    width, wanted = pl.col(widths.name), len(layout.columns)
    if not extra_cells and not (widths < wanted).any():
        return []
    overflows = pl.any_horizontal(False, *(~is_blank(pl.col(name)) for name in extra_cells))
    cells = pl.when(width == 1).then(pl.lit("1 cell")).otherwise(pl.format("{} cells", width))
    return [
        pl.when((width < wanted) | overflows).then(pl.format(f"The record has {{}}, not {wanted}.", cells))
    ]


def repeated_names(rows: pl.DataFrame, layout: Layout) -> list[pl.Expr]:
    names = [(cell(index), name) for index, name in enumerate(layout.columns) if name]
    if len(names) < 2 or not rows[names[0][0]].str.contains(names[0][1], literal=True).any():
        return []
    # Where two files were joined, the second one's byte-order mark comes before its names.
    same = (pl.col(column).str.strip_chars(" \t\ufeff") == name for column, name in names)
    return [pl.when(*same).then(pl.lit("The line repeats the column names."))]


def row_of_totals(rows: pl.DataFrame, layout: Layout, request_type: RequestType) -> list[pl.Expr]:
    """A spreadsheet's last line would pay its sum a second time. It has a label, numbers and nothing else."""
    numbers: list[int] = []
    others: list[int] = []
    for name, place in layout.places.items():
        if place.cell:
            is_number = request_type.field(name).type in ("integer", "decimal")
            (numbers if is_number else others).append(place.cell)
    empty = [pl.col(cell(index)).fill_null("") == "" for index in others]
    if not numbers or not empty or not rows.select(empty[0].any()).item():
        return []
    is_sum = pl.when(
        pl.col(cell(0)).str.contains(_TOTAL),
        *empty,
        ~pl.all_horizontal(is_blank(pl.col(cell(index))) for index in numbers),
    )
    return [is_sum.then(pl.lit("The line is a row of totals: name it as the [footer], or in ignore_lines."))]
