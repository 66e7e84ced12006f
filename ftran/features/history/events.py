"""Events: what a changed row means to each entity, in one timeline."""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from ftran.changes import Change, differences
from ftran.config.toml import nearest
from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "events.sql")

_ROWS_AT_A_TIME = 2000
_cursor_numbers = itertools.count()


class Position(NamedTuple):
    """A row of history."""

    change_set_id: int
    row_no: int


_START = Position(0, 0)


@dataclass(frozen=True, slots=True)
class Event:
    """What a changed row means to one entity that it belongs to."""

    event_id: str
    """The same each time the event is read."""
    at: datetime
    entity: str
    code: str
    section: str
    action: str
    """insert, update, delete or truncate."""
    key: dict[str, str | None]
    """Which of the section's rows it is."""
    changes: dict[str, Change]
    actor: str | None
    file_id: int | None
    record_no: int | None
    migrated: bool = False
    undoes_file_id: int | None = None
    table: str = ""
    """As it was then named."""
    transaction: str | None = None
    old_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a migrated event: the old system's columns behind each attribute."""

    @property
    def position(self) -> Position:
        """Not for a migrated event."""
        change_set_id, row_no, _ = self.event_id.split("-", 2)
        return Position(int(change_set_id), int(row_no))

    def as_json(self) -> dict[str, Any]:
        return {
            "date": self.at.isoformat(),
            self.section: {name: change._asdict() for name, change in self.changes.items()},
            "id": self.event_id,
            "action": self.action,
            "key": self.key,
            "actor": self.actor,
            "file_id": self.file_id,
            "record_no": self.record_no,
            "migrated": self.migrated,
            **({"undoes_file_id": self.undoes_file_id} if self.undoes_file_id else {}),
        }


@dataclass(frozen=True)
class Revision:
    """What one record, or another writer's transaction, did to an entity: at most a row in each section."""

    events: list[Event]

    @property
    def first(self) -> Event:
        return self.events[0]

    @property
    def action(self) -> str:
        return self.first.action if len({one.action for one in self.events}) == 1 else "update"

    def as_json(self) -> dict[str, Any]:
        whole = self.first.as_json()
        whole |= {one.section: one.as_json()[one.section] for one in self.events}
        rows = {
            one.section: {"id": one.event_id, "action": one.action, "key": one.key} for one in self.events
        }
        return whole | {"sections": rows}


def revisions(found: Iterable[Event]) -> list[Revision]:
    """One entity's events, joined by their cause. The changes of any one row stay in their order."""
    joined: list[Revision] = []
    place_of_cause: dict[object, int] = {}
    place_of_row: dict[object, int] = {}
    for event in found:
        cause = (event.transaction, event.actor, event.file_id, event.record_no, event.undoes_file_id)
        row = (event.section, *event.key.items())
        place = place_of_cause.get(cause, -1)
        if place <= place_of_row.get(row, -1) or any(
            e.section == event.section for e in joined[place].events
        ):
            place = place_of_cause[cause] = len(joined)
            joined.append(Revision([]))
        joined[place].events.append(event)
        place_of_row[row] = place
    return joined


class _ChangeSet(NamedTuple):
    """What one statement did to one table. A place is a position in `column_names`, from 1."""

    change_set_id: int
    changed_at: datetime
    table_name: str
    action: str
    actor: str
    file_id: int | None
    row_count: int
    column_names: list[str]
    column_types: list[int]
    key_places: list[int]
    section_ids: list[int]
    code_places: list[int]
    undoes_file_id: int | None
    transaction: str
    date_in_ids: str
    """A restored database draws the same numbers again. Events from before ids had a date keep theirs."""


def written_in_transaction(connection: Connection) -> list[int]:
    """The ids of the change sets that the open transaction has written, and not rolled back."""
    return [change_set_id for (change_set_id,) in connection.execute(_SQL["written_here"])]


def _change_sets(connection: Connection, ids: Iterable[int]) -> dict[int, _ChangeSet]:
    rows = connection.execute(_SQL["change_sets"], {"ids": list(ids)}, prepare=False)
    return {row[0]: _ChangeSet(*row) for row in rows}


def stream(
    connection: Connection, ids: Sequence[int], after: Position = _START, entities: Collection[str] = ()
) -> Iterator[Event]:
    """The events of these change sets, in the order they happened. The connection stays free for use.

    `after` may be a row of the first. Without `entities`, it gives those of all.
    """
    sets = _change_sets(connection, ids)
    with connection.cursor(f"ftran_events_{next(_cursor_numbers)}", binary=True, withhold=True) as cursor:
        cursor.itersize = _ROWS_AT_A_TIME
        rows = cursor.execute(_SQL["rows"], {"ids": list(ids), **after._asdict()})
        yield from (one for one in _of_rows(connection, sets, rows) if not entities or one.entity in entities)


def _of_rows(connection: Connection, sets: dict[int, _ChangeSet], rows: Iterable[Any]) -> Iterator[Event]:
    """A row gives an event for each section that it is in; if its code changed, one under each code."""
    sections = {row[0]: row[1:] for row in connection.execute(_SQL["sections"])}
    for change_set_id, row_no, record_no, before, after in rows:
        kept = sets[change_set_id]
        changes = differences(kept.column_names, before, after)
        key = {kept.column_names[place - 1]: (after or before)[place - 1] for place in kept.key_places}
        for section_id, place in zip(kept.section_ids, kept.code_places, strict=True):
            entity, section = sections[section_id]
            codes = dict.fromkeys(values[place - 1] for values in (before, after) if values)
            for number, code in enumerate(codes, 1):
                if code is not None:
                    event_id = f"{change_set_id}-{row_no}-{section_id}-{number}{kept.date_in_ids}"
                    what = (entity, code, section, kept.action, key, changes)
                    who = (kept.actor, kept.file_id, record_no)
                    where = (kept.undoes_file_id, kept.table_name, kept.transaction)
                    yield Event(event_id, kept.changed_at, *what, *who, False, *where)


def history(
    connection: Connection,
    entity: str,
    code: str,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
) -> list[Event]:
    """One entity's events, the old system's and the tracked ones, oldest first.

    Raises UNKNOWN_ENTITY; a code that nothing has simply has no events.
    """
    entity = entity_named(connection, entity)
    if not is_possible(code):
        return []
    wanted = {"entity": entity, "code": code, "since": since, "before": before}
    rows = connection.execute(_SQL["rows_with_code"], wanted, prepare=False, binary=True).fetchall()
    sets = _change_sets(connection, {row[0] for row in rows})
    tracked = [e for e in _of_rows(connection, sets, rows) if (e.entity, e.code) == (entity, code)]
    return list(heapq.merge(_migrated(connection, wanted), tracked, key=lambda event: event.at))


def is_possible(code: str) -> bool:
    """Whether PostgreSQL's text can hold it."""
    return not any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in code)


def tracked_entities(connection: Connection) -> list[str]:
    """Those that are tracked, or once were."""
    return sorted({entity for _, entity, _ in connection.execute(_SQL["sections"])})


def entity_named(connection: Connection, name: str) -> str:
    """The entity as ftran.toml spells it."""
    known = tracked_entities(connection)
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
    if first and last and first > last:
        raise FtranError(Code.INVALID_REQUEST, "From is after To.", "Swap the two dates, or clear one.")
    return _start_of(first, 0) if first else None, _start_of(last, 1) if last else None


def as_json(entity: str, found: Iterable[Revision]) -> dict[str, Any]:
    title = "".join(word[:1].upper() + word[1:] for word in entity.split("_"))
    return {f"{title}EntityHistory": [revision.as_json() for revision in found]}


def _start_of(day: date, days_later: int) -> datetime:
    # The calendar's first and last days have no local time.
    day = min(max(day, date(2, 1, 1)), date(9999, 1, 1))
    return datetime.combine(day + timedelta(days=days_later), time()).astimezone()


def _migrated(connection: Connection, wanted: dict[str, Any]) -> Iterator[Event]:
    for row in connection.execute(_SQL["migrated"], wanted, prepare=False).fetchall():
        event_id, at, section, actor, file_id, record_no, key_names, key_values, names, before, after = row[
            :-2
        ]
        table, behind = row[-2], dict(zip(names, map(str.split, row[-1]), strict=True))
        action = "insert" if before is None else "update"
        key = dict(zip(key_names, key_values, strict=True))
        what = (wanted["entity"], wanted["code"], section, action, key)
        changes = differences(names, before, after)
        yield Event(
            event_id, at, *what, changes, actor, file_id, record_no, True, table=table, old_columns=behind
        )
