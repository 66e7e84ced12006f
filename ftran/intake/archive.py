"""Moves a finished file to the archive, in steps that can each be killed and repeated."""

import errno
import hashlib
import itertools
import stat
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.names import CHECKSUM_SUFFIX, find_sidecar
from ftran.locations.folder import Entry, Folder
from ftran.locations.storage import stamped_size

_REHASH_BYTES = 2**23  # An SFTP time is in whole seconds, in which this much can easily be rewritten.


@dataclass(frozen=True)
class Moved:
    outcome: Literal["moved", "changed", "gone"]
    path: str
    """Where the file is now; for one that is gone, where it was."""


def can_archive(folder: Folder, destination: Folder) -> None:
    if str(destination) == str(folder):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{folder} is both where files are dropped and where they are archived.",
            "Give archive_path and archive_error_path folders of their own.",
        )


def move(
    folder: Folder,
    name: str,
    stamp: str,
    sha256: str | None,
    file_id: int,
    destination: Folder,
    settings: Settings,
) -> Moved:
    """Move the file that was read with this stamp and hash, and its sidecars, to destination/<file_id>/."""
    try:
        entry = folder.stat(name)
        if entry and entry.stamp == stamp:
            coarse = folder.storage.remote and entry.size <= _REHASH_BYTES
            if sha256 is None or not coarse or _sha256(folder, name) == sha256:
                return _move(folder, entry, sha256, _slots(destination, file_id), settings)
        # Before the hash has its say: once ours is archived, an equal file here is a new one.
        for slot in itertools.takewhile(Folder.exists, _slots(destination, file_id)):
            if slot.is_folder():
                slot.discard_drafts()
            if _holds(slot, name, stamped_size(stamp), sha256):
                return Moved("moved", f"{slot}/{name}")
        if entry and sha256 and _holds(folder, name, stamped_size(stamp), sha256):
            return _move(folder, entry, sha256, _slots(destination, file_id), settings)
        return Moved("changed" if entry else "gone", f"{folder}/{name}")
    except FtranError as error:
        if error.code not in (Code.SETUP_FAULT, Code.INVALID_PATH):
            raise
        raise FtranError(
            Code.ARCHIVE_FAILED,
            f"{name} could not be moved to {destination}. {error.message}",
            f"{error.hint} The same command then finishes the move, and applies nothing again.",
        ) from None


def _slots(destination: Folder, file_id: int) -> Iterator[Folder]:
    yield destination.child(str(file_id))
    for number in itertools.count(2):
        yield destination.child(f"{file_id}-{number}")


def _move(
    folder: Folder, entry: Entry, sha256: str | None, slots: Iterator[Folder], settings: Settings
) -> Moved:
    suffixes = filter(None, (CHECKSUM_SUFFIX, settings.ready_suffix))
    sidecars = {found for suffix in suffixes if (found := find_sidecar(folder, entry.name, suffix))}
    slot = next(slot for slot in slots if _has_room(slot, folder, [entry, *sidecars]))
    slot.make()
    # The file is copied before anything leaves, so that one that proves to have changed keeps its sidecars.
    if folder.location is not slot.location and not _copy(folder, entry, sha256, slot):
        return Moved("changed", f"{folder}/{entry.name}")
    # Sidecars go first: a marker left behind would release the next file of this name too early.
    for sidecar in sidecars:
        _transfer(folder, sidecar, None, slot)
    if _transfer(folder, entry, sha256, slot):
        return Moved("moved", f"{slot}/{entry.name}")
    return Moved("changed", f"{folder}/{entry.name}")


def _has_room(slot: Folder, folder: Folder, entries: list[Entry]) -> bool:
    """Whether each name is free in the slot, or has the copy that an earlier try made."""
    if not slot.exists():
        return True
    if not slot.is_folder():
        return False
    taken = {entry.name for entry in slot.listing()}
    return all(
        _holds(slot, entry.name, entry.size, _sha256(folder, entry.name))
        for entry in entries
        if entry.name in taken
    )


def _transfer(folder: Folder, entry: Entry, sha256: str | None, slot: Folder) -> bool:
    """False if the file has changed, and so stays."""
    path = folder.path / entry.name
    with folder.explaining(Code.SETUP_FAULT, f"move {entry.name} out of"):
        if folder.location is slot.location and not slot.stat(entry.name):
            if folder.stat(entry.name) != entry:
                return False
            try:
                folder.storage.rename(path, slot.path / entry.name, replace=False)
                return True
            except OSError as error:
                # Another file system, for which an SFTP server gives no cause.
                if error.errno not in (errno.EXDEV, errno.EIO, errno.ENOTSUP):
                    raise
        if not _copy(folder, entry, sha256, slot) or folder.stat(entry.name) != entry:
            return False
        folder.storage.remove(path)
        return True


class _ChangedError(Exception):
    """The bytes that were copied are not those that were read."""


def _copy(folder: Folder, entry: Entry, sha256: str | None, slot: Folder) -> bool:
    """Put a checked copy in the slot, unless it is there. False if the file has changed."""
    if slot.stat(entry.name):
        return True
    sent = hashlib.sha256()

    def blocks() -> Iterator[bytes]:
        with closing(folder.blocks(entry.name)) as original:
            for block in original:
                sent.update(block)
                yield block

    mode = stat.S_IMODE(entry.mode) & 0o666 | 0o600
    try:
        with (
            slot.explaining(Code.SETUP_FAULT, f"write {entry.name} to"),
            slot.draft(entry.name, blocks(), mode) as draft,
        ):
            if sha256 not in (None, sent.hexdigest()) or folder.stat(entry.name) != entry:
                raise _ChangedError
            if _sha256(slot, draft) != sent.hexdigest():
                raise OSError(errno.EIO, "the copy differs from the original")
            slot.storage.rename(slot.path / draft, slot.path / entry.name, replace=False)
    except _ChangedError:
        return False
    return True


def _holds(folder: Folder, name: str, size: int, sha256: str | None) -> bool:
    """A file that was too large to read has no hash, and is known by its size."""
    entry = folder.stat(name)
    return entry is not None and entry.size == size and (sha256 is None or _sha256(folder, name) == sha256)


def _sha256(folder: Folder, name: str) -> str:
    digest = hashlib.sha256()
    folder.download(name, digest.update)
    return digest.hexdigest()
