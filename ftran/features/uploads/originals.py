"""The bytes of files that lie in no folder: until the archive has them, and an upload's for its download."""

import hashlib
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

from ftran.errors import Code, FtranError
from ftran.features.retention.purge import require_records
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "originals.sql")

_CHUNK_BYTES = 2**20


def keep(connection: Connection, file_id: int, stream: BinaryIO) -> None:
    """Call it in the transaction that makes the file's row."""
    stream.seek(0)
    for chunk_no, chunk in enumerate(iter(lambda: stream.read(_CHUNK_BYTES), b"")):
        connection.execute(_SQL["add_chunk"], {"file_id": file_id, "chunk_no": chunk_no, "chunk": chunk})


def read(connection: Connection, file: File) -> Iterator[bytes]:
    """The file as it was uploaded, a chunk at a time. Raises at once if it was not kept."""
    require_records(file)
    if file.erased_at:
        message = f"The original of {file} was removed, since it held an entity that was erased."
        raise FtranError(Code.PURGED, message, "Its other records are still kept.")
    if not (file.uploaded and file.sha256):
        where = f"It is at {file.archived_to}." if file.archived_to else "Ask its sender for it."
        raise FtranError(Code.NO_FILE, f"{file} is not kept: only uploads within the size limit are.", where)
    return chunks(connection, file)


def chunks(connection: Connection, file: File) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for chunk_no in count():
        place = {"file_id": file.file_id, "chunk_no": chunk_no}
        if not (row := connection.execute(_SQL["chunk"], place, binary=True).fetchone()):
            break
        digest.update(row[0])
        yield row[0]
    if digest.hexdigest() != file.sha256:
        raise FtranError(Code.PURGED, f"A part of {file} is gone.", "It may have been purged just now.")
