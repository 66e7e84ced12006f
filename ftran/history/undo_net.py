"""Works out, in a temporary table, each row as it was before a file and as the file left it."""

from ftran.history.undo_tables import Table, listed, run
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "undo_net.sql")


def read_as_history_does(connection: Connection) -> None:
    connection.execute(_SQL["settings"])


def build(connection: Connection, table: Table) -> None:
    rows = _rows(connection, table)
    cells = {column.place: column.text for column in table.columns}
    run(
        connection,
        _SQL["net"],
        table,
        rows=rows,
        differing=listed(f"CASE WHEN {_differs(c.place)} THEN {c.place} END" for c in table.values),
        cells=listed(cells.get(place, f"n.after[{place}]") for place in range(1, table.width + 1)),
        typed_keys=listed(f"{c.within('(coalesce(after, before))')} AS k{c.place}" for c in table.key),
        keys=listed(f"n.k{column.place}" for column in table.key),
        key_names=listed(f"k{column.place}" for column in table.key),
    )


def _differs(place: int) -> str:
    return f'n.before[{place}] COLLATE "C" IS DISTINCT FROM n.after[{place}]'


def _rows(connection: Connection, table: Table) -> str:
    """Most rows have one change, and only the others are sorted."""
    changes = _SQL["changes"].format(
        old_key=table.key_text("coalesce(before, after)"),
        new_key=table.key_text("coalesce(after, before)"),
        ids=listed(table.change_sets),
    )
    any_repeated = run(connection, _SQL["repeated_keys"], table, changes=changes).rowcount > 0
    run(connection, _SQL["steps"], table, changes=changes, any_repeated=any_repeated)
    only_changes = _SQL["only_changes"].format(changes=changes)
    if not any_repeated:
        return only_changes
    if run(connection, _SQL["any_key_changed"], table).rowcount:
        run(connection, _SQL["follow_keys"], table)
    return _SQL["only_changes_and_chains"].format(only_changes=only_changes, net=table.net)
