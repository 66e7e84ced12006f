"""Advisory locks. The server frees them when their holder dies, so nothing needs cleaning up."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from ftran.store import pools
from ftran.store.database import Connection

_POLL_SECONDS = 0.05

log = logging.getLogger("ftran")


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"ftran {name}".encode()).digest()[:8], signed=True)


def try_lock(connection: Connection, name: str) -> bool:
    """For the session. It does not wait."""
    return bool(connection.execute("SELECT pg_try_advisory_lock(%s)", [_key(name)]).fetchall()[0][0])


@contextmanager
def turn(
    connection: Connection, request_type: str, for_next_try: Callable[[], Connection] | None = None
) -> Iterator[None]:
    """Be the only one at work on a request type. A holder may take it again."""
    name = f"turn {request_type}"
    # A statement that waited would hold a snapshot, and run into statement_timeout.
    told = False
    while not try_lock(connection, name):
        if not told:
            log.info("Another run of %s is at work. Waiting for it.", request_type)
            told = True
        time.sleep(_POLL_SECONDS)
        connection = for_next_try() if for_next_try else connection
    try:
        pools.take_back_type(connection, request_type)
        yield
    finally:
        with suppress(psycopg.Error):
            connection.execute("SELECT pg_advisory_unlock(%s)", [_key(name)])


def is_anothers_turn(connection: Connection, request_type: str) -> bool:
    """If it is not, it will not be until the transaction ends."""
    key = _key(f"turn {request_type}")
    return not connection.execute("SELECT pg_try_advisory_xact_lock(%s)", [key]).fetchall()[0][0]


def lock_for_transaction(connection: Connection, name: str, *, shared: bool = False) -> None:
    connection.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [_key(name)])
