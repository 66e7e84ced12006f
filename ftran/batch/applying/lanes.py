"""Runs a file's units on threads: each unit one transaction, and each lane's units in order."""

import threading
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress

import psycopg

from ftran.batch.applying.error_limit import too_many_errors
from ftran.batch.applying.other_files import waiting_keys
from ftran.batch.applying.ready import made_ready
from ftran.batch.applying.unit_runner import UnitRunner
from ftran.batch.applying.work import Work
from ftran.batch.engine import Advance
from ftran.store.database import Connection
from ftran.store.units import Unit, by_lane

_CANCEL_EVERY_SECONDS = 0.05


class Lanes:
    def __init__(self, work: Work, error_limit: int | None) -> None:
        self._work = work
        self._error_limit = error_limit
        self._waiting = waiting_keys(work)
        self._stop = threading.Event()
        self._over_limit = False
        self._connections: list[Connection] = []

    def run(self, threads: int) -> None:
        work = self._work
        listed = work.units()
        queues = by_lane(listed, threads)
        total = sum(unit.record_count for unit in listed)
        with (
            work.engine.progress(f"Applying {work.file.file_name}", total) as count,
            ThreadPoolExecutor(threads) as pool,
        ):
            running = [pool.submit(self._run_queue, queue, count) for queue in queues.values()]
            try:
                ended, _ = wait(running, return_when=FIRST_EXCEPTION)
                for future in ended:
                    future.result()
            except BaseException:
                self._cancel(running)
                raise
        if self._over_limit and self._error_limit is not None:
            raise too_many_errors(work, self._error_limit)

    def _cancel(self, running: list[Future[None]]) -> None:
        self._stop.set()
        # Repeated: a cancel between two statements is lost, and the next one may wait for a lock.
        while wait(running, timeout=_CANCEL_EVERY_SECONDS).not_done:
            for connection in self._connections:
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=5)

    def _run_queue(self, queue: list[Unit], count: Advance) -> None:
        work = self._work
        with work.twin_engine() as twin:
            self._connections.append(twin.connection)
            runner = UnitRunner(work, twin.connection, self._waiting, self._error_limit)
            # The engine's own connection is idle while the lanes run.
            with closing(runner), closing(made_ready(work, work.engine.connection, queue)) as coming:
                for unit, ready in coming:
                    if self._stop.is_set():
                        return
                    if not runner.run(unit, ready):
                        self._over_limit = True
                        self._stop.set()
                    count(unit.record_count)
