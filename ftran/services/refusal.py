"""Tells a record's error from a fault of the set-up, and puts the database's refusal into words."""

import polars as pl
import psycopg

from ftran.errors import RecordCode
from ftran.records import failures
from ftran.services.plan import Plan

FAULTS = (
    *("03", "08", "0A", "0B", "0L", "0P", "24", "25", "26", "28", "2B", "2D", "2F", "34", "38", "39"),
    *("3B", "3D", "3F", "40", "42", "53", "55", "57", "58", "72", "F0", "HV", "XX"),
    "2200H",  # A sequence has run out.
)
"""The SQLSTATEs, and classes of them, for which no record is to blame."""

BREAKS_UNIQUE, BREAKS_FOREIGN_KEY, BREAKS_CHECK = "23505", "23503", "23514"

_WORDS = {
    BREAKS_UNIQUE: "is already in the database",
    BREAKS_FOREIGN_KEY: "breaks a foreign key",
    "23001": "breaks a foreign key",
    BREAKS_CHECK: "breaks a rule of the database",
    "23502": "is required by the database",
    "23P01": "overlaps a row in the database",
}


def blames_a_record(error: psycopg.Error) -> bool:
    return error.sqlstate is not None and not error.sqlstate.startswith(FAULTS)


def may_blame_a_value(error: psycopg.Error) -> bool:
    """For a COPY. Some types report a bad value as a fault of the statement, or of the server."""
    return blames_a_record(error) or str(error.sqlstate).startswith(("0A", "3F", "42", "XX000"))


def explained(raw: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """Failures from a frame that also has `service`, `state`, `constraint` and `column`."""
    fields: dict[str, str] = {}
    for target in plan.targets.values():
        fields |= {column.name: name for column, name in target.fields.items()}
        named = {index.name: index.columns for index in target.table.indexes}
        named |= {constraint.name: constraint.columns for constraint in target.table.constraints}
        fields |= {name: found[0] for name, columns in named.items() if (found := target.fields_of(columns))}
    labels = {number: f" in {service.label}" for number, service in enumerate(plan.request_type.services, 1)}
    state = pl.col("state")
    constraint = pl.when(state.is_in(list(_WORDS)) & (pl.col("constraint") != "")).then("constraint")
    words = pl.concat_str(
        state.replace_strict(_WORDS, default="was refused by the database"),
        pl.lit(" (") + pl.coalesce(constraint, "SQLSTATE " + state),
        pl.col("service").replace_strict(labels, default="", return_dtype=pl.String),
        pl.lit(")"),
    )
    blamed = (
        pl.col(name).replace_strict(fields, default=None, return_dtype=pl.String)
        for name in ("constraint", "column")
    )
    # A field's name is logged even where values are not, so nothing else may pass for one.
    names = {field.name.lower(): field.name for field in plan.request_type.fields}
    given = pl.col("field").str.to_lowercase().replace_strict(names, default=None, return_dtype=pl.String)
    return raw.with_columns(
        field=pl.coalesce(given, *blamed),
        code=pl.col("code").fill_null(RecordCode.DATABASE_REFUSED.value),
        message=pl.coalesce("message", words),
    ).select(list(failures.SCHEMA))
