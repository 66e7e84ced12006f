"""A location on this machine."""

import errno
import os
import stat
import tempfile
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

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

    def read(self, path: PurePosixPath, start: int) -> Generator[bytes, None, None]:
        # The name may have become a link or a FIFO since it was listed.
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError(errno.EINVAL, "Not a regular file")
            file.seek(start)
            while block := file.read(_BLOCK_BYTES):
                yield block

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
            _sync(folder)

    def remove(self, path: PurePosixPath) -> None:
        Path(path).unlink()
        _sync(path.parent)

    def make_folder(self, path: PurePosixPath) -> None:
        Path(path).mkdir()
        _sync(path.parent)

    def try_writing(self, folder: PurePosixPath) -> None:
        tempfile.TemporaryFile(dir=str(folder)).close()

    def close(self) -> None:
        """There is no connection."""


def _sync(folder: PurePosixPath) -> None:
    """Make a change of names outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)
