"""An entity's current values, each with what last set it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import psycopg

from ftran.changes import Change
from ftran.features.history import events
from ftran.features.history.events import Event
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_SQL = queries.load(__package__, "blame.sql")

Shown = Callable[[Event], Event]
"""Gives an event as its reader may see it."""
_RowId = tuple[str, bool, frozenset[tuple[str, str | None]]]


@dataclass(frozen=True)
class Blame:
    """The event that last set one attribute of an entity."""

    section: str
    key: dict[str, str | None]
    attribute: str
    value: str | None
    action: str
    """With delete or truncate, the row is gone."""
    at: datetime | None
    """None if it was set before history began, or while history was not kept."""
    actor: str | None
    file_id: int | None
    record_no: int | None
    undoes_file_id: int | None
    migrated: bool
    file_name: str | None = None


@dataclass
class _BlamedRow:
    latest: Event
    setters: dict[str, Event] = field(default_factory=dict)
    """By attribute."""


def blame(connection: Connection, entity: str, code: str, shown: Shown = lambda event: event) -> list[Blame]:
    """Raises UNKNOWN_ENTITY."""
    entity = events.entity_named(connection, entity)
    rows = _rows(connection, entity, code, None)
    old = [row for row in rows.values() if row.latest.migrated]
    present, keys = _present(connection, entity, code)
    _forget_stale(rows, present, keys)
    found = [
        _set_by(shown(event), name, shown(row.latest))
        for row in rows.values()
        if not row.latest.migrated
        for name, event in row.setters.items()
    ]
    sections = {row.section for row in present}
    for now in present:
        tracked = rows.get(_row_id(now, now.key), _BlamedRow(now)).setters
        was = [row for row in old if _may_be(row, now, sections)]
        names_set = (name for name, change in now.changes.items() if change.after is not None)
        found += (_untracked(now, name, was, shown) for name in names_set if name not in tracked)
    file_ids = [one.file_id for one in found if one.file_id]
    names: dict[int | None, str] = dict(connection.execute(_SQL["file_names"], [file_ids]).fetchall())
    return sorted((replace(one, file_name=names.get(one.file_id)) for one in found), key=lambda b: b.section)


def _forget_stale(rows: dict[_RowId, _BlamedRow], present: list[Event], keys: dict[str, set[str]]) -> None:
    """History misses some writes, such as those made while its triggers were disabled."""
    current = {_row_id(now, now.key): now.changes for now in present}
    for row_id, row in list(rows.items()):
        last = row.latest
        if last.migrated or not last.key or keys.get(last.section) != {*last.key}:
            continue
        if row_id not in current and last.action in ("insert", "update"):
            del rows[row_id]
        for name, change in current.get(row_id, {}).items():
            if name in row.setters and row.setters[name].changes[name].after != change.after:
                del row.setters[name]


def dated(found: Iterable[Blame]) -> list[Blame]:
    """For programs, which get only what history accounts for."""
    return [one for one in found if one.at]


def _set_by(event: Event, name: str, row: Event) -> Blame:
    origin = (event.at, event.actor, event.file_id, event.record_no, event.undoes_file_id, event.migrated)
    return Blame(row.section, row.key, name, event.changes[name].after, event.action, *origin)


def _untracked(now: Event, name: str, was: list[_BlamedRow], shown: Shown) -> Blame:
    """The old system set it only if its last value is still there."""
    seen, value = shown(now), now.changes[name].after
    setters = [
        (event, old_name)
        for row in was
        for old_name, event in row.setters.items()
        if old_name.lower() == name.lower() and event.changes[old_name].after == value
    ]
    if not setters:
        return replace(_set_by(seen, name, seen), at=None)
    event, old_name = max(setters, key=lambda setter: setter[0].at)
    return replace(_set_by(shown(event), old_name, seen), attribute=name, value=seen.changes[name].after)


def _may_be(old: _BlamedRow, now: Event, sections: set[str]) -> bool:
    """Whether a row of the old system is of that section, or of none, and agrees with that row's key."""
    values = {name.lower(): event.changes[name].after for name, event in old.setters.items()}
    is_elsewhere = old.latest.section != now.section and old.latest.section in sections
    return not is_elsewhere and all(values.get(name.lower(), part) == part for name, part in now.key.items())


def _rows(
    connection: Connection, entity: str, code: str, before: datetime | None
) -> dict[_RowId, _BlamedRow]:
    code_columns: dict[str, str] = dict(connection.execute(_SQL["code_columns"], [entity]).fetchall())
    rows: dict[_RowId, _BlamedRow] = {}
    for event in events.history(connection, entity, code, before=before):
        row = None
        if event.action != "insert":
            changes = event.changes if event.action == "update" and not event.migrated else {}
            old_key = {name: changes[name].before if name in changes else v for name, v in event.key.items()}
            row = rows.pop(_row_id(event, old_key), None)
            if moved := changes.get(code_columns.get(event.section, "")):
                if moved.after != code:
                    continue
                if moved.before is not None:
                    row = _rows(connection, entity, moved.before, event.at).get(_row_id(event, old_key))
        setters = (row.setters if row else {}) | dict.fromkeys(event.changes, event)
        rows[_row_id(event, event.key)] = _BlamedRow(event, setters)
    return rows


def _row_id(event: Event, key: dict[str, str | None]) -> _RowId:
    return event.section, event.migrated, frozenset(key.items())


def _present(connection: Connection, entity: str, code: str) -> tuple[list[Event], dict[str, set[str]]]:
    """Each row that the entity has now, as if it were just inserted, so that it is masked as events are.

    With the columns of the key, for each section that could be read.
    """
    present, keys = [], {}
    sections = connection.execute(_SQL["sections"], [entity]).fetchall() if events.is_possible(code) else []
    for section, table, code_column, names, key in sections:
        cells = ", ".join(_SQL["cell"].format(name=quote_name(name)) for name in names)
        parts = {"cells": cells, "table": table, "code": quote_name(code_column)}
        query = _SQL["present"].format(**{name: part.replace("%", "%%") for name, part in parts.items()})
        try:
            with connection.transaction(force_rollback=True):
                connection.execute(_SQL["as_history_writes"])
                rows = connection.execute(query, [code, code], prepare=False).fetchall()
        except psycopg.DataError:
            continue  # The column's type has no such code.
        keys[section] = {*key}
        for (values,) in rows:
            its_key = {name: values[names.index(name)] for name in key}
            changes = {name: Change(None, value) for name, value in zip(names, values, strict=True)}
            what = (entity, code, section, "insert", its_key, changes)
            present.append(Event("", datetime.now(UTC), *what, None, None, None, table=table))
    return present, keys
