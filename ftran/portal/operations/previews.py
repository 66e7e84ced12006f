"""What a file would do: one that is held, or one that is only tried."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ftran import advice
from ftran.config.request_type import RequestType
from ftran.engine.context import Engine
from ftran.engine.run import Source
from ftran.errors import Code, FtranError, RecordCode
from ftran.features.approvals import decisions
from ftran.features.corrections.origin import Correction
from ftran.features.dry_run import all_changes, plan
from ftran.features.dry_run.preview import Choice, Hold, Preview, ZipPreview
from ftran.features.uploads import previewed
from ftran.features.uploads.uploads import file_name
from ftran.intake.arrival import Arrival
from ftran.portal import engines
from ftran.portal.access import actions, users
from ftran.portal.access.users import User
from ftran.portal.operations import background_tasks
from ftran.portal.operations.masking import Masking
from ftran.reports import reasons
from ftran.reports.reasons import SharedReason
from ftran.store import files
from ftran.store.files import File

T = TypeVar("T")

_REASONS_LISTED = 20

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
    shown = _shown(user, engine, hold.preview, file)
    if not user.in_plain_words:
        # A stored preview has none of a service's words, and the name of its script says nothing.
        wording = reasons.Reasons(engine.connection, file.file_id, _type_of(engine, file))
        refusals = [
            wording.of_group(one) if one.code == RecordCode.SERVICE_REFUSED else one for one in shown.refusals
        ]
        shown = replace(shown, refusals=refusals)
    may_approve = file.state == "HELD" and user.has_role("operator") and decisions.may_approve(engine, file)
    return Review(replace(hold, preview=shown), may_approve, decisions.choices_for(hold))


@dataclass(frozen=True)
class TriedUpload:
    preview: Preview
    reasons: list[SharedReason]
    token: str | None = None
    """For `files.upload_previewed`, unless the file would be refused."""


def of_upload(user: User, engine: Engine, request_type: str, stream: BinaryIO, name: str) -> TriedUpload:
    """Nothing is kept or applied."""
    wanted, name = users.request_type_for(engine.home, user, request_type, "uploader"), file_name(name)
    actions.note(request_type=wanted.code, file_name=name)
    if engine.home.settings(wanted).signed_by:
        message = f"{wanted.code} takes only signed files, and a preview checks no signature."
        raise FtranError(Code.INVALID_UPLOAD, message, "Upload the signed file.")

    def why(planner: Engine, file: File) -> list[SharedReason]:
        return reasons.commonest(
            planner.connection, file, Masking(user, planner).quoting(file), _REASONS_LISTED
        )

    return TriedUpload(*tried(user, engine, Source(wanted.code, ""), Arrival.of_stream(name, stream), why))


def tried(
    user: User,
    engine: Engine,
    source: Source,
    arrival: Arrival,
    inspect: Callable[[Engine, File], T],
    said: Correction | None = None,
) -> tuple[Preview, T]:
    """`plan.plan_upload`, for a user whose right has been checked. It does not wait long for its turn."""
    with _turn_to_try(engine, source.request_type):
        preview, (file, found) = plan.plan_upload(
            engine,
            source,
            arrival,
            users.audience_of(engine.home, user),
            lambda planner, file: (file, inspect(planner, file)),
            said,
        )
    return _shown(user, engine, preview, file), found


def write_all_changes(user: User, engine: Engine, file: File, stream: BinaryIO) -> None:
    """It tries the held file again, and keeps nothing."""
    with _turn_to_try(engine, file.request_type):
        all_changes.write(stream, engine, file.file_id, Masking(user, engine).rows)


@contextmanager
def _turn_to_try(engine: Engine, request_type: str) -> Iterator[None]:
    if not _places.acquire(timeout=background_tasks.WAIT_SECONDS):
        raise engines.busy()
    try:
        background_tasks.require_free(engine, request_type)
        yield
    finally:
        _places.release()


def before_applying(
    user: User, engine: Engine, request_type: str, stream: BinaryIO, name: str
) -> TriedUpload:
    """A preview whose file the portal holds for a while."""
    found = of_upload(user, engine, request_type, stream, name)
    if found.preview.status in ("ERROR", "REJECT"):
        return found
    token = previewed.keep(engine.home, user.name, request_type, name, stream)
    return TriedUpload(found.preview, found.reasons, token)


def _shown(user: User, engine: Engine, preview: Preview, file: File) -> Preview:
    masking, code = Masking(user, engine), preview.error_code
    if isinstance(preview, ZipPreview):
        preview = preview.as_one_file(user.may_use)
    tables = [replace(one, examples=masking.rows(one.table, one.examples)) for one in preview.tables]
    particulars = file.error_particulars if file.error_code == code else None
    message = masking.message(
        preview.request_type, code, preview.error_message, particulars, confidential=file.confidential
    )
    preview = replace(preview, tables=tables, error_message=message)
    if not user.in_plain_words:
        return preview
    wording = reasons.Reasons(engine.connection, file.file_id, _type_of(engine, file))
    return replace(
        preview,
        error_hint=code and advice.for_sender(code, None, preview.error_hint, particulars).remedy,
        trips=[replace(trip, message=advice.of_guard(trip.guard, code)) for trip in preview.trips],
        refusals=list(map(wording.of_group, preview.refusals)),
    )


def _type_of(engine: Engine, file: File) -> RequestType:
    """A file that was only tried has left no version of it."""
    is_kept = files.version(engine.connection, file.version)
    return (
        files.request_type(engine.connection, file)
        if is_kept
        else engine.home.request_type(file.request_type)
    )
