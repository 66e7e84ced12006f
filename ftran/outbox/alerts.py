"""An alert: an event for everyone under [alerts]."""

from collections.abc import Mapping
from typing import Any

from ftran.config.home import Home
from ftran.outbox import events
from ftran.outbox.events import Route
from ftran.store.database import Connection

ALERT_CHANNELS = ("email", "webhook")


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
    """Once for each key; returns whether this call was that once. It joins the caller's transaction.

    The subject and the facts are sent as they are, so they must quote nothing of a confidential file.
    """
    return events.add(connection, key, kind, subject, facts, routes_of(home), file_id)


def routes_of(home: Home) -> list[Route]:
    return [
        *(Route("email", address) for address in home.alerts.email),
        *(Route(f"webhook:{name}") for name in home.alerts.webhooks),
    ]
