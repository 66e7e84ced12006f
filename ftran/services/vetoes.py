"""Fails a record whose row a trigger, a rule or a policy drops, which PostgreSQL reports as a success."""

from collections.abc import Iterator

from ftran.errors import RecordCode
from ftran.services import steps
from ftran.services.table_sql import TableSql
from ftran.store import queries
from ftran.store.frames import quote_name, quote_text

_SQL = queries.load(__package__, "vetoes.sql")
_EVENTS = {"insert": ["INSERT"], "update": ["UPDATE"], "upsert": ["INSERT", "UPDATE"], "delete": ["DELETE"]}
_IN_CATALOG = {"INSERT": "(4, '3')", "UPDATE": "(16, '2')", "DELETE": "(8, '4')"}
"""Each event as pg_trigger and pg_rewrite have it."""


def noticed(sql: TableSql, statements: list[str], refusals: steps.Refusals) -> list[str]:
    """The service's statements, between steps that compare the rows written with the rows due."""
    target = sql.target
    events, named = _EVENTS[target.service.kind], target.service.writes
    if not {*events} & {*target.table.vetoable}:
        return statements
    message = f"was dropped by a trigger, rule or policy of {target.table.name}"
    cause = steps.cause(None, RecordCode.DATABASE_REFUSED, message)
    watched = _SQL["notice"].format(
        number=target.number,
        due=" + ".join(f"(SELECT count(*) FROM {rows})" for rows in _rows_due(sql)),
        written=f"{steps.INSERTED} + {steps.CHANGED} + {steps.DELETED}",
        named="NULL" if named is None else f"ARRAY[{', '.join(map(quote_text, named))}]::regclass[]",
        family=_SQL["family"].format(table=quote_text(target.table.sql)),
        has_one_cause=_SQL["has_one_cause"].format(events=", ".join(map(_IN_CATALOG.__getitem__, events))),
        writes=_SQL["writes"].format(rows=_SQL["rows"]),
        rows=_SQL["rows"],
        without_rows="\n".join(_without_rows(sql)),
        statements="\n".join(statements),
        refuse=refusals.where(sql.records, target.number, cause),
    )
    return [watched]


def _rows_due(sql: TableSql) -> Iterator[str]:
    """Rows, not records: one that matches two would make up for another's that is dropped."""
    target = sql.target
    matching = f"{sql.records}, {sql.table} WHERE {sql.match}"
    if target.inserts:
        yield f"{sql.records} WHERE NOT {sql.exists}" if target.looks_up else sql.records
    if target.updated:
        yield f"{matching} AND {sql.differs()}"
    if target.service.kind == "delete":
        yield matching


def _without_rows(sql: TableSql) -> Iterator[str]:
    target = sql.target
    if target.inserts:
        yield sql.insert("false", "r.record_no")
    if target.updated:
        changes = ", ".join(f"{name} = {name}" for name in (quote_name(c.name) for c in target.updated))
        yield f"UPDATE {sql.table} SET {changes} WHERE false;"
    if target.service.kind == "delete":
        yield f"DELETE FROM {sql.table} WHERE false;"
