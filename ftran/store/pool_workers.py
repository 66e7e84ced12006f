"""A pool's tables as a worker sees them: its own row, and the tickets that it takes."""

from dataclasses import dataclass
from typing import Any

from psycopg.rows import class_row
from psycopg.types.json import Json

from ftran.errors import FtranError
from ftran.store.database import Connection
from ftran.store.pools import SQL

_TICKET_LOCKS = 1718907490  # As in the view pool_session.


@dataclass(frozen=True)
class Terms:
    """What a job is, and what its run decided."""

    file_id: int
    lane: int
    lanes: int
    actor: str
    settings: dict[str, Any]
    error_limit: int | None
    search_path: str
    time_zone: str


def join(connection: Connection, pool: str, name: str, seconds: float) -> int:
    """The worker lives no longer than this connection."""
    parameters = {"pool": pool, "name": name, "seconds": seconds}
    return int(connection.execute(SQL["join"], parameters).fetchall()[0][0])


def beat(connection: Connection, worker_id: int, threads: int, seconds: float) -> bool:
    """Returns False if the worker was silent for so long that it has been forgotten."""
    parameters = {"worker_id": worker_id, "threads": threads, "seconds": seconds}
    return bool(connection.execute(SQL["beat"], parameters).rowcount)


def leave(connection: Connection, worker_id: int) -> None:
    connection.execute(SQL["leave"], {"worker_id": worker_id})


def enlist(connection: Connection, ticket: int) -> None:
    """Mark a session as the ticket's, so that it can be ended. Only then ask if the ticket is good."""
    connection.execute("SELECT pg_advisory_lock_shared(%s::integer, %s::integer)", [_TICKET_LOCKS, ticket])


def take(connection: Connection, ticket: int, worker_id: int) -> bool:
    return bool(connection.execute(SQL["take"], {"ticket": ticket, "worker_id": worker_id}).rowcount)


def terms(connection: Connection, ticket: int) -> Terms | None:
    """None where the job must not go on."""
    return (
        connection.cursor(row_factory=class_row(Terms)).execute(SQL["terms"], {"ticket": ticket}).fetchone()
    )


def adopt_session(connection: Connection, terms: Terms) -> None:
    statement = "SELECT set_config('search_path', %s, false), set_config('TimeZone', %s, false)"
    connection.execute(statement, [terms.search_path, terms.time_zone])


def report(connection: Connection, ticket: int, records: int) -> bool | None:
    """None where the job must not go on. Otherwise, whether another file waits for a worker."""
    row = connection.execute(SQL["report"], {"ticket": ticket, "records": records}).fetchone()
    return bool(row[0]) if row else None


def end(connection: Connection, ticket: int, error: FtranError | None = None) -> None:
    connection.execute(SQL["end"], {"ticket": ticket, "fault": error and Json(vars(error))})


def lose(connection: Connection, ticket: int, cause: str) -> None:
    connection.execute(SQL["lose"], {"ticket": ticket, "cause": cause})
