"""Moves a finished file to the archive, in steps that can each be killed and repeated."""

import errno
import hashlib
import itertools
import stat
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.downloads import Download, Downloads, State
from ftran.intake.locations.folder import Folder, Locations, var_folder
from ftran.intake.locations.storage import Entry, ReplacedError, stamped_size
from ftran.intake.names import CHECKSUM_SUFFIX, find_sidecar, sidecars_of

_LARGE_BYTES = 2**23
_NO_RENAME = (errno.EXDEV, errno.EIO, errno.ENOTSUP, errno.EACCES)
"""Across file systems an SFTP server gives no cause, and one may refuse to rename yet agree to remove."""
_IF_NOT_OURS = (
    "If the server allows no change there, set read_only = true for its location, and give archive_path "
    "and archive_error_path in another."
)


class Original(Struct, frozen=True):
    """A file as it was read. One that was too large to read has no hash."""

    folder: Folder
    name: str
    stamp: str
    sha256: str | None
    file_id: int

    @property
    def hidden_name(self) -> str:
        return f".ftran-{self.file_id}-{(self.sha256 or '')[:8]}.kept"


class Moved(Struct, frozen=True):
    outcome: Literal["moved", "left", "changed", "gone"]
    """What became of its name in the drop folder."""
    slot: Folder | None = None
    """The folder that has its bytes."""


def archive_of(
    locations: Locations, home: Home, settings: Settings, code: Code, *, refused: bool = False
) -> Folder:
    """With archive = false, a folder in var/ for the files of which there is no other copy."""
    if settings.archive:
        return locations.folder(settings.archive_error_path if refused else settings.archive_path, code)
    return archive_in_home(home)


def archive_in_home(home: Home) -> Folder:
    return var_folder(home, "archive")


def takes_files_away(folder: Folder, settings: Settings) -> bool:
    return settings.archive and not folder.location.read_only


def can_archive(folder: Folder, destination: Folder) -> None:
    if str(destination) == str(folder):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{folder} is both where files are dropped and where they are archived.",
            "Give archive_path and archive_error_path folders of their own.",
        )
    destination.require_not_read_only(Code.INVALID_CONFIG)


def try_archiving(folder: Folder | None, destination: Folder) -> None:
    """Each kind of change that a move makes."""
    try:
        destination.can_make(Code.INVALID_PATH)
        if folder and not folder.location.read_only:
            folder.can_remove(Code.INVALID_PATH)
    except FtranError as error:
        if error.code is not Code.INVALID_PATH or destination.location.read_only:
            raise
        raise FtranError(error.code, error.message, f"{error.hint} {_IF_NOT_OURS}") from None


def move(original: Original, destination: Folder, settings: Settings, *, may_grow: bool = False) -> Moved:
    """Move it and its sidecars to destination/<file_id>/. From a read_only location, copy them.

    With `may_grow` it is never unlinked: what cannot be renamed into the archive gets its hidden name.
    """
    try:
        return _Move(original, destination, settings, may_grow).go()
    except FtranError as error:
        if error.code not in (Code.SETUP_FAULT, Code.INVALID_PATH):
            raise
        raise FtranError(
            Code.ARCHIVE_FAILED,
            f"{original.name} could not be moved to {destination}. {error.message}",
            f"{error.hint} {_IF_NOT_OURS} "
            "The same command then finishes the move, and applies nothing again.",
        ) from None


def slots_of(archive: Folder, file_id: int) -> Generator[Folder, None, None]:
    """The first may be taken by another database's file of that id."""
    yield archive.child(str(file_id))
    for number in itertools.count(2):
        yield archive.child(f"{file_id}-{number}")


def forget(original: Original, settings: Settings) -> None:
    """Discard its private copies, once it is safe elsewhere."""
    downloads = Downloads(original.folder)
    downloads.discard(original.name, original.sha256)
    if not downloads.consumed(original.name):
        for name in sidecars_of(original.name, settings.ready_suffix):
            for download in downloads.of(name):
                download.discard()


class _Move:
    def __init__(self, original: Original, destination: Folder, settings: Settings, may_grow: bool) -> None:
        self._original, self._destination, self._settings = original, destination, settings
        self._may_grow = may_grow
        self._folder, self._name, self._sha256 = original.folder, original.name, original.sha256
        self._downloads = Downloads(self._folder)
        self._copies = [one for one in self._downloads.of(self._name) if one.sha256 == self._sha256]
        self._stays = self._folder.location.read_only
        self._new_slot: Folder | None = None

    def go(self) -> Moved:
        entry = self._folder.stat(self._name)
        if any(one.state == State.CONSUMED for one in self._copies):
            # Whatever has its name now is a new file, and the sidecars in the folder may be that one's.
            sidecars = [one for one in self._sidecars() if not entry or self._downloads.consumed(one.name)]
            return Moved("moved", self._from_copy(sidecars))
        if entry and entry.stamp == self._original.stamp and self._is_unchanged(entry):
            return self._from_folder(entry)
        # Before the hash has its say: once ours is archived, an equal file here is a new one.
        for slot in itertools.takewhile(Folder.exists, self._slots()):
            if slot.is_folder():
                slot.discard_drafts()
            if _holds(slot, self._name, stamped_size(self._original.stamp), self._sha256) or self._grew_in(
                slot
            ):
                self._finish_removal()
                return Moved("moved", slot)
        if entry and self._has_our_bytes(entry):
            return self._from_folder(entry)
        return self._changed() if entry else Moved("gone", self._from_copy(self._sidecars()))

    def _grew_in(self, slot: Folder) -> bool:
        """Its sender may have gone on since a run that was killed moved it there."""
        if not (self._may_grow and self._copies and slot.stat(self._name)):
            return False
        size = Path(self._copies[0].path).stat().st_size
        return sha256_of(start_of(slot.blocks(self._name), size)) == self._sha256

    def _is_unchanged(self, entry: Entry) -> bool:
        # An SFTP time is in whole seconds, and a sender may set it.
        goes_by_time = self._folder.storage.remote and not self._folder.is_in_bucket
        is_coarse = entry.is_vague or (goes_by_time and not self._is_left_to_copy(entry))
        if self._sha256 is None or not is_coarse or (self._stays and self._copies):
            return True
        # With a copy, a read is known not to consume it.
        return (
            sha256_of(self._folder.blocks(self._name, just_seen=True)) == self._sha256
            if self._copies
            else self._has_our_bytes(entry)
        )

    def _is_left_to_copy(self, entry: Entry) -> bool:
        """A first copy to another location compares the hash, so a large file is spared a download."""
        return (
            (entry.size or 0) > _LARGE_BYTES
            and self._folder.location is not self._destination.location
            and not next(self._slots()).exists()
        )

    def _has_our_bytes(self, entry: Entry) -> bool:
        """It may be a new file, so what is read of it is kept."""
        sizes = (entry.size, stamped_size(self._original.stamp))
        if self._sha256 is None or (all(sizes) and sizes[0] != sizes[1]):
            return False
        download = self._downloads.fetch(entry, self._settings)
        if download.sha256 == self._sha256:
            self._copies.append(download)
        return download.sha256 == self._sha256

    def _sidecars(self) -> list[Entry]:
        suffixes = filter(None, (CHECKSUM_SUFFIX, self._settings.ready_suffix))
        return list(
            {found for one in suffixes if (found := find_sidecar(self._downloads.stat, self._name, one))}
        )

    def _slots(self) -> Generator[Folder, None, None]:
        return slots_of(self._destination, self._original.file_id)

    def _free_slot(self, sidecars: list[Entry]) -> Folder:
        """One in which each name is free, or has the copy that an earlier try made."""
        first = self._destination.missing_child(str(self._original.file_id))
        for slot in [first] if first else self._slots():
            if first or not slot.exists():
                self._new_slot = slot if slot.make_new() else None
                break
            if slot.is_folder():
                taken = {entry.name for entry in slot.listing()}
                size = stamped_size(self._original.stamp)
                if (self._name not in taken or _holds(slot, self._name, size, self._sha256)) and all(
                    _holds(slot, one.name, one.size, self._downloads.fetch(one, Settings()).sha256)
                    for one in sidecars
                    if one.name in taken
                ):
                    slot.require_not_read_only(Code.SETUP_FAULT)
                    break
        return slot

    def _sound_copy(self) -> Download | None:
        return next((one for one in self._copies if sha256_of(one.blocks()) == self._sha256), None)

    def _from_copy(self, sidecars: list[Entry]) -> Folder | None:
        if not (copy := self._sound_copy()):
            return None
        slot = self._free_slot(sidecars)
        put_checked(slot, self._name, copy.blocks())
        self._move_sidecars(sidecars, slot)
        return slot

    def _changed(self) -> Moved:
        return Moved("changed", self._from_copy([]))

    def _from_folder(self, entry: Entry) -> Moved:
        sidecars = self._sidecars()
        if self._stays and (slot := self._from_copy(sidecars)):
            return Moved("left", slot)
        slot = self._free_slot(sidecars)
        # It is copied before anything leaves, so that one that proves to have changed keeps its sidecars.
        if self._folder.location is not slot.location and not self._copy(entry, self._sha256, slot):
            return self._changed()
        # Sidecars go first: a marker left behind would release the next file of this name too early.
        self._move_sidecars(sidecars, slot)
        if not self._transfer(entry, self._sha256, slot, keep=self._may_grow):
            return self._changed()
        return Moved("left" if self._stays else "moved", slot)

    def _move_sidecars(self, sidecars: list[Entry], slot: Folder) -> None:
        for sidecar in sidecars:
            if consumed := self._downloads.consumed(sidecar.name):
                put_checked(slot, sidecar.name, consumed.blocks())
            else:
                self._transfer(sidecar, None, slot, keep=False)

    def _transfer(self, entry: Entry, sha256: str | None, slot: Folder, *, keep: bool) -> bool:
        """False if the file has changed, and so stays."""
        folder = self._folder
        with folder.explaining(Code.SETUP_FAULT, f"move {entry.name} out of"), suppress(ReplacedError):
            if folder.location is slot.location and (slot is self._new_slot or not slot.stat(entry.name)):
                if folder.stat(entry.name) != entry:
                    return False
                if _renamed(folder, entry, slot, entry.name):
                    return self._took_the_right_one(entry, sha256, slot, entry.name)
            if not self._copy(entry, sha256, slot) or (now := folder.stat(entry.name)) not in (entry, None):
                return False
            if not now or self._stays:
                return True
            hidden = self._original.hidden_name
            # A removal cannot be taken back, so the file is first put where no sender replaces it.
            if (keep or (sha256 and not folder.is_in_bucket)) and _renamed(folder, entry, folder, hidden):
                if not self._took_the_right_one(entry, sha256, folder, hidden):
                    return False
                if not keep:
                    folder.storage.remove(folder.path / hidden)
            elif keep:
                self._stays = True
            else:
                folder.storage.remove(folder.path / entry.name, now)
            return True
        return False

    def _took_the_right_one(self, entry: Entry, sha256: str | None, place: Folder, name: str) -> bool:
        """A new file may have taken its name just before the rename. That one goes back."""
        moved = place.stat(name) if sha256 and not place.is_in_bucket else None
        if moved is None or (
            moved.size == entry.size and (entry.is_vague or moved.modified == entry.modified)
        ):
            return True
        # Some servers give a file a new time when it is renamed.
        if _holds(place, name, entry.size, sha256):
            return True
        place.storage.rename(place.path / name, self._folder.path / entry.name, replace=False)
        return False

    def _finish_removal(self) -> None:
        """A kill may have left it, or a new file that was taken for it, under its hidden name."""
        folder, hidden = self._folder, self._original.hidden_name
        if self._may_grow or self._stays or folder.is_in_bucket or not folder.stat(hidden):
            return
        with folder.explaining(Code.SETUP_FAULT, f"move {self._name} out of"):
            if _holds(folder, hidden, stamped_size(self._original.stamp), self._sha256):
                folder.storage.remove(folder.path / hidden)
            else:
                folder.storage.rename(folder.path / hidden, folder.path / self._name, replace=False)

    def _copy(self, entry: Entry, sha256: str | None, slot: Folder) -> bool:
        """False if the file has changed."""
        sent = hashlib.sha256()

        def blocks() -> Generator[bytes, None, None]:
            # In a bucket the stamp shows any change, so a second download would prove nothing.
            copy = self._sound_copy() if sha256 and self._folder.is_in_bucket else None
            with closing(copy.blocks() if copy else self._folder.blocks(entry.name)) as original:
                for block in original:
                    sent.update(block)
                    yield block
            if sha256 not in (None, sent.hexdigest()) or self._folder.stat(entry.name) not in (entry, None):
                raise _ChangedError

        with suppress(_ChangedError):
            put_checked(slot, entry.name, blocks(), entry.mode)
            return True
        return False


class _ChangedError(Exception):
    """The bytes that were copied are not those that were read."""


def put_checked(slot: Folder, name: str, blocks: Generator[bytes, None, None], mode: int = 0) -> None:
    """Write a file, read it back, and only then give it its name. If it is there, an earlier try did."""
    if slot.stat(name):
        return
    sent = hashlib.sha256()

    def hashed() -> Iterable[bytes]:
        for block in blocks:
            sent.update(block)
            yield block

    def read_back(draft: str) -> None:
        if sha256_of(slot.blocks(draft)) != sent.hexdigest():
            raise OSError(errno.EIO, "the copy differs from the original")

    with closing(blocks), slot.explaining(Code.SETUP_FAULT, f"write {name} to"):
        slot.write(
            name, hashed(), replace=False, mode=stat.S_IMODE(mode) & 0o666 | 0o600, check_draft=read_back
        )


def sha256_of(blocks: Generator[bytes, None, None]) -> str:
    digest = hashlib.sha256()
    with closing(blocks):
        for block in blocks:
            digest.update(block)
    return digest.hexdigest()


def start_of(blocks: Generator[bytes, None, None], size: int) -> Generator[bytes, None, None]:
    with closing(blocks):
        for block in blocks:
            yield block[: max(size, 0)]
            size -= len(block)


def _renamed(folder: Folder, entry: Entry, other: Folder, new_name: str) -> bool:
    try:
        folder.storage.rename(folder.path / entry.name, other.path / new_name, replace=False, seen=entry)
    except OSError as error:
        if error.errno not in _NO_RENAME or (error.errno == errno.EACCES and not folder.storage.remote):
            raise
        return False
    return True


def _holds(folder: Folder, name: str, size: int | None, sha256: str | None) -> bool:
    """A file that was too large to read has no hash, and is known by its size."""
    entry = folder.stat(name)
    if entry is None or sha256 is None:
        return entry is not None and (entry.size == size or not (entry.size and size))
    return sha256_of(folder.blocks(name, just_seen=True)) == sha256
