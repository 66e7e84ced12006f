"""A location on this machine."""

import errno
import fcntl
import os
import signal
import stat
import sys
import tempfile
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import BinaryIO

from ftran.locations.storage import Entry, make_stamp

_BLOCK_BYTES = 2**20


class LocalStorage:
    remote = False

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        return PurePosixPath(os.path.realpath(path))

    def stat(self, path: PurePosixPath) -> Entry:
        found = os.lstat(path)
        # A sender can set the modified time back, but not the changed time.
        stamp = make_stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
        return Entry(path.name, found.st_size, stamp, found.st_mtime, found.st_mode)

    def list(self, folder: PurePosixPath) -> list[Entry]:
        entries = []
        for path in Path(folder).iterdir():
            with suppress(FileNotFoundError):
                entries.append(self.stat(folder / path.name))
        return entries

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

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        if not replace and os.path.lexists(new):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
        Path(old).rename(new)
        for folder in dict.fromkeys((new.parent, old.parent)):
            sync_folder(folder)

    def remove(self, path: PurePosixPath) -> None:
        Path(path).unlink()
        sync_folder(path.parent)

    def make_folder(self, path: PurePosixPath) -> None:
        Path(path).mkdir()
        sync_folder(path.parent)

    def remove_folder(self, path: PurePosixPath) -> None:
        Path(path).rmdir()

    def try_writing(self, folder: PurePosixPath) -> None:
        tempfile.TemporaryFile(dir=str(folder)).close()

    def close(self) -> None:
        """There is no connection."""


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


def sync_folder(folder: PurePath) -> None:
    """Make a change of names outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
