"""One entity's events, the old system's and the tracked ones, in one timeline."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from ftran.changes import differences
from ftran.config.toml import nearest
from ftran.errors import Code, FtranError
from ftran.history import events
from ftran.history.events import SQL, Event
from ftran.store.database import Connection


def history(
    connection: Connection,
    entity: str,
    code: str,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
) -> list[Event]:
    """Oldest first. Raises UNKNOWN_ENTITY; a code that nothing has simply has no events."""
    entity = entity_named(connection, entity)
    if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in code):
        return []  # PostgreSQL's text cannot hold it.
    wanted = {"entity": entity, "code": code, "since": since, "before": before}
    rows = connection.execute(SQL["rows_with_code"], wanted, prepare=False, binary=True).fetchall()
    sets = events.change_sets(connection, {row[0] for row in rows})
    tracked = [e for e in events.of_rows(connection, sets, rows) if (e.entity, e.code) == (entity, code)]
    return list(heapq.merge(_migrated(connection, wanted), tracked, key=lambda event: event.at))


def entities(connection: Connection) -> list[str]:
    """Those that are tracked, or once were."""
    return sorted({entity for _, entity, _ in connection.execute(SQL["sections"])})


def entity_named(connection: Connection, name: str) -> str:
    """The entity as ftran.toml spells it."""
    known = entities(connection)
    alike = [name] if name in known else [one for one in known if one.lower() == name.lower()]
    if len(alike) != 1:
        raise FtranError(
            Code.UNKNOWN_ENTITY,
            f"No history is kept for an entity {name}.",
            f"{nearest(name, known)} An entity is added under [entities] in ftran.toml, "
            "and tracked from the next `ftran db migrate`.",
        )
    return alike[0]


def days(first: date | None, last: date | None) -> tuple[datetime | None, datetime | None]:
    """`since` and `before` for From and To, both included, in this machine's time zone."""
    return _start_of(first, 0) if first else None, _start_of(last, 1) if last else None


def as_json(entity: str, found: Iterable[Event]) -> dict[str, Any]:
    title = "".join(word[:1].upper() + word[1:] for word in entity.split("_"))
    return {f"{title}EntityHistory": [event.as_json() for event in found]}


def _start_of(day: date, days_later: int) -> datetime:
    # The calendar's first and last days have no local time.
    day = min(max(day, date(2, 1, 1)), date(9999, 1, 1))
    return datetime.combine(day + timedelta(days=days_later), time()).astimezone()


def _migrated(connection: Connection, wanted: dict[str, Any]) -> Iterator[Event]:
    for row in connection.execute(SQL["migrated"], wanted, prepare=False).fetchall():
        event_id, at, section, actor, file_id, record_no, key_names, key_values, names, before, after = row
        action = "insert" if before is None else "update"
        key = dict(zip(key_names, key_values, strict=True))
        what = (wanted["entity"], wanted["code"], section, action, key)
        changes = differences(names, before, after)
        yield Event(event_id, at, *what, changes, actor, file_id, record_no, migrated=True)
