"""Runs a file's units on threads: each unit one transaction, and each lane's units in order."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import polars as pl
import psycopg

from ftran.engine.apply import Commit, PreparedUnit, UnitLoop, prefetched, take_unit, too_many_errors
from ftran.engine.context import Advance
from ftran.engine.partition import fills_lanes
from ftran.engine.work import Work, waiting_keys
from ftran.read_ahead import Beside
from ftran.records import failures, request
from ftran.records.columns import RECORD_NO
from ftran.records.validation import Checked
from ftran.records.values import comparable
from ftran.services import script
from ftran.services.script import tangled_query
from ftran.store import frames, units
from ftran.store.database import Connection
from ftran.store.units import Unit, by_lane

_CANCEL_EVERY_SECONDS = 0.05

_Part = tuple[Unit, PreparedUnit]


class Lanes:
    def __init__(self, work: Work, error_limit: int | None, *, only_checks: bool = False) -> None:
        """With `only_checks` nothing is applied, so the units may run in any order."""
        self._work = work
        self._error_limit, self._only_checks = error_limit, only_checks
        self._waiting = None if only_checks else waiting_keys(work)
        self._stop = threading.Event()
        self._loops: list[UnitLoop] = []
        self._connections: list[Connection] = []

    def run(self, threads: int) -> None:
        work = self._work
        threads = 1 if work.has_huge_records else threads
        listed = work.units()
        total = sum(unit.record_count for unit in listed)
        doing = "Checking" if self._only_checks else "Applying"
        progress = work.engine.progress(f"{doing} {work.file.file_name}", total)
        with work.engine.connections_for(threads) as threads, progress as count:
            if self._only_checks:
                listed = [replace(unit, lane=place) for place, unit in enumerate(listed)]
            if (
                threads > 1
                and not self._only_checks
                and tangled_query(work.request_type)
                and not work.plan.changing
                and fills_lanes(total, work.settings.unit_records)
            ):
                self._together([partial(self._run_split, listed, threads, count)])
            else:
                queues = by_lane(listed, threads).values()
                self._together([partial(self._run_lane, queue, count) for queue in queues])
        if self._error_limit is not None and any(loop.result.is_over_limit for loop in self._loops):
            raise too_many_errors(work, self._error_limit)

    def _together(self, jobs: Sequence[Callable[[], None]]) -> None:
        with Beside() as pool:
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
    def _loop(self) -> Iterator[UnitLoop]:
        with self._work.applying_engine() as engine:
            self._connections.append(engine.connection)
            loop = UnitLoop(
                self._work,
                engine.connection,
                Commit.EACH,
                waiting=self._waiting,
                error_limit=self._error_limit,
                stop=self._stop,
                only_checks=self._only_checks,
            )
            self._loops.append(loop)
            with closing(loop):
                yield loop

    def _run_lane(self, lane: list[Unit], count: Advance) -> None:
        with self._loop() as loop:
            # The engine's own connection is idle while the lanes run.
            loop.run(self._work.engine.connection, count, lane)

    def _run_split(self, queue: list[Unit], threads: int, count: Advance) -> None:
        work = self._work
        with ExitStack() as stack:
            loops = [stack.enter_context(self._loop()) for _ in range(threads)]
            for unit, ready in stack.enter_context(closing(prefetched(work, work.engine.connection, queue))):
                if self._stop.is_set():
                    return
                for parts in _split_unit(work, loops[0].connection, unit, ready, threads):
                    self._together(
                        [partial(loop.apply, *part) for loop, part in zip(loops, parts, strict=False)]
                    )
                count(unit.record_count)


def _split_unit(
    work: Work, connection: Connection, unit: Unit, ready: PreparedUnit | None, lanes: int
) -> list[list[_Part]]:
    """Cut a serial file's unit into two rounds: units that can run at once, then its dependent records.

    It must be the file's first unit: the new ones take the numbers up to its own.
    """
    with connection.transaction():
        if (ready := take_unit(work, connection, unit, ready)) is None:
            return []
        valid = ready.checked.valid
        connection.execute(f"SET LOCAL ftran.file_id = {unit.file_id}")
        independent, dependent = script.split_dependent(connection, work.plan, valid)
        first, *others = _by_key_range(work, independent, lanes)
        invalid = ready.records.join(valid, RECORD_NO, how="anti")
        groups = [pl.concat([first, invalid.select(RECORD_NO)]), *others, dependent.select(RECORD_NO)]
        rounds: list[list[_Part]] = [[], []]
        for place, group in enumerate(groups, -lanes):
            if group.height:
                part = _only(ready, group, are_dependent=place == 0)
                numbered = replace(
                    unit,
                    unit_no=unit.unit_no + place,
                    first_record=part.records[RECORD_NO][0],
                    record_count=part.records.height,
                )
                stored = part.records.drop(request.REQUEST, request.AS_WRITTEN, strict=False)
                units.add(connection, numbered, frames.pack(request.slim(stored)))
                rounds[place == 0].append((numbered, part))
    return rounds


def _by_key_range(work: Work, records: pl.DataFrame, lanes: int) -> list[pl.DataFrame]:
    """Record numbers. Ranges keep the lanes on different pages of an index."""
    field = next(iter(work.plan.order.key.fields), None)
    value = comparable(pl.col(field.name), field).fill_null("") if field else pl.col(RECORD_NO)
    lane_of = records.select((value.rank("min") - 1) * lanes // pl.len()).to_series()
    return [records.select(RECORD_NO).filter(lane_of == lane) for lane in range(lanes)]


def _only(ready: PreparedUnit, numbers: pl.DataFrame, *, are_dependent: bool) -> PreparedUnit:
    checked = Checked(
        *(failures.among(some, numbers) for some in (ready.checked.valid, ready.checked.failed))
    )
    return PreparedUnit(failures.among(ready.records, numbers), checked, are_dependent)
