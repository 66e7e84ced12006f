"""Writes a file that the user names."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.secrecy.columns import Secrecy
from ftran.store.database import Connection
from ftran.store.files import File


def require_unshared(path: Path, connection: Connection, home: Home, file: File) -> None:
    """Raises if a file's secret values would be written, as plain text, where others fetch or drop files."""
    if not (file.encrypted or Secrecy(connection, home).fields(file.request_type)):
        return
    folder = path.parent.resolve()
    written = [location.url for name, location in home.locations.items() if name != "INSTALL_DIR"]
    written += [feed.path.replace("@INSTALL_DIR", ".") for feed in home.feeds.values()]
    if any(folder.is_relative_to((home.path / one).resolve()) for one in written):
        why = "came encrypted" if file.encrypted else "has sensitive fields"
        raise FtranError(
            Code.INVALID_PATH,
            f"{file} {why}, and {folder} is a shared folder. Nothing was written.",
            "Give a path outside the home's locations, in a folder that only you can read.",
        )


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """Only its owner can read it, and no one sees a part of it."""
    if not path.parent.is_dir():
        raise FtranError(
            Code.INVALID_PATH, f"There is no folder {path.parent}.", "Give a path on this machine."
        )
    if path.exists() and (not path.is_file() or path.stat().st_size):
        raise FtranError(
            Code.INVALID_PATH, f"{path} exists.", "It may hold your fixes, so choose another name."
        )
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
