"""Puts events and alerts into the outbox, each once."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct
from psycopg.types.json import Json

from ftran.config.home import Home
from ftran.store import queries
from ftran.store.database import Connection
from ftran.wording import printable

_SQL = queries.load(__package__, "events.sql")

ALERT_CHANNELS = ("email", "webhook")


class Route(Struct, frozen=True):
    channel: str
    """One server's worth of deliveries, which go one at a time: "email", or "webhook:NAME"."""
    recipient: str = ""
    ordered: bool = False
    """Whether it waits for every earlier delivery to its recipient, even a flagged one."""


def add(
    connection: Connection,
    key: str,
    kind: str,
    subject: str,
    facts: Mapping[str, Any],
    routes: Iterable[Route],
    file_id: int | None = None,
) -> bool:
    """Returns whether the event is new. In a transaction, it exists only if that commits."""
    distinct = list(dict.fromkeys(routes))
    if not distinct:
        return False
    parameters = {
        "key": printable(key),
        "kind": kind,
        "subject": printable(subject),
        "facts": Json(dict(facts), partial(json.dumps, default=str)),
        "file_id": file_id,
        "channels": [route.channel for route in distinct],
        "recipients": [route.recipient for route in distinct],
        "ordered": [route.ordered for route in distinct],
    }
    return connection.execute(_SQL["add"], parameters).rowcount > 0


def raise_alert(
    connection: Connection,
    home: Home,
    key: str,
    kind: str,
    subject: str,
    facts: Mapping[str, Any],
    *,
    file_id: int | None = None,
) -> bool:
    """An event for everyone under [alerts], once for each key. Returns whether this call was that once.

    It joins the caller's transaction. The subject and the facts are sent as they are, so they must quote
    nothing of a confidential file.
    """
    return add(connection, key, kind, subject, facts, alert_routes(home), file_id)


def alert_routes(home: Home) -> list[Route]:
    return [
        *(Route("email", address) for address in home.alerts.email),
        *(Route(f"webhook:{name}") for name in home.alerts.webhooks),
    ]
