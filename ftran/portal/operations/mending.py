"""What operators do to a file. None of it waits long: see `errands`."""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from typing import BinaryIO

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
from ftran.store import files

MARKS = operations.MARKS
_RECORDS_NOTED = 20


@dataclass(frozen=True)
class Outcome:
    is_done: bool
    """If not, it has begun and goes on."""
    changed: int | None = None
    """How many records were marked."""
    file_id: int | None = None
    """The correction's."""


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


def correct(user: User, engine: Engine, file_id: int, stream: BinaryIO, name: str) -> Outcome:
    """Apply a fixed rejects file, or the whole file again. What was applied before is skipped."""
    file, name = rights.file_to_correct(engine, user, file_id), file_name(name)

    def work(own: Engine) -> Outcome:
        with copy:
            batch = _require_success(
                corrections.correct(own, Correction(file_id), Arrival.of_stream(name, copy), Options())
            )
        return Outcome(is_done=True, file_id=max(batch.files, default=None))

    with ExitStack() as on_failure:
        # It outlives the request if the work does. Having no name, it cannot outlive a kill.
        copy = on_failure.enter_context(tempfile.TemporaryFile(dir=engine.home.var()))
        shutil.copyfileobj(stream, copy)
        outcome = errands.run(engine, file, work) or Outcome(is_done=False)
        on_failure.pop_all()
    actions.note(correction=outcome.file_id)
    return outcome


def _require_success(batch: Batch, first: str = "") -> Batch:
    for error in batch.errors:
        raise FtranError(error.code, first + error.message, error.hint)
    return batch
