"""A record's `request`: its cells as a JSON array, followed by its TEXT where it has one."""

import polars as pl

from ftran.errors import RecordCode
from ftran.records import failures, json_text
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, RECORD_NO, RETRY_COUNT, STATUS, TEXT, cell
from ftran.records.layout import Layout

REQUEST = "request"
CAUSES = ("error_field", "error_message", "errors")
NOTES = (*CAUSES, "corrected_by")
"""The columns that records carry, besides their own, when they come from their rows."""


def cells_of(layout: Layout) -> list[str]:
    return [cell(index) for index in range(len(layout.columns))]


def with_request(records: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    return (
        records
        if REQUEST in records.columns
        else records.with_columns(encode(records, layout).alias(REQUEST))
    )


def encode(records: pl.DataFrame, layout: Layout) -> pl.Series:
    cells = cells_of(layout)
    has_text = records[TEXT].is_not_null()
    if has_text.all():
        return json_text.array_of(records.select(*cells, TEXT))
    requests = json_text.array_of(records.select(cells))
    if has_text.any():
        requests.scatter(has_text.arg_true(), encode(records.filter(has_text), layout))
    return requests


def decode(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Records from their rows in file_request_detail, with STATUS, RETRY_COUNT and the NOTES."""
    first_cause = failures.from_json(pl.col("errors")).list.first().struct
    fault = pl.when(first_cause.field("code") == RecordCode.MALFORMED.value)
    names = [*cells_of(layout), TEXT]
    return rows.with_columns(pl.col("request").str.json_decode(pl.List(pl.String))).select(
        pl.col("record_no").alias(RECORD_NO),
        pl.col("line").alias(LINE),
        fault.then(first_cause.field("message")).alias(FAULT),
        fault.then(first_cause.field("field")).alias(FAULT_FIELD),
        *(
            pl.col("request").list.get(index, null_on_oob=True).alias(name)
            for index, name in enumerate(names)
        ),
        pl.col("status").alias(STATUS),
        pl.col("retry_count").alias(RETRY_COUNT),
        *NOTES,
    )


def slim(records: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that are empty in most files, for a unit's block."""
    return records.drop(
        name for name in (TEXT, FAULT, FAULT_FIELD) if records[name].null_count() == records.height
    )


def restored(block: pl.DataFrame) -> pl.DataFrame:
    absent = [name for name in (TEXT, FAULT, FAULT_FIELD) if name not in block.columns]
    return block.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
