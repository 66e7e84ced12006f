"""The private copies of files: kept in var/ until the archive has them, or with no name if decrypted."""

import fcntl
import hashlib
import os
import secrets
import stat
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, Self

from ftran.config.home import Home
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.storage import Entry, stamped_size, sync_folder
from ftran.read_ahead import Beside

_PROCESS = secrets.token_hex(4)
_WORTH_A_THREAD_BYTES = 2**14
_SYNCED_ROOTS: set[str] = set()
"""One that merely exists may be that of a run which was killed before it synced it."""


class Scratch:
    """A file with no name, so that a kill leaves no plaintext behind and nothing to sweep.

    Takes up to max_file_bytes of the file that `subject` describes. A failure inside `with` closes it.
    """

    def __init__(self, subject: str, settings: Settings, home: Home, file: BinaryIO | None = None) -> None:
        self._subject = subject
        self._settings = settings
        self._home = home
        self.size = 0
        with self._explaining():
            self._file = file or tempfile.TemporaryFile(dir=home.var())  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            with suppress(OSError):  # On a full disk, closing fails as writing did.
                self._file.close()

    def write(self, block: bytes) -> None:
        self.size += len(block)
        check_size(self._subject, self.size, self._settings)
        with self._explaining():
            self._file.write(block)

    def finish(self) -> BinaryIO:
        """The file at its start, for the caller to close."""
        with self._explaining():
            self._file.flush()
            self._file.seek(0)
        return self._file

    def _explaining(self) -> AbstractContextManager[None]:
        return _explaining_room(self._subject, self._home)


@contextmanager
def _explaining_room(subject: str, home: Home) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot keep a working copy of {subject} in {home.var_path}: {error.strerror}."
        if isinstance(error, PermissionError):
            raise FtranError(Code.SETUP_FAULT, message, "Let ftran's user write there.") from None
        raise FtranError(
            Code.INTERRUPTED, message, "Free some space on that disk, then run the same command again."
        ) from None


def check_size(subject: str, size: int, settings: Settings) -> None:
    if size > settings.max_file_bytes:
        raise FtranError(
            Code.TOO_LARGE,
            f"{subject} is over the limit of {settings.max_file_bytes:,} bytes.",
            "Ask the sender to split it, or raise max_file_bytes and drop it again.",
        )


class State(StrEnum):
    """How far the read got, and then what had become of the file in its folder."""

    PART = "part"
    WHOLE = "whole"
    STAYED = "stayed"
    CONSUMED = "consumed"
    REPLACED = "replaced"
    BROKEN = "broken"
    """Only a part was read, and the file has gone."""


@dataclass(frozen=True)
class Download:
    """All that is known of it is in its path, so that one rename changes that."""

    directory: str
    """Named as the file is."""
    nanoseconds: str
    process: str
    stamp: str
    sha256: str
    state: str

    @property
    def path(self) -> str:
        return f"{self.directory}/{self.nanoseconds},{self.process},{self.stamp},{self.sha256},{self.state}"

    @property
    def name(self) -> str:
        return os.path.basename(self.directory)

    @property
    def entry(self) -> Entry:
        return Entry(self.name, stamped_size(self.stamp), self.stamp, mode=stat.S_IFREG)

    def blocks(self) -> Generator[bytes, None, None]:
        with self.open() as file:
            yield from iter(lambda: file.read(2**20), b"")

    def open(self) -> BinaryIO:
        with suppress(FileNotFoundError):
            return open(self.path, "rb")
        # Another run that reads the file anew puts its own copy in this one's place.
        for name in _names_in(self.directory):
            if self.sha256 and f",{self.sha256}," in name:
                with suppress(FileNotFoundError):
                    return open(f"{self.directory}/{name}", "rb")
        message = f"Another run has just finished with {self.name}."
        raise FtranError(Code.INTERRUPTED, message, "Run the same command again.")

    def becomes(self, state: State, sha256: str = "") -> "Download":
        changed = replace(self, state=state, sha256=sha256 or self.sha256)
        os.rename(self.path, changed.path)
        return changed

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path)
        with suppress(OSError):
            os.rmdir(self.directory)


class Downloads:
    """The copies of one folder's dropped files, from the first read until the archive has them.

    A mailbox hands a file out once. So nothing but `fetch` reads a new file, and a file that the read
    consumed goes on being listed, from its copy.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._home = folder.location.home
        key = hashlib.sha256(os.fsencode(str(folder))).hexdigest()[:16]
        self._root = f"{self._home.var_path}/downloads/{key}"

    def listing(self) -> list[Entry]:
        """Everything in the folder, by name. A consumed file hides a later one of its name."""
        found = {entry.name: entry for entry in self.folder.listing()}
        found |= {one.name: one.entry for one in self.all()[::-1] if one.state == State.CONSUMED}
        return sorted(found.values(), key=lambda entry: entry.name)

    def entries(self) -> list[Entry]:
        return [entry for entry in self.listing() if stat.S_ISREG(entry.mode)]

    def stat(self, name: str) -> Entry | None:
        found = self.folder.stat(name)
        return one.entry if (one := self.consumed(name)) else found

    def consumed(self, name: str) -> Download | None:
        return next((one for one in self.of(name) if one.state == State.CONSUMED), None)

    def all(self) -> list[Download]:
        return [one for name in _names_in(self._root) for one in self.of(name)]

    def of(self, name: str) -> list[Download]:
        """Oldest first, without any that another run is reading just now."""
        directory = f"{self._root}/{name}"
        found = (Download(directory, *own.split(",")) for own in _names_in(directory) if own.count(",") == 4)
        return [one for one in map(self._concluded, found) if one]

    def fetch(self, entry: Entry, settings: Settings, *, just_seen: bool = False) -> Download:
        """Reads the file only if no copy is known to have its present bytes."""
        if entry.size is not None:
            check_size(f"{entry.name} ({entry.size:,} bytes)", entry.size, settings)
        earlier = self.of(entry.name)
        # Of those that seemed to stay, only the last can be what the folder has now.
        known = [one for one in earlier if one.state == State.CONSUMED] + earlier[-1:]
        current = next((one for one in known if self._is_current(one, entry)), None)
        return current or self.fetch_anew(entry, settings, just_seen=just_seen)

    def fetch_anew(self, entry: Entry, settings: Settings, *, just_seen: bool = False) -> Download:
        """A mailbox may have put a second file of its name in its place, so only a repeat is discarded."""
        earlier = self.of(entry.name)
        download = self._read(entry, settings, just_seen)
        for one in earlier:
            if one.state in (State.STAYED, State.REPLACED) and _begins(download, one):
                one.discard()
        return download

    def discard(self, name: str, sha256: str | None = None) -> None:
        """Those with that hash, or else those that the folder still had after they were read."""
        for one in self.of(name):
            if one.sha256 == sha256 if sha256 else one.state == State.STAYED:
                one.discard()

    def _is_current(self, download: Download, entry: Entry) -> bool:
        if download.stamp != entry.stamp:
            return False
        # The copy of a local file is not synced, so a power cut may have spoilt an earlier run's.
        is_sound = self.folder.storage.remote or download.process == _PROCESS
        return download.state == State.CONSUMED or (
            download.state == State.STAYED and is_sound and not entry.is_vague
        )

    def _read(self, entry: Entry, settings: Settings, just_seen: bool) -> Download:
        download = Download(
            f"{self._root}/{entry.name}", str(time.time_ns()), _PROCESS, entry.stamp, "", State.PART
        )
        digest = hashlib.sha256()
        with _explaining_room(entry.name, self._home):
            file = self._create(download)
        try:
            with (
                Scratch(entry.name, settings, self._home, file) as scratch,
                closing(self.folder.blocks(entry.name, just_seen=just_seen)) as blocks,
                Beside() as hasher,
            ):
                for block in iter(blocks.__next__, b""):
                    if len(block) < _WORTH_A_THREAD_BYTES:
                        digest.update(block)
                        scratch.write(block)
                    else:
                        hashing = hasher.submit(digest.update, block)
                        scratch.write(block)
                        hashing.result()
                scratch.finish()
                # More is no fault: some servers give 0 for a size that they do not know.
                if scratch.size < (entry.size or 0):
                    raise self._other_size(entry, scratch.size)
                download = self._keep(download, file, digest.hexdigest())
                with suppress(
                    FtranError
                ):  # Only now is the file closed. The copy is whole, however that goes.
                    next(blocks, None)
                concluded = self._conclude(download)
        except FtranError:
            with suppress(FtranError):
                self._concluded(download)
            raise
        file.close()
        if concluded is None or concluded.state == State.REPLACED:
            raise self._changed(entry)
        return concluded

    def _create(self, download: Download) -> BinaryIO:
        if self._root not in _SYNCED_ROOTS or not os.path.isdir(self._root):
            self._make_root()
        self._home.make_private(Path(download.directory))
        # Locked before it has its name, so that no other run takes it for what a kill left.
        unlisted = f"{download.directory}/.{download.nanoseconds}-{download.process}"
        file = open(unlisted, "xb")  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX)
        os.rename(unlisted, download.path)
        return file

    def _make_root(self) -> None:
        self._home.var()
        root = Path(self._root)
        for directory in (root.parent, root):
            self._home.make_private(directory)
            sync_folder(directory.parent)
        _SYNCED_ROOTS.add(self._root)

    def _keep(self, download: Download, file: BinaryIO, sha256: str) -> Download:
        if not self.folder.storage.remote:
            return download.becomes(State.WHOLE, sha256)
        with _explaining_room(download.name, self._home):
            os.fsync(file.fileno())
            whole = download.becomes(State.WHOLE, sha256)
            for directory in (whole.directory, self._root):
                sync_folder(directory)
        return whole

    def _concluded(self, download: Download) -> Download | None:
        """Finish what a kill or a lost link left open."""
        if download.state not in (State.PART, State.WHOLE):
            return download
        with suppress(FileNotFoundError, BlockingIOError), open(download.path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return self._conclude(download)
        return None

    def _conclude(self, download: Download) -> Download | None:
        now, is_whole = self.folder.stat(download.name), download.state == State.WHOLE
        if is_whole and now and now.stamp == download.stamp:
            return download.becomes(State.STAYED)
        if self.folder.storage.remote and is_whole:
            return download.becomes(State.REPLACED if now else State.CONSUMED)
        if self.folder.storage.remote and not now and os.path.getsize(download.path):
            return download.becomes(State.BROKEN)
        download.discard()
        return None

    def _other_size(self, entry: Entry, received: int) -> FtranError:
        if self.folder.stat(entry.name) != entry:
            return self._changed(entry)
        return FtranError(
            Code.INTERRUPTED,
            f"{self.folder}/{entry.name} is said to have {entry.size:,} bytes, but {received:,} came. "
            "Nothing of it was applied.",
            "Run the same command again. If this stays, ask whether the server converts the file as text.",
        )

    def _changed(self, entry: Entry) -> FtranError:
        return FtranError(
            Code.INTERRUPTED,
            f"{self.folder}/{entry.name} changed while it was read. Nothing of it was applied.",
            self.folder.hint_for_changing("Run the same command again when the sender has finished."),
        )


def _names_in(directory: str) -> list[str]:
    with suppress(FileNotFoundError):
        return sorted(os.listdir(directory))
    return []


def _begins(download: Download, start: Download) -> bool:
    with download.open() as file:
        return all(file.read(len(block)) == block for block in start.blocks())
