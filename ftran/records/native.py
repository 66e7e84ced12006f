"""Typed values as polars' own types, for expressions and Python functions."""

import polars as pl

from ftran.config.field import Field
from ftran.errors import Code, FtranError
from ftran.records.numbers import MAX_DIGITS
from ftran.records.values import comparable


def native(values: pl.Series, field: Field) -> pl.Series:
    """Canonical text as Int64, Decimal, Date, Datetime (UTC where it has an offset) or Boolean."""
    match field.type:
        case "integer":
            return values.cast(pl.Int64)
        case "decimal":
            whole, scale = _extent(values)
            if whole + scale > MAX_DIGITS:
                raise FtranError(
                    Code.SETUP_FAULT,
                    f"The values of {field.name} together need more than {MAX_DIGITS} digits.",
                    "Give the field a min and a max, or a pattern.",
                )
            return values.cast(pl.Decimal(MAX_DIGITS, scale))
        case "date":
            return values.str.to_date("%Y-%m-%d")
        case "timestamp" | "timestamptz":
            in_utc = pl.select(comparable(pl.lit(values), field)).to_series().alias(values.name)
            moments = in_utc.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us")
            return moments.dt.replace_time_zone("UTC") if field.type == "timestamptz" else moments
        case "boolean":
            return values == "true"
    return values


def _extent(values: pl.Series) -> tuple[int, int]:
    """The most digits before the point, and the most after it."""
    value = pl.col("value").str.strip_prefix("-")
    point, length = value.str.find(".", literal=True), value.str.len_bytes()
    extent = values.to_frame("value").select(
        whole=point.fill_null(length).max(), scale=(length - point - 1).max()
    )
    whole, scale = extent.row(0)
    return whole or 0, scale or 0
