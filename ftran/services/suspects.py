"""Finds, with one query for each constraint, the records that the database will refuse.

Narrowing a refused set down by halves applies the records around each failure many times over.
"""

from collections.abc import Collection, Iterator

from ftran.services import steps
from ftran.services.refusal import BREAKS_CHECK, BREAKS_FOREIGN_KEY, BREAKS_UNIQUE
from ftran.services.table_sql import TableSql
from ftran.services.target import Target
from ftran.store.catalog import Constraint, Index
from ftran.store.frames import quote_name, quote_text


def searches(
    sql: TableSql, targets: Collection[Target], *, beside: Index | None
) -> Iterator[tuple[str, str]]:
    """Each step with the SQLSTATE that it foresees. A suspect is only tried alone, so a step may be wrong."""
    target = sql.target
    written = {column.name for column in target.written}
    given = {column.name for column in target.fields}
    growing = {other.table.name for other in targets if other.inserts}

    def search(state: str, source: str, *, by_index: bool = False) -> tuple[str, str]:
        find = [f'ftran_suspects := ftran_suspects || ARRAY(SELECT r."#position" FROM {source});']
        statements = "\n".join(steps.by_index(find) if by_index else find)
        return state, steps.SQL["search"].format(state=state, statements=statements)

    for index in target.table.indexes:
        is_testable = index.unique and index.on_columns and {*index.columns} <= given
        is_looked_up = target.looks_up and {column.name for column in target.match} <= {*index.columns}
        if is_testable and written & {*index.columns} and not is_looked_up and index != beside:
            yield search(BREAKS_UNIQUE, _too_late(sql, index), by_index=True)
    for constraint in target.table.constraints:
        if not (written & {*constraint.columns} and {*constraint.columns} <= given):
            continue
        if constraint.condition:
            yield search(BREAKS_CHECK, _breaking(sql, constraint))
        elif constraint.parent_columns and constraint.parent not in growing:
            yield search(BREAKS_FOREIGN_KEY, _orphans(sql, constraint))


def decisive_index(target: Target) -> Index | None:
    """One of which a look-up tells for certain whether it refuses an insert that is a type's only service."""
    if target.looks_up or target.table.has_triggers or not target.table.shows_places:
        return None
    exact = {column.name for column in target.fields if column.type == "uuid" or not column.compares_loosely}
    return next((i for i in target.table.indexes if i.unique and i.plain and {*i.columns} <= exact), None)


def refuse_taken(sql: TableSql, index: Index) -> str:
    """Fails them as a set, in PostgreSQL's words, for a file of which most is in the table already.

    Should the first record of a value fail after all, this is rolled back with it.
    """
    words = (
        f'duplicate key value violates unique constraint "{index.name}". Key ({", ".join(index.columns)})=('
    )
    detail = (
        f"{quote_text(words)} || concat_ws(', ', {', '.join(_values(sql, index))}) || ') already exists.'"
    )
    row = (
        f"ROW(r.record_no, {sql.target.number}, NULL, NULL, NULL, NULL, {detail},"
        f" '{BREAKS_UNIQUE}', {quote_text(index.name)}, NULL)::pg_temp.ftran_failures"
    )
    find = f"ftran_found := ARRAY(SELECT {row} FROM {_too_late(sql, index)});"
    return steps.SQL["refuse_taken"].format(
        state=BREAKS_UNIQUE, find="\n".join(steps.by_index([find])), drop_found=steps.SQL["drop_found"]
    )


def _values(sql: TableSql, on: Index | Constraint) -> list[str]:
    return [sql.value(sql.target.table.column(name)) for name in on.columns]


def _all_given(values: list[str]) -> str:
    return " AND ".join(f"{value} IS NOT NULL" for value in values)


def _too_late(sql: TableSql, index: Index) -> str:
    """The records whose value another row has, or an earlier record's insert will have."""
    target, values = sql.target, _values(sql, index)
    holds = " AND ".join(
        f"t.{quote_name(name)} = {value}" for name, value in zip(index.columns, values, strict=True)
    )
    is_other = f"({sql.match}) IS NOT TRUE" if target.looks_up else "true"
    # OFFSET keeps it a look-up in the index for each record.
    is_held = f"EXISTS (SELECT FROM {sql.table} WHERE {holds} AND {is_other} OFFSET 0)"
    if target.looks_up:
        return f"{sql.records} WHERE {is_held}"
    turn = f'row_number() OVER (PARTITION BY {", ".join(values)} ORDER BY r."#position")'
    return (
        f'(SELECT r.*, {turn} AS "#turn" FROM {sql.records} WHERE {_all_given(values)}) AS r'
        f' WHERE r."#turn" > 1 OR {is_held}'
    )


def _breaking(sql: TableSql, check: Constraint) -> str:
    row = ", ".join(
        f"{value} AS {quote_name(name)}"
        for name, value in zip(check.columns, _values(sql, check), strict=True)
    )
    return f"{sql.records} WHERE (SELECT NOT ({check.condition}) FROM (SELECT {row}) AS t)"


def _orphans(sql: TableSql, key: Constraint) -> str:
    values = _values(sql, key)
    pairs = zip(key.parent_columns, values, strict=True)
    found = " AND ".join(f"t.{quote_name(name)} = {value}" for name, value in pairs)
    has_parent = f"EXISTS (SELECT FROM {key.parent} AS t WHERE {found})"
    return f"{sql.records} WHERE {_all_given(values)} AND NOT {has_parent}"
