"""Cuts a serial file's next unit into units that can run at once, and one that must follow them."""

from dataclasses import replace

import polars as pl

from ftran.batch.applying.ready import Ready, take
from ftran.batch.applying.work import Work
from ftran.records import failures, request
from ftran.records.columns import RECORD_NO
from ftran.records.validation import Checked
from ftran.records.values import comparable
from ftran.services import tangles
from ftran.store import frames, units
from ftran.store.database import Connection
from ftran.store.units import Unit

Part = tuple[Unit, Ready]


def untangle(
    work: Work, connection: Connection, unit: Unit, ready: Ready | None, lanes: int
) -> list[list[Part]]:
    """Rounds of units. This must be the file's first unit: the new ones take the numbers up to its own."""
    with connection.transaction():
        if (ready := take(work, connection, unit, ready)) is None:
            return []
        valid = ready.checked.valid
        connection.execute(f"SET LOCAL ftran.file_id = {unit.file_id}")
        loose, tangled = tangles.split(connection, work.plan, valid)
        first, *others = _by_key_range(work, loose, lanes)
        invalid = ready.records.join(valid, RECORD_NO, how="anti")
        groups = [pl.concat([first, invalid.select(RECORD_NO)]), *others, tangled.select(RECORD_NO)]
        rounds: list[list[Part]] = [[], []]
        for place, group in enumerate(groups, -lanes):
            if group.height:
                part = _only(ready, group, are_tangled=place == 0)
                numbered = replace(
                    unit,
                    unit_no=unit.unit_no + place,
                    first_record=part.records[RECORD_NO][0],
                    record_count=part.records.height,
                )
                stored = part.records.drop(request.REQUEST, request.AS_WRITTEN, strict=False)
                units.add(connection, numbered, frames.pack(request.slim(stored)))
                rounds[place == 0].append((numbered, part))
    return rounds


def _by_key_range(work: Work, records: pl.DataFrame, lanes: int) -> list[pl.DataFrame]:
    """Record numbers. Ranges keep the lanes on different pages of an index."""
    field = next(iter(work.plan.order.key.fields), None)
    value = comparable(pl.col(field.name), field).fill_null("") if field else pl.col(RECORD_NO)
    lane_of = records.select((value.rank("min") - 1) * lanes // pl.len()).to_series()
    return [records.select(RECORD_NO).filter(lane_of == lane) for lane in range(lanes)]


def _only(ready: Ready, numbers: pl.DataFrame, *, are_tangled: bool) -> Ready:
    checked = Checked(
        *(failures.among(some, numbers) for some in (ready.checked.valid, ready.checked.failed))
    )
    return Ready(failures.among(ready.records, numbers), checked, are_tangled)
