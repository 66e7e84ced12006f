"""A sheet's filled cells, each with its place and its text."""

from collections.abc import Iterator
from contextlib import closing
from decimal import ROUND_HALF_UP, Context

import msgspec
import polars as pl

from ftran.formats.xlsx.package import damaged
from ftran.formats.xlsx.workbook import (
    ROWS,
    SHEET_COLUMNS,
    SHEET_ROWS,
    Mask,
    Moment,
    Sheet,
    Style,
    Workbook,
    plain_blocks,
    unescaped,
)
from ftran.read_ahead import read_ahead

_DIGITS = 15

_ROUNDING = Context(prec=_DIGITS, rounding=ROUND_HALF_UP)
_DAY = 86_400_000
_DAYS_TO_1970 = {1900: 25_569, 1904: 24_107}
_DAYS_FROM_1970_TO_10000 = 2_932_897
_MILLISECONDS = pl.col("milliseconds")

ERROR = "holds an Excel error"
_UNCACHED = "holds a formula that was never calculated: open the workbook in Excel and save it"
_TOO_LONG = f"holds a number of over {_DIGITS} digits, which Excel cuts: enter it as text"
_NO_DATE = "is formatted as a date, but holds no day of Excel's calendar"
TOTAL = "adds up its own column, so the row is a total: leave it out, or have it declared as a footer"
_NO_VALUE = "holds a value that is not of its cell's type"

_CELL = (
    r'^(?: (?:r="(?<letters>[A-Z]+)(?<row>[0-9]+)"|s="(?<style>[0-9]+)"|t="(?<kind>[A-Za-z]+)"))*'
    r'(?:><(?:f(?:[^>]* si="(?<shared>[0-9]+)")?[^>]*>(?<formula>[^<]*)<(?:/f><)?)?'
    r"(?:(?:v|is><t)[^>]*>(?<text>[^<]*))?)?"
)
_ADDRESS = r"\$?[A-Z]+\$?[0-9]+"
_SUM_OF_CELLS = (
    r"^[=+]*(?:ROUND\()?(?:"
    rf"(?:SUM\(|SUBTOTAL\([0-9]+, ?){_ADDRESS}(?: ?[:,+] ?{_ADDRESS})+\)|{_ADDRESS}(?: ?\+ ?{_ADDRESS})+"
    r")(?:, ?[0-9]+\))?$"
)
_TOTAL_OF_TABLE = r"^=?SUBTOTAL\([0-9]+, ?[\w.]*\[[^\[@]*\]\)$"
_SPELLED = {"index": pl.UInt32, "text": pl.String, "number": pl.String, "problem": pl.String}
_BOOLEANS = {"1": "TRUE", "true": "TRUE", "0": "FALSE", "false": "FALSE"}
_LINE, _COLUMN, _KIND, _TEXT = pl.col("line"), pl.col("column"), pl.col("kind"), pl.col("text")


def filled_cells(workbook: Workbook, sheet: Sheet) -> Iterator[pl.DataFrame]:
    """Frames of whole rows, with a row for each cell, in order.

    `line` is from 1 and `column` from 0. `text` is for a text field. `number` is a number cell's bare
    digits, else null. `problem` says why no field may take the cell, else null.
    """
    shared_totals: set[str] = set()
    # Placing the cells takes as long as all the rest, and mostly without the GIL.
    with closing(read_ahead(_placed_blocks(workbook, sheet))) as coming:
        for placed in coming:
            cells = _spelled(placed, workbook, shared_totals)
            cells = cells.filter((_TEXT != "") | pl.col("problem").is_not_null())
            if cells.height:
                yield cells


def letters(column: int) -> str:
    """The name of a column, from 0: A, B, AA."""
    return (letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def cell_name(line: int, column: int) -> str:
    return f"{letters(column)}{line}"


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


def _spelled(cells: pl.DataFrame, workbook: Workbook, shared_totals: set[str]) -> pl.DataFrame:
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
    if len(totals := _totals(cells, shared_totals)):
        spelled = spelled.with_columns(spelled["problem"].scatter(totals, TOTAL))
    return cells.select(_LINE, _COLUMN).hstack(spelled)


def _totals(cells: pl.DataFrame, shared_totals: set[str]) -> pl.Series:
    """Where AutoSum or a table's total row adds a column up. Taken for a record, it would pay all again.

    Only the first cell of a shared formula has its text, so `shared_totals` gathers the ids of sums.
    """
    formula, shared = pl.col("formula"), pl.col("shared")
    made = cells.with_row_index().filter(formula.is_not_null(), _KIND == "n")
    if made.is_empty():
        return made["index"]
    own = _COLUMN.replace_strict({n: letters(n) for n in made["column"].unique()}, return_dtype=pl.String)
    sums = made.filter(formula.str.contains(_SUM_OF_CELLS))
    added = sums.select("index", own=own, added=formula.str.extract_all(_ADDRESS)).explode("added")
    of_others = added.filter(pl.col("added").str.strip_chars("$0123456789") != pl.col("own"))["index"]
    of_own_column = sums.filter(~pl.col("index").is_in(of_others.implode()))["index"]
    adds = pl.col("index").is_in(of_own_column.implode()) | formula.str.contains(_TOTAL_OF_TABLE)
    shared_totals.update(made.filter(adds)["shared"].drop_nulls())
    adds |= shared.is_in(pl.Series(list(shared_totals), dtype=pl.String).implode()).fill_null(False)
    # A formula that follows a total in its row, such as net + tax, is one too.
    starts_run = ((_LINE.diff() != 0) | (_COLUMN.diff() != 1)).fill_null(True)
    return made.filter(pl.when(adds | starts_run).then(adds).forward_fill())["index"]


def _of_kind(kind: str, cells: pl.DataFrame, workbook: Workbook) -> Iterator[pl.DataFrame]:
    """Frames that together give each cell its text, and its number or problem if it has one."""
    if kind == "s":
        yield cells.select("index", text=workbook.strings(cells["text"]))
    elif kind in ("str", "inlineStr"):
        yield cells.select("index", _TEXT)
    elif kind == "b":
        text = _TEXT.str.strip_chars().str.to_lowercase().replace_strict(_BOOLEANS, default=None)
        yield cells.select("index", text=text.fill_null(_TEXT), problem=_problem(text.is_null(), _NO_VALUE))
    elif kind == "e":
        yield cells.select("index", _TEXT.replace("", None).fill_null("#N/A"), problem=pl.lit(ERROR))
    elif kind == "uncached":
        yield cells.select("index", text=pl.lit("(formula)"), problem=pl.lit(_UNCACHED))
    elif kind in ("n", "d"):
        used = {index: workbook.styles.get(index) for index in cells["style"].unique()}
        for style in set(used.values()):
            alike = cells.filter(pl.col("style").is_in([index for index in used if used[index] == style]))
            if kind == "n":
                yield _numbers(alike, style, workbook.epoch)
            else:
                moment = style if isinstance(style, Moment) else Moment(True, False, has_fraction=True)
                yield alike.select("index", text=_iso_moments(alike["text"], moment))
    else:
        yield cells.select("index", _TEXT, problem=pl.lit(_NO_VALUE))


def _numbers(cells: pl.DataFrame, style: Style | None, epoch: int) -> pl.DataFrame:
    floats = cells["text"].str.strip_chars().cast(pl.Float64, strict=False)
    floats = floats.set(~floats.is_finite(), None)
    if isinstance(style, Moment):
        dates = pl.lit(_moments(floats, style, epoch))
        return cells.select("index", text=dates.fill_null(_TEXT), problem=_problem(dates.is_null(), _NO_DATE))
    digits = _fifteen_digits(floats)
    too_long = _problem(pl.lit(floats.abs() >= 10**_DIGITS - 0.5), _TOO_LONG)
    return cells.select(
        "index",
        text=pl.lit(_masked(digits, style) if isinstance(style, Mask) else digits).fill_null(_TEXT),
        number=digits,
        problem=pl.coalesce(too_long, _problem(pl.lit(floats.is_null()), _NO_VALUE)),
    )


def _problem(condition: pl.Expr, problem: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(problem))


# The text of a number cell: its 15 digits, the code that its format makes of it, or its date and time.


def _fifteen_digits(numbers: pl.Series) -> pl.Series:
    """Finite floats, to the digits that Excel keeps, never in exponent form."""
    # The shortest text that gives the same float is those digits already, unless it is longer.
    texts = numbers.cast(pl.String).str.strip_suffix(".0")
    long = ((texts.str.len_bytes() > _DIGITS) | texts.str.contains("e|^-0$")).arg_true()
    if long.is_empty():
        return texts
    rounded = (_ROUNDING.create_decimal_from_float(number + 0.0) for number in numbers.gather(long))
    return texts.scatter(long, [f"{number.normalize(_ROUNDING):f}" for number in rounded])


def _masked(texts: pl.Series, mask: Mask) -> pl.Series:
    """Whole numbers as the mask shows them. Others stay as they are, since it would round them."""
    text = pl.col("text")
    first, *rest = mask.literals
    padded = text.str.zfill(len(rest))
    parts = [pl.lit(first)]
    start = 0
    for end, literal in enumerate(rest, 1):
        if literal or end == len(rest):
            # Digits that the mask has no place for go in front.
            run = padded if end == len(rest) else padded.str.head(end - len(rest))
            parts += [run.str.tail(end - start) if start else run, pl.lit(literal)]
            start = end
    shown = pl.when(text.str.contains("^[0-9]+$")).then(pl.concat_str(parts)).otherwise(text)
    return texts.to_frame("text").select(shown).to_series()


def _moments(serials: pl.Series, style: Moment, epoch: int) -> pl.Series:
    """ISO text for days since the workbook's epoch; null where Excel shows no date."""
    distinct = serials.unique()  # Dates repeat, and spelling one is slow.
    days = pl.col("days")
    milliseconds = _as_shown((days * _DAY).round().cast(pl.Int64), style)
    frame = distinct.to_frame("days").filter(days.is_between(0, 1e7)).with_columns(milliseconds=milliseconds)
    since_1970 = _MILLISECONDS - _DAYS_TO_1970[epoch] * _DAY
    no_day = pl.lit(False)
    if epoch == 1900:
        # Excel counts a 29 February 1900, and has no day 0.
        no_day = (_MILLISECONDS // _DAY).is_in([0, 60])
        since_1970 += pl.when(_MILLISECONDS < 60 * _DAY).then(_DAY).otherwise(0)
    is_clock = pl.lit(style.elapsed) | (pl.lit(not style.has_date) & (_MILLISECONDS < _DAY))
    in_range = since_1970 < _DAYS_FROM_1970_TO_10000 * _DAY
    text = pl.when(is_clock).then(_clock(_MILLISECONDS)).when(~no_day).then(_iso(since_1970, style))
    frame = frame.filter(in_range).select(days, text=text)
    return serials.replace_strict(frame["days"], frame["text"], default=None, return_dtype=pl.String)


def _iso_moments(texts: pl.Series, style: Moment) -> pl.Series:
    """Strict OOXML stores dates as ISO text, with a float's noise in the seconds."""
    text = pl.col("text")
    time_only = text.str.contains("^T?[0-9]{2}:")
    whole = (
        pl.when(time_only)
        .then("1970-01-01T" + text.str.strip_prefix("T"))
        .when(text.str.len_bytes() == len("1970-01-01"))
        .then(text + "T00:00:00")
        .otherwise(text)
    )
    microseconds = whole.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False).cast(pl.Int64)
    shown = _as_shown((microseconds + 500) // 1000, style)
    spelled = pl.when(time_only).then(_clock(shown)).otherwise(_iso(shown, style))
    return texts.to_frame("text").select(spelled.fill_null(text)).to_series()


def _as_shown(milliseconds: pl.Expr, style: Moment) -> pl.Expr:
    return milliseconds if style.has_fraction else (milliseconds + 500) // 1000 * 1000


def _iso(since_1970: pl.Expr, style: Moment) -> pl.Expr:
    """A time of day that the format hides is kept, so that a date field fails rather than lose it."""
    day = (since_1970 // _DAY).cast(pl.Int32).cast(pl.Date).cast(pl.String)
    time = since_1970 % _DAY
    timed = (time != 0) | (style.has_date and style.has_time)
    return pl.when(timed).then(day + "T" + _clock(time)).otherwise(day)


def _clock(milliseconds: pl.Expr) -> pl.Expr:
    def padded(number: pl.Expr, width: int = 2) -> pl.Expr:
        return number.cast(pl.String).str.zfill(width)

    seconds = milliseconds // 1000
    fraction = ("." + padded(milliseconds % 1000, 3)).str.strip_chars_end("0").str.strip_suffix(".")
    return padded(seconds // 3600) + ":" + padded(seconds // 60 % 60) + ":" + padded(seconds % 60) + fraction


# A row's TEXT: a JSON array of its cells, which also tells an error cell from the text #N/A.


class Unfit(msgspec.Struct, frozen=True, omit_defaults=True):
    """A cell that no field may take."""

    error: str | None = None
    number: str | None = None


Cell = str | Unfit | None

_ROW_DECODER = msgspec.json.Decoder(list[Cell])


def encode_row(row: list[Cell]) -> str:
    return msgspec.json.encode(row).decode()


def decode_row(text: str) -> list[Cell]:
    return _ROW_DECODER.decode(text)


def put_cell(row: list[Cell], column: int, value: Cell) -> None:
    row.extend([""] * (column + 1 - len(row)))
    row[column] = value


def row_texts(lines: pl.Series, cells: pl.DataFrame) -> list[str]:
    """The TEXT of some rows of a sheet."""
    rows: dict[int, list[Cell]] = {line: [] for line in lines}
    wanted = cells.filter(pl.col("line").is_in(lines.implode()))
    for line, column, text, number, problem in wanted.select(
        "line", "column", "text", "number", "problem"
    ).rows():
        unfit = Unfit(number=number) if problem == _TOO_LONG else Unfit(error=text)
        put_cell(rows[line], column, unfit if problem else text)
    return [encode_row(row) for row in rows.values()]
