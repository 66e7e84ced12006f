"""SWIFT MT940 customer statements, bare or in their envelopes.

A statement's header is all from :20: up to its first entry, and its footer all from :62F: or :62M: to its
end. A record is a :61: with its :86:. What stands between two statements is filler.
"""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.bank.statement import (
    IS_ENTRY,
    RESEND,
    STARTS,
    Above,
    check_sources,
    decimals_of,
    iso_date,
    pieces_of,
    split_where,
    uncheckable,
    with_cells,
    without_ignored,
)
from ftran.formats.documents import layout_of
from ftran.formats.pieces import BLOCK_BYTES, FILLER, TAG, unreadable
from ftran.formats.text import line_frames, text_dialect, write_lines
from ftran.records.columns import FAULT, LINE, TEXT, Layout

ENTRY_NAMES = (
    "value_date",
    "booking_date",
    "mark",
    "reversal",
    "funds_code",
    "amount",
    "code",
    "customer_reference",
    "bank_reference",
    "supplementary",
    "text",
)

_HEADER, _ENTRY, _FOOTER, _END = ":20:", ":61:", ":62:", "-"
_AMOUNT = "[0-9]{1,20}(?:,[0-9]{0,6})?|,[0-9]{1,6}"
_MONEY = pl.Decimal(38, 6)
_BALANCE = rf"^(?<sign>[CD])(?<date>[0-9]{{6}})(?<currency>[A-Z]{{3}})? ?(?<written>{_AMOUNT}) *(?:\n|$|-\}})"
_STATEMENT_LINE = (
    rf"^:61:(?<valued>[0-9]{{6}})(?<entered>[0-9]{{4}}| {{4}})?(?<mark>R?[CD])(?<funds_code>[A-Z])?"
    rf"(?<written>{_AMOUNT})(?<code>[A-Z].{{0,3}})"
)
_END_OF_MESSAGE = r"^(?:-(?:\}.*|XXX)?|\$)[\s\x03$]*$"
_TEXT, _TAG = pl.col(TEXT), pl.col(TAG)
_ACCOUNT = pl.concat_str("account", "currency", separator=" ", ignore_nulls=True)
_IS_NEXT_PAGE = _TAG.eq(_HEADER) & pl.col("#goes_on") & _ACCOUNT.eq_missing(pl.col("#unfinished_account"))
"""A header with :60M:, straight after a :62M: of its account."""


def check(request_type: RequestType) -> None:
    check_sources(request_type, ENTRY_NAMES)


class Mt940Reader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._stream, self._type, self._block_bytes = stream, request_type, block_bytes // 2
        self._file = request_type.file
        self.layout = layout_of(request_type, text_dialect(stream, self._file.encoding))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        above, last, has_statement = Above(), None, False
        lines = map(self._parted, line_frames(self._stream, self._file.encoding, self._block_bytes))
        for frame in pieces_of(lines, self._marked):
            pieces = _with_values(frame, above)
            yield with_cells(pieces.with_columns(pl.lit(None, pl.String).alias(FAULT)), self._type)
            # Only now, since a part that is missing or out of place explains a wrong balance.
            _check(pieces)
            last, has_statement = frame.row(-1, named=True), has_statement or _HEADER in frame[TAG]
        if not has_statement and (not self._file.allow_empty or (last and last[TEXT].strip())):
            raise unreadable(
                "The file has no MT940 statement: no line starts with :20:.",
                "Check `format` and `encoding` under [file].",
            )
        if last and last[TAG] == FILLER and "{1:" in last[TEXT]:
            raise FtranError(
                Code.NO_FOOTER, "The file ends in a message without a statement, so it was cut short.", RESEND
            )

    def _parted(self, lines: pl.DataFrame) -> pl.DataFrame:
        """An envelope may share its line with a field or the next envelope, and @@ is an old line end."""
        broken = (
            _TEXT.str.replace_all(r"(\{4:) *(:20:)", "$1\n$2")
            .str.replace_all(r"(\}[\x03$]*)(\x01?\{1:)", "$1\n$2")
            .str.replace_all("@@", "\n", literal=True)
        )
        has_several = _TEXT.str.contains(r"\{4: *:20:|\}[\x03$]*\x01?\{1:|@@:[0-9]{2}[A-Z]?:")
        lines = split_where(without_ignored(lines, self._file), has_several, broken)
        return lines.with_columns(_TEXT.str.strip_prefix("\x01").str.strip_prefix("\ufeff"))

    def _marked(self, lines: pl.DataFrame) -> pl.DataFrame:
        """A line of text may begin like a field, so in a text only what has a field's whole form is one."""
        sure, kind, part = pl.col("sure"), pl.col("kind"), pl.col("part")
        text = pl.when(pl.col(LINE) > self._file.skip_lines).then(TEXT).str
        lines = lines.with_columns(
            sure=pl.when(text.contains("^:61:(?:[0-9]{4}|.{0,12}[CD][A-Z]? *[0-9]+,)"))
            .then(pl.lit(_ENTRY))
            .when(text.contains("^:62[FM]?:[CD][0-9]{6}"))
            .then(pl.lit(_FOOTER))
            .when(text.contains("^:60[FM]?:[CD][0-9]{6}"))
            .then(pl.lit(_HEADER))
        ).with_columns(among_entries=sure.forward_fill().shift().is_in([_HEADER, _ENTRY]).fill_null(False))
        lines = lines.with_columns(
            kind=pl.when(sure.is_not_null() | pl.col("among_entries"))
            .then(sure)
            .when(text.starts_with(":20:") & _TEXT.shift(-1).str.contains("^:(?:21|25P?|NS):"))
            .then(pl.lit(_HEADER))
            .when(text.contains(_END_OF_MESSAGE))
            .then(pl.lit(_END))
            .when(text.starts_with("{1:"))
            .then(pl.lit(FILLER))
        )
        in_text = (
            pl.when(kind.is_not_null()).then(False).when(text.starts_with(":86:")).then(True).forward_fill()
        )
        is_of_header = (
            ~pl.col("among_entries") & ~in_text.fill_null(False) & text.contains("^:(?:2[01]|25P?|28C?):")
        )
        lines = lines.with_columns(kind=pl.when(is_of_header).then(pl.lit(_HEADER)).otherwise(kind))
        before = kind.forward_fill().shift()
        begins_anew = before.ne_missing(_HEADER) | pl.col("among_entries") | text.starts_with(":20:")
        follows_nothing = pl.col(LINE).shift().fill_null(0) <= self._file.skip_lines
        return lines.with_columns(
            part=pl.when(kind.is_in([_ENTRY, _FOOTER]) | ((kind == _HEADER) & begins_anew))
            .then(kind)
            .when((kind.shift() == _END) | ((kind == FILLER) & (before == _FOOTER)) | follows_nothing)
            .then(pl.lit(FILLER))
        ).select(LINE, TEXT, part.is_not_null().alias(STARTS), pl.when(part != _ENTRY).then(part).alias(TAG))


reader = Mt940Reader


def _with_values(pieces: pl.DataFrame, above: Above) -> pl.DataFrame:
    pieces = above.with_values(pieces, _HEADER, _of_header)
    pieces = above.with_values(pieces, None, _of_entry)
    pieces = above.with_values(pieces, _FOOTER, _of_footer)
    begins = _TAG.eq(_HEADER) & ~_IS_NEXT_PAGE
    moved = pl.when(IS_ENTRY).then("amount").when(begins).then("opening_balance")
    return above.with_sums(pieces, begins, balance=moved.cast(_MONEY))


def _field(tag: str) -> pl.Expr:
    """The first line of a field."""
    return _TEXT.str.extract(f"(?m)^:{tag}:(.*)").str.strip_chars().replace("", None)


def _amount(written: pl.Expr, is_negative: pl.Expr, places: pl.Expr) -> pl.Expr:
    """With a point and a sign, and at least its currency's decimal places."""
    halves = written.str.splitn(",", 2).struct
    whole = halves[0].str.strip_chars_start("0").str.zfill(1)
    text = (whole + "." + halves[1].fill_null("").str.pad_end(places, "0")).str.strip_suffix(".")
    return pl.when(is_negative & written.str.contains("[1-9]")).then("-" + text).otherwise(text)


def _balance(text: pl.Expr) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """Its date, currency and amount."""
    parts = text.str.extract_groups(_BALANCE).struct
    amount = _amount(parts["written"], parts["sign"] == "D", decimals_of(parts["currency"]))
    return iso_date(parts["date"]), parts["currency"], amount


def _of_header(headers: pl.DataFrame) -> pl.DataFrame:
    date, currency, amount = _balance(pl.col("opening"))
    return headers.with_columns(opening=_field("60[FM]?")).select(
        decimals_of(currency).alias("#places"),
        _field("60M").is_not_null().alias("#goes_on"),
        reference=_field("20"),
        related_reference=_field("21"),
        account=_field("25P?"),
        statement=_field("28C?"),
        currency=currency,
        opening_date=date,
        opening_balance=amount,
        opening_information=_as_text(_TEXT.str.extract(r"(?s)\n:86:(.*)")),
    )


def _of_footer(footers: pl.DataFrame) -> pl.DataFrame:
    date, currency, amount = _balance(pl.col("closing"))
    information = _TEXT.str.extract(r"(?s)\n:86:(.*)").str.replace(f"(?m)\n{_END_OF_MESSAGE}", "")
    return footers.with_columns(closing=_field("62[FM]?"), available=_field("64")).select(
        currency.alias("#closing_currency"),
        pl.when(_TEXT.str.starts_with(":62M:")).then(_ACCOUNT).alias("#unfinished_account"),
        closing_date=date,
        closing_balance=amount,
        available_balance=_balance(pl.col("available"))[2],
        forward_balances=_TEXT.str.extract_all("(?m)^:65:.*").list.join(" ").str.replace_all(":65:", ""),
        information=_as_text(information),
    )


def _as_text(lines: pl.Expr) -> pl.Expr:
    """Some banks begin each line of a text with :86:."""
    return lines.str.replace_all(" *\n(?::86:)?", "\n")


def _of_entry(entries: pl.DataFrame) -> pl.DataFrame:
    line, text, supplementary = map(pl.col, ("line", "text", "supplementary"))
    valued, entered, mark = map(pl.col, ("valued", "entered", "mark"))
    parts = ("valued", "entered", "mark", "funds_code", "written", "code")
    head = pl.sum_horizontal(pl.col(*parts).str.len_chars()) + len(_ENTRY)
    # An entry date has no year. It is the one that puts it nearest to the value date.
    months = entered.str.head(2).cast(pl.Int32, strict=False) - valued.str.slice(2, 2).cast(pl.Int32)
    year = (
        pl.col("value_date").str.head(4).cast(pl.Int32)
        + (months < -6).cast(pl.Int32)
        - (months > 6).cast(pl.Int32)
    )
    booked = pl.concat_str(year, entered.str.head(2), entered.str.tail(2), separator="-")
    references = (
        line.str.slice(head)
        .str.splitn("//", 2)
        .struct.rename_fields(["customer_reference", "bank_reference"])
    )
    return (
        entries.select(
            "#places", _TEXT.str.splitn("\n:86:", 2).struct.rename_fields(["line", "text"]).struct.unnest()
        )
        .with_columns(
            line.str.splitn("\n", 2).struct.rename_fields(["line", "supplementary"]).alias("#lines")
        )
        .drop("line")
        .unnest("#lines")
        .with_columns(line.str.extract_groups(_STATEMENT_LINE).alias("#parts"))
        .unnest("#parts")
        .with_columns(references.alias("#references"), value_date=iso_date(valued))
        .unnest("#references")
        .select(
            _on_the_calendar(pl.col("value_date")).alias("value_date"),
            mark,
            "funds_code",
            "code",
            "customer_reference",
            "bank_reference",
            supplementary,
            _as_text(text),
            booking_date=_on_the_calendar(pl.when(entered != "0000").then(booked)),
            reversal=mark.str.starts_with("R").cast(pl.String),
            # A credit that is reversed is money out.
            amount=_amount(pl.col("written"), mark.is_in(["D", "RC"]), pl.col("#places")),
        )
    )


def _on_the_calendar(day: pl.Expr) -> pl.Expr:
    """Banks that count interest in months of 30 days write the end of February as its 29th or 30th."""
    is_late = day.str.ends_with("-02-29") | day.str.ends_with("-02-30")
    is_leap = day.str.head(4).cast(pl.Int32) % 4 == 0  # Its years end before 2100.
    last = day.str.head(8) + pl.when(is_leap).then(pl.lit("29")).otherwise(pl.lit("28"))
    return pl.when(is_late).then(last).otherwise(day)


def _check(pieces: pl.DataFrame) -> None:
    for line in pieces.filter(_TAG.is_in([FILLER, _FOOTER])).filter(
        _TEXT.str.contains(":60[FM]?:[CD][0-9]{6}")
    )[LINE]:
        raise unreadable(
            f"After line {line}, the file has a statement whose fields do not begin their lines.", RESEND
        )
    for name, what in (
        ("account", "account (:25:)"),
        ("opening_balance", "opening balance (:60F: or :60M:)"),
    ):
        for line in pieces.filter(_TAG.eq(_HEADER), pl.col(name).is_null())[LINE]:
            raise unreadable(
                f"The statement on line {line} of the file has no {what} that can be read.",
                f"Check that the file is MT940, and not an interim report such as MT942. If it is: {RESEND}",
            )
    for line in pieces.filter(IS_ENTRY, pl.col("amount").is_null())[LINE]:
        raise uncheckable(line, "the entry (:61:)")
    footers, closing = pieces.filter(_TAG.eq(_FOOTER)), pl.col("closing_balance")
    for line in footers.filter(closing.is_null())[LINE]:
        raise uncheckable(line, "the closing balance")
    for line in pieces.filter(_IS_NEXT_PAGE, pl.col("opening_balance").cast(_MONEY) != closing.cast(_MONEY))[
        LINE
    ]:
        raise FtranError(
            Code.TOTAL_MISMATCH,
            f"The page on line {line} of the file does not open with the balance that the page before it "
            "closes with, so one may be missing.",
            RESEND,
        )
    differs = (closing.cast(_MONEY) != pl.col("balance")) | (
        pl.col("#closing_currency") != pl.col("currency")
    )
    for one in footers.filter(differs).iter_rows(named=True):
        raise FtranError(
            Code.TOTAL_MISMATCH,
            f"The opening balance and the entries of a statement do not give its closing balance "
            f"(line {one[LINE]}).",
            RESEND,
            f"It says {one['#closing_currency'] or one['currency']} {one['closing_balance']}; they give "
            f"{one['currency']} {one['balance'].normalize():f}.",
        )


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    """Every balance after a statement's opening one is stated anew, as what these entries give."""
    above = Above()
    kept = _without_empty_envelopes(pieces, request_type.file.skip_lines)
    texts = (_restated(_with_values(frame, above)) for frame in kept if frame.height)
    write_lines(stream, (one.str.split("\n").explode(empty_as_null=False) for one in texts), layout.dialect)


def _without_empty_envelopes(frames: Iterable[pl.DataFrame], skip_lines: int) -> Iterator[pl.DataFrame]:
    """Filler stays only where the statement that it began does."""
    held: list[pl.DataFrame] = []
    for frame in frames:
        pieces = pl.concat([*held, frame.select(LINE, TAG, TEXT)])
        stays = _TAG.ne_missing(FILLER) | (pl.col(LINE) <= skip_lines)
        held = [pieces.tail(1).filter(~stays)]
        yield pieces.filter(stays | _TAG.shift(-1).eq_missing(_HEADER))


def _restated(pieces: pl.DataFrame) -> pl.Series:
    balance = pl.col("balance")
    digits = balance.abs().cast(pl.String).str.strip_chars_end("0").str.replace(".", ",", literal=True)
    written = _amount(digits, pl.lit(False), pl.col("#places")).str.replace(r"^([0-9]+)\.?", "$1,")
    around = rf"(?s)^((?:.*?\n)??:6[02][FM]?:)[CD]([0-9]{{6}}[A-Z]{{0,3}} ?)(?:{_AMOUNT})(.*)"
    parts = pl.when(_TAG.eq(_FOOTER) | _IS_NEXT_PAGE).then(TEXT).str.extract_groups(around).struct
    sign = pl.when(balance < 0).then(pl.lit("D")).otherwise(pl.lit("C"))
    stated = pl.concat_str(parts[0], sign, parts[1], written, parts[2])
    return pieces.select(pl.coalesce(stated, TEXT)).to_series()
