"""A record's `request`: its cells as a JSON array, followed by its TEXT where the cells fall short."""

import polars as pl

from ftran.errors import RecordCode
from ftran.records import failures, json_text
from ftran.records.columns import (
    FAULT,
    FAULT_FIELD,
    LINE,
    LOOKED_UP,
    RECORD_NO,
    RETRY_COUNT,
    STATUS,
    TEXT,
    Layout,
    cell,
    without,
)

REQUEST, AS_WRITTEN = "request", "as_written"
CAUSES = ("error_field", "error_message", "errors")
NOTES = (*CAUSES, "corrected_by", "ignored_by", LOOKED_UP)
"""The columns that records carry, besides their own, when they come from their rows."""


def cells_of(layout: Layout) -> list[str]:
    return [cell(index) for index in range(len(layout.columns))]


def with_request(records: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Add REQUEST, and AS_WRITTEN where any record needs it."""
    if REQUEST in records.columns:
        return records
    cells = cells_of(layout)
    if not cells:
        return records.with_columns(json_text.array_of(records.select(TEXT)).alias(REQUEST))
    requests = json_text.array_of(records[cells]).alias(REQUEST)
    if records[TEXT].null_count() == records.height:
        return records.hstack([requests])
    # Escaping a whole JSON or XML record would double the cost of storing it.
    is_unsound = pl.col(FAULT).is_not_null() | pl.col(TEXT).str.contains("\0", literal=True)
    unsound = records.select(pl.col(TEXT).is_not_null() & is_unsound).to_series()
    as_written = records[TEXT].alias(AS_WRITTEN)
    if unsound.any():
        requests.scatter(unsound.arg_true(), json_text.array_of(records.filter(unsound).select(*cells, TEXT)))
        as_written = as_written.set(unsound, None)
    return records.hstack([requests, as_written])


def decode(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Records from their rows in file_request_detail, with STATUS, RETRY_COUNT and the NOTES."""
    first_cause = failures.from_json(pl.col("errors")).list.first().struct
    fault = pl.when(first_cause.field("code") == RecordCode.MALFORMED.value)
    cells = cells_of(layout)
    items = pl.col(REQUEST).list
    return rows.with_columns(pl.col("request").str.json_decode(pl.List(pl.String))).select(
        pl.col("record_no").alias(RECORD_NO),
        pl.col("line").alias(LINE),
        fault.then(first_cause.field("message")).alias(FAULT),
        fault.then(first_cause.field("field")).alias(FAULT_FIELD),
        *(items.get(index).alias(name) for index, name in enumerate(cells)),
        pl.coalesce(AS_WRITTEN, items.get(len(cells), null_on_oob=True)).alias(TEXT),
        pl.col("status").alias(STATUS),
        pl.col("retry_count").alias(RETRY_COUNT),
        *NOTES,
    )


def slim(records: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that are empty in most files, for a unit's block."""
    empty = (name for name in (TEXT, FAULT, FAULT_FIELD) if records[name].null_count() == records.height)
    return without(records, *empty)


def restored(block: pl.DataFrame) -> pl.DataFrame:
    absent = [name for name in (TEXT, FAULT, FAULT_FIELD) if name not in block.columns]
    return block.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
