"""Finds the new files that a feed's sender has finished with. It remembers between polls, and never waits."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine.run import is_sequenced
from ftran.errors import Code, FtranError
from ftran.features.feeds.drop_folder import DropFolder
from ftran.intake.downloads import Downloads
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.intake.names import CHECKSUM_SUFFIX, find_sidecar
from ftran.intake.pickup import Left
from ftran.intake.settle import CUT_SHORT_FACTOR, SMALL_BYTES, checksum_matches, may_be_cut_short
from ftran.store.database import Connection

_FILES_IN_A_BATCH = 100
_LISTED_FOR_EACH = 10  # Each batch lists the whole folder, so a long backlog gets larger ones.
_MOST_COPIED_BYTES = 2**28
# A watched folder shows a file the moment that it is made, still empty.
_LEAST_SETTLE_SECONDS = 0.25

# Not opening or reading, which ftran does itself, nor each write of a long upload.
_ARRIVALS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
]

log = logging.getLogger("ftran")


class NewFiles(DropFolder):
    """The files in a feed's folder that no batch has taken, for a loop that polls it."""

    def __init__(
        self, request_type: RequestType, file_name: str, settings: Settings, feed_name: str | None = None
    ) -> None:
        super().__init__(request_type, file_name, settings, feed_name)
        self._told: set[str] = set()

    def among(self, connection: Connection, folder: Folder, listing: list[Entry]) -> list[Entry]:
        try:
            entries = self.fitting(folder, listing)
        except FtranError as error:
            if error.code is not Code.WRONG_EXTENSION:
                raise
            entries = []
        return self.not_taken(connection, folder, entries)

    def tell_once(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._told:
                self.tell(warning)
        self._told = set(warnings)


@dataclass
class _Seen:
    """A file and its checksum sidecar, since either last changed."""

    entry: Entry
    sidecar: Entry | None
    first_seen: float
    since: float
    age: float = 0
    """How long it had been unchanged by then, where the folder's clock is ours."""
    checksum: str | None = None
    """Once tried: "matches", "differs" or "absent"."""
    has_differed: bool = False
    cut_short: bool | None = None
    ready_at: float | None = None


@dataclass
class Poll:
    ready: list[Entry] = field(default_factory=list)
    most_files: int = _FILES_IN_A_BATCH
    is_cut_off: bool = False
    """More files may be ready than one batch takes."""
    again_in: float = math.inf
    growing: tuple[str, float] | None = None
    """The first file that is not ready, and for how long it has been changing."""
    being_written: list[Left] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        size = sum(one.size or 0 for one in self.ready)
        return len(self.ready) >= self.most_files or size >= _MOST_COPIED_BYTES


class Poller:
    """Tells which new files the sender has finished with."""

    def __init__(
        self, request_type: RequestType, settings: Settings, checksum_wait: float, beat: Callable[[], None]
    ) -> None:
        self._type, self._settings, self._checksum_wait = request_type, settings, checksum_wait
        self._settle = 0 if settings.ready_suffix else max(settings.settle_seconds, _LEAST_SETTLE_SECONDS)
        self._beat = beat
        self._is_sequenced = is_sequenced(request_type)
        self._seen: dict[str, _Seen] = {}

    def survey(self, poll: Poll, folder: Folder, listing: list[Entry], new: list[Entry]) -> None:
        """Fill in what is ready. A file that is not holds back those that could come after it."""
        now, by_name = time.monotonic(), {entry.name: entry for entry in listing}
        self._seen = {entry.name: self._updated(folder, entry, by_name, now) for entry in new}
        poll.most_files = min(max(_FILES_IN_A_BATCH, len(new) // _LISTED_FOR_EACH), 10 * _FILES_IN_A_BATCH)
        unready: list[_Seen] = []
        for seen in self._seen.values():
            if not self._is_sequenced and (unready or poll.is_full):
                poll.is_cut_off = not unready
                break
            left, name = self._seconds_left(folder, seen, now), seen.entry.name
            if left <= 0 and self._settle and seen.checksum != "matches" and folder.is_being_written(name):
                poll.being_written.append(Left(name, "BEING_WRITTEN", f"{name} is still open for writing."))
                left = math.inf
            if left <= 0:
                seen.ready_at = seen.ready_at or now
                poll.ready.append(seen.entry)
            else:
                unready.append(seen)
                # The longer that a file has lain unchanged, the less often it is polled.
                poll.again_in = min(poll.again_in, left, max(1, (now - seen.since) / 10))
                poll.growing = poll.growing or (seen.entry.name, seen.since - seen.first_seen)
        if self._is_sequenced and poll.ready and unready:
            # Any of them may have the lowest number. Later arrivals do not count, or the wait might not end.
            first_ready = min(self._seen[entry.name].ready_at or now for entry in poll.ready)
            if any(seen.first_seen <= first_ready for seen in unready):
                poll.ready.clear()

    def fetch_ready(self, poll: Poll, folder: Folder) -> None:
        """Before the type lock is taken, so that a slow server holds up no other feed of the type."""
        size = 0
        for count, entry in enumerate(poll.ready):
            if count == poll.most_files or size >= _MOST_COPIED_BYTES:
                return
            self._beat()
            with _skipping_errors(folder, entry):
                Downloads(folder).fetch(entry, self._settings)
            size += entry.size or 0

    def _updated(self, folder: Folder, entry: Entry, by_name: dict[str, Entry], now: float) -> _Seen:
        sidecar = find_sidecar(by_name.get, entry.name, CHECKSUM_SUFFIX)
        if (old := self._seen.get(entry.name)) is None:
            age = folder.known_age(entry, awaits_checksum=self._settings.validate_checksum)
            return _Seen(entry, sidecar, now, now, age)
        if (old.entry, old.sidecar) == (entry, sidecar):
            return old
        has_differed = old.sidecar == sidecar and (old.has_differed or old.checksum == "differs")
        return _Seen(entry, sidecar, old.first_seen, now, has_differed=has_differed)

    def _seconds_left(self, folder: Folder, seen: _Seen, now: float) -> float:
        quiet, is_due = now - seen.since, self._settings.validate_checksum
        left = self._settle - quiet - seen.age
        if seen.sidecar and not seen.checksum and (is_due or left > 0):
            # A large file is not downloaded again each time that it grows.
            if seen.has_differed and (seen.entry.size or 0) > SMALL_BYTES and left > 0:
                return left
            seen.checksum = self._try_checksum(folder, seen.entry)
        if seen.checksum == "matches":
            return 0
        if is_due:
            # A file that differs from its checksum may be an upload that has paused.
            pause = self._settle * CUT_SHORT_FACTOR if seen.checksum == "differs" else math.inf
            return max(min(pause, self._checksum_wait), self._settle) - quiet
        left_if_cut_short = left + self._settle * (CUT_SHORT_FACTOR - 1)
        if left <= 0 < left_if_cut_short and seen.cut_short is None:
            self._beat()
            with _skipping_errors(folder, seen.entry):
                seen.cut_short = may_be_cut_short(Downloads(folder), seen.entry, self._type, self._settings)
        return left_if_cut_short if seen.cut_short else left

    def _try_checksum(self, folder: Folder, entry: Entry) -> str:
        self._beat()
        with _skipping_errors(folder, entry):
            matches = checksum_matches(Downloads(folder), entry, self._settings)
            return "absent" if matches is None else "matches" if matches else "differs"
        return "differs"


@contextmanager
def _skipping_errors(folder: Folder, entry: Entry) -> Iterator[None]:
    """The next poll sees a file that changed or went, and the batch reports one that is at fault."""
    try:
        yield
    except FtranError as error:
        if error.code is Code.INTERRUPTED and Downloads(folder).stat(entry.name) == entry:
            raise


class Watcher(events.FileSystemEventHandler):
    """Wakes a feed when something lands in its local folder."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._observer: BaseObserver | None = None
        self._watched: tuple[Path, int] | None = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._wake()

    def follow(self, folder: Path) -> None:
        """Call it before each poll: the folder may have been made, or made again, since the last."""
        watched = (folder, folder.stat().st_ino) if folder.is_dir() else None
        if watched == self._watched:
            return
        self.close()
        self._watched = watched
        if watched:
            observer = Observer()
            try:
                observer.schedule(self, str(folder), event_filter=_ARRIVALS)
                observer.start()
                self._observer = observer
            except OSError as error:
                log.warning("%s cannot be watched, so it is only polled: %s.", folder, error.strerror)

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
        self._observer = self._watched = None
