"""What becomes of records: the one mapping from causes to statuses, and the rows that keep them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from ftran.engine.work import Work
from ftran.errors import RecordCode
from ftran.outbox.publishing import publish
from ftran.records import failures, request
from ftran.records.columns import LINE, LOOKED_UP, RECORD_NO, RETRY_COUNT, STATUS, TEXT, without
from ftran.services import refusal
from ftran.store import details, files, frames, queries, units
from ftran.store.database import Connection
from ftran.store.files import Tally
from ftran.store.units import Unit

_SKIPS = [RecordCode.DUPLICATE_RECORD.value, RecordCode.ALREADY_APPLIED.value]
WAITS = [RecordCode.HELD_BACK.value, RecordCode.PASSING_FAULT.value]
_NOT_ERRORS = [*_SKIPS, *WAITS]
WAIT = None
"""As the status of the other records: they stay PENDING or RETRY."""

_NOTHING = Tally()

_SQL = queries.load(__package__, "outcomes.sql")


def settle(
    connection: Connection,
    work: Work,
    records: pl.DataFrame,
    failed: pl.DataFrame,
    others: str | None,
    tally: Tally = _NOTHING,
    *,
    is_dry: bool = False,
) -> int:
    """Give each record its row: by its causes, or else with the status `others`.

    Call it in the transaction that took them from their unit.
    In a dry run the others are only counted, since nobody would read their rows.
    Returns how many of the file's records have now failed.
    """
    counts: Counter[str] = Counter()
    if is_dry:
        counts.update({others: failures.without(records, failed).height} if others else {})
        records = failures.among(records, failed)
    records = without(request.with_request(records, work.layout), TEXT, *request.cells_of(work.layout))
    for part in _parts(records, failed):
        rows = _rows(part, others, work)
        if others == "PROCESSED" and "code" not in part.columns:
            # Nearly every record comes this way, and the column's default is quicker than reading it.
            details.add(connection, without(rows, "before", "status"))
            counts[others] += rows.height
        else:
            details.add(connection, without(rows, "before"))
            counts.update(dict(rows["status"].value_counts().iter_rows()))
        if work.settings.audit_log:
            changed = rows.filter(pl.col("before") != pl.col("status"))
            trail = {"from_status": "before", "to_status": "status", "actor": pl.lit(work.engine.actor)}
            details.add_audit(connection, changed.select("file_id", "record_no", **trail))
    if others == "PROCESSED" and not is_dry:
        _publish(connection, work)
    return files.count(connection, work.file.file_id, counts, tally)


def set_aside(connection: Connection, work: Work, unit: Unit, failed: pl.DataFrame) -> None:
    """Settle the failed records of a unit, and leave the rest of it waiting."""
    if (taken := take_from(connection, work, unit, failed)).height:
        settle(connection, work, taken, failed, WAIT)


def take_from(connection: Connection, work: Work, unit: Unit, chosen: pl.DataFrame) -> pl.DataFrame:
    """Those of a unit's records that are among the chosen, for the caller to settle."""
    if chosen.is_empty() or (records := work.take(connection, unit)) is None:
        return chosen.clear()
    if (rest := failures.without(records, chosen)).height:
        smaller = replace(unit, first_record=rest[RECORD_NO][0], record_count=rest.height)
        units.add(connection, smaller, frames.pack(request.slim(rest)))
    return failures.among(records, chosen)


def errors_among(failed: pl.DataFrame) -> pl.DataFrame:
    return failed.filter(~pl.col("code").is_in(_NOT_ERRORS))


def _publish(connection: Connection, work: Work) -> None:
    # An atomic file leaves deferred triggers until its end, and what they write is the file's too.
    if work.request_type.atomic and work.plan.can_defer and not units.of_file(connection, work.file.file_id):
        refusal.execute_unlogged(
            connection, "SET CONSTRAINTS ALL IMMEDIATE", confidential=work.file.confidential
        )
    publish(connection, work.engine.home, work.file)


def _parts(records: pl.DataFrame, failed: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The records without causes, which need no join and no empty columns, and then the others."""
    yield failures.without(records, failed)
    for some in failures.in_batches(failed):
        yield failures.among(records, some).join(failures.by_record(some), RECORD_NO, maintain_order="left")


def _rows(records: pl.DataFrame, others: str | None, work: Work) -> pl.DataFrame:
    """Columns of file_request_detail, and the status `before`. Failed records have a `code`."""
    was_stored, have_failed = STATUS in records.columns, "code" in records.columns
    before, code = pl.col(STATUS) if was_stored else pl.lit("PENDING"), pl.col("code")
    retries = pl.col(RETRY_COUNT) if was_stored else pl.lit(0)
    if was_stored and others == "PROCESSED":
        was_tried = code != RecordCode.HELD_BACK.value if have_failed else pl.lit(True)
        retries += ((before == "RETRY") & was_tried).cast(pl.Int32)
    status = before if others is WAIT else pl.lit(others)
    if have_failed and others != "IGNORE":
        status = (
            pl.when(code.is_in(_SKIPS))
            .then(pl.lit("SKIPPED"))
            .when(code == RecordCode.HELD_BACK.value)
            .then(before)
            .when(code != RecordCode.PASSING_FAULT.value)
            .then(pl.lit("ERROR"))
            .when(retries < work.request_type.max_retries)
            .then(pl.lit("RETRY"))
            .otherwise(pl.lit("RETRYLIMITEXCEED"))
        )
    return records.select(
        pl.lit(work.file.file_id).alias("file_id"),
        pl.col(RECORD_NO).alias("record_no"),
        status.alias("status"),
        pl.col(LINE).alias("line"),
        before.alias("before"),
        *(
            name
            for name in (request.REQUEST, request.AS_WRITTEN, LOOKED_UP, *request.CAUSES)
            if name in records.columns
        ),
        *([retries.alias("retry_count")] if was_stored else []),
    )


# Changes of status that apply nothing. Call each in a transaction, under the type lock.


def change_status(
    work: Work, before: str, after: str, *, records: list[int] | None = None, ignored_by: str | None = None
) -> int:
    connection, file_id = work.engine.connection, work.file.file_id
    changed = details.mark(connection, file_id, (before, after), _audited_actor(work), records, ignored_by)
    if changed and before != after:
        files.count(connection, file_id, {before: -changed, after: changed}, Tally())
    if changed and after in details.WAITING:
        # As many others may fall before the next look, and then no count shows that its sample is stale.
        files.update(connection, file_id, sampled=None)
    return changed


def replace_outstanding(work: Work) -> None:
    """The failed records whose place this file's take become IGNORE, and point to those."""
    facts = {"file_id": work.file.file_id, "actor": _audited_actor(work)}
    work.engine.connection.execute(_SQL["replace"].format(conclude=_SQL["conclude"]), facts)


def restore_replaced(work: Work) -> None:
    """For a file that is taken back: the records that it replaced are outstanding again."""
    connection = work.engine.connection
    relatives = [other.file_id for other in files.relatives(connection, work.file)]
    facts = {"file_id": work.file.file_id, "actor": _audited_actor(work), "relatives": relatives}
    connection.execute(_SQL["restore"].format(conclude=_SQL["conclude"]), facts)


def ignore_the_rest(work: Work) -> None:
    """Every record that waits, in a unit or in a row, becomes IGNORE."""
    _empty_units(work, "IGNORE")
    for status in details.WAITING:
        change_status(work, status, "IGNORE")


def keep_waiting(work: Work) -> None:
    """The records that are still in units get their rows, and go on waiting."""
    _empty_units(work, WAIT)


def _empty_units(work: Work, status: str | None) -> None:
    connection = work.engine.connection
    for unit in work.units():
        if (records := work.take(connection, unit)) is not None:
            # A malformed record must stay so, should it ever be retried.
            settle(connection, work, records, failures.malformed(records), status)


def _audited_actor(work: Work) -> str | None:
    return work.engine.actor if work.settings.audit_log else None
