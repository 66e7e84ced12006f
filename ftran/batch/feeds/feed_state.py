"""The table feed_state: what the daemon last saw of each feed."""

from dataclasses import dataclass
from datetime import datetime

from ftran.errors import FtranError
from ftran.safe_text import storable
from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "feeds.sql")


@dataclass(frozen=True)
class FeedState:
    looked_at: datetime | None = None
    next_due: datetime | None = None
    waiting_files: int = 0
    fault_code: str | None = None
    fault_message: str | None = None
    fault_hint: str | None = None
    judged_until: datetime | None = None
    missed_at: datetime | None = None


def get(connection: Connection, feed_name: str) -> FeedState:
    return FeedState(*connection.execute(SQL["state"], {"feed_name": feed_name}).fetchone() or ())


def note_look(
    connection: Connection,
    feed_name: str,
    looked_at: datetime | None,
    next_due: datetime,
    waiting: int,
    fault: FtranError | None,
) -> None:
    look = {"feed_name": feed_name, "looked_at": looked_at, "next_due": next_due, "waiting": waiting}
    why = {
        "code": fault and fault.code.value,
        "message": fault and storable(fault.message),
        "hint": fault and storable(fault.hint),
    }
    connection.execute(SQL["note_look"], look | why)


def note_judged(connection: Connection, feed_name: str, until: datetime, *, missed: bool) -> None:
    parameters = {"feed_name": feed_name, "until": until, "missed_at": until if missed else None}
    connection.execute(SQL["note_judged"], parameters)


def taken_since(
    connection: Connection, feed_name: str, since: datetime, limit: int | None = None
) -> list[tuple[datetime, str | None]]:
    parameters = {"feed_name": feed_name, "since": since, "limit": limit}
    return [(at, stamp) for at, stamp in connection.execute(SQL["taken_since"], parameters)]


def announce_daemon(connection: Connection) -> None:
    connection.execute(SQL["announce_daemon"])
