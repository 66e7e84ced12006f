"""Puts a file's waiting records into fresh units."""

import math
from collections.abc import Iterable
from contextlib import closing

import polars as pl

from ftran.batch.applying.dealer import Dealer
from ftran.batch.applying.work import Work
from ftran.read_ahead import read_ahead
from ftran.records import request
from ftran.reports import stored
from ftran.store import details, units


def deal_again(work: Work, threads: int, *, equal: bool = False, most: int | None = None) -> None:
    """With `equal`, the units are of one size, and each thread gets as many. `most` caps their size."""
    connection, listed = work.engine.connection, work.units()
    size = min(work.settings.unit_records, most or work.settings.unit_records)
    if equal and listed:
        share = math.ceil(sum(unit.record_count for unit in listed) / threads)
        size = math.ceil(share / math.ceil(share / size))
    with connection.transaction():
        _deal(work, stored.in_units(listed, lambda unit: units.take(connection, unit)), threads, size)


def from_rows(work: Work, threads: int) -> None:
    """For a file that has ended: its PENDING and RETRY records leave their rows for units."""
    connection = work.engine.connection
    with connection.transaction():
        waiting = stored.in_rows(connection, work.file, details.WAITING, remove=True)
        with closing(read_ahead(frame.drop(request.NOTES) for frame in waiting)) as coming:
            _deal(work, coming, threads, work.settings.unit_records)


def _deal(work: Work, frames: Iterable[pl.DataFrame], threads: int, size: int) -> None:
    order = None if work.request_type.atomic else work.plan.order
    with Dealer(work.engine.connection, work.file.file_id, order, threads, size) as dealer:
        for records in frames:
            dealer.add(records.select(sorted(records.columns)), work.validator.transform)
