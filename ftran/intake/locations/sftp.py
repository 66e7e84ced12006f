"""A location on an SFTP server."""

import errno
import os
import stat
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

import paramiko

from ftran.config.home import Home
from ftran.errors import FtranError
from ftran.intake.locations.login import log_in
from ftran.intake.locations.sftp_session import Session
from ftran.intake.locations.storage import Entry, login_address, make_stamp

_IDLE_SECONDS = 1
_CHECKED_ENTRIES = 16
_PROBE = ".ftran-probe"


class SftpStorage:
    remote = True

    def __init__(self, location: str, home: Home) -> None:
        self._address = login_address(location, home)
        self._home, self._trusts_times = home, home.locations[location].trust_times
        self._open: Session | None = None

    def root(self) -> PurePosixPath:
        return self.resolve(PurePosixPath(self._address.path))

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        try:
            with self._telling_if_missing(path):
                real = _text(self._session().real_path(_bytes(path)))
                return path if real == str(path) else PurePosixPath(real)
        except FileNotFoundError:
            if path == path.parent:
                raise
            return self.resolve(path.parent) / path.name

    def stat(self, path: PurePosixPath) -> Entry:
        with self._telling_if_missing(path):
            return self._entry(path.parent, path.name, self._session().lstat(_bytes(path)))

    def list(self, folder: PurePosixPath) -> list[Entry]:
        listed = self._listed(folder)
        # A listing may round times, shift them or leave things out. It is believed if its newest are right.
        names = sorted(listed, key=lambda name: listed[name].st_mtime or 0, reverse=True)
        told = self._lstat_each(folder, names[:_CHECKED_ENTRIES])
        if any(self._facts(about) != self._facts(listed[name]) for name, about in told.items()):
            told |= self._lstat_each(folder, names[_CHECKED_ENTRIES:])
        return [self._entry(folder, name, about) for name, about in (listed | told).items()]

    def try_listing(self, folder: PurePosixPath) -> None:
        with self._telling_if_missing(folder):
            self._session().try_listing(_bytes(folder))

    def read(self, path: PurePosixPath) -> Generator[bytes, None, None]:
        with self._telling_if_missing(path):
            yield from self._session().read_file(_bytes(path))

    def is_being_written(self, path: PurePosixPath) -> bool:
        return False

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        self._session().write_file(_bytes(path), blocks, mode)

    def rename(
        self, old: PurePosixPath, new: PurePosixPath, *, replace: bool, seen: Entry | None = None
    ) -> None:
        session = self._session()
        if replace:
            if session.try_posix_rename(_bytes(old), _bytes(new)):
                return
            with suppress(FileNotFoundError):
                self.remove(new)
        session.rename(_bytes(old), _bytes(new))

    def remove(self, path: PurePosixPath, seen: Entry | None = None) -> None:
        with self._telling_if_missing(path):
            self._session().remove(_bytes(path))

    def make_folder(self, path: PurePosixPath) -> None:
        self._session().mkdir(_bytes(path))

    def remove_folder(self, path: PurePosixPath) -> None:
        self._session().rmdir(_bytes(path))

    def try_writing(self, folder: PurePosixPath) -> None:
        # Under one name, so that a repeat clears what a kill left. Runs may therefore meet here.
        for tries_left in reversed(range(5)):
            try:
                self.create(folder / _PROBE, (), 0o600)
                return
            except OSError:
                if not tries_left:
                    raise
            finally:
                with suppress(OSError):
                    self.remove(folder / _PROBE)

    def close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None

    def _listed(self, folder: PurePosixPath) -> dict[str, paramiko.SFTPAttributes]:
        with self._telling_if_missing(folder):
            found = self._session().names(_bytes(folder))
            return {_text(name): about for name, about in found if name not in (b".", b"..")}

    def _lstat_each(self, folder: PurePosixPath, names: Sequence[str]) -> dict[str, paramiko.SFTPAttributes]:
        told = self._session().lstat_each([_bytes(folder / name) for name in names])
        return {name: about for name, about in zip(names, told, strict=True) if about}

    def _entry(self, folder: PurePosixPath, name: str, about: paramiko.SFTPAttributes) -> Entry:
        size, modified, mode = self._facts(about)
        if not stat.S_IFMT(mode):
            mode |= self._kind_of(folder / name)
        return Entry(name, size, make_stamp(size, modified), modified or 0, mode)

    def _facts(self, about: paramiko.SFTPAttributes) -> tuple[int | None, int | None, int]:
        """A time of 0 is a server's way of not telling."""
        return about.st_size, (self._trusts_times and about.st_mtime) or None, about.st_mode or 0

    def _kind_of(self, path: PurePosixPath) -> int:
        """Found out without opening it as a file, which may consume it."""
        session = self._session()
        with suppress(OSError):
            if session.real_path(_bytes(path)) != _bytes(path):
                return stat.S_IFLNK
        return stat.S_IFDIR if session.opens_as_folder(_bytes(path)) else stat.S_IFREG

    @contextmanager
    def _telling_if_missing(self, path: PurePosixPath) -> Iterator[None]:
        """Some servers give a bare failure, or deny the right, where there is no such name."""
        try:
            yield
        except OSError as error:
            if error.errno in (errno.EIO, errno.EACCES) and path != path.parent and self._is_unlisted(path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT)) from None
            raise

    def _is_unlisted(self, path: PurePosixPath) -> bool:
        try:
            return path.name not in self._listed(path.parent)
        except OSError as error:
            return error.errno == errno.ENOENT

    def _session(self) -> Session:
        """A live one. An idle one is tested first, since a rename that fails cannot just be repeated."""
        if self._open and not self._open.link.closed:
            idle = time.monotonic() - self._open.link.last_used > _IDLE_SECONDS
            if idle or self._open.get_channel().closed:
                with suppress(FtranError, OSError):
                    self._open.real_path(b".")
        if self._open is None or self._open.link.closed:
            self.close()
            self._open = log_in(self._address, self._home)
        return self._open


def _bytes(path: PurePosixPath) -> bytes:
    return str(path).encode(errors="surrogateescape")


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
