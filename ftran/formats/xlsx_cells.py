"""A sheet's filled cells, each with its place and its text."""

from collections.abc import Iterator
from contextlib import closing

import polars as pl

from ftran.formats import xlsx_numbers
from ftran.formats.xlsx_markup import ROWS, SHEET_COLUMNS, SHEET_ROWS, plain_blocks, unescaped
from ftran.formats.xlsx_package import damaged
from ftran.formats.xlsx_styles import Mask, Moment, Style
from ftran.formats.xlsx_workbook import Sheet, Workbook
from ftran.read_ahead import read_ahead

ERROR = "holds an Excel error"
UNCACHED = "holds a formula that was never calculated: open the workbook in Excel and save it"
TOO_LONG = f"holds a number of over {xlsx_numbers.DIGITS} digits, which Excel cuts: enter it as text"
NO_DATE = "is formatted as a date, but holds no day of Excel's calendar"
TOTAL = "adds up its own column, so the row is a total: name it in [footer], or in ignore_lines"
NO_VALUE = "holds a value that is not of its cell's type"

_CELL = (
    r'^(?: (?:r="(?<letters>[A-Z]+)(?<row>[0-9]+)"|s="(?<style>[0-9]+)"|t="(?<kind>[A-Za-z]+)"))*'
    r"(?:><(?:f[^>]*>(?<formula>[^<]*)<(?:/f><)?)?(?:(?:v|is><t)[^>]*>(?<text>[^<]*))?)?"
)
_SUM_OF_COLUMN = r"^=?(?:SUM\(|SUBTOTAL\([0-9]+, ?)\$?([A-Z]+)\$?[0-9]+:\$?[A-Z]+\$?[0-9]+\)$"
_TOTAL_OF_TABLE = r"^=?SUBTOTAL\([0-9]+, ?[\w.]*\[[^\[@]*\]\)$"
_SPELLED = {"index": pl.UInt32, "text": pl.String, "number": pl.String, "problem": pl.String}
_BOOLEANS = {"1": "TRUE", "true": "TRUE", "0": "FALSE", "false": "FALSE"}
_LINE, _COLUMN, _KIND, _TEXT = pl.col("line"), pl.col("column"), pl.col("kind"), pl.col("text")


def letters(column: int) -> str:
    """The name of a column, from 0: A, B, AA."""
    return (letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def cell_name(line: int, column: int) -> str:
    return f"{letters(column)}{line}"


def filled_cells(workbook: Workbook, sheet: Sheet) -> Iterator[pl.DataFrame]:
    """Frames of whole rows, with a row for each cell, in order.

    `line` is from 1 and `column` from 0. `text` is for a text field. `number` is a number cell's bare
    digits, else null. `problem` says why no field may take the cell, else null.
    """
    # Placing the cells takes as long as all the rest, and mostly without the GIL.
    with closing(read_ahead(_placed_blocks(workbook, sheet))) as coming:
        for placed in coming:
            cells = _spelled(placed, workbook).filter((_TEXT != "") | pl.col("problem").is_not_null())
            if cells.height:
                yield cells


def _placed_blocks(workbook: Workbook, sheet: Sheet) -> Iterator[pl.DataFrame]:
    last_row = last_place = 0
    for block in plain_blocks(workbook.package.blocks(sheet.part), ROWS):
        cells, last_row = _placed(block, last_row)
        if cells.is_empty():
            continue
        places = cells["line"] * SHEET_COLUMNS + cells["column"]
        if (wrong := (places.diff().fill_null(places[0] - last_place) <= 0).arg_true()).len():
            raise damaged(f"row {cells['line'][wrong[0]]} has a cell that is there twice, or out of order")
        last_place = places[-1]
        yield cells


def _placed(block: str, last_row: int) -> tuple[pl.DataFrame, int]:
    """The cells of plain markup that hold anything, and the number of its last row."""
    markup = pl.col("markup")
    rows = pl.Series("markup", [block]).str.split("<row").explode()[1:].to_frame()
    stated = markup.str.extract('^[^>]* r="([0-9]+)"').cast(pl.Int64)
    rows = rows.select(markup.str.split("<c"), line=stated)
    if rows["line"].has_nulls():
        rows = rows.with_columns(line=_counted_on(_LINE, last_row))
    # What comes before a row's first cell stays in as column -1, to count cells without a place from.
    cells = rows.with_columns(start=pl.int_ranges(markup.list.len(), dtype=pl.UInt32)).explode(
        "markup", "start"
    )
    cells = cells.select(_LINE, markup.str.extract_groups(_CELL), start=pl.col("start") == 0).unnest("markup")
    columns = {name: _column_of(name) for name in cells["letters"].unique().drop_nulls()}
    column = pl.col("letters").replace_strict(columns, default=None, return_dtype=pl.Int64)
    cells = cells.with_columns(
        column=pl.when("start").then(-1).otherwise(column),
        line=pl.coalesce(pl.col("row").cast(pl.Int64), _LINE),
    )
    if cells["column"].has_nulls():
        cells = cells.with_columns(column=_counted_on(_COLUMN, 0))
    if cells.select((~_LINE.is_between(1, SHEET_ROWS) | (_COLUMN >= SHEET_COLUMNS)).any()).item():
        raise damaged("it has a cell outside A1:XFD1048576")
    filled = cells.filter(
        ~pl.col("start") & ((_TEXT != "") | pl.col("formula").is_not_null() | (_KIND == "e"))
    )
    return filled.drop("start", "letters", "row"), cells["line"][-1]


def _counted_on(stated: pl.Expr, before: int) -> pl.Expr:
    """A row or a cell that states no place follows the one before it."""
    index = pl.int_range(1, pl.len() + 1)
    return index + (stated - index).forward_fill().fill_null(before)


def _column_of(name: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(name))) - 1


def _spelled(cells: pl.DataFrame, workbook: Workbook) -> pl.DataFrame:
    no_result = _TEXT.is_null() | ((_TEXT == "") & ~_KIND.is_in(["str", "inlineStr"]))
    if workbook.never_calculated:
        no_result |= (_TEXT == "0") & (_KIND == "n")
    cells = cells.with_columns(_KIND.fill_null("n"), pl.col("style").cast(pl.Int64).fill_null(0))
    cells = cells.with_columns(
        kind=pl.when(pl.col("formula").is_not_null() & no_result).then(pl.lit("uncached")).otherwise(_KIND)
    )
    kinds = cells.select("kind", "style", unescaped(cells["text"])).with_row_index().partition_by("kind")
    parts = [part for alike in kinds for part in _of_kind(alike["kind"][0], alike, workbook)]
    # Put back in order by gathering, since scattering would copy a shared string for each of its cells.
    spelled = pl.concat([pl.DataFrame(schema=_SPELLED), *parts], how="diagonal")
    order = pl.int_range(cells.height, dtype=pl.UInt32, eager=True)
    spelled = spelled.drop("index")[order.clone().scatter(spelled["index"], order)]
    if len(totals := _totals(cells)):
        spelled = spelled.with_columns(spelled["problem"].scatter(totals, TOTAL))
    return cells.select(_LINE, _COLUMN).hstack(spelled)


def _totals(cells: pl.DataFrame) -> pl.Series:
    """Where AutoSum or a table's total row adds a column up. Taken for a record, it would pay all again."""
    formula = pl.col("formula")
    sums = cells.with_row_index().filter(formula.str.contains("SUM|SUBTOTAL"), _KIND == "n")
    if sums.is_empty():
        return sums["index"]
    own = _COLUMN.replace_strict({n: letters(n) for n in sums["column"].unique()}, return_dtype=pl.String)
    of_own_column = formula.str.extract(_SUM_OF_COLUMN) == own
    return sums.filter(of_own_column | formula.str.contains(_TOTAL_OF_TABLE))["index"]


def _of_kind(kind: str, cells: pl.DataFrame, workbook: Workbook) -> Iterator[pl.DataFrame]:
    """Frames that together give each cell its text, and its number or problem if it has one."""
    if kind == "s":
        yield cells.select("index", text=workbook.strings(cells["text"]))
    elif kind in ("str", "inlineStr"):
        yield cells.select("index", _TEXT)
    elif kind == "b":
        text = _TEXT.str.strip_chars().str.to_lowercase().replace_strict(_BOOLEANS, default=None)
        yield cells.select("index", text=text.fill_null(_TEXT), problem=_problem(text.is_null(), NO_VALUE))
    elif kind == "e":
        yield cells.select("index", _TEXT.replace("", None).fill_null("#N/A"), problem=pl.lit(ERROR))
    elif kind == "uncached":
        yield cells.select("index", text=pl.lit("(formula)"), problem=pl.lit(UNCACHED))
    elif kind in ("n", "d"):
        used = {index: workbook.styles.get(index) for index in cells["style"].unique()}
        for style in set(used.values()):
            alike = cells.filter(pl.col("style").is_in([index for index in used if used[index] == style]))
            if kind == "n":
                yield _numbers(alike, style, workbook.epoch)
            else:
                moment = style if isinstance(style, Moment) else Moment(True, False, has_fraction=True)
                yield alike.select("index", text=xlsx_numbers.iso_moments(alike["text"], moment))
    else:
        yield cells.select("index", _TEXT, problem=pl.lit(NO_VALUE))


def _numbers(cells: pl.DataFrame, style: Style | None, epoch: int) -> pl.DataFrame:
    floats = cells["text"].str.strip_chars().cast(pl.Float64, strict=False)
    floats = floats.set(~floats.is_finite(), None)
    if isinstance(style, Moment):
        dates = pl.lit(xlsx_numbers.moments(floats, style, epoch))
        return cells.select("index", text=dates.fill_null(_TEXT), problem=_problem(dates.is_null(), NO_DATE))
    digits = xlsx_numbers.digits(floats)
    too_long = _problem(pl.lit(floats.abs() >= 10**xlsx_numbers.DIGITS - 0.5), TOO_LONG)
    return cells.select(
        "index",
        text=pl.lit(xlsx_numbers.masked(digits, style) if isinstance(style, Mask) else digits).fill_null(
            _TEXT
        ),
        number=digits,
        problem=pl.coalesce(too_long, _problem(pl.lit(floats.is_null()), NO_VALUE)),
    )


def _problem(condition: pl.Expr, problem: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(problem))
