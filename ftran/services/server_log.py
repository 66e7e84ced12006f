"""Keeps values out of PostgreSQL's own log, which quotes the statements that fail, and their rows."""

from contextlib import suppress

import psycopg

from ftran.errors import Code, FtranError
from ftran.services import refusal, steps
from ftran.store.database import Connection
from ftran.store.frames import quote_text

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


def raise_again(*, confidential: bool) -> str:
    """PL/pgSQL for a handler that lets a fault of the set-up pass."""
    return _RAISE_QUIETLY if confidential else "RAISE;"


def execute(connection: Connection, statement: str, *, confidential: bool) -> int:
    """Returns the count of rows. Call it in a transaction. A confidential refusal quotes no row."""
    if not confidential:
        return connection.execute(statement, prepare=False).rowcount
    faults = quote_text("{" + ",".join(refusal.FAULTS) + "}")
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
