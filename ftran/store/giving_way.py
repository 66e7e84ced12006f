"""For work that can start again, such as a plan or an undo: it gives way to other programs' transactions."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import psycopg

from ftran.backoff import backoff
from ftran.errors import Code, FtranError
from ftran.store.database import Connection

T = TypeVar("T")

IN_THE_WAY = (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected)

# Far below deadlock_timeout, after which a transaction that waits for us is the victim if we wait for it.
# The wait grows, or on a busy table no try would ever get through.
_FIRST_WAIT_MS, _LONGEST_WAIT_MS = 20, 250
_PATIENCE_SECONDS = 60
_PAUSE_IN_WAITS = 4

log = logging.getLogger("ftran")


def run(connection: Connection, attempt: Callable[[], T], *, keep: bool) -> T:
    """In a transaction of its own. Where a lock is not soon free, it lets go of all, and tries again."""
    tries, deadline = 0, None
    while True:
        tries += 1
        wait_ms = int(backoff(tries, _FIRST_WAIT_MS, _LONGEST_WAIT_MS))
        try:
            with connection.transaction(force_rollback=not keep):
                connection.execute(f"SET LOCAL lock_timeout = {wait_ms}")
                result = attempt()
                connection.execute("SET LOCAL lock_timeout TO DEFAULT")  # Our transaction may be a savepoint.
                return result
        except IN_THE_WAY:
            if deadline is None:
                log.info("Another transaction holds a lock that ftran needs. Waiting for it.")
                deadline = time.monotonic() + _patience(connection)
            elif time.monotonic() > deadline:
                raise FtranError(
                    Code.INTERRUPTED,
                    "Other transactions kept holding locks that ftran needs, and it gave way to them.",
                    "Run the same command again when they are done. pg_stat_activity shows who is at work.",
                ) from None
        time.sleep(wait_ms / 1000 * _PAUSE_IN_WAITS)


def lock_out_writers(connection: Connection, tables: Sequence[str]) -> None:
    """Call it within `run`, before anything is written. The names are SQL."""
    if not tables:
        return
    names, ((wait,),) = ", ".join(tables), connection.execute("SHOW lock_timeout")
    # The first lock holds up no writer, so it can be waited for, and only a long wait makes autovacuum leave.
    connection.execute(
        f"SET LOCAL lock_timeout TO DEFAULT; LOCK {names} IN SHARE UPDATE EXCLUSIVE MODE;"
        f" SET LOCAL lock_timeout = '{wait}'; LOCK {names} IN EXCLUSIVE MODE"
    )


def _patience(connection: Connection) -> float:
    query = "SELECT extract(epoch FROM current_setting('lock_timeout')::interval)"
    return float(connection.execute(query).fetchall()[0][0]) or _PATIENCE_SECONDS
