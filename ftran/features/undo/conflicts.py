"""Conflicts: what has happened since a file ran, which its undo must leave alone.

Each check takes what it finds out of the net changes, and returns how many it found.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
import psycopg

from ftran.engine.work import Work, values_of
from ftran.features.undo.net_changes import (
    ChangedTable,
    HistoryColumn,
    cannot_undo,
    execute,
    filled,
    listed,
    value_at,
)
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.services.target import Target
from ftran.store import catalog, files, frames, queries
from ftran.store.catalog import ForeignKey
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.frames import quote_name, quote_text

_SQL = queries.load(__package__, "conflicts.sql")
_CARRIED = ("PROCESSED", "SKIPPED")

_KeyFields = dict[HistoryColumn, str]
"""The columns that tell a record's rows, each with its field."""


@dataclass(frozen=True)
class Conflict:
    table: str
    key: dict[str, str | None]
    record_no: int | None
    column: str | None
    """None where it is the whole row. The three values are then None too."""
    before_file: str | None
    after_file: str | None
    now: str | None
    cause: str
    actor: str | None
    file_id: int | None
    """The later file, where one is the cause."""


def changed_since(connection: Connection, table: ChangedTable, file_id: int) -> int:
    """Values and rows that were written after the file."""
    found = 0
    wanted = {"relation": table.oid, "first": table.change_sets[0], "file_id": file_id}
    for names, ids in connection.execute(_SQL["later_change_sets"], wanted).fetchall():
        theirs = dict(zip([column.place for column in table.columns], table.places_in(names), strict=True))
        source = _SQL["changed_in_history"].format(
            net=table.net,
            ids=listed(ids),
            own_key=table.key_text("coalesce(n.after, n.before)"),
            their_key=table.key_text("coalesce(h.before, h.after)", [theirs[c.place] for c in table.key]),
            theirs=listed(theirs.get(place, 0) for place in range(1, table.width + 1)),
        )
        found += _add(connection, table, source)
    moved = listed(
        f"CASE WHEN now[{c.place}] IS DISTINCT FROM after[{c.place}] THEN {c.place} END" for c in table.values
    )
    all_places = listed(column.place for column in table.values)
    source = _SQL["changed_in_table"].format(net=table.net, moved=moved, all_places=all_places)
    return found + _add(connection, table, source)


def with_constraints(work: Work, tables: Sequence[ChangedTable], *, only_cascading: bool = False) -> int:
    """Rows that the rest of the data no longer has room for, or now needs. One may bring on another."""
    connection = work.engine.connection
    by_name = {table.name: table for table in tables}
    checks = (
        []
        if only_cascading
        else [check for table in tables for check in _unique_violations(connection, table)]
    )
    for key in catalog.foreign_keys(connection, tables):
        if key.cascades or not only_cascading:
            checks += _broken_references(key, by_name.get(key.child), by_name.get(key.parent))
    if work.request_type.children and not only_cascading:
        checks += _rest_of_records(tables)
    total = 0
    while found := sum(_add(connection, table, source) for table, source in checks):
        total += found
    return total


def listing(connection: Connection, table: ChangedTable, most: int | None) -> list[Conflict]:
    names = {column.place: column.name for column in table.values}
    found = []
    rows = execute(connection, _SQL["listing"], table, most="ALL" if most is None else most)
    for place, cause, actor, file_id, record_no, before, after, now in rows:
        where = (table.name, table.key_in(after or before), record_no, names.get(place))
        values = (value_at(before, place), value_at(after, place), value_at(now, place))
        found.append(Conflict(*where, *values, cause, actor, file_id))
    return found


def _add(connection: Connection, table: ChangedTable, source: str) -> int:
    if found := execute(connection, _SQL["add"], table, source=source).rowcount:
        execute(connection, _SQL["leave_alone"], table)
        execute(connection, _SQL["forget_idle"], table)
    return found


def writes_of_records(tables: Sequence[ChangedTable]) -> str:
    """A query: each row's `id`, with each `record_no` that wrote it, `is_left` and `is_put_back`."""
    return " UNION ALL ".join(_SQL["writes_of_records"].format(net=table.net) for table in tables)


def _rest_of_records(tables: Sequence[ChangedTable]) -> Iterator[tuple[ChangedTable, str]]:
    """A record and its children go back together, or what is left of them would no longer add up."""
    for table in tables:
        own, every = writes_of_records([table]), writes_of_records(tables)
        yield table, _SQL["rest_of_records"].format(own=own, every=every)


def _unique_violations(connection: Connection, table: ChangedTable) -> Iterator[tuple[ChangedTable, str]]:
    for name, expressions, condition in catalog.unique_expressions(connection, table):
        values = listed(f"{expression} AS v{n}" for n, expression in enumerate(expressions))
        same = " AND ".join(f"o.v{n} = r.v{n}" for n in range(len(expressions)))
        rows = f'SELECT "#id", {values} FROM ({_coming(table)}) AS t WHERE {condition}'
        others = f"SELECT {values} FROM ({_rows('staying', table)}) AS t WHERE {condition}"
        cause = f"another row now has its old value in {name}"
        yield table, _whole_rows(rows, f"EXISTS (SELECT FROM ({others}) AS o WHERE {same})", cause)


def _broken_references(
    key: ForeignKey, child: ChangedTable | None, parent: ChangedTable | None
) -> Iterator[tuple[ChangedTable, str]]:
    def exists(rows: str, theirs: list[str], own: list[str]) -> str:
        pairs = zip(map(quote_name, theirs), map(quote_name, own), strict=True)
        return f"EXISTS (SELECT FROM ({rows}) AS o WHERE {' AND '.join(f'o.{a} = r.{b}' for a, b in pairs)})"

    if parent:
        places = listed(column.place for column in parent.values if column.name in key.parent_columns)
        children = _rows("staying", child) if child else f"TABLE {key.child}"
        is_needed = exists(children, key.columns, key.parent_columns)
        cause = f"a row of {key.child} refers to it"
        yield (
            parent,
            _whole_rows(_rows("leaving", parent, places=places, cascades=key.cascades), is_needed, cause),
        )
    if child:
        parents = [_rows("staying", parent), _coming(parent)] if parent else [f"TABLE {key.parent}"]
        tests = [f"r.{quote_name(name)} IS NOT NULL" for name in key.columns]
        tests += [f"NOT {exists(rows, key.parent_columns, key.columns)}" for rows in parents]
        cause = f"the row of {key.parent} that it referred to is gone"
        yield child, _whole_rows(_coming(child), " AND ".join(tests), cause)


def _coming(table: ChangedTable) -> str:
    def value(column: HistoryColumn) -> str:
        if not column.place:
            return f"t.{column.sql}"
        is_put_back = (
            "true" if column.is_computed else f"n.action = 'insert' OR {column.place} = ANY(n.places)"
        )
        return f"CASE WHEN {is_put_back} THEN {column.within('n.before')} ELSE t.{column.sql} END"

    return _rows("coming", table, columns=listed(f"{value(c)} AS {c.sql}" for c in table.columns))


def _rows(query: str, table: ChangedTable, **parts: object) -> str:
    return filled(_SQL[query], table, **parts)


def _whole_rows(rows: str, condition: str, cause: str) -> str:
    return _SQL["whole_rows"].format(rows=rows, condition=condition, cause=quote_text(cause))


def carried_later(work: Work, tables: Sequence[ChangedTable]) -> int:
    """Rows whose keys later files carried. History knows nothing of a record that changed nothing."""
    alike = defaultdict(list)
    for other in files.applied_since(work.engine.connection, work.file) if tables else ():
        alike[other.version, other.services_version, *other.feed_values].append(other)
    return sum(_carried_by(work, others, tables) for others in alike.values())


def _carried_by(work: Work, others: list[File], tables: Sequence[ChangedTable]) -> int:
    """A file of the same type holds a whole row. One of another type holds the columns that it sets."""
    later, found = Work.of(work.engine, others[0]), 0
    is_same_type = later.file.request_type == work.file.request_type
    if not is_same_type:
        reach = _reach(work.engine.connection, later)
        tables = [table for table in tables if table.oid in reach]
    if tables and (purged := next((other for other in others if other.purged_at), None)):
        raise cannot_undo(work.file, f"the later {purged} was purged, so its keys are not known")
    if is_same_type and (whole := later.plan.snapshot):
        found += _by_snapshot(later, others, [t for t in tables if t.oid in _oids(later, [whole.table.sql])])
    without_key = []
    for table in tables:
        by_key = _key_fields(later, table)
        if is_same_type and by_key:
            found += _by_columns(later, others, table, by_key, None)
            continue
        without_key += [table] if is_same_type else []
        for key_fields, columns in _key_fields_of_services(later, table, by_key):
            found += _by_columns(later, others, table, key_fields, None if is_same_type else columns)
    return found + (_by_records(work, later, others, without_key) if without_key else 0)


def _by_snapshot(later: Work, others: list[File], tables: Sequence[ChangedTable]) -> int:
    """A later snapshot speaks for the rows that it lacks too: they must stay ended."""
    keys = _SQL["last_snapshot"].format(file_ids=listed(other.file_id for other in others))
    return sum(_carried(later.engine.connection, table, keys, "true") for table in tables)


def _oids(later: Work, names: list[str]) -> list[int]:
    return [oid for (oid,) in later.engine.connection.execute(_SQL["tables_named"], [names])]


def _reach(connection: Connection, later: Work) -> set[int]:
    """The tables that a request type is known to write."""
    services = later.request_type.services
    names = [name for one in services for name in ([one.table] if one.built_in else one.writes or ())]
    oids = connection.execute(_SQL["tables_named"], [names]).fetchall()
    if not all(service.built_in for service in services):
        oids += connection.execute(_SQL["tables_of_type"], [later.file.request_type])
    return {oid for (oid,) in oids}


def _key_fields_of_services(
    later: Work, table: ChangedTable, by_key: _KeyFields
) -> Iterator[tuple[_KeyFields, list[HistoryColumn]]]:
    columns = {column.name: column for column in table.columns if column.place}
    targets = _targets(later, table)
    for target in targets:
        if target.match and all(c.name in columns for c in target.match):
            key_fields = {columns[column.name]: target.fields[column] for column in target.match}
            yield key_fields, [columns[column.name] for column in target.written if column.name in columns]
    if by_key and not targets:
        names = {field.name.lower() for field in later.request_type.fields}
        yield by_key, [column for column in table.values if column.name.lower() in names]


def _targets(later: Work, table: ChangedTable) -> list[Target]:
    targets = list(later.plan.targets.values())
    oids = _oids(later, [target.table.sql for target in targets])
    return [target for target, oid in zip(targets, oids, strict=True) if oid == table.oid]


def _key_fields(later: Work, table: ChangedTable) -> _KeyFields:
    """Empty unless the table has a column for each field of the key."""
    columns = {column.name: column for column in table.columns if column.place}
    of_field = {name.lower(): column for name, column in columns.items()}
    for target in _targets(later, table):
        of_field |= {f.lower(): columns[c.name] for c, f in target.fields.items() if c.name in columns}
    names = later.plan.order.key.names
    return (
        {of_field[name.lower()]: name for name in names} if all(n.lower() in of_field for n in names) else {}
    )


def _by_columns(
    later: Work,
    others: list[File],
    table: ChangedTable,
    key_fields: _KeyFields,
    columns: list[HistoryColumn] | None,
) -> int:
    connection = later.engine.connection
    key = Key([later.plan.request_type.field(name) for name in dict.fromkeys(key_fields.values())])
    names = {f"c{column.place}": name for column, name in key_fields.items()}
    connection.execute(
        f"CREATE TEMP TABLE ftran_undo_keys (file_id bigint, {listed(f'{n} text' for n in names)})"
    )
    for other in others:
        for values in values_of(later, other, key, _CARRIED):
            frames.copy_into(
                connection, "ftran_undo_keys", values.select(file_id=other.file_id, **names).unique()
            )
    connection.execute("ANALYZE ftran_undo_keys")
    keys = f"SELECT max(file_id) AS file_id, {listed(names)} FROM ftran_undo_keys GROUP BY {listed(names)}"
    found = 0
    for image in ("n.after", "n.before"):
        typed = [f"{c.within(image)} = {c.typed(f'later.c{c.place}')}" for c in key_fields]
        try:
            with connection.transaction():
                found += _carried(connection, table, keys, " AND ".join(typed), columns)
        except (psycopg.DataError, psycopg.IntegrityError):
            # Some record's key does not suit the column, as happens where its service passed it by.
            as_text = " AND ".join(f"{image}[{c.place}] = later.c{c.place}" for c in key_fields)
            found += _carried(connection, table, keys, as_text, columns)
    connection.execute("DROP TABLE ftran_undo_keys")
    return found


def _by_records(work: Work, later: Work, others: list[File], tables: Sequence[ChangedTable]) -> int:
    """For tables that do not hold the key: history says which record wrote a row, or else any may have."""
    connection, key = work.engine.connection, later.plan.order.key
    if not key.fields:
        return 0
    connection.execute("CREATE TEMP TABLE ftran_undo_keys (file_id bigint, record_no integer, key text)")
    for file in (work.file, *others):
        for values in values_of(later, file, key, _CARRIED):
            rows = values.select(file_id=file.file_id, record_no=RECORD_NO, key=key.exact(values))
            has_key = values.select(pl.any_horizontal(pl.col(key.names).is_not_null())).to_series()
            frames.copy_into(connection, "ftran_undo_keys", rows.filter(has_key))
    connection.execute("ANALYZE ftran_undo_keys")
    keys = _SQL["own_keys"].format(file_id=work.file.file_id)
    # A row with several changes may have been written by several records.
    same = "coalesce(CASE WHEN n.lineage IS NULL THEN n.record_no END, 0) = coalesce(later.record_no, 0)"
    found = sum(_carried(connection, table, keys, same) for table in tables)
    connection.execute("DROP TABLE ftran_undo_keys")
    return found


def _carried(
    connection: Connection,
    table: ChangedTable,
    keys: str,
    same: str,
    columns: Collection[HistoryColumn] | None = None,
) -> int:
    """`keys` is a query with a `file_id`, and `same` ties it, as `later`, to `n`. No columns: whole rows."""
    places = listed(column.place for column in columns or ())
    parts = {"keys": keys, "same": same, "is_whole": columns is None, "places": places}
    return _add(connection, table, _SQL["carried"].format(net=table.net, **parts))
