"""Works out an `expr` so that each record's result is exact, and depends on that record alone."""

from collections.abc import Sequence

import polars as pl

from ftran.config.type_spec import Field
from ftran.errors import Code, FtranError
from ftran.records.numbers import MAX_DIGITS
from ftran.records.values import comparable

MADE, PROBLEM = "#made", "#problem"

_ROW = "#row"
_FAILED = "cannot be worked out by the field's expr"
_ROUNDED = "would be rounded by a division in the field's expr: say where with ROUND, or multiply instead"
_MORE_PLACES = 10


def evaluate(
    expression: pl.Expr, inputs: pl.DataFrame, typed: Sequence[Field], *, divides: bool
) -> pl.DataFrame:
    """MADE and PROBLEM for each row. The columns of the `typed` fields hold canonical text."""
    inputs = inputs.with_row_index(_ROW).select(_ROW, *dict.fromkeys(expression.meta.root_names()))
    # A column has one scale, so a neighbour's 0.001 would turn 1.25 into 1.250, and move a quotient's end.
    scales = [
        pl.col(field.name).str.splitn(".", 2).struct[1].str.len_bytes().alias(f"#scale {field.name}")
        for field in typed
        if field.type == "decimal"
    ]
    groups = [inputs]
    if scales and inputs.height:
        groups = inputs.with_columns(scales).partition_by([scale.meta.output_name() for scale in scales])
    made = [_of_one_scale(expression, group, typed, divides=divides) for group in groups]
    try:
        return made[0] if len(made) == 1 else pl.concat(made, how="vertical_relaxed").sort(_ROW)
    except pl.exceptions.InvalidOperationError:
        # polars' own words would quote a value.
        raise pl.exceptions.SchemaError(f"its results together need more than {MAX_DIGITS} digits.") from None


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


def _of_one_scale(
    expression: pl.Expr, group: pl.DataFrame, typed: Sequence[Field], *, divides: bool
) -> pl.DataFrame:
    frame = _widened(group.with_columns(native(group[field.name], field) for field in typed), expression)
    if not expression.meta.is_row_separable(schema=frame.schema):
        # Its result would change with the size of the units.
        raise pl.exceptions.SchemaError(
            "it depends on other records, as SUM does, and DATE without a format."
        )
    made = _each(expression, frame)
    return _without_rounded(made, expression, frame) if divides and made[MADE].dtype.is_decimal() else made


def _widened(frame: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    """Arithmetic on Int64 wraps round in silence. With room to spare, too large a result fails its record."""
    wide = frame.with_columns(pl.col(pl.Int64).cast(pl.Int128))
    try:
        wide.clear().with_columns(expression)
    except pl.exceptions.PolarsError:
        return frame
    return wide


def _without_rounded(made: pl.DataFrame, expression: pl.Expr, frame: pl.DataFrame) -> pl.DataFrame:
    """A quotient was rounded if it comes out otherwise from the same numbers with more decimal places."""
    finer = [
        pl.col(name).cast(pl.Decimal(MAX_DIGITS, min(places + _MORE_PLACES, MAX_DIGITS)), strict=False)
        for name, dtype in frame.drop(_ROW).schema.items()
        if dtype.is_numeric()
        for places in [dtype.scale if isinstance(dtype, pl.Decimal) else 0]
    ]
    try:
        differs = made[MADE] != _each(expression, frame.with_columns(finer))[MADE]
    except pl.exceptions.PolarsError:
        return made  # It has no room for more places, or needs an integer.
    rounded = pl.when(pl.lit(differs))
    return made.with_columns(rounded.then(pl.lit(_ROUNDED)).otherwise(PROBLEM).alias(PROBLEM))


def _each(expression: pl.Expr, frame: pl.DataFrame) -> pl.DataFrame:
    """A value that the expression cannot take (a failed CAST, a division by zero) fails its record alone."""
    if (made := _tried(expression, frame)) is not None:
        return made
    try:
        nothing = frame.clear().with_columns(expression.alias(MADE)).select(MADE).clear(1)
    except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError) as error:
        raise pl.exceptions.SchemaError(str(error)) from None
    failed = nothing.with_columns(pl.lit(_FAILED).alias(PROBLEM))
    names = list(dict.fromkeys(expression.meta.root_names()))
    if not names:
        return frame.select(_ROW).join(failed, how="cross")
    # Bad values tend to repeat, and each costs a try of its own.
    distinct = frame.unique(names)
    results = distinct.select(names).hstack(pl.concat(_by_halves(expression, distinct, failed)))
    return frame.join(results, names, nulls_equal=True, maintain_order="left").select(_ROW, MADE, PROBLEM)


def _by_halves(expression: pl.Expr, frame: pl.DataFrame, failed: pl.DataFrame) -> list[pl.DataFrame]:
    if (made := _tried(expression, frame)) is not None:
        return [made.drop(_ROW)]
    if frame.height == 1:
        return [failed]
    half = frame.height // 2
    return [*_by_halves(expression, frame[:half], failed), *_by_halves(expression, frame[half:], failed)]


def _tried(expression: pl.Expr, frame: pl.DataFrame) -> pl.DataFrame | None:
    try:
        return frame.select(_ROW, expression.alias(MADE), pl.lit(None, pl.String).alias(PROBLEM))
    except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError):
        return None
