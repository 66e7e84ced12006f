"""What the records of a type's other files mean for this one's."""

from collections.abc import Collection, Iterator

import msgspec
import polars as pl

from ftran.batch.applying.work import Work
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.records.values import aliased
from ftran.reports import stored
from ftran.services.waiting import Waiting
from ftran.store import details, files
from ftran.store.files import File


def values_of(
    work: Work, other: File, key: Key, statuses: Collection[str], *, in_units: bool = True
) -> Iterator[pl.DataFrame]:
    """The key's fields in another file's records, read as that file was. A field that it lacked is null."""
    connection = work.engine.connection
    request_type = files.request_type(connection, other)
    # Fields that take their type from their column must take it there too.
    types = {field.name: field.type for field in work.plan.request_type.fields}
    fields = [
        msgspec.structs.replace(field, type=types.get(field.name, "text")) if field.type == "text" else field
        for field in request_type.fields
    ]
    request_type = msgspec.structs.replace(request_type, fields=tuple(fields))
    transform = Transform(
        request_type, Layout.stored(other.layout), other.constants, work.plan.demands.clearable
    )
    known = [field.name for field in fields if field.name in key.names]
    for records in (stored.everywhere if in_units else stored.in_rows)(connection, other, statuses):
        values = {name: parsed.value for name, parsed in transform.values(records, known).items()}
        absent = [pl.lit(None, pl.String).alias(name) for name in key.names if name not in values]
        yield records.select(RECORD_NO).with_columns(*absent, *aliased(values))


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
    return waiting


def _started_before(other: File, file: File) -> bool:
    return other.started_at is not None and (file.started_at is None or other.started_at < file.started_at)
