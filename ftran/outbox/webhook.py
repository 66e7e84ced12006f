"""Signed JSON posts, of alerts and of changes. No message quotes a URL, which may hold a token."""

import hmac
import itertools
import json
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import httpx
import msgspec

from ftran.config.home import Home
from ftran.config.settings import Alerts, Subscriber
from ftran.errors import Code, FtranError
from ftran.features.history.events import Event, Position
from ftran.outbox import deliveries, publishing
from ftran.outbox.deliveries import Delivery, UnavailableError, UnfinishedError
from ftran.services import http_client
from ftran.store.database import Connection

_MIN_SECRET_LENGTH = 16

_TIME_SLICE_SECONDS = 1
_SLICE_TO_START_UP = 4


class Receiver:
    """Making one reads the URL, the secret and the authorities. `key` and `table` are where they are set."""

    def __init__(
        self, home: Home, name: str, url: str, key: str, settings: Alerts | Subscriber, table: str
    ) -> None:
        self.url = valid_url(url, key)
        is_confidential = isinstance(settings, Subscriber) and settings.confidential_values
        if (self.url.userinfo or is_confidential) and not settings.allow_plain_http:
            secret = "confidential values" if is_confidential else "its password"
            http_client.require_protected(self.url, f"The {name} would send {secret}")
        self._name = name
        self._hint = f"Check that it is up, and {key}, ca_file and use_proxy in ftran.toml."
        self._secret = _secret(home, settings, table)
        self._client = http_client.Client(home, settings, self.url, settings.timeout_seconds)

    def post(self, event_id: str, body: bytes) -> None:
        try:
            # The answer's body is never read, so an endless one costs nothing.
            with self._client.request("POST", body, _signed_headers(self._secret, event_id, body)) as answer:
                http_client.require_success(answer)
        except http_client.NoAnswerError as fault:
            message = f"The post to the {self._name} failed: {fault}."
            raise UnavailableError(message, self._hint, fault.retry_after) from None
        except http_client.RefusedError as refusal:
            raise FtranError(Code.NOT_DELIVERED, f"The {self._name} {refusal}.", self._hint) from None
        except http_client.UntrustedError as reason:
            message = f"The certificate of the {self._name} was refused: {reason}."
            raise FtranError(Code.NOT_DELIVERED, message, self._hint) from None

    def close(self) -> None:
        self._client.close()


def send_alert(home: Home, connection: Connection | None, delivery: Delivery) -> None:
    name = delivery.channel.partition(":")[2]
    event = {
        "id": delivery.event_id,
        "kind": delivery.kind,
        "time": delivery.created_at.isoformat(),
        "subject": delivery.subject,
        "facts": delivery.facts,
    }
    with closing(_alert_receiver(home, name)) as webhook:
        webhook.post(delivery.event_id, json.dumps(event).encode())


def check_webhooks(home: Home) -> str:
    """Read the URLs, the secret and the authorities. Posts nothing."""
    places = []
    for name in home.alerts.webhooks:
        with closing(_alert_receiver(home, name)) as webhook:
            places.append(f"{name} at {webhook.url.host}")
    return ", ".join(places)


def _signed_headers(secret: str, event_id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    signature = hmac.new(secret.encode(), f"{event_id}.{now}.".encode() + body, "sha256").hexdigest()
    return {
        "Content-Type": "application/json",
        "Ftran-Event-Id": event_id,
        "Ftran-Timestamp": now,
        "Ftran-Signature": f"sha256={signature}",
    }


def _alert_receiver(home: Home, name: str) -> Receiver:
    url = home.alerts.webhooks.get(name, "")
    return Receiver(home, f"webhook {name}", url, f"alerts.webhooks.{name}", home.alerts, "alerts")


def valid_url(text: str, key: str) -> httpx.URL:
    if url := http_client.usable_url(text):
        return url
    raise FtranError(
        Code.INVALID_CONFIG,
        f"ftran.toml has no valid URL under {key}.",
        "Write it as https://host/path, or give its deliveries up with `ftran outbox --dismiss`.",
    )


def _secret(home: Home, settings: Alerts | Subscriber, table: str) -> str:
    secret = home.secret(settings.secret_file, settings.secret_env)
    if len(secret) < _MIN_SECRET_LENGTH:
        key = "secret_env" if settings.secret_env else "secret_file"
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{key} under [{table}] must hold at least {_MIN_SECRET_LENGTH} characters.",
            "Make a secret with `openssl rand -hex 32`.",
        )
    return secret


# Changes go to a subscriber a bounded part at a time.


class Post(NamedTuple):
    first: Position
    last: Position
    events: list[bytes]


def send_changes(home: Home, connection: Connection, delivery: Delivery) -> None:
    """Post a unit's changes for one time slice. Raises UnfinishedError if there are more."""
    name, subscriber = _subscriber(home, delivery)
    began, stop_at = time.monotonic(), None
    with (
        closing(subscriber_receiver(home, name)) as to,
        closing(unsent_posts(home, connection, delivery)) as posts,
    ):
        for post in posts:
            now = time.monotonic()
            # Each slice has to find its place again, which takes longer in a huge change set.
            stop_at = stop_at or now + max(_TIME_SLICE_SECONDS, (now - began) * _SLICE_TO_START_UP)
            if now > stop_at:
                raise UnfinishedError
            post_id = "{}_{}-{}_{}-{}".format(delivery.event_id, *post.first, *post.last)
            to.post(post_id, _body(post_id, delivery, post))
            if not deliveries.note_progress(connection, delivery, post.last, subscriber.retry_seconds):
                raise UnfinishedError


def subscriber_receiver(home: Home, name: str) -> Receiver:
    subscriber, table = home.subscribers[name], f"subscribers.{name}"
    return Receiver(home, f"subscriber {name}", subscriber.url, f"{table}.url", subscriber, table)


def unsent_posts(home: Home, connection: Connection, delivery: Delivery) -> Generator[Post, None, None]:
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
