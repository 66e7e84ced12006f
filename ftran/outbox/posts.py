"""Posts a unit's changes to a subscriber, a bounded part at a time."""

import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import msgspec

from ftran.config.entities import Subscriber
from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.history.events import Event, Position
from ftran.outbox import deliveries, publishing
from ftran.outbox.deliveries import Delivery, UnfinishedError
from ftran.outbox.webhook import Receiver
from ftran.store.database import Connection

_SPELL_SECONDS = 1
_SPELL_TO_START_UP = 4


class Post(NamedTuple):
    first: Position
    last: Position
    events: list[bytes]


def send_next(home: Home, connection: Connection, delivery: Delivery) -> None:
    """Post for a short spell, and raise UnfinishedError if there is more: the caller may have to leave."""
    name, subscriber = _subscriber(home, delivery)
    began, stop_at = time.monotonic(), None
    with closing(receiver(home, name)) as to, closing(coming(home, connection, delivery)) as posts:
        for post in posts:
            now = time.monotonic()
            # Each spell has to find its place again, which takes longer in a huge change set.
            stop_at = stop_at or now + max(_SPELL_SECONDS, (now - began) * _SPELL_TO_START_UP)
            if now > stop_at:
                raise UnfinishedError
            post_id = "{}_{}-{}_{}-{}".format(delivery.event_id, *post.first, *post.last)
            to.post(post_id, _body(post_id, delivery, post))
            if not deliveries.note_progress(connection, delivery, post.last, subscriber.retry_seconds):
                raise UnfinishedError


def receiver(home: Home, name: str) -> Receiver:
    subscriber, table = home.subscribers[name], f"subscribers.{name}"
    return Receiver(home, f"subscriber {name}", subscriber.url, f"{table}.url", subscriber, table)


def coming(home: Home, connection: Connection, delivery: Delivery) -> Generator[Post, None, None]:
    """The posts that the delivery has yet to make. The events of one row are never parted."""
    _, subscriber = _subscriber(home, delivery)
    withholding = publishing.Withholding(connection, home, subscriber, delivery)
    with closing(publishing.unsent(connection, delivery, subscriber.entities)) as events:
        rows = itertools.groupby(events, lambda event: event.position)
        encoded = ((at, [_encoded(one, withholding) for one in row]) for at, row in rows)
        yield from _bounded(encoded, subscriber)


def _bounded(rows: Iterable[tuple[Position, list[bytes]]], limits: Subscriber) -> Iterator[Post]:
    events: list[bytes] = []
    first = last = Position(0, 0)
    size = 0
    for position, more in rows:
        more_size = sum(map(len, more)) + len(more)
        if events and (len(events) + len(more) > limits.max_events or size + more_size > limits.max_bytes):
            yield Post(first, last, events)
            events, size = [], 0
        first, last = first if events else position, position
        events += more
        size += more_size
    if events:
        yield Post(first, last, events)


def _encoded(event: Event, withholding: publishing.Withholding) -> bytes:
    content = event.as_json()
    if withheld := withholding.columns(event):
        for part in (event.section, "key"):
            content[part] = {name: value for name, value in content[part].items() if name not in withheld}
    code = None if event.entity in withholding.codes else event.code
    content.update(entity=event.entity, code=code, section=event.section, withheld=withheld)
    return msgspec.json.encode(content)


def _body(post_id: str, delivery: Delivery, post: Post) -> bytes:
    about = {name: delivery.facts[name] for name in ("file_name", "request_type")}
    events = [msgspec.Raw(event) for event in post.events]
    return msgspec.json.encode(
        {"id": post_id, "kind": delivery.kind, "file_id": delivery.file_id, **about, "events": events}
    )


def _subscriber(home: Home, delivery: Delivery) -> tuple[str, Subscriber]:
    name = delivery.channel.removeprefix(publishing.CHANNEL)
    if name not in home.subscribers:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"ftran.toml has no subscriber {name}.",
            f"Add it, or give its changes up with `ftran outbox --dismiss-subscriber {name}`.",
        )
    return name, home.subscribers[name]
