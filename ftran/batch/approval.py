"""What people do about a HELD file: see what it would do, then approve or decline it."""

from ftran.batch.advance import advance
from ftran.batch.applying.statuses import ignore_the_rest
from ftran.batch.applying.work import Work
from ftran.batch.engine import Engine, Options
from ftran.batch.guarding.guards import holds_of
from ftran.batch.guarding.preview import Hold
from ftran.batch.result import Batch, as_batch
from ftran.errors import Code, FtranError
from ftran.store import files, holds, locks
from ftran.store.files import File

_NO_OPTIONS = Options()


def preview_of(engine: Engine, file_id: int) -> Hold | None:
    """The file's latest hold, with the figures that an approval is for. It only reads, and never waits."""
    return next(reversed(holds_of(engine.connection, files.get(engine.connection, file_id).file_id)), None)


def may_approve(engine: Engine, file: File) -> bool:
    """Whether the engine's actor is not the one person who may not."""
    guards = files.request_type(engine.connection, file).guards
    return not (guards and guards.approval and _person(engine.actor) == _person(file.actor))


def approve(
    engine: Engine, file_id: int, options: Options = _NO_OPTIONS, *, hold_id: int | None = None
) -> Batch:
    """Approve the file as the engine's actor, and apply its stored records. Refusals are in the result.

    `hold_id` is that of the preview which the person saw. After an interruption, call it again.
    """

    def body(batch: Batch) -> None:
        file, latest = files.get(engine.connection, file_id), preview_of(engine, file_id)
        is_cut_off = latest and latest.decision == "APPROVED" and (file.pending or not file.closed_at)
        if not is_cut_off:
            file = note_approval(engine, file_id, hold_id=hold_id)
        batch.advance(engine, file, options, retry=file.status == "COMPLETE")

    request_type = files.get(engine.connection, file_id).request_type
    return as_batch(engine, request_type, vars(options) | {"command": f"approve file {file_id}"}, body)


def note_approval(engine: Engine, file_id: int, *, hold_id: int | None = None) -> File:
    """The quick half of `approve`, which raises its refusals. `approve` or the feed's next run goes on."""
    file = _held(engine, file_id, hold_id)
    if not may_approve(engine, file):
        raise FtranError(
            Code.FORBIDDEN,
            f"{file} came from {file.actor}, so someone else must approve it.",
            "Ask a colleague to look at its preview.",
        )
    return holds.decide(engine.connection, file, "APPROVED", engine.actor)


def decline(engine: Engine, file_id: int, *, hold_id: int | None = None) -> File:
    """Its records become IGNORE and the file ERROR, so it may be sent again. Raises its refusals."""
    connection = engine.connection
    with locks.turn(connection, files.get(connection, file_id).request_type):
        file = files.get(connection, file_id)
        is_cut_off = file.error_code == Code.DECLINED and not file.closed_at
        if not is_cut_off:
            with connection.transaction():
                file = holds.decide(connection, _held(engine, file_id, hold_id), "DECLINED", engine.actor)
                work = Work.of(engine, file)
                ignore_the_rest(work)
                message = f"It was declined by {engine.actor}. Nothing was applied."
                hint = "Have the right file sent. The same name is fine."
                files.end(connection, file, FtranError(Code.DECLINED, message, hint))
        return advance(engine, file_id, _NO_OPTIONS)


def _held(engine: Engine, file_id: int, hold_id: int | None) -> File:
    file, latest = files.get(engine.connection, file_id), preview_of(engine, file_id)
    if file.status != "HELD" or latest is None:
        hint = "`ftran files --status HELD` lists the files that wait for a decision."
        raise FtranError(Code.WRONG_STATUS, f"{file} is {file.status}, not HELD.", hint)
    if hold_id not in (None, latest.hold_id):
        message = f"{file} has been held again since that preview, with other figures."
        raise FtranError(Code.WRONG_STATUS, message, "Look at the new preview first.")
    return file


def _person(actor: str) -> str:
    """Under sudo, an actor is "someone as root"."""
    return actor.partition(" as ")[0].casefold()
