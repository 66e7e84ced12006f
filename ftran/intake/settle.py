"""Waits until the sender has finished with a file."""

import logging
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import FtranError
from ftran.intake import checksum
from ftran.intake.arrival import Arrival, FetchedEntry
from ftran.intake.cut_short import may_be_cut_short
from ftran.intake.names import CHECKSUM_SUFFIX, sidecar_names
from ftran.intake.private_copy import fetch
from ftran.locations.folder import Entry, Folder

log = logging.getLogger("ftran")

CUT_SHORT_FACTOR = 12
_PATIENCE_FACTOR = 3  # A file that changes after this many settle_seconds of waiting is still growing.
SMALL_BYTES = 2**20


def settled(
    folder: Folder, entries: list[Entry], request_type: RequestType, settings: Settings
) -> Iterator[tuple[Entry, bool]]:
    """Each file that is still there, as it is now: with True once it has settled, or False if it grows on."""
    if settings.ready_suffix or not settings.settle_seconds:
        for entry in entries:
            if now := folder.stat(entry.name):
                yield now, True
    elif entries:
        watch = _Watch(folder, [entry.name for entry in entries], request_type, settings)
        for entry in entries:
            if result := watch.wait_for(entry.name):
                yield result


@dataclass
class _State:
    """A file and its checksum sidecar, since either last changed."""

    entry: Entry
    sidecar: Entry | None
    since: float
    seen: float
    growing: bool = False
    checksum_tried: bool = False
    cut_short: bool | None = None


class _Watch:
    """Watches all the files while it waits for one."""

    def __init__(
        self, folder: Folder, names: list[str], request_type: RequestType, settings: Settings
    ) -> None:
        self._folder = folder
        self._request_type = request_type
        self._settings = settings
        self._states: dict[str, _State | None] = dict.fromkeys(names)
        self._waited = 0.0
        self._announced: set[bool] = set()
        self._look_at_all()

    def wait_for(self, name: str) -> tuple[Entry, bool] | None:
        self._look(name, self._folder.stat)
        result = None
        while (state := self._states[name]) and not (result := self._verdict(state)):
            self._announce(state)
            pause = min(self._seconds_left(state), self._settings.settle_seconds / 5, 1)
            time.sleep(pause)
            self._waited += pause
            self._look_at_all()
        del self._states[name]
        return result

    def _verdict(self, state: _State) -> tuple[Entry, bool] | None:
        if self._seconds_left(state) <= 0:
            return state.entry, True
        if state.sidecar and not state.checksum_tried:
            state.checksum_tried = True
            if fetched := self._fetch_if_checksum_matches(state.entry):
                return fetched, True
        return (state.entry, False) if state.growing else None

    def _seconds_left(self, state: _State) -> float:
        left = self._settings.settle_seconds - (state.seen - state.since)
        left_if_cut_short = left + self._settings.settle_seconds * (CUT_SHORT_FACTOR - 1)
        if state.cut_short is None and left_if_cut_short > 0:
            try:
                state.cut_short = may_be_cut_short(
                    self._folder, state.entry, self._request_type, self._settings
                )
            except FtranError:
                if self._folder.stat(state.entry.name):
                    raise
                state.cut_short = True  # It has gone, as the next look will show.
        return left_if_cut_short if state.cut_short else left

    def _fetch_if_checksum_matches(self, entry: Entry) -> FetchedEntry | None:
        """Any failure only means waiting: the fetch that follows reports one that lasts."""
        with suppress(FtranError), ExitStack() as on_failure:
            sidecar = checksum.read_sidecar(self._folder, entry.name)
            if sidecar and checksum.stated_digests(entry.name, sidecar):
                arrival = Arrival.dropped(self._folder, entry, self._settings)
                copy = on_failure.enter_context(fetch(arrival, self._settings, self._folder.location.home))
                checksum.verify(entry.name, sidecar, copy)
                on_failure.pop_all()
                weakref.finalize(copy, copy.file.close)  # The caller may never ask for it.
                return FetchedEntry(**asdict(entry), copy=copy)
        return None

    def _look_at_all(self) -> None:
        entries = {entry.name: entry for entry in self._folder.entries()}
        for name in self._states:
            self._look(name, entries.get)

    def _look(self, name: str, stat: Callable[[str], Entry | None]) -> None:
        old, entry = self._states[name], stat(name)
        if entry is None:
            self._states[name] = None
            return
        sidecar = next(filter(None, map(stat, sidecar_names(name, CHECKSUM_SUFFIX))), None)
        now = time.monotonic()
        if old is None:
            self._states[name] = _State(entry, sidecar, now - self._known_age(entry, sidecar), now)
        elif (old.entry, old.sidecar) == (entry, sidecar):
            old.seen = now
        else:
            growing = self._waited >= _PATIENCE_FACTOR * self._settings.settle_seconds
            # A large file is not downloaded again each time that it grows.
            tried = old.checksum_tried and old.sidecar == sidecar and entry.size > SMALL_BYTES
            self._states[name] = _State(entry, sidecar, now, now, growing, tried)

    def _known_age(self, entry: Entry, sidecar: Entry | None) -> float:
        # A copy can keep its old time, so a checksum that is due gets a real wait to follow its file.
        if self._folder.storage.remote or (self._settings.validate_checksum and sidecar is None):
            return 0
        return max(0, time.time() - max(entry.modified, sidecar.modified if sidecar else 0))

    def _announce(self, state: _State) -> None:
        cut_short = bool(state.cut_short)
        if cut_short not in self._announced:
            self._announced.add(cut_short)
            log.info(
                "Waiting until %s has been unchanged for %g seconds%s.",
                state.entry.name,
                self._settings.settle_seconds * (CUT_SHORT_FACTOR if cut_short else 1),
                ": its last line has no line end, so it may be cut short" if cut_short else "",
            )
