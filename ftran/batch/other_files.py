"""What the records of a type's other files mean for this one's."""

from collections.abc import Collection, Iterator

import msgspec
import polars as pl

from ftran.batch.work import Work
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.reports import stored
from ftran.services.waiting import Waiting
from ftran.store import details, files
from ftran.store.files import File


def values_of(work: Work, other: File, key: Key, statuses: Collection[str]) -> Iterator[pl.DataFrame]:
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
    own_rows = other.file_id == work.file.file_id
    for records in (stored.in_rows if own_rows else stored.everywhere)(connection, other, statuses):
        values = {name: parsed.value for name, parsed in transform.values(records, known).items()}
        absent = [pl.lit(None, pl.String).alias(name) for name in key.names if name not in values]
        yield records.select(RECORD_NO).with_columns(*absent, **values)


def waiting_keys(work: Work) -> Waiting:
    """The keys of the records that wait in earlier files, and in this one's rows."""
    key = work.plan.order.key
    waiting = Waiting(key)
    if not key.fields:
        return waiting
    earlier = []
    for other in files.with_waiting_records(work.engine.connection, work.file.request_type):
        if other.file_id == work.file.file_id:
            break
        earlier.append(other)
    file = files.get(work.engine.connection, work.file.file_id)
    in_own_rows = file.pending > sum(unit.record_count for unit in work.units())
    for other in [*earlier, *([file] if in_own_rows else [])]:
        for values in values_of(work, other, key, details.WAITING):
            waiting.add(values)
    return waiting
