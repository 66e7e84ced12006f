"""A location on an SFTP server."""

import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

import paramiko

from ftran.config import toml
from ftran.config.home import Home
from ftran.errors import FtranError
from ftran.locations.address import Address
from ftran.locations.login import log_in
from ftran.locations.sftp_session import Session
from ftran.locations.storage import Entry, make_stamp

_IDLE_SECONDS = 1
_PROBE = ".ftran-probe"


class SftpStorage:
    remote = True

    def __init__(self, location: str, home: Home) -> None:
        with toml.naming("ftran.toml"):
            self._address = Address.parse(location, home.locations[location].url)
        self._home = home
        self._open: Session | None = None

    def root(self) -> PurePosixPath:
        return self.resolve(PurePosixPath(self._address.path))

    def resolve(self, path: PurePosixPath) -> PurePosixPath:
        try:
            return PurePosixPath(_text(self._session().real_path(_bytes(path))))
        except FileNotFoundError:
            if path == path.parent:
                raise
            return self.resolve(path.parent) / path.name

    def stat(self, path: PurePosixPath) -> Entry:
        return _entry(path.name, self._session().lstat(_bytes(path)))

    def list(self, folder: PurePosixPath) -> list[Entry]:
        found = self._session().names(_bytes(folder))
        return [_entry(_text(name), about) for name, about in found if name not in (b".", b"..")]

    def read(self, path: PurePosixPath, start: int) -> Generator[bytes, None, None]:
        return self._session().read_file(_bytes(path), start)

    def create(self, path: PurePosixPath, blocks: Iterable[bytes], mode: int) -> None:
        self._session().write_file(_bytes(path), blocks, mode)

    def rename(self, old: PurePosixPath, new: PurePosixPath, *, replace: bool) -> None:
        session = self._session()
        if replace:
            if session.try_extension("posix-rename@openssh.com", _bytes(old), _bytes(new)):
                return
            with suppress(FileNotFoundError):
                self.remove(new)
        session.rename(_bytes(old), _bytes(new))

    def remove(self, path: PurePosixPath) -> None:
        self._session().remove(_bytes(path))

    def make_folder(self, path: PurePosixPath) -> None:
        self._session().mkdir(_bytes(path))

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

    def _session(self) -> Session:
        """A live one. An idle one is tested first, since a rename that fails cannot just be repeated."""
        if self._open and not self._open.link.closed:
            idle = time.monotonic() - self._open.link.last_used > _IDLE_SECONDS
            if idle or self._open.sock.closed:
                with suppress(FtranError, OSError):
                    self._open.real_path(b".")
        if self._open is None or self._open.link.closed:
            self.close()
            self._open = log_in(self._address, self._home)
        return self._open


def _entry(name: str, about: paramiko.SFTPAttributes) -> Entry:
    size, modified = about.st_size or 0, about.st_mtime or 0
    return Entry(name, size, make_stamp(size, modified), modified, about.st_mode or 0)


def _bytes(path: PurePosixPath) -> bytes:
    return str(path).encode(errors="surrogateescape")


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")
