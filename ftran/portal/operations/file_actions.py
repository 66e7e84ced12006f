"""What operators do to a file: retry, ignore, continue, cancel, correct, take again, decide and undo.

None of it waits long: see `background_tasks`.
"""

import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Annotated, BinaryIO, Literal

from pydantic import Field

from ftran.engine import operations
from ftran.engine.batch import Batch
from ftran.engine.context import Engine, Options
from ftran.errors import Code, FtranError, NeedsChoiceError
from ftran.features.approvals import decisions
from ftran.features.corrections import correct
from ftran.features.corrections.origin import Correction
from ftran.features.dry_run.preview import Choice
from ftran.features.feeds import backlog, refused, resume
from ftran.features.recovery.manifests import changing
from ftran.features.undo import undo
from ftran.features.undo.conflicts import Conflict
from ftran.features.uploads.uploads import file_name
from ftran.intake.arrival import Arrival
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import background_tasks, entities
from ftran.portal.operations.masking import Masking, masked
from ftran.portal.operations.records import numbers_with_cause
from ftran.store import files
from ftran.store.files import File

MARKS, FORCEABLE = operations.MARKS, operations.FORCEABLE
RecordNo = Annotated[int, Field(gt=0, lt=2**31)]
_RECORDS_NOTED = 20


@dataclass(frozen=True)
class Outcome:
    is_done: bool
    """If not, it has begun and goes on."""
    changed: int | None = None
    """How many records were marked."""
    file_id: int | None = None
    """That of a correction, or of a file that was taken again."""
    waits: Literal["held", "queued"] | None = None
    """The correction is kept, and waits for a decision or for another file."""


class KeptError(FtranError):
    """A correction was accepted, and its run then stopped."""

    def __init__(self, correction: File, error: FtranError) -> None:
        message = f"The correction is kept as file {correction.file_id}, but its run stopped. {error.message}"
        super().__init__(error.code, message, error.hint)
        self.file_id = correction.file_id


def mark(
    user: User,
    engine: Engine,
    file_id: int,
    before: str,
    after: str,
    *,
    records: list[int] | None = None,
    cause_id: str | None = None,
    force: bool = False,
    reason: str | None = None,
    with_left: bool = False,
) -> Outcome:
    """Retry or ignore a file's records of one status: all, the given ones, or those with a cause.

    Retried ones are applied at once, unless their type is upload only. If `needs_force`, ask again.
    """
    file = users.file_for(engine, user, file_id, "operator")
    if before not in MARKS.get(after, ()) or (records is not None and cause_id):
        hint = "Retry failed or ignored records, or ignore failed or waiting ones: by number, or by cause."
        raise FtranError(Code.INVALID_REQUEST, "Records cannot be marked in that way.", hint)
    actions.note(
        before=before, after=after, cause=cause_id, records=records and records[:_RECORDS_NOTED], force=force
    )
    with_left = with_left and after == "RETRY" and file.state == "CANCELLED"
    actions.note(**{"with_left": True} if with_left else {})
    numbers = records and [number for number in records if 0 < number <= file.total]

    def work(own: Engine) -> Outcome:
        chosen = numbers_with_cause(user, own, file, before, cause_id) if cause_id else numbers
        changed = operations.mark(
            own, file_id, before, after, chosen, force=force, with_left=with_left, reason=reason
        )
        if changed and after == "RETRY" and files.request_type(own.connection, file).process:
            _require_success(
                operations.process(own, file.request_type, Options()), "The records wait as RETRY. "
            )
        return Outcome(is_done=True, changed=changed)

    action: background_tasks.TaskName = "retry" if after == "RETRY" else "ignore"
    return background_tasks.run(engine, file, work, action=action) or Outcome(is_done=False)


def needs_force(error: FtranError) -> bool:
    """Whether `mark` refused only for fear of applying a record twice."""
    return isinstance(error, NeedsChoiceError) and error.asks == "force"


def process(user: User, engine: Engine, file_id: int) -> Outcome:
    """Apply the waiting records of the file, and of the others of its type, in their order."""
    file = users.file_for(engine, user, file_id, "operator")

    def work(own: Engine) -> Batch:
        return _require_success(operations.process(own, file.request_type, Options()))

    return Outcome(is_done=background_tasks.run(engine, file, work, action="retry") is not None)


def go_on(
    user: User,
    engine: Engine,
    file_id: int,
    *,
    max_errors: int | None = None,
    accept_config: bool = False,
    release: bool = False,
) -> Outcome:
    """Finish a file that has stopped or that no run takes, and those behind it. `release` lets a gap pass."""
    file = users.file_for(engine, user, file_id, "operator")
    if file.member_of and not file.closed_at:
        file_id = file.member_of
        file = users.file_for(engine, user, file_id, "operator")
    actions.note(max_errors=max_errors, accept_config=accept_config)

    def work(own: Engine) -> Outcome:
        if release:
            with changing(own, file_id):
                backlog.release(own, file_id)
        try:
            resume.go_on(own, file_id, max_errors=max_errors, accept_config=accept_config)
        except FtranError as error:
            said = Masking(user, own).message(
                file.request_type, error.code, error.message, confidential=file.confidential
            )
            raise FtranError(error.code, said or "", error.hint) from None
        return Outcome(is_done=True)

    return background_tasks.run(engine, file, work, action="continue") or Outcome(is_done=False)


def take_again(user: User, engine: Engine, file_id: int, *, allow_duplicate: bool) -> Outcome:
    """Read a refused file anew, as a new file. That one may be refused, held or stopped in its turn."""
    file = users.file_to_correct(engine, user, file_id)
    actions.note(allow_duplicate=allow_duplicate)
    taken: list[File] = []
    accepted: Future[None] = Future()

    def work(own: Engine) -> bool:
        taken.append(new := refused.take_again(own, file_id, allow_duplicate=allow_duplicate))
        accepted.set_result(None)
        if new.uploaded:
            return new.status != "PENDING"  # The line of uploads takes it.
        with suppress(FtranError):  # The new file's own row has the cause.
            resume.go_on(own, new.file_id)
        return True

    is_done = background_tasks.run(engine, file, work, accepted, action="new reading")
    actions.note(taken_as=taken[0].file_id)
    return Outcome(is_done=bool(is_done), file_id=taken[0].file_id)


def cancel(user: User, engine: Engine, file_id: int) -> Outcome:
    file = users.file_for(engine, user, file_id, "operator")
    return Outcome(
        is_done=background_tasks.run(
            engine, file, lambda own: operations.cancel(own, file_id), action="cancel"
        )
        is not None
    )


def apply_correction(
    user: User, engine: Engine, correction: Correction, stream: BinaryIO, name: str
) -> Outcome:
    """Apply fixed rejects, or the whole file again. Raises if it is refused, or more must be said of it."""
    file, name = users.file_to_correct(engine, user, correction.file_id), file_name(name)
    actions.note(kind=correction.kind, records=correction.records[:_RECORDS_NOTED], force=correction.force)
    checked: list[File] = []
    accepted: Future[None] = Future()

    def when_checked(new: File) -> None:
        checked.append(new)
        if new.state != "FAILED":
            accepted.set_result(None)

    def work(own: Engine) -> Outcome:
        with copy:
            batch = correct.correct(own, correction, Arrival.of_stream(name, copy), Options(), when_checked)
        if not checked:
            raise batch.errors[-1]
        return _outcome_of(Masking(user, own), files.get(own.connection, checked[0].file_id), batch)

    with ExitStack() as on_failure:
        # It outlives the request if the work does. Having no name, it cannot outlive a kill.
        copy = on_failure.enter_context(tempfile.TemporaryFile(dir=engine.home.var()))
        shutil.copyfileobj(stream, copy)
        on_failure.callback(lambda: actions.note(correction=checked[0].file_id if checked else None))
        outcome = background_tasks.run(engine, file, work, accepted)
        on_failure.pop_all()
    actions.note(correction=checked[0].file_id)
    return outcome or Outcome(is_done=False, file_id=checked[0].file_id)


def _outcome_of(masking: Masking, correction: File, batch: Batch) -> Outcome:
    if correction.state == "FAILED":
        code = Code(str(correction.error_code))
        raise FtranError(code, masking.cause(correction) or "", correction.error_hint or "")
    if correction.state == "HELD":
        return Outcome(is_done=False, file_id=correction.file_id, waits="held")
    if correction.state != "COMPLETE" and any(error.code is Code.QUEUED for error in batch.errors):
        return Outcome(is_done=False, file_id=correction.file_id, waits="queued")
    for error in batch.errors:
        raise KeptError(correction, error)
    return Outcome(is_done=True, file_id=correction.file_id)


def _require_success(batch: Batch, first: str = "") -> Batch:
    for error in batch.errors:
        raise FtranError(error.code, first + error.message, error.hint)
    return batch


def approve(user: User, engine: Engine, file_id: int, hold_id: int, choice: Choice | None) -> Outcome:
    """Only the decision is stored. The background applies the file, so a restart loses nothing.

    `hold_id` is the hold whose figures the person saw.
    """
    file = users.file_for(engine, user, file_id, "operator")
    actions.note(file_id=file_id, hold_id=hold_id, choice=choice)
    background_tasks.run(
        engine,
        file,
        lambda own: decisions.note_approval(own, file_id, choice=choice, hold_id=hold_id, in_background=True),
    )
    return Outcome(is_done=False)


def decline(user: User, engine: Engine, file_id: int, hold_id: int) -> Outcome:
    file = users.file_for(engine, user, file_id, "operator")
    actions.note(hold_id=hold_id)
    ended = background_tasks.run(
        engine, file, lambda own: decisions.decline(own, file_id, hold_id=hold_id), action="decline"
    )
    return Outcome(is_done=ended is not None)


def plan_undo(user: User, engine: Engine, file_id: int) -> undo.Undo:
    users.file_for(engine, user, file_id, "operator")
    with _quoting_nothing():
        found = undo.plan(engine, file_id)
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


def apply_undo(
    user: User, engine: Engine, file_id: int, fingerprint: str, *, skip_conflicts: bool
) -> Outcome:
    """Just the plan that has this `fingerprint`."""
    file = users.file_for(engine, user, file_id, "operator")
    actions.note(fingerprint=fingerprint, skip_conflicts=skip_conflicts)

    def work(own: Engine) -> undo.Undo:
        return undo.undo(own, file_id, skip_conflicts=skip_conflicts, agreed=fingerprint)

    with _quoting_nothing():
        return Outcome(is_done=background_tasks.run(engine, file, work, action="undo") is not None)


@contextmanager
def _quoting_nothing() -> Iterator[None]:
    """The database's words may quote a whole row, with what other request types wrote."""
    try:
        yield
    except FtranError as error:
        raise FtranError(error.code, error.message, error.hint) from None
