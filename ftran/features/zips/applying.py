"""Takes a zip's members through in their order: each by itself, or all in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import polars as pl
import psycopg

from ftran.engine import apply, outcomes, preconditions
from ftran.engine.advance import advance, give_up, note_stop, settle_records, start
from ftran.engine.context import Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.state import Step, take_step
from ftran.engine.type_lock import file_lock
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.features.approvals import holds, resending
from ftran.features.dry_run.preview import Preview
from ftran.features.recovery.manifests import queue_due
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.services.applier import guard_against_commits
from ftran.store import files, frames, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "applying.sql")

_Step = Callable[[File], object]
"""Advances a file as part of the batch."""


def advance_zip(engine: Engine, zipped: File, options: Options, step: _Step) -> File:
    """As `advance`. Raises where a member cannot go on, and the zip then waits with it."""
    connection = engine.connection
    with file_lock(connection, zipped):
        zipped = files.get(connection, zipped.file_id)
        if zipped.status == "PENDING":
            try:
                with explaining(confidential=zipped.confidential):
                    _apply_members(engine, zipped, options, step)
            except FtranError as error:
                _note_stop(connection, zipped, error)
                raise
        for member in _open_members(connection, zipped):
            step(member)
        if zipped.status == "PENDING":
            # Its end must follow its members' in the archive too.
            queue_due(engine)
            _end(connection, zipped)
        return advance(engine, zipped.file_id, options)


def _apply_members(engine: Engine, zipped: File, options: Options, step: _Step) -> None:
    connection = engine.connection
    is_atomic = files.request_type(connection, zipped).atomic
    if is_atomic and (lost := _first_lost(connection, zipped)):
        with connection.transaction():
            _give_up_members(engine, zipped, f"Its zip is atomic, and {lost} was given up.")
    if all(member.ended_at for member in files.members(connection, zipped)):
        return
    preconditions.require_first_in_feed(engine, zipped)
    for member in _open_members(connection, zipped):
        _ask_first(engine, member)
    start(Work.of(engine, zipped))
    # A recovery needs the zip before any of its members.
    queue_due(engine)
    if is_atomic:
        return _apply_all_or_none(engine, zipped, options)
    for member in _open_members(connection, zipped):
        _advance_corrections(connection, member, step)
        step(member)
        _advance_corrections(connection, member, step)


def _open_members(connection: Connection, zipped: File) -> list[File]:
    return [member for member in files.members(connection, zipped) if not member.closed_at]


def _first_lost(connection: Connection, zipped: File) -> File | None:
    """The member whose fault it is, where one was rolled back or given up."""
    lost = [member for member in files.members(connection, zipped) if member.status == "ERROR"]
    return min(lost, key=lambda member: member.end_tick or 0, default=None)


def _ask_first(engine: Engine, member: File) -> None:
    """Whether a member repeats another file, or is late, is known before any is applied."""
    if member.status == "HELD" and not member.ended_at:
        raise holds.held_error(member)
    if member.status == "PENDING" and member.request_type in engine.home.request_type_codes():
        work = Work.of(engine, member)
        if doubt := resending.reason_to_hold(work, engine.home.request_type(member.request_type)):
            raise holds.hold(work, doubt)


def _advance_corrections(connection: Connection, member: File, step: _Step) -> None:
    """Those that were queued in its line, since no other run comes for them."""
    for file in files.unfinished(connection, member.request_type, member.feed):
        if not file.member_of:
            step(file)
        elif file.start_tick:
            return


def _note_stop(connection: Connection, zipped: File, error: FtranError) -> None:
    if error.code.is_hold:
        error = FtranError(Code.FEED_BLOCKED, error.message, error.hint)
    with suppress(psycopg.Error, FtranError):
        note_stop(connection, files.get(connection, zipped.file_id), error)


def _end(connection: Connection, zipped: File) -> None:
    """One of which nothing took effect may be sent again."""
    members, lost = files.members(connection, zipped), _first_lost(connection, zipped)
    if lost is None or any(member.status == "COMPLETE" or member.processed for member in members):
        take_step(connection, take_step(connection, zipped, Step.START), Step.COMPLETE)
        return
    is_rolled_back = lost.error_code == Code.ROLLED_BACK
    why = FtranError(
        Code.ROLLED_BACK if is_rolled_back else Code.CANCELLED,
        f"Its member {lost} was {'rolled back' if is_rolled_back else 'given up'}. Nothing was applied.",
        f"`ftran records {lost.file_id}` shows why. " * is_rolled_back + _send_again(zipped),
    )
    take_step(connection, zipped, Step.ROLL_BACK if is_rolled_back else Step.CANCEL, why)


def _send_again(zipped: File) -> str:
    return f"Have all of {zipped.file_name} sent again. The same name is fine."


def give_up_with_members(engine: Engine, file: File, why: FtranError) -> None:
    """Any PENDING file. Call it in a transaction, and then `close`."""
    if file.member_count:
        _give_up_members(engine, file, f"Its zip was cancelled by {engine.actor}.")
        why.hint = f"`ftran records {file.file_id}` lists its members, whose rejects have the other records."
    give_up(Work.of(engine, file), why)


def _give_up_members(engine: Engine, zipped: File, message: str) -> None:
    """Those that have not ended. One that is held is declined."""
    connection = engine.connection
    for member in files.members(connection, zipped):
        if member.status == "HELD" and not member.ended_at:
            holds.decide(connection, member, "DECLINED", engine.actor)
            member = take_step(connection, member, Step.APPROVE)
        if member.status == "PENDING":
            hint = f"`ftran rejects {member.file_id}` writes the records that were not applied."
            give_up(Work.of(engine, member), FtranError(Code.CANCELLED, message, hint))


def close(engine: Engine, file: File) -> File:
    """Any file that was given up, and its zip if that has nothing left to apply. It needs `file_lock`."""
    connection = engine.connection
    zipped = files.zip_of(connection, file) or file
    if zipped.member_count and not zipped.closed_at:
        is_over = all(member.ended_at for member in files.members(connection, zipped))
        if is_over or files.request_type(connection, zipped).atomic:
            advance_zip(engine, zipped, Options(), lambda one: advance(engine, one.file_id, Options()))
        elif zipped.state == "STOPPED":
            take_step(connection, zipped, Step.RELEASE)
        elif zipped.status == "PENDING":
            files.update(connection, zipped.file_id, **files.cause_columns(None))
    return advance(engine, file.file_id, Options())


# An atomic zip.


def _apply_all_or_none(engine: Engine, zipped: File, options: Options) -> None:
    """A hold, and the causes of a failure, must be carried out of the transaction that is rolled back."""
    connection = engine.connection
    members = [one for one in files.members(connection, zipped) if one.status == "PENDING"]
    held: Preview | None = None
    is_refused = False
    connection.execute(_SQL["create"])
    with _in_one_transaction(engine, members) as (pinned, transaction):
        for member in members:
            try:
                settle_records(pinned, member, replace(options, thread_pool=None))
            except apply.RolledBackError as error:
                _keep_causes(connection, error)
                is_refused = True
                raise psycopg.Rollback(transaction) from None
            except FtranError as error:
                if not error.code.is_hold or files.get(pinned.connection, member.file_id).status != "HELD":
                    raise
                held = holds.holds_of(pinned.connection, member.file_id)[-1].preview
                raise psycopg.Rollback(transaction) from None
    if held:
        raise holds.hold(Work.of(engine, member), held)
    if is_refused:
        with connection.transaction():
            for one in sorted(members, key=lambda one: one is not member):
                _roll_back(Work.of(engine, one), zipped, member)
    connection.execute(_SQL["drop"])


@contextmanager
def _in_one_transaction(engine: Engine, members: list[File]) -> Iterator[tuple[Engine, psycopg.Transaction]]:
    with engine.clone() as clone:
        clone.is_pinned = True
        for member in members:
            guard_against_commits(clone.connection, files.request_type(clone.connection, member))
        with clone.connection.transaction() as transaction:
            yield clone, transaction


def _keep_causes(connection: Connection, error: apply.RolledBackError) -> None:
    """While the members before it are still applied, since its records may refer to their rows."""
    work = error.work
    for unit in work.units():
        if (records := work.read(work.engine.connection, unit)) is not None:
            checked = work.judged(work.engine.connection, records)
            causes = [outcomes.errors_among(checked.failed), failures.among(error.refused, records)]
            rows = failures.joined(causes).rename({RECORD_NO: "record_no"})
            visible = pl.col(pl.String).str.replace_all("\0", "\u2400", literal=True)
            frames.copy_into(connection, "pg_temp.ftran_causes", rows.with_columns(visible))


def _roll_back(work: Work, zipped: File, at_fault: File) -> None:
    """The other members' records show the faults that need no database, to be mended at one go."""
    connection, is_at_fault, count = work.engine.connection, work.file.file_id == at_fault.file_id, 0
    start(work)
    for unit in work.units():
        if (records := work.take(connection, unit)) is None:
            continue
        if is_at_fault:
            span = {"first": records[RECORD_NO].min(), "last": records[RECORD_NO].max()}
            own = failures.among(frames.fetch(connection, _SQL["within"], span, failures.SCHEMA), records)
        else:
            own = work.validator.check(records, lambda _, values: values.clear(), None).failed
        count += own[RECORD_NO].n_unique()
        message = "was rolled back, since another record of its zip failed"
        rest = failures.of(failures.without(records, own), RecordCode.ROLLED_BACK, message)
        outcomes.settle(connection, work, records, failures.joined([own, rest]), "ERROR")
    cause = f"{count:,} of its records failed" if count else f"Records of {at_fault} failed"
    why = FtranError(
        Code.ROLLED_BACK,
        f"{cause}, and its zip is atomic. Nothing was applied.",
        f"`ftran records {(work.file if count else at_fault).file_id}` shows why. {_send_again(zipped)}",
    )
    take_step(connection, work.file, Step.ROLL_BACK, why)
