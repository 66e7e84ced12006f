"""The ways out. Each is imported only when something is due on it."""

from typing import Protocol

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.outbox.deliveries import Delivery
from ftran.store.database import Connection


class Channel(Protocol):
    def __call__(self, home: Home, connection: Connection, delivery: Delivery, /) -> None:
        """Hand the event over, or raise FtranError. The connection is for a body that is built from rows."""


def named(name: str) -> Channel:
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
            from ftran.outbox import job_report

            return job_report.send
        case "subscriber":
            from ftran.outbox import posts

            return posts.send_next
    raise FtranError(Code.NOT_DELIVERED, f"This ftran has no channel {name}.", "Upgrade it.")
