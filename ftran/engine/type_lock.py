"""The type lock: only its holder changes a request type's files."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from weakref import WeakKeyDictionary

from ftran.store import files, locks
from ftran.store.database import Connection
from ftran.store.files import File

_LEFT_WITH_A_POOL = "SELECT file_id, pool FROM ftran.pool_run WHERE request_type = %s"

_HELD: WeakKeyDictionary[Connection, set[str]] = WeakKeyDictionary()

log = logging.getLogger("ftran")


@contextmanager
def type_lock(
    connection: Connection, request_type: str, for_next_try: Callable[[], Connection] | None = None
) -> Iterator[None]:
    """Workers outlive a run that is killed, so whoever gets the lock next must stop them."""
    with ExitStack() as locked:
        if not has_type_lock(connection, request_type):
            connection = locked.enter_context(locks.exclusive(connection, request_type, for_next_try))
            (held := _HELD.setdefault(connection, set())).add(request_type)
            locked.callback(held.remove, request_type)
        if left := connection.execute(_LEFT_WITH_A_POOL, [request_type]).fetchone():
            from ftran.workers.queue import JobQueue  # It imports Procrastinate.

            log.info("Taking file %d back from the pool %s, where an earlier run left it.", *left)
            JobQueue(connection).take_back(request_type)
        yield


def has_type_lock(connection: Connection, request_type: str) -> bool:
    return request_type in _HELD.get(connection, ())


def file_lock(connection: Connection, file: File) -> AbstractContextManager[None]:
    """Its type's lock. For a zip or a member, those of the zip and of all its members."""
    lead = files.zip_of(connection, file) or file
    return with_members(
        connection, lead.request_type, (one.request_type for one in files.members(connection, lead))
    )


@contextmanager
def with_members(connection: Connection, request_type: str, member_types: Iterable[str]) -> Iterator[None]:
    """Always in this order, since the server sees no deadlock among locks that are polled for."""
    with ExitStack() as held:
        for code in (request_type, *sorted(set(member_types))):
            held.enter_context(type_lock(connection, code))
        yield
