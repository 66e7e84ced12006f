"""Stored rows as records with named values, masked."""

import json
from dataclasses import dataclass

import polars as pl

from ftran.batch.engine import Engine
from ftran.config.template_columns import column_name
from ftran.portal.operations.masking import cause_in_words, masked
from ftran.records import request
from ftran.records.columns import FAULT, LINE, RECORD_NO, RETRY_COUNT, STATUS
from ftran.records.layout import Layout
from ftran.records.transform import Transform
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
    reasons: list[Reason]
    values: dict[str, str | None]
    """Each field's text, as it was read."""


def records_of(engine: Engine, file: File, rows: pl.DataFrame, hidden: set[str]) -> list[Record]:
    if rows.is_empty():
        return []
    request_type, layout = files.request_type(engine.connection, file), Layout.stored(file.layout)
    hidden = hidden | {field.name for field in request_type.fields if field.sensitive}  # A feed's too.
    frame = request.decode(rows, layout)
    parsed = Transform(request_type, layout, file.constants).values(frame)
    texts = pl.DataFrame({name: values.text for name, values in parsed.items()}).to_dicts()
    columns = {field.name: column_name(field) for field in request_type.fields}
    own = frame.select(FAULT, "errors", RECORD_NO, LINE, STATUS, RETRY_COUNT, "corrected_by").rows()
    records = []
    for (fault, errors, record_no, line, status, retries, corrected_by), values in zip(
        own, texts, strict=True
    ):
        # In a malformed record a secret may have slipped into any column.
        hides_all = hidden and (fault or request_type.whole)
        reasons = [
            Reason(
                one["field"],
                columns.get(one["field"], one["field"]),
                one["code"],
                cause_in_words(one, hidden),
            )
            for one in json.loads(errors or "[]")
        ]
        shown = {name: masked(text) if hides_all or name in hidden else text for name, text in values.items()}
        records.append(Record(record_no, line, status, retries, corrected_by, reasons, shown))
    return records
