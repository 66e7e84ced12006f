"""Applies a file as a run would, to see what comes of it. The caller rolls it back."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import polars as pl
import psycopg
from msgspec.structs import replace

from ftran.batch.applying import outcomes, requeue, snapshot
from ftran.batch.applying.other_files import waiting_keys
from ftran.batch.applying.repeats import OnceApplier
from ftran.batch.applying.screen import screen
from ftran.batch.applying.snapshot import Missing
from ftran.batch.applying.work import Work
from ftran.batch.guarding.differences import Differences
from ftran.batch.guarding.preview import Preview, TableChanges
from ftran.errors import Code
from ftran.records import failures
from ftran.records.columns import LINE, RECORD_NO
from ftran.services import refusal, server_log
from ftran.store import error_groups, files
from ftran.store.error_groups import ErrorGroup
from ftran.store.files import File

_CAUSES_SHOWN = 20
_COUNTS = ("total", "processed", "failed", "skipped", "pending")
_ROWS = ("rows_inserted", "rows_changed", "rows_left", "rows_deleted")


@dataclass
class _Findings:
    left: Counter[int] = field(default_factory=Counter)
    groups: list[ErrorGroup] = field(default_factory=list)
    refused: pl.DataFrame | None = None
    """Why an atomic file is rolled back."""

    def add_errors(self, records: pl.DataFrame, errors: pl.DataFrame) -> None:
        placed = errors.join(records.select(RECORD_NO, LINE), RECORD_NO)
        self.groups = error_groups.combined([*self.groups, *error_groups.of_frame(placed, pl.col(LINE))])

    @property
    def refusals(self) -> list[ErrorGroup]:
        return self.groups[:_CAUSES_SHOWN]


def preview_from(file: File) -> Preview:
    """What the file's row says."""
    names = ("file_name", "request_type", "status", "error_code", "error_message", "error_hint")
    return Preview(**{name: getattr(file, name) for name in (*names, *_COUNTS, *_ROWS)})


def try_out(work: Work, missing: Missing | None) -> tuple[Preview, pl.DataFrame | None]:
    """Call it in a transaction. Also gives the causes, if the file is atomic and would be rolled back."""
    connection = work.engine.connection
    if work.file.status != "PENDING":
        requeue.from_rows(work, 1)
    with closing(Differences(work)) as differences:
        try:
            found = _apply(work, check_deferred=not work.request_type.atomic)
        except psycopg.Error as error:
            if not (work.request_type.atomic and refusal.blames_a_record(error)):
                raise
            found = _apply(work, check_deferred=True)
        tables = differences.tables() if found.refused is None else []
    preview = replace(
        preview_from(files.get(connection, work.file.file_id)),
        status="COMPLETE",
        error_code=None,
        error_message=None,
        error_hint=None,
        refusals=found.refusals,
        not_tried=[one.label for one in work.request_type.services if one.kind in ("python", "http")],
    )
    if found.refused is None:
        return replace(preview, tables=_with_left(work, tables, found.left), missing=missing), None
    rolled_back = replace(
        preview,
        status="ERROR",
        error_code=Code.ROLLED_BACK.value,
        error_message="A record would fail, and its request type is atomic. Nothing would be applied.",
        failed=preview.failed + preview.pending,
        pending=0,
    )
    return rolled_back, found.refused


def _apply(work: Work, *, check_deferred: bool) -> _Findings:
    """Records that pass get no rows, which nobody would ever read."""
    connection, found = work.engine.connection, _Findings()
    progress = work.engine.progress(f"Trying {work.file.file_name}", work.file.pending)
    with connection.transaction() as savepoint, progress as count:
        screen(work)
        applier = OnceApplier(work, connection, waiting_keys(work), trial=True)
        applier.begin(check_deferred=check_deferred)
        for unit in work.units():
            if (records := work.take(connection, unit)) is None:
                continue
            checked = work.judged(connection, records)
            applied = applier.apply(checked.valid if work.request_type.services else checked.valid.clear())
            failed = failures.joined([checked.failed, applied.failed])
            if (errors := outcomes.errors_among(failed)).height:
                found.add_errors(records, errors)
                if work.request_type.atomic:
                    found.refused = outcomes.errors_among(applied.failed)
                    raise psycopg.Rollback(savepoint)
            if failed.height:
                outcomes.settle(connection, work, failures.among(records, failed), failed, outcomes.WAIT)
            passed = failures.without(records, failed).height if work.request_type.services else 0
            files.count(connection, work.file.file_id, {"PROCESSED": passed}, applied.tally)
            found.left += applied.left
            count(unit.record_count)
        snapshot.end_missing(work)
        server_log.execute(connection, "SET CONSTRAINTS ALL IMMEDIATE", confidential=work.file.confidential)
        connection.execute("SET CONSTRAINTS ALL DEFERRED")
    return found


def _with_left(work: Work, tables: list[TableChanges], left: Counter[int]) -> list[TableChanges]:
    by_name = {one.table: one for one in tables}
    for number, target in work.plan.targets.items():
        one = by_name.get(target.table.name, TableChanges(target.table.name))
        by_name[one.table] = replace(one, left=one.left + left[number])
    return [by_name[name] for name in sorted(by_name)]
