"""Undoing a file: its plan first, then just that plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ftran.batch.engine import Engine
from ftran.batch.undoing import undo as engine_undo
from ftran.batch.undoing.conflicts import Conflict
from ftran.batch.undoing.net_changes import Figures
from ftran.errors import FtranError
from ftran.history.events import Change
from ftran.portal.access import actions, rights
from ftran.portal.access.user import User
from ftran.portal.operations import entities, errands
from ftran.portal.operations.mending import Outcome
from ftran.portal.operations.stored_values import StoredValues


@dataclass(frozen=True)
class PutBack:
    column: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class UndoExample:
    table: str
    action: str
    """The undo's: insert, update or delete."""
    key: dict[str, str | None]
    values: list[PutBack]


@dataclass(frozen=True)
class UndoPlan:
    tables: list[Figures]
    examples: list[UndoExample]
    conflicts: list[Conflict]
    """The first of each table."""
    conflict_count: int
    merged_with: list[int]
    fingerprint: str


def plan(user: User, engine: Engine, file_id: int) -> UndoPlan:
    rights.file_for(engine, user, file_id, "operator")
    with _quoting_nothing():
        found = engine_undo.plan(engine, file_id)
    stored = StoredValues(user, engine)
    visible = entities.sources_of(user, engine, (one.file_id for one in found.conflicts))

    def put_back(table: str, column: str, change: Change) -> PutBack:
        return PutBack(column, *(stored.value(table, column, value) for value in change))

    def shown(one: Conflict) -> Conflict:
        before, after, now = (
            stored.value(one.table, one.column or "", value)
            for value in (one.before_file, one.after_file, one.now)
        )
        one = replace(one, key=stored.key(one.table, one.key), before_file=before, after_file=after, now=now)
        one = one if stored.shows_rows_of(one.table) else replace(one, actor=None)
        return one if one.file_id in visible else replace(one, file_id=None)

    examples = [
        UndoExample(
            one.table,
            one.action,
            stored.key(one.table, one.key),
            [put_back(one.table, *change) for change in one.changes.items()],
        )
        for one in found.examples
        if stored.shows_rows_of(one.table)
    ]
    conflicts = list(map(shown, found.conflicts))
    return UndoPlan(
        found.tables, examples, conflicts, found.conflict_count, found.merged_with, found.fingerprint
    )


def undo(user: User, engine: Engine, file_id: int, fingerprint: str, *, skip_conflicts: bool) -> Outcome:
    file = rights.file_for(engine, user, file_id, "operator")
    actions.note(fingerprint=fingerprint, skip_conflicts=skip_conflicts)

    def work(own: Engine) -> engine_undo.Undo:
        return engine_undo.undo(own, file_id, skip_conflicts=skip_conflicts, agreed=fingerprint)

    with _quoting_nothing():
        return Outcome(is_done=errands.run(engine, file, work) is not None)


@contextmanager
def _quoting_nothing() -> Iterator[None]:
    """The database's words may quote a whole row, with what other request types wrote."""
    try:
        yield
    except FtranError as error:
        raise FtranError(error.code, error.message, error.hint) from None
