"""`record_id`: remembers each record's id, and finds the other records that have it.

The index says only where an id has been. What became of that record is read from its row each time, so a
retry, a correction or an undo has nothing to keep up to date.
"""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from ftran.batch.applying.other_files import typed_by
from ftran.batch.duplicates.hashing import SQL, Hasher, kept_records
from ftran.config.request_type import RequestType
from ftran.records import digests
from ftran.records.columns import RECORD_NO
from ftran.records.digests import ID
from ftran.store import details, files, frames, hash_blocks, hash_index, units
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.hash_index import HASH, TARGET

PURGED_FATE = "purged_fate"
_ENTRIES_AT_ONCE = 2**20


def take_in(connection: Connection, file: File, typed: RequestType) -> None:
    """Have the ids of this file and of the type's others at hand. `typed` is the present type, as planned."""
    ids_by = digests.basis(typed.id_fields)
    behind = files.where(connection, SQL["ids_not_indexed"], request_type=typed.code, ids_by=ids_by)
    for one in {other.file_id: other for other in (*behind, files.get(connection, file.file_id))}.values():
        with connection.transaction():
            if one.ids_by != ids_by:
                one = _hash_kept(connection, one, typed)
            if one.file_id != file.file_id:
                index(connection, one)


def _hash_kept(connection: Connection, file: File, typed: RequestType) -> File:
    hash_blocks.drop_ids(connection, file.file_id)
    request_type = typed_by(files.request_type(connection, file), typed)
    if {*typed.record_id} <= {field.name for field in request_type.fields}:
        id_fields = [request_type.field(name) for name in typed.record_id]
        hasher = Hasher(connection, file.file_id, request_type, id_fields, keeps_digests=False)
        for records, transform in kept_records(connection, file, request_type):
            hasher.add(records, transform)
        hasher.finish()
    return files.update(connection, file.file_id, ids_by=digests.basis(typed.id_fields), ids_indexed_by="")


def index(connection: Connection, file: File) -> None:
    """Let later files find its ids, unless they can already. Call it in a transaction, in the type's turn."""
    if file.ids_by is None or connection.execute(SQL["are_ids_indexed"], [file.file_id]).rowcount:
        return
    # A sender who repeats all of the year each day would otherwise make every id be found hundreds of times.
    skipped = details.numbers(connection, file.file_id, ["SKIPPED"]).cast(pl.Int32)
    entries: list[pl.DataFrame] = []
    for block_id, block in hash_blocks.ids(connection, file.file_id):
        if (rest := block.filter(~pl.col(RECORD_NO).is_in(skipped.implode()))).height < block.height:
            hash_blocks.set_ids(connection, block_id, rest)
        entries.append(
            rest.select(pl.col(ID).alias(HASH)).with_columns(pl.lit(block_id, pl.UInt32).alias(TARGET))
        )
        if sum(part.height for part in entries) >= _ENTRIES_AT_ONCE:
            hash_index.add(connection, f"id {file.request_type}", pl.concat(entries))
            entries = []
    if entries:
        hash_index.add(connection, f"id {file.request_type}", pl.concat(entries))
    files.update(connection, file.file_id, ids_indexed_by=file.ids_by)


def keep_through_purge(connection: Connection, file: File, *, posts: bool) -> None:
    """Its rows are about to go, and with them what tells a record that was not applied."""
    index(connection, file)
    for block_id, block in hash_blocks.ids(connection, file.file_id) if file.failed + file.skipped else ():
        span = {"first": block[RECORD_NO].min(), "last": block[RECORD_NO].max()}
        facts = {"file_id": file.file_id, "posts": posts, **span}
        others = frames.fetch(
            connection, SQL["not_applied"], facts, {RECORD_NO: pl.Int32, PURGED_FATE: pl.String}
        )
        if others.height:
            applied = block.join(others, RECORD_NO, how="anti")
            remembered = block.join(others.drop_nulls(), RECORD_NO)
            hash_blocks.set_ids(connection, block_id, pl.concat([applied, remembered], how="diagonal"))


def contested(connection: Connection, file: File, days: int | None) -> Iterator[pl.DataFrame]:
    """The records that share an id with one of its waiting records, and those waiting ones.

    They have the columns of their blocks, and `file_id`.
    """
    since = file.accepted_at - timedelta(days=days) if days else None
    is_all_in_rows = not units.of_file(connection, file.file_id)
    waiting = (
        details.numbers(connection, file.file_id, details.WAITING).cast(pl.Int32) if is_all_in_rows else None
    )
    for part in hash_blocks.parts(file.total):
        blocks = [
            block.filter(hash_blocks.within(ID, part))
            for _, block in hash_blocks.ids(connection, file.file_id)
        ]
        if not blocks:
            return
        own = pl.concat(blocks)
        if waiting is not None:
            asked = own.filter(pl.col(RECORD_NO).is_in(waiting.implode()))[ID]
            own = own.filter(pl.col(ID).is_in(asked.implode()))
        ids = own[ID].sort()
        met = [ids.filter(ids == ids.shift())]
        hits = hash_index.find(connection, f"id {file.request_type}", ids, since).partition_by(
            TARGET, as_dict=True
        )
        facts = {"blocks": [block_id for (block_id,) in hits], "file_id": file.file_id, "since": since}
        for block_id, file_id in connection.execute(SQL["id_blocks"], facts).fetchall() if hits else ():
            met.append(hits[block_id,][HASH])
            block = hash_blocks.id_block(connection, block_id)
            yield block.filter(pl.col(ID).is_in(met[-1].implode())).with_columns(file_id=file_id)
        if (shared := pl.concat(met)).len():
            yield own.filter(pl.col(ID).is_in(shared.implode())).with_columns(file_id=file.file_id)
