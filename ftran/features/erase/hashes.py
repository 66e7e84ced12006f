"""Seals every stored hash that could confirm a guess at an erased record.

Those are the hashes of the files that held the entity, and of the files whose records are not kept, since
nothing shows what they held. Runs open them again, and so still know a record that is sent once more.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from ftran.store import files, queries, seals
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.seals import ErasureKey

_SQL = queries.load(__package__, "hashes.sql")

_AMONG = "file_id = ANY(%(ids)s::bigint[])"
_BLOCKS_AT_ONCE, _ROWS_AT_ONCE = 16, 2000


def seal(connection: Connection, key: ErasureKey, holding: Collection[int]) -> None:
    """Call it in a transaction, under every type lock."""
    connection.execute(_SQL["note_key"], [key.id])
    ids = [file_id for (file_id,) in connection.execute(_SQL["note_sealed"], [list(holding)])]
    facts = {"ids": ids, "mark": seals.MARK}
    rewrite = partial(_rewrite, connection, facts)
    _of_files(connection, key, ids, "true")
    # A run mixes many files' hashes, and a sample does not say whose each is.
    rewrite("hash_page", {"lows": "bytea", "rest": "bytea"}, _SQL["of_plain_runs"], key.seal)
    rewrite("hash_run", {"bounds": "bytea"}, _SQL["of_plain_runs"], key.seal)
    for table, column, which in (
        ("erased_digest", "digest", "true"),
        ("record_retry", "post_key", "true"),
        ("export_file", "sha256", _SQL["without_bytes"]),
    ):
        rewrite(table, {column: "text"}, f"NOT starts_with({column}, %(mark)s) AND {which}", key.seal_text)
    hashes = dict.fromkeys(("key_hash", "content_hash"), "uuid")
    rewrite("ingest_key", hashes, _SQL["plain_keys"], lambda one: key.keyed(one.hex), "is_sealed = true")
    for event_id, sha256 in connection.execute(_SQL["receipts"], facts).fetchall():
        connection.execute(_SQL["set_receipt"], [sha256, key.seal_text(sha256), event_id])
    connection.execute(_SQL["drop_repeats"], [list(holding)])


def seal_anew(connection: Connection, file: File) -> None:
    """For a file whose records have been hashed since it was sealed."""
    if file.sealed_at and (key := seals.key_of(connection)):
        _of_files(connection, key, [file.file_id], _AMONG)


def _of_files(connection: Connection, key: ErasureKey, ids: list[int], with_blocks: str) -> None:
    rewrite = partial(_rewrite, connection, {"ids": ids, "mark": seals.MARK})
    rewrite("file_request", dict.fromkeys(files.SEALED_COLUMNS, "text"), _AMONG, key.seal_text)
    for table in ("record_digests", "record_ids"):
        rewrite(table, {"block": "bytea"}, f"{with_blocks} AND {_SQL['plain_blocks']}", key.seal)


def quoted(connection: Connection) -> set[str]:
    """The checksums in the messages about files that failed theirs."""
    return {digits for (digits,) in connection.execute(_SQL["quoted"])}


def _rewrite(
    connection: Connection,
    facts: Mapping[str, object],
    table: str,
    columns: dict[str, str],
    which: str,
    change: Callable[[Any], Any],
    *also: str,
) -> None:
    """`columns` has each one's type."""
    names = ", ".join(columns)
    changes = ", ".join([*(f"{name} = %s::{kind}" for name, kind in columns.items()), *also])
    with connection.cursor("ftran_hashes", binary=True) as cursor:
        cursor.execute(
            f"SELECT {names}, ctid::text FROM ftran.{table} WHERE {which} FOR NO KEY UPDATE", facts
        )
        while rows := cursor.fetchmany(_BLOCKS_AT_ONCE if "block" in columns else _ROWS_AT_ONCE):
            connection.cursor().executemany(
                f"UPDATE ftran.{table} SET {changes} WHERE ctid = %s::tid",
                [[*(one and change(one) for one in values), place] for *values, place in rows],
            )
