"""Refused and rolled-back files. Each stays in view until another takes its place, or it is dismissed."""

import hashlib
import tempfile
from collections.abc import Collection
from contextlib import suppress
from typing import BinaryIO

import msgspec

from ftran.config.home import Home
from ftran.engine.accept import Origin, accept
from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.features.uploads import originals, uploads
from ftran.intake.arrival import Arrival
from ftran.store import files, queries, seals
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "refused.sql")


def outstanding(
    connection: Connection, home: Home, request_types: Collection[str] | None, file_id: int | None = None
) -> list[int]:
    """Of those types, or with None of all. The newest first."""
    named_once = []
    for code in home.request_type_codes():
        with suppress(FtranError):
            named_once += [code] if "name" in home.request_type(code).duplicate_file_by else []
    which = {
        "allowed": request_types,
        "file_id": file_id,
        "named_once": named_once,
        "posts": files.POSTS_FEED,
    }
    found = connection.execute(_SQL["outstanding"], which, prepare=False).fetchall()
    # An erasure seals a refused file's hash, and may leave that of the file which took its place.
    sealed = {one: seals.opened_text(connection, sha256, must=False) for one, sha256 in found if sha256}
    taken = (
        connection.execute(_SQL["taken_since"], [[*sealed], [*sealed.values()]]).fetchall() if sealed else []
    )
    return sorted({one for one, _ in found} - {one for (one,) in taken}, reverse=True)


def dismiss(connection: Connection, file_ids: list[int], actor: str) -> int:
    return connection.execute(_SQL["dismiss"], {"file_ids": file_ids, "actor": actor}).rowcount


def dismissed_by(connection: Connection, file: File) -> str | None:
    actor: str | None = connection.execute(_SQL["dismissed_by"], vars(file)).fetchall()[0][0]
    return actor


def copy_to_take_again(connection: Connection, file: File) -> File | None:
    """The file whose kept bytes are this one's, if it can be read again and has not been taken since.

    One whose checksum failed is not known to be what its sender sent.
    """
    is_refused = file.state == "FAILED" and file.layout is None and file.closed_at
    if not is_refused or file.error_code == Code.CHECKSUM_FAILED or file.corrects_file_id or file.grew_from:
        return None
    sha256s = seals.forms(seals.keyring_of(connection).all(), [file.sha256])
    return next(iter(files.where(connection, _SQL["kept_copy"], **vars(file), sha256s=sha256s)), None)


def take_again(engine: Engine, file_id: int, *, allow_duplicate: bool) -> File:
    """Read a refused file anew, as a new file in its line, under today's request type. Then have it go on.

    Call it under the type lock. Bytes that were taken after the refusal are not taken once more.
    """
    connection = engine.connection
    old = files.get(connection, file_id)
    if (kept := copy_to_take_again(connection, old)) is None:
        message = f"{old} was not refused whole, has been taken since, or is kept nowhere."
        raise FtranError(Code.WRONG_STATUS, message, "If it is still wanted, have it sent again.")
    options = Options(allow_duplicate=allow_duplicate, error_log_path=old.error_log_path)
    with tempfile.TemporaryFile(dir=engine.home.var()) as copy:
        _read(engine, kept, copy)
        if old.uploaded:
            new = uploads.upload(engine, copy, old.file_name, old.request_type, old.ticket, options=options)
        else:
            new = _accept_as_dropped(engine, old, Arrival.of_stream(old.file_name, copy), options)
    dismiss(connection, [file_id], engine.actor)
    return new


def _read(engine: Engine, kept: File, copy: BinaryIO) -> None:
    if kept.uploaded:
        copy.writelines(originals.read(engine.connection, kept))
        return
    place, _, name = str(kept.archived_to).rpartition("/")
    folder = engine.locations.folder(place)
    digest = hashlib.sha256()
    for block in folder.blocks(name) if folder.stat(name) else ():
        digest.update(block)
        copy.write(block)
    if digest.hexdigest() != kept.sha256:
        message = f"{kept.archived_to} is gone, or is no longer the file that was refused."
        raise FtranError(Code.NO_FILE, message, "Have it sent again.")


def _accept_as_dropped(engine: Engine, old: File, arrival: Arrival, options: Options) -> File:
    request_type = checked(engine.home.request_type(old.request_type), old.feed_values)
    # Its checksum held when it came, and these are the same bytes.
    settings = msgspec.structs.replace(
        engine.home.settings(request_type, old.feed_name), validate_checksum=False
    )

    def body(batch: Batch) -> None:
        origin = Origin(batch.batch_id, old.feed, old.feed_name, old.feed_values)
        accept(engine, arrival, request_type, settings, origin, options)

    batch = as_batch(
        engine, old.request_type, vars(options) | {"command": f"take file {old.file_id} again"}, body
    )
    for error in batch.errors:
        raise error
    return next(file for file in batch.files.values() if not file.member_of)
