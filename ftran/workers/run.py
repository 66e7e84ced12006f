"""Hands a file's lanes to a pool's workers, and waits until they are through."""

import logging
import time
from contextlib import suppress
from typing import cast

import msgspec
import psycopg
from procrastinate.jobs import Job

from ftran.engine import partition
from ftran.engine.apply import too_many_errors
from ftran.engine.context import Advance, Options
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.outbox.events import raise_alert
from ftran.store import files
from ftran.store.units import Unit, by_lane
from ftran.workers.crashes import Crashes
from ftran.workers.queue import GRACE_SECONDS, POLL_SECONDS, JobQueue, JobReport

_WAIT_FOR_WORKERS_SECONDS = 60
_FIRST_POLL_SECONDS = 0.01
_GRACE_ON_INTERRUPT_SECONDS = 2
# One post, with room for lanes that keys fill unevenly.
_POSTED_UNIT_RECORDS = 900
_NOT_WORTH_SPREADING = 1000

log = logging.getLogger("ftran")


class PoolRun:
    def __init__(self, work: Work, options: Options, error_limit: int | None) -> None:
        self._work, self._options, self._error_limit = work, options, error_limit
        self._connection, self._file_id = work.engine.connection, work.file.file_id
        self._queue = JobQueue(self._connection)
        self._pool = str(options.thread_pool)
        self._is_whole = work.request_type.atomic or work.plan.order.serial
        self._crashes = Crashes(work)
        self._empty_since: float | None = None
        self._counted = 0

    def run(self) -> None:
        self._queue.require_version()
        self._total = _records_in(self._work.units())
        try:
            with self._work.engine.progress(f"Applying {self._work.file.file_name}", self._total) as count:
                while self._work.units():
                    if threads := self._threads():
                        self._run_round(self._spread(threads), count)
                    else:
                        time.sleep(POLL_SECONDS)
        except BaseException as error:
            is_fault = isinstance(error, FtranError) and error.code is not Code.INTERRUPTED
            # Where this fails too, the next holder of the type lock does it.
            with suppress(psycopg.Error):
                grace = GRACE_SECONDS if is_fault else _GRACE_ON_INTERRUPT_SECONDS
                self._queue.take_back(self._work.file.request_type, grace)
            if isinstance(error, FtranError) and error.code is Code.TOO_MANY_ERRORS:
                raise too_many_errors(self._work, self._error_limit or 0) from None
            raise

    def _lanes_for(self, threads: int) -> int:
        return 1 if self._is_whole else self._options.threads or threads

    def _spread(self, threads: int) -> int:
        """Deal the units so that each thread of the pool has a lane, and return how many there are."""
        work, lanes, listed = self._work, self._lanes_for(threads), self._work.units()
        # Dealing would put a record that crashes back among the others.
        if self._is_whole or any(unit.crashes for unit in listed):
            return lanes
        is_built_in = all(service.built_in for service in work.request_type.services)
        is_quick = is_built_in and _records_in(listed) < _NOT_WORTH_SPREADING
        is_even = len({unit.lane for unit in listed}) % lanes == 0
        if work.request_type.posts:
            partition.repartition(work, lanes, equal=self._options.file_chunks, most=_POSTED_UNIT_RECORDS)
        elif self._options.file_chunks or not (is_quick or is_even):
            partition.repartition(work, lanes, equal=True)
        return lanes

    def _run_round(self, lanes: int, count: Advance) -> None:
        """Until the units are done, or the pool has grown and they are worth dealing again."""
        work, queue = self._work, self._queue
        run_id = queue.hand_over(
            msgspec.to_builtins(work.settings),
            file_id=self._file_id,
            request_type=work.file.request_type,
            pool=self._pool,
            lanes=lanes,
            actor=work.engine.actor,
            error_limit=None if self._error_limit is None else min(self._error_limit, work.file.total),
        )
        is_ending, began = False, time.monotonic()
        while True:
            # In this order, so that a job that has ended has left its fault and its units to be seen.
            jobs, reports = queue.cut_off(run_id), queue.reports(run_id)
            if jobs.lost and not jobs.have_strays:
                for job in jobs.lost:
                    self._recover(job, reports.get(job.id), lanes)
                continue
            listed = work.units()
            self._show_progress(count, listed, sum(report.done for report in reports.values()))
            if not jobs.are_at_work and (is_ending or not listed):
                return queue.take_back(work.file.request_type)
            threads = self._threads(is_busy=jobs.are_at_work)
            if not is_ending and self._lanes_for(threads) > lanes and self._can_spread(listed, lanes):
                is_ending = True
                queue.stop(run_id)
            if not (is_ending or jobs.have_strays):
                sent = {job.task_kwargs["lane"] for job in jobs.waiting + jobs.running}
                queue.send(self._pool, run_id, by_lane(listed, lanes).keys() - sent)
            # A small file is through in a few hundredths of a second.
            time.sleep(min(POLL_SECONDS, _FIRST_POLL_SECONDS + (time.monotonic() - began) / 10))

    @staticmethod
    def _can_spread(listed: list[Unit], lanes: int) -> bool:
        return not any(unit.crashes for unit in listed) and len(listed) > len(by_lane(listed, lanes))

    def _recover(self, job: Job, report: JobReport | None, lanes: int) -> None:
        """A lost job that has no report never reached a unit."""
        if report:
            cause, left = self._queue.cause_of_loss(job, report), by_lane(self._work.units(), lanes)
            with self._connection.transaction():
                if lane := left.get(cast(int, job.task_kwargs["lane"])):
                    self._crashes.blame(lane[0], report.worker, cause, had_begun=report.begun)
                self._queue.drop_reports(job.id)
            self._crashes.require_bearable()
            limit = self._error_limit
            if limit is not None and files.get(self._connection, self._file_id).failed > limit:
                raise too_many_errors(self._work, limit)
        self._queue.release(job)

    def _show_progress(self, count: Advance, listed: list[Unit], uncommitted: int) -> None:
        done = min(self._total - _records_in(listed) + uncommitted, self._total)
        if done > self._counted:
            count(done - self._counted)
            self._counted = done

    def _threads(self, *, is_busy: bool = False) -> int:
        """How many the pool has. Raises once it has had none for too long."""
        threads, file = self._queue.threads(self._pool), self._work.file
        if threads or is_busy:
            self._empty_since = None
            return threads
        limit = self._options.wait_for_workers
        limit = _WAIT_FOR_WORKERS_SECONDS if limit is None else limit
        if self._empty_since is None:
            self._empty_since = time.monotonic()
            log.warning("The pool %s has no workers. %s waits up to %d seconds.", self._pool, file, limit)
        if time.monotonic() - self._empty_since < limit:
            return 0
        message = f"The pool {self._pool} has had no workers for {limit} seconds, so {file} has stopped."
        hint = f"Start `ftran worker --thread-pool {self._pool}`, then run the same command again."
        key, subject = f"file {file.file_id} pool {self._pool} empty", f"The pool {self._pool} has no workers"
        facts = {"pool": self._pool, "file_id": file.file_id, "message": message, "hint": hint}
        home = self._work.engine.home
        raise_alert(self._connection, home, key, "pool_empty", subject, facts, file_id=file.file_id)
        raise FtranError(Code.INTERRUPTED, message, hint)


def _records_in(listed: list[Unit]) -> int:
    return sum(unit.record_count for unit in listed)
