"""The loops that belong to no feed: the outbox, and what earlier batches left."""

import time
from datetime import UTC, datetime

from ftran.batch import notices
from ftran.batch.feeds import feed_state, leftovers
from ftran.batch.manifests.writing import write_queued
from ftran.batch.result import Batch
from ftran.batch.uploading import job_reports, uploads
from ftran.config.home import Home
from ftran.daemon.loop import Loop, fault_of
from ftran.errors import FtranError
from ftran.outbox import outages
from ftran.outbox.alerts import raise_alert
from ftran.store import files
from ftran.store.database import Connection, require_writable

_OUTBOX_SECONDS = 0.5
_LEFTOVERS_SECONDS = 2
_UNTIL_WOKEN_SECONDS = 3600
_STALL_HINT = "Look for a lock in the database or a service that hangs. Then restart the daemon."


class OutboxLoop(Loop):
    def __init__(self, home: Home, actor: str) -> None:
        super().__init__("outbox", home, actor, queues=False)
        self.stuck: dict[str, str] = {}
        """What ails each loop that cannot say so itself, by its name."""

    def step(self) -> float:
        require_writable(self.engine.connection)
        outages.note_end(self.engine.connection, self.home)
        for name, problem in self.stuck.items():
            # By the day, since the watchdog restarts the daemon into the same stall.
            key, facts = f"stalled {name} {datetime.now(UTC):%F}", {"message": problem, "hint": _STALL_HINT}
            raise_alert(
                self.engine.connection, self.home, key, "daemon_stalled", f"{name} has stalled", facts
            )
        notices.deliver_due(self.engine)
        write_queued(self.engine)
        self.note_success()
        return _OUTBOX_SECONDS

    def after_fault(self, error: FtranError, pause: float) -> None:
        outages.note(self.home, error)


class LeftoversLoop(Loop):
    """Finds the request types with something left, and gives each a loop, so that none holds up another.

    Its connection also shows that the daemon runs, and its fault that the database is out of reach.
    """

    def __init__(self, home: Home, actor: str) -> None:
        super().__init__("database", home, actor, queues=False)
        self.of_types: dict[str, _TypeLoop] = {}
        self._retries = leftovers.Retries()
        self._started_at = datetime.now(UTC)
        self._announced_on: Connection | None = None

    def step(self) -> float:
        engine = self.engine
        if self._announced_on is not engine.connection:
            feed_state.announce_daemon(engine.connection)
            self._announced_on = engine.connection
        # Whoever ended an upload may have died before reporting it.
        job_reports.add_due(engine)
        unfinished = {file.request_type for file in leftovers.unfinished(engine, self._started_at)}
        uploaded = files.waiting_types(engine.connection, files.UPLOADS_FEED)
        for code in {*unfinished, *uploaded, *self._retries.due(engine)}:
            self.beat()
            if code not in self.of_types:
                loop = _TypeLoop(code, self._started_at, self.home, engine.actor)
                loop.start()
                self.of_types = self.of_types | {code: loop}
            self.of_types[code].wake()
        self.note_success()
        return min(_LEFTOVERS_SECONDS, self.home.daemon.retry_records_seconds)


class _TypeLoop(Loop):
    def __init__(self, code: str, started_at: datetime, home: Home, actor: str) -> None:
        super().__init__(f"request type {code}", home, actor)
        self.labels = {"request_type": code}
        self._code, self._started_at = code, started_at
        self._retries = leftovers.Retries()
        self._not_before: dict[int, float] = {}
        self._step_fault: FtranError | None = None

    def step(self) -> float:
        # With the turn, a file that is still unfinished belongs to no living run.
        with self.turn(self._code):
            self._resume()
            for batch in uploads.advance_waiting(self.engine, self._code):
                self._note(batch)
            if file_ids := self._retries.due(self.engine, self._code).get(self._code):
                for batch in leftovers.retry(self.engine, self._code, file_ids):
                    self._note(batch)
        if self.fault is self._step_fault:
            self.note_success()
        self._alert([])
        return _UNTIL_WOKEN_SECONDS

    def after_fault(self, error: FtranError, pause: float) -> None:
        self._step_fault = error
        self._alert([error])

    def _alert(self, errors: list[FtranError]) -> None:
        notices.batch_ending(self.engine, self._code, {"command": "daemon"}, [], errors)

    def _note(self, batch: Batch) -> None:
        self.report(batch)
        if fault := fault_of(batch):
            self.note_fault(fault)
        elif not self._not_before:
            self.note_success()

    def _resume(self) -> None:
        unfinished = leftovers.unfinished(self.engine, self._started_at, self._code)
        ids = {file.file_id for file in unfinished}
        self._not_before = {file_id: at for file_id, at in self._not_before.items() if file_id in ids}
        stuck_feeds = set()
        for file in unfinished:
            if file.feed in stuck_feeds or time.monotonic() < self._not_before.get(file.file_id, 0):
                stuck_feeds.add(file.feed)
                continue
            batch = leftovers.resume(self.engine, file)
            self.report(batch)
            if fault := fault_of(batch):
                self._not_before[file.file_id] = time.monotonic() + self.note_fault(fault)
                stuck_feeds.add(file.feed)
            elif batch.errors:
                return
            elif self._not_before.pop(file.file_id, None):
                self.note_success()
