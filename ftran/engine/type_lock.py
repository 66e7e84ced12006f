"""The type lock: only its holder changes a request type's files."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ftran.store import locks
from ftran.store.database import Connection

_LEFT_WITH_A_POOL = "SELECT file_id, pool FROM ftran.pool_run WHERE request_type = %s"

log = logging.getLogger("ftran")


@contextmanager
def type_lock(
    connection: Connection, request_type: str, for_next_try: Callable[[], Connection] | None = None
) -> Iterator[None]:
    """Workers outlive a run that is killed, so whoever gets the lock next must stop them."""
    with locks.exclusive(connection, request_type, for_next_try) as holder:
        if left := holder.execute(_LEFT_WITH_A_POOL, [request_type]).fetchone():
            from ftran.workers.queue import JobQueue  # It imports Procrastinate.

            log.info("Taking file %d back from the pool %s, where an earlier run left it.", *left)
            JobQueue(holder).take_back(request_type)
        yield
