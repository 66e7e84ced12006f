"""Applies a file as a run would, to see what comes of it. The caller rolls it back."""

from collections import Counter
from contextlib import closing

import polars as pl
from msgspec.structs import replace

from ftran.batch.applying import requeue
from ftran.batch.applying.apply import Commit, UnitLoop
from ftran.batch.applying.snapshot import Missing
from ftran.batch.applying.work import Work
from ftran.batch.guarding.differences import Differences
from ftran.batch.guarding.preview import Preview, TableChanges
from ftran.errors import Code
from ftran.store import files
from ftran.store.files import File

_CAUSES_SHOWN = 20
_COUNTS = ("total", "processed", "failed", "skipped", "pending")
_ROWS = ("rows_inserted", "rows_changed", "rows_left", "rows_deleted")


def preview_from(file: File) -> Preview:
    """What the file's row says."""
    names = ("file_name", "request_type", "status", "error_code", "error_message", "error_hint")
    return Preview(**{name: getattr(file, name) for name in (*names, *_COUNTS, *_ROWS)})


def try_out(work: Work, missing: Missing | None) -> tuple[Preview, pl.DataFrame | None]:
    """Call it in a transaction. Also gives the causes, if the file is atomic and would be rolled back."""
    connection = work.engine.connection
    if work.file.status != "PENDING":
        requeue.from_rows(work, 1)
    progress = work.engine.progress(f"Trying {work.file.file_name}", work.file.pending)
    with closing(Differences(work)) as differences, progress as count:
        only_checks = not work.request_type.services
        with closing(UnitLoop(work, connection, Commit.NONE, only_checks=only_checks)) as loop:
            found = loop.run(None, count)
        tables = differences.tables() if found.refused is None else []
    preview = replace(
        preview_from(files.get(connection, work.file.file_id)),
        status="COMPLETE",
        error_code=None,
        error_message=None,
        error_hint=None,
        refusals=found.errors[:_CAUSES_SHOWN],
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


def _with_left(work: Work, tables: list[TableChanges], left: Counter[int]) -> list[TableChanges]:
    by_name = {one.table: one for one in tables}
    for number, target in work.plan.targets.items():
        one = by_name.get(target.table.name, TableChanges(target.table.name))
        by_name[one.table] = replace(one, left=one.left + left[number])
    return [by_name[name] for name in sorted(by_name)]
