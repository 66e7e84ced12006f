"""A file's records that have been tried: a page of them, or one with its trail and services."""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from ftran.batch.engine import Engine
from ftran.batch.purge import require_records
from ftran.config.template_columns import column_name
from ftran.errors import Code, FtranError
from ftran.portal.access import rights
from ftran.portal.access.user import User
from ftran.portal.operations import entities
from ftran.portal.operations.masking import MASK, Masking, masked
from ftran.portal.operations.record_values import Record, records_of
from ftran.portal.operations.statements import SQL, wanted
from ftran.store import details, error_groups, files, frames
from ftran.store.files import File

PAGE_SIZE = 50
SEARCH_SECONDS = 0.06
_WIDEST_WINDOW = 40_000


@dataclass(frozen=True)
class RecordPage:
    records: list[Record]
    after: int | None
    """Where the next page starts, if the file goes on. A search that takes long gives a short page."""


@dataclass(frozen=True)
class StatusChange:
    from_status: str
    to_status: str
    at: datetime
    actor: str


@dataclass(frozen=True)
class Effect:
    service: str
    result: str
    entity_type: str | None
    entity: str | None


@dataclass(frozen=True)
class RecordReport:
    record: Record
    trail: list[StatusChange]
    services: list[Effect]
    entities: list[entities.Mention]
    columns: dict[str, str]
    """For each field, its name in the file."""
    corrected_by_record: int | None
    """The record of the file `corrected_by` that replaced it."""


def search(
    user: User,
    engine: Engine,
    file_id: int,
    *,
    statuses: Collection[str] = (),
    cause_id: str | None = None,
    text: str | None = None,
    after: int = 0,
    limit: int = PAGE_SIZE,
) -> RecordPage:
    """In file order. `text` is a part of any cell."""
    file = rights.file_for(engine, user, file_id)
    require_records(file)
    quoting = Masking(user, engine).quoting(file)
    if quoting.sensitive_fields and wanted(text):
        message = "Records with sensitive fields cannot be searched by value."
        raise FtranError(Code.FORBIDDEN, message, "Look for them by status, or by cause.")
    known = [status for status in details.STATUSES if not statuses or status in statuses]
    # Cells are stored as JSON.
    text = wanted(json.dumps(wanted(text) or "", ensure_ascii=False)[1:-1])
    found = [pl.DataFrame(schema=details.ROW_SCHEMA)]
    after, width, count = max(after, 0), limit + 1, 0
    deadline = time.monotonic() + SEARCH_SECONDS
    while after < file.total and count <= limit and (len(found) == 1 or time.monotonic() < deadline):
        window = range(after + 1, min(after + width, file.total) + 1)
        found.append(_rows(engine, file, window, known, limit + 1 - count, cause=wanted(cause_id), text=text))
        after, width, count = window[-1], min(width * 10, _WIDEST_WINDOW), count + found[-1].height
    records = records_of(engine, file, pl.concat(found).head(limit), quoting)
    return RecordPage(
        records, records[-1].record_no if count > limit else after if after < file.total else None
    )


def outstanding(user: User, engine: Engine, file_id: int) -> list[Record]:
    """The first of those that a correction may replace."""
    found = search(user, engine, file_id, statuses=(*details.FAILED, "IGNORE")).records
    return [record for record in found if not (record.corrected_by or record.ignored_by)]


def report(user: User, engine: Engine, file_id: int, record_no: int) -> RecordReport:
    file = rights.file_for(engine, user, file_id)
    require_records(file)
    if not 0 < record_no <= file.total:
        raise FtranError(Code.NOT_FOUND, f"{file} has no record {record_no}.", f"It has {file.total:,}.")
    quoting = Masking(user, engine).quoting(file)
    hidden = quoting.sensitive_fields
    rows = _rows(engine, file, range(record_no, record_no + 1), list(details.STATUSES), 1)
    if rows.is_empty():
        message = f"Record {record_no} of {file} is waiting to be tried."
        raise FtranError(Code.WRONG_STATUS, message, "It is shown here once it has been.")
    (record,) = records_of(engine, file, rows, quoting)
    connection, which = engine.connection, {"file_id": file_id, "record_no": record_no}
    shown = {value for value in record.values.values() if value != MASK}
    request_type = files.request_type(connection, file)
    return RecordReport(
        record,
        [StatusChange(*row) for row in connection.execute(SQL["trail"], which, prepare=False)],
        [
            Effect(service, result, kind, masked(entity) if hidden and entity not in shown else entity)
            for service, result, kind, entity in connection.execute(SQL["services"], which, prepare=False)
        ],
        entities.mentioned(user, engine, request_type, record.values),
        {field.name: column_name(field) for field in request_type.fields},
        connection.execute(SQL["replacement"], which).fetchall()[0][0] if record.corrected_by else None,
    )


def _rows(
    engine: Engine, file: File, window: range, statuses: list[str], limit: int, **tests: Any
) -> pl.DataFrame:
    is_narrow = "PROCESSED" not in statuses or tests.get("cause")
    if not is_narrow:
        details.summarize(engine.connection)
    query = SQL["records"].format(
        columns=details.COLUMNS,
        cause_id=error_groups.CAUSE_ID,
        narrow="AND status <> 'PROCESSED'" if is_narrow else "",
    )
    place = {"file_id": file.file_id, "first": window.start, "last": window[-1]}
    parameters = place | {"statuses": statuses, "limit": limit, "cause": None, "text": None} | tests
    return frames.fetch(engine.connection, query, parameters, details.ROW_SCHEMA)
