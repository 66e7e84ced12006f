"""Puts what a transaction changed into the outbox, as a pointer into history, and reads it back.

An event is added after its writes and while their locks are held. So a change that waited for another,
or saw it, always has the higher delivery id, whichever of them began first.
"""

from collections.abc import Collection, Generator
from typing import NamedTuple

from ftran.config.home import Home
from ftran.config.settings import Subscriber
from ftran.features.history import events as history
from ftran.features.history import tracking
from ftran.outbox import events
from ftran.outbox.deliveries import Delivery
from ftran.outbox.events import Route
from ftran.secrecy.columns import Secrecy
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "publishing.sql")

KIND = "changes"
CHANNEL = "subscriber:"


class SubscriberBacklog(NamedTuple):
    subscriber: str
    most_rows: int
    flagged_delivery: int | None


class Unpublished(NamedTuple):
    """What one subscriber lacks of a file, since a post is flagged or was given up."""

    subscriber: str
    is_given_up: bool
    records: int
    has_others: bool
    """Changes that history ties to no record."""
    first_records: list[int]


def publish(connection: Connection, home: Home, file: File) -> bool:
    """Publish what the open transaction has changed since the last call. Returns whether anyone wants it.

    Call it after the writes and any deferred triggers. With no subscriber, it costs one small query.
    """
    wanted = tracking.registered_subscribers(connection)
    for name, subscriber in home.subscribers.items():
        wanted.setdefault(name, set()).update(subscriber.entities)
    if not wanted:
        return False
    anyones = set().union(*wanted.values())
    found = [row for row in connection.execute(_SQL["unpublished"]) if anyones.intersection(row[0])]
    if not found:
        return False
    entities, transactions, firsts, lasts, rows = zip(*found, strict=True)
    changed = set().union(*entities)
    facts = {
        "file_name": file.file_name,
        "request_type": file.request_type,
        "transaction": transactions[0],
        "first": min(firsts),
        "last": max(lasts),
        "rows": sum(rows),
    }
    routes = [Route(CHANNEL + name, ordered=True) for name in sorted(wanted) if wanted[name] & changed]
    connection.execute(_SQL["note_published"], [str(max(lasts))])
    key = f"{KIND} {min(firsts)}"
    return events.add(connection, key, KIND, f"Changes by {file}", facts, routes, file.file_id)


def unsent(
    connection: Connection, delivery: Delivery, entities: Collection[str]
) -> Generator[history.Event, None, None]:
    """The delivery's events from where it has got to, in order."""
    after = history.Position(*delivery.progress or (delivery.facts["first"], 0))
    span = delivery.facts | {"first": after.change_set_id, "entities": list(entities)}
    while ids := [row[0] for row in connection.execute(_SQL["next_change_sets"], span, prepare=False)]:
        yield from history.stream(connection, ids, after, entities)
        span["first"] = ids[-1] + 1


class Withholding:
    """What one subscriber may not have of one delivery's events."""

    def __init__(
        self, connection: Connection, home: Home, subscriber: Subscriber, delivery: Delivery
    ) -> None:
        """Raises where that is not known. The delivery then waits: a post cannot be made good later."""
        self._named = subscriber.withhold
        self._secrecy = None if subscriber.confidential_values else Secrecy(connection, home)
        self._is_all, self._encrypted = False, frozenset[str]()
        self.codes: set[str] = set()
        """The entities whose very code is sensitive."""
        if secrecy := self._secrecy:
            secrecy.require_known()
            file = files.get(connection, int(delivery.file_id or 0))
            self._is_all = file.encrypted or secrecy.has_fields(file.request_type)
            self._encrypted = frozenset(secrecy.encrypted_types)
            self.codes = set(filter(secrecy.hides_code, subscriber.entities))

    def columns(self, event: history.Event) -> list[str]:
        if self._is_all:
            return list(event.key | event.changes)
        secret = self._secrecy.hidden_in(event, self._encrypted) if self._secrecy else []
        if not self._named:
            return secret
        return [name for name in event.key | event.changes if name in secret or name in self._named]


def backlogs(connection: Connection) -> list[SubscriberBacklog]:
    return [SubscriberBacklog(*row) for row in connection.execute(_SQL["backlogs"])]


def unpublished(connection: Connection, file_id: int, record_no: int | None, most: int) -> list[Unpublished]:
    wanted = {"file_id": file_id, "record_no": record_no, "most": most}
    return [
        Unpublished(*row) for row in connection.execute(_SQL["unpublished_records"], wanted, prepare=False)
    ]
