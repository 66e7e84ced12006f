"""For each attribute of an entity, the event that last set it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from ftran.history import timeline
from ftran.history.events import Event
from ftran.store.database import Connection

_CODE_COLUMNS = "SELECT section, code_column FROM ftran.history_section WHERE entity = %s"
_FILE_NAMES = "SELECT file_id, file_name FROM ftran.file_request WHERE file_id = ANY(%s::bigint[])"

Shown = Callable[[Event], Event]
"""Gives an event as its reader may see it."""
_Row = tuple[str, bool, frozenset[tuple[str, str | None]]]


@dataclass(frozen=True)
class Blame:
    section: str
    key: dict[str, str | None]
    attribute: str
    value: str | None
    action: str
    """With delete or truncate, the row is gone."""
    at: datetime
    actor: str | None
    file_id: int | None
    record_no: int | None
    undoes_file_id: int | None
    migrated: bool
    file_name: str | None = None


def blame(connection: Connection, entity: str, code: str, shown: Shown = lambda event: event) -> list[Blame]:
    """Raises UNKNOWN_ENTITY. An attribute that has not changed since history began is not listed."""
    rows = _rows(connection, timeline.entity_named(connection, entity), code, None, shown)
    found = [one for attributes in rows.values() for one in attributes.values()]
    file_ids = [one.file_id for one in found if one.file_id]
    names: dict[int | None, str] = dict(connection.execute(_FILE_NAMES, [file_ids]).fetchall())
    return sorted((replace(one, file_name=names.get(one.file_id)) for one in found), key=lambda b: b.section)


def _rows(
    connection: Connection, entity: str, code: str, before: datetime | None, shown: Shown
) -> dict[_Row, dict[str, Blame]]:
    code_columns: dict[str, str] = dict(connection.execute(_CODE_COLUMNS, [entity]).fetchall())
    rows: dict[_Row, dict[str, Blame]] = {}
    for event in timeline.history(connection, entity, code, before=before):
        attributes: dict[str, Blame] = {}
        if event.action != "insert":
            is_tracked_update = event.action == "update" and not event.migrated
            changes = event.changes if is_tracked_update else {}
            old_key = {name: changes[name].before if name in changes else v for name, v in event.key.items()}
            attributes = rows.pop(_row(event, old_key), {})
            if moved := changes.get(code_columns.get(event.section, "")):
                if moved.after != code:
                    continue
                if moved.before is not None:
                    attributes = _rows(connection, entity, moved.before, event.at, shown).get(
                        _row(event, old_key), {}
                    )
        seen = shown(event)
        attributes = {name: replace(one, key=seen.key) for name, one in attributes.items()}
        origin = (seen.at, seen.actor, seen.file_id, seen.record_no, seen.undoes_file_id, seen.migrated)
        for name, change in seen.changes.items():
            attributes[name] = Blame(seen.section, seen.key, name, change.after, seen.action, *origin)
        rows[_row(event, event.key)] = attributes
    return rows


def _row(event: Event, key: dict[str, str | None]) -> _Row:
    return event.section, event.migrated, frozenset(key.items())
