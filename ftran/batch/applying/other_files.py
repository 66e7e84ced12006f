"""What the records of a type's other files mean for this one's."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
import polars as pl

from ftran.batch.applying.work import Work
from ftran.config.field import Field
from ftran.config.request_type import RequestType
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.records.values import Parsed, aliased
from ftran.reports import stored
from ftran.services.waiting import Waiting
from ftran.store import details, files
from ftran.store.files import File

_HELD_BACK = """
SELECT string_agg(record_no::text, ',') FROM ftran.record_verdict WHERE file_id = %s AND code = 'HELD_BACK'"""


def typed_by(request_type: RequestType, planned: RequestType) -> RequestType:
    """Fields that take their type from their column must take it in another file too."""
    types = {field.name: field.type for field in planned.fields}
    fields = [
        msgspec.structs.replace(field, type=types.get(field.name, "text")) if field.type == "text" else field
        for field in request_type.fields
    ]
    return msgspec.structs.replace(request_type, fields=tuple(fields))


def parsed_of(
    work: Work,
    other: File,
    fields: Sequence[Field],
    statuses: Collection[str],
    *,
    in_units: bool = True,
    numbers: pl.Series | None = None,
) -> Iterator[tuple[pl.DataFrame, dict[str, Parsed]]]:
    """A file's records and these fields of theirs, read as that file was. A field that it lacked is null."""
    connection = work.engine.connection
    request_type = typed_by(files.request_type(connection, other), work.plan.request_type)
    transform = Transform(
        request_type, Layout.stored(other.layout), other.constants, work.plan.demands.clearable
    )
    known = {field.name for field in request_type.fields} & {field.name for field in fields}
    near = None if numbers is None else numbers.sort()
    for records in (stored.everywhere if in_units else stored.in_rows)(
        connection, other, statuses, near=near
    ):
        records = records if near is None else records.filter(pl.col(RECORD_NO).is_in(near.implode()))
        if records.height:
            nulls = pl.Series(dtype=pl.String).clear(records.height)
            absent = {field.name: Parsed(nulls, nulls) for field in fields}
            yield records, absent | transform.values(records, known)


def values_of(
    work: Work,
    other: File,
    key: Key,
    statuses: Collection[str],
    *,
    in_units: bool = True,
    numbers: pl.Series | None = None,
) -> Iterator[pl.DataFrame]:
    """The key's fields in another file's records."""
    for records, parsed in parsed_of(work, other, key.fields, statuses, in_units=in_units, numbers=numbers):
        yield records.select(RECORD_NO).with_columns(
            aliased({name: one.value for name, one in parsed.items()})
        )


def waiting_keys(work: Work) -> Waiting:
    """The keys of the records that wait in earlier files, and in this one's rows."""
    key = work.plan.order.key
    waiting = Waiting(key)
    if not key.fields:
        return waiting
    connection = work.engine.connection
    file = files.get(connection, work.file.file_id)
    ended = files.with_waiting_records(connection, file.request_type)
    stopped = files.search(connection, request_type=file.request_type, status="PENDING")
    earlier = [other for other in (*ended, *stopped) if _started_before(other, file)]
    in_own_rows = file.pending > sum(unit.record_count for unit in work.units())
    for other in [*earlier, *([file] if in_own_rows else [])]:
        # The units of a PENDING file have yet to be tried, and hold back only its own feed.
        in_units = other.status != "PENDING" and other is not file
        for values in values_of(work, other, key, details.WAITING, in_units=in_units):
            waiting.add(values)
    behind_twins = details.as_numbers(connection.execute(_HELD_BACK, [file.file_id]).fetchall()[0][0])
    for values in (
        values_of(work, file, key, details.WAITING, numbers=behind_twins) if behind_twins.len() else ()
    ):
        waiting.add(values)
    return waiting


def _started_before(other: File, file: File) -> bool:
    return other.start_tick is not None and (file.start_tick is None or other.start_tick < file.start_tick)
