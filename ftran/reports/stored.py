"""Reads a file's records back in file order, a bounded frame at a time, from rows and from units."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

import polars as pl
from psycopg.pq import TransactionStatus

from ftran.records import request
from ftran.records.columns import RECORD_NO, RETRY_COUNT, STATUS, Layout
from ftran.records.failures import CAUSES_AT_ONCE
from ftran.store import details, units
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.units import Unit

_WINDOW_RECORDS = 50_000
_WINDOW_BYTES = 8 * 2**20


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """So that a record which a run moves from its unit to its row is seen once."""
    is_outermost = connection.info.transaction_status == TransactionStatus.IDLE
    with connection.transaction():
        if is_outermost:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def windows(file: File) -> Iterator[range]:
    size = max(1, min(_WINDOW_RECORDS, _WINDOW_BYTES * file.total // max(file.record_bytes, 1)))
    fields = len(Layout.stored(file.layout).places) if file.layout else 0
    if (file.failed + file.skipped) * fields > CAUSES_AT_ONCE:
        size = min(size, max(1, CAUSES_AT_ONCE // fields))
    return (range(first, min(first + size, file.total + 1)) for first in range(1, file.total + 1, size))


def in_rows(
    connection: Connection,
    file: File,
    statuses: Collection[str],
    *,
    remove: bool = False,
    near: pl.Series | None = None,
    containing: str | None = None,
    pace: Callable[[], None] = lambda: None,
) -> Iterator[pl.DataFrame]:
    """Only those with the sorted numbers `near`, or `containing` a text. `pace` comes before each read."""
    if "PROCESSED" in statuses:
        details.summarize(connection)
    layout = Layout.stored(file.layout)
    for window, inside in ((one, None) for one in windows(file)) if near is None else _around(file, near):
        pace()
        rows = details.read(
            connection, file.file_id, window, statuses, remove=remove, only=inside, containing=containing
        )
        if rows.height:
            yield request.decode(rows.sort("record_no"), layout)


def _around(file: File, near: pl.Series) -> Iterator[tuple[range, pl.Series]]:
    """The narrowest windows that hold the sorted numbers, each with its own."""
    size = len(next(windows(file), range(1)))
    while near.len():
        inside = near[: near.search_sorted(near[0] + size)]
        near = near[inside.len() :]
        yield range(inside[0], inside[-1] + 1), inside


def in_units(listed: list[Unit], fetch: Callable[[Unit], pl.DataFrame | None]) -> Iterator[pl.DataFrame]:
    """The lanes' units overlap, so each is held until the next one's first record."""
    ordered = sorted(listed, key=lambda unit: unit.first_record)
    held: list[pl.DataFrame] = []
    for unit, following in zip(ordered, [*ordered[1:], None], strict=False):
        if (block := fetch(unit)) is not None:
            held.append(request.restored(block))
        if held:
            records = pl.concat(held, how="diagonal").sort(RECORD_NO)
            ready = records[RECORD_NO].search_sorted(following.first_record) if following else records.height
            held = [records[ready:]]
            if ready:
                yield records[:ready]


def everywhere(
    connection: Connection,
    file: File,
    statuses: Collection[str],
    busy: Collection[int] = (),
    near: pl.Series | None = None,
    containing: str | None = None,
    pace: Callable[[], None] = lambda: None,
) -> Iterator[pl.DataFrame]:
    """Records as `request.decode` gives them. Those in a `busy` unit are INPROGRESS.

    `containing` only spares the reading of rows: the records in units all come.
    """

    def fetch(unit: Unit) -> pl.DataFrame | None:
        block = units.read(connection, unit)
        if block is None:
            return None
        if near is not None:
            block = block.filter(pl.col(RECORD_NO).is_in(near.implode()))
        before = pl.col(STATUS) if STATUS in block.columns else pl.lit("PENDING")
        return block.with_columns(
            (pl.lit("INPROGRESS") if unit.unit_no in busy else before).alias(STATUS),
            pl.col(RETRY_COUNT) if RETRY_COUNT in block.columns else pl.lit(0, pl.Int32).alias(RETRY_COUNT),
            *(pl.lit(None, pl.String).alias(name) for name in (*request.CAUSES, "ignored_by")),
            corrected_by=pl.lit(None, pl.Int64),
        ).filter(pl.col(STATUS).is_in(list(statuses)))

    listed = units.of_file(connection, file.file_id) if {*statuses} & {*details.WAITING} else []
    rows = in_rows(connection, file, statuses, near=near, containing=containing, pace=pace)
    return _merged(rows, in_units(listed, fetch))


def gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Where records are few and far between, most of the work on a frame is the same whatever its size."""
    held: list[pl.DataFrame] = []
    for frame in (frame for frame in frames if frame.height):
        held.append(frame)
        if sum(one.estimated_size() for one in held) >= _WINDOW_BYTES:
            yield pl.concat(held, how="diagonal_relaxed")
            held = []
    if held:
        yield pl.concat(held, how="diagonal_relaxed")


def _merged(left: Iterator[pl.DataFrame], right: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    one, other = next(left, None), next(right, None)
    while one is not None and other is not None:
        last = min(one[RECORD_NO][-1], other[RECORD_NO][-1])
        yield pl.concat([one, other], how="diagonal").filter(pl.col(RECORD_NO) <= last).sort(RECORD_NO)
        one, other = (frame.filter(pl.col(RECORD_NO) > last) for frame in (one, other))
        one = one if one.height else next(left, None)
        other = other if other.height else next(right, None)
    for frame, rest in ((one, left), (other, right)):
        if frame is not None:
            yield frame
            yield from rest
