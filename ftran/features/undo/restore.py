"""Puts the net changes back into their tables: at once if it can, else step by step. It never commits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from psycopg import errors

from ftran.features.undo.net_changes import (
    ChangedTable,
    Figures,
    HistoryColumn,
    cannot_undo,
    execute,
    filled,
    listed,
    read_as_history_does,
)
from ftran.store import catalog, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "restore.sql")
_NOT_AT_ONCE = (errors.GeneratedAlways, errors.TriggeredDataChangeViolation)
_IN_THE_WAY = (errors.UniqueViolation, errors.ExclusionViolation)

Write = Callable[[str], object]
"""Runs a statement that the user's tables may refuse."""


class Restore:
    def __init__(
        self,
        connection: Connection,
        file: File,
        tables: Sequence[ChangedTable],
        figures: Sequence[Figures],
        write: Write,
    ) -> None:
        self._connection = connection
        self._write = write
        self._file = file
        self._tables = tables
        self._figures: Mapping[str, Figures] = {one.table: one for one in figures}

    def put_back(self, *, insist: bool) -> list[str]:
        """Returns the columns to which triggers gave other values.

        With `insist`, a unique value that is in the way is taken to be that of another of these rows.
        """
        connection, tables = self._connection, self._tables
        has_triggers = any(table.has_user_triggers for table in tables)
        cascading = {key.parent for key in catalog.foreign_keys(connection, tables) if key.cascades}
        connection.execute("SET CONSTRAINTS ALL DEFERRED")
        is_done = False
        # A cascade cannot tell a row that takes over a key from the one that had it.
        if not any(table.name in cascading and _reuses_keys(connection, table) for table in tables):
            with suppress(*_NOT_AT_ONCE, *(_IN_THE_WAY if insist else ())), connection.transaction():
                self._at_once()
                is_done = True
        if not is_done:
            _step_by_step(connection, tables, self._write)
        self._write("SET CONSTRAINTS ALL IMMEDIATE")
        if is_done and not (has_triggers or cascading):
            return []
        read_as_history_does(connection)
        for table in tables if has_triggers else ():
            self._update_again(table)
        others = [name for table in tables for name in self._not_as_planned(table)]
        if others and not has_triggers:
            raise cannot_undo(self._file, f"{others[0]} would not come out as it was")
        return others

    def _at_once(self) -> None:
        """Foreign keys are checked when a statement ends, so one statement suits any, circles included."""
        parts: list[str] = []
        for action in ("delete", "update", "insert"):
            for table in self._tables:
                if getattr(self._figures[table.name], f"to_{action}"):
                    # Each waits for the one before, which may free a unique value.
                    only = f"(SELECT count(*) FROM part{len(parts) - 1}) >= 0" if parts else "true"
                    parts.append(f"part{len(parts)} AS ({self._statement(action, table, only)} RETURNING 1)")
        if parts:
            statement = f"WITH {listed(parts)} SELECT count(*) FROM part{len(parts) - 1}"
            self._write(statement)

    def _statement(self, action: str, table: ChangedTable, only: str) -> str:
        return filled(
            _SQL[action],
            table,
            only=only,
            assignments=listed(column.assignment for column in self._updated(table)),
            columns=listed(column.sql for column in table.values),
            values=listed(column.within("n.before") for column in table.values),
        )

    def _updated(self, table: ChangedTable) -> list[HistoryColumn]:
        return [column for column in table.values if column.name in self._figures[table.name].columns]

    def _update_again(self, table: ChangedTable) -> None:
        if columns := [column for column in self._updated(table) if not column.always_identity]:
            differs = " OR ".join(
                f"({c.place} = ANY(n.places) AND {c.text} IS DISTINCT FROM n.before[{c.place}])"
                for c in columns
            )
            parts = {"assignments": listed(column.assignment for column in columns), "differs": differs}
            self._write(filled(_SQL["again"], table, restored=table.found_as("n.before"), **parts))

    def _not_as_planned(self, table: ChangedTable) -> list[str]:
        def planned(place: int) -> str:
            is_put_back = f"n.action = 'insert' OR {place} = ANY(n.places)"
            return f"(CASE WHEN {is_put_back} THEN n.before ELSE coalesce(n.now, n.after) END)[{place}]"

        differing = listed(f"bool_or({c.text} IS DISTINCT FROM {planned(c.place)})" for c in table.values)
        parts = {"differing": differing, "restored": table.found_as("n.before")}
        ((missing, differ),) = execute(self._connection, _SQL["check"], table, **parts)
        same_key = f"{table.key_text('o.before')} = {table.key_text('n.after')}"
        if missing or execute(self._connection, _SQL["not_deleted"], table, same_key=same_key).rowcount:
            raise cannot_undo(self._file, f"a trigger or a cascade would leave {table.name} with other rows")
        return [f"{table.name}.{c.name}" for c, differs in zip(table.values, differ, strict=True) if differs]


class _Statement(NamedTuple):
    change_set_id: int
    action: str
    first_row: int
    last_row: int
    table: ChangedTable


def _step_by_step(connection: Connection, tables: Sequence[ChangedTable], write: Write) -> None:
    """The file's statements, the last first: rows that swapped a unique value go back the way they came."""
    statements = [_Statement(*row, table) for table in tables for row in _prepare(connection, table)]
    put_off: list[_Statement] = []
    for statement in sorted(statements, key=lambda one: -one.change_set_id):
        # A cascade is listed beside its cause, and on either side of it.
        if _went_through(connection, write, statement):
            put_off = [one for one in reversed(put_off) if not _went_through(connection, write, one)][::-1]
        else:
            put_off.append(statement)
    for statement in put_off:
        _take_back(connection, write, statement)


def _reuses_keys(connection: Connection, table: ChangedTable) -> bool:
    return execute(connection, _SQL["reuses_keys"], table).rowcount > 0


def _prepare(connection: Connection, table: ChangedTable) -> list[tuple[int, str, int, int]]:
    places = listed(_SQL["place"].format(place=column.place) for column in table.values)
    execute(connection, _SQL["prepare"], table, places=places)
    return execute(connection, _SQL["statements"], table).fetchall()


def _went_through(connection: Connection, write: Write, statement: _Statement) -> bool:
    try:
        with connection.transaction():
            _take_back(connection, write, statement)
    except (errors.ForeignKeyViolation, errors.RestrictViolation):
        return False
    return True


def _take_back(connection: Connection, write: Write, statement: _Statement) -> None:
    change_set_id, action, first, last, table = statement
    try:
        with connection.transaction():
            sql = filled(
                _SQL[f"step_{action}"],
                table,
                rows=f"n.change_set_id = {change_set_id} AND n.row_no BETWEEN {first} AND {last}",
                left=table.found_as("n.after"),
                assignments=listed(c.assignment for c in table.values if not c.always_identity),
                columns=listed(column.sql for column in table.values),
                values=listed(column.within("n.before") for column in table.values),
            )
            write(sql)
    except (errors.UniqueViolation, errors.ExclusionViolation):
        # One row may have taken what an earlier one of the same statement gave up.
        if first == last:
            raise
        _take_back(connection, write, statement._replace(first_row=(first + last) // 2 + 1))
        _take_back(connection, write, statement._replace(last_row=(first + last) // 2))
