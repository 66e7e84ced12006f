"""Makes a set of records meet constraints, triggers and policies as each record would alone.

A record that would fail one at a time must fail in a set too, or the result would depend on the units' size.
"""

from collections.abc import Collection, Iterator

from ftran.errors import RecordCode
from ftran.services import staging, steps
from ftran.services.built_in import TableSql
from ftran.services.plan import Plan
from ftran.services.refusal import BREAKS_CHECK, BREAKS_FOREIGN_KEY, BREAKS_UNIQUE
from ftran.services.target import Target
from ftran.store import queries
from ftran.store.catalog import Column, Constraint, Index
from ftran.store.frames import quote_name, quote_text

_SQL = queries.load(__package__, "constraints.sql")
_EVENTS = {"insert": ["INSERT"], "update": ["UPDATE"], "upsert": ["INSERT", "UPDATE"], "delete": ["DELETE"]}
_IN_CATALOG = {"INSERT": "(4, '3')", "UPDATE": "(16, '2')", "DELETE": "(8, '4')"}
"""Each event as pg_trigger and pg_rewrite have it."""


def violation_searches(
    sql: TableSql, targets: Collection[Target], *, beside: Index | None
) -> Iterator[tuple[str, str]]:
    """Steps that find, with one query for each constraint, the records that the database will refuse.

    Narrowing a refused set down by halves applies the records around each failure many times over. Each step
    comes with the SQLSTATE that it foresees. What it finds is only tried alone, so a step may be wrong.
    """
    target = sql.target
    written = {column.name for column in target.written}
    given = {column.name for column in target.fields}
    growing = {other.table.name for other in targets if other.inserts}

    def search(state: str, source: str, *, by_index: bool = False) -> tuple[str, str]:
        find = [f'ftran_violations := ftran_violations || ARRAY(SELECT r."#position" FROM {source});']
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
    if target.looks_up or target.service.each or target.table.has_triggers or not target.table.shows_places:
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
    nth = f'row_number() OVER (PARTITION BY {", ".join(values)} ORDER BY r."#position")'
    return (
        f'(SELECT r.*, {nth} AS "#nth" FROM {sql.records} WHERE {_all_given(values)}) AS r'
        f' WHERE r."#nth" > 1 OR {is_held}'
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


def unique_order_checks(sql: TableSql, targets: Collection[Target]) -> Iterator[str]:
    """Steps that have the set narrowed down where a record wants a value that another row holds.

    Otherwise it could take a unique value that only a later record of its set gives up.
    """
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
        holds = [f"holder.{quote_name(column.name)} = {_wanted(sql, column)}" for column in columns]
        own = " AND ".join(f"holder.{quote_name(c.name)} = {sql.value(c)}" for c in target.match) or "false"
        # OFFSET keeps it a look-up in the index for each record, which stops at the first that is found.
        yield (
            f"IF ftran_first < ftran_last THEN IF EXISTS (SELECT FROM {sql.records}"
            f" LEFT JOIN {sql.table} ON {sql.match or 'false'} WHERE EXISTS (SELECT FROM {target.table.sql}"
            f" AS holder WHERE {' AND '.join(holds)} AND ({own}) IS NOT TRUE OFFSET 0))"
            " THEN RAISE SQLSTATE 'FT002'; END IF; END IF;"
        )


def _wanted(sql: TableSql, column: Column) -> str:
    if column in sql.target.updated:
        return sql.new_value(column)
    return sql.value(column) if column in sql.target.fields else f"t.{quote_name(column.name)}"


def open_keys(target: Target, plan: Plan) -> Iterator[tuple[Constraint, Target]]:
    """Its foreign keys to tables that the services add to, each with a service that does."""
    written = {column.name for column in target.written}
    for key in target.table.constraints if plan.order.spans_keys else ():
        for parent in plan.targets.values():
            if parent.inserts and parent.table.name == key.parent and written & {*key.columns}:
                yield key, parent


def foreign_key_order_checks(sql: TableSql, plan: Plan) -> Iterator[str]:
    """Steps that have the set narrowed down where a record needs a row that no earlier one gives."""
    for key, parent in open_keys(sql.target, plan):
        own, theirs = _key_values(sql.target, key.columns), _key_values(parent, key.parent_columns)
        needy = sql.taken(few=False)
        if own and theirs:
            names = [f"k{number}" for number in range(len(own))]
            given = ", ".join(f"{value} AS {name}" for value, name in zip(theirs, names, strict=True))
            givers = steps.current(plan.request_type, parent.service.each, parent.service.when, few=False)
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


def _key_values(target: Target, names: tuple[str, ...]) -> list[str]:
    """Empty unless fields give every column."""
    columns = [target.table.column(name) for name in names]
    if not all(column in target.fields for column in columns):
        return []
    return [f"r.{staging.column(target.fields[column])}::{column.type_sql}" for column in columns]


def failing_discarded_rows(sql: TableSql, statements: list[str], refusals: steps.Refusals) -> list[str]:
    """The service's statements, between steps that compare the rows written with the rows due.

    A trigger, a rule or a policy may drop a record's row, which PostgreSQL reports as a success.
    """
    target = sql.target
    events, named = _EVENTS[target.service.kind], target.service.writes
    if not {*events} & {*target.table.may_discard}:
        return statements
    message = f"was dropped by a trigger, rule or policy of {target.table.name}"
    cause = steps.cause(sql.each, None, RecordCode.DATABASE_REFUSED, message)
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
