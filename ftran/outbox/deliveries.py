"""The table outbox_delivery: where an event stands with each of its recipients."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from psycopg.rows import class_row

from ftran.backoff import backoff
from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection

_PARTS = queries.load(__package__, "deliveries.sql")
_SQL = {name: statement.format(**_PARTS) for name, statement in _PARTS.items()}
_LONGEST_WAIT_SECONDS = 3600
_GROWING_WAITS = 31

UNDELIVERED = ("waiting", "flagged")
STATES = (*UNDELIVERED, "sent", "dismissed")
NOT_ENDED = "The last try has not ended."
EXPORT = "export"
"""The kind of an event that is a file for a partner."""


@dataclass(frozen=True)
class Delivery:
    delivery_id: int
    channel: str
    recipient: str
    state: str
    tries: int
    next_try_at: datetime
    last_error: str | None
    sent_at: datetime | None
    event_id: str
    kind: str
    subject: str
    facts: dict[str, Any]
    file_id: int | None
    created_at: datetime
    progress: list[int] | None = None
    """How far one of many posts has got."""

    @property
    def to(self) -> str:
        return self.recipient or self.channel


class UnfinishedError(Exception):
    """A channel has made a part of a delivery, and the rest is due at once."""


class UnavailableError(FtranError):
    """The receiver has a transient error, and may have asked to be left alone for some seconds."""

    def __init__(self, message: str, hint: str, retry_after: float) -> None:
        super().__init__(Code.NOT_DELIVERED, message, hint)
        self.retry_after = retry_after


class NeedsPersonError(FtranError):
    """Another try might deliver it twice, so it is flagged at once."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(Code.NOT_DELIVERED, message, hint)


def export_channel(name: str) -> str:
    return f"{EXPORT}:{name}"


class Backlog(NamedTuple):
    waiting: int
    flagged: int


def backlog(connection: Connection) -> Backlog:
    return Backlog(*connection.execute(_SQL["backlog"]).fetchall()[0])


def search(
    connection: Connection, states: Collection[str] = UNDELIVERED, limit: int | None = None
) -> list[Delivery]:
    """Newest first."""
    cursor = connection.cursor(row_factory=class_row(Delivery))
    return cursor.execute(_SQL["search"], {"states": list(states), "limit": limit}, prepare=False).fetchall()


def get(connection: Connection, delivery_id: int) -> Delivery | None:
    return connection.cursor(row_factory=class_row(Delivery)).execute(_SQL["get"], [delivery_id]).fetchone()


def undelivered_on(connection: Connection, channel: str) -> list[int]:
    return [delivery_id for (delivery_id,) in connection.execute(_SQL["undelivered_on"], [channel])]


def due_channels(connection: Connection) -> list[str]:
    return [channel for (channel,) in connection.execute(_SQL["due_channels"])]


def begin_try(connection: Connection, channel: str, after: int, first_wait: float) -> Delivery | None:
    """The channel's next delivery that is due. Call it with the channel's lock."""
    longest = float(max(first_wait, _LONGEST_WAIT_SECONDS))
    waits = [backoff(tries, first_wait, longest) for tries in range(1, _GROWING_WAITS + 1)]
    parameters = {"channel": channel, "after": after, "waits": waits, "longest_wait": longest}
    parameters["not_ended"] = NOT_ENDED
    cursor = connection.cursor(row_factory=class_row(Delivery))
    return cursor.execute(_SQL["begin_try"], parameters).fetchone()


def note_sent(connection: Connection, delivery: Delivery) -> None:
    connection.execute(_SQL["sent"], {"delivery_id": delivery.delivery_id})


def note_progress(connection: Connection, delivery: Delivery, progress: Sequence[int], wait: float) -> bool:
    """Returns False if it has been dismissed meanwhile."""
    parameters = {"delivery_id": delivery.delivery_id, "progress": list(progress), "first_wait": wait}
    return connection.execute(_SQL["progressed"], parameters).rowcount > 0


def note_pause(connection: Connection, delivery: Delivery) -> None:
    connection.execute(_SQL["paused"], {"delivery_id": delivery.delivery_id})


def note_failure(connection: Connection, delivery: Delivery, error: str, max_tries: int) -> bool:
    """Returns whether that flagged it."""
    parameters = {"delivery_id": delivery.delivery_id, "error": error, "max_tries": max_tries}
    return connection.execute(_SQL["failed"], parameters).fetchone() == (True,)


def postpone(connection: Connection, delivery: Delivery, seconds: float) -> None:
    """Make this delivery, and the others that wait for its channel, wait at least so long."""
    parameters = {"delivery_id": delivery.delivery_id, "channel": delivery.channel}
    connection.execute(_SQL["postpone"], parameters | {"wait": min(seconds, _LONGEST_WAIT_SECONDS)})


def flag(connection: Connection, delivery_id: int, why: str) -> None:
    connection.execute(_SQL["flag"], [why, delivery_id])


def hurry(connection: Connection, channel: str | None = None) -> None:
    """Make every waiting delivery due, or those of one channel."""
    connection.execute(_SQL["hurry"], {"channel": channel})


def send_again(connection: Connection, ids: list[int] | None, actor: str) -> int:
    """Start these deliveries afresh, or with None every flagged one. Returns how many."""
    return _handle(connection, "send_again", ids, actor, "There is no delivery {}.")


def dismiss(connection: Connection, ids: list[int], actor: str) -> int:
    """Give these deliveries up, so that those behind them go on. Returns how many."""
    return _handle(connection, "dismiss", ids, actor, "There is no waiting or flagged delivery {}.")


def _handle(connection: Connection, statement: str, ids: list[int] | None, actor: str, refusal: str) -> int:
    with connection.transaction():
        changed = {row[0] for row in connection.execute(_SQL[statement], {"ids": ids, "actor": actor})}
        if missed := set(ids or ()) - changed:
            raise FtranError(
                Code.WRONG_STATUS,
                f"{refusal.format(min(missed))} Nothing was changed.",
                "`ftran outbox --state all` lists them.",
            )
    return len(changed)
