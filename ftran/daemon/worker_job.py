"""One ticket: a lane of a file, applied by a worker on the terms of the run that sent it."""

import importlib
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress

import msgspec

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.engine.apply import Commit, UnitLoop, apply_atomically, too_many_errors
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.work import Work, waiting_keys
from ftran.errors import FtranError
from ftran.records.transform import load_function
from ftran.store import files, pool_workers, units
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.pool_workers import Terms
from ftran.store.units import Unit

_FAIR_SHARE_SECONDS = 5

log = logging.getLogger("ftran")


class _HandBackError(Exception):
    """The job ends here, and the rest of its lane stays for another."""


class Job:
    def __init__(self, home: Home, ticket: int, stopping: threading.Event) -> None:
        self._home, self._ticket, self._stopping = home, ticket, stopping
        self._engine = Engine(home, "", lambda doing, total: nullcontext(self._report), self._enlist)
        self._terms: Terms | None = None
        self._give_way_at = float("inf")

    def run(self, worker_id: int) -> None:
        """A ticket that is stale, or that another has taken, changes nothing."""
        with self._logging_faults(), self._engine as engine:
            if self._stopping.is_set() or not pool_workers.take(engine.connection, self._ticket, worker_id):
                return
            lane = self._lane()
            if lane and lane[0].crashes:
                self._try_in_a_child()
            else:
                self._apply(lane, read_ahead=True)

    def run_as_child(self) -> None:
        """Without reading ahead, so that a crash is the fault of the unit in hand."""
        with self._logging_faults(), self._engine:
            self._apply(self._lane(), read_ahead=False)

    def _enlist(self, connection: Connection) -> None:
        pool_workers.enlist(connection, self._ticket)
        if self._terms:
            pool_workers.adopt_session(connection, self._terms)
            # The job may have been cut off while this session was not yet there to be ended.
            if not pool_workers.terms(connection, self._ticket):
                raise _HandBackError

    def _lane(self) -> list[Unit]:
        connection = self._engine.connection
        if not (terms := pool_workers.terms(connection, self._ticket)):
            return []
        self._terms = terms
        pool_workers.adopt_session(connection, terms)
        return units.by_lane(units.of_file(connection, terms.file_id), terms.lanes).get(terms.lane, [])

    def _apply(self, lane: list[Unit], *, read_ahead: bool) -> None:
        connection, fault = self._engine.connection, None
        if lane and (terms := self._terms):
            file = files.get(connection, terms.file_id)
            try:
                with explaining(confidential=file.confidential), suppress(_HandBackError):
                    work = self._work(file, terms)
                    if work.request_type.atomic:
                        self._report(0)
                        apply_atomically(work)
                    else:
                        self._apply_lane(work, lane, terms.error_limit, read_ahead=read_ahead)
            except FtranError as error:
                fault = error
                _log_fault(str(file), error)
        pool_workers.end(connection, self._ticket, fault)

    def _work(self, file: File, terms: Terms) -> Work:
        # As a feed's, the run's settings override all others.
        settings = {file.feed_name or "": msgspec.structs.asdict(msgspec.convert(terms.settings, Settings))}
        self._engine.home = msgspec.structs.replace(self._home, feed_overrides=settings)
        self._engine.actor = terms.actor
        importlib.invalidate_caches()
        work = Work.of(self._engine, file)
        # Before the job counts as begun: a module that crashes as it loads is no record's fault.
        for name in (work.request_type.transform, *(one.function for one in work.request_type.services)):
            if name:
                load_function(name)
        return work

    def _apply_lane(self, work: Work, lane: list[Unit], error_limit: int | None, *, read_ahead: bool) -> None:
        log.info("Applying %s, from record %d.", work.file, lane[0].first_record)
        # A unit that has crashed a worker runs in a child, and the others do not.
        end = next((n for n, unit in enumerate(lane) if bool(unit.crashes) == read_ahead), len(lane))
        with (
            work.applying_engine() as twin,
            closing(
                UnitLoop(
                    work, twin.connection, Commit.EACH, waiting=waiting_keys(work), error_limit=error_limit
                )
            ) as loop,
        ):
            self._report(0)
            self._give_way_at = time.monotonic() + _FAIR_SHARE_SECONDS
            if loop.run(
                work.engine.connection if read_ahead else None, self._report, lane[:end]
            ).is_over_limit:
                raise too_many_errors(work, error_limit or 0)

    def _report(self, records: int) -> None:
        others_wait = pool_workers.report(self._engine.connection, self._ticket, records)
        must_give_way = others_wait and time.monotonic() > self._give_way_at
        if others_wait is None or must_give_way or self._stopping.is_set():
            raise _HandBackError

    def _try_in_a_child(self) -> None:
        """So that a second crash costs no worker and no other unit, and has a witness."""
        command = [sys.executable, "-P", "-m", "ftran.daemon.worker_child", str(self._ticket)]
        environment = os.environ | {"FTRAN_DATABASE_URL": self._engine.database.url}
        with subprocess.Popen([*command, self._home.path], env=environment) as child:
            while child.poll() is None:
                if self._stopping.wait(0.05):
                    child.terminate()
                    child.wait()
        if (code := child.returncode) and self._stopping.is_set():
            return pool_workers.end(self._engine.connection, self._ticket)
        how = (
            f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        )
        # This changes nothing where the child has ended the job.
        pool_workers.lose(self._engine.connection, self._ticket, f"ran it in a process that {how}")

    @contextmanager
    def _logging_faults(self) -> Iterator[None]:
        """What cannot be left with the job, because the database is gone, ends it as lost."""
        try:
            with explaining(confidential=True):
                yield
        except FtranError as error:
            _log_fault(f"Ticket {self._ticket}", error)


def _log_fault(about: str, error: FtranError) -> None:
    log.warning("%s: %s: %s", about, error.code, error.message, extra={"code": error.code.value})
