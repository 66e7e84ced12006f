"""Runs a file's units on threads: each unit one transaction, and each lane's units in order."""

import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress

import psycopg

from ftran.batch import outcomes
from ftran.batch.engine import Advance
from ftran.batch.error_limit import too_many_errors
from ftran.batch.other_files import waiting_keys
from ftran.batch.work import Work
from ftran.records import failures
from ftran.services.applier import Applier
from ftran.store import locks
from ftran.store.database import Connection
from ftran.store.units import Unit

_ATTEMPTS = 5
_IN_THE_WAY = (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure)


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
        queues: dict[int, list[Unit]] = {}
        for unit in (listed := work.units()):
            queues.setdefault(unit.lane % threads, []).append(unit)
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
                self._cancel()
                raise
        if self._over_limit and self._error_limit is not None:
            raise too_many_errors(work, self._error_limit)

    def _cancel(self) -> None:
        self._stop.set()
        for connection in self._connections:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=5)

    def _run_queue(self, queue: list[Unit], count: Advance) -> None:
        work = self._work
        with closing(work.engine.database.connect_unchecked()) as connection:
            self._connections.append(connection)
            with closing(
                Applier(connection, work.plan, work.engine.home, work.file, self._waiting)
            ) as applier:
                for unit in queue:
                    if self._stop.is_set():
                        return
                    self._run_until_through(connection, applier, unit)
                    count(unit.record_count)

    def _run_until_through(self, connection: Connection, applier: Applier, unit: Unit) -> None:
        """A deadlock is no record's error: the unit runs again, with the file's other lanes held off."""
        for attempt in range(_ATTEMPTS - 1):
            with suppress(*_IN_THE_WAY):
                return self._run_unit(connection, applier, unit, alone=attempt > 0)
        return self._run_unit(connection, applier, unit, alone=True)

    def _run_unit(self, connection: Connection, applier: Applier, unit: Unit, *, alone: bool) -> None:
        work = self._work
        with connection.transaction() as transaction:
            locks.lock_for_transaction(connection, f"units {unit.file_id}", shared=not alone)
            if (records := work.take(connection, unit)) is None:
                return
            checked = work.check(connection, records)
            applier.begin()
            applied = applier.apply(checked.valid)
            failed = failures.joined([checked.failed, applied.failed])
            errors = outcomes.settle(connection, work, records, failed, "PROCESSED", applied.tally)
            if self._error_limit is None or errors <= self._error_limit:
                return
            raise psycopg.Rollback(transaction)
        # The unit that passes the limit applies nothing, but its errors are kept to show why.
        self._over_limit = True
        self._stop.set()
        with connection.transaction():
            outcomes.set_aside(connection, work, unit, outcomes.errors_among(failed))
