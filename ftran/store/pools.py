"""A pool's tables as a run sees them: the file that it handed over, and a job for each lane."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from psycopg.rows import class_row
from psycopg.types.json import Jsonb

from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "pools.sql")

GRACE_SECONDS = 30
"""How long a unit in hand gets to finish once its file is taken back."""
POLL_SECONDS = 0.05

log = logging.getLogger("ftran")


@dataclass(frozen=True)
class Job:
    ticket: int
    lane: int
    state: str
    worker: str | None
    begun: bool
    """Whether it got past loading the request type."""
    done: int
    cause: str | None
    fault: dict[str, str] | None
    at_work: bool
    """Whether it may yet commit something."""
    under_way: bool
    """Out of the queue, but not yet taken."""


def threads(connection: Connection, pool: str) -> int:
    query = "SELECT coalesce(sum(threads), 0) FROM ftran.live_worker WHERE pool = %s"
    return int(connection.execute(query, [pool]).fetchall()[0][0])


def hand_over(connection: Connection, settings: dict[str, Any], **terms: Any) -> None:
    connection.execute(SQL["open"], terms | {"settings": Jsonb(settings)})


def add_job(connection: Connection, file_id: int, lane: int) -> int:
    statement = "INSERT INTO ftran.pool_job (file_id, lane) VALUES (%s, %s) RETURNING ticket"
    return int(connection.execute(statement, [file_id, lane]).fetchall()[0][0])


def remove_job(connection: Connection, job: Job) -> None:
    connection.execute("DELETE FROM ftran.pool_job WHERE ticket = %s", [job.ticket])


def jobs(connection: Connection, file_id: int) -> list[Job]:
    return connection.cursor(row_factory=class_row(Job)).execute(SQL["jobs"], {"file_id": file_id}).fetchall()


def cut_off(connection: Connection, file_id: int | None, *, everyone: bool = False) -> None:
    """End the sessions of the jobs whose worker is dead or silent: of one file, or of all."""
    connection.execute(SQL["lose_abandoned"])
    connection.execute(SQL["cut_off"], {"file_id": file_id, "all": everyone})


def sweep_queue(connection: Connection) -> None:
    connection.execute(SQL["sweep_queue"])


def stop(connection: Connection, file_id: int) -> None:
    """No job is taken from now on, and each ends after the unit in hand."""
    connection.execute("UPDATE ftran.pool_run SET stopped = true WHERE file_id = %s", [file_id])


def take_back(connection: Connection, file_id: int, grace: float = GRACE_SECONDS) -> None:
    """Returns once no worker can commit anything more of the file."""
    stop(connection, file_id)
    deadline = time.monotonic() + grace
    while any(job.at_work for job in jobs(connection, file_id)):
        cut_off(connection, file_id, everyone=time.monotonic() >= deadline)
        time.sleep(POLL_SECONDS)
    connection.execute("DELETE FROM ftran.pool_run WHERE file_id = %s", [file_id])
    sweep_queue(connection)


def take_back_type(connection: Connection, request_type: str) -> None:
    """Workers outlive a run that is killed, so whoever gets the type's turn next must stop them."""
    query = "SELECT file_id, pool FROM ftran.pool_run WHERE request_type = %s"
    for file_id, pool in connection.execute(query, [request_type]).fetchall():
        log.info("Taking file %d back from the pool %s, where an earlier run left it.", file_id, pool)
        take_back(connection, file_id)
