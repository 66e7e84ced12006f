"""`ftran undo`: puts back what a file changed, from history, in one transaction."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import psycopg
from psycopg.types.json import Jsonb

from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.outcomes import ignore_the_rest, restore_replaced
from ftran.engine.state import Step, take_step
from ftran.engine.type_lock import file_lock
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.history import events
from ftran.features.recovery.manifests import changing
from ftran.features.retention.purge import require_records
from ftran.features.undo import conflicts, net_changes
from ftran.features.undo.conflicts import Conflict
from ftran.features.undo.net_changes import BY_OTHER_MEANS, ChangedTable, Figures, Reversal, cannot_undo
from ftran.features.undo.restore import Restore
from ftran.outbox.publishing import publish
from ftran.secrecy.causes import is_confidential
from ftran.services import refusal
from ftran.store import files, locks, queries
from ftran.store.database import Connection
from ftran.store.faults import explain
from ftran.store.files import NOW, File
from ftran.wording import counted

_SQL = queries.load(__package__, "undo.sql")
_OUTSIDE = {"http": "called outside the database", "python": "may have called outside the database"}

_CONFLICTS_LISTED = 50
_CONFLICTS_KEPT = 200


@dataclass(frozen=True)
class ConflictLeft:
    """What is kept of a conflict. It has no values, so neither a purge nor an erasure need find it."""

    table: str
    record_no: int | None
    column: str | None
    cause: str
    actor: str | None
    file_id: int | None

    @classmethod
    def of(cls, one: Conflict) -> "ConflictLeft":
        return cls(one.table, one.record_no, one.column, one.cause, one.actor, one.file_id)


@dataclass(frozen=True)
class Undo:
    """What an undo would do, or has done."""

    file: File
    tables: list[Figures]
    examples: list[Reversal]
    conflicts: list[Conflict]
    """The first of each table."""
    merged_with: list[int]
    """The other files of its job, which stay applied."""
    corrections: list[int]
    """Its corrections that have applied records, which stay applied too."""
    undone: bool = False
    set_by_triggers: list[str] = field(default_factory=list)
    """The columns to which the tables' own triggers gave other values than the old ones."""

    @property
    def conflict_count(self) -> int:
        return sum(table.conflicts for table in self.tables)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self.file.file_id, self.tables)).encode()).hexdigest()[:32]


class ConflictError(FtranError):
    def __init__(self, found: Undo) -> None:
        count = counted(found.conflict_count, "conflict")
        super().__init__(
            Code.UNDO_CONFLICT,
            f"The undo of {found.file} has {count}. Nothing was changed.",
            "Undo the later files first, or add --skip-conflicts to put back all the rest.",
        )
        self.plan = found


def plan(engine: Engine, file_id: int, *, most_conflicts: int | None = _CONFLICTS_LISTED) -> Undo:
    """Changes nothing. Raises where the file cannot be undone.

    It holds nobody up, except for a zip: a member's conflicts show only once the later ones are undone.
    """
    connection = engine.connection
    if (file := files.get(connection, file_id)).member_count:
        with _about(engine, file_id), file_lock(connection, file):
            attempt = partial(_attempt_zip, engine, file, True, None, most_conflicts)
            tried = locks.giving_way(connection, attempt, keep=False)
        return replace(tried, file=file, undone=False, set_by_triggers=[])
    with _about(engine, file_id), connection.transaction(force_rollback=True):
        work, tables, _ = _prepare(engine, file_id, lock=False)
        conflicts.with_constraints(work, tables)
        return _described(work, tables, most_conflicts)


def undo(
    engine: Engine,
    file_id: int,
    *,
    skip_conflicts: bool = False,
    agreed: str | None = None,
    most_conflicts: int | None = _CONFLICTS_LISTED,
) -> Undo:
    """All or nothing. `agreed` is the fingerprint of a plan, whose figures must still hold."""
    with changing(engine, file_id), _about(engine, file_id) as file:
        way = _attempt_zip if file.member_count else _attempt
        attempt = partial(way, engine, file, skip_conflicts, agreed, most_conflicts)
        return locks.giving_way(engine.connection, attempt, keep=True)


def require_possible(connection: Connection, file: File) -> None:
    """Raises what `plan` would, as far as that is known without reading rows or waiting for a table."""
    for one in (file, *filter(_took_effect, files.members(connection, file))):
        if one is file or not one.undone_at:
            _require_undoable(connection, one)
            with suppress(*locks.IN_THE_WAY), connection.transaction():
                connection.execute(_SQL["hardly_wait"])
                net_changes.changed_by(connection, one)


def conflicts_left(connection: Connection, file: File) -> list[ConflictLeft]:
    """The first of those that its undo left. An undo by the first release kept none."""
    ((kept,),) = connection.execute(_SQL["conflicts_left"], [file.file_id])
    return [ConflictLeft(**one) for one in kept or ()]


def records_left(connection: Connection, file: File) -> int | None:
    """How many of its records still apply, wholly or in part. None where that is not known."""
    count: int | None = connection.execute(_SQL["records_left"], [file.file_id]).fetchall()[0][0]
    return count


def _attempt_zip(
    engine: Engine, zipped: File, skip_conflicts: bool, agreed: str | None, most_conflicts: int | None
) -> Undo:
    """Its members, from the last to the first."""
    connection, done = engine.connection, []
    _require_undoable(connection, zipped)
    for member in reversed(files.members(connection, zipped)):
        if not member.undone_at and _took_effect(member):
            done.append(_attempt(engine, member, True, None, most_conflicts))
            connection.execute("DISCARD TEMP")
    found = Undo(
        zipped,
        [table for one in done for table in one.tables],
        [example for one in done for example in one.examples],
        [conflict for one in done for conflict in one.conflicts],
        [],
        [file_id for one in done for file_id in one.corrections],
    )
    _require_agreed(found, skip_conflicts, agreed)
    members = files.members(connection, zipped)
    for member in (one for one in members if one.state == "COMPLETE"):
        ignore_the_rest(Work.of(engine, member))
        _note_undone(engine, member, 0)
    file = _note_undone(engine, zipped, sum(member.undo_conflicts or 0 for member in members))
    by_triggers = [column for one in done for column in one.set_by_triggers]
    return replace(found, file=file, undone=True, set_by_triggers=by_triggers)


def _took_effect(file: File) -> bool:
    return bool(file.processed or file.rows_changed or file.rows_deleted)


def _attempt(
    engine: Engine, file: File, skip_conflicts: bool, agreed: str | None, most_conflicts: int | None
) -> Undo:
    connection = engine.connection
    work, tables, conflict_count = _prepare(engine, file.file_id, lock=True)
    connection.execute(_SQL["act_as"], [engine.actor])
    # The database finds a broken constraint for nothing, except where it would cascade.
    if not (agreed or conflict_count or conflicts.with_constraints(work, tables, only_cascading=True)):
        with suppress(psycopg.IntegrityError), connection.transaction():
            return _carry_out(work, tables, _described(work, tables, most_conflicts), insist=False)
    conflicts.with_constraints(work, tables)
    found = _described(work, tables, most_conflicts)
    _require_agreed(found, skip_conflicts, agreed)
    return _carry_out(work, tables, found, insist=True)


def _require_agreed(found: Undo, skip_conflicts: bool, agreed: str | None) -> None:
    if found.conflict_count and not skip_conflicts:
        raise ConflictError(found)
    if agreed and agreed != found.fingerprint:
        message = f"The data has moved since the plan to undo {found.file} was shown. Nothing was changed."
        raise FtranError(Code.UNDO_CONFLICT, message, "Ask for the undo again, to see its new plan.")


@contextmanager
def _about(engine: Engine, file_id: int) -> Iterator[File]:
    file = files.get(engine.connection, file_id)
    try:
        yield file
    except psycopg.Error as error:
        fault = explain(error)
        if fault.code is Code.SETUP_FAULT and str(error.sqlstate)[:2] in ("22", "23", "P0"):
            fault.code, fault.message = Code.CANNOT_UNDO, f"{file} cannot be undone. {fault.message}"
            fault.hint = "Nothing was changed. An old value no longer suits the table's rules or types."
        with explaining(confidential=file.confidential):
            raise fault from None


def _require_undoable(connection: Connection, file: File) -> None:
    if file.undone_at:
        raise FtranError(
            Code.UNDONE,
            f"{file} was already undone, by {file.undone_by} on {file.undone_at.astimezone():%Y-%m-%d}.",
            "Nothing more is needed.",
        )
    if not file.closed_at:
        hint = f"Run its feed again to finish it, or give it up with `ftran cancel {file.file_id}`."
        raise cannot_undo(file, "it has not finished", hint)
    require_records(file)
    if file.erased_at:
        raise cannot_undo(file, "an entity that it held was erased, so its history is no longer whole")
    if not any(map(_took_effect, (file, *files.members(connection, file)))):
        raise cannot_undo(file, "none of its records was applied", "`ftran files` lists the others.")
    for version in dict.fromkeys((file.version, file.services_version)):
        for service in files.request_type(connection, replace(file, services_version=version)).services:
            if service.kind in _OUTSIDE:
                raise cannot_undo(file, f"its service `{service.label}` {_OUTSIDE[service.kind]}")
    if untracked := connection.execute(_SQL["not_scratch"], [file.untracked_writes]).fetchall():
        causes = [
            f"{name}, which {'was tracked only later' if is_tracked else 'is not tracked'}"
            for name, is_tracked in untracked
        ]
        hint = (
            f"{BY_OTHER_MEANS} If a table need never be put back, say so and undo again: "
            f"COMMENT ON TABLE {untracked[0][0]} IS 'ftran: scratch'."
        )
        raise cannot_undo(file, f"it wrote to {', and to '.join(causes)}", hint)


def _prepare(engine: Engine, file_id: int, *, lock: bool) -> tuple[Work, list[ChangedTable], int]:
    connection = engine.connection
    file = files.get(connection, file_id)
    _require_undoable(connection, file)
    tables = net_changes.changed_by(connection, file)
    if lock and tables:
        # Readers go on. Writers wait, and so does a row that is about to refer to one of these.
        locks.lock_out_writers(connection, [table.name for table in tables])
        tables = net_changes.changed_by(connection, file)
    net_changes.read_as_history_does(connection)
    count = 0
    for table in tables:
        net_changes.build(connection, table)
        count += conflicts.changed_since(connection, table, file_id)
    # A later file's times are read in the zone in which it was applied.
    connection.execute("SET LOCAL TimeZone TO DEFAULT")
    work = Work.of(engine, file)
    return work, tables, count + conflicts.carried_later(work, tables)


def _described(work: Work, tables: list[ChangedTable], most_conflicts: int | None) -> Undo:
    connection, file = work.engine.connection, work.file
    figures = [net_changes.figures(connection, table) for table in tables]
    examples, listed = [], []
    for table, of in zip(tables, figures, strict=True):
        examples += net_changes.examples(connection, table, of)
        listed += conflicts.listing(connection, table, most_conflicts) if of.conflicts else []
    job = files.of_job(connection, file.merged_into) if file.merged_into else []
    others = [
        one.file_id for one in job if one.file_id != file.file_id and one.processed and not one.undone_at
    ]
    later = (one for one in files.relatives(connection, file) if one.file_id > file.file_id)
    corrections = [one.file_id for one in later if one.processed and not one.is_wholly_undone]
    return Undo(file, figures, examples, listed, others, corrections)


def _carry_out(work: Work, tables: list[ChangedTable], found: Undo, *, insist: bool) -> Undo:
    connection, file = work.engine.connection, work.file
    ignore_the_rest(work)
    is_secret = file.confidential or is_confidential(connection, work.engine.home, file.request_type)
    write = partial(refusal.execute_unlogged, connection, confidential=is_secret)
    set_by_triggers = Restore(connection, file, tables, found.tables, write).put_back(insist=insist)
    connection.execute(_SQL["sign_history"], [file.file_id, events.written_in_transaction(connection)])
    left = found.conflict_count
    if left:
        _note_conflicted_records(connection, file, tables)
    else:
        restore_replaced(work)
    file = _note_undone(work.engine, file, left, found.conflicts)
    publish(connection, work.engine.home, file)
    return replace(found, file=file, undone=True, set_by_triggers=set_by_triggers)


def _note_undone(engine: Engine, file: File, left: int, listed: Sequence[Conflict] = ()) -> File:
    but = f", except for {counted(left, 'conflict')}" if left else ""
    why = FtranError(
        Code.UNDONE,
        f"It was undone by {engine.actor}{but}.",
        "A part of it still applies, so to send it again needs --allow-duplicate."
        if left
        else "It may be sent again. The same name is fine.",
    )
    facts = {"undone_at": NOW, "undone_by": engine.actor, "undo_conflicts": left}
    if listed:
        facts["undo_left"] = Jsonb([asdict(ConflictLeft.of(one)) for one in listed[:_CONFLICTS_KEPT]])
    return take_step(engine.connection, file, Step.UNDO, why, **facts)


def _note_conflicted_records(connection: Connection, file: File, tables: list[ChangedTable]) -> None:
    writes = conflicts.writes_of_records(tables)
    connection.execute(_SQL["note_conflicted"].format(writes=writes), [file.file_id])
