"""Takes an accepted file as far as it can go. It can be called any number of times."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import msgspec
import psycopg

from ftran.config.request_type import RequestType
from ftran.engine import apply, closing, partition, preconditions
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.lanes import Lanes
from ftran.engine.outcomes import ignore_the_rest, keep_waiting
from ftran.engine.state import RETRIED, Step, take_step
from ftran.engine.type_lock import type_lock
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, NeedsChoiceError
from ftran.features.approvals import guards, holds, resending
from ftran.features.approvals.guards import Judgement
from ftran.features.corrections.origin import Correction
from ftran.features.corrections.ties import tie
from ftran.features.duplicates import verdicts
from ftran.features.duplicates.deduplicate import deduplicate
from ftran.features.history import tracking
from ftran.features.reconcile import figures
from ftran.features.recovery.manifests import require_written
from ftran.features.snapshots import snapshot
from ftran.records import failures
from ftran.secrecy.causes import made_confidential_if_due
from ftran.services.table_checks import TableAlteredError
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import NOW, File

_TRANSIENT = (Code.INTERRUPTED, Code.SETUP_FAULT, Code.FEED_BLOCKED, Code.HELD)
_PLANS = 5


def advance(engine: Engine, file_id: int, options: Options, *, retry: bool = False) -> File:
    """Apply what is left of the file, end it, write its error log and archive it.

    With `retry`, the records that wait in a file that has ended are applied too.
    Raises where the file cannot go on. It then stays as it is, for the next call.
    """
    connection = engine.connection
    with type_lock(connection, files.get(connection, file_id).request_type):
        file = files.get(connection, file_id)
        if options.replay:
            return _with_replanning(engine, file, lambda now: _apply_as_before(Work.of(engine, now), options))
        if options.error_log_path and options.error_log_path != file.error_log_path:
            file = files.update(connection, file_id, error_log_path=options.error_log_path)
        current = _current_type(engine, file)
        if file.status == "HELD":
            raise holds.held_error(file)
        if file.status == "PENDING" or (retry and _has_work_left(connection, file)):
            if file.closed_at:
                files.open_retry(connection, file)
            try:
                file = settle_records(engine, file, options)
            except FtranError as error:
                _after_stop(engine, file, error)
                raise
            figures.refresh(connection, file, current)
        elif retry and _has_only_its_end_left(connection, file):
            with connection.transaction():
                file = _conclude(Work.of(engine, file))
        if file.closed_at:
            return _end_retry(engine, file) if retry else file
        return closing.close(engine, file, engine.home.settings(current, file.feed_name))


def _has_only_its_end_left(connection: Connection, file: File) -> bool:
    """Its retry was killed after the last record. It may have been undone or purged since."""
    return file.state in RETRIED and not file.purged_at and files.has_open_retry(connection, file)


def _end_retry(engine: Engine, file: File) -> File:
    try:
        file = file if file.purged_at else closing.write_error_log(engine, file)
    except FtranError as error:
        if error.code is not Code.INTERRUPTED:  # It is reported once, and stops no later retry.
            files.close_retry(engine.connection, file)
        raise
    files.close_retry(engine.connection, file)
    return file


def _current_type(engine: Engine, file: File) -> RequestType:
    if file.request_type in engine.home.request_type_codes():
        return engine.home.request_type(file.request_type)
    return files.request_type(engine.connection, file)


def settle_records(engine: Engine, file: File, options: Options) -> File:
    """The part of `advance` that stays in the database. Call it under the type lock."""
    current = _current_type(engine, file)
    file = made_confidential_if_due(engine.connection, engine.home, file)
    with explaining(confidential=file.confidential):
        return _with_replanning(engine, file, lambda now: _settle_records(engine, now, current, options))


def give_up(work: Work, why: FtranError) -> None:
    """Cancel a PENDING file. Call it in a transaction, under the type lock."""
    ignore_the_rest(work)
    take_step(work.engine.connection, work.file, Step.CANCEL, why)
    verdicts.forget(work.engine.connection, work.file)


def _with_replanning(engine: Engine, file: File, attempt: Callable[[File], File]) -> File:
    """Where a table is altered meanwhile, `attempt` is called again for the records that are left."""
    for _ in range(_PLANS - 1):
        with suppress(TableAlteredError):
            return attempt(file)
        file = files.get(engine.connection, file.file_id)
    return attempt(file)


def _apply_as_before(work: Work, options: Options) -> File:
    """Each of these records took effect once, so a unit in which one fails applies nothing."""
    if work.request_type.atomic:
        apply.apply_atomically(work)
    else:
        _apply_in_lanes(work, options, work.file.failed)
    return files.get(work.engine.connection, work.file.file_id)


def _has_work_left(connection: Connection, file: File) -> bool:
    return bool(file.pending) or file.state == "APPROVED" or snapshot.is_due(connection, file)


def _settle_records(engine: Engine, file: File, current: RequestType, options: Options) -> File:
    connection = engine.connection
    is_new = file.status == "PENDING"
    if is_new:
        preconditions.require_first_in_feed(engine, file)
    work = _tied(preconditions.under_agreed_services(Work.of(engine, file), current, options))
    if engine.home.entities and _may_name_a_partition(work):
        tracking.track_new_partitions(connection)
    work = _with_unit_size(work, current, options.thread_count)
    is_applied = work.request_type.process or not is_new
    if is_applied:
        preconditions.require_unblocked(work)
    if doubt := resending.reason_to_hold(work, current):
        raise holds.hold(work, doubt)
    options = with_verdicts(work, current, options)
    error_limit, judgement = preconditions.error_limit(work, current, options), Judgement.TO_APPLY
    if is_applied:
        judgement = guards.judge(work, None if options.thread_pool else start, error_limit)
    if judgement is Judgement.ROLLED_BACK:
        return files.get(connection, file.file_id)
    if judgement is Judgement.TO_APPLY:
        _run_units(work, options, error_limit, is_applied=is_applied)
    with connection.transaction():
        snapshot.end_missing(work)
        return _conclude(work)


def _may_name_a_partition(work: Work) -> bool:
    has_script = any(one.kind in ("sql", "python") for one in work.request_type.services)
    tables = (target.table for target in work.plan.targets.values())
    return has_script or any(table.derives or table.has_user_triggers for table in tables)


def _conclude(work: Work) -> File:
    """Once its records have had their try. Call it in a transaction."""
    file = verdicts.conclude(work)
    is_mended = file.error_code == Code.ROLLED_BACK and not file.failed + file.pending
    is_over = file.state in ("RUNNING", "APPROVED") or is_mended
    return take_step(work.engine.connection, file, Step.COMPLETE) if is_over else file


def _run_units(work: Work, options: Options, error_limit: int | None, *, is_applied: bool) -> None:
    connection = work.engine.connection
    start(work)
    if is_applied and work.request_type.posts:
        require_written(work.engine, work.file, "posted")
    if work.file.status != "PENDING":
        with connection.transaction():
            keep_waiting(work)
            partition.requeue_rows(work, options.thread_count)
    if not is_applied:
        _keep_for_later(work, options, error_limit)
    elif work.request_type.atomic and options.thread_pool and work.units():
        _apply_in_pool(work, options, None)
    elif work.request_type.atomic:
        apply.apply_atomically(work)
    else:
        _apply_in_lanes(work, options, error_limit)


def start(work: Work) -> None:
    """The first time, it gets its place in the order. One that was cancelled before it began has had one."""
    file = work.file
    place = {} if file.start_tick else {"start_tick": file.end_tick or NOW, "started_at": NOW}
    if file.status == "PENDING":
        take_step(work.engine.connection, file, Step.START, None, **place)
    elif place:
        files.update(work.engine.connection, file.file_id, **place)


def with_verdicts(work: Work, current: RequestType, options: Options) -> Options:
    """Records that share an id are judged one by another, so they must share a lane."""
    if not verdicts.judge(work, current):
        return options
    key = {*work.plan.order.key.names}
    if key and key <= {*current.record_id} and not work.plan.order.serial:
        return options
    if len({unit.lane for unit in work.units()}) > 1:
        partition.repartition(work, 1)
    return replace(options, threads=1)


def _tied(work: Work) -> Work:
    """A correction from before there were kinds, of which nothing has been applied."""
    file, connection = work.file, work.engine.connection
    if file.kind != "correction" or file.screened_at or file.status != "PENDING":
        return work
    try:
        with connection.transaction():
            return Work.of(work.engine, tie(work, Correction(int(file.corrects_file_id or 0))))
    except FtranError as error:
        if not (isinstance(error, NeedsChoiceError) or error.code.file_status):
            raise
        hint = f"Give it up with `ftran cancel {file.file_id}`, and hand it in again with `ftran correct`."
        raise FtranError(Code.NEEDS_CHOICE, f"{file} cannot go on. {error.message}", hint) from None


def _with_unit_size(work: Work, current: RequestType, threads: int) -> Work:
    """With today's unit_records. A file that was interrupted, as by a time-out, is cut into such units."""
    size = work.engine.home.settings(current, work.file.feed_name).unit_records
    work = replace(work, settings=msgspec.structs.replace(work.settings, unit_records=size))
    if work.file.error_code == Code.INTERRUPTED:
        counts = [unit.record_count for unit in work.units()]
        # Keys fall unevenly into lanes, so a single unit may be larger than the setting.
        if sum(counts) > size * len(counts) or max(counts, default=0) > size * 1.25:
            partition.repartition(work, threads)
    return work


def _apply_in_lanes(work: Work, options: Options, error_limit: int | None) -> None:
    if work.has_lost_its_lanes() or (options.file_chunks and not work.file.started_at):
        partition.repartition(work, options.thread_count, equal=options.file_chunks)
    _check_and_deduplicate(work, error_limit)
    if options.thread_pool:
        _apply_in_pool(work, options, error_limit)
    else:
        Lanes(work, error_limit).run(options.thread_count)


def _apply_in_pool(work: Work, options: Options, error_limit: int | None) -> None:
    from ftran.workers.run import PoolRun  # It imports Procrastinate.

    tracking.tell_workers(work.engine.connection, work.engine.home)
    PoolRun(work, options, error_limit).run()


def _keep_for_later(work: Work, options: Options, error_limit: int | None) -> None:
    """Upload only: each record gets its row, as PENDING or ERROR."""
    connection = work.engine.connection
    if work.request_type.atomic:
        blocks = (work.read(connection, unit) for unit in work.units())
        if any(records is not None and work.check(connection, records).failed.height for records in blocks):
            return apply.roll_back(work, failures.NONE)
    _check_and_deduplicate(work, error_limit)
    Lanes(work, None, only_checks=True).run(options.thread_count)


def _check_and_deduplicate(work: Work, error_limit: int | None) -> None:
    if error_limit is not None:
        apply.count_field_errors_first(work, error_limit)
    deduplicate(work)


def _after_stop(engine: Engine, file: File, error: FtranError) -> None:
    """Leave the cause with the file, and the errors so far in its log, if the servers can be reached."""
    with suppress(psycopg.Error, FtranError):
        file = files.get(engine.connection, file.file_id)
        if file.closed_at and file.pending:
            files.close_retry(engine.connection, file)  # Its waiting records bring it back.
        if file.status == "PENDING":
            file = note_stop(engine.connection, file, error)
        elif file.status != "HELD":
            with engine.connection.transaction():
                keep_waiting(Work.of(engine, file))
                if file.state == "APPROVED" and error.code not in _TRANSIENT:
                    take_step(engine.connection, file, Step.COMPLETE)
        if error.code is Code.TOO_MANY_ERRORS:
            closing.write_error_log(engine, file)


def note_stop(connection: Connection, file: File, error: FtranError) -> File:
    """For a PENDING file. One that only waits for another has not stopped."""
    if error.code in (Code.HELD, Code.FEED_BLOCKED):
        # The code HELD is for the file that is, not for those that wait for it.
        error = FtranError(Code.FEED_BLOCKED, error.message, error.hint)
        if not file.start_tick and file.state != "STOPPED":
            return files.update(connection, file.file_id, **files.cause_columns(error))
    return take_step(connection, file, Step.STOP, error)
