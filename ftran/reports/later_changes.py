"""Finds the failed records whose key a later record of the same job changed: a fix would undo that."""

from collections.abc import Collection, Iterator

import polars as pl

from ftran.config.request_type import RequestType
from ftran.errors import FtranError
from ftran.records.columns import LINE, RECORD_NO
from ftran.records.keys import Key
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.records.values import aliased
from ftran.reports import stored
from ftran.services.plan import Plan
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File


def later_changes(connection: Connection, file: File, statuses: Collection[str]) -> dict[int, str]:
    """By record number: the last row with the same key that was applied, or skipped as a duplicate."""
    parts = list(_keys(connection, file, statuses))
    if not parts:
        return {}
    failed, found = pl.concat(parts).select(RECORD_NO, "key"), {}
    job = files.of_job(connection, file.merged_into or file.file_id)
    for other in (other for other in job if other.file_id >= file.file_id and other.processed):
        is_own = other.file_id == file.file_id
        for applied in _keys(connection, other, ("PROCESSED", "SKIPPED")):
            pairs = failed.join(applied.unique("key", keep="last"), "key", suffix=" later")
            pairs = pairs.filter(pl.col(f"{RECORD_NO} later") > pl.col(RECORD_NO)) if is_own else pairs
            for record_no, line in pairs.select(RECORD_NO, LINE).rows():
                found[record_no] = f"Row {line} of {other.file_name if is_own else f'file {other.file_id}'}"
    return found


def _keys(connection: Connection, file: File, statuses: Collection[str]) -> Iterator[pl.DataFrame]:
    request_type, key = _with_key(connection, files.request_type(connection, file))
    if not key.fields:
        return
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    for records in stored.in_rows(connection, file, statuses):
        values = {name: parsed.value for name, parsed in transform.values(records, key.names).items()}
        known = records.select(RECORD_NO, LINE).with_columns(aliased(values))
        known = known.filter(pl.any_horizontal(pl.col(key.names).is_not_null()))
        if known.height:
            yield known.select(RECORD_NO, LINE, key=key.exact(known))


def _with_key(connection: Connection, request_type: RequestType) -> tuple[RequestType, Key]:
    try:
        plan = Plan.make(connection, request_type)
    except FtranError:
        # A file is often cancelled because its table is missing, and its rows must still be had.
        return request_type, Key([request_type.field(name) for name in request_type.key or ()])
    return plan.request_type, plan.order.key
