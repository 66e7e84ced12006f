"""Finds the rows whose keys later files carried. History knows nothing of a record that changed nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl
import psycopg

from ftran.batch.applying.other_files import values_of
from ftran.batch.applying.work import Work
from ftran.history import undo_conflicts
from ftran.history.undo_tables import Column, Table, cannot_undo, listed
from ftran.records.columns import RECORD_NO
from ftran.records.keys import Key
from ftran.services.target import Target
from ftran.store import files, frames, queries
from ftran.store.database import Connection
from ftran.store.files import File

_SQL = queries.load(__package__, "undo.sql")
_CARRIED = ("PROCESSED", "SKIPPED")

Tie = dict[Column, str]
"""The columns that tell a record's rows, each with its field."""


def carried_later(work: Work, tables: Sequence[Table]) -> int:
    """Returns how many conflicts it found."""
    alike = defaultdict(list)
    for other in files.applied_since(work.engine.connection, work.file) if tables else ():
        alike[other.version, other.services_version, *other.feed_values].append(other)
    return sum(_carried_by(work, others, tables) for others in alike.values())


def _carried_by(work: Work, others: list[File], tables: Sequence[Table]) -> int:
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
    untied = []
    for table in tables:
        by_key = _tie_by_key(later, table)
        if is_same_type and by_key:
            found += _by_columns(later, others, table, by_key, None)
            continue
        untied += [table] if is_same_type else []
        for tie, columns in _ties_of_services(later, table, by_key):
            found += _by_columns(later, others, table, tie, None if is_same_type else columns)
    return found + (_by_records(work, later, others, untied) if untied else 0)


def _by_snapshot(later: Work, others: list[File], tables: Sequence[Table]) -> int:
    """A later snapshot speaks for the rows that it lacks too: they must stay ended."""
    keys = _SQL["last_snapshot"].format(file_ids=listed(other.file_id for other in others))
    return sum(undo_conflicts.carried(later.engine.connection, table, keys, "true") for table in tables)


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


def _ties_of_services(later: Work, table: Table, by_key: Tie) -> Iterator[tuple[Tie, list[Column]]]:
    columns = {column.name: column for column in table.columns if column.place}
    targets = _targets(later, table)
    for target in targets:
        if target.match and all(c.name in columns for c in target.match):
            tie = {columns[column.name]: target.fields[column] for column in target.match}
            yield tie, [columns[column.name] for column in target.written if column.name in columns]
    if by_key and not targets:
        names = {field.name.lower() for field in later.request_type.fields}
        yield by_key, [column for column in table.values if column.name.lower() in names]


def _targets(later: Work, table: Table) -> list[Target]:
    targets = list(later.plan.targets.values())
    oids = _oids(later, [target.table.sql for target in targets])
    return [target for target, oid in zip(targets, oids, strict=True) if oid == table.oid]


def _tie_by_key(later: Work, table: Table) -> Tie:
    """Empty unless the table has a column for each field of the key."""
    columns = {column.name: column for column in table.columns if column.place}
    of_field = {name.lower(): column for name, column in columns.items()}
    for target in _targets(later, table):
        of_field |= {f.lower(): columns[c.name] for c, f in target.fields.items() if c.name in columns}
    names = later.plan.order.key.names
    return (
        {of_field[name.lower()]: name for name in names} if all(n.lower() in of_field for n in names) else {}
    )


def _by_columns(later: Work, others: list[File], table: Table, tie: Tie, columns: list[Column] | None) -> int:
    connection = later.engine.connection
    key = Key([later.plan.request_type.field(name) for name in dict.fromkeys(tie.values())])
    names = {f"c{column.place}": name for column, name in tie.items()}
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
        typed = [f"{c.within(image)} = {c.typed(f'later.c{c.place}')}" for c in tie]
        try:
            with connection.transaction():
                found += undo_conflicts.carried(connection, table, keys, " AND ".join(typed), columns)
        except (psycopg.DataError, psycopg.IntegrityError):
            # Some record's key does not suit the column, as happens where its service passed it by.
            as_text = " AND ".join(f"{image}[{c.place}] = later.c{c.place}" for c in tie)
            found += undo_conflicts.carried(connection, table, keys, as_text, columns)
    connection.execute("DROP TABLE ftran_undo_keys")
    return found


def _by_records(work: Work, later: Work, others: list[File], tables: Sequence[Table]) -> int:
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
    found = sum(undo_conflicts.carried(connection, table, keys, same) for table in tables)
    connection.execute("DROP TABLE ftran_undo_keys")
    return found
