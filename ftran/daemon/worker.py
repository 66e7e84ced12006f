"""`ftran worker`: stays a live member of its pool, through restarts of the database, until stopped."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from functools import partial

import psycopg

from ftran import hosting
from ftran.config.home import Home
from ftran.daemon.worker_delivery import Delivery
from ftran.daemon.worker_job import Job
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.hosting import notify, watchdog_seconds
from ftran.store import pool_queue, pool_workers, pools
from ftran.store.database import Connection, Database

_ROUND_SECONDS = 0.05
_RECONNECT_SECONDS = 1

log = logging.getLogger("ftran")


class Worker:
    def __init__(self, home: Home, pool: str, threads: int, timeout_seconds: float) -> None:
        self._home, self._pool, self._threads, self._timeout = home, pool, threads, timeout_seconds
        self._database = Database(home)
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._beat_seconds = watchdog_seconds(min(timeout_seconds / 4, 1))
        self._stopping = threading.Event()
        self._delivery: Delivery | None = None
        self._is_out_of_reach = False

    def serve(self) -> None:
        """Until SIGTERM or SIGINT. Raises for what needs a person, such as a wrong password or schema."""
        hosting.set_on_stop_signal(self._stopping)
        while not self._stopping.is_set():
            try:
                with explaining(), self._database.connect() as connection:
                    pool_queue.require_version(connection)
                    self._serve_on(connection)
            except FtranError as error:
                if error.code is not Code.INTERRUPTED:
                    raise
                self._wait_for_database(error)
        hosting.leave(["its units"] if self._delivery and self._delivery.is_alive() else [])

    def _wait_for_database(self, error: FtranError) -> None:
        if not self._is_out_of_reach:
            log.warning("%s The worker keeps trying.", error.message)
        self._is_out_of_reach = True
        if self._delivery:
            self._delivery.stop()
        # Restarting the worker would not bring the database back.
        notify("READY=1", "WATCHDOG=1", "STATUS=Waiting for the database")
        time.sleep(_RECONNECT_SECONDS)

    def _serve_on(self, connection: Connection) -> None:
        worker_id = pool_workers.join(connection, self._pool, self._name, self._timeout)
        self._is_out_of_reach = False
        log.info("Worker %s has joined the pool %s. Threads: %d.", self._name, self._pool, self._threads)
        notify("READY=1", f"STATUS=In the pool {self._pool}")
        if self._delivery:
            self._delivery.stop()
            self._delivery = None
        while not self._stopping.is_set():
            if not self._beat(connection, worker_id, offered := self._offered):
                return
            if not (self._delivery and self._delivery.is_alive()):
                parameters, handle = connection.info.get_parameters(), partial(self._handle, worker_id)
                self._delivery = Delivery(self._database.url, parameters, self._pool, self._threads, handle)
                self._delivery.start()
            next_beat = time.monotonic() + self._beat_seconds
            while time.monotonic() < next_beat and offered >= self._offered and not self._stopping.is_set():
                time.sleep(_ROUND_SECONDS)
        self._finish(connection, worker_id)

    @property
    def _offered(self) -> int:
        """A worker that cannot read the queue must not keep a run waiting."""
        return self._threads if self._delivery and self._delivery.is_fetching else 0

    def _handle(self, worker_id: int, ticket: int) -> None:
        Job(self._home, ticket, self._stopping).run(worker_id)

    def _beat(self, connection: Connection, worker_id: int, threads: int) -> bool:
        is_known = pool_workers.beat(connection, worker_id, threads, self._timeout)
        notify("WATCHDOG=1")
        # A run does this for its own file, but it may have been killed.
        with suppress(psycopg.errors.InsufficientPrivilege):
            pools.cut_off(connection, None)
        pools.sweep_queue(connection)
        return is_known

    def _finish(self, connection: Connection, worker_id: int) -> None:
        """The units in hand get the time-out to end, and the worker shows itself alive meanwhile."""
        notify("STOPPING=1")
        deadline = time.monotonic() + self._timeout
        while self._delivery and self._delivery.is_alive() and time.monotonic() < deadline:
            self._delivery.stop()
            self._beat(connection, worker_id, 0)
            self._delivery.join(self._beat_seconds)
        pool_workers.leave(connection, worker_id)
