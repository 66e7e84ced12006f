"""Where records' hashes are kept: in blocks for each file, and in a lasting index for each request type.

The blocks are the tables record_digests and record_ids. The index leads from 64-bit hashes to small numbers,
and is kept as sorted runs. A search reads four bytes for each entry of the pages that its hashes fall in, and
the rest only of a hit. What an erasure has sealed stays so, and is opened as it is read.
"""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import accumulate

import polars as pl

from ftran.read_ahead import read_ahead
from ftran.store import frames, queries, seals
from ftran.store.database import Connection

_AT_ONCE = 2**21

_SQL = queries.load(__package__, "hash_index.sql")

HASH, TARGET = "hash", "target"
_SCHEMA = pl.Schema({HASH: pl.UInt64, TARGET: pl.UInt32})

_PAGE = 1_900  # Their low halves fill one of PostgreSQL's pages.
_PAGES_AT_ONCE = 512
_LARGE_RUN = 2**19  # It is never merged again, so no file pays for the years before it.
_HALF = 2**32


def hash_ranges(records: int) -> Iterator[tuple[int, int]]:
    """Ranges of hashes, each with so few of that many records that memory stays flat."""
    count = records // _AT_ONCE + 1
    return ((part * 2**64 // count, (part + 1) * 2**64 // count - 1) for part in range(count))


def in_range(column: str, part: tuple[int, int]) -> pl.Expr:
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
        yield frames.unpack(seals.opened(connection, row[0]))
        block_no += 1


def bases(connection: Connection, file_id: int) -> list[str]:
    query = "SELECT compared_by FROM ftran.record_digests WHERE file_id = %s AND block_no = 0"
    return [basis for (basis,) in connection.execute(query, [file_id])]


def add_ids(connection: Connection, file_id: int, block: pl.DataFrame) -> None:
    statement = "INSERT INTO ftran.record_ids (file_id, block) VALUES (%s, %b)"
    connection.execute(statement, [file_id, frames.pack(block)])


def set_ids(connection: Connection, block_id: int, block: pl.DataFrame, *, seal: bool) -> None:
    statement = "UPDATE ftran.record_ids SET block = %b WHERE block_id = %s"
    connection.execute(
        statement, [seals.sealed(connection, bytes(frames.pack(block)), only_if=seal), block_id]
    )


def ids(connection: Connection, file_id: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """Each with its block's id."""
    query = "SELECT block_id FROM ftran.record_ids WHERE file_id = %s ORDER BY block_id"
    for (block_id,) in connection.execute(query, [file_id]).fetchall():
        yield block_id, id_block(connection, block_id)


def id_block(connection: Connection, block_id: int) -> pl.DataFrame:
    query = "SELECT block FROM ftran.record_ids WHERE block_id = %s"
    ((block,),) = connection.execute(query, [block_id], binary=True).fetchall()
    return frames.unpack(seals.opened(connection, block))


def drop_ids(connection: Connection, file_id: int) -> None:
    connection.execute("DELETE FROM ftran.record_ids WHERE file_id = %s", [file_id])


# The index. Write to it under the type lock.


def add(connection: Connection, scope: str, entries: pl.DataFrame, *, seal: bool = False) -> None:
    """Call it in a transaction."""
    if entries.is_empty():
        return
    parts, size = [entries.select(HASH, TARGET).cast(_SCHEMA)], entries.height
    small = connection.execute(_SQL["small_runs"], {"scope": scope, "large": _LARGE_RUN}).fetchall()
    for run_id, run_size in small:
        if run_size > 2 * size or size >= _LARGE_RUN:
            break
        pages = connection.execute(_SQL["take_run"], [run_id], binary=True).fetchall()
        seal = seal or seals.is_sealed(pages[0][0])
        parts.append(_entries(_opened(connection, pages)))
        size += run_size
    run = pl.concat(parts).sort(HASH)
    hashes = run[HASH]
    edges = [edge for first in range(0, size, _PAGE) for edge in (first, min(first + _PAGE, size) - 1)]
    stored = key.seal if seal and (key := seals.key_of(connection)) else bytes
    bounds = stored(frames.as_bytes(hashes.gather(edges)))
    ((run_id,),) = connection.execute(_SQL["add_run"], [scope, size, bounds])
    lows, rest = (
        frames.as_bytes(_low(hashes)),
        frames.as_bytes(hashes // _HALF * _HALF + run[TARGET].cast(pl.UInt64)),
    )
    with connection.cursor().copy(_SQL["add_pages"]) as copy:
        copy.set_types(["int8", "int4", "bytea", "bytea"])
        for page_no, first in enumerate(range(0, size, _PAGE)):
            end = first + _PAGE
            copy.write_row(
                (run_id, page_no, stored(lows[4 * first : 4 * end]), stored(rest[8 * first : 8 * end]))
            )


def find(
    connection: Connection, scope: str, hashes: pl.Series, since: datetime | None = None
) -> pl.DataFrame:
    """The entries that have one of the hashes. Those added before `since` may be left out."""
    runs = connection.execute(_SQL["runs"], {"scope": scope, "since": since}, binary=True).fetchall()
    if not runs or hashes.is_empty():
        return pl.DataFrame(schema=_SCHEMA)
    wanted = hashes.alias(HASH).sort().unique(maintain_order=True)
    pages = _pages([(run_id, seals.opened(connection, bounds)) for run_id, bounds in runs])
    pages = pages.with_columns(
        start=wanted.search_sorted(pages["first"], "left"), end=wanted.search_sorted(pages["last"], "right")
    )
    pages = pages.filter(pl.col("end") > pl.col("start")).sort("first")
    lows = _low(wanted)
    with closing(read_ahead(_read(connection, "lows", pages))) as batches:
        likely = pl.concat([pages.clear(), *(_likely(some, rows, lows) for some, rows in batches)])
    found = (
        _entries(rows).filter(pl.col(HASH).is_in(_within(some, wanted).implode()))
        for some, rows in _read(connection, "lows, rest", likely)
    )
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *found])


def _pages(runs: list[tuple[int, bytes]]) -> pl.DataFrame:
    edges = frames.from_bytes(b"".join(bounds for _, bounds in runs), pl.UInt64)
    counts = pl.DataFrame(
        [(run_id, len(bounds) // 16) for run_id, bounds in runs], ["run_id", "n"], orient="row"
    )
    pages = counts.select("run_id", page_no=pl.int_ranges("n")).explode("page_no")
    return pages.with_columns(first=edges.gather_every(2), last=edges.gather_every(2, 1))


def _read(
    connection: Connection, columns: str, pages: pl.DataFrame
) -> Iterator[tuple[pl.DataFrame, list[tuple[bytes, ...]]]]:
    for some in pages.iter_slices(_PAGES_AT_ONCE):
        places = ["{" + ",".join(map(str, some[name].to_list())) + "}" for name in ("run_id", "page_no")]
        rows = connection.execute(_SQL["pages"].format(columns=columns), places, binary=True).fetchall()
        yield some, _opened(connection, rows)


def _opened(connection: Connection, rows: list[tuple[bytes, ...]]) -> list[tuple[bytes, ...]]:
    return [tuple(seals.opened(connection, part) for part in row) for row in rows]


def _within(pages: pl.DataFrame, wanted: pl.Series) -> pl.Series:
    return wanted[min(pages["start"].to_list()) : max(pages["end"].to_list())]


def _likely(pages: pl.DataFrame, rows: list[tuple[bytes, ...]], wanted: pl.Series) -> pl.DataFrame:
    """The pages that have the low half of a hash that falls in them."""
    lows = frames.from_bytes(b"".join(row[0] for row in rows), pl.UInt32)
    hits = lows.is_in(_within(pages, wanted).implode()).arg_true()
    ends = pl.Series(accumulate(len(row[0]) // 4 for row in rows), dtype=hits.dtype)
    places = ends.search_sorted(hits, "right").unique(maintain_order=True)
    # A hit may be the low half of a hash that falls in another of them.
    spans = zip(places, pages["start"][places], pages["end"][places], strict=True)
    confirmed = [
        place
        for place, start, end in spans
        if wanted[start:end].is_in(frames.from_bytes(rows[place][0], pl.UInt32).implode()).any()
    ]
    return pages[pl.Series(confirmed, dtype=pl.UInt32)]


def _entries(rows: list[tuple[bytes, ...]]) -> pl.DataFrame:
    lows = frames.from_bytes(b"".join(row[0] for row in rows), pl.UInt32)
    rest = frames.from_bytes(b"".join(row[1] for row in rows), pl.UInt64)
    return pl.DataFrame({HASH: rest // _HALF * _HALF + lows.cast(pl.UInt64), TARGET: _low(rest)})


def _low(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.UInt32, wrap_numerical=True)
