"""Refuses a pooler that lends one server session to several clients, as PgBouncer's transaction mode does."""

import select
from collections.abc import Callable
from contextlib import closing
from typing import Any

import psycopg

from ftran.errors import Code, FtranError

_ASK = "SELECT pg_catalog.pg_backend_pid()"
_ANSWER_SECONDS = 1

_Connection = psycopg.Connection[Any]


def shared_session() -> FtranError:
    return FtranError(
        Code.SETUP_FAULT,
        "The database session is not ftran's alone: a pooler shares it between clients, or a service has "
        "reset it. ftran keeps its locks and its records in the session.",
        "Connect to PostgreSQL directly, or set pool_mode = session for ftran's database or user.",
    )


def require_own_session(connection: _Connection, connect: Callable[[], _Connection]) -> None:
    """Call it before the session is set up, since a shared one's settings would reach other programs."""
    if _session(connection) == connection.info.backend_pid:
        return
    # A pooler greets with a process id of its own. Some keep a client's session once it has a setting.
    connection.execute("SET ftran.session = ''")
    # One that shares either moves this client to another session, or lends this one to the next client.
    session = _session(connection)
    if _session(connection) != session:
        raise shared_session()
    with closing(connect()) as other:
        if _session_if_free(other) == session or _session(connection) != session:
            raise shared_session()


def _session(connection: _Connection) -> int:
    return int(connection.execute(_ASK, prepare=False).fetchall()[0][0])


def _session_if_free(connection: _Connection) -> int | None:
    """A full pool keeps a client waiting, which shows that it does not lend an idle client's session."""
    connection.pgconn.send_query(_ASK.encode())
    waiting = select.poll()
    waiting.register(connection.fileno(), select.POLLIN)
    while connection.pgconn.is_busy():
        if not waiting.poll(_ANSWER_SECONDS * 1000):
            return None
        connection.pgconn.consume_input()
    answer = connection.pgconn.get_result()
    return int(answer.get_value(0, 0) or 0) if answer and answer.ntuples else None
