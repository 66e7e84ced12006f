"""The tables record_digests and record_ids: hashes of a file's records, as blocks."""

from collections.abc import Iterator

import polars as pl

from ftran.store import frames
from ftran.store.database import Connection

_AT_ONCE = 2**21


def parts(records: int) -> Iterator[tuple[int, int]]:
    """Ranges of hashes, each with so few of that many records that memory stays flat."""
    count = records // _AT_ONCE + 1
    return ((part * 2**64 // count, (part + 1) * 2**64 // count - 1) for part in range(count))


def within(column: str, part: tuple[int, int]) -> pl.Expr:
    return pl.col(column).is_between(pl.lit(part[0], pl.UInt64), pl.lit(part[1], pl.UInt64))


def add_digests(
    connection: Connection, file_id: int, compared_by: str, block_no: int, block: pl.DataFrame
) -> None:
    statement = "INSERT INTO ftran.record_digests VALUES (%s, %s, %s, %b)"
    connection.execute(statement, [file_id, compared_by, block_no, frames.pack(block)])


def digests(connection: Connection, file_id: int, compared_by: str) -> Iterator[pl.DataFrame]:
    query = "SELECT block FROM ftran.record_digests WHERE file_id = %s AND compared_by = %s AND block_no = %s"
    block_no = 0
    while row := connection.execute(query, [file_id, compared_by, block_no], binary=True).fetchone():
        yield frames.unpack(row[0])
        block_no += 1


def bases(connection: Connection, file_id: int) -> list[str]:
    query = "SELECT compared_by FROM ftran.record_digests WHERE file_id = %s AND block_no = 0"
    return [basis for (basis,) in connection.execute(query, [file_id])]


def add_ids(connection: Connection, file_id: int, block: pl.DataFrame) -> None:
    statement = "INSERT INTO ftran.record_ids (file_id, block) VALUES (%s, %b)"
    connection.execute(statement, [file_id, frames.pack(block)])


def set_ids(connection: Connection, block_id: int, block: pl.DataFrame) -> None:
    statement = "UPDATE ftran.record_ids SET block = %b WHERE block_id = %s"
    connection.execute(statement, [frames.pack(block), block_id])


def ids(connection: Connection, file_id: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each with its block's id."""
    query = "SELECT block_id FROM ftran.record_ids WHERE file_id = %s ORDER BY block_id"
    for (block_id,) in connection.execute(query, [file_id]).fetchall():
        yield block_id, id_block(connection, block_id)


def id_block(connection: Connection, block_id: int) -> pl.DataFrame:
    query = "SELECT block FROM ftran.record_ids WHERE block_id = %s"
    return frames.unpack(connection.execute(query, [block_id], binary=True).fetchall()[0][0])


def drop_ids(connection: Connection, file_id: int) -> None:
    connection.execute("DELETE FROM ftran.record_ids WHERE file_id = %s", [file_id])
