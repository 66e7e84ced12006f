"""Waits until the sender has finished with a file, and tells whether it may still be only a part."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.formats.json.scanner import is_lines
from ftran.formats.text import CTRL_Z, HEAD_BYTES, codec_of, line_end_characters
from ftran.intake import checksum
from ftran.intake.arrival import PrivateCopy
from ftran.intake.downloads import Downloads, State
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry
from ftran.intake.names import CHECKSUM_SUFFIX, find_sidecar
from ftran.intake.unpack import is_packed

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
            if now := Downloads(folder).stat(entry.name):
                yield now, bool(settings.ready_suffix) or not folder.is_being_written(entry.name)
    elif entries:
        watch = _Watch(folder, [entry.name for entry in entries], request_type, settings)
        for entry in entries:
            if result := watch.wait_for(entry.name):
                yield result


def checksum_matches(downloads: Downloads, entry: Entry, settings: Settings) -> bool | None:
    """None if its checksum file says nothing of it, and then the file is not fetched."""
    sidecar = checksum.read_sidecar(downloads, entry.name)
    if not (sidecar and checksum.stated_digests(entry.name, sidecar)):
        return None
    with PrivateCopy.of(downloads.fetch(entry, settings)) as copy, suppress(FtranError):
        checksum.verify(entry.name, sidecar, copy.file, copy.sha256)
        return True
    return False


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
        self._folder, self._downloads = folder, Downloads(folder)
        self._request_type = request_type
        self._settings = settings
        self._states: dict[str, _State | None] = dict.fromkeys(names)
        self._waited = 0.0
        self._announced: set[bool] = set()
        self._look_at_all()

    def wait_for(self, name: str) -> tuple[Entry, bool] | None:
        self._look(name, self._downloads.stat)
        result = None
        while (state := self._states[name]) and not (result := self._verdict(state)):
            self._announce(state)
            pause = min(max(self._seconds_left(state), 0) or 1, self._settings.settle_seconds / 5, 1)
            time.sleep(pause)
            self._waited += pause
            self._look_at_all()
        del self._states[name]
        return result

    def _verdict(self, state: _State) -> tuple[Entry, bool] | None:
        is_quiet = self._seconds_left(state) <= 0
        if is_quiet and not self._folder.is_being_written(state.entry.name):
            # A writer may have finished while it was looked for.
            is_same = self._folder.storage.remote or self._downloads.stat(state.entry.name) == state.entry
            return (state.entry, True) if is_same else None
        if state.sidecar and not state.checksum_tried:
            state.checksum_tried = True
            # Any failure only means waiting: the fetch that follows reports one that lasts.
            with suppress(FtranError):
                if checksum_matches(self._downloads, state.entry, self._settings):
                    return state.entry, True
        stays_open = is_quiet and self._waited >= CUT_SHORT_FACTOR * self._settings.settle_seconds
        return (state.entry, False) if state.growing or stays_open else None

    def _seconds_left(self, state: _State) -> float:
        left = self._settings.settle_seconds - (state.seen - state.since)
        left_if_cut_short = left + self._settings.settle_seconds * (CUT_SHORT_FACTOR - 1)
        if state.cut_short is None and left <= 0 < left_if_cut_short:
            try:
                state.cut_short = may_be_cut_short(
                    self._downloads, state.entry, self._request_type, self._settings
                )
            except FtranError as error:
                if error.code is Code.TOO_LARGE:
                    state.cut_short = False
                elif self._downloads.stat(state.entry.name) == state.entry:
                    raise
                else:
                    state.cut_short = True  # It has changed or gone, as the next look will show.
        return left_if_cut_short if state.cut_short else left

    def _look_at_all(self) -> None:
        entries = {entry.name: entry for entry in self._downloads.entries()}
        for name in self._states:
            self._look(name, entries.get)

    def _look(self, name: str, stat: Callable[[str], Entry | None]) -> None:
        old, entry = self._states[name], stat(name)
        if entry is None:
            self._states[name] = None
            return
        sidecar = find_sidecar(stat, name, CHECKSUM_SUFFIX)
        now = time.monotonic()
        if old is None:
            self._states[name] = _State(entry, sidecar, now - self._known_age(entry, sidecar), now)
        elif (old.entry, old.sidecar) == (entry, sidecar):
            old.seen = now
        else:
            growing = self._waited >= _PATIENCE_FACTOR * self._settings.settle_seconds
            # A large file is not downloaded again each time that it grows.
            tried = old.checksum_tried and old.sidecar == sidecar and (entry.size or 0) > SMALL_BYTES
            self._states[name] = _State(entry, sidecar, now, now, growing, tried)

    def _known_age(self, entry: Entry, sidecar: Entry | None) -> float:
        # A copy can keep its old time, so a checksum that is due gets a real wait to follow its file.
        is_due = self._settings.validate_checksum
        if is_due and sidecar is None:
            return 0
        return min(self._folder.known_age(one, awaits_checksum=is_due) for one in (entry, sidecar) if one)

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


def type_proves_end(request_type: RequestType, settings: Settings) -> bool:
    """Whether any file that was cut would be refused."""
    layout = request_type.file
    footer = request_type.footer
    has_footer = footer and (footer.has_tag or footer.tallies or footer.totals)
    is_checked = has_footer or settings.validate_checksum or settings.encryption
    return bool(is_checked or layout.format in ("xml", "xlsx", "zip") or layout.records_path)


def content_proves_end(file: BinaryIO, request_type: RequestType) -> bool:
    """It is packed, or a JSON array."""
    file.seek(0)
    if is_packed(file.read(4)):
        return True
    codec, _ = codec_of(file, request_type.file.encoding)
    head = file.read(HEAD_BYTES).decode(codec, "replace") if request_type.file.format == "json" else ""
    return head.lstrip().startswith("[") and not is_lines(head, request_type)


def may_be_cut_short(
    downloads: Downloads, entry: Entry, request_type: RequestType, settings: Settings
) -> bool:
    """True for a text file that stops within a line, if no later check would notice a missing part.

    It fetches the file, so ask only once that has settled.
    """
    request_type = request_type.for_file(entry.name)
    if downloads.folder.is_in_bucket or type_proves_end(request_type, settings):
        return False
    download = downloads.fetch(entry, settings)
    if download.state == State.CONSUMED:
        return False  # No more of it can come.
    with download.open() as file:
        size = file.seek(0, os.SEEK_END)
        return not content_proves_end(file, request_type) and is_within_line(file, size, request_type)


def is_within_line(file: BinaryIO, position: int, request_type: RequestType) -> bool:
    """Whether no line begins or ends at that byte."""
    layout = request_type.file
    codec, _ = codec_of(file, layout.encoding)
    text_bytes = position - file.tell()
    if layout.record_prefix:
        return False  # A file that stops within such a record is refused.
    if not position or (
        layout.record_length and text_bytes % (layout.record_length * len(_encoded(" ", codec))) == 0
    ):
        return False
    line_ends = tuple(_encoded(end, codec) for end in line_end_characters(codec) + CTRL_Z)
    file.seek(max(position - 4, 0))
    return not (file.read(min(position, 4)).endswith(line_ends) or file.read(4).startswith(line_ends))


def _encoded(character: str, codec: str) -> bytes:
    """Without the byte-order mark that some codecs add."""
    return character.encode(codec).removeprefix("".encode(codec))
