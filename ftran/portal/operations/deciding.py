"""Approving or declining a held file. Each names the hold whose figures the person saw."""

from ftran.batch import approval
from ftran.batch.engine import Engine
from ftran.batch.guarding.preview import Choice
from ftran.portal.access import actions, rights
from ftran.portal.access.user import User
from ftran.portal.operations import errands
from ftran.portal.operations.mending import Outcome


def approve(user: User, engine: Engine, file_id: int, hold_id: int, choice: Choice | None) -> Outcome:
    """Only the decision is stored. The background applies the file, so a restart loses nothing."""
    file = rights.file_for(engine, user, file_id, "operator")
    actions.note(file_id=file_id, hold_id=hold_id, choice=choice)
    errands.run(
        engine,
        file,
        lambda own: approval.note_approval(own, file_id, choice=choice, hold_id=hold_id, in_background=True),
    )
    return Outcome(is_done=False)


def decline(user: User, engine: Engine, file_id: int, hold_id: int) -> Outcome:
    file = rights.file_for(engine, user, file_id, "operator")
    actions.note(hold_id=hold_id)
    ended = errands.run(engine, file, lambda own: approval.decline(own, file_id, hold_id=hold_id))
    return Outcome(is_done=ended is not None)
