"""Joins the lines of a delimited file into rows, and splits the rows into cells.

Rows in RFC 4180's form and of a usual width go to polars' CSV reader, which is fast but alters or
pads anything else. The others are split by pattern.
"""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ftran.errors import FaultKind
from ftran.formats.delimited.escapes import Escapes, Masks, in_pattern
from ftran.formats.pieces import MAX_COLUMNS, MAX_RECORD_BYTES, unreadable
from ftran.formats.table import CELLS, IGNORED, MAX_CELLS, WIDTH
from ftran.formats.text import END
from ftran.records.columns import FAULT, LINE, TEXT, cell, where, without
from ftran.records.values import FORMULA, unwrapped

SPAN = "#span"
"""The text of a row whose quotes hold a line end; else null."""

_STRICT, _QUOTED = "#strict", "#quoted"
_TEXT = pl.col(TEXT)
_MANY_ROWS = 1000
_QUOTE_HINT = 'Have the quote closed or doubled. If this sender never quotes, set quote = "" under [file].'


class Grammar:
    """The grammar of a delimited row, as patterns for polars.

    A quote opens a cell only at the cell's start, spaces aside. Elsewhere it is a character.
    The patterns and `delimiter` are those of a row that has its `masks` on.
    """

    def __init__(self, delimiter: str, quote: str, escape: str | None = None) -> None:
        self.escapes = Escapes(escape, delimiter, quote) if escape else None
        self.masks = Masks(delimiter, quote, self.escapes)
        self._written_delimiter = delimiter
        self._special = f"{delimiter}{quote}\r\n"
        self._needs_quotes = rf"[{in_pattern(delimiter + quote)}\r\n]"
        delimiter = self.masks.delimiter
        self.delimiter, self.quote = delimiter, quote
        self._d = d = in_pattern(delimiter)
        # With quoting off, the quote is a line feed, which no line holds.
        q = in_pattern(quote or "\n")
        spaces = "".join(in_pattern(space) for space in " \t\xa0" if space not in (delimiter, quote))
        inside = f"(?:[^{q}]|{q}{q})*"
        opened = f"[{spaces}]*{q}{inside}"
        bare = f"[{spaces}]*(?:[^{q}{d}{spaces}][^{d}]*)?"
        self._quoted = f"{opened}{q}[{spaces}]*"
        self._strict_cell = f"(?:[^{q}{d}]*|{q}{inside}{q})"
        self.has_formulas = quote == '"' and delimiter != "="
        self.met_formulas = False
        if self.has_formulas:
            bare = f"(?:[{spaces}]*={q}{inside}{q}[{spaces}]*|{bare})"
        sound_cell = f"(?:{self._quoted}|{bare})"
        any_cell = f"(?:{opened}{q}(?:[^{q}{d}][^{d}]*)?|{bare})"

        self.cell = any_cell + d
        """Each cell of a row to which a delimiter was added."""
        self.sound = rf"\A{sound_cell}(?:{d}{sound_cell})*\z"
        """A row with nothing but spaces after each closing quote."""
        self.opens = rf"\A(?:{self.cell})*{opened}\z"
        """A line that ends inside quotes."""
        self.closes_badly = rf"\A{inside}{q}(?:[^{q}{d}{spaces}]|[{spaces}]+[^{d}{spaces}])"
        """A line that starts inside quotes, and has text right after the closing one."""

    def strict(self, width: int) -> str:
        """A row of that many cells in RFC 4180's form, which polars' reader takes as written."""
        return rf"\A{self._strict_cell}(?:{self._d}{self._strict_cell}){{{width - 1}}}\z"

    def cells(self, rows: pl.Series) -> pl.Series:
        """Each row's cells as written, each with a delimiter after it."""
        return (rows + self.delimiter).str.extract_all(self.cell)

    def unquoted(self, written: pl.Expr) -> pl.Expr:
        """The value of one of `cells`."""
        text = written.str.strip_suffix(self.delimiter)
        if not self.quote:
            return text
        inside = text.str.strip_chars(" \t\xa0".replace(self.quote, ""))
        inside = inside.str.strip_prefix(self.quote).str.strip_suffix(self.quote)
        value = inside.str.replace_all(self.quote * 2, self.quote, literal=True)
        return pl.when(text.str.contains(rf"\A{self._quoted}\z")).then(value).otherwise(text)

    def quoted(self, value: pl.Expr, *, always: bool = False) -> pl.Expr:
        """A value as a cell."""
        value = value.fill_null("")
        if self.has_formulas:
            wrapped = '="' + value.str.replace_all('"', '""', literal=True) + '"'
            value = pl.when(value.str.contains(FORMULA)).then(wrapped).otherwise(value)
        if self.escapes:
            around = self.quote if always else ""
            return around + self.escapes.written(value) + around
        if not self.quote:
            return value
        doubled = value.str.replace_all(self.quote, self.quote * 2, literal=True)
        needed = value.str.contains(self._needs_quotes) | always
        return pl.when(needed).then(pl.lit(self.quote) + doubled + self.quote).otherwise(value)

    def rows(self, frame: pl.DataFrame, ignore_lines: str | None) -> pl.Series:
        """Its cells, as the text of rows."""
        cells, delimiter = frame.select(CELLS.fill_null("")), self._written_delimiter
        rows = cells.select(pl.concat_str(map(self._as_cells, cells), separator=delimiter)).to_series()
        if not ignore_lines:
            return rows
        # Its quotes may be all that keeps a record from being ignored.
        in_quotes = cells.select(pl.concat_str(self.quoted(CELLS, always=True), separator=delimiter))
        return in_quotes.to_series().zip_with(rows.str.contains(ignore_lines), rows)

    def _as_cells(self, values: pl.Series) -> pl.Series:
        """Few values need a quote, and finding those costs far less than quoting all."""
        as_cell = self.quoted(pl.first())
        if self.escapes:
            return values.to_frame().select(as_cell).to_series()
        joined = values.str.join().item()
        if not any(character in joined for character in self._special):
            return values
        rows = values.str.contains(self._needs_quotes).arg_true()
        return values.clone().scatter(rows, values[rows].to_frame().select(as_cell).to_series())

    def is_ambiguous(self, row: pl.Expr) -> pl.Expr:
        """Whether one of its delimiters could as well start a little later."""
        return row.str.replace_all(self._quoted, "x").str.contains_any(self.masks.overlaps)


def row_frames(
    frames: Iterable[pl.DataFrame], grammar: Grammar, *, with_spans: bool = False
) -> Iterator[pl.DataFrame]:
    """Frames for a TableReader, from frames of lines that have IGNORED. Some get SPAN, if it is asked for."""
    unclosed = pl.DataFrame()
    for frame in frames:
        lines = frame.with_columns(grammar.masks.on(_TEXT)) if grammar.masks else frame
        if unclosed.height and not lines[TEXT].str.contains(grammar.quote, literal=True).any():
            # None of these can close it, so the patterns need not go over it all again.
            more = (lines[TEXT] + lines[END]).str.join()
            _refuse_long(unclosed := unclosed.with_columns(unclosed[TEXT] + more))
            continue
        rows, width = _with_strict(pl.concat([unclosed, lines]) if unclosed.height else lines, grammar)
        if _any_matches(rows[TEXT].filter(~(rows[_STRICT] | rows[IGNORED])), grammar.opens):
            rows, unclosed = _joined(rows, grammar)
            rows, width = _with_strict(rows, grammar)
            if with_spans:
                rows = rows.with_columns(pl.when(_TEXT.str.contains(r"[\r\n]")).then(TEXT).alias(SPAN))
        may_have_formulas = grammar.escapes or _any_matches(rows[TEXT].filter(rows[_QUOTED]), '="')
        for part in _split(without(rows, END), width, grammar):
            cells = _unmasked(part, grammar) if grammar.masks else part
            if grammar.has_formulas and may_have_formulas:
                grammar.met_formulas |= any(
                    any(row) for row in cells.select(CELLS.str.contains(FORMULA).any()).rows()
                )
                cells = cells.with_columns(unwrapped(CELLS))
            yield cells
    if unclosed.height:
        raise unreadable(
            f"A quote in the row that starts on line {unclosed[LINE][0]} of the file is never closed.",
            _QUOTE_HINT,
        ).about(FaultKind.OPEN_QUOTE, line=unclosed[LINE][0])


def _any_matches(texts: pl.Series, pattern: str) -> bool:
    return not texts.is_empty() and texts.str.contains(pattern).any()


def continued(frames: Iterable[pl.DataFrame], escapes: Escapes, *, has_feeds: bool) -> Iterator[pl.DataFrame]:
    """Frames of lines, in which a line whose end is escaped is joined to the next."""
    # MySQL leaves a value's CR as it is where lines end in LF. A line that was carried over has no END.
    goes_on = _TEXT.str.contains(escapes.continues) | pl.col(END).is_in(["", "\r"] if has_feeds else [""])
    unfinished = pl.DataFrame()
    for frame in frames:
        lines = pl.concat([unfinished, frame]) if unfinished.height else frame
        lines = lines.with_columns(open=goes_on & ~pl.col(IGNORED))
        if lines["open"].any():
            lines, unfinished = _gathered(_with_starts(lines))
        if lines.height:
            yield lines.drop("open", strict=False)
    if unfinished.height:
        raise unreadable(
            f"The file ends with an escape, in the row that starts on line {unfinished[LINE][0]}.",
            "It may have been cut short. If not, check `escape` under [file].",
        )


def holding_records(rows: pl.DataFrame, width: int, grammar: Grammar, tags: Sequence[str]) -> pl.Series:
    """The LINE of each row of whose SPAN most lines are as wide as a record, or start with a child's tag."""
    text, delimiter = pl.col(SPAN), grammar.delimiter
    lines = rows.select(LINE, text.str.extract_all(r"[^\r\n]*\S[^\r\n]*")).drop_nulls().explode(SPAN)
    marks = text.str.count_matches(delimiter, literal=True)
    filled = text.str.strip_chars_end(delimiter + " ").str.count_matches(delimiter, literal=True)
    lines = lines.with_columns(
        fits=pl.any_horizontal(
            (marks >= width - 1) & (filled < width), *(text.str.starts_with(tag + delimiter) for tag in tags)
        ),
        spaced=text.str.count_matches(delimiter + " ", literal=True) == marks,
    )
    # An address has a space after each comma, where the row that holds it has none.
    is_prose = pl.col("spaced") & ~pl.col("spaced").first()
    shares = lines.group_by(LINE, maintain_order=True).agg(share=(pl.col("fits") & ~is_prose).mean())
    return shares.filter(pl.col("share") > 0.5)[LINE]


def refuse_stray_quotes(rows: pl.DataFrame, width: int, grammar: Grammar, tags: Sequence[str]) -> None:
    """Two stray quotes make one value of the records between them."""
    for line in holding_records(rows, width, grammar, tags):
        raise unreadable(
            f"A quote in the row that starts on line {line} of the file encloses lines that look like "
            "records, so `quote` must say whether this sender quotes values.",
            """Under [file], set quote = "" if it never does, or quote = '"' if those lines are one value.""",
        ).about(FaultKind.OPEN_QUOTE, line=line)


def _with_strict(rows: pl.DataFrame, grammar: Grammar) -> tuple[pl.DataFrame, int]:
    """Mark the rows whose quotes polars reads as written. A wrong guess at the width only costs time."""
    texts, rows = rows[TEXT], without(rows, _QUOTED, _STRICT)
    sample = _TEXT.gather_every(rows.height // 15 + 1) + grammar.delimiter
    width = rows.select(sample.str.count_matches(grammar.cell).mode().max()).item() or 0
    quoted = texts.str.contains(grammar.quote or "\n", literal=True).alias(_QUOTED)
    if not 0 < width <= MAX_COLUMNS or not (grammar.delimiter + grammar.quote).isascii():
        return rows.with_columns(quoted, pl.lit(False).alias(_STRICT)), 0
    strict = texts != ""
    if quoted.any():  # The pattern costs more than the reading, so rows without a quote are spared it.
        strict.scatter(quoted.arg_true(), texts.filter(quoted).str.contains(grammar.strict(width)))
    return rows.hstack([quoted, strict.alias(_STRICT)]), width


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
    lines = _with_starts(lines.with_columns(open=last_set ^ flipped))
    for start, line in (
        lines.filter("continues").filter(_TEXT.str.contains(grammar.closes_badly)).select("start", LINE)
    ).iter_rows():
        raise unreadable(
            f"A quote in the row that starts on line {start} of the file is not closed: "
            f"the next one, on line {line}, is in the middle of a cell.",
            _QUOTE_HINT,
        ).about(FaultKind.OPEN_QUOTE, line=start)
    return _gathered(lines)


def _with_starts(lines: pl.DataFrame) -> pl.DataFrame:
    """Add the line on which each one's row starts. The row of a line that is `open` goes on below it."""
    lines = lines.with_columns(continues=pl.col("open").shift(fill_value=False))
    return lines.with_columns(start=pl.when(~pl.col("continues")).then(LINE).forward_fill())


def _gathered(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The whole rows, and the last one if it is still open."""
    rows = (
        lines.with_columns(
            pl.when("open").then(_TEXT + pl.col(END)).otherwise(TEXT).alias(TEXT),
            pl.when("open").then(pl.lit("")).otherwise(END).alias(END),
        )
        .group_by(pl.col("start").set_sorted().alias(LINE), maintain_order=True)
        .agg(TEXT, pl.col(END).last(), pl.col(IGNORED).first())
        .select(_TEXT.list.join(""), END, LINE, IGNORED)
    )
    _refuse_long(rows)
    whole = rows.height - lines["open"][-1]
    return rows[:whole], rows[whole:]


def _refuse_long(rows: pl.DataFrame) -> None:
    for line in rows.filter(_TEXT.str.len_bytes() > MAX_RECORD_BYTES)[LINE]:
        raise unreadable(
            f"The row that starts on line {line} of the file is longer than the limit of "
            f"{MAX_RECORD_BYTES // 2**20} MB. A quote in it may not be closed.",
            _QUOTE_HINT,
        )


def _split(rows: pl.DataFrame, width: int, grammar: Grammar) -> Iterator[pl.DataFrame]:
    for part in rows.iter_slices(MAX_CELLS // max(1, width)):
        read = _strict_cells(where(part, part[_STRICT]), width, grammar)
        if read.height == part.height:
            yield read
            continue
        others = _without(part, read)
        # Records and their children differ in width, and there are many of each.
        while others.height > _MANY_ROWS:
            rest, other_width = _with_strict(others, grammar)
            if other_width * part.height > MAX_CELLS:
                break
            more = _strict_cells(rest.filter(_STRICT), other_width, grammar)
            if 4 * more.height < rest.height:
                break
            read, others = pl.concat([read, more], how="diagonal").sort(LINE), _without(rest, more)
        yield from _merged(read, _with_written(others, grammar), grammar) if others.height else [read]


def _without(rows: pl.DataFrame, read: pl.DataFrame) -> pl.DataFrame:
    return rows.join(read, LINE, how="anti", maintain_order="left").drop(_STRICT, _QUOTED)


def _strict_cells(rows: pl.DataFrame, width: int, grammar: Grammar) -> pl.DataFrame:
    """Those of the rows that have that many cells."""
    if rows.is_empty():
        return rows.select(LINE)
    names = [cell(index) for index in range(width)]
    # Without a first row of our own, polars would take some starts for a byte-order mark or for zlib.
    lines = pl.concat([pl.Series(["\0" + grammar.delimiter * (width - 1)]), rows[TEXT], pl.Series([""])])
    cells = pl.read_csv(
        lines.str.join("\n").cast(pl.Binary).item(),
        has_header=False,
        separator=grammar.delimiter,
        quote_char=grammar.quote or None,
        schema=dict.fromkeys(names, pl.String),
        truncate_ragged_lines=True,
    )[1:]
    # polars pads a short row and cuts a long one. Then its cells and delimiters differ from it in length.
    read = without(rows, _STRICT, _QUOTED).hstack(cells)
    length = pl.sum_horizontal(pl.col(names).str.len_bytes()) + (width - 1)
    read = read.with_columns(pl.lit(width, pl.UInt32).alias(WIDTH), fits=length == _TEXT.str.len_bytes())
    return where(without(read, "fits"), rows[_QUOTED] | read["fits"])


def _merged(read: pl.DataFrame, others: pl.DataFrame, grammar: Grammar) -> Iterator[pl.DataFrame]:
    """Both kinds of row, in order. One very wide row widens its frame, so that frame must be short."""
    height = read.height + others.height
    if height * others.select(pl.col("written").list.len().max().fill_null(0)).item() > MAX_CELLS:
        first = pl.col(LINE) < pl.concat([read[LINE], others[LINE]]).sort()[height // 2]
        yield from _merged(read.filter(first), others.filter(first), grammar)
        yield from _merged(read.remove(first), others.remove(first), grammar)
    elif read.height and others.height:
        yield pl.concat([_other_cells(others, grammar), read], how="diagonal").sort(LINE)
    else:
        yield read if read.height else _other_cells(others, grammar)


def _with_written(rows: pl.DataFrame, grammar: Grammar) -> pl.DataFrame:
    """Add each row's cells as written. Empty ones at the end are only counted: there may be thousands."""
    texts = rows.select(pl.when(IGNORED).then(pl.lit("")).otherwise(TEXT).alias(TEXT))[TEXT]
    filled = texts.str.strip_chars_end(grammar.delimiter)
    candidates = rows.with_columns(filled).filter(_TEXT.str.len_bytes() >= MAX_COLUMNS)
    wide = (_TEXT + grammar.delimiter).str.count_matches(grammar.cell) > MAX_COLUMNS
    for line in candidates.filter(wide)[LINE]:
        raise unreadable(
            f"Line {line} of the file has more than the limit of {MAX_COLUMNS:,} columns.",
            "Check `delimiter`, and that the file has line ends.",
        )
    written = grammar.cells(filled)
    width = written.list.len() + texts.str.len_chars() - filled.str.len_chars()
    return rows.with_columns(width.alias(WIDTH), written=written)


def _other_cells(rows: pl.DataFrame, grammar: Grammar) -> pl.DataFrame:
    written = pl.col("written")
    names = [cell(index) for index in range(rows.select(written.list.len().max()).item())]
    values = written.list.eval(grammar.unquoted(pl.element())).list.to_struct(fields=names)
    unsound = ~_TEXT.str.contains(grammar.sound) & ~pl.col(IGNORED)
    fault = pl.when(unsound).then(pl.lit("A cell has text after its closing quote."))
    return rows.with_columns(values, fault.alias(FAULT)).unnest("written")


def _unmasked(rows: pl.DataFrame, grammar: Grammar) -> pl.DataFrame:
    """With TEXT as it was written, and values in the cells."""
    faults = [pl.col(FAULT) if FAULT in rows.columns else pl.lit(None, pl.String)]
    if grammar.masks.overlaps:
        ambiguous = grammar.is_ambiguous(_TEXT) & ~pl.col(IGNORED)
        faults.append(pl.when(ambiguous).then(pl.lit("A cell starts or ends with a part of the delimiter.")))
    rows = rows.with_columns(pl.coalesce(faults).alias(FAULT), *map(grammar.masks.off, (_TEXT, CELLS)))
    if not grammar.escapes:
        return rows
    unknown = pl.any_horizontal(grammar.escapes.are_unknown(CELLS))
    fault = pl.when(unknown).then(pl.lit("A cell has an escape that stands for no character."))
    return rows.with_columns(pl.coalesce(FAULT, fault), grammar.escapes.value(CELLS))
