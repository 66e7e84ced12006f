"""Hashes the files from before there were digests, so that their records are known when they come again."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.engine.context import Engine
from ftran.engine.type_check import checked_for_all_feeds
from ftran.engine.type_lock import type_lock
from ftran.engine.work import typed_by
from ftran.errors import Code, FtranError
from ftran.features.duplicates import overlap, record_ids
from ftran.features.duplicates.files import SQL, Hasher, hash_stream, kept_records
from ftran.features.erase.hashes import seal_anew
from ftran.intake.arrival import Arrival, Write, fetch, settings_for_local_file, unwrap
from ftran.records import digests
from ftran.records.columns import FORMULAS
from ftran.records.values import FORMULA
from ftran.services.plan import Plan
from ftran.store import files
from ftran.store.files import File

log = logging.getLogger("ftran")

_MAY_PASS = (Code.INTERRUPTED, Code.LOGIN_REFUSED, Code.HOST_KEY_REFUSED)


def digest_older_files(engine: Engine, typed: RequestType, *, is_last_chance: bool = True) -> None:
    """`typed` is the request type of a plan. Only at its last chance is an archived copy done without."""
    connection = engine.connection
    for file in files.where(connection, SQL["undigested"], request_type=typed.code):
        if not file.purged_at:
            _digest_kept(engine, file, typed)
            continue
        try:
            with type_lock(connection, typed.code), connection.transaction():
                if not files.get(connection, file.file_id).compared_by:
                    _digest_archived(engine, file, typed)
        except FtranError as error:
            if error.code in _MAY_PASS:
                raise
            log.warning("%s was purged, and its archived copy cannot be read. %s", file, error.message)
            if is_last_chance:
                files.update(connection, file.file_id, sampled=0)


def digest_all_older_files(engine: Engine) -> None:
    """At an upgrade, so that no run has to. A broken request type is left for its own run to report."""
    connection, home = engine.connection, engine.home
    for (code,) in connection.execute(SQL["types_undigested"]).fetchall():
        with suppress(FtranError):
            plan = Plan.make(connection, checked_for_all_feeds(home, home.request_type(code)))
            digest_older_files(engine, plan.request_type, is_last_chance=False)


def _digest_kept(engine: Engine, file: File, typed: RequestType) -> None:
    connection = engine.connection
    request_type = typed_by(files.request_type(connection, file), typed)
    with connection.transaction():
        if not connection.execute(SQL["claim_undigested"], [file.file_id]).rowcount:
            return
        hasher, is_wrapped = Hasher(connection, file.file_id, request_type), False
        for records, transform in kept_records(connection, file, request_type):
            hasher.add(records, transform)
            is_wrapped |= any(
                any(row) for row in records.select(pl.col("^#[0-9]+$").str.contains(FORMULA).any()).rows()
            )
        _note_hashed(engine, file, hasher, is_wrapped=is_wrapped)


def _digest_archived(engine: Engine, file: File, typed: RequestType) -> None:
    """Nothing tells any more which of its records failed, so a file that repeats any of them is held."""
    connection = engine.connection
    own = typed_by(files.request_type(connection, file), typed)
    # Today's reads it as it will read a repeat: an `expr` of that time may expect the wrapper of ="007".
    is_alike = digests.basis(own.compared_fields) == digests.basis(typed.compared_fields)
    is_all_applied = file.processed == file.total and not file.undone_at
    with _archived(engine, file, own) as (stream, max_file_bytes):
        for version in (typed, own) if is_alike else (own,):
            id_fields = version.id_fields if is_all_applied and version is typed else []
            hasher = Hasher(connection, file.file_id, version, id_fields)
            try:
                with connection.transaction():
                    layout = hash_stream(
                        stream, file, version.for_file(file.file_name), hasher, max_file_bytes
                    )
                break
            except FtranError:
                if version is own:
                    raise
    file = _note_hashed(engine, file, hasher, is_wrapped=FORMULAS in layout.dialect)
    if id_fields:
        record_ids.index(connection, files.update(connection, file.file_id, ids_by=digests.basis(id_fields)))
    overlap.sample(connection, [file])
    connection.execute(SQL["drop_digests"], [file.file_id])


@contextmanager
def _archived(engine: Engine, file: File, request_type: RequestType) -> Iterator[tuple[BinaryIO, int]]:
    """Its plain bytes, and the most that it may unpack to."""
    if not file.archived_to:
        raise FtranError(Code.NO_FILE, "It was not archived.", "")
    place, _, name = file.archived_to.rpartition("/")
    folder = engine.locations.folder(place)

    def copy_to(write: Write) -> None:
        for block in folder.blocks(name) if folder.stat(name) else ():
            write(block)

    arrival = Arrival(name, None, copy_to)
    settings = settings_for_local_file(engine.home.settings(request_type, file.feed_name))
    # Its signer's key may have expired since, and the hash proves the bytes.
    settings = msgspec.structs.replace(settings, encryption=file.encrypted, signed_by=())
    with fetch(arrival, settings, engine.home) as copy:
        if copy.sha256 != file.sha256:
            raise FtranError(Code.NO_FILE, f"{file.archived_to} is gone, or has changed.", "")
        with unwrap(arrival, copy, request_type.for_file(name), settings, engine.home) as stream:
            yield stream, settings.max_file_bytes


def _note_hashed(engine: Engine, file: File, hasher: Hasher, *, is_wrapped: bool) -> File:
    if is_wrapped:
        engine.connection.execute(SQL["note_wrapped"], [file.file_id])
    hashes = {"records_sha256": hasher.finish(), "compared_by": hasher.compared_by}
    file = files.update(engine.connection, file.file_id, **hashes)
    seal_anew(engine.connection, file)
    return file
