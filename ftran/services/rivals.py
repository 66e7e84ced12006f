"""Keeps a record from taking a unique value that only a later record of its set gives up.

One at a time it would fail, so it must fail in a set too, or the result would depend on the units' size.
"""

from collections.abc import Collection, Iterator

from ftran.services.table_sql import TableSql
from ftran.services.target import Target
from ftran.store.catalog import Column
from ftran.store.frames import quote_name


def guards(sql: TableSql, targets: Collection[Target]) -> Iterator[str]:
    """Steps that have the set narrowed down where a record wants a value that another row holds."""
    target = sql.target
    match = {column.name for column in target.match}
    for index in target.table.indexes:
        columns = [target.table.column(name) for name in index.columns]
        if not (index.unique and index.on_columns and {*columns} & {*target.written}):
            continue
        if (match and match <= {*index.columns}) or not any(
            other.table.name == target.table.name
            and (other.service.kind == "delete" or {*other.updated} & {*columns})
            for other in targets
        ):
            continue
        holds = [f"rival.{quote_name(column.name)} = {_wanted(sql, column)}" for column in columns]
        own = " AND ".join(f"rival.{quote_name(c.name)} = {sql.value(c)}" for c in target.match) or "false"
        # OFFSET keeps it a look-up in the index for each record, which stops at the first that is found.
        yield (
            f"IF ftran_first < ftran_last THEN IF EXISTS (SELECT FROM {sql.records}"
            f" LEFT JOIN {sql.table} ON {sql.match or 'false'} WHERE EXISTS (SELECT FROM {target.table.sql}"
            f" AS rival WHERE {' AND '.join(holds)} AND ({own}) IS NOT TRUE OFFSET 0))"
            " THEN RAISE SQLSTATE 'FT002'; END IF; END IF;"
        )


def _wanted(sql: TableSql, column: Column) -> str:
    if column in sql.target.updated:
        return sql.new_value(column)
    return sql.value(column) if column in sql.target.fields else f"t.{quote_name(column.name)}"
