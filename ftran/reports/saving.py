"""Writes a file that the user names."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ftran.errors import Code, FtranError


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
