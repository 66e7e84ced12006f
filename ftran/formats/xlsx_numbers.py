"""The text of a number cell: its 15 digits, the code that its format makes of it, or its date and time."""

from decimal import ROUND_HALF_UP, Context

import polars as pl

from ftran.formats.xlsx_styles import Mask, Moment

DIGITS = 15

_ROUNDING = Context(prec=DIGITS, rounding=ROUND_HALF_UP)
_DAY = 86_400_000
_DAYS_TO_1970 = {1900: 25_569, 1904: 24_107}
_DAYS_FROM_1970_TO_10000 = 2_932_897
_MILLISECONDS = pl.col("milliseconds")


def digits(numbers: pl.Series) -> pl.Series:
    """Finite floats, to the digits that Excel keeps, never in exponent form."""
    # The shortest text that gives the same float is those digits already, unless it is longer.
    texts = numbers.cast(pl.String).str.strip_suffix(".0")
    long = ((texts.str.len_bytes() > DIGITS) | texts.str.contains("e|^-0$")).arg_true()
    if long.is_empty():
        return texts
    rounded = (_ROUNDING.create_decimal_from_float(number + 0.0) for number in numbers.gather(long))
    return texts.scatter(long, [f"{number.normalize(_ROUNDING):f}" for number in rounded])


def masked(texts: pl.Series, mask: Mask) -> pl.Series:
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


def moments(serials: pl.Series, style: Moment, epoch: int) -> pl.Series:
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


def iso_moments(texts: pl.Series, style: Moment) -> pl.Series:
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
