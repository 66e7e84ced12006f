"""Opens a zip in bounded memory. zipfile reads the list of its files whole, however long that is."""

import zipfile
import zlib
from typing import Any, BinaryIO, cast

from ftran.errors import Code, FtranError

DAMAGE = (OSError, EOFError, ValueError, NotImplementedError, OverflowError, zlib.error, zipfile.BadZipFile)
"""What zipfile and gzip raise for a damaged archive."""

_MAX_LISTING_BYTES = 4 * 2**20


class _Bounded:
    """The stream, but it refuses a long read until the zip is open."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.is_open = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_LISTING_BYTES and not self.is_open:
            raise FtranError(
                Code.TOO_LARGE,
                f"The zip's list of its files is over the limit of {_MAX_LISTING_BYTES // 2**20} MB.",
                "Ask the sender for one workbook, or a zip of one file.",
            )
        return self._stream.read(size)


def open_zip(stream: BinaryIO) -> zipfile.ZipFile:
    bounded = _Bounded(stream)
    archive = zipfile.ZipFile(cast(BinaryIO, bounded))
    bounded.is_open = True
    return archive
