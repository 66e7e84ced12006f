"""What a kind of location must be able to do, a local one, and the addresses of the others.

`Folder` builds everything else on `Storage`.
"""

import errno
import fcntl
import getpass
import itertools
import os
import re
import signal
import stat
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePath, PurePosixPath
from typing import BinaryIO, Protocol
from urllib.parse import unquote, urlsplit

from ftran.config.home import Home
from ftran.config.toml import Mistake, naming

_UNKNOWN = "-"

_BLOCK_BYTES = 2**20

_URL_HINT = "Write it as sftp://user@host:22/folder or s3://bucket/prefix, or give a local folder."


@dataclass(frozen=True)
class Entry:
    name: str
    size: int | None
    """A server need not tell."""
    stamp: str
    """Changes when the file does, as far as the location can tell."""
    modified: float = field(default=0, compare=False)
    """By the location's clock."""
    mode: int = field(default=0, compare=False)
    etag: str = field(default="", compare=False)
    """In a bucket, what a request names so that it affects no later file."""

    @property
    def is_vague(self) -> bool:
        """Its stamp lacks the size or the time, so only its bytes can show that it is unchanged."""
        return _UNKNOWN in self.stamp.split(":")


def make_stamp(size: int | None, *marks: int | None) -> str:
    return ":".join(_UNKNOWN if mark is None else str(mark) for mark in (size, *marks))


def stamped_size(stamp: str) -> int | None:
    return _marks(stamp)[0]


def stamped_time(stamp: str) -> datetime:
    """When the file came: a server's modified time, or the local changed time, which no sender can set.

    1970 where the server does not tell.
    """
    marks = [mark or 0 for mark in _marks(stamp)]
    return datetime.fromtimestamp(marks[1] if len(marks) == 2 else marks[2] / 1e9, UTC)


def _marks(stamp: str) -> list[int | None]:
    return [None if mark == _UNKNOWN else int(mark) for mark in stamp.split(":")]


class ReplacedError(Exception):
    """The name no longer has the file that was seen."""


class Storage(Protocol):
    """Paths are absolute. A call that is refused raises OSError; a lost link raises FtranError."""

    remote: bool
    """Its times are whole seconds, from another clock than ours, and reading a file may consume it."""

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        """The path with no links in it. It need not exist."""

    def stat(self, path: PurePosixPath) -> Entry:
        """Of the name itself, never of what it links to."""

    def list(self, folder: PurePosixPath) -> list[Entry]:
        """Each as `stat` gives it."""

    def try_listing(self, folder: PurePosixPath) -> None:
        """Raise if `list` would. It takes no longer for a large folder."""

    def read(self, path: PurePosixPath) -> Generator[bytes, None, None]:
        """The last block is empty, and comes while the file is still open."""

    def is_being_written(self, path: PurePosixPath) -> bool:
        """Whether a writer is known to have it open."""

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        """Write a new file, through to the disk."""

    def rename(
        self, old: PurePosixPath, new: PurePosixPath, *, replace: bool, seen: Entry | None = None
    ) -> None:
        """Only a bucket can tell in the same step that the file is not as `seen`. It raises ReplacedError."""

    def remove(self, path: PurePosixPath, seen: Entry | None = None) -> None: ...

    def make_folder(self, path: PurePosixPath) -> None: ...

    def remove_folder(self, path: PurePosixPath) -> None: ...

    def try_writing(self, folder: PurePosixPath) -> None:
        """Raise if no file can be made in the folder. Leaves nothing in it."""

    def close(self) -> None: ...


class BucketStorage(ABC):
    """A `Storage` whose files appear whole and never grow, and whose folders are only part of their names.

    Its rename takes two steps, so a hidden name cannot show whether a file was delivered: use `stage`.
    """

    remote = True

    @abstractmethod
    def stat_file(self, path: PurePosixPath) -> Entry:
        """As `stat`, without the search for a folder of that name."""

    @abstractmethod
    def write(self, path: PurePosixPath, blocks: Iterable[bytes], *, replace: bool) -> None:
        """All of it, checked by the server, or nothing."""

    @abstractmethod
    def stage(self, path: PurePosixPath, blocks: Iterable[bytes]) -> str:
        """Upload a file that no listing shows yet. Returns the upload's id."""

    @abstractmethod
    def is_staged(self, path: PurePosixPath, upload: str) -> bool: ...

    @abstractmethod
    def publish(self, path: PurePosixPath, upload: str) -> None:
        """In one step, the file appears and is no longer staged. It never replaces another."""

    @abstractmethod
    def unstage(self, path: PurePosixPath, upload: str) -> None: ...

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        self.write(path, blocks, replace=False)

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        return path

    def is_being_written(self, path: PurePosixPath) -> bool:
        return False

    def make_folder(self, path: PurePosixPath) -> None:  # noqa: B027
        """Its first file makes it."""

    def remove_folder(self, path: PurePosixPath) -> None:  # noqa: B027
        """It goes with its last file."""


class LocalStorage:
    remote = False

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        real = os.path.realpath(path)
        return path if real == str(path) else PurePosixPath(real)

    def stat(self, path: PurePosixPath) -> Entry:
        return _local_entry(path.name, os.lstat(path))

    def list(self, folder: PurePosixPath) -> list[Entry]:
        entries = []
        with os.scandir(folder) as found:
            for one in found:
                with suppress(FileNotFoundError):
                    entries.append(_local_entry(one.name, one.stat(follow_symlinks=False)))
        return entries

    def try_listing(self, folder: PurePosixPath) -> None:
        with os.scandir(folder) as found, suppress(FileNotFoundError):
            for first in itertools.islice(found, 1):
                first.stat(follow_symlinks=False)

    def read(self, path: PurePosixPath) -> Generator[bytes, None, None]:
        with _open(path) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError(errno.EINVAL, "Not a regular file")
            while block := file.read(_BLOCK_BYTES):
                yield block
            yield b""

    def is_being_written(self, path: PurePosixPath) -> bool:
        if sys.platform != "linux":
            return False
        try:
            with _open(path) as file:
                # A writer that opened it now would have us sent SIGIO, which kills. SIGURG is ignored.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            # A lease is refused while there is a writer, but network file systems refuse it without one.
            return error.errno == errno.EAGAIN and _has_writer(path)
        return False

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())

    def rename(
        self, old: PurePosixPath, new: PurePosixPath, *, replace: bool, seen: Entry | None = None
    ) -> None:
        if not replace and os.path.lexists(new):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
        os.rename(old, new)
        for folder in dict.fromkeys((new.parent, old.parent)):
            sync_folder(folder)

    def remove(self, path: PurePosixPath, seen: Entry | None = None) -> None:
        os.unlink(path)
        sync_folder(path.parent)

    def make_folder(self, path: PurePosixPath) -> None:
        os.mkdir(path)
        sync_folder(path.parent)

    def remove_folder(self, path: PurePosixPath) -> None:
        os.rmdir(path)

    def try_writing(self, folder: PurePosixPath) -> None:
        tempfile.TemporaryFile(dir=str(folder)).close()

    def close(self) -> None:
        """There is no connection."""


def _local_entry(name: str, found: os.stat_result) -> Entry:
    # A sender can set the modified time back, but not the changed time.
    stamp = make_stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
    return Entry(name, found.st_size, stamp, found.st_mtime, found.st_mode)


def _open(path: PurePosixPath) -> BinaryIO:
    # The name may have become a link or a FIFO since it was listed.
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0)


def _has_writer(path: PurePosixPath) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    if link.readlink() == Path(path) and link.lstat().st_mode & stat.S_IWUSR:
                        return True
    return False


def sync_folder(folder: PurePath | str) -> None:
    """Make a change of names outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def bucket_root(location: str, url: str) -> PurePosixPath:
    """/bucket/prefix. As in AWS's own tools, the prefix is taken as it is written."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    names = prefix.removesuffix("/").split("/") if prefix else []
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", bucket, re.ASCII) or {"", ".", ".."} & {*names}:
        raise Mistake(
            f"locations.{location}.url is not a bucket and a prefix.",
            "Write it as s3://bucket/prefix. A server other than AWS goes in endpoint.",
        )
    return PurePosixPath("/", bucket, *names)


@dataclass(frozen=True)
class Address:
    """The parts of an SFTP location's URL."""

    location: str
    user: str
    host: str
    port: int
    path: str
    """Absolute, or from the folder that the login starts in."""

    @classmethod
    def parse(cls, location: str, url: str) -> "Address":
        # No message quotes the URL: it may hold a password.
        key = f"locations.{location}.url"
        try:
            parts = urlsplit(url, allow_fragments=False)
            port = parts.port or 22
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise Mistake(f"{key} has no valid host and port.", _URL_HINT) from None
        if parts.password is not None:
            raise Mistake(f"{key} holds a password.", "Put it in a file, and name that in password_file.")
        if parts.scheme != "sftp" or not parts.hostname or parts.query:
            raise Mistake(f"{key} is not an SFTP or S3 address.", _URL_HINT)
        path = unquote(parts.path)
        if path in ("", "/~") or path.startswith("/~/"):
            path = f".{path[2:]}"
        try:
            user = unquote(parts.username or "") or getpass.getuser()
        except (KeyError, OSError):
            raise Mistake(f"{key} names no user, and ftran's own has no name.", _URL_HINT) from None
        return cls(location, user, parts.hostname, port, path)

    def __str__(self) -> str:
        return f"@{self.location} ({self.host}, port {self.port})"

    @property
    def known_as(self) -> str:
        """Its name in a known_hosts file."""
        return self.host if self.port == 22 else f"[{self.host}]:{self.port}"


def login_address(location: str, home: Home) -> Address:
    """Raises unless the location also has a way to log in."""
    config = home.locations[location]
    with naming("ftran.toml"):
        address = Address.parse(location, config.url)
        if not (config.key_file or config.key_env or config.password_file or config.password_env):
            hint = "Add key_file or password_file, or else key_env or password_env."
            raise Mistake(f"locations.{location} has no way to log in.", hint)
    return address
