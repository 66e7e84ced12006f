"""Holds a file for a person's decision, whatever the reason, and keeps each hold in the table file_hold."""

import msgspec
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from ftran.engine import notices
from ftran.engine.state import Step, take_step
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.dry_run.preview import Hold, Preview, Trip
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "holds.sql")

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
_AFTER_A_PURGE = (
    "After a purge, nothing shows which records are new. `ftran decline {0}` applies none, so that the "
    "sender can send only those. `ftran approve {0} --all` applies the repeated ones again."
)


def hold(work: Work, preview: Preview) -> FtranError:
    """The preview is one that `held` gave. Returns the error with which the run stops."""
    connection, reason = work.engine.connection, Code(str(preview.error_code))
    is_estimate = preview.overlap and preview.overlap.is_estimate
    hint = (_AFTER_A_PURGE if is_estimate else _HINTS[reason]).format(work.file.file_id)
    why = FtranError(reason, f"{preview.error_message} Nothing was applied.", hint)
    with connection.transaction():
        file = take_step(connection, work.file, Step.HOLD, why)
        facts = {
            "file_id": file.file_id,
            "reason": reason.value,
            "preview": Jsonb(msgspec.to_builtins(preview)),
        }
        ((hold_id,),) = connection.execute(_SQL["hold"], facts)
        notices.file_held(work.engine, file, hold_id)
    return held_error(file)


def held(preview: Preview, reason: Code, trips: list[Trip]) -> Preview:
    message = " ".join(trip.message for trip in trips)
    return msgspec.structs.replace(
        preview, status="HELD", error_code=reason.value, error_message=message, trips=trips
    )


def held_error(file: File) -> FtranError:
    return FtranError(
        Code(str(file.error_code)), f"{file} is held. {file.error_message}", str(file.error_hint)
    )


def require_none_held(connection: Connection, file: File) -> None:
    if other := held_file(connection, file.request_type, file.feed):
        raise FtranError(Code.HELD, f"{file} waits for {other}, which is HELD.", str(other.error_hint))


def decide(
    connection: Connection,
    file: File,
    decision: str,
    actor: str,
    choice: str | None = None,
    *,
    in_background: bool = False,
) -> None:
    """Call it in the transaction of the step that takes the file out of HELD."""
    facts = {"decision": decision, "actor": actor, "choice": choice, "in_background": in_background}
    connection.execute(_SQL["decide"], facts | {"file_id": file.file_id})


def approved_for_background(connection: Connection) -> dict[str, int]:
    """For each request type, the first file whose approver left it to be applied."""
    return dict(connection.execute(_SQL["for_background"], {"uploads": files.UPLOADS_FEED}).fetchall())


def held_file(connection: Connection, request_type: str, feed: str | None) -> File | None:
    """One that holds this feed up: its own, or any that a guard holds."""
    row = connection.execute(_SQL["held_file"], {"request_type": request_type, "feed": feed}).fetchone()
    return files.get(connection, row[0]) if row else None


def usual_count(connection: Connection, file: File) -> int | None:
    row = connection.execute(_SQL["usual_count"], vars(file)).fetchone()
    return row[0] if row else None


def holds_of(connection: Connection, file_id: int) -> list[Hold]:
    """Oldest first."""
    rows = connection.cursor(row_factory=dict_row).execute(_SQL["of_file"], {"file_id": file_id})
    return msgspec.convert(rows.fetchall(), list[Hold])


def approval_of(connection: Connection, file: File, reason: Code) -> Hold | None:
    """Its latest hold for that reason, if that was approved."""
    latest = next((one for one in reversed(holds_of(connection, file.file_id)) if one.reason == reason), None)
    return latest if latest and latest.decision == "APPROVED" else None
