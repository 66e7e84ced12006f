"""What operators do to a file. None of it waits long: see `errands`."""

import shutil
import tempfile
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated, BinaryIO, Literal

from pydantic import Field

from ftran.batch import correct as corrections
from ftran.batch import operations
from ftran.batch.corrections.origin import Correction
from ftran.batch.engine import Engine, Options
from ftran.batch.result import Batch
from ftran.batch.uploading.uploads import file_name
from ftran.errors import Code, FtranError, NeedsChoiceError
from ftran.intake.arrival import Arrival
from ftran.portal.access import actions, rights
from ftran.portal.access.user import User
from ftran.portal.operations import causes, errands
from ftran.portal.operations.masking import Masking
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
    """The correction's."""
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
) -> Outcome:
    """Retry or ignore a file's records of one status: all, the given ones, or those with a cause.

    Retried ones are applied at once, unless their type is upload only. If `needs_force`, ask again.
    """
    file = rights.file_for(engine, user, file_id, "operator")
    if before not in MARKS.get(after, ()) or (records is not None and cause_id):
        hint = "Retry failed or ignored records, or ignore failed or waiting ones: by number, or by cause."
        raise FtranError(Code.INVALID_REQUEST, "Records cannot be marked in that way.", hint)
    actions.note(
        before=before, after=after, cause=cause_id, records=records and records[:_RECORDS_NOTED], force=force
    )
    numbers = records and [number for number in records if 0 < number <= file.total]

    def work(own: Engine) -> Outcome:
        chosen = causes.records_with(own, file, before, cause_id) if cause_id else numbers
        changed = operations.mark(own, file_id, before, after, chosen, force=force)
        if changed and after == "RETRY" and files.request_type(own.connection, file).process:
            _require_success(
                operations.process(own, file.request_type, Options()), "The records wait as RETRY. "
            )
        return Outcome(is_done=True, changed=changed)

    return errands.run(engine, file, work) or Outcome(is_done=False)


def needs_force(error: FtranError) -> bool:
    """Whether `mark` refused only for fear of applying a record twice."""
    return isinstance(error, NeedsChoiceError) and error.asks == "force"


def process(user: User, engine: Engine, file_id: int) -> Outcome:
    """Apply the waiting records of the file, and of the others of its type, in their order."""
    file = rights.file_for(engine, user, file_id, "operator")

    def work(own: Engine) -> Batch:
        return _require_success(operations.process(own, file.request_type, Options()))

    return Outcome(is_done=errands.run(engine, file, work) is not None)


def cancel(user: User, engine: Engine, file_id: int) -> Outcome:
    file = rights.file_for(engine, user, file_id, "operator")
    return Outcome(is_done=errands.run(engine, file, lambda own: operations.cancel(own, file_id)) is not None)


def correct(user: User, engine: Engine, said: Correction, stream: BinaryIO, name: str) -> Outcome:
    """Apply fixed rejects, or the whole file again. Raises if it is refused, or more must be said of it."""
    file, name = rights.file_to_correct(engine, user, said.file_id), file_name(name)
    actions.note(kind=said.kind, records=said.records[:_RECORDS_NOTED], force=said.force)
    checked: list[File] = []
    accepted: Future[None] = Future()

    def when_checked(new: File) -> None:
        checked.append(new)
        if new.state != "FAILED":
            accepted.set_result(None)

    def work(own: Engine) -> Outcome:
        with copy:
            batch = corrections.correct(own, said, Arrival.of_stream(name, copy), Options(), when_checked)
        if not checked:
            raise batch.errors[-1]
        return _outcome_of(Masking(user, own), files.get(own.connection, checked[0].file_id), batch)

    with ExitStack() as on_failure:
        # It outlives the request if the work does. Having no name, it cannot outlive a kill.
        copy = on_failure.enter_context(tempfile.TemporaryFile(dir=engine.home.var()))
        shutil.copyfileobj(stream, copy)
        on_failure.callback(lambda: actions.note(correction=checked[0].file_id if checked else None))
        outcome = errands.run(engine, file, work, accepted)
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
