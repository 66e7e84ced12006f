"""Holds a file for a person's decision, whatever the reason."""

import msgspec

from ftran.batch import notices
from ftran.batch.applying.work import Work
from ftran.batch.guarding.preview import Hold, Preview, Trip
from ftran.errors import Code, FtranError
from ftran.store import holds
from ftran.store.database import Connection
from ftran.store.files import File

_HINTS = {
    Code.HELD: "`ftran preview {0}` shows what it would do. Then `ftran approve {0}` or `ftran decline {0}`.",
    Code.OVERLAP: "`ftran approve {0} --new` applies only the other records, `ftran approve {0} --all` every "
    "one, and `ftran decline {0}` none. So that ftran need not ask, give the request type a record_id. "
    'If this sender rightly repeats records, as in a payroll, set overlap = "allow".',
    Code.LATE_FILE: "`ftran decline {0}` leaves the newer values, and `ftran approve {0}` applies it over "
    "them. If the sender has begun to count anew: `ftran approve {0} --restart-sequence`. "
    'To apply such files unasked, set late_files = "apply".',
    Code.GROWN_FILE: "`ftran approve {0}` applies only the rest, and `ftran decline {0}` none. "
    "Ask the sender to write under a temporary name, or to add a checksum, a marker or a footer.",
}


def holds_of(connection: Connection, file_id: int) -> list[Hold]:
    """Oldest first."""
    return msgspec.convert(holds.of_file(connection, file_id), list[Hold])


def approval_of(connection: Connection, file: File, reason: Code) -> Hold | None:
    """Its latest hold for that reason, if that was approved."""
    latest = next((one for one in reversed(holds_of(connection, file.file_id)) if one.reason == reason), None)
    return latest if latest and latest.decision == "APPROVED" else None


def held(preview: Preview, reason: Code, trips: list[Trip]) -> Preview:
    message = " ".join(trip.message for trip in trips)
    return msgspec.structs.replace(
        preview, status="HELD", error_code=reason.value, error_message=message, trips=trips
    )


def hold(work: Work, preview: Preview) -> FtranError:
    """The preview is one that `held` gave. Returns the error with which the run stops."""
    connection, reason = work.engine.connection, Code(str(preview.error_code))
    hint = _HINTS[reason].format(work.file.file_id)
    why = FtranError(reason, f"{preview.error_message} Nothing was applied.", hint)
    with connection.transaction():
        file, hold_id = holds.hold(connection, work.file, why, msgspec.to_builtins(preview))
        notices.file_held(work.engine, file, hold_id)
    return held_error(file)


def held_error(file: File) -> FtranError:
    return FtranError(
        Code(str(file.error_code)), f"{file} is held. {file.error_message}", str(file.error_hint)
    )


def require_none_held(connection: Connection, file: File) -> None:
    if other := holds.held_file(connection, file.request_type, file.feed):
        raise FtranError(Code.HELD, f"{file} waits for {other}, which is HELD.", str(other.error_hint))
