"""Writes down what became of records, in the transaction that took them from their unit."""

from dataclasses import replace

import polars as pl

from ftran.batch.work import Work
from ftran.errors import RecordCode
from ftran.records import failures, request
from ftran.records.columns import LINE, RECORD_NO, RETRY_COUNT, STATUS
from ftran.store import details, files, frames, units
from ftran.store.database import Connection
from ftran.store.files import Tally
from ftran.store.units import Unit

NOT_ERRORS = [RecordCode.DUPLICATE_RECORD.value, RecordCode.HELD_BACK.value, RecordCode.PASSING_FAULT.value]
WAIT = None
"""As the status of the other records: they stay PENDING or RETRY."""

_NOTHING = Tally()


def settle(
    connection: Connection,
    work: Work,
    records: pl.DataFrame,
    failed: pl.DataFrame,
    others: str | None,
    tally: Tally = _NOTHING,
) -> int:
    """Give each record its row: by its causes, or else with the status `others`.

    Returns how many of the file's records have now failed.
    """
    was_stored = STATUS in records.columns
    before = pl.col(STATUS) if was_stored else pl.lit("PENDING")
    rows = request.with_request(records, work.layout).with_columns(before=before)
    status = pl.col("before") if others is WAIT else pl.lit(others)
    tried = pl.lit(others == "PROCESSED")
    code = pl.col("code")
    notes: tuple[str, ...] = ()
    if failed.height:
        rows = rows.join(failures.by_record(failed), RECORD_NO, how="left", maintain_order="left")
        tried &= code.ne_missing(RecordCode.HELD_BACK.value)
        notes = request.CAUSES
    retries = (
        pl.col(RETRY_COUNT) + ((pl.col("before") == "RETRY") & tried).cast(pl.Int32)
        if was_stored
        else pl.lit(0)
    )
    if failed.height and others != "IGNORE":
        status = (
            pl.when(code.is_null())
            .then(status)
            .when(code == RecordCode.DUPLICATE_RECORD.value)
            .then(pl.lit("SKIPPED"))
            .when(code == RecordCode.HELD_BACK.value)
            .then("before")
            .when(code != RecordCode.PASSING_FAULT.value)
            .then(pl.lit("ERROR"))
            .when(retries < work.request_type.max_retries)
            .then(pl.lit("RETRY"))
            .otherwise(pl.lit("RETRYLIMITEXCEED"))
        )
    rows = rows.select(
        pl.lit(work.file.file_id).alias("file_id"),
        pl.col(RECORD_NO).alias("record_no"),
        status.alias("status"),
        pl.col(LINE).alias("line"),
        *(name for name in (request.REQUEST, request.AS_WRITTEN) if name in rows.columns),
        "before",
        *([retries.alias("retry_count")] if was_stored else []),
        *notes,
    )
    details.add(connection, rows.drop("before"))
    if work.settings.audit_log:
        changed = rows.filter(pl.col("before") != pl.col("status"))
        trail = {"from_status": "before", "to_status": "status", "actor": pl.lit(work.engine.actor)}
        details.add_audit(connection, changed.select("file_id", "record_no", **trail))
    return files.count(connection, work.file.file_id, dict(rows["status"].value_counts().iter_rows()), tally)


def set_aside(connection: Connection, work: Work, unit: Unit, failed: pl.DataFrame) -> None:
    """Settle the failed records of a unit, and leave the rest of it waiting."""
    if failed.is_empty() or (records := work.take(connection, unit)) is None:
        return
    if (rest := failures.without(records, failed)).height:
        smaller = replace(unit, first_record=rest[RECORD_NO][0], record_count=rest.height)
        units.add(connection, smaller, frames.pack(request.slim(rest)))
    if rest.height < records.height:
        settle(connection, work, failures.among(records, failed), failed, WAIT)


def errors_among(failed: pl.DataFrame) -> pl.DataFrame:
    return failed.filter(~pl.col("code").is_in(NOT_ERRORS))
