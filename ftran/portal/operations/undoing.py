"""Undoing a file: its plan first, then just that plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ftran.batch.engine import Engine
from ftran.batch.undoing import undo as engine_undo
from ftran.batch.undoing.conflicts import Conflict
from ftran.errors import FtranError
from ftran.portal.access import actions, rights
from ftran.portal.access.user import User
from ftran.portal.operations import entities, errands
from ftran.portal.operations.masking import Masking, masked
from ftran.portal.operations.mending import Outcome


def plan(user: User, engine: Engine, file_id: int) -> engine_undo.Undo:
    rights.file_for(engine, user, file_id, "operator")
    with _quoting_nothing():
        found = engine_undo.plan(engine, file_id)
    masking = Masking(user, engine)
    visible = entities.sources_of(user, engine, (one.file_id for one in found.conflicts))

    def shown(one: Conflict) -> Conflict:
        def value(column: str | None, text: str | None) -> str | None:
            return masked(text) if masking.hides(one.table, column or "") else text

        return replace(
            one,
            key={column: value(column, text) for column, text in one.key.items()},
            before_file=value(one.column, one.before_file),
            after_file=value(one.column, one.after_file),
            now=value(one.column, one.now),
            actor=one.actor if masking.shows_rows_of(one.table) else None,
            file_id=one.file_id if one.file_id in visible else None,
        )

    examples = [row for one in found.examples for row in masking.rows(one.table, [one])]
    return replace(found, examples=examples, conflicts=list(map(shown, found.conflicts)))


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
