"""The schema ftran, made and upgraded by the numbered files in sql/."""

import re
from importlib import resources
from typing import Any

import psycopg

from ftran.errors import Code, FtranError
from ftran.store.faults import explain

FOLDER = resources.files("ftran") / "shipped" / "sql"

_LOCK = int.from_bytes(b"ftranDDL")
_VERSION_TABLE = """
CREATE TABLE IF NOT EXISTS ftran.schema_version (
    version    integer PRIMARY KEY,
    name       text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
)"""
# A daemon, a worker and a run each hold an advisory lock.
_AT_WORK = """
SELECT DISTINCT concat('server process ' || pid, ' for ' || host(client_addr))
  FROM pg_locks JOIN pg_stat_activity USING (pid)
 WHERE locktype = 'advisory' AND datname = current_database() AND pid <> pg_backend_pid()
   AND application_name = current_setting('application_name')
   AND (classid::bigint << 32 | objid::bigint) <> %s"""


def pending(connection: psycopg.Connection[Any]) -> list[str]:
    """The names of the files that the database still lacks, in order. Changes nothing."""
    return _lacking(_applied(connection))


def migrate(connection: psycopg.Connection[Any]) -> list[str]:
    """Apply what is pending, and return the names of the files that this call applied."""
    done: list[str] = []
    try:
        while step := _apply_next(connection):
            done += step
    except psycopg.Error as error:
        raise _explain_failure(error) from None
    return done


def require_current(connection: psycopg.Connection[Any]) -> None:
    """Make the schema if there is none; refuse one of another version."""
    if applied := _applied(connection):
        _refuse_older(applied)
    else:
        migrate(connection)


def describe(connection: psycopg.Connection[Any]) -> str:
    """How the schema stands; raises if a run would. Changes nothing."""
    if applied := _applied(connection):
        _refuse_older(applied)
        return f"schema at version {max(applied)}"
    try:
        with connection.transaction(force_rollback=True):
            _make_schema(connection)
    except psycopg.Error as error:
        raise _explain_failure(error) from None
    return "its first use will make the schema"


def _refuse_older(applied: set[int]) -> None:
    if lacking := _lacking(applied):
        raise FtranError(
            Code.SCHEMA_VERSION,
            f"The database's schema is older than this ftran: it is at version {max(applied)}, "
            f"and this ftran needs {_version(lacking[-1])}.",
            "Stop ftran on every host and back the database up. Then run `ftran db migrate`.",
        )


def _require_alone(connection: psycopg.Connection[Any]) -> None:
    """An earlier release looks at the version only as it connects, and would go on writing in its old way."""
    if others := connection.execute(_AT_WORK, [_LOCK]).fetchall():
        raise FtranError(
            Code.SCHEMA_VERSION,
            f"The schema cannot be upgraded while ftran is at work: {', '.join(one for (one,) in others)}.",
            "Stop the daemon, the portal, the workers and any run, on every host. Then run this again.",
        )


def _shipped() -> dict[int, str]:
    names = sorted(file.name for file in FOLDER.iterdir() if re.fullmatch(r"[0-9]{4}_.+\.sql", file.name))
    return {_version(name): name for name in names}


def _version(name: str) -> int:
    return int(name[:4])


def _applied(connection: psycopg.Connection[Any]) -> set[int]:
    # Not to_regclass: its cache can miss a table that was made while we waited for the lock.
    exists = "SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'ftran' AND tablename = 'schema_version'"
    if not connection.execute(exists).fetchone():
        return set()
    return {version for (version,) in connection.execute("SELECT version FROM ftran.schema_version")}


def _lacking(applied: set[int]) -> list[str]:
    shipped = _shipped()
    if applied - shipped.keys():
        raise FtranError(
            Code.SCHEMA_VERSION,
            f"The database's schema is newer than this ftran: it is at version {max(applied)}, "
            f"and this ftran knows {max(shipped, default=0)}.",
            "Upgrade ftran on this host to the release that migrated the database.",
        )
    return [name for version, name in shipped.items() if version not in applied]


def _apply_next(connection: psycopg.Connection[Any]) -> list[str]:
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        applied = _applied(connection)
        lacking = _lacking(applied)
        if not applied:
            _make_schema(connection)
        elif lacking:
            _require_alone(connection)
        # A new schema is made whole, so that neither a kill nor a second run sees it as an old one.
        step = lacking[:1] if applied else lacking
        for name in step:
            connection.execute(_script(name))
            connection.execute("INSERT INTO ftran.schema_version VALUES (%s, %s)", [_version(name), name])
    return step


def _script(name: str) -> bytes:
    # 0006 took the queue's schema from whichever Procrastinate was installed. 0015 has it as fixed text.
    return (FOLDER / name).read_bytes().replace(b"{procrastinate_schema}", b"")


def _make_schema(connection: psycopg.Connection[Any]) -> None:
    # IF NOT EXISTS would still need the right to create schemas.
    if not connection.execute("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = 'ftran'").fetchone():
        connection.execute("CREATE SCHEMA ftran")
    connection.execute(_VERSION_TABLE)


def _explain_failure(error: psycopg.Error) -> FtranError:
    fault = explain(error)
    hint = fault.hint
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        hint = (
            "The role must own the schema ftran. For a new one, have an administrator run "
            "`CREATE SCHEMA ftran AUTHORIZATION <role>` in this database."
        )
    elif fault.code is Code.SETUP_FAULT:
        hint = "The step that failed was rolled back. Remove the cause, then run `ftran db migrate`."
    message = f"The schema ftran could not be made or upgraded. {fault.message}"
    return FtranError(fault.code, message, hint, fault.values)
