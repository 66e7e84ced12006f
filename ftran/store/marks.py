"""The table record_mark: who had records retried or gave them up, and why. It outlives the records."""

from dataclasses import dataclass
from datetime import datetime

from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection
from ftran.wording import storable

_SQL = queries.load(__package__, "marks.sql")

MAX_REASON_LENGTH = 500


@dataclass(frozen=True)
class RecordMark:
    marked_at: datetime | None
    """None, as is `from_status`, for one from before marks were kept."""
    actor: str
    from_status: str | None
    to_status: str
    reason: str | None
    records: str
    """Their numbers, such as "2, 5-9"."""
    lines: str | None
    """Their rows in the file, written alike. None if they were purged before rows were noted."""


def note(
    connection: Connection,
    file_id: int,
    change: tuple[str, str],
    records: list[int] | None,
    actor: str,
    reason: str | None,
) -> None:
    """Call it before they are marked."""
    reason = storable(reason or "").strip() or None
    if reason and len(reason) > MAX_REASON_LENGTH:
        hint = f"Give up to {MAX_REASON_LENGTH} characters."
        raise FtranError(Code.INVALID_REQUEST, "The reason is too long. Nothing was marked.", hint)
    facts = {"file_id": file_id, "from": change[0], "to": change[1], "records": records}
    connection.execute(_SQL["note"], facts | {"actor": actor, "reason": reason}, prepare=False)


def of_file(connection: Connection, file_id: int, record_no: int | None = None) -> list[RecordMark]:
    """Oldest first."""
    rows = connection.execute(_SQL["of_file"], {"file_id": file_id, "record_no": record_no})
    return [RecordMark(*row) for row in rows]
