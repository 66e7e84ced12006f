"""A file with no proof of its end may only have stalled. Its original is kept for a day, and looked at again.

One that has grown goes back to its drop folder, where it settles and is taken like any other.
"""

import hashlib
import logging
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypedDict

from msgspec import Struct
from psycopg.rows import args_row

from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.archive import Moved, Original, put_checked, start_of, takes_files_away
from ftran.intake.downloads import Downloads, State
from ftran.intake.locations.folder import Folder, Locations
from ftran.intake.locations.storage import Entry
from ftran.intake.settle import content_proves_end, is_within_line, type_proves_end
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "stalled.sql")
_ALWAYS_LOOKED_AT = 10

log = logging.getLogger("ftran")


def original_of(file: File, locations: Locations) -> Original:
    folder = locations.folder(str(file.origin))
    return Original(folder, file.file_name, str(file.origin_stamp), file.sha256, file.file_id)


def may_grow(connection: Connection, file: File, original: Original, settings: Settings) -> bool:
    """A file that was refused has no proof either: the lack of its end may be why."""
    # A marker that stays in the folder may be that of an earlier file, and an object that stays be replaced.
    is_finished = settings.ready_suffix or original.folder.is_in_bucket
    if not file.sha256 or (is_finished and takes_files_away(original.folder, settings)):
        return False
    copies = [one for one in Downloads(original.folder).of(original.name) if one.sha256 == file.sha256]
    if any(one.state == State.CONSUMED for one in copies):
        return False
    if file.layout is None and file.error_code != Code.DUPLICATE_FILE:
        return True
    if settings.validate_checksum or settings.encryption:
        return False
    request_type = files.request_type(connection, file)
    if type_proves_end(request_type, settings):
        return False
    if not copies:
        return True
    with copies[0].open() as copy:
        return not content_proves_end(copy, request_type)


def watch(connection: Connection, original: Original, moved: Moved, settings: Settings) -> None:
    """Note where the original of a file that may grow lies now."""
    is_ours = takes_files_away(original.folder, settings)
    folder, name, to_remove = original.folder, original.name, is_ours and moved.outcome == "left"
    if moved.outcome == "gone":
        return
    if moved.outcome == "moved" and is_ours:
        if folder.stat(original.hidden_name):
            name, to_remove = original.hidden_name, True
        elif moved.slot and moved.slot.location is folder.location:
            folder = moved.slot
        else:
            return
    _note(connection, original.file_id, folder, name, to_remove=to_remove)


def end_earlier_watch(connection: Connection, file: File) -> None:
    """On a file that lay under the same name, if this one has taken its place."""
    if _has_effect(file):
        connection.execute(
            _SQL["end_earlier"], {"file_id": file.file_id, "folder": file.origin, "name": file.file_name}
        )


def _has_effect(file: File) -> bool:
    return (file.status == "COMPLETE" or file.processed > 0) and not file.is_wholly_undone


def _note(connection: Connection, file_id: int, folder: Folder, name: str, *, to_remove: bool) -> None:
    place = {"folder": str(folder), "name": name}
    connection.execute(_SQL["watch"], {"file_id": file_id, "to_remove": to_remove, **place})


class Growth(TypedDict, total=False):
    """Columns of file_request. Both are left out for a file that is new."""

    grew_from: int
    cut_record: int | None
    """The earlier file's last record, if the sender was in the middle of it."""


def growth_of(connection: Connection, folder: Folder, entry: Entry, settings: Settings) -> Growth:
    """Whether a dropped file is one that has taken effect, with more at its end."""
    if (entry.size or 0) > settings.max_file_bytes:
        return {}
    place = {"folder": str(folder), "name": entry.name}
    for (file_id,) in connection.execute(_SQL["may_have_become"], place).fetchall():
        file = files.get(connection, file_id)
        while file.grew_from and not _has_effect(file):
            file = files.get(connection, file.grew_from)
        if not _has_effect(file):
            continue
        download = Downloads(folder).fetch(entry, settings)
        if _added_bytes(download.blocks(), file):
            with download.open() as copy:
                was_cut = is_within_line(copy, file.size_bytes or 0, files.request_type(connection, file))
            return {"grew_from": file.file_id, "cut_record": file.total if was_cut and file.total else None}
    return {}


class WatchedOriginal(Struct, frozen=True):
    file_id: int
    folder: str
    name: str
    to_remove: bool
    has_grown: bool
    is_over: bool
    size: int


class ChangedOriginal(Struct, frozen=True):
    """An original that has changed, and that no feed will take."""

    file: File
    path: str
    has_grown: bool


def due(connection: Connection, locations: Locations, request_type: str, feed: str) -> list[WatchedOriginal]:
    """Those that seem to have grown, or whose day is over. It needs no type lock."""
    which = {"request_type": request_type, "feed": feed, "latest": _ALWAYS_LOOKED_AT}
    found = []
    for one in (
        connection.cursor(row_factory=args_row(WatchedOriginal)).execute(_SQL["due"], which).fetchall()
    ):
        if one.is_over or one.has_grown:
            found.append(one)
        elif one.folder != feed or one.name.startswith("."):  # Under its own name, it is judged when taken.
            with _warning(one):
                entry = locations.folder(one.folder).stat(one.name)
                found += [one] if entry is None or entry.size != one.size else []
    return found


def look_again(
    connection: Connection, locations: Locations, watched: list[WatchedOriginal]
) -> Iterator[ChangedOriginal]:
    """Call it with the type lock."""
    for one in watched:
        if connection.execute(_SQL["place"], {"file_id": one.file_id}).fetchone() != (one.folder, one.name):
            continue  # Another run had the lock first.
        with _warning(one):
            yield from _Look(connection, locations, files.get(connection, one.file_id), one).go()
            continue
        if one.is_over and not one.has_grown:
            connection.execute(_SQL["end"], {"file_id": one.file_id})


@contextmanager
def _warning(watched: WatchedOriginal) -> Iterator[None]:
    """Trouble with an old file is no reason to leave the new ones."""
    try:
        yield
    except FtranError as error:
        if error.code is Code.INTERRUPTED:
            raise
        log.warning("The original of file %d stays as it is. %s", watched.file_id, error.message)


class _Look:
    def __init__(
        self, connection: Connection, locations: Locations, file: File, watched: WatchedOriginal
    ) -> None:
        self._connection, self._file, self._watched = connection, file, watched
        self._original = original_of(file, locations)
        self._folder, self._name = locations.folder(watched.folder), watched.name
        self._slot = locations.folder(file.archived_to.rpartition("/")[0]) if file.archived_to else None

    def go(self) -> Iterator[ChangedOriginal]:
        original, watched = self._original, self._watched
        if original.folder.stat(original.hidden_name):  # Also where a kill cut its way back short.
            self._folder, self._name = original.folder, original.hidden_name
        path, entry = f"{self._folder}/{self._name}", self._folder.stat(self._name)
        is_in_place = (str(self._folder), self._name) == (str(original.folder), original.name)
        if entry is None:
            self._lost_sight()
        elif is_in_place and not (watched.is_over and entry.stamp == original.stamp):
            return
        elif entry.size == watched.size and not (watched.to_remove or watched.has_grown or entry.is_vague):
            self._end()
        elif added := _added_bytes(self._folder.blocks(self._name), self._file):
            if not is_in_place:
                yield from self._bring_back()
        elif added is None:
            if not is_in_place:
                yield ChangedOriginal(self._file, path, has_grown=False)
            self._end()
        elif watched.has_grown:
            self._lost_sight()
        elif watched.is_over and not self._folder.is_being_written(self._name):
            if watched.to_remove and not self._folder.location.read_only:
                with self._folder.explaining(Code.ARCHIVE_FAILED, f"remove {self._name} from"):
                    if self._folder.stat(self._name) == entry:
                        self._folder.storage.remove(self._folder.path / self._name)
            self._end()

    def _bring_back(self) -> Iterator[ChangedOriginal]:
        folder, name, hidden = self._original.folder, self._original.name, self._original.hidden_name
        self._connection.execute(_SQL["note_growth"], {"file_id": self._file.file_id})
        with suppress(OSError, FtranError):
            if self._name != hidden:
                folder.storage.rename(self._folder.path / name, folder.path / hidden, replace=False)
                self._folder, self._name = folder, hidden
            if self._slot:
                put_checked(self._slot, name, start_of(folder.blocks(hidden), self._watched.size))
            folder.storage.rename(folder.path / hidden, folder.path / name, replace=False)
            self._folder, self._name = folder, name
            _note(self._connection, self._file.file_id, folder, name, to_remove=False)
            log.warning("%s has grown since it was taken, so it is back in %s.", self._file, folder)
        # A later file may have its name, and a correction may have come from any folder.
        if (str(self._folder), self._name) != (self._file.feed, name):
            yield ChangedOriginal(self._file, f"{self._folder}/{self._name}", has_grown=True)

    def _lost_sight(self) -> None:
        """A kill may have come between its return and the note of that."""
        folder, name = self._original.folder, self._original.name
        if self._watched.has_grown and folder.stat(name):
            _note(self._connection, self._file.file_id, folder, name, to_remove=False)
        else:
            self._end()

    def _end(self) -> None:
        self._connection.execute(_SQL["end"], {"file_id": self._file.file_id})


def _added_bytes(blocks: Generator[bytes, None, None], file: File) -> int | None:
    """How many follow the file's own. None if they do not begin with just those."""
    digest, size, total = hashlib.sha256(), file.size_bytes or 0, 0
    with closing(blocks):
        for block in blocks:
            digest.update(block[: max(size - total, 0)])
            total += len(block)
    return total - size if digest.hexdigest() == file.sha256 else None
