"""Puts the net changes back into their tables. It never commits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from psycopg import errors

from ftran.history import undo_net, undo_replay
from ftran.history.undo_plan import Figures
from ftran.history.undo_tables import Column, Table, cannot_undo, filled, foreign_keys, listed, run
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "undo_writes.sql")
_NOT_AT_ONCE = (errors.GeneratedAlways, errors.TriggeredDataChangeViolation)
_IN_THE_WAY = (errors.UniqueViolation, errors.ExclusionViolation)


class Writes:
    def __init__(
        self,
        connection: Connection,
        file: File,
        tables: Sequence[Table],
        figures: Sequence[Figures],
        write: undo_replay.Write,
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
        has_triggers = any(table.has_triggers for table in tables)
        cascading = {key.parent for key in foreign_keys(connection, tables) if key.cascades}
        connection.execute("SET CONSTRAINTS ALL DEFERRED")
        is_done = False
        # A cascade cannot tell a row that takes over a key from the one that had it.
        if not any(
            table.name in cascading and undo_replay.reuses_keys(connection, table) for table in tables
        ):
            with suppress(*_NOT_AT_ONCE, *(_IN_THE_WAY if insist else ())), connection.transaction():
                self._at_once()
                is_done = True
        if not is_done:
            undo_replay.replay(connection, tables, self._write)
        self._write("SET CONSTRAINTS ALL IMMEDIATE")
        if is_done and not (has_triggers or cascading):
            return []
        undo_net.read_as_history_does(connection)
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

    def _statement(self, action: str, table: Table, only: str) -> str:
        return _SQL[action].format(
            table=table.name,
            net=table.net,
            found=table.found,
            only=only,
            assignments=listed(column.assignment for column in self._updated(table)),
            columns=listed(column.sql for column in table.values),
            values=listed(column.within("n.before") for column in table.values),
        )

    def _updated(self, table: Table) -> list[Column]:
        return [column for column in table.values if column.name in self._figures[table.name].columns]

    def _update_again(self, table: Table) -> None:
        if columns := [column for column in self._updated(table) if not column.always_identity]:
            differs = " OR ".join(
                f"({c.place} = ANY(n.places) AND {c.text} IS DISTINCT FROM n.before[{c.place}])"
                for c in columns
            )
            parts = {"assignments": listed(column.assignment for column in columns), "differs": differs}
            self._write(filled(_SQL["again"], table, restored=table.found_as("n.before"), **parts))

    def _not_as_planned(self, table: Table) -> list[str]:
        def planned(place: int) -> str:
            is_put_back = f"n.action = 'insert' OR {place} = ANY(n.places)"
            return f"(CASE WHEN {is_put_back} THEN n.before ELSE coalesce(n.now, n.after) END)[{place}]"

        differing = listed(f"bool_or({c.text} IS DISTINCT FROM {planned(c.place)})" for c in table.values)
        parts = {"differing": differing, "restored": table.found_as("n.before")}
        ((missing, differ),) = run(self._connection, _SQL["check"], table, **parts)
        same_key = f"{table.key_text('o.before')} = {table.key_text('n.after')}"
        if missing or run(self._connection, _SQL["not_deleted"], table, same_key=same_key).rowcount:
            raise cannot_undo(self._file, f"a trigger or a cascade would leave {table.name} with other rows")
        return [f"{table.name}.{c.name}" for c, differs in zip(table.values, differ, strict=True) if differs]
