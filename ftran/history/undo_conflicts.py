"""Finds what an undo must leave alone, and takes it out of the net changes."""

from collections.abc import Collection, Iterator, Sequence

from ftran.history.undo_tables import Column, ForeignKey, Table, foreign_keys, listed, run, unique_indexes
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.frames import quote_name, quote_text

_SQL = queries.load(__package__, "undo_conflicts.sql")


def changed_since(connection: Connection, table: Table, file_id: int) -> int:
    """Like the others here, it returns how many it found."""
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


def carried(
    connection: Connection, table: Table, keys: str, same: str, columns: Collection[Column] | None = None
) -> int:
    """`keys` is a query with a `file_id`, and `same` ties it, as `later`, to `n`. No columns: whole rows."""
    places = listed(column.place for column in columns or ())
    parts = {"keys": keys, "same": same, "is_whole": columns is None, "places": places}
    return _add(connection, table, _SQL["carried"].format(net=table.net, **parts))


def with_constraints(connection: Connection, tables: Sequence[Table], *, only_cascading: bool = False) -> int:
    """Rows that the rest of the data no longer has room for, or now needs. One may bring on another."""
    by_name = {table.name: table for table in tables}
    checks = [] if only_cascading else [check for table in tables for check in _clashes(connection, table)]
    for key in foreign_keys(connection, tables):
        if key.cascades or not only_cascading:
            checks += _broken_references(key, by_name.get(key.child), by_name.get(key.parent))
    total = 0
    while found := sum(_add(connection, table, source) for table, source in checks):
        total += found
    return total


def _add(connection: Connection, table: Table, source: str) -> int:
    if found := run(connection, _SQL["add"], table, source=source).rowcount:
        run(connection, _SQL["leave_alone"], table)
        run(connection, _SQL["forget_idle"], table)
    return found


def _clashes(connection: Connection, table: Table) -> Iterator[tuple[Table, str]]:
    for name, expressions, condition in unique_indexes(connection, table):
        values = listed(f"{expression} AS v{n}" for n, expression in enumerate(expressions))
        same = " AND ".join(f"o.v{n} = r.v{n}" for n in range(len(expressions)))
        rows = f'SELECT "#id", {values} FROM ({_coming(table)}) AS t WHERE {condition}'
        others = f"SELECT {values} FROM ({_rows('staying', table)}) AS t WHERE {condition}"
        cause = f"another row now has its old value in {name}"
        yield table, _whole_rows(rows, f"EXISTS (SELECT FROM ({others}) AS o WHERE {same})", cause)


def _broken_references(
    key: ForeignKey, child: Table | None, parent: Table | None
) -> Iterator[tuple[Table, str]]:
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


def _coming(table: Table) -> str:
    def value(column: Column) -> str:
        if not column.place:
            return f"t.{column.sql}"
        is_put_back = "true" if column.generated else f"n.action = 'insert' OR {column.place} = ANY(n.places)"
        return f"CASE WHEN {is_put_back} THEN {column.within('n.before')} ELSE t.{column.sql} END"

    return _rows("coming", table, columns=listed(f"{value(c)} AS {c.sql}" for c in table.columns))


def _rows(query: str, table: Table, **parts: object) -> str:
    return _SQL[query].format(table=table.name, net=table.net, found=table.found, **parts)


def _whole_rows(rows: str, condition: str, cause: str) -> str:
    return _SQL["whole_rows"].format(rows=rows, condition=condition, cause=quote_text(cause))
