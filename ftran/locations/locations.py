"""From a path as the user writes it to a folder."""

import posixpath
from pathlib import PurePosixPath
from typing import Self

from ftran.config.home import Home
from ftran.config.toml import naming, nearest
from ftran.errors import Code, FtranError
from ftran.locations.address import Address
from ftran.locations.folder import Folder, Location, leaves_location
from ftran.locations.local import LocalStorage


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
            raise leaves_location(path, name, code)
        if name in self._local:
            return self._local_folder(path, self._local_roots[name] / inside, code)
        try:
            location = self._server(name)
            real = location.storage.resolve(location.root / inside)
        except OSError as error:
            raise FtranError(
                code, f"Cannot open {path}: {error.strerror}.", "Check ftran's rights on the server."
            ) from None
        if not real.is_relative_to(location.root):
            raise leaves_location(path, name, code)
        return Folder(location, real)

    def place(self, path: str) -> str:
        """The same text for a folder under any location's name. It connects to no server."""
        name, _, rest = path[1:].partition("/")
        if not path.startswith("@") or name in self._local or name not in self._home.locations:
            return str(self.folder(path, Code.INVALID_CONFIG).path)
        with naming("ftran.toml"):
            address = Address.parse(name, self._home.locations[name].url)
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
        if not real.is_relative_to(self._local[named].root):
            raise leaves_location(written, named, code)
        # One folder gets one text, however it was reached: the text identifies a feed.
        return Folder(self._local[_innermost(real, real_roots) or named], real)

    def _server(self, name: str) -> Location:
        if name not in self._servers:
            from ftran.locations.sftp import SftpStorage

            storage = SftpStorage(name, self._home)
            try:
                read_only = self._home.locations[name].read_only
                self._servers[name] = Location(name, storage.root(), storage, self._home, read_only)
            except BaseException:
                storage.close()
                raise
        return self._servers[name]


def _normal(path: object) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(str(path)))


def _innermost(path: PurePosixPath, roots: list[tuple[str, PurePosixPath]]) -> str | None:
    around = [
        (-len(root.parts), name == "INSTALL_DIR", name != "SHARED_DIR", name)
        for name, root in roots
        if path.is_relative_to(root)
    ]
    return min(around)[-1] if around else None
