"""`ftran worker`: Procrastinate's worker, kept in its pool until it is stopped, and the job that it runs.

`python -m` this, with a run's id, a ticket and a home, runs one job in a process of its own.
"""

import asyncio
import importlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
import procrastinate
import psycopg
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager

from ftran import hosting
from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.engine.apply import Commit, UnitLoop, apply_atomically, too_many_errors
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.work import Work, waiting_keys
from ftran.errors import Code, FtranError
from ftran.features.recovery.manifests import require_erasure_key
from ftran.hosting import notify, watchdog_seconds
from ftran.records.transform import load_function
from ftran.store import files, units
from ftran.store.database import Connection, Database
from ftran.store.files import File
from ftran.store.units import Unit
from ftran.workers.queue import POLL_SECONDS, STALLED_SECONDS, TASK, JobQueue, Terms

_RECONNECT_SECONDS = 1
_CONNECT_SECONDS = 3
# A notification wakes a worker sooner, unless it comes while the worker is fetching.
_FETCH_SECONDS = 0.2
_FAIR_SHARE_SECONDS = 5

log = logging.getLogger("ftran")


def worker_home(folder: Path) -> Home:
    """A worker's home says only where its database, Python modules and secret files are."""
    is_bare = os.environ.get("FTRAN_DATABASE_URL") and not (folder / "ftran.toml").exists()
    return _bare_home(folder) if is_bare else Home.load(folder)


def _bare_home(folder: Path) -> Home:
    url = os.environ["FTRAN_DATABASE_URL"]
    return Home(path=folder.resolve(), database_url=url, locations={}, feeds={}, feed_overrides={})


class Worker:
    def __init__(self, home: Home, pool: str, threads: int, timeout_seconds: float) -> None:
        self._home, self._pool, self._threads, self._timeout = home, pool, threads, timeout_seconds
        self._database = Database(home)
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._beat_seconds = watchdog_seconds(min(timeout_seconds / 4, 1))
        self._stopping = threading.Event()
        self._is_out_of_reach = False

    def serve(self) -> None:
        """Until SIGTERM or SIGINT. Raises for what needs a person, such as a wrong password or schema."""
        hosting.set_on_stop_signal(self._stopping)
        while not self._stopping.is_set():
            try:
                with explaining(), self._database.connect() as connection:
                    self._serve_on(connection)
            except FtranError as error:
                if error.code is not Code.INTERRUPTED:
                    raise
                self._wait_for_database(error)
        is_busy = any(isinstance(thread, _WorkerThread) for thread in threading.enumerate())
        hosting.leave(["its units"] if is_busy else [])

    def _wait_for_database(self, error: FtranError) -> None:
        if not self._is_out_of_reach:
            log.warning("%s The worker keeps trying.", error.message)
        self._is_out_of_reach = True
        # Restarting the worker would not bring the database back.
        notify("READY=1", "WATCHDOG=1", "STATUS=Waiting for the database")
        time.sleep(_RECONNECT_SECONDS)

    def _serve_on(self, connection: Connection) -> None:
        """Until it is stopped, or must join again, as after it was silent for too long."""
        queue = JobQueue(connection)
        queue.require_version()
        app = self._app(connection.info.get_parameters())
        app.job_manager = member = _Membership(app.connector, lambda worker_id: self._join(queue, worker_id))
        with closing(_WorkerThread(app, self._threads)) as thread:
            thread.start()
            while not self._stopping.is_set():
                if not thread.is_alive():
                    raise FtranError(Code.INTERRUPTED, f"The queue cannot be read ({thread.failure}).", "")
                if member.has_lost_a_job or (member.worker_id and not queue.is_member(member.worker_id)):
                    return
                self._keep_watch(queue)
                next_round = time.monotonic() + self._beat_seconds
                while time.monotonic() < next_round and not self._stopping.is_set():
                    time.sleep(POLL_SECONDS)
        notify("STOPPING=1")
        deadline = time.monotonic() + self._timeout
        while thread.is_alive() and time.monotonic() < deadline:
            queue.drain(member.worker_id)
            self._keep_watch(queue)
            thread.join(self._beat_seconds)
        queue.leave(member.worker_id)

    def _app(self, parameters: dict[str, str]) -> procrastinate.App:
        connector = procrastinate.PsycopgConnector(
            conninfo=self._database.url,
            kwargs=parameters,
            configure=_set_up_session,
            min_size=1,
            max_size=1,
            timeout=_CONNECT_SECONDS,
        )
        app = procrastinate.App(
            connector=connector,
            worker_defaults={
                "queues": [self._pool],
                "concurrency": self._threads,
                "fetch_job_polling_interval": _FETCH_SECONDS,
                "update_heartbeat_interval": self._beat_seconds,
                "stalled_worker_timeout": STALLED_SECONDS,
                "delete_jobs": "successful",
                "install_signal_handlers": False,
            },
        )

        @app.task(name=TASK, pass_context=True)
        def apply_lane(context: procrastinate.JobContext, run_id: int, lane: int) -> None:
            assert context.job.id
            LaneJob(self._home, run_id, context.job.id, self._stopping).run()

        return app

    def _join(self, queue: JobQueue, worker_id: int) -> None:
        queue.join(worker_id, self._pool, self._name, self._threads, self._timeout)
        self._is_out_of_reach = False
        log.info("Worker %s has joined the pool %s. Threads: %d.", self._name, self._pool, self._threads)
        notify("READY=1", "WATCHDOG=1", f"STATUS=In the pool {self._pool}")

    @staticmethod
    def _keep_watch(queue: JobQueue) -> None:
        notify("WATCHDOG=1")
        # A run does this for its own file, but it may have been killed.
        with suppress(psycopg.errors.InsufficientPrivilege):
            queue.cut_off(None)


class _Membership(JobManager):
    """Procrastinate's row for a worker has no pool, name or time-out, and only its manager sees the id."""

    def __init__(self, connector: procrastinate.BaseConnector, on_register: Callable[[int], None]) -> None:
        super().__init__(connector)
        self._on_register = on_register
        self.worker_id = 0
        self.has_lost_a_job = False

    async def register_worker(self) -> int:
        self._on_register(worker_id := await super().register_worker())
        self.worker_id = worker_id
        return worker_id

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        try:
            await super().finish_job(job, status, delete_job)
        except procrastinate.exceptions.ConnectorException as error:
            # Unless its run has taken it back, the job would seem to be running while this worker lives.
            self.has_lost_a_job |= not isinstance(error.__cause__, psycopg.errors.RaiseException)


class _WorkerThread(threading.Thread):
    """Procrastinate waits for its jobs as it ends. On a thread, one that hangs holds up no rejoin or exit."""

    def __init__(self, app: procrastinate.App, threads: int) -> None:
        super().__init__(name="queue", daemon=True)
        self._app, self._threads = app, threads
        self._is_closed = False
        self.failure = "its listener or heartbeat failed"

    def close(self) -> None:
        """It fetches no more, and ends when its jobs have."""
        self._is_closed = True

    def run(self) -> None:
        try:
            asyncio.run(self._work())
        except Exception as error:
            self.failure = type(error).__name__

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        # The default one has only a few threads more than there are cores.
        loop.set_default_executor(ThreadPoolExecutor(self._threads + 1))
        # It would log tracebacks of a lost database, which the worker reports in its own words.
        loop.set_exception_handler(lambda *_: None)
        async with self._app.open_async():
            worker = asyncio.create_task(self._app.run_worker_async())
            while not (self._is_closed or worker.done()):
                await asyncio.wait([worker], timeout=POLL_SECONDS)
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker


async def _set_up_session(connection: psycopg.AsyncConnection[Any]) -> None:
    # In a transaction, a worker that is paused could hold a lock on the queue.
    await connection.set_autocommit(True)
    await connection.execute(
        "SET search_path = ftran; SET idle_session_timeout = 0;"
        "SET default_transaction_isolation = 'read committed'"
    )


class _HandBackError(Exception):
    """The job ends here, and the rest of its lane stays for another."""


class LaneJob:
    """A lane of a file, applied on the terms of the run that sent it."""

    def __init__(self, home: Home, run_id: int, ticket: int, stopping: threading.Event) -> None:
        self._home, self._run_id, self._ticket, self._stopping = home, run_id, ticket, stopping
        self._engine = Engine(home, "", lambda doing, total: nullcontext(self._count), self._enlist)
        self._done = 0
        self._give_way_at = float("inf")

    @property
    def _queue(self) -> JobQueue:
        return JobQueue(self._engine.connection)

    def run(self) -> None:
        """Raises where it cannot say how it ended. Procrastinate then keeps it as failed, for its run."""
        with self._failing(), self._engine, suppress(_HandBackError):
            terms, lane = self._lane()
            self._queue.start_report(self._ticket)
            if lane[0].crashes:
                self._try_in_a_child()
            else:
                self._apply(terms, lane, read_ahead=True)

    def run_as_child(self) -> None:
        """Without reading ahead, so that a crash is the fault of the unit in hand."""
        with suppress(FtranError), explaining(), self._engine, suppress(_HandBackError):
            self._apply(*self._lane(), read_ahead=False)

    def _enlist(self, connection: Connection) -> None:
        if not JobQueue(connection).enlist(self._run_id, self._ticket):
            raise _HandBackError

    def _terms(self) -> Terms:
        if self._stopping.is_set() or not (terms := self._queue.terms(self._ticket)):
            raise _HandBackError
        return terms

    def _lane(self) -> tuple[Terms, list[Unit]]:
        terms = self._terms()
        listed = units.of_file(self._engine.connection, terms.file_id)
        if not (lane := units.by_lane(listed, terms.lanes).get(terms.lane)):
            raise _HandBackError
        return terms, lane

    def _apply(self, terms: Terms, lane: list[Unit], *, read_ahead: bool) -> None:
        file = files.get(self._engine.connection, terms.file_id)
        # A unit that has crashed a worker runs in a child, and the others do not.
        end = next((n for n, unit in enumerate(lane) if bool(unit.crashes) == read_ahead), len(lane))
        try:
            with explaining(confidential=file.confidential), suppress(_HandBackError):
                work = self._work(file, terms)
                log.info("Applying %s, from record %d.", file, lane[0].first_record)
                self._queue.add_to_report(self._ticket, begun=True)
                self._give_way_at = time.monotonic() + _FAIR_SHARE_SECONDS
                _apply_units(work, lane[:end], terms.error_limit, read_ahead, self._after_unit)
        except FtranError as error:
            _log_fault(str(file), error)
            self._queue.stop_at_fault(self._ticket, error)
        self._queue.drop_reports(self._ticket)

    def _work(self, file: File, terms: Terms) -> Work:
        # As a feed's, the run's settings override all others.
        settings = {file.feed_name or "": msgspec.structs.asdict(msgspec.convert(terms.settings, Settings))}
        self._engine.home = msgspec.structs.replace(self._home, feed_overrides=settings)
        self._engine.actor = terms.actor
        importlib.invalidate_caches()
        work = Work.of(self._engine, file)
        if work.request_type.posts:
            with suppress(FtranError):  # Only a post whose key was sealed needs it, and that then says so.
                require_erasure_key(self._engine)
        # Before the job counts as begun: a module that crashes as it loads is no record's fault.
        for name in (work.request_type.transform, *(one.function for one in work.request_type.services)):
            if name:
                load_function(name)
        return work

    def _after_unit(self) -> None:
        terms = self._terms()
        if time.monotonic() > self._give_way_at and self._queue.others_wait(terms.pool, self._run_id):
            raise _HandBackError

    def _count(self, records: int) -> None:
        """The progress of an atomic file, which never gives way."""
        self._done += records
        self._queue.add_to_report(self._ticket, done=self._done)
        self._terms()

    def _try_in_a_child(self) -> None:
        """So that a second crash costs no worker and no other unit, and has a witness."""
        command = [sys.executable, "-P", "-m", __name__, str(self._run_id), str(self._ticket)]
        environment = os.environ | {"FTRAN_DATABASE_URL": self._engine.database.url}
        with subprocess.Popen([*command, self._home.path], env=environment) as child:
            while child.poll() is None:
                if self._stopping.wait(POLL_SECONDS):
                    child.terminate()
                    child.wait()
        if self._stopping.is_set() or not self._queue.terms(self._ticket):
            return self._queue.drop_reports(self._ticket)
        code = child.returncode
        how = (
            f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        )
        # A child that ended well has dropped the report.
        if self._queue.add_to_report(self._ticket, cause=f"ran it in a process that {how}"):
            raise _ChildCrashedError

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            with explaining(confidential=True, but=(_ChildCrashedError,)):
                yield
        except FtranError as error:
            _log_fault(f"Ticket {self._ticket}", error)
            # Its run sends it again at once, and the database may have no connection to spare.
            self._stopping.wait(_RECONNECT_SECONDS)
            raise


class _ChildCrashedError(Exception):
    """The job's report has the cause."""


def _apply_units(
    work: Work, lane: list[Unit], error_limit: int | None, read_ahead: bool, after_unit: Callable[[], None]
) -> None:
    """`after_unit` may raise, to hand the lane back. So may the engine's progress, in an atomic file."""
    if work.request_type.atomic:
        return apply_atomically(work)
    waiting = waiting_keys(work)
    with (
        work.applying_engine() as engine,
        closing(
            UnitLoop(work, engine.connection, Commit.EACH, waiting=waiting, error_limit=error_limit)
        ) as loop,
    ):
        reader = work.engine.connection if read_ahead else None
        if loop.run(reader, lambda _: after_unit(), lane).is_over_limit:
            raise too_many_errors(work, error_limit or 0)


def _log_fault(about: str, error: FtranError) -> None:
    log.warning("%s: %s: %s", about, error.code, error.message, extra={"code": error.code.value})


def _be_child(run_id: str, ticket: str, home: str) -> None:
    hosting.set_on_stop_signal(stopping := threading.Event())
    # The run reports the outcome, and a line from here would not be in the worker's log format.
    logging.disable()
    LaneJob(_bare_home(Path(home)), int(run_id), int(ticket), stopping).run_as_child()


if __name__ == "__main__":
    _be_child(*sys.argv[1:])
