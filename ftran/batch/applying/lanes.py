"""Runs a file's units on threads: each unit one transaction, and each lane's units in order."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import takewhile

import psycopg

from ftran.batch.applying.dealer import fills_lanes
from ftran.batch.applying.error_limit import too_many_errors
from ftran.batch.applying.other_files import waiting_keys
from ftran.batch.applying.ready import Ready, made_ready
from ftran.batch.applying.unit_runner import UnitRunner
from ftran.batch.applying.untangle import untangle
from ftran.batch.applying.work import Work
from ftran.batch.engine import Advance
from ftran.services.tangles import query_of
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
        threads = 1 if work.has_huge_records else threads
        listed = work.units()
        total = sum(unit.record_count for unit in listed)
        progress = work.engine.progress(f"Applying {work.file.file_name}", total)
        with work.engine.twins_for(threads) as threads, progress as count:
            if threads > 1 and query_of(work.request_type) and fills_lanes(total, work.settings.unit_records):
                self._together([partial(self._run_untangled, listed, threads, count)])
            else:
                queues = by_lane(listed, threads).values()
                self._together([partial(self._run_queue, queue, count) for queue in queues])
        if self._over_limit and self._error_limit is not None:
            raise too_many_errors(work, self._error_limit)

    def _together(self, jobs: Sequence[Callable[[], None]]) -> None:
        with ThreadPoolExecutor(max(len(jobs), 1)) as pool:
            running = [pool.submit(job) for job in jobs]
            try:
                ended, _ = wait(running, return_when=FIRST_EXCEPTION)
                for future in ended:
                    future.result()
            except BaseException:
                self._cancel(running)
                raise

    def _cancel(self, running: list[Future[None]]) -> None:
        self._stop.set()
        # Repeated: a cancel between two statements is lost, and the next one may wait for a lock.
        while wait(running, timeout=_CANCEL_EVERY_SECONDS).not_done:
            for connection in self._connections:
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=5)

    @contextmanager
    def _runner(self) -> Iterator[UnitRunner]:
        with self._work.twin_engine() as twin:
            self._connections.append(twin.connection)
            with closing(UnitRunner(self._work, twin.connection, self._waiting, self._error_limit)) as runner:
                yield runner

    def _coming(self, queue: list[Unit]) -> Generator[tuple[Unit, Ready | None], None, None]:
        # The engine's own connection is idle while the lanes run.
        with closing(made_ready(self._work, self._work.engine.connection, queue)) as coming:
            yield from takewhile(lambda _: not self._stop.is_set(), coming)

    def _run_queue(self, queue: list[Unit], count: Advance) -> None:
        with self._runner() as runner, closing(self._coming(queue)) as coming:
            for unit, ready in coming:
                self._run_unit(runner, unit, ready, count)

    def _run_untangled(self, queue: list[Unit], threads: int, count: Advance) -> None:
        with ExitStack() as stack:
            runners = [stack.enter_context(self._runner()) for _ in range(threads)]
            for unit, ready in stack.enter_context(closing(self._coming(queue))):
                for parts in untangle(self._work, runners[0].connection, unit, ready, threads):
                    pairs = zip(runners, parts, strict=False)
                    self._together([partial(self._run_unit, runner, *part, count) for runner, part in pairs])

    def _run_unit(self, runner: UnitRunner, unit: Unit, ready: Ready | None, count: Advance) -> None:
        if self._stop.is_set():
            return
        if not runner.run(unit, ready):
            self._over_limit = True
            self._stop.set()
        count(unit.record_count)
