"""What an undo will do to each table, as plain values."""

from dataclasses import dataclass

from ftran.history.events import Change
from ftran.history.undo_tables import Table, listed, run
from ftran.store.database import Connection

EXAMPLES_OF_EACH = 3

_FIGURES = """
SELECT count(*) FILTER (WHERE action = 'delete'), count(*) FILTER (WHERE action = 'insert'),
       count(*) FILTER (WHERE action = 'update' AND cardinality(places) > 0),
       (SELECT count(*) FROM {net}_conflicts), ARRAY[{by_column}]::bigint[]
  FROM {net}"""
_EXAMPLES = """
SELECT record_no, places, before, after FROM {net}
 WHERE action = '{action}' AND places IS DISTINCT FROM ARRAY[]::integer[] LIMIT {most}"""
_CONFLICTS = """
SELECT c.place, c.cause, c.actor, c.file_id, n.record_no, n.before, n.after,
       CASE WHEN NOT n.is_gone THEN coalesce(n.now, n.after) END
  FROM (SELECT * FROM {net}_conflicts ORDER BY id, place LIMIT {most}) AS c JOIN {net} AS n USING (id)
 ORDER BY id, c.place"""


@dataclass(frozen=True)
class Figures:
    table: str
    to_delete: int
    """Rows that the file inserted."""
    to_insert: int
    to_update: int
    conflicts: int
    columns: dict[str, int]
    """How many values the updates put back in each."""


@dataclass(frozen=True)
class Example:
    table: str
    action: str
    """The undo's: insert, update or delete."""
    key: dict[str, str | None]
    record_no: int | None
    changes: dict[str, Change]
    """Before and after the undo."""


@dataclass(frozen=True)
class Conflict:
    table: str
    key: dict[str, str | None]
    record_no: int | None
    column: str | None
    """None where it is the whole row. The three values are then None too."""
    before_file: str | None
    after_file: str | None
    now: str | None
    cause: str
    actor: str | None
    file_id: int | None
    """The later file, where one is the cause."""


def figures(connection: Connection, table: Table) -> Figures:
    by_column = listed(
        f"count(*) FILTER (WHERE action = 'update' AND {c.place} = ANY(places))" for c in table.values
    )
    ((deleted, inserted, updated, conflicts, counts),) = run(connection, _FIGURES, table, by_column=by_column)
    columns = {column.name: count for column, count in zip(table.values, counts, strict=True) if count}
    return Figures(table.name, deleted, inserted, updated, conflicts, columns)


def examples(connection: Connection, table: Table, of: Figures) -> list[Example]:
    found = []
    for action in ("update", "delete", "insert"):
        most = min(EXAMPLES_OF_EACH, getattr(of, f"to_{action}"))
        for record_no, places, before, after in run(connection, _EXAMPLES, table, action=action, most=most):
            changes = {
                column.name: Change(_at(after, column.place), _at(before, column.place))
                for column in table.values
                if places is None or column.place in places
            }
            changes = {name: change for name, change in changes.items() if change != (None, None)}
            found.append(Example(table.name, action, _key(table, after or before), record_no, changes))
    return found


def conflicts(connection: Connection, table: Table, most: int | None) -> list[Conflict]:
    names = {column.place: column.name for column in table.values}
    found = []
    rows = run(connection, _CONFLICTS, table, most="ALL" if most is None else most)
    for place, cause, actor, file_id, record_no, before, after, now in rows:
        where = (table.name, _key(table, after or before), record_no, names.get(place))
        values = (_at(before, place), _at(after, place), _at(now, place))
        found.append(Conflict(*where, *values, cause, actor, file_id))
    return found


def _at(image: list[str | None] | None, place: int | None) -> str | None:
    return image[place - 1] if image and place else None


def _key(table: Table, image: list[str | None] | None) -> dict[str, str | None]:
    return {column.name: _at(image, column.place) for column in table.key}
