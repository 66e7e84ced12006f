"""Alerts about the database itself. They cannot wait in its outbox, so their state is in var/."""

import hashlib
import logging
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.outbox.deliveries import Delivery
from ftran.outbox.events import Route, alert_routes, raise_alert
from ftran.store.database import Connection

_MARK = "database-outage"
"""Its time is the outage's start. It is empty, like those for each recipient, since the disk may be full."""

log = logging.getLogger("ftran")


def note(home: Home, error: FtranError) -> None:
    """The database cannot be used. Once that has lasted, each recipient is told, until that has worked."""
    if not home.alerts.has_recipients:
        return
    try:
        with suppress(FileExistsError):
            (home.var() / _MARK).touch(exist_ok=False)
        since = _mark(home).stat().st_mtime
    except OSError:
        return
    # An interruption may mend itself. A refused login does not.
    if error.code is Code.INTERRUPTED and time.time() - since < home.alerts.outage_seconds:
        return
    for route in alert_routes(home):
        told = _mark(home).with_suffix(f".{hashlib.sha256(repr((route, since)).encode()).hexdigest()[:16]}")
        if not told.exists():
            try:
                _send(home, route, error, datetime.fromtimestamp(since, UTC))
            except FtranError as failure:
                log.warning("The alert about the database was not sent: %s", failure.message)
            else:
                with suppress(OSError):
                    told.touch()


def note_end(connection: Connection, home: Home) -> None:
    """The database takes writes. After no outage, this costs no query."""
    try:
        since = datetime.fromtimestamp(_mark(home).stat().st_mtime, UTC)
    except OSError:
        return
    now, told = datetime.now(UTC), list(_mark(home).parent.glob(f"{_MARK}.*"))
    if told or (now - since).total_seconds() >= home.alerts.outage_seconds:
        facts = {
            "since": since.isoformat("T", "seconds"),
            "until": now.isoformat("T", "seconds"),
            "hint": "`ftran status` shows whether files still wait.",
        }
        subject = "The database can be used again"
        raise_alert(connection, home, f"database back {since.timestamp()}", "database_back", subject, facts)
    for file in (*told, _mark(home)):
        with suppress(OSError):
            file.unlink()


def _mark(home: Home) -> Path:
    return home.var_path / _MARK


def _send(home: Home, route: Route, error: FtranError, since: datetime) -> None:
    facts = {
        "code": error.code.value,
        "message": error.message,
        "hint": error.hint,
        "since": since.isoformat("T", "seconds"),
    }
    delivery = Delivery(
        delivery_id=0,
        channel=route.channel,
        recipient=route.recipient,
        state="waiting",
        tries=1,
        next_try_at=since,
        last_error=None,
        sent_at=None,
        event_id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{home.path.as_uri()}#{since.timestamp()}")),
        kind="database_down",
        subject=f"The database cannot be used: {error.code}",
        facts=facts,
        file_id=None,
        created_at=datetime.now(UTC),
    )
    if route.channel == "email":
        from ftran.outbox.mail import send_alert
    else:
        from ftran.outbox.webhook import send_alert
    send_alert(home, None, delivery)
