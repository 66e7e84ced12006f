"""Judges a file before anything of it is committed, and holds one that trips a guard."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from enum import Enum, auto

import polars as pl
import psycopg

from ftran.config.type_spec import Guards, RowLimits
from ftran.engine import apply, partition
from ftran.engine.apply import Commit
from ftran.engine.work import Work
from ftran.errors import Code
from ftran.features.approvals import holds
from ftran.features.approvals.holds import approval_of, held, hold
from ftran.features.dry_run.dry_run import Trial, tried
from ftran.features.dry_run.preview import Preview, TableChanges, Trip
from ftran.features.snapshots import snapshot
from ftran.features.snapshots.snapshot import Missing
from ftran.store import catalog, files, locks

_MOVED = Trip("figures_moved", "The data has moved since it was approved, so those figures no longer hold.")


class Judgement(Enum):
    """Of a file that is not held."""

    TO_APPLY = auto()
    APPLIED = auto()
    ROLLED_BACK = auto()


def judge(work: Work, start: Callable[[Work], None] | None, error_limit: int | None) -> Judgement:
    """Raises HELD once it is held. With `start`, the trial of a file that passes may be committed."""
    if work.file.processed or not (work.request_type.guards or work.request_type.snapshot):
        return Judgement.TO_APPLY
    start = start if _trial_can_stand(work) else None
    # A reader of the user's tables could queue behind someone who waits for the trial, and never give way.
    reads_tables = work.plan.references or work.plan.lookups
    reader = None if work.engine.is_pinned or reads_tables else work.engine.connection
    with work.engine.clone() as clone:
        on_clone = replace(work, engine=clone)
        with clone.connection.transaction():
            missing = snapshot.find_missing(on_clone)

        def attempt() -> tuple[Preview, pl.DataFrame | None, bool]:
            with clone.connection.transaction() as savepoint:
                if start:
                    start(on_clone)
                with tried(on_clone, missing, Commit.IF_PASSED if start else Commit.NONE, reader) as trial:
                    preview, refused = _verdict_on(trial), trial.found.refused
                is_kept = bool(start) and refused is None and _may_commit(work, preview, error_limit)
                if not is_kept:
                    raise psycopg.Rollback(savepoint)
            return preview, refused, is_kept

        preview, refused, is_kept = locks.giving_way(clone.connection, attempt, keep=bool(start))
    if refused is not None:
        if work.file.status != "PENDING":
            partition.requeue_rows(work, 1)
        apply.roll_back(work, refused)
        return Judgement.ROLLED_BACK
    if preview.trips:
        raise hold(work, preview)
    return Judgement.APPLIED if is_kept else Judgement.TO_APPLY


def _trial_can_stand(work: Work) -> bool:
    """Whether it does all that a run would, in the same order, and has a chance to pass."""
    request_type, guards = work.request_type, work.request_type.guards or Guards()
    if work.engine.is_pinned or (guards.approval and not _approved(work)):
        return False
    if not request_type.services or any(one.kind in ("python", "http") for one in request_type.services):
        return False
    return not (work.has_lost_its_lanes() if work.file.status == "PENDING" else work.units())


def _verdict_on(trial: Trial) -> Preview:
    """No guard limits new rows, so they are counted only for a person, or to be compared with an approval."""
    work = trial.work
    if trial.found.refused is not None:
        return trial.preview()
    if not _approved(work) and not (rough := judged(work, trial.preview(with_appended=False))).trips:
        return rough
    return judged(work, trial.preview())


def _may_commit(work: Work, preview: Preview, error_limit: int | None) -> bool:
    """If not, and it trips nothing, a run stops it as it would stop any file."""
    is_over_limit = error_limit is not None and preview.failed > error_limit
    return not (preview.trips or is_over_limit or (work.request_type.atomic and preview.pending))


def _approved(work: Work) -> Preview | None:
    approval = approval_of(work.engine.connection, work.file, Code.HELD)
    return approval.preview if approval else None


def judged(work: Work, preview: Preview) -> Preview:
    """With the guards that it trips. None does once just these figures have been approved."""
    approved = _approved(work)
    if work.file.processed or (approved and approved.figures == preview.figures):
        return preview
    if not (trips := [*([_MOVED] if approved else []), *_trips(work, preview)]):
        return preview
    return held(preview, Code.HELD, trips)


def _trips(work: Work, preview: Preview) -> Iterator[Trip]:
    connection, guards = work.engine.connection, work.request_type.guards or Guards()
    if preview.missing and work.request_type.snapshot:
        yield from _of_snapshot(preview.missing, work.request_type.snapshot.max_missing_percent)
    # A post's sender hears of each failure at once, and one bad record must not hold the type.
    if work.file.feed != files.POSTS_FEED:
        what, limit = "records would fail", guards.max_failed_percent
        yield from _of_share("max_failed_percent", limit, preview.failed, preview.total, what)
    own = {catalog.table(connection, name).name: limits for name, limits in guards.tables.items()}
    for table in preview.tables:
        yield from _of_table(table, own.get(table.table, guards), guards)
    if (limit := guards.max_count_change_percent) is not None and snapshot.is_whole(work):
        usual = holds.usual_count(connection, work.file)
        if usual is not None and _is_over(abs(preview.total - usual), usual, limit):
            message = f"Its record count, {preview.total:,}, is over {limit:g}% from the usual {usual:,}."
            yield Trip("max_count_change_percent", message)
    if guards.approval:
        yield Trip("approval", f"Every file of {preview.request_type} needs a second person's approval.")


def _of_snapshot(missing: Missing, limit: float) -> Iterator[Trip]:
    if missing.unusable:
        yield Trip("snapshot", f"{missing.unusable} If approved, it ends no row of {missing.table}.")
    what = f"rows of {missing.table} are missing from it"
    yield from _of_share("max_missing_percent", limit, missing.rows, missing.of_rows, what)


def _of_table(table: TableChanges, own: RowLimits, general: RowLimits) -> Iterator[Trip]:
    def limit(name: str) -> float | None:
        found: float | None = getattr(general if getattr(own, name) is None else own, name)
        return found

    if table.truncated and (limit("max_deleted"), limit("max_deleted_percent")) != (None, None):
        yield Trip("max_deleted", f"{table.table} would be truncated.")
    for verb, rows in (("changed", table.changed), ("deleted", table.deleted)):
        what, name = f"rows of {table.table} would be {verb}", f"max_{verb}"
        if (most := limit(name)) is not None and rows > most:
            yield Trip(name, f"{rows:,} {what}, and the limit is {most:,}.")
        yield from _of_share(f"{name}_percent", limit(f"{name}_percent"), rows, table.rows_before or 0, what)


def _of_share(guard: str, limit: float | None, part: int, whole: int, what: str) -> Iterator[Trip]:
    if limit is not None and _is_over(part, whole, limit):
        yield Trip(guard, f"{part:,} of {whole:,} {what}, and the limit is {limit:g}%.")


def _is_over(part: int, whole: int, percent: float) -> bool:
    return part * 100 > Decimal(str(percent)) * whole
