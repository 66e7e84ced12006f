"""Makes the deliveries that are due: each channel on a thread of its own, so that none holds up another."""

import logging
import math
import threading
import time
from contextlib import closing
from typing import Protocol

import psycopg

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.outbox import deliveries, publishing
from ftran.outbox.deliveries import Delivery, NeedsPersonError, UnavailableError, UnfinishedError
from ftran.outbox.events import ALERT_CHANNELS, raise_alert
from ftran.store import locks
from ftran.store.database import Connection, Database
from ftran.wording import printable

_LOCK = "outbox {}"
_LOCK_TRIES = 20
_LOCK_POLL_SECONDS = 0.05
_MAX_ERROR_LENGTH = 1000

log = logging.getLogger("ftran")


class _Channel(Protocol):
    def __call__(self, home: Home, connection: Connection, delivery: Delivery, /) -> None:
        """Hand the event over, or raise FtranError. The connection is for a body that is built from rows."""


def deliver(
    connection: Connection, home: Home, within: float | None, exports: _Channel, *, is_last: bool = False
) -> int:
    """Returns how many were sent, after `within` seconds at the latest.

    Tries begin only in the first half of that time, so that a process which then exits seldom cuts one off.
    One that is still under way goes on behind, and its channel is passed over until it ends.
    In the round that `is_last` before an exit, exports take their time: else a large one would never go.
    """
    started = time.monotonic()
    last_start = math.inf if within is None else started + within / 2
    workers = []
    for channel in deliveries.due_channels(connection):
        send = exports if channel.partition(":")[0] == deliveries.EXPORT else None
        workers.append(_ChannelWorker(home, channel, math.inf if send and is_last else last_start, send))
        workers[-1].start()
    for worker in workers:
        is_awaited = within is None or worker.last_start == math.inf
        worker.join(None if is_awaited else max(0, started + (within or 0) - time.monotonic()))
    return sum(worker.sent for worker in workers)


def deliver_now(connection: Connection, home: Home, channel: str, send: _Channel) -> None:
    """All that waits on one channel, on this connection, once whoever is at work on it has finished."""
    with locks.holding(connection, _LOCK.format(channel), "the outbox"):
        deliveries.hurry(connection, channel)
        _ChannelWorker(home, channel, math.inf, send).work_through(connection)


class _ChannelWorker(threading.Thread):
    def __init__(self, home: Home, channel: str, last_start: float, send: _Channel | None) -> None:
        super().__init__(name=f"outbox {channel}", daemon=True)
        self._home, self._channel, self.last_start, self._send = home, channel, last_start, send
        subscribers = {publishing.CHANNEL + name: one for name, one in home.subscribers.items()}
        self._retrying = subscribers.get(channel) or home.alerts
        self.sent = 0

    def run(self) -> None:
        try:
            with closing(Database(self._home).connect()) as connection:
                if self._lock(connection):
                    self.work_through(connection)
        except (psycopg.Error, FtranError):
            log.warning("The database was out of reach, so deliveries on %s wait.", self._channel)

    def _lock(self, connection: Connection) -> bool:
        """Until the connection closes. It waits a moment, as the holder may be leaving."""
        for _ in range(_LOCK_TRIES):
            if locks.try_lock(connection, _LOCK.format(self._channel)):
                return True
            time.sleep(_LOCK_POLL_SECONDS)
        return False

    def work_through(self, connection: Connection) -> None:
        after, first_wait = 0, self._retrying.retry_seconds
        while delivery := deliveries.begin_try(connection, self._channel, after, first_wait):
            try:
                error = self._try(connection, delivery)
            except UnfinishedError:
                deliveries.note_pause(connection, delivery)
            except NeedsPersonError as doubt:
                return self._note_failure(
                    connection, delivery, f"{doubt.message} {doubt.hint}", delivery.tries
                )
            else:
                if error:
                    self._note_failure(connection, delivery, error, self._retrying.max_tries)
                    # Those behind it wait, and its own next try is for the next round.
                    if delivery.kind in (publishing.KIND, deliveries.EXPORT):
                        return
                else:
                    deliveries.note_sent(connection, delivery)
                    self.sent += 1
            if time.monotonic() > self.last_start:
                return
            after = delivery.delivery_id

    def _try(self, connection: Connection, delivery: Delivery) -> str | None:
        if delivery.tries > self._retrying.max_tries:
            return "Its last try was cut off before an answer came."
        try:
            (self._send or _channel_named(self._channel))(self._home, connection, delivery)
        except (UnfinishedError, NeedsPersonError):
            raise
        except FtranError as error:
            if isinstance(error, UnavailableError) and error.retry_after:
                deliveries.postpone(connection, delivery, error.retry_after)
            return f"{error.message} {error.hint}"
        except Exception as error:
            # Its own words might quote the body.
            return f"ftran met a fault of its own: {type(error).__name__}. Please report it."
        return None

    def _note_failure(self, connection: Connection, delivery: Delivery, error: str, max_tries: int) -> None:
        error = printable(error)[:_MAX_ERROR_LENGTH]
        what = f"Delivery {delivery.delivery_id} ({delivery.kind}) to {delivery.to}"
        with connection.transaction():
            is_flagged = deliveries.note_failure(connection, delivery, error, max_tries)
            # An alert about a flagged alert would be flagged too, for ever.
            if is_flagged and self._channel.partition(":")[0] not in ALERT_CHANNELS:
                hint = f"Remove the cause, then: ftran outbox --send-again {delivery.delivery_id}"
                key = f"flagged {delivery.event_id} {delivery.delivery_id} {delivery.next_try_at.timestamp()}"
                facts = {"event": delivery.subject, "message": error, "hint": hint}
                raise_alert(connection, self._home, key, "delivery_flagged", f"{what} is flagged", facts)
        log.warning("%s failed, and %s: %s", what, "is flagged" if is_flagged else "will be retried", error)


def _channel_named(name: str) -> _Channel:
    """Each is imported only when something is due on it."""
    match name.partition(":")[0]:
        case "email":
            from ftran.outbox import mail

            return mail.send_alert
        case "webhook":
            from ftran.outbox import webhook

            return webhook.send_alert
        case "receipt":
            from ftran.outbox import receipts

            return receipts.write
        case "report":
            from ftran.outbox import mail

            return mail.send_job_report
        case "subscriber":
            from ftran.outbox import webhook

            return webhook.send_changes
    raise FtranError(Code.NOT_DELIVERED, f"This ftran has no channel {name}.", "Upgrade it.")
