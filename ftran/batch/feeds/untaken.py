"""The table untaken_file: what lay in a feed's folder at the last look and was not taken, and why."""

from dataclasses import dataclass
from datetime import datetime

from ftran.batch.feeds.feed_state import SQL
from ftran.config.home import Home
from ftran.intake.pickup import Left
from ftran.outbox.alerts import raise_alert
from ftran.store.database import Connection
from ftran.wording import counted

HINT = "Ask the sender, or remove the file. If it belongs there, list its name under the feed's `ignore`."
_MOST_NAMED = 20


@dataclass(frozen=True)
class Untaken:
    file_name: str
    reason: str
    message: str
    since: datetime
    is_overdue: bool


def of_feed(connection: Connection, feed: str) -> list[Untaken]:
    return [Untaken(*row) for row in connection.execute(SQL["untaken"], {"feed": feed})]


def note(connection: Connection, home: Home, feed: str, left: list[Left]) -> None:
    """One alert tells of all that have now stayed too long."""
    columns = {f"{name}s": [getattr(one, name) for one in left] for name in Left._fields}
    with connection.transaction():
        connection.execute(SQL["note_untaken"], {"feed": feed, **columns})
        which = {"feed": feed, "seconds": home.alerts.not_taken_seconds}
        if overdue := sorted(connection.execute(SQL["mark_overdue"], which).fetchall()):
            name, since, _ = overdue[0]
            facts = {"feed": feed, "files": [message for *_, message in overdue[:_MOST_NAMED]], "hint": HINT}
            subject = f"Feed {feed} has {counted(len(overdue), 'file')} that it does not take"
            raise_alert(connection, home, f"untaken {feed} {name} {since}", "file_not_taken", subject, facts)
