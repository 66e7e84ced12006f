"""The loops that take no files: the outbox, what earlier batches left, the purge, and missed deadlines."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from ftran.config.home import Home
from ftran.config.settings import Expectation
from ftran.daemon.loop import Loop, fault_of
from ftran.daemon.polling import NewFiles
from ftran.engine import notices
from ftran.engine.batch import Batch
from ftran.errors import FtranError
from ftran.features.feeds import backlog, status
from ftran.features.feeds.status import Window, next_window
from ftran.features.history import tracking
from ftran.features.recovery.manifests import keeping_manifests, write_queued
from ftran.features.retention import purge
from ftran.features.search import index
from ftran.features.uploads import uploads
from ftran.intake.locations.storage import stamped_time
from ftran.outbox import outages
from ftran.outbox.events import raise_alert
from ftran.store import details, files
from ftran.store.database import Connection, require_writable
from ftran.wording import counted

_OUTBOX_SECONDS = 0.5
_LEFTOVERS_SECONDS = 2
_RETENTION_SECONDS = 3600
_UNTIL_WOKEN_SECONDS = 3600
_STALL_HINT = "Look for a lock in the database or a service that hangs. Then restart the daemon."

_LONGEST_SLEEP_SECONDS = 60  # The wall clock may be set meanwhile.

log = logging.getLogger("ftran")


class OutboxLoop(Loop):
    def __init__(self, home: Home, actor: str) -> None:
        super().__init__("outbox", home, actor, queues=False)
        self.stuck: dict[str, str] = {}
        """What is wrong with each loop that cannot say so itself, by its name."""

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
        self._retries = backlog.DueRetries()
        self._started_at = datetime.now(UTC)
        self._announced_on: Connection | None = None

    def step(self) -> float:
        engine = self.engine
        if self._announced_on is not engine.connection:
            status.announce_daemon(engine.connection)
            self._announced_on = engine.connection
        # Whoever ended an upload may have died before reporting it.
        uploads.add_due_reports(engine)
        if self.home.entities:
            tracking.track_new_partitions(engine.connection)
        unfinished = {file.request_type for file in backlog.resumable_files(engine, self._started_at)}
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
        self._retries = backlog.DueRetries()
        self._not_before: dict[int, float] = {}
        self._step_fault: FtranError | None = None

    def step(self) -> float:
        # With the type lock, a file that is still unfinished belongs to no living run.
        with self.type_lock(self._code):
            self._resume()
            for batch in uploads.advance_waiting(self.engine, self._code):
                self._note(batch)
            if file_ids := self._retries.due(self.engine, self._code).get(self._code):
                for batch in backlog.retry_records(self.engine, self._code, file_ids):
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
        unfinished = backlog.resumable_files(self.engine, self._started_at, self._code)
        ids = {file.file_id for file in unfinished}
        self._not_before = {file_id: at for file_id, at in self._not_before.items() if file_id in ids}
        stuck_feeds = set()
        for file in unfinished:
            if file.feed in stuck_feeds or time.monotonic() < self._not_before.get(file.file_id, 0):
                stuck_feeds.add(file.feed)
                continue
            batch = backlog.resume_file(self.engine, file)
            self.report(batch)
            if fault := fault_of(batch):
                self._not_before[file.file_id] = time.monotonic() + self.note_fault(fault)
                stuck_feeds.add(file.feed)
            elif batch.errors:
                return
            elif self._not_before.pop(file.file_id, None):
                self.note_success()


class RetentionLoop(Loop):
    """Purges by [retention], and indexes the files whose request type has a new id or key."""

    def __init__(self, home: Home, actor: str) -> None:
        super().__init__("retention", home, actor)
        self._purges = bool(home.retention.days or home.retention.history_days)
        self._is_due = self._purges

    def step(self) -> float:
        if self._is_due:
            if self._purges:
                with keeping_manifests(self.engine, None):
                    done = purge.purge(self.engine, self.home.retention.days, pace=self.beat)
                if done.files or done.history:
                    what = (counted(done.records, "record"), counted(done.files, "file"), f"{done.history:,}")
                    log.info("Purged %s of %s, and %s changes in history.", *what)
            index.catch_up(self.engine)
            details.summarize(self.engine.connection)  # Or the next search would wait for that.
            self.note_success()
        self._is_due = True
        return _RETENTION_SECONDS


class DeadlineLoop(Loop):
    """Raises one alert for each deadline by which a feed's file had not arrived.

    It is apart from the feed's own loop, which a long file or a hung server may keep busy.
    """

    def __init__(self, name: str, expect: Expectation, home: Home, actor: str) -> None:
        super().__init__(f"expectation of {name}", home, actor)
        self.labels = {"feed": name}
        self._feed_name, self._feed, self._expect = name, home.feed(name), expect

    def step(self) -> float:
        connection, now = self.engine.connection, datetime.now(UTC)
        judged_until = status.state_of(connection, self._feed_name).judged_until
        if judged_until is None:
            status.note_judged(connection, self._feed_name, now, missed=False)
        window = next_window(self._feed, self._expect, judged_until or now)
        while window.deadline <= now:
            self._judge(window)
            window = next_window(self._feed, self._expect, window.deadline)
        self.note_success()
        return min((window.deadline - datetime.now(UTC)).total_seconds(), _LONGEST_SLEEP_SECONDS)

    def _judge(self, window: Window) -> None:
        self.beat()
        connection, name = self.engine.connection, self._feed_name
        # The tables again after the folder: a file may pass from one to the other meanwhile.
        has_arrived = self._was_taken(window) or self._lies_in_folder(window) or self._was_taken(window)
        due = f"{window.deadline.astimezone(self._feed.zone):%Y-%m-%d %H:%M %Z}"
        subject = f"Feed {name} is late: no file had arrived by {due}"
        facts = {
            "feed": name,
            "request_type": self._feed.request_type,
            "path": self._feed.path,
            "expected_after": window.opens.isoformat(),
            "expected_by": window.deadline.isoformat(),
            "hint": "Ask the sender. `ftran status` shows whether a file was refused, or has come since.",
        }
        key = f"late {name} {window.deadline.isoformat()}"
        with connection.transaction():
            status.note_judged(connection, name, window.deadline, missed=not has_arrived)
            if not has_arrived:
                raise_alert(connection, self.home, key, "feed_late", subject, facts)
        if not has_arrived:
            log.warning("%s.", subject, extra=self.labels | {"code": "LATE"})

    def _was_taken(self, window: Window) -> bool:
        """A file that was taken after the deadline may have lain in the folder before it."""
        return any(
            accepted_at in window or (stamp and stamped_time(stamp) in window)
            for accepted_at, stamp in status.taken_since(
                self.engine.connection, self._feed_name, window.opens
            )
        )

    def _lies_in_folder(self, window: Window) -> bool:
        with suppress(FtranError):
            request_type = self.home.request_type(self._feed.request_type)
            settings = self.home.settings(request_type, self._feed_name)
            folder = self.engine.locations.folder(self._feed.path)
            new_files = NewFiles(request_type, self._feed.file_name, settings)
            entries = new_files.among(self.engine.connection, folder, folder.entries())
            return any(stamped_time(entry.stamp) in window for entry in entries)
        return False
