"""From typed values to the text that a field reads them from: the reverse of `values.parse`."""

import re

import polars as pl

from ftran.config.type_spec import Field, FileFormat
from ftran.records.moments import OFFSET
from ftran.records.numbers import decimal_mark

_VALUE = pl.col("value")
_ZONE = "\x01"
"""Stands for the offset while the rest of a format is filled in."""


def spell(values: pl.Series, field: Field, file: FileFormat) -> pl.Series | None:
    """None where the canonical text is the spelling. Another may lose something, which reading it shows."""
    text = None
    if field.type in ("integer", "decimal"):
        text = _number(field, file)
    elif field.format or (field.type == "date" and field.usage != "display"):
        text = _moment(field.format or "%Y%m%d")
    return None if text is None else values.to_frame("value").select(text).to_series().alias(values.name)


def _number(field: Field, file: FileFormat) -> pl.Expr | None:
    places = field.implied_decimals
    if places is None and field.usage == "display":
        is_bare = decimal_mark(file) == "." or field.type == "integer"
        return None if is_bare else _VALUE.str.replace(".", decimal_mark(file), literal=True)
    halves = _VALUE.str.strip_prefix("-").str.splitn(".", 2).struct
    fraction = halves[1].fill_null("").str.pad_end(places or 0, "0").str.head(places or 0)
    digits = (halves[0] + fraction).str.strip_chars_start("0").str.pad_start(1, "0")
    return pl.when(_VALUE.str.starts_with("-")).then("-" + digits).otherwise(digits)


def _moment(written: str) -> pl.Expr:
    """The day and the time of day are those of the value's own offset."""
    wall = _VALUE.str.replace(OFFSET, "")
    wall = pl.when(wall.str.len_bytes() == len("YYYY-MM-DD")).then(wall + "T00:00:00").otherwise(wall)
    moment = wall.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    # Unlike Python's, polars' %f has nine digits, and its %.f may have none.
    others = {"%f": "%6f", "%.f": "%.6f", "%z": _ZONE, "%:z": _ZONE}
    text = moment.dt.to_string(re.sub("%[.:]?.", lambda found: others.get(found[0], found[0]), written))
    if not re.search("%:?z", written):
        return text
    offset, halves = _VALUE.str.extract(OFFSET, 0), text.str.splitn(_ZONE, 2).struct
    return halves[0] + (offset if "%:z" in written else offset.str.replace(":", "")) + halves[1]
