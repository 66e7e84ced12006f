"""Keeps a record from passing a foreign key on a row that only a later record of its set adds.

One at a time it would fail, so it must fail in a set too, or the result would depend on the units' size.
"""

from collections.abc import Iterator

from ftran.services import staging, steps
from ftran.services.plan import Plan
from ftran.services.table_sql import TableSql
from ftran.services.target import Target
from ftran.store.catalog import Constraint
from ftran.store.frames import quote_name


def open_keys(target: Target, plan: Plan) -> Iterator[tuple[Constraint, Target]]:
    """Its foreign keys to tables that the services add to, each with a service that does."""
    written = {column.name for column in target.written}
    for key in target.table.constraints if plan.order.spans_keys else ():
        for parent in plan.targets.values():
            if parent.inserts and parent.table.name == key.parent and written & {*key.columns}:
                yield key, parent


def guards(sql: TableSql, plan: Plan) -> Iterator[str]:
    """Steps that have the set narrowed down where a record needs a row that no earlier one gives."""
    for key, parent in open_keys(sql.target, plan):
        own, theirs = _values(sql.target, key.columns), _values(parent, key.parent_columns)
        needy = steps.current(sql.target.service.when, few=False)
        if own and theirs:
            names = [f"k{number}" for number in range(len(own))]
            given = ", ".join(f"{value} AS {name}" for value, name in zip(theirs, names, strict=True))
            givers = steps.current(parent.service.when, few=False)
            needy += (
                f' JOIN (SELECT {given}, min("#position") AS first FROM {givers}'
                f" GROUP BY {', '.join(names)}) AS giver ON ({', '.join(own)}) = ({', '.join(names)})"
                ' AND giver.first > r."#position"'
            )
        if own and key.parent_columns:
            found = " AND ".join(
                f"t.{quote_name(n)} = {v}" for n, v in zip(key.parent_columns, own, strict=True)
            )
            needy += (
                f" WHERE num_nulls({', '.join(own)}) = 0"
                f" AND NOT EXISTS (SELECT FROM {parent.table.sql} AS t WHERE {found} OFFSET 0)"
            )
        yield (
            f"IF ftran_first < ftran_last THEN IF (SELECT count(*) FROM {needy}) > 0"
            " THEN RAISE SQLSTATE 'FT002'; END IF; END IF;"
        )


def _values(target: Target, names: tuple[str, ...]) -> list[str]:
    """Empty unless fields give every column."""
    columns = [target.table.column(name) for name in names]
    if not all(column in target.fields for column in columns):
        return []
    return [f"r.{staging.column(target.fields[column])}::{column.type_sql}" for column in columns]
