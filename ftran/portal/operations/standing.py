"""What a file waits for, and what can be done about it. An action is offered only where it can work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.corrections.origin import require_fit
from ftran.features.feeds import refused, resume
from ftran.features.undo import undo
from ftran.features.undo.undo import ConflictLeft
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.operations import background_tasks, entities
from ftran.portal.operations.background_tasks import FileTask
from ftran.portal.operations.files import Job
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import SQL
from ftran.store import files
from ftran.store.files import File

Offer = Literal[
    "continue", "release", "process", "retry", "ignore", "cancel", "correct", "take-again", "dismiss", "undo"
]


@dataclass(frozen=True)
class OtherFile:
    file_id: int
    file_name: str
    state: str


@dataclass(frozen=True)
class FileStanding:
    offers: list[Offer]
    """What this user can do with it now."""
    waits_for: OtherFile | None
    """The held or stopped file that must be dealt with first."""
    open_corrections: list[OtherFile]
    """Those of its family that have not ended."""
    task: FileTask | None
    """For operators only, as are the next two."""
    why_unfinished: str | None
    """What stopped its last run, if it has ended but is not yet archived."""
    why_no_undo: str | None
    dismissed_by: str | None
    still_applied: int | None
    """After an undo: the records that apply wholly or in part. Null where that is not known."""
    conflicts_left: list[ConflictLeft]


def of_job(user: User, engine: Engine, job: Job) -> FileStanding:
    connection, file = engine.connection, users.file_for(engine, user, job.file_id)
    is_operator, masking = user.has_role("operator"), Masking(user, engine)
    task = background_tasks.last_task(engine, file.file_id) if is_operator else None

    def shown(code: str | None, message: str | None) -> str | None:
        return masking.message(file.request_type, code, message, confidential=file.confidential)

    blocker = resume.in_the_way_of(connection, file)
    if job.file_state == "STOPPED" and file.state != "STOPPED":
        blocker = next(
            (one for one in files.of_job(connection, job.merged_into or 0) if one.state == "STOPPED"), None
        )
    corrections = [
        one
        for one in files.relatives(connection, file)
        if one.corrects_file_id and one.status in ("PENDING", "HELD")
    ]
    is_applied = (
        is_operator
        and job.is_open_to_retries
        and any(one.processed for one in (file, *files.members(connection, file)))
    )
    no_undo = _refusal(lambda: undo.require_possible(connection, file)) if is_applied else None
    last_stop = (
        is_operator
        and job.is_unattended
        and file.ended_at
        and connection.execute(SQL["last_stop"], vars(file)).fetchone()
    )
    lists_conflicts = file.undo_conflicts and not user.in_plain_words
    offers: dict[Offer, object] = {}
    if is_operator and not (task and task.is_running):
        offers = _offers(user, engine, job, file, is_free=not blocker, has_open_correction=bool(corrections))
        offers["undo"] = is_applied and not no_undo
    return FileStanding(
        [name for name, is_offered in offers.items() if is_offered],
        _other(blocker) if blocker else None,
        list(map(_other, corrections)),
        task and replace(task, error_message=shown(task.error_code, task.error_message)),
        shown(*last_stop) if last_stop else None,
        no_undo.message.removesuffix(" Nothing was changed.") if no_undo else None,
        refused.dismissed_by(connection, file) if file.state == "FAILED" else None,
        undo.records_left(connection, file) if file.undone_at else None,
        _conflicts_left(user, engine, file, masking) if lists_conflicts else [],
    )


def _offers(
    user: User, engine: Engine, job: Job, file: File, *, is_free: bool, has_open_correction: bool
) -> dict[Offer, object]:
    connection = engine.connection
    is_stopped = file.state == "STOPPED"
    is_gap = is_stopped and file.error_code == Code.SEQUENCE_GAP
    can_apply = job.is_open_to_retries and _has_services(engine, file)
    is_mendable = (is_stopped or job.is_open_to_retries) and file.feed != files.POSTS_FEED
    is_failed = file.state == "FAILED"
    return {
        "continue": is_free
        and not is_gap
        and file.error_code != Code.NEEDS_CHOICE
        and (is_stopped or job.is_unattended),
        "release": is_free and is_gap,
        "process": can_apply and file.pending,
        "retry": can_apply,
        "ignore": job.is_open_to_retries,
        "cancel": file.status == "PENDING",
        "correct": is_mendable
        and not has_open_correction
        # Its own stop would stand in its correction's way.
        and not (is_stopped and file.corrects_file_id)
        and not _refusal(lambda: require_fit(connection, users.file_to_correct(engine, user, file.file_id))),
        "take-again": is_failed and refused.copy_to_take_again(connection, file),
        "dismiss": is_failed and refused.outstanding(connection, engine.home, None, file.file_id),
    }


def _has_services(engine: Engine, file: File) -> bool:
    try:
        return bool(engine.home.request_type(file.request_type).services)
    except FtranError:
        return False


def _refusal(check: Callable[[], None]) -> FtranError | None:
    try:
        check()
    except FtranError as error:
        return error
    return None


def _other(file: File) -> OtherFile:
    return OtherFile(file.file_id, file.file_name, file.state)


def _conflicts_left(user: User, engine: Engine, file: File, masking: Masking) -> list[ConflictLeft]:
    found = undo.conflicts_left(engine.connection, file)
    visible = entities.sources_of(user, engine, (one.file_id for one in found))
    return [
        replace(
            one,
            actor=one.actor if masking.shows_rows_of(one.table) else None,
            file_id=one.file_id if one.file_id in visible else None,
        )
        for one in found
    ]
