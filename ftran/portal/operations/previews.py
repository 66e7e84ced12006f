"""What a file would do: one that is held, or one that is only tried."""

import threading
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from ftran.engine.context import Engine, Options
from ftran.engine.run import Source
from ftran.errors import Code, FtranError
from ftran.features.approvals import decisions
from ftran.features.dry_run import all_changes, plan
from ftran.features.dry_run.preview import Choice, Hold, Preview, ZipPreview
from ftran.features.uploads.uploads import file_name
from ftran.intake.arrival import Arrival
from ftran.portal import engines
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import background_tasks
from ftran.portal.operations.masking import Masking
from ftran.secrecy.causes import is_confidential
from ftran.store.files import File

# A plan keeps its request's connection, so plans must leave some for the pages.
_places = threading.BoundedSemaphore(2)


class Review(Struct, frozen=True):
    """The last time that a file was held, if it ever was, and whether this user may approve it now."""

    hold: Hold | None
    may_approve: bool
    choices: tuple[Choice, ...] = ()
    """What an approval may say."""


def review(user: User, engine: Engine, file_id: int) -> Review:
    file = users.file_for(engine, user, file_id)
    if (hold := decisions.latest_hold(engine, file_id)) is None:
        return Review(None, may_approve=False)
    shown = _shown(user, engine, hold.preview, confidential=file.confidential)
    may_approve = file.state == "HELD" and user.has_role("operator") and decisions.may_approve(engine, file)
    return Review(replace(hold, preview=shown), may_approve, decisions.choices_for(hold))


def of_upload(user: User, engine: Engine, request_type: str, stream: BinaryIO, name: str) -> Preview:
    """Nothing is kept or applied."""
    wanted, name = users.request_type_for(engine.home, user, request_type, "uploader"), file_name(name)
    actions.note(request_type=wanted.code, file_name=name)
    if engine.home.settings(wanted).signed_by:
        message = f"{wanted.code} takes only signed files, and a preview checks no signature."
        raise FtranError(Code.INVALID_UPLOAD, message, "Upload the signed file.")
    if not _places.acquire(timeout=background_tasks.WAIT_SECONDS):
        raise engines.busy()
    try:
        background_tasks.require_free(engine, wanted.code)
        arrival = Arrival.of_stream(name, stream)
        (preview,) = plan.plan(engine, Source(wanted.code, ""), Options(), [arrival])
    finally:
        _places.release()
    confidential = is_confidential(engine.connection, engine.home, wanted.code)
    return _shown(user, engine, preview, confidential=confidential)


def write_all_changes(user: User, engine: Engine, file: File, stream: BinaryIO) -> None:
    """It tries the held file again, and keeps nothing."""
    if not _places.acquire(timeout=background_tasks.WAIT_SECONDS):
        raise engines.busy()
    try:
        background_tasks.require_free(engine, file.request_type)
        all_changes.write(stream, engine, file.file_id, Masking(user, engine).rows)
    finally:
        _places.release()


def _shown(user: User, engine: Engine, preview: Preview, *, confidential: bool) -> Preview:
    masking = Masking(user, engine)
    if isinstance(preview, ZipPreview):
        preview = preview.as_one_file(user.may_use)
    tables = [replace(one, examples=masking.rows(one.table, one.examples)) for one in preview.tables]
    message = masking.message(
        preview.request_type, preview.error_code, preview.error_message, confidential=confidential
    )
    return replace(preview, tables=tables, error_message=message)
