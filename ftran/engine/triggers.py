"""Finds the triggers through which one record can decide what becomes of another, whatever their keys."""

from dataclasses import replace

import msgspec

from ftran.secrecy.flow import Catalog, Lineage, Relation
from ftran.secrecy.source_text import table_name
from ftran.services.plan import Plan
from ftran.store.database import Connection

_CHANGING = {"update", "delete", "merge"}
_READING = {"from", "table"}


def with_order_of_triggers(connection: Connection, plan: Plan) -> Plan:
    """Such a type takes one lane, unless it states a `key`, which promises that its keys are independent."""
    tables = [target.table for target in plan.targets.values()]
    may_be_tied = any(table.has_user_triggers or table.is_view for table in tables)
    if plan.order.serial or plan.request_type.key is not None or not may_be_tied:
        return plan
    database = Lineage(Catalog(connection))
    targets = {one for table in tables for one in database.catalog.named(table_name(table.sql))}
    routines = [routine for table in database.reach(targets) for routine in database.triggers(table)]
    written = {table for routine in routines for table, _, _ in database.writes(routine)}
    written |= _with_viewed(database.catalog, targets)
    for routine in routines:
        words = {word for source in routine.sources for word in source.words}
        read = database.catalog.tables({name for source in routine.sources for name in source.names_read})
        reads_written = words & _READING and written & _with_viewed(database.catalog, read)
        if routine.is_opaque or reads_written or (words & _CHANGING and routine.tables):
            order = msgspec.structs.replace(plan.order, serial=True)
            return replace(plan, order=order, is_tied_by_trigger=True)
    return plan


def _with_viewed(catalog: Catalog, tables: set[Relation]) -> set[Relation]:
    viewed = catalog.tables([name for view in tables for name, _ in view.viewed])
    return tables if viewed <= tables else _with_viewed(catalog, tables | viewed)
