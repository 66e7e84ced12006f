"""From a path as the user writes it to a folder in a location, local, on SFTP or on S3."""

import errno
import fnmatch
import hashlib
import itertools
import math
import os
import posixpath
import stat
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Self

from ftran.config.home import Home
from ftran.config.toml import naming, nearest
from ftran.errors import NO_ROOM, Code, FtranError
from ftran.intake.locations.storage import Address, BucketStorage, Entry, LocalStorage, Storage, bucket_root

_DRAFT = ".ftran-{}.part"
_PROBE = ".ftran-check-{}"


@dataclass(frozen=True, eq=False)
class Location:
    name: str
    root: PurePosixPath
    """With no links in it."""
    storage: Storage
    home: Home
    read_only: bool


@dataclass(frozen=True)
class Folder:
    """Its files are its regular files: a link, a FIFO or a device is never listed or read."""

    location: Location
    path: PurePosixPath

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return "/".join((f"@{self.location.name}", *self.path.parts[len(self.location.root.parts) :]))

    @property
    def storage(self) -> Storage:
        return self.location.storage

    @property
    def is_in_bucket(self) -> bool:
        return isinstance(self.storage, BucketStorage)

    @property
    def address(self) -> str:
        """As its own server knows it."""
        return f"s3:/{self.path}" if self.is_in_bucket else str(self.path)

    def child(self, *names: str) -> "Folder":
        """With several names, each lies in the one before."""
        with self.explaining(Code.INVALID_PATH, "open"):
            path = self.storage.resolve(self.path.joinpath(*map(_as_name, names)))
        if not _is_within(path, self.location.root):
            raise _leaves_location("/".join((str(self), *names)), self.location.name, Code.INVALID_PATH)
        return Folder(self.location, path)

    def missing_child(self, name: str) -> "Folder | None":
        """As `child`, if nothing has that name. It is then no link, and need not be resolved."""
        child = Folder(self.location, self._path_of(name))
        return None if child.exists() else child

    def exists(self) -> bool:
        """Whether anything has its name."""
        with self.explaining(Code.INVALID_PATH, "open"):
            return self._look(self.path) is not None

    def is_folder(self) -> bool:
        with self.explaining(Code.INVALID_PATH, "open"):
            found = self._look(self.path)
        return found is not None and stat.S_ISDIR(found.mode)

    def require(self, code: Code, writable: bool = False) -> None:
        """Raise unless it is a folder that can be listed and, if asked, written to."""
        with self.explaining(code, "open"):
            found = self._look(self.path)
            # In a bucket, an empty folder and a missing one are the same.
            if found is None and not self.is_in_bucket:
                raise FtranError(
                    code, f"The folder {self} does not exist.", f"Check the path, or make {self.path}."
                )
            if found and not stat.S_ISDIR(found.mode):
                raise FtranError(code, f"{self} is not a folder.", "Give the folder's path alone.")
            self.storage.try_listing(self.path)
        if writable:
            self.require_not_read_only(code)
            with self.explaining(code, "write to"):
                self.storage.try_writing(self.path)

    def can_make(self, code: Code) -> None:
        """Raise unless folders can be made in it and files put in those, once it is made if need be."""
        self.require_not_read_only(code)
        with self.explaining(code, "write to"):
            missing = self._missing()
        probe = Folder(
            self.location, (missing[0].parent if missing else self.path) / _PROBE.format(os.getpid())
        )
        with self.explaining(code, "make a folder in"):
            self.storage.make_folder(probe.path)
        try:
            probe.can_put(code)
        finally:
            with suppress(OSError):
                self.storage.remove_folder(probe.path)

    def can_put(self, code: Code) -> None:
        name = _PROBE.format(os.getpid())
        with self.explaining(code, "write, rename and remove a file in"), self.draft(name, ()) as draft:
            self.storage.rename(self.path / draft, self.path / name, replace=False)
            self.storage.remove(self.path / name)

    def can_remove(self, code: Code) -> None:
        """Raise unless a file of ours can be made in it and removed: no other may be tried."""
        with self.explaining(code, "make and remove a file in"), self.draft(str(os.getpid()), ()) as draft:
            self.storage.remove(self.path / draft)

    def require_not_read_only(self, code: Code) -> None:
        if self.location.read_only:
            raise FtranError(
                code,
                f"ftran would have to write to {self}, but @{self.location.name} is read_only.",
                "Give a folder in another location for what ftran writes, such as @INSTALL_DIR/archive.",
            )

    def make(self, code: Code = Code.SETUP_FAULT) -> None:
        self.require_not_read_only(code)
        with self.explaining(code, "make"):
            for path in self._missing():
                try:
                    self.storage.make_folder(path)
                except OSError:
                    if self._look(path) is None:  # Otherwise another run has just made it.
                        raise

    def make_new(self) -> bool:
        """As `make`, for one that was just seen to be missing. True if it is sure to be ours, and empty."""
        self.require_not_read_only(Code.SETUP_FAULT)
        try:
            self.storage.make_folder(self.path)
        except OSError:
            self.make()
            return False
        return not self.is_in_bucket

    def listing(self) -> list[Entry]:
        """Everything in it, of any kind, by name."""
        with self.explaining(Code.INVALID_PATH, "list"):
            return sorted(self.storage.list(self.path), key=lambda entry: entry.name)

    def entries(self) -> list[Entry]:
        return [entry for entry in self.listing() if stat.S_ISREG(entry.mode)]

    def stat(self, name: str) -> Entry | None:
        with self.explaining(Code.SETUP_FAULT, f"look for {name} in"):
            entry = self._look(self._path_of(name), is_file=True)
        return entry if entry and stat.S_ISREG(entry.mode) else None

    def blocks(self, name: str, *, just_seen: bool = False) -> Generator[bytes, None, None]:
        """The last is empty, and comes while the file is still open."""
        with self.explaining(Code.SETUP_FAULT, f"read {name} in"):
            if just_seen or self.stat(name):
                with suppress(FileNotFoundError):
                    yield from self.storage.read(self._path_of(name))
                    return
        raise FtranError(
            Code.INTERRUPTED, f"{self}/{name} went away before it was read.", "Run the same command again."
        )

    def download(self, name: str, write: Callable[[bytes], object]) -> None:
        with closing(self.blocks(name)) as blocks:
            for block in blocks:
                write(block)

    def is_being_written(self, name: str) -> bool:
        return self.storage.is_being_written(self.path / name)

    def known_age(self, entry: Entry, *, awaits_checksum: bool) -> float:
        """For how many seconds its sender is known to have left it alone."""
        if self.is_in_bucket and not awaits_checksum:
            return math.inf
        return 0 if self.storage.remote else max(0, time.time() - entry.modified)

    def hint_for_changing(self, hint: str) -> str:
        """The hint for a file that does not hold still."""
        cure = f"If the server makes its times up, set trust_times = false for @{self.location.name}."
        return f"{hint} {cure}" if self.storage.remote and not self.is_in_bucket else hint

    def put(self, name: str, stream: IO[bytes], code: Code = Code.SETUP_FAULT) -> None:
        """Write a file, or replace it. No reader sees a part of it."""
        blocks = iter(lambda: stream.read(2**20), b"")
        with self.explaining(code, f"write {name} to"):
            self.write(name, blocks, replace=True)

    def write(
        self,
        name: str,
        blocks: Iterable[bytes],
        *,
        replace: bool,
        mode: int = 0o666,
        check_draft: Callable[[str], None] = lambda draft: None,
    ) -> None:
        """The file appears whole or not at all. A bucket needs no draft, and checks the bytes itself."""
        if isinstance(self.storage, BucketStorage):
            self.require_not_read_only(Code.SETUP_FAULT)
            self.storage.write(self._path_of(name), blocks, replace=replace)
            return
        with self.draft(name, blocks, mode) as draft:
            check_draft(draft)
            self.storage.rename(self.path / draft, self._path_of(name), replace=replace)

    @contextmanager
    def draft(self, name: str, blocks: Iterable[bytes], mode: int = 0o666) -> Iterator[str]:
        """Write a hidden file for the caller to rename to `name`, and remove it if that fails."""
        self.require_not_read_only(Code.SETUP_FAULT)
        # The same name each time, so that a repeat clears what a kill left.
        path = self.path / _DRAFT.format(hashlib.sha256(os.fsencode(name)).hexdigest()[:16])
        if self._look(path, is_file=True):
            self.storage.remove(path)
        try:
            self.storage.create(path, blocks, mode)
            yield path.name
        except Exception as error:
            link_lost = isinstance(error, FtranError) and error.code is Code.INTERRUPTED
            if not (link_lost and self.storage.remote):
                with suppress(OSError):
                    self.storage.remove(path)
            raise

    def discard_drafts(self) -> None:
        """Clear what kills left, in a folder that no other run writes to."""
        for entry in self.entries():
            if fnmatch.fnmatchcase(entry.name, _DRAFT.format("*")):
                with self.explaining(Code.SETUP_FAULT, "tidy"):
                    self.storage.remove(self.path / entry.name)

    @contextmanager
    def explaining(self, code: Code, action: str) -> Iterator[None]:
        """Turn the location's refusal into an error that says what was tried."""
        try:
            yield
        except OSError as error:
            hint = f"Check {self.path}: that it is a folder, ftran's rights there, and the free space."
            if self.is_in_bucket:
                hint = f"Check ftran's rights on {self.address}, and the location's region."
            elif error.errno in NO_ROOM:
                hint = f"Free some space on the disk of {self.path}."
            elif error.errno == errno.EROFS:
                hint = f"Mount the disk of {self.path} for writing."
            raise FtranError(code, f"Cannot {action} {self}: {error.strerror}.", hint) from None

    def _path_of(self, name: str) -> PurePosixPath:
        return self.path / _as_name(name)

    def _look(self, path: PurePosixPath, *, is_file: bool = False) -> Entry | None:
        try:
            if is_file and isinstance(self.storage, BucketStorage):
                return self.storage.stat_file(path)
            return self.storage.stat(path)
        except OSError as error:
            # OpenSSH reports a name that is too long as a bad message.
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EBADMSG):
                return None
            raise

    def _missing(self) -> list[PurePosixPath]:
        """The folders that must be made for this one to exist, outermost first."""
        missing: list[PurePosixPath] = []
        for path in () if self.is_in_bucket else itertools.chain([self.path], self.path.parents):
            if found := self._look(path):
                if not stat.S_ISDIR(found.mode):
                    raise OSError(errno.ENOTDIR, f"{path} is not a folder")
                break
            missing.insert(0, path)
        return missing


def _is_within(path: PurePosixPath, root: PurePosixPath) -> bool:
    """As `is_relative_to`, which makes new paths to find out."""
    return path.parts[: len(root.parts)] == root.parts


def _as_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise OSError(errno.EINVAL, f"{name!r} is not a file's name")
    return name


def var_folder(home: Home, *names: str) -> Folder:
    """It goes by @INSTALL_DIR/var, wherever FTRAN_VAR has put it."""
    storage = LocalStorage()
    var = storage.resolve(PurePosixPath(home.var_path))
    return Folder(Location("INSTALL_DIR/var", var, storage, home, read_only=False), var.joinpath(*names))


def _leaves_location(path: str, location: str, code: Code) -> FtranError:
    return FtranError(
        code,
        f"{path} leads out of the location @{location}.",
        "Give that folder a location of its own, under [locations] in ftran.toml.",
    )


class Locations:
    """A home's locations, for one thread. A server is connected to when a path first names it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._servers: dict[str, Location] = {}
        self._local_roots = {
            name: _normal(home.path / config.url)
            for name, config in home.locations.items()
            if "://" not in config.url
        }
        storage = LocalStorage()
        real = {name: storage.resolve(root) for name, root in self._local_roots.items()}
        # By the folder, since one that has two names goes by only one of them.
        read_only = {root for name, root in real.items() if home.locations[name].read_only}
        self._local = {
            name: Location(name, root, storage, home, root in read_only) for name, root in real.items()
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for location in self._servers.values():
            location.storage.close()

    def folder(self, path: str, code: Code = Code.INVALID_PATH) -> Folder:
        """The folder at "@NAME/a/b", or at a plain path inside a local location. It need not exist."""
        if not path.strip() or "\0" in path:
            raise FtranError(code, f"{path!r} is not a path.", "Give one such as @SHARED_DIR/in.")
        if not path.startswith("@"):
            return self._local_folder(path, _normal(self._home.path / path), code)
        name, _, rest = path[1:].partition("/")
        if name not in self._home.locations:
            known = [f"@{known}" for known in self._home.locations]
            raise FtranError(code, f"ftran.toml has no location @{name}.", nearest(f"@{name}", known))
        inside = _normal(rest.lstrip("/"))
        if ".." in inside.parts:
            raise _leaves_location(path, name, code)
        if self._home.moved_var and (name, *inside.parts[:1]) == ("INSTALL_DIR", "var"):
            return var_folder(self._home).child(*inside.parts[1:])
        if name in self._local:
            return self._local_folder(path, self._local_roots[name] / inside, code)
        try:
            location = self._server(name)
            real = location.storage.resolve(location.root / inside)
        except OSError as error:
            raise FtranError(
                code, f"Cannot open {path}: {error.strerror}.", "Check ftran's rights on the server."
            ) from None
        if not _is_within(real, location.root):
            raise _leaves_location(path, name, code)
        return Folder(location, real)

    def place(self, path: str) -> str:
        """The same text for a folder under any location's name. It connects to no server."""
        name, _, rest = path[1:].partition("/")
        if not path.startswith("@") or name in self._local or name not in self._home.locations:
            return str(self.folder(path, Code.INVALID_CONFIG).path)
        config = self._home.locations[name]
        with naming("ftran.toml"):
            if config.is_s3:
                root = bucket_root(name, config.url)
                return f"{(config.endpoint or 's3://').removesuffix('/')}{_normal(root / rest.lstrip('/'))}"
            address = Address.parse(name, config.url)
        # With the user, since most servers show each login a tree of its own.
        return f"{address.user}@{address.known_as}:{_normal(PurePosixPath(address.path, rest.lstrip('/')))}"

    def _local_folder(self, written: str, path: PurePosixPath, code: Code) -> Folder:
        real_roots = [(name, location.root) for name, location in self._local.items()]
        named = _innermost(path, [*self._local_roots.items(), *real_roots])
        if named is None:
            raise FtranError(
                code,
                f"{written} is in none of the home's locations.",
                "Use a path such as @SHARED_DIR/in, or add the folder under [locations] in ftran.toml.",
            )
        real = self._local[named].storage.resolve(path)
        if not _is_within(real, self._local[named].root):
            raise _leaves_location(written, named, code)
        # One folder gets one text, however it was reached: the text identifies a feed.
        return Folder(self._local[_innermost(real, real_roots) or named], real)

    def _server(self, name: str) -> Location:
        if name not in self._servers and self._home.locations[name].is_s3:
            self._servers[name] = _bucket(name, self._home)
        if name not in self._servers:
            from ftran.intake.locations.sftp import SftpStorage

            storage = SftpStorage(name, self._home)
            try:
                read_only = self._home.locations[name].read_only
                self._servers[name] = Location(name, storage.root(), storage, self._home, read_only)
            except BaseException:
                storage.close()
                raise
        return self._servers[name]


def _bucket(name: str, home: Home) -> Location:
    config = home.locations[name]
    with naming("ftran.toml"):
        root = bucket_root(name, config.url)
    try:
        from ftran.intake.locations.s3 import S3Storage
    except ModuleNotFoundError:
        message = f"@{name} is on S3, and ftran was installed without its client for that."
        hint = "Install the extra s3: in ftran's source folder, run `pip install '.[s3]'`."
        raise FtranError(Code.SETUP_FAULT, message, hint) from None
    return Location(name, root, S3Storage(name, root, home), home, config.read_only)


def _normal(path: object) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(str(path)))


def _innermost(path: PurePosixPath, roots: list[tuple[str, PurePosixPath]]) -> str | None:
    around = [
        (-len(root.parts), name == "INSTALL_DIR", name != "SHARED_DIR", name)
        for name, root in roots
        if _is_within(path, root)
    ]
    return min(around)[-1] if around else None
