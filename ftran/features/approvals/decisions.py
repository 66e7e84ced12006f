"""What people do about a HELD file: see what it would do, then approve or decline it."""

from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.outcomes import ignore_the_rest, restore_replaced
from ftran.engine.state import Step, take_step
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, NeedsChoiceError
from ftran.features.approvals import holds
from ftran.features.approvals.holds import holds_of
from ftran.features.dry_run.preview import Choice, Hold
from ftran.features.recovery.manifests import changing, keeping_manifests
from ftran.features.zips import applying as zips
from ftran.store import files
from ftran.store.files import File

_NO_OPTIONS = Options()

_CHOICES: dict[str, tuple[Choice, ...]] = {
    "HELD": ("all",),
    "OVERLAP": ("new", "all"),
    "LATE_FILE": ("all", "restart_sequence"),
    "GROWN_FILE": ("new",),
}
"""What an approval may say, by the reason for the hold. Only an overlap needs one."""


def choices_for(hold: Hold) -> tuple[Choice, ...]:
    """After a purge it is not known which records are new."""
    is_estimate = hold.preview.overlap and hold.preview.overlap.is_estimate
    return tuple(choice for choice in _CHOICES[hold.reason] if not (choice == "new" and is_estimate))


def latest_hold(engine: Engine, file_id: int) -> Hold | None:
    """The file's latest hold, with the figures that an approval is for. It only reads, and never waits."""
    return next(reversed(holds_of(engine.connection, files.get(engine.connection, file_id).file_id)), None)


def may_approve(engine: Engine, file: File) -> bool:
    """Whether the engine's actor is not the one person who may not."""
    guards = files.request_type(engine.connection, file).guards
    return not (guards and guards.approval and _person(engine.actor) == _person(file.actor))


def approve(
    engine: Engine,
    file_id: int,
    options: Options = _NO_OPTIONS,
    *,
    choice: Choice | None = None,
    hold_id: int | None = None,
) -> Batch:
    """Approve the file as the engine's actor, and apply its stored records. Refusals are in the result.

    `hold_id` is that of the preview which the person saw. After an interruption, call it again.
    """

    def body(batch: Batch) -> None:
        file, latest = files.get(engine.connection, file_id), latest_hold(engine, file_id)
        is_cut_off = latest and latest.decision == "APPROVED" and (file.pending or not file.closed_at)
        if not (is_cut_off or file.state == "APPROVED"):
            file = note_approval(engine, file_id, choice=choice, hold_id=hold_id)
        elif choice and latest and choice != latest.choice:
            message = f"{file} has been approved already, and not with that choice."
            raise FtranError(Code.WRONG_STATUS, message, f"`ftran approve {file_id}` finishes it.")
        going_on = zipped if zipped and not file.closed_at else file
        batch.advance(engine, going_on, options, retry=file.status == "COMPLETE")

    held = files.get(engine.connection, file_id)
    zipped = files.zip_of(engine.connection, held)
    request_type = (zipped or held).request_type
    return as_batch(engine, request_type, vars(options) | {"command": f"approve file {file_id}"}, body)


def note_approval(
    engine: Engine,
    file_id: int,
    *,
    choice: Choice | None = None,
    hold_id: int | None = None,
    in_background: bool = False,
) -> File:
    """The quick half of `approve`, which raises its refusals. `approve` or the feed's next run goes on."""
    connection = engine.connection
    file, hold = _held(engine, file_id, hold_id)
    if not may_approve(engine, file):
        raise FtranError(
            Code.FORBIDDEN,
            f"{file} came from {file.actor}, so someone else must approve it.",
            "Ask a colleague to look at its preview.",
        )
    _require_fitting(engine, file, hold, choice)
    with keeping_manifests(engine, file.request_type), connection.transaction():
        holds.decide(connection, file, "APPROVED", engine.actor, choice, in_background=in_background)
        if choice == "restart_sequence":
            files.update(connection, file_id, restarts_sequence=True)
        return take_step(connection, file, Step.APPROVE)


def _require_fitting(engine: Engine, file: File, hold: Hold, choice: Choice | None) -> None:
    if hold.reason == "OVERLAP" and choice is None:
        message = f"{file} repeats earlier files, so its approval needs a choice. {file.error_message}"
        hint = "Add --new to apply only the other records, or --all to apply every one."
        raise NeedsChoiceError(Code.NEEDS_CHOICE, message, hint, "overlap")
    if choice and choice not in _CHOICES[hold.reason]:
        message = f"{file} is not held for a reason that this choice goes with. {file.error_message}"
        raise FtranError(Code.WRONG_STATUS, message, str(file.error_hint))
    for file_id in hold.preview.overlap.file_ids if hold.preview.overlap and choice == "new" else ():
        if (earlier := files.get(engine.connection, file_id)).purged_at:
            raise FtranError(
                Code.PURGED,
                f"The records of {earlier} were purged, so it is not known which records of {file} are new.",
                "Approve all of them, or decline it and have only the new ones sent.",
            )


def decline(engine: Engine, file_id: int, *, hold_id: int | None = None) -> File:
    """Its records become IGNORE and the file ERROR, so it may be sent again. Raises its refusals."""
    connection = engine.connection
    with changing(engine, file_id):
        file = files.get(connection, file_id)
        is_cut_off = file.state == "DECLINED" and not file.closed_at
        if not is_cut_off:
            with connection.transaction():
                file, _ = _held(engine, file_id, hold_id)
                holds.decide(connection, file, "DECLINED", engine.actor)
                work = Work.of(engine, file)
                ignore_the_rest(work)
                restore_replaced(work)
                message = f"It was declined by {engine.actor}. Nothing was applied."
                hint = "Have the right file sent. The same name is fine."
                take_step(connection, file, Step.DECLINE, FtranError(Code.DECLINED, message, hint))
        return zips.close(engine, file)


def _held(engine: Engine, file_id: int, hold_id: int | None) -> tuple[File, Hold]:
    file, latest = files.get(engine.connection, file_id), latest_hold(engine, file_id)
    if file.status != "HELD" or latest is None:
        hint = "`ftran files --status HELD` lists the files that wait for a decision."
        for member in (one for one in files.members(engine.connection, file) if one.status == "HELD"):
            hint = f"Its member {member} is. Name that."
        raise FtranError(Code.WRONG_STATUS, f"{file} is {file.status}, not HELD.", hint)
    if hold_id not in (None, latest.hold_id):
        message = f"{file} has been held again since that preview, with other figures."
        raise FtranError(Code.WRONG_STATUS, message, "Look at the new preview first.")
    return file, latest


def _person(actor: str) -> str:
    """Under sudo, an actor is "someone as root"."""
    return actor.partition(" as ")[0].casefold()
