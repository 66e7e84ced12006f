"""The pools' queue. Procrastinate keeps the jobs, the workers and their heartbeats, and ftran adds a fence.

A job is one lane of a file, and its id is its ticket. Procrastinate can tell that a job has stalled, but
cannot stop it: a paused worker may wake up and commit. So each session of a job first marks itself with the
ticket, and only then asks whether the job is still running. The sessions of a job that is not are ended, and
its lane is not sent again until they are gone.
"""

import logging
import time
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import procrastinate
import psycopg
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg.rows import class_row, dict_row
from psycopg.types.json import Json, Jsonb, JsonbDumper

from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection

TASK = "lane"
GRACE_SECONDS = 30
"""How long a unit in hand gets to finish once its file is taken back."""
POLL_SECONDS = 0.05
STALLED_SECONDS = 2 * 3600
"""Procrastinate has one time-out for all workers. This is above any worker's own, which `cut_off` applies."""

_SQL = queries.load(__package__, "queue.sql")
_AT_ONCE = datetime.fromtimestamp(0, UTC)  # Whatever this host's clock says.
_Result = TypeVar("_Result")

log = logging.getLogger("ftran")

# Its logs repeat ftran's, with tracebacks.
for _name in ("procrastinate", "psycopg.pool"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


@dataclass(frozen=True)
class Terms:
    """What a job is, and what its run decided."""

    file_id: int
    pool: str
    lane: int
    lanes: int
    actor: str
    settings: dict[str, Any]
    error_limit: int | None
    search_path: str
    time_zone: str


@dataclass(frozen=True)
class JobReport:
    """What a job tells its run, since Procrastinate keeps no results. One that ends well takes it away."""

    worker: str
    pid: int
    """Of the worker's own session."""
    begun: bool = False
    """Whether it got past loading the request type."""
    done: int = 0
    """An atomic file's records, which nobody else can see before the commit."""
    cause: str | None = None


@dataclass(frozen=True)
class Jobs:
    waiting: list[Job]
    running: list[Job]
    lost: list[Job]
    """Stalled, failed, or ended by someone with Procrastinate's own tools."""
    have_strays: bool
    """Whether a job that is not running still had a session, and so may yet commit something."""

    @property
    def are_at_work(self) -> bool:
        return bool(self.running) or self.have_strays


class JobQueue:
    """As one connection sees it, which must be in autocommit."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._manager = JobManager(_Connector(connection))

    def require_version(self) -> None:
        made_for = self._connection.execute("SELECT procrastinate FROM ftran.queue_version").fetchall()[0][0]
        installed = str(procrastinate.__version__)
        if made_for.split(".")[:2] != installed.split(".")[:2]:
            raise FtranError(
                Code.SCHEMA_VERSION,
                f"The database's queue was made by Procrastinate {made_for}, and this host has {installed}.",
                f"Install procrastinate=={made_for} beside ftran.",
            )

    # For a run.

    def threads(self, pool: str) -> int:
        query = "SELECT coalesce(sum(threads), 0) FROM ftran.live_worker WHERE pool = %s"
        return int(self._connection.execute(query, [pool]).fetchall()[0][0])

    def hand_over(self, settings: dict[str, Any], **terms: Any) -> int:
        """Returns the id by which the jobs find these terms."""
        parameters = terms | {"settings": Jsonb(settings)}
        return int(self._connection.execute(_SQL["hand_over"], parameters).fetchall()[0][0])

    def send(self, pool: str, run_id: int, lanes: Iterable[int]) -> None:
        """Together: a worker misses a notification that comes while it is fetching."""
        jobs = [
            Job(
                task_name=TASK,
                task_kwargs={"run_id": run_id, "lane": lane},
                queue=pool,
                lock=f"run {run_id} lane {lane}",
                queueing_lock=None,
            )
            for lane in sorted(lanes)
        ]
        if jobs:
            self._manager.batch_defer_jobs(jobs)

    def reports(self, run_id: int) -> dict[int | None, JobReport]:
        """By ticket. Raises the fault that a worker has met, if one has."""
        query = "SELECT reports, fault, fault_worker FROM ftran.pool_run WHERE run_id = %s"
        reports, fault, worker = self._connection.execute(query, [run_id]).fetchall()[0]
        if fault:
            message = f"{fault['message']} (On worker {worker}.)"
            raise FtranError(Code(fault["code"]), message, fault["hint"], fault["values"])
        return {int(ticket): JobReport(**report) for ticket, report in reports.items()}

    def cause_of_loss(self, job: Job, report: JobReport) -> str:
        query = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
        is_silent = job.status == "doing" and self._connection.execute(query, [report.pid]).fetchone()
        return report.cause or (
            "was silent past its time-out" if is_silent else "died or lost its connection"
        )

    def release(self, job: Job) -> None:
        """Free a job's lane. A stalled job is not retried: its worker may wake up and use the ticket."""
        assert job.id
        if job.status == "todo":
            self._manager.cancel_job_by_id(job.id, delete_job=True)
        elif job.status == "failed":
            self._manager.retry_job_by_id(job.id, _AT_ONCE)
        elif job.status == "doing":
            with suppress(psycopg.errors.RaiseException):  # Its worker has just finished it.
                _result(self._manager.finish_job(job, Status.FAILED, delete_job=True))
        else:
            _result(self._manager.delete_old_jobs(0, job.queue, include_cancelled=True, include_aborted=True))

    def stop(self, run_id: int) -> None:
        """No job starts from now on, and each ends after the unit in hand."""
        self._connection.execute("UPDATE ftran.pool_run SET stopped = true WHERE run_id = %s", [run_id])

    def take_back(self, request_type: str, grace: float = GRACE_SECONDS) -> None:
        """Returns once no worker can commit anything more of the type's file."""
        statement = "UPDATE ftran.pool_run SET stopped = true WHERE request_type = %s RETURNING run_id"
        for (run_id,) in self._connection.execute(statement, [request_type]).fetchall():
            deadline = time.monotonic() + grace
            while (jobs := self.cut_off(run_id)).are_at_work or jobs.waiting or jobs.lost:
                for job in jobs.waiting + jobs.lost + (jobs.running if time.monotonic() >= deadline else []):
                    self.release(job)
                time.sleep(POLL_SECONDS)
            self._connection.execute("DELETE FROM ftran.pool_run WHERE run_id = %s", [run_id])

    # The fence.

    def cut_off(self, run_id: int | None) -> Jobs:
        """End the sessions of the jobs that are not running: of one run, or of all. Returns how all stand."""
        for (worker_id,) in self._connection.execute(_SQL["lost_workers"]).fetchall():
            _result(self._manager.unregister_worker(worker_id))
        stalled = _result(self._manager.get_stalled_jobs(seconds_since_heartbeat=STALLED_SECONDS))
        lost_ids = {job.id for job in stalled}
        jobs = [job for job in self._manager.list_jobs() if run_id in (None, job.task_kwargs.get("run_id"))]
        running = [job for job in jobs if job.status == "doing" and job.id not in lost_ids]
        # After the jobs: a session that comes later finds that its job is not running.
        query = "SELECT ticket, pid FROM ftran.pool_session WHERE run_id = coalesce(%s::integer, run_id)"
        tickets = {job.id for job in running}
        if strays := [row for row in self._connection.execute(query, [run_id]) if row[0] not in tickets]:
            parameters = {"tickets": [ticket for ticket, _ in strays], "pids": [pid for _, pid in strays]}
            self._connection.execute(_SQL["cut_off"], parameters)
        waiting = [job for job in jobs if job.status == "todo"]
        lost = [job for job in jobs if job.status != "todo" and job.id not in tickets]
        return Jobs(waiting, running, lost, have_strays=bool(strays))

    def enlist(self, run_id: int, ticket: int) -> Terms | None:
        """Make this a session of the job, set up as its run's is. None where the job must not go on."""
        self._connection.execute(_SQL["enlist"], {"run_id": run_id, "ticket": ticket})
        if terms := self.terms(ticket):
            statement = "SELECT set_config('search_path', %s, false), set_config('TimeZone', %s, false)"
            self._connection.execute(statement, [terms.search_path, terms.time_zone])
        return terms

    def terms(self, ticket: int) -> Terms | None:
        cursor = self._connection.cursor(row_factory=class_row(Terms))
        return cursor.execute(_SQL["terms"], {"ticket": ticket}).fetchone()

    # For a job.

    def start_report(self, ticket: int) -> None:
        self._connection.execute(_SQL["start_report"], {"ticket": ticket})

    def add_to_report(self, ticket: int, **facts: object) -> bool:
        """Returns False where the report has been dropped."""
        parameters = {"ticket": ticket, "facts": Jsonb(facts)}
        return bool(self._connection.execute(_SQL["add_to_report"], parameters).rowcount)

    def drop_reports(self, *tickets: int | None) -> None:
        """However these jobs end, no unit is blamed for it."""
        self._connection.execute(_SQL["drop_reports"], {"tickets": list(map(str, tickets))})

    def stop_at_fault(self, ticket: int, fault: FtranError) -> None:
        self._connection.execute(_SQL["stop_at_fault"], {"ticket": ticket, "fault": Json(vars(fault))})

    def others_wait(self, pool: str, run_id: int) -> bool:
        waiting = self._manager.list_jobs(queue=pool, status="todo")
        return any(job.task_kwargs["run_id"] != run_id for job in waiting)

    # For a worker.

    def join(self, worker_id: int, pool: str, name: str, threads: int, timeout_seconds: float) -> None:
        """Describe a worker that Procrastinate has registered. It lives no longer than this connection."""
        self._connection.execute(_SQL["join"], [worker_id, pool, name, threads, timeout_seconds])

    def is_member(self, worker_id: int) -> bool:
        query = "SELECT 1 FROM ftran.pool_worker WHERE worker_id = %s"
        return bool(self._connection.execute(query, [worker_id]).fetchone())

    def drain(self, worker_id: int) -> None:
        """Offer no threads, but show a heartbeat: Procrastinate sends none while its last jobs end."""
        self._connection.execute("UPDATE ftran.pool_worker SET threads = 0 WHERE worker_id = %s", [worker_id])
        _result(self._manager.update_heartbeat(worker_id))

    def leave(self, worker_id: int) -> None:
        """Jobs that are still in hand stall, through no fault of their units."""
        in_hand = self._manager.list_jobs(worker_id=worker_id, status="doing")
        self.drop_reports(*(job.id for job in in_hand))
        _result(self._manager.unregister_worker(worker_id))


class _Connector(procrastinate.BaseConnector):
    """Runs Procrastinate's queries on a connection of ftran's, in place of a pool of its own."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get_sync_connector(self) -> procrastinate.BaseConnector:
        return self

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        # One message is one transaction, so a process that is paused holds no lock on the queue.
        with psycopg.ClientCursor(self._connection, row_factory=dict_row) as cursor:
            cursor.adapters.register_dumper(dict, JsonbDumper)
            cursor.execute(f"SET LOCAL search_path = ftran; {query}", arguments).nextset()
            return cursor.fetchall() if cursor.description else []

    def execute_query_one(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_all(query, **arguments)[0]

    def execute_query(self, query: str, **arguments: Any) -> None:
        self.execute_query_all(query, **arguments)

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return self.execute_query_all(query, **arguments)

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        self.execute_query_all(query, **arguments)


def _result(call: Coroutine[Any, Any, _Result]) -> _Result:
    """Some of the manager's calls are only async. On `_Connector` they never suspend, so need no loop."""
    try:
        call.send(None)
    except StopIteration as returned:
        result: _Result = returned.value
        return result
    raise AssertionError("A call to the queue waited for an event loop.")
