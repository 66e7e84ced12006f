"""Advisory locks, which the server frees when their holder dies; and giving way to other programs' locks."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

import psycopg

from ftran.backoff import backoff
from ftran.errors import Code, FtranError
from ftran.store.database import Connection

_POLL_SECONDS = 0.05

log = logging.getLogger("ftran")

T = TypeVar("T")

IN_THE_WAY = (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected)

# Far below deadlock_timeout, after which a transaction that waits for us is the victim if we wait for it.
# The wait grows, or on a busy table no try would ever get through.
_FIRST_WAIT_MS, _LONGEST_WAIT_MS = 20, 250
_PATIENCE_SECONDS = 60
_PAUSE_IN_WAITS = 4
_EXCLUSIVE = "turn {}"  # As every release spells it, so that they keep each other out.
_IS_HELD = """
SELECT FROM pg_catalog.pg_locks
 WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = %s
   AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())"""


def key_of(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"ftran {name}".encode()).digest()[:8], signed=True)


def try_lock(connection: Connection, name: str) -> bool:
    """For the session. It does not wait."""
    return bool(connection.execute("SELECT pg_try_advisory_lock(%s)", [key_of(name)]).fetchall()[0][0])


def exclusive(
    connection: Connection, subject: str, for_next_try: Callable[[], Connection] | None = None
) -> AbstractContextManager[Connection]:
    """Be the only one at work on something. Gives the connection that holds it, and may take it again."""
    return holding(connection, _EXCLUSIVE.format(subject), subject, for_next_try)


@contextmanager
def holding(
    connection: Connection, name: str, subject: str, for_next_try: Callable[[], Connection] | None = None
) -> Iterator[Connection]:
    """As `exclusive`, for the lock that `try_lock` knows by this name."""
    # A statement that waited would hold a snapshot, and run into statement_timeout.
    told = False
    while not try_lock(connection, name):
        if not told:
            log.info("Another run of %s is at work. Waiting for it.", subject)
            told = True
        time.sleep(_POLL_SECONDS)
        connection = for_next_try() if for_next_try else connection
    try:
        yield connection
    finally:
        with suppress(psycopg.Error):
            connection.execute("SELECT pg_advisory_unlock(%s)", [key_of(name)])


def is_locked_by_another(connection: Connection, request_type: str) -> bool:
    """If it is not, it will not be until the transaction ends."""
    return not try_lock_for_transaction(connection, _EXCLUSIVE.format(request_type))


def try_lock_for_transaction(connection: Connection, name: str) -> bool:
    return bool(connection.execute("SELECT pg_try_advisory_xact_lock(%s)", [key_of(name)]).fetchall()[0][0])


def is_held(connection: Connection, subject: str) -> bool:
    """Whether anyone is at work on it. It takes no lock, so it holds nobody up."""
    return bool(connection.execute(_IS_HELD, [key_of(_EXCLUSIVE.format(subject))]).rowcount)


def lock_for_transaction(connection: Connection, name: str, *, shared: bool = False) -> None:
    connection.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [key_of(name)])


def giving_way(connection: Connection, attempt: Callable[[], T], *, keep: bool) -> T:
    """For work that can start again, such as a plan or an undo: it gives way to other programs.

    It runs in a transaction of its own. Where a lock is not soon free, it lets go of all, and tries again.
    """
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
    """Call it within `giving_way`, before anything is written. The names are SQL."""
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
