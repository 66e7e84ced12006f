"""Looks for a code in the files that the database keeps whole: refused uploads, and exports."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import IO, cast

from ftran.errors import FtranError
from ftran.features.exports import exported
from ftran.features.exports.exported import ExportFile
from ftran.features.uploads import originals
from ftran.store.database import Connection
from ftran.store.files import File

_BLOCK_BYTES = 2**20
_MOST_UNPACKED_BYTES = 2**31
_CHARSETS = ("utf-8", "utf-16-le", "utf-16-be", "cp1252", "cp037")
_ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_CLOSED = (_ZIP, _GZIP, b"\xd0\xcf\x11\xe0", b"-----BEGIN PGP")
"""The starts of one archive inside another, a workbook with a password, and a PGP message."""
_UNREADABLE = (FtranError, OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)


def may_be_in_upload(connection: Connection, file: File, codes: Collection[str]) -> bool:
    return file.encrypted or _may_be_in(originals.chunks(connection, file), codes)


def exports_with(connection: Connection, codes: Collection[str]) -> list[ExportFile]:
    """Only its recipient can read one that is encrypted, so that counts as not holding it."""
    kept = (one for one in exported.search(connection) if one.event_id and not one.encrypted)
    return [one for one in kept if _may_be_in(exported.chunks(connection, one), codes)]


def _may_be_in(chunks: Iterator[bytes], codes: Collection[str]) -> bool:
    """What cannot be searched may hold anything."""
    spelled = {code.encode(charset, "ignore") or code.encode() for code in codes for charset in _CHARSETS}
    sought, overlap = re.compile(b"|".join(map(re.escape, spelled))), max(map(len, spelled))
    try:
        for blocks in _parts(chunks):
            size, tail = 0, b""
            for block in blocks:
                if sought.search(tail + block) or (not size and block.startswith(_CLOSED)):
                    return True
                if (size := size + len(block)) > _MOST_UNPACKED_BYTES:
                    return True
                tail = block[-overlap:]
    except _UNREADABLE:
        return True
    return False


def _parts(chunks: Iterator[bytes]) -> Iterator[Iterable[bytes]]:
    """The file's blocks or, if it is packed, those of each file in it."""
    first = next(chunks, b"")
    if not first.startswith((_ZIP, _GZIP)):
        yield (block for some in ([first], chunks) for block in some)
        return
    packed = io.BytesIO(b"".join([first, *chunks]))
    if first.startswith(_GZIP):
        yield _blocks(cast(IO[bytes], gzip.GzipFile(fileobj=packed)))
    else:
        with zipfile.ZipFile(packed) as archive:
            yield from (_blocks(archive.open(member)) for member in archive.infolist())


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _BLOCK_BYTES), b"")
