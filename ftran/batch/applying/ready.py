"""A unit made ready to apply. That needs no transaction, so it is done while the one before is applied."""

from collections.abc import Generator
from dataclasses import dataclass

import polars as pl

from ftran.batch.applying.work import Work
from ftran.read_ahead import read_ahead
from ftran.records import request
from ftran.records.validation import Checked
from ftran.store import units
from ftran.store.database import Connection
from ftran.store.units import Unit


@dataclass(frozen=True)
class Ready:
    records: pl.DataFrame
    checked: Checked
    are_tangled: bool | None = None


def made_ready(
    work: Work, reader: Connection | None, queue: list[Unit]
) -> Generator[tuple[Unit, Ready | None], None, None]:
    """`reader` must not be the connection that applies them. Without one, none is read ahead."""
    if reader is None or len(queue) == 1 or work.has_huge_records:
        return ((unit, None) for unit in queue)

    def ahead(unit: Unit) -> tuple[Unit, Ready | None]:
        records = work.read(reader, unit)
        # Building the rows' text is as much work as checking them.
        return unit, None if records is None else _ready(
            work, reader, request.with_request(records, work.layout)
        )

    return read_ahead(map(ahead, queue))


def take(work: Work, connection: Connection, unit: Unit, ready: Ready | None) -> Ready | None:
    """Remove the unit, in the transaction that settles its records. None where another has done so."""
    # A unit only ever loses records, so one that has as many as were read is the same.
    if ready and units.remove_if_whole(connection, unit, ready.records.height):
        return ready
    records = work.take(connection, unit)
    return None if records is None else _ready(work, connection, records)


def _ready(work: Work, connection: Connection, records: pl.DataFrame) -> Ready:
    return Ready(records, work.judged(connection, records))
