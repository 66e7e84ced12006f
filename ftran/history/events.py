"""Events: what a changed row means to each entity that it belongs to."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ftran.changes import Change, differences
from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "events.sql")

_ROWS_AT_A_TIME = 2000
_cursor_numbers = itertools.count()


class Position(NamedTuple):
    """A row of history."""

    change_set_id: int
    row_no: int


_START = Position(0, 0)


@dataclass(frozen=True, slots=True)
class Event:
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


class ChangeSet(NamedTuple):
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
    date_in_ids: str
    """A restored database draws the same numbers again. Events from before ids had a date keep theirs."""


def written_in_transaction(connection: Connection) -> list[int]:
    """The ids of the change sets that the open transaction has written, and not rolled back."""
    return [change_set_id for (change_set_id,) in connection.execute(SQL["written_here"])]


def change_sets(connection: Connection, ids: Iterable[int]) -> dict[int, ChangeSet]:
    rows = connection.execute(SQL["change_sets"], {"ids": list(ids)}, prepare=False)
    return {row[0]: ChangeSet(*row) for row in rows}


def stream(
    connection: Connection, ids: Sequence[int], after: Position = _START, entities: Collection[str] = ()
) -> Iterator[Event]:
    """The events of these change sets, in the order they happened. The connection stays free for use.

    `after` may be a row of the first. Without `entities`, it gives those of all.
    """
    sets = change_sets(connection, ids)
    with connection.cursor(f"ftran_events_{next(_cursor_numbers)}", binary=True, withhold=True) as cursor:
        cursor.itersize = _ROWS_AT_A_TIME
        rows = cursor.execute(SQL["rows"], {"ids": list(ids), **after._asdict()})
        yield from (one for one in of_rows(connection, sets, rows) if not entities or one.entity in entities)


def of_rows(connection: Connection, sets: dict[int, ChangeSet], rows: Iterable[Any]) -> Iterator[Event]:
    """A row gives an event for each section that it is in; if its code changed, one under each code."""
    sections = {row[0]: row[1:] for row in connection.execute(SQL["sections"])}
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
                    yield Event(
                        event_id, kept.changed_at, *what, *who, False, kept.undoes_file_id, kept.table_name
                    )
