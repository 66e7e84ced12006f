"""Stops an export whose file lacks a row that its query marked, as after a join that found no partner.

A row counts as marked if the query writes it, and also takes its records from that table. Where its last
statement writes a table, what earlier statements did there is housekeeping.
"""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from ftran.errors import Code, FtranError
from ftran.features.exports.definition import Definition
from ftran.features.exports.exported import SQL
from ftran.features.exports.query_plan import PlannedTable, QueryPlan, every_step
from ftran.services.script import tokens
from ftran.store import catalog
from ftran.store.database import Connection
from ftran.wording import counted

MARKED_ROWS = "marked_rows"
"""The column in which a query may say how many marked rows each of its lines stands for."""

_OPAQUE = ""
"""In place of a table's name: a function or a temporary table, which may hold the rows of any."""


class MarkCheck:
    """Make it in the query's transaction, before its first statement."""

    def __init__(self, connection: Connection, definition: Definition) -> None:
        self._connection, self._definition = connection, definition
        logs = (catalog.table(connection, name) for name in definition.settings.log_tables)
        self._logs = {connection.execute(SQL["table_name"], [one.oid]).fetchall()[0][0] for one in logs}
        self._before = self._written_in_session()
        self._places: dict[str, list[int] | None] = {}
        self._seen: dict[str, pl.Series] = {}
        self._stated: int | None = None

    def study(self, statement: str) -> None:
        """Call it just before the last statement runs."""
        connection = self._connection
        explain = f"EXPLAIN (VERBOSE, COSTS off, FORMAT json)\n{statement}".encode()
        plan = connection.execute(explain, prepare=False).fetchall()[0][0][0]["Plan"]
        named = {(one["Schema"], one["Relation Name"]) for one in every_step(plan) if "Relation Name" in one}
        rows = connection.execute(SQL["planned_tables"], [[one[part] for one in named] for part in (0, 1)])
        self._plan = QueryPlan(plan, {(schema, name): PlannedTable(*rest) for schema, name, *rest in rows})
        so_far = self._written_in_session()
        for before, now in zip(self._before, so_far, strict=True):
            for table in self._plan.tables_written:
                before[table] = now[table]
        sources = {
            table: self._plan.source_of(table)
            for table in self._plan.tables_written.union(*so_far)
            if not self._plan.keeps_every_row(table)
        }
        for table, source in (sources | {_OPAQUE: self._plan.opaque_source}).items():
            if source:
                self._places[table] = self._plan.determined_by(source)

    def watched(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for frame in frames:
            for name in (name for name in frame.columns if name.lower() == MARKED_ROWS):
                self._stated = (self._stated or 0) + int(frame[name].cast(pl.Int64, strict=False).sum())
            for table, places in self._places.items():
                if places := [place for place in places or () if place < frame.width]:
                    lines = frame[:, places].filter(pl.any_horizontal(pl.all().is_not_null()))
                    self._seen.setdefault(table, pl.Series(dtype=pl.UInt64)).append(lines.hash_rows())
            yield frame

    def require_all_sent(self, records: int) -> None:
        """Call it once the query is through, if it may have changed anything."""
        if not self._connection.execute(SQL["counts_writes"]).fetchall()[0][0]:
            message = "The database has track_counts off, so ftran cannot tell how many rows were marked."
            raise FtranError(Code.SETUP_FAULT, message, "Turn it on, as it is by default.")
        marked = self._marked()
        if self._stated is not None:
            if self._stated < marked.total():
                raise self._lacking(marked, f"its {MARKED_ROWS} add up to {self._stated:,}")
            return
        # Such a file takes its marks back, as of a watermark on a day with nothing new.
        is_skipped = not records and self._definition.settings.when_empty != "send"
        gives = f"it gives {counted(records, 'record')}"
        for table, count in marked.items():
            if (records or is_skipped) and self._plan.keeps_every_row(table):
                continue
            if (shown := self._shown(table, records)) is None:
                # Only an exact count will do: a query with several records for a row could hide a loss.
                if not (is_skipped or records == marked.total() or (count == 1 and records)):
                    raise self._lacking(marked, gives)
            elif shown < count:
                traced = f"its {counted(records, 'record')} can be traced to only {shown:,} of them"
                raise self._lacking(Counter({table: count}), gives if shown == records else traced)

    def _marked(self) -> Counter[str]:
        updated, deleted, inserted = map(operator.sub, self._written_in_session(), self._before)
        # A row that moves to another partition is both deleted and inserted.
        changed, added = updated + deleted, inserted - deleted
        written, targets = changed + added, _targets(self._definition.query)
        # Where its own text writes any, the others are the work of triggers.
        own = {table for table in written if _bare(table) in targets}
        read = ((own or written.keys()) & self._plan.tables_read) - self._logs
        marked = Counter({table: written[table] for table in sorted(read)})
        if _OPAQUE in self._places and not (own and read):
            tables = (own & changed.keys()) or changed.keys() or own or added.keys()
            unread = sorted(tables - self._plan.tables_read - self._logs)
            if likeliest := max(unread, key=written.__getitem__, default=None):
                return Counter({likeliest: changed[likeliest] or added[likeliest]})
        return marked

    def _shown(self, table: str, records: int) -> int | None:
        """How many of its rows the records must have come from. None where the plan does not show it."""
        table = table if table in self._plan.tables_read else _OPAQUE
        if not (places := self._places.get(table, [])):
            return records if places is None else None
        distinct = self._seen[table].n_unique() if table in self._seen else 0
        return min(max(distinct, 1), records)

    def _written_in_session(self) -> list[Counter[str]]:
        """By table, the rows that were updated, those deleted and those inserted."""
        rows = self._connection.execute(SQL["rows_written"]).fetchall()
        return [Counter({row[0]: row[column] for row in rows}) for column in (1, 2, 3)]

    def _lacking(self, marked: Counter[str], found: str) -> FtranError:
        rows = " and ".join(f"{counted(count, 'row')} of {table}" for table, count in marked.items())
        return FtranError(
            Code.CANNOT_EXPORT,
            f"{self._definition.settings.query} marks {rows}, but {found}, so some might never be sent.",
            "Look for a join, a filter or a LIMIT that drops marked rows: mend those rows, or move it into "
            "the statement that marks. If records and marks are not one to one, as with a sum or a row that "
            f"is updated twice, give each record's number of marks in a column {MARKED_ROWS}. "
            "If the table is only a log or a counter, list it in the export's log_tables.",
        )


def _targets(query: str) -> set[str]:
    """The tables that its own text writes, without their schemas."""
    text = " ".join(token[0].strip('"').lower() for token in tokens(query))
    return {*re.findall(r"\b(?:update|delete from|insert into|merge into) (?:only )?(?:\S+ \. )?(\S+)", text)}


def _bare(table: str) -> str:
    return table.rpartition(".")[2].lower()
