"""Dates and timestamps, as ISO text: 2026-01-02 and 2026-01-02T03:04:05.6+01:00.

A format becomes a pattern with a group for each part, since polars' own parser takes 26 for a
year, cuts fractions and guesses where digits are missing.
"""

import re
from functools import partial

import polars as pl

from ftran.config.toml import Mistake
from ftran.config.type_spec import Field
from ftran.records.numbers import WRITTEN, Spelling

OFFSET = "[+-][0-9]{2}:[0-9]{2}$"

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    spelled: number for number, name in enumerate(_MONTHS.split(), 1) for spelled in (name, name[:3])
}
_ZONE = "(?<z>Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)"
_DIGITS = {"m": "m", "d": "d", "e": "d", "H": "H", "I": "H", "M": "M", "S": "S"}
_DIRECTIVES = {
    "Y": "(?<Y>[0-9]{4})",
    "y": "(?<y>[0-9]{2})",
    "j": "(?<j>[0-9]{3})",
    "b": "(?<b>[a-z]+)",
    "B": "(?<b>[a-z]+)",
    "a": "[a-z]+",
    "A": "[a-z]+",
    "f": "(?<f>[0-9]+)",
    "p": "(?<p>[ap]m)",
    "z": _ZONE,
    "%": "%",
}
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M", "%.f": ".%f", "%:z": "%z"}
_TIME = (
    r"(?:(?:T|,? +)(?<H>[0-9]{1,2}):(?<M>[0-9]{2})(?::(?<S>[0-9]{2})(?:[.,](?<f>[0-9]+))?)?"
    rf"(?: ?(?<p>[ap]m))?(?: ?{_ZONE})?)?"
)
_ISO = "(?<Y>[0-9]{4})-(?<m>[0-9]{2})-(?<d>[0-9]{2})" + _TIME
_UNAMBIGUOUS = [
    "(?<Y>[0-9]{4})[-/.](?<m>[0-9]{1,2})[-/.](?<d>[0-9]{1,2})" + _TIME,
    "(?<Y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})" + _TIME,
    "(?<Y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})T?(?<H>[0-9]{2})(?<M>[0-9]{2})(?<S>[0-9]{2})" + f"{_ZONE}?",
    "(?<d>[0-9]{1,2})[-/. ]*(?<b>[a-z]+)[-/., ]*(?<Y>[0-9]{4})" + _TIME,
    r"(?<b>[a-z]+)\.? +(?<d>[0-9]{1,2}),? +(?<Y>[0-9]{4})" + _TIME,
]
_DAY_OF_ANY_YEAR = (
    "[1-9][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_PARTS = "YyjmbdHMSfpz"
_FIRST_YEAR = 1969  # As strptime has it.


def spelling(field: Field) -> Spelling:
    patterns = _UNAMBIGUOUS
    if field.format:
        patterns = [_pattern_of(field, field.format)]
        # Spreadsheets and JSON give ISO dates whatever the format, and only year-day-month could be confused.
        if re.match("%[Yy].?%[de]", field.format):
            return Spelling(partial(_parse, field=field, patterns=patterns))
        patterns.append(_ISO)
    general = partial(_parse, field=field, patterns=patterns)
    if field.type == "date":
        return Spelling(general, f"^{_DAY_OF_ANY_YEAR}$")
    offset = "[+-](?:0[0-9]|1[0-4]):[0-5][0-9]" if field.type == "timestamptz" else ""
    usual = f"^{_DAY_OF_ANY_YEAR}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]{offset}$"
    return Spelling(general, usual, WRITTEN.str.replace(" ", "T", literal=True))


def _pattern_of(field: Field, written: str) -> str:
    for short, long in _SHORTHANDS.items():
        written = written.replace(short, long)
    tokens = re.findall("%-?.|.", written)
    pattern = ""
    for index, token in enumerate(tokens):
        letter = token[-1]
        if len(token) == 1:
            pattern += " +" if token == " " else pl.escape_regex(token)
        elif letter in _DIGITS:
            neighbours = tokens[max(index - 1, 0) : index] + tokens[index + 1 : index + 2]
            crowded = any(len(other) > 1 and other[-1] in "YyjmdeHIMSf" for other in neighbours)
            pattern += f"(?<{_DIGITS[letter]}>[0-9]{{{2 if crowded else 1},2}})"
        elif letter in _DIRECTIVES:
            pattern += _DIRECTIVES[letter]
        else:
            known = " ".join(f"%{letter}" for letter in [*_DIRECTIVES, *_DIGITS])
            raise Mistake(
                f"the format of {field.name} has {token}, which is not supported.", f"Use: {known}."
            )
    parts = re.findall(r"\(\?<(.)>", pattern)
    whole_day = {"Y", "y"} & {*parts} and ("j" in parts or ("d" in parts and {"m", "b"} & {*parts}))
    if not whole_day or len(parts) != len({*parts}) or ("%I" in written) != ("p" in parts):
        raise Mistake(
            f"the format of {field.name} must give the year, month and day, each part once, and %p with %I.",
            'For example: format = "%d/%m/%Y".',
        )
    return pattern if {*parts} & {*"HMSfz"} else pattern + _TIME


def _split(written: pl.Series, patterns: list[str]) -> pl.DataFrame:
    """A column for each part, from the first pattern that matches."""
    left = written.to_frame("written").with_row_index()
    found = []
    for pattern in (f"(?i)^(?:{pattern})$" for pattern in patterns):
        matches = left["written"].str.contains(pattern)
        found.append(left.filter(matches).with_columns(WRITTEN.str.extract_groups(pattern).struct.unnest()))
        left = left.filter(~matches)
    absent = pl.DataFrame(schema=dict.fromkeys(_PARTS, pl.String))
    return pl.concat([*found, left, absent], how="diagonal").sort("index")


def _parse(frame: pl.DataFrame, field: Field, patterns: list[str]) -> pl.DataFrame:
    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Int32)

    def padded(value: pl.Expr, width: int = 2) -> pl.Expr:
        return value.cast(pl.String).str.pad_start(width, "0")

    first_year = field.first_year or _FIRST_YEAR
    year = pl.coalesce(number("Y"), first_year + (number("y") - first_year) % 100)
    named_month = pl.col("b").str.to_lowercase().replace_strict(_MONTH_NUMBERS, default=None)
    by_month = (
        padded(year, 4) + "-" + padded(pl.coalesce(number("m"), named_month)) + "-" + padded(number("d"))
    )
    by_ordinal = (padded(year, 4) + pl.col("j")).str.to_date("%Y%j", strict=False)
    afternoon = pl.col("p").str.to_lowercase() == "pm"
    zone = pl.col("z").str.replace("(?i)Z|UTC", "+").str.replace(":", "").str.pad_end(5, "0")
    parts = _split(frame["written"], patterns).select(
        WRITTEN,
        year=year,
        day=pl.coalesce(by_month.str.to_date("%Y-%m-%d", strict=False), by_ordinal).cast(pl.String),
        hour=pl.when(pl.col("p").is_null())
        .then(number("H").fill_null(0))
        .when(number("H").is_between(1, 12))
        .then(number("H") % 12 + afternoon.cast(pl.Int32) * 12)
        .otherwise(99),
        minute=number("M").fill_null(0),
        second=number("S").fill_null(0),
        fraction=pl.col("f").str.strip_chars_end("0").fill_null(""),
        offset=zone.str.head(3) + ":" + zone.str.tail(2),
    )

    day, hour, minute, second, fraction, offset = map(pl.col, parts.columns[2:])
    problem = (
        pl.when(pl.col("year").is_null())
        .then(_why_no_date(field))
        .when(day.is_null() | (pl.col("year") == 0))
        .then(pl.lit("is no day of the calendar"))
        .when((hour > 23) | (minute > 59) | (second > 59) | ~offset.str.contains("^.(?:0.|1[0-4]):[0-5]"))
        .then(pl.lit("is no time of day"))
    )
    if field.type == "date":
        value = day
        timed = (hour + minute + second > 0) | (fraction != "")
        problem = problem.when(timed).then(pl.lit("has a time of day, which a date would lose"))
    else:
        clock = padded(hour) + ":" + padded(minute) + ":" + padded(second)
        value = day + "T" + clock + ("." + fraction).str.strip_chars_end(".") + offset.fill_null("")
        problem = problem.when(fraction.str.len_bytes() > 6).then(pl.lit("is finer than a microsecond"))
        if field.type == "timestamptz":
            problem = problem.when(offset.is_null()).then(pl.lit("has no offset, such as +01:00 or Z"))
    return parts.select(value=pl.when(problem.is_null()).then(value), problem=problem)


def _format_faults(field: Field) -> tuple[str, ...]:
    """What is said of a value that is not written as the field's dates are."""
    if field.format:
        return (f"does not have the format {field.format}",)
    return (
        "can be read as more than one date: set the field's format, such as %d/%m/%Y",
        "is not a date: write it as YYYY-MM-DD, or set the field's format",
    )


def _why_no_date(field: Field) -> pl.Expr:
    faults = _format_faults(field)
    return (
        pl.when(WRITTEN.str.contains("^[0-9]{1,2}[-/. ][0-9A-Za-z]+[-/. ][0-9]"))
        .then(pl.lit(faults[0]))
        .otherwise(pl.lit(faults[-1]))
    )
