"""Partitions a file's records into units and lanes. A key always falls in the same lane."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Self

import polars as pl

from ftran.engine.work import Work
from ftran.read_ahead import read_ahead
from ftran.records import request
from ftran.records.columns import RECORD_NO, RECORD_SCHEMA, are_huge, size_of, without
from ftran.records.transform import Transform
from ftran.reports import stored
from ftran.services.plan import Order
from ftran.store import details, frames, units
from ftran.store.database import Connection
from ftran.store.units import Unit

# The size of a unit, and of one for each lane together: memory does not grow with the threads.
_UNIT_BYTES = 12 * 2**20
_ROUND_BYTES = 24 * 2**20
_BYTES_PER_CELL = 16  # Besides its text, which is all that polars counts.
_BYTES_PER_CHILD_CELL = 40  # It is taken out of its record's cell, checked, and put into a list.
_LONG_RECORD_BYTES = 4096  # Their text counts double: it is copied at each step on its way to the database.
_SMALL_FILES_IN_A_UNIT = 50  # A whole file smaller than that gains nothing from a second lane.
# However short its text, each value takes room in every frame made from it, and may fail.
_UNIT_VALUES = 300_000
_NARROW_FIELDS = 24
# PostgreSQL slows with each version of a row that one transaction makes.
_MAX_REPEATS_IN_UNIT = 1_000
_HASH = "#hash"


class Partitioner:
    """Stores units on a thread of its own, so the connection is busy until the `with` block ends.

    Without an order, there is one lane, which is right for any request type.
    """

    def __init__(
        self, connection: Connection, file_id: int, order: Order | None, lanes: int, unit_records: int
    ) -> None:
        self._connection = connection
        self._file_id = file_id
        self._order = order
        self.lanes = lanes if order and not order.serial else 1
        self._unit_records = unit_records
        self._next_unit = max((unit.unit_no for unit in units.of_file(connection, file_id)), default=0) + 1
        self._held: list[pl.DataFrame] = []
        self._writer = ThreadPoolExecutor(1)
        self._writes: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._writer:
            if failure is None:
                if self._held:
                    rest = pl.concat(self._held)
                    if self._next_unit == 1 and not fills_lanes(rest.height, self._unit_records):
                        self.lanes = 1
                    self._cut(rest)
                self._await_writes()

    def add(self, records: pl.DataFrame, transform: Transform) -> None:
        if self._order and (self.lanes > 1 or self._order.apart):
            parsed = transform.values(records, self._order.key.names)
            keys = pl.DataFrame(
                {RECORD_NO: records[RECORD_NO]} | {name: one.value for name, one in parsed.items()}
            )
            records = records.hstack(keys.select(self._order.key.hash().alias(_HASH)))
        self._held.append(records)
        held = pl.concat(self._held)
        text = size_of(held) / max(held.height, 1)
        cells = _BYTES_PER_CELL * (held.width - len(RECORD_SCHEMA))
        if of_children := transform.child_cells(held):
            cells += _BYTES_PER_CHILD_CELL * of_children // held.height
        size = text + (max(text, cells) if text > _LONG_RECORD_BYTES else cells)
        most_bytes = min(_UNIT_BYTES * self.lanes, _ROUND_BYTES)
        unit_records = self._unit_records
        if transform.width > _NARROW_FIELDS:
            unit_records = min(unit_records, _UNIT_VALUES // transform.width)
        round_records = max(1, min(unit_records * self.lanes, int(most_bytes / size)))
        while held.height >= round_records:
            self._cut(held[:round_records])
            if are_huge(int(text), 1):
                self._await_writes()
            held = held[round_records:]
        self._held = [held] if held.height else []

    def _cut(self, records: pl.DataFrame) -> None:
        for lane, of_lane in self._by_lane(records):
            most_repeats = pl.col(_HASH).unique_counts().max()
            repeats = of_lane.select(most_repeats).item() if self._order and self._order.apart else 1
            parts = math.ceil(repeats / _MAX_REPEATS_IN_UNIT)
            for part in of_lane.iter_slices(math.ceil(of_lane.height / parts)) if parts > 1 else [of_lane]:
                unit = Unit(self._file_id, self._next_unit, lane, part[RECORD_NO][0], part.height)
                self._next_unit += 1
                self._store(unit, part)

    def _by_lane(self, records: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        if self.lanes == 1:
            yield 0, records
        elif self._order and self._order.key.fields:
            lanes = records[_HASH] % self.lanes
            yield from (
                (lane, of_lane)
                for lane in range(self.lanes)
                if (of_lane := records.filter(lanes == lane)).height
            )
        else:
            yield from enumerate(records.iter_slices(math.ceil(records.height / self.lanes)))

    def _store(self, unit: Unit, records: pl.DataFrame) -> None:
        self._await_writes(but=1)
        self._writes.append(self._writer.submit(self._write, unit, records))

    def _write(self, unit: Unit, records: pl.DataFrame) -> None:
        units.add(self._connection, unit, frames.pack(request.slim(without(records, _HASH))))

    def _await_writes(self, but: int = 0) -> None:
        while len(self._writes) > but:
            self._writes.popleft().result()


def fills_lanes(records: int, unit_records: int) -> bool:
    return records * _SMALL_FILES_IN_A_UNIT >= unit_records


def repartition(work: Work, threads: int, *, equal: bool = False, most: int | None = None) -> None:
    """Put a file's waiting records into fresh units.

    With `equal`, the units are of one size, and each thread gets as many. `most` caps their size.
    """
    connection, listed = work.engine.connection, work.units()
    size = min(work.settings.unit_records, most or work.settings.unit_records)
    if equal and listed:
        share = math.ceil(sum(unit.record_count for unit in listed) / threads)
        size = math.ceil(share / math.ceil(share / size))
    with connection.transaction():
        _partition(work, stored.in_units(listed, lambda unit: units.take(connection, unit)), threads, size)


def requeue_rows(work: Work, threads: int) -> None:
    """For a file that has ended: its PENDING and RETRY records leave their rows for units."""
    connection = work.engine.connection
    with connection.transaction():
        waiting = stored.in_rows(connection, work.file, details.WAITING, remove=True)
        with closing(read_ahead(frame.drop(request.NOTES) for frame in waiting)) as coming:
            _partition(work, coming, threads, work.settings.unit_records)


def _partition(work: Work, frames: Iterable[pl.DataFrame], threads: int, size: int) -> None:
    order = None if work.request_type.atomic else work.plan.order
    with Partitioner(work.engine.connection, work.file.file_id, order, threads, size) as partitioner:
        for records in frames:
            partitioner.add(records.select(sorted(records.columns)), work.validator.transform)
