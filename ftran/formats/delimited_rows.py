"""Joins the lines of a delimited file into rows, and splits the rows into cells.

Rows in RFC 4180's form and of the usual width go to polars' CSV reader, which is fast but alters or
pads anything else. The others are split by pattern.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from ftran.errors import FtranError
from ftran.formats.lines import END
from ftran.formats.pieces import MAX_COLUMNS, MAX_RECORD_BYTES, unreadable
from ftran.formats.quoting import Grammar
from ftran.formats.table import IGNORED, MAX_CELLS, WIDTH
from ftran.records.columns import FAULT, LINE, TEXT, cell

_STRICT = "#strict"
_TEXT = pl.col(TEXT)
_QUOTE_HINT = 'Have the quote closed or doubled. If this sender never quotes, set quote = "" under [file].'


def row_frames(frames: Iterable[pl.DataFrame], grammar: Grammar) -> Iterator[pl.DataFrame]:
    """Frames for a Table, from frames of lines that have IGNORED."""
    unclosed = pl.DataFrame()
    for lines in frames:
        rows, width = _with_strict(pl.concat([unclosed, lines]) if unclosed.height else lines, grammar)
        if rows.filter(~pl.col(_STRICT), ~pl.col(IGNORED))[TEXT].str.contains(grammar.opens).any():
            rows, unclosed = _joined(rows, grammar)
            rows, width = _with_strict(rows, grammar)
        if rows.height:
            yield from _split(rows.drop(END), width, grammar)
    if unclosed.height:
        raise unreadable(
            f"A quote in the row that starts on line {unclosed[LINE][0]} of the file is never closed.",
            _QUOTE_HINT,
        )


def _with_strict(rows: pl.DataFrame, grammar: Grammar) -> tuple[pl.DataFrame, int]:
    """Mark the rows that polars can read. A wrong guess at the usual width only costs time."""
    sample = rows[TEXT].gather_every(rows.height // 15 + 1) + grammar.delimiter
    width = max(sample.str.count_matches(grammar.cell).mode(), default=0)
    usable = 0 < width <= MAX_COLUMNS and (grammar.delimiter + grammar.quote).isascii()
    strict = _TEXT.str.contains(grammar.strict(width)) & (_TEXT != "") if usable else pl.lit(False)
    return rows.with_columns(strict.alias(_STRICT)), width


def _joined(lines: pl.DataFrame, grammar: Grammar) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The whole rows, and the last one if its quote is still open."""
    # Whether a line ends inside quotes depends on whether it starts inside them. So each line either
    # sets the state, keeps it or flips it, and a running count of the flips gives every state at once.
    lines = lines.with_columns(
        opens=_TEXT.str.contains(grammar.opens) & ~pl.col(IGNORED),
        stays=(pl.lit(grammar.quote) + _TEXT).str.contains(grammar.opens),
    )
    opens, stays = pl.col("opens"), pl.col("stays")
    flipped = (opens & ~stays).cum_sum() % 2 == 1
    last_set = pl.when(opens == stays).then(opens ^ flipped).forward_fill().fill_null(False)
    lines = lines.with_columns(open=last_set ^ flipped)
    lines = lines.with_columns(continues=pl.col("open").shift(fill_value=False))
    lines = lines.with_columns(start=pl.when(~pl.col("continues")).then(LINE).forward_fill())
    for start, line in (
        lines.filter("continues").filter(_TEXT.str.contains(grammar.closes_badly)).select("start", LINE)
    ).iter_rows():
        raise unreadable(
            f"A quote in the row that starts on line {start} of the file is not closed: "
            f"the next one, on line {line}, is in the middle of a cell.",
            _QUOTE_HINT,
        )
    rows = (
        lines.with_columns(pl.when("open").then(_TEXT + pl.col(END)).otherwise(TEXT).alias(TEXT))
        .group_by(pl.col("start").set_sorted().alias(LINE), maintain_order=True)
        .agg(TEXT, pl.col(IGNORED).first())
        .select(_TEXT.list.join(""), pl.lit("").alias(END), LINE, IGNORED)
    )
    for line in rows.filter(_TEXT.str.len_bytes() > MAX_RECORD_BYTES)[LINE]:
        raise unreadable(
            f"The row that starts on line {line} of the file is longer than the limit of "
            f"{MAX_RECORD_BYTES // 2**20} MB. A quote in it may not be closed.",
            _QUOTE_HINT,
        )
    whole = rows.height - lines["open"][-1]
    return rows[:whole], rows[whole:]


def _split(rows: pl.DataFrame, width: int, grammar: Grammar) -> Iterator[pl.DataFrame]:
    if rows[_STRICT].all():
        yield _strict_cells(rows, width, grammar)
        return
    strict, others = rows.filter(_STRICT), _with_written(rows.filter(~pl.col(_STRICT)), grammar)
    widest = max(others.select(pl.col("written").list.len().max()).item(), width if strict.height else 1)
    if rows.height * widest > MAX_CELLS:
        half = rows.height // 2
        yield from _split(rows[:half], width, grammar)
        yield from _split(rows[half:], width, grammar)
    elif strict.is_empty():
        yield _other_cells(others, grammar)
    else:
        parts = [_other_cells(others, grammar), _strict_cells(strict, width, grammar)]
        yield pl.concat(parts, how="diagonal").sort(LINE)


def _strict_cells(rows: pl.DataFrame, width: int, grammar: Grammar) -> pl.DataFrame:
    # Without a first line of our own, polars would take some starts for a byte-order mark or for zlib.
    lines = pl.concat([pl.Series(["-"]), rows[TEXT], pl.Series([""])])
    cells = pl.read_csv(
        lines.str.join("\n").cast(pl.Binary).item(),
        has_header=False,
        skip_lines=1,
        separator=grammar.delimiter,
        quote_char=grammar.quote or None,
        schema={cell(index): pl.String for index in range(width)},
    )
    return rows.drop(_STRICT).with_columns(pl.lit(width, pl.UInt32).alias(WIDTH)).hstack(cells)


def _with_written(rows: pl.DataFrame, grammar: Grammar) -> pl.DataFrame:
    """Add each row's cells as written. Empty ones at the end are only counted: there may be thousands."""
    texts = rows.select(pl.when(IGNORED).then(pl.lit("")).otherwise(TEXT).alias(TEXT))[TEXT]
    filled = texts.str.strip_chars_end(grammar.delimiter)
    suspects = rows.with_columns(filled).filter(_TEXT.str.len_bytes() >= MAX_COLUMNS)
    wide = (_TEXT + grammar.delimiter).str.count_matches(grammar.cell) > MAX_COLUMNS
    for line in suspects.filter(wide)[LINE]:
        raise _too_wide(line)
    written = grammar.cells(filled)
    width = written.list.len() + texts.str.len_chars() - filled.str.len_chars()
    return rows.drop(_STRICT).with_columns(width.alias(WIDTH), written=written)


def _other_cells(rows: pl.DataFrame, grammar: Grammar) -> pl.DataFrame:
    written = pl.col("written")
    names = [cell(index) for index in range(rows.select(written.list.len().max()).item())]
    values = written.list.eval(grammar.unquoted(pl.element())).list.to_struct(fields=names)
    unsound = ~_TEXT.str.contains(grammar.sound) & ~pl.col(IGNORED)
    fault = pl.when(unsound).then(pl.lit("A cell has text after its closing quote."))
    return rows.with_columns(values, fault.alias(FAULT)).unnest("written")


def _too_wide(line: int) -> FtranError:
    return unreadable(
        f"Line {line} of the file has more than the limit of {MAX_COLUMNS:,} columns.",
        "Check `delimiter`, and that the file has line ends.",
    )
