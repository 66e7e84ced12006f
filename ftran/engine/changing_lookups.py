"""Lookups in tables that the type's own services, or their triggers, may change.

Each record must find what those before it left. So records are looked up in their unit's transaction, and a
set of them stands only where it is proved that none changed another's answer.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl
import psycopg

from ftran.config.type_spec import child_of
from ftran.records.validation import Checked, LookedUp
from ftran.secrecy import source_text
from ftran.secrecy.flow import Catalog, Lineage, Relation, Routine, Services
from ftran.secrecy.source_text import ANY, table_name
from ftran.services.applier import Applier
from ftran.services.lookups import ChangingTables, LookupTable
from ftran.services.plan import Plan
from ftran.services.stages import Applied, combined
from ftran.store import catalog
from ftran.store.catalog import BaseTable
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_WRITING = {"insert", "update", "delete", "merge", "truncate"}
_STAMPING = {"moddatetime", "insert_username"}
"""PostgreSQL's own triggers in C, which only set the column that they are given."""


def with_changing_lookups(connection: Connection, plan: Plan, home: Path) -> Plan:
    if not plan.lookups:
        return plan
    database = Lineage(Catalog(connection))
    writes = _Writes(plan, database, home)
    touched = [
        (source, table)
        for source in _sources(connection, plan, database)
        for table in database.catalog.named(table_name(source.name))
        if writes.may_change(table, source.columns)
    ]
    if not touched:
        return plan
    changing = ChangingTables(
        {source.oid: source.name for source, _ in touched},
        in_place=any(writes.may_assign(table, source.columns) for source, table in touched),
        by_own_key={one.field.name for one in plan.lookups if writes.adds_by_own_key(one)},
    )
    return replace(plan, changing=changing, order=msgspec.structs.replace(plan.order, serial=True))


def _sources(connection: Connection, plan: Plan, database: Lineage) -> Iterator[BaseTable]:
    """With the tables that a view reads through functions."""
    for source in (source for lookup in plan.lookups for source in lookup.sources):
        yield source
        _, *functions = database.catalog.with_functions([source_text.of_sql(source.definition or "")])
        for one in database.routine(functions).tables:
            table = catalog.table(connection, ".".join(map(quote_name, filter(None, one.name))))
            yield from catalog.read_through(connection, table, [column.name for column in table.columns])


class _Writes:
    """What a type's services may write, as far as the catalog and their text show. It errs towards more."""

    def __init__(self, plan: Plan, database: Lineage, home: Path) -> None:
        self._database = database
        services = Services(plan.request_type, database, home, {})
        self._targets = [
            (target, table)
            for target in plan.targets.values()
            for table in database.catalog.named(table_name(target.table.sql))
        ]
        named = (routine.tables for routine in services.routines)
        self._reach = database.reach({table for _, table in self._targets}.union(*named))
        self._routines = [*services.routines, *(one for t in self._reach for one in database.triggers(t))]
        self._is_blind = any(routine.is_opaque for routine in self._routines) or any(
            trigger.language == "c" and trigger.text not in _STAMPING
            for table in self._reach
            for trigger in table.triggers
        )

    def may_change(self, table: Relation, columns: set[str]) -> bool:
        return (
            self.may_assign(table, columns)
            or any(target.service.kind != "update" for target, one in self._targets if one is table)
            or any(self._cascades_to(table))
            or any(self._may_write(routine, table) for routine in self._routines)
        )

    def may_assign(self, table: Relation, columns: set[str]) -> bool:
        """Whether an update may change one of the columns. A view may have them under any name."""
        read = {ANY, *map(str.lower, columns)}
        assigned = [(one, c.name.lower()) for target, one in self._targets for c in target.updated]
        assigned += [(one, ANY) for _, one in self._targets if one.viewed]
        assigned += [(one, c) for routine in self._routines for one, c, _ in self._database.writes(routine)]
        return (
            self._is_blind
            or not read.isdisjoint(self._cascades_to(table))
            or any(c in read if one is table else self._shows(one, table) for one, c in assigned)
        )

    def adds_by_own_key(self, lookup: LookupTable) -> bool:
        """Whether the only rows that a record can add to the table are those that it would find itself."""
        tables = self._database.catalog.named(table_name(lookup.table.sql))
        targets = [target for target, table in self._targets if table in tables and target.inserts]
        is_plain = len(lookup.sources) == 1 and not (lookup.table.has_user_triggers or self._is_blind)
        is_of_records = not (child_of(lookup.field.name) or any(one.field.lookup for one in lookup.match))
        return (
            is_plain
            and is_of_records
            and not any(self._may_write(routine, table) for routine in self._routines for table in tables)
            and not any(self._shows(view, table) for _, view in self._targets for table in tables)
            and all(t.fields.get(one.column) == one.field.name for t in targets for one in lookup.match)
        )

    def _shows(self, view: Relation, table: Relation) -> bool:
        return bool(view.viewed) and table in self._database.reach([view])

    def _may_write(self, routine: Routine, table: Relation) -> bool:
        is_named = any(one is table or self._shows(one, table) for one in routine.tables)
        return is_named and any(_WRITING & source.words for source in routine.sources)

    def _cascades_to(self, table: Relation) -> Iterator[str]:
        for child in (child for parent in self._reach for child in parent.children if child.cascades):
            if table in self._database.catalog.named(child.table):
                yield child.column


def apply_in_order(
    connection: Connection,
    plan: Plan,
    applier: Applier,
    records: pl.DataFrame,
    check: Callable[[pl.DataFrame], Checked],
    look_up: Callable[[pl.DataFrame], Mapping[str, LookedUp]],
) -> tuple[pl.DataFrame, Applied]:
    """Also returns the fields of those that were valid when their turn came."""
    valid, done = [], []
    # A post cannot be taken back.
    most = 1 if plan.request_type.posts else records.height
    size, misses, singles = most, 0, 0
    while records.height:
        part, waiting = records[:size], copy.copy(applier.waiting)
        before = _Moment(connection, plan, look_up(part)) if part.height > 1 else None
        with connection.transaction() as savepoint:
            checked = check(part)
            applied = combined([Applied(checked.failed), applier.apply(checked.valid)])
            sound = before.sound_until(_Moment(connection, plan, look_up(part))) if before else 1
            if sound < part.height:
                raise psycopg.Rollback(savepoint)
        if sound < part.height:
            # Where each record changes the table, a set is tried less and less often.
            misses = misses + 1 if sound == 1 else 0
            size, singles, applier.waiting = sound, 2**misses - 1, waiting
            continue
        valid.append(checked.valid)
        done.append(applied)
        records, singles = records[part.height :], singles - 1
        size = 1 if singles > 0 else min(size * 2, most)
    return pl.concat(valid), combined(done)


class _Moment:
    """What some records find now, and how many rows this session has written to those tables."""

    def __init__(self, connection: Connection, plan: Plan, found: Mapping[str, LookedUp]) -> None:
        assert plan.changing
        self._in_place = plan.changing.in_place
        self._has_views = any(lookup.table.is_view for lookup in plan.lookups)
        self._written = catalog.rows_written(connection, plan.changing.names)
        self._by_own_key = plan.changing.by_own_key
        self._answers = {
            name: pl.DataFrame({"text": one.parsed.text, "rows": one.rows}) for name, one in found.items()
        }

    def sound_until(self, after: "_Moment") -> int:
        """How many of the records, from the first, may stand as a set."""
        differ = pl.select(
            pl.any_horizontal(self._overtaken(name, after) for name in self._answers)
        ).to_series()
        # Nothing comes before the first.
        same = int(next(iter(differ[1:].arg_true()), len(differ) - 1)) + 1
        if self._written and after._written:
            inserted, updated, deleted = (a != b for a, b in zip(self._written, after._written, strict=True))
            # Rows that are only added to a table cannot change an answer and then change it back.
            if not (deleted or (updated and self._in_place) or (inserted and self._has_views)):
                return same
        return min(same, len(differ) // 2)

    def _overtaken(self, name: str, after: "_Moment") -> pl.Series:
        """The records whose answer another may have changed."""
        then, now = self._answers[name], after._answers[name]
        changed = then["text"].ne_missing(now["text"]) | then["rows"].ne_missing(now["rows"])
        if name not in self._by_own_key:
            return changed
        # Then an earlier record that added the row finds that same row now.
        return (
            changed
            & ~now.with_columns(changed=changed).select(pl.struct(pl.all()).is_first_distinct()).to_series()
        )
