"""Tells a record's error from a fault of the set-up, and keeps its values out of the server's log."""

import re
from contextlib import suppress

import polars as pl
import psycopg

from ftran.config.type_spec import child_of
from ftran.errors import Code, FtranError, RecordCode
from ftran.records import children, failures
from ftran.records.columns import RECORD_NO
from ftran.services import steps
from ftran.services.plan import Plan
from ftran.store.database import Connection
from ftran.store.frames import quote_text
from ftran.wording import ANY_CHILD_PLACE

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
_PLAIN_WORDS = {
    BREAKS_UNIQUE: "is already stored",
    BREAKS_FOREIGN_KEY: "refers to something that is not stored, or is still in use",
    BREAKS_CHECK: "breaks a rule for what may be stored",
    "23502": "lacks a value that is required",
    "23P01": "overlaps what is already stored",
}
_RAISED = "P0001"

_TELLING = """
SELECT name, quiet, quote_ident(session_user) FROM (VALUES
    ('log_min_messages', 'log', current_setting('log_min_messages') NOT IN ('log', 'fatal', 'panic')),
    ('log_parameter_max_length', '0', current_setting('log_parameter_max_length') <> '0' AND (
        current_setting('log_statement') IN ('mod', 'all')
        OR current_setting('log_min_duration_statement') <> '-1'
        OR current_setting('log_min_duration_sample') <> '-1'
        OR current_setting('log_transaction_sample_rate') <> '0'))
) AS settings (name, quiet, tells) WHERE tells"""
_QUIETLY = """
DECLARE
    written bigint;
    broken text;
BEGIN
    EXECUTE {statement};
    GET DIAGNOSTICS written = ROW_COUNT;
    PERFORM set_config('ftran.written', written::text, true);
EXCEPTION WHEN OTHERS THEN
    IF ARRAY[left(SQLSTATE, 2), SQLSTATE] && {faults}::text[] THEN
        {raise_again}
    END IF;
    GET STACKED DIAGNOSTICS broken = CONSTRAINT_NAME;
    RAISE 'A row was refused.' USING ERRCODE = SQLSTATE, CONSTRAINT = broken;
END"""
# RAISE can put a value under any SQLSTATE, and EXECUTE can put one in SQL. The last frame is ftran's own.
_RAISE_QUIETLY = f"""
DECLARE
    ftran_frames text;
BEGIN
    GET STACKED DIAGNOSTICS ftran_frames = PG_EXCEPTION_CONTEXT;
    IF ftran_frames ~ ('(RAISE|EXECUTE).*' || chr(10)) AND SQLSTATE <> '{steps.MISUSE}' THEN
        RAISE 'A function failed. Its words may quote a secret.' USING ERRCODE = SQLSTATE;
    END IF;
    RAISE;
END;"""


def blames_a_record(error: psycopg.Error) -> bool:
    return error.sqlstate is not None and not error.sqlstate.startswith(FAULTS)


def may_blame_a_value(error: psycopg.Error) -> bool:
    """For a COPY. Some types report a bad value as a fault of the statement, or of the server."""
    return blames_a_record(error) or str(error.sqlstate).startswith(("0A", "3F", "42", "XX000"))


def explained(raw: pl.DataFrame, plan: Plan, records: pl.DataFrame) -> pl.DataFrame:
    """Failures from a frame that also has `service`, `state`, `constraint` and `column`."""
    fields: dict[str, str] = {}
    for target in plan.targets.values():
        own = {column.name: name for column, name in target.fields.items()}
        named = {index.name: index.columns for index in target.table.indexes}
        named |= {constraint.name: constraint.columns for constraint in target.table.constraints}
        for name, columns in named.items():
            # Of a child's row, its own field says more than its record's.
            for found in sorted(target.fields_of(columns), key=lambda one: not child_of(one))[:1]:
                own[name] = found
        fields |= own | {f"{target.number} {name}": field for name, field in own.items()}
    labels = {number: f" in {service.label}" for number, service in enumerate(plan.request_type.services, 1)}
    state = pl.col("state")
    constraint = pl.when(state.is_in(list(_WORDS)) & (pl.col("constraint") != "")).then("constraint")
    words = pl.concat_str(
        state.replace_strict(_WORDS, default="was refused by the database"),
        pl.lit(" (") + pl.coalesce(constraint, "SQLSTATE " + state),
        pl.col("service").replace_strict(labels, default="", return_dtype=pl.String),
        pl.lit(")"),
    )
    places = [pl.col("constraint"), pl.col("column")]
    blamed = (
        place.replace_strict(fields, default=None, return_dtype=pl.String)
        for place in (*(pl.format("{} {}", "service", one) for one in places), *places)
    )
    # A field's name is logged even where values are not, so nothing else may pass for one.
    names = {name.lower(): name for name in plan.request_type.value_names}
    of_children = {no: one.each for no, one in enumerate(plan.request_type.services, 1) if one.each}
    each = pl.col("service").replace_strict(of_children, default=None, return_dtype=pl.String)
    if plan.request_type.children:
        raw = raw.filter(children.is_among_first(pl.col(RECORD_NO).is_not_null(), RECORD_NO))
    given = pl.col("field").str.to_lowercase().replace_strict(names, default=None, return_dtype=pl.String)
    # A script gives no value, so the number of the child that it refuses stands there.
    by_script = pl.col("code").eq_missing(RecordCode.SERVICE_REFUSED.value)
    numbers = raw.select(pl.when(by_script).then("value").cast(pl.Int64, strict=False)).to_series()
    causes = raw.with_columns(
        value=pl.when(~by_script).then("value"),
        field=pl.coalesce(given, *blamed, each),
        code=pl.col("code").fill_null(RecordCode.DATABASE_REFUSED.value),
        # Beside a SQLSTATE, a message only says which child was refused.
        message=pl.concat_str(words, "message", ignore_nulls=True),
    )
    return children.with_places(causes.select(list(failures.SCHEMA)), numbers, records)


def in_plain_words(message: str) -> str:
    """The kind of a refusal that `explained` has worded, without the names of the database."""
    kinds = (plain for state, plain in _PLAIN_WORDS.items() if message.startswith(_WORDS[state]))
    return next(kinds, "cannot be stored as it is") + "".join(re.findall(ANY_CHILD_PLACE, message))


def is_raised_by_trigger(message: str) -> bool:
    """Or by a script. Its detail is then in its author's words, not in PostgreSQL's."""
    return f"(SQLSTATE {_RAISED}" in message


# PostgreSQL's own log quotes the statements that fail, and their rows.


def raise_again(*, confidential: bool) -> str:
    """PL/pgSQL for a handler that lets a fault of the set-up pass."""
    return _RAISE_QUIETLY if confidential else "RAISE;"


def execute_unlogged(connection: Connection, statement: str, *, confidential: bool) -> int:
    """Returns the count of rows. Call it in a transaction. A confidential refusal quotes no row."""
    if not confidential:
        return connection.execute(statement, prepare=False).rowcount
    faults = quote_text("{" + ",".join(FAULTS) + "}")
    block = _QUIETLY.format(statement=quote_text(statement), faults=faults, raise_again=_RAISE_QUIETLY)
    connection.execute(f"DO {quote_text(block)}")
    return int(connection.execute("SHOW ftran.written").fetchall()[0][0])


def require_silence(connection: Connection, function: str) -> None:
    """For the session. The errors of a function's statements cannot be caught inside the server."""
    for name, quiet, _ in connection.execute(_TELLING).fetchall():
        with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
            connection.execute("SELECT set_config(%s, %s, false)", [name, quiet])
    if telling := connection.execute(_TELLING).fetchall():
        cure = " ".join(f"ALTER ROLE {role} SET {name} = {quiet};" for name, quiet, role in telling)
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database server's log would quote secret values from the statements of {function}.",
            f"Have an administrator run `{cure}`, then run again.",
        )
