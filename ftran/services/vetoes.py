"""Fails a record whose row a trigger, a rule or a policy drops, which PostgreSQL reports as a success."""

from ftran.errors import RecordCode
from ftran.services import steps
from ftran.services.table_sql import TableSql

_EVENTS = {"insert": {"INSERT"}, "update": {"UPDATE"}, "upsert": {"INSERT", "UPDATE"}, "delete": {"DELETE"}}


def noticed(sql: TableSql, statements: list[str], refusals: steps.Refusals) -> list[str]:
    """The service's statements, between steps that compare the rows written with the rows due."""
    target = sql.target
    if not _EVENTS[target.service.kind] & {*target.table.vetoable}:
        return statements
    message = f"was dropped by a trigger, rule or policy of {target.table.name}"
    cause = steps.cause(None, RecordCode.DATABASE_REFUSED, message)
    watched = steps.SQL["notice_vetoes"].format(
        due=f"{sql.records} WHERE {_is_due(sql)}",
        written=f"{steps.INSERTED} + {steps.CHANGED} + {steps.DELETED}",
        all_writes=steps.SQL["all_writes"],
        statements="\n".join(statements),
        refuse=refusals.where(sql.records, target.number, cause),
    )
    return [watched]


def _is_due(sql: TableSql) -> str:
    target = sql.target
    if not target.looks_up:
        return "true"
    if target.service.kind == "delete":
        return sql.exists
    changes = f"EXISTS (SELECT FROM {sql.table} WHERE {sql.match} AND {sql.differs()})"
    return f"{changes} OR NOT {sql.exists}" if target.inserts else changes
