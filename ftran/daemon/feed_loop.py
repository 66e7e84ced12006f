"""A scheduled feed: poll its folder, and run a batch when there is something for one to do."""

import math
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.daemon.loop import Loop, fault_of
from ftran.daemon.polling import NewFiles, Poll, Poller, Watcher
from ftran.engine import notices, run
from ftran.engine.context import Options
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.features.approvals import holds
from ftran.features.feeds import backlog, status
from ftran.features.feeds.cron import Cron
from ftran.intake import stalled
from ftran.intake.downloads import Downloads
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.store import files
from ftran.store.files import File

_CATCH_UP = timedelta(minutes=15)
_BETWEEN_CRON_TIMES_SECONDS = 30
_WHILE_HELD_SECONDS = 30
_GIVE_WAY_SECONDS = 0.06  # Longer than another run's wait between two tries for the type lock.
_TRANSIENT_REASONS = ("UNFINISHED", "ORPHAN", "NO_MARKER", "BEING_WRITTEN")
_NEEDS_A_CHANGE = (Code.SEQUENCE_GAP, Code.TOO_MANY_ERRORS, Code.CONFIG_CHANGED)


class FeedLoop(Loop):
    def __init__(self, name: str, home: Home, actor: str) -> None:
        super().__init__(f"feed {name}", home, actor)
        self.labels = {"feed": name}
        self._feed_name, self._feed = name, home.feed(name)
        self._source = run.Source.of_feed(home, name, may_be_empty=True)
        self._cron = Cron.of(name, self._feed)
        self._cron_due: datetime | None = None
        self._round: set[str] | None = None
        """The files that lay there at a cron time, and have yet to be taken."""
        self._watcher = Watcher(self.wake)
        self._type: RequestType | None = None
        self._place: str | None = None
        self._waiting = 0
        self._failed_on: object = None
        self._try_again_at = 0.0
        self._may_have_a_fault = True
        self._gives_way_until = 0.0

    def run(self) -> None:
        with closing(self._watcher):
            super().run()

    def step(self) -> float:
        request_type, now = self._current_type(), datetime.now(UTC)
        is_due = self._is_due(request_type, now)
        poll = Poll()
        is_sound = self._visit(request_type, poll, takes_new=is_due)
        if is_sound:
            self.note_success()
            if self._may_have_a_fault:
                self._alert([])
        self._may_have_a_fault = not is_sound
        pause = min(
            0 if poll.is_cut_off and is_sound else poll.again_in,
            math.inf if is_sound else max(self._try_again_at - time.monotonic(), _GIVE_WAY_SECONDS),
            self._feed.every_seconds or _BETWEEN_CRON_TIMES_SECONDS,
        )
        is_over = is_due and not (self._cron and self._waiting and (is_sound or self._has_transient_error()))
        if self._cron and is_over:
            self._cron_due, self._round = self._cron.next_after(now), None
        if self._cron_due and self._cron_due > now:
            next_due = self._cron_due
            pause = min(pause, (next_due - datetime.now(UTC)).total_seconds())
        else:
            next_due = datetime.now(UTC) + timedelta(seconds=pause)
        self._note(now if is_over else None, next_due, self._waiting)
        if poll.is_cut_off:
            self._gives_way_until = time.monotonic() + _GIVE_WAY_SECONDS
        return pause

    def after_fault(self, error: FtranError, pause: float) -> None:
        self._may_have_a_fault, self._failed_on = True, None
        self._note(None, datetime.now(UTC) + timedelta(seconds=pause), self._waiting)
        self._alert([error])

    def _has_transient_error(self) -> bool:
        return self._try_again_at < math.inf

    def _current_type(self) -> RequestType:
        current = self.home.request_type(self._feed.request_type)
        if self._type is None or current.source != self._type.source:
            current = checked(current, self._source.feed_values)
            settings = self.home.settings(current, self._feed_name)
            self._new_files = NewFiles(current, self._feed.file_name, settings, self._feed_name)
            self._poller = Poller(current, settings, self._feed.checksum_wait_seconds, self.beat)
            self._type = current
        return self._type

    def _is_due(self, request_type: RequestType, now: datetime) -> bool:
        if self._cron is None:
            return True
        if self._cron_due is None:
            connection = self.engine.connection
            looked_at = status.state_of(connection, self._feed_name).looked_at
            if looked_at is None:
                status.note_look(connection, self._feed_name, now, now, 0, None)
            # A run that was stopped while it read headers must read the rest, to know their order.
            was_reading = run.is_sequenced(request_type) and any(
                file.status == "PENDING" and not (file.started_at or file.error_code)
                for file in self._unfinished()
            )
            self._cron_due = (
                now if was_reading else self._cron.next_after(max(looked_at or now, now - _CATCH_UP))
            )
        return self._cron_due <= now

    def _visit(self, request_type: RequestType, poll: Poll, *, takes_new: bool) -> bool:
        """Returns whether the feed is free of faults."""
        if takes_new:
            self._survey(poll)
        if holds.held_file(self.engine.connection, request_type.code, self._place or str(self._folder())):
            poll.is_cut_off, poll.again_in = False, _WHILE_HELD_SECONDS
            return True
        unfinished = self._unfinished()
        if not poll.ready and (not unfinished or (run.is_sequenced(request_type) and poll.growing)):
            if poll.growing and poll.growing[1] > self.home.daemon.stall_seconds:
                raise _still_growing(self._folder(), poll.growing[0])
            if unfinished:
                self._try_again_at = max(self._try_again_at, time.monotonic() + poll.again_in)
            return not (unfinished and self.fault)
        members = [one for file in unfinished for one in files.members(self.engine.connection, file)]
        situation = (
            [
                request_type.source,
                *(self.home.request_type(m.request_type).source for m in request_type.members),
            ],
            [(entry.name, entry.stamp) for entry in poll.ready],
            [(file.file_id, file.status, file.failed) for file in (*unfinished, *members)],
            backlog.released(self.engine.connection, unfinished),
        )
        if situation == self._failed_on and time.monotonic() < self._try_again_at:
            return False
        error = self._run_batch(poll)
        self._failed_on = situation if error else None
        if error:
            pause = self.note_fault(error)
            self._try_again_at = math.inf if error.code in _NEEDS_A_CHANGE else time.monotonic() + pause
            self.hang_up()
        return error is None

    def _survey(self, poll: Poll) -> None:
        folder = self._folder()
        if not (self._cron or folder.storage.remote):
            self._watcher.follow(Path(folder.path))
        engine, new_files = self.engine, self._new_files
        new_files.require_own_files(engine)
        if watched := stalled.due(engine.connection, engine.locations, self._feed.request_type, str(folder)):
            with self.type_lock(self._feed.request_type):
                new_files.look_again(engine, watched)
        listing = Downloads(folder).listing()
        if new := new_files.among(engine.connection, folder, listing):
            # Before any is fetched, which may consume it.
            new_files.require_own_folder(engine, engine.connection, folder, claim=True)
        if self._cron:
            self._round = {entry.name for entry in new} if self._round is None else self._round
            new = [entry for entry in new if entry.name in self._round]
        self._waiting = len(new)
        self._poller.survey(poll, folder, listing, new)
        left = new_files.note_left(engine, folder, listing, poll.being_written)
        # The others are transient as a rule, and `ftran status` shows them.
        new_files.tell_once(
            [f"{self.name}: {one.message}" for one in left if one.reason not in _TRANSIENT_REASONS]
        )

    def _run_batch(self, poll: Poll) -> FtranError | None:
        folder = self._folder()
        self._note(None, datetime.now(UTC), self._waiting - len(poll.ready))
        self._poller.fetch_ready(poll, folder)
        time.sleep(max(self._gives_way_until - time.monotonic(), 0))
        with self.type_lock(self._feed.request_type):
            # Another daemon, or a run by hand, may have had the lock first.
            there = {entry.name: now for entry in poll.ready if (now := Downloads(folder).stat(entry.name))}
            ready: list[Entry] = [entry for entry in poll.ready if entry.name in there]
            if any(there[entry.name] != entry for entry in ready):
                poll.again_in = _GIVE_WAY_SECONDS
                return None
            ready = self._new_files.not_taken(self.engine.connection, folder, ready)
            self._waiting -= len(poll.ready) - len(ready)
            if not ready and not self._unfinished():
                return None
            watched = run.Watched(ready, self.report_file)
            batch = run.run(self.engine, self._source, Options(), watched)
        taken = {file.file_name for file in batch.files.values()} & {entry.name for entry in ready}
        self._waiting -= len(taken)
        if self._round:
            self._round -= taken
        for file in batch.files.values():
            if file.status == "HELD":
                self.report_file(file)
                poll.again_in = min(poll.again_in, _WHILE_HELD_SECONDS)
        return fault_of(batch)

    def _folder(self) -> Folder:
        folder = self.engine.locations.folder(self._feed.path)
        self._place = str(folder)
        return folder

    def _unfinished(self) -> list[File]:
        place = self._place or str(self._folder())
        return files.unfinished(self.engine.connection, self._feed.request_type, place)

    def _note(self, looked_at: datetime | None, next_due: datetime, waiting: int) -> None:
        connection = self.engine.connection
        status.note_look(connection, self._feed_name, looked_at, next_due, waiting, self.fault)

    def _alert(self, errors: list[FtranError]) -> None:
        """As the feed's batches do, so that a fault is one alert wherever it is met."""
        parameters = {"feed_name": self._feed_name, "file_name": self._feed.file_name}
        notices.batch_ending(self.engine, self._feed.request_type, parameters, [], errors)


def _still_growing(folder: Folder, name: str) -> FtranError:
    return FtranError(
        Code.INTERRUPTED,
        f"{folder}/{name} keeps changing, and holds back the files after it.",
        folder.hint_for_changing("Ask the sender to write it under a temporary name, such as NAME.part."),
    )
