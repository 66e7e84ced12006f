"""Takes a file's statements back one by one, the last first, where its rows cannot all go back at once.

Rows that swapped a unique value can only swap back the way they came.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from psycopg import errors

from ftran.history.undo_tables import Table, filled, listed, run
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "undo_replay.sql")

Write = Callable[[str], object]
"""Runs a statement that the user's tables may refuse."""


class _Statement(NamedTuple):
    change_set_id: int
    action: str
    first_row: int
    last_row: int
    table: Table


def replay(connection: Connection, tables: Sequence[Table], write: Write) -> None:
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


def reuses_keys(connection: Connection, table: Table) -> bool:
    return run(connection, _SQL["reuses_keys"], table).rowcount > 0


def _prepare(connection: Connection, table: Table) -> list[tuple[int, str, int, int]]:
    places = listed(_SQL["place"].format(place=column.place) for column in table.values)
    run(connection, _SQL["prepare"], table, places=places)
    return run(connection, _SQL["statements"], table).fetchall()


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
                _SQL[action],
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
