"""Stored rows as records with named values, masked."""

from dataclasses import dataclass

import polars as pl

from ftran.batch.engine import Engine
from ftran.config.template_columns import column_name
from ftran.portal.operations.masking import masked
from ftran.records import request
from ftran.records.columns import FAULT, LINE, RECORD_NO, RETRY_COUNT, STATUS
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.secrecy import causes
from ftran.secrecy.causes import Cause, Quoting
from ftran.store import files
from ftran.store.files import File


@dataclass(frozen=True)
class Reason:
    field: str | None
    column: str | None
    code: str
    words: str


@dataclass(frozen=True)
class Record:
    record_no: int
    line: int
    status: str
    retry_count: int
    corrected_by: int | None
    ignored_by: str | None
    reasons: list[Reason]
    values: dict[str, str | None]
    """Each field's text, as it was read."""


def records_of(engine: Engine, file: File, rows: pl.DataFrame, quoting: Quoting) -> list[Record]:
    if rows.is_empty():
        return []
    request_type, layout = files.request_type(engine.connection, file), Layout.stored(file.layout)
    hidden = {
        *quoting.sensitive_fields,
        *(f.name for f in request_type.fields if f.sensitive),
    }  # A feed's too.
    frame = request.decode(rows, layout)
    parsed = Transform(request_type, layout, file.constants).values(frame)
    texts = pl.DataFrame({name: values.text for name, values in parsed.items()}).to_dicts()
    columns = {field.name: column_name(field) for field in request_type.fields}
    own = frame.select(FAULT, RECORD_NO, LINE, STATUS, RETRY_COUNT, "corrected_by", "ignored_by").rows()
    records = []
    for (fault, record_no, line, status, retries, corrected_by, ignored_by), values, its_causes in zip(
        own, texts, causes.of_records(frame["errors"], quoting), strict=True
    ):
        # In a malformed record a secret may have slipped into any column.
        hides_all = hidden and (fault or request_type.whole)
        reasons = [
            Reason(name := one["field"], name and columns.get(name, name), one["code"], _words(one))
            for one in its_causes
        ]
        shown = {name: masked(text) if hides_all or name in hidden else text for name, text in values.items()}
        records.append(Record(record_no, line, status, retries, corrected_by, ignored_by, reasons, shown))
    return records


def _words(cause: Cause) -> str:
    """Without its field, which a page shows apart."""
    words = cause["message"] if cause["value"] is None else f"'{cause['value']}' {cause['message']}"
    return f"{words}: {cause['detail']}" if cause["detail"] else words
