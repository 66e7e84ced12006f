"""Turns the staged snapshots of an old system into events, and accounts for every row.

The events are worked out afresh from all that is staged, and only the difference is written. So
exports may come in any order, and overlap.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import psycopg

from ftran.errors import Code, FtranError
from ftran.features.history import mappings
from ftran.features.history.mappings import EXPORTS, FOLDER, OldSection, OldSystem, staging_column
from ftran.store import locks, queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "migration.sql")


@dataclass(frozen=True)
class Reconciliation:
    """What became of one old table's rows. `read` is the sum of the six figures after it."""

    table: str
    read: int
    not_loaded: int = 0
    repeated: int = 0
    join_only: int = 0
    no_entity: int = 0
    unchanged: int = 0
    changed: int = 0
    events: int = 0
    added: int = 0
    withdrawn: int = 0


def migrate(connection: Connection, old: OldSystem) -> list[Reconciliation]:
    """All the tables, in one transaction. `prepare_staging` must have run."""
    with locks.exclusive(connection, "the migration of history"), connection.transaction():
        connection.execute(_SQL["begin"])
        migration = _Migration(connection, old)
        return [migration.of_table(table) for table in old.mappings]


def check_timezone(connection: Connection, old: OldSystem) -> None:
    try:
        connection.execute("SELECT now() AT TIME ZONE %s", [old.exports.timezone])
    except psycopg.errors.InvalidParameterValue:
        is_known = False
    else:
        # PostgreSQL also takes +02:00, but as two hours west.
        is_known = "/" in old.exports.timezone or old.exports.timezone == "UTC"
    if not is_known:
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{FOLDER}/{EXPORTS}: timezone cannot be {old.exports.timezone}.",
            "Write UTC, or a name such as Europe/Copenhagen.",
        )


def _listed(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + staging_column(name) for name in dict.fromkeys(names))


def _array(names: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(f'{staging_column(name)}::text' for name in names)}]"


class _Migration:
    def __init__(self, connection: Connection, old: OldSystem) -> None:
        self._connection, self._old = connection, old
        self._date = staging_column(old.exports.date)
        self._spans: dict[tuple[str, ...], str] = {}

    def of_table(self, table: str) -> Reconciliation:
        execute, mapping = self._connection.execute, self._old.mappings[table]
        given = {"table": table, "type": mappings.staging_type(table), "key_names": list(mapping.key)}
        undone = execute(_SQL["drop_undone"].format(staged=mappings.staging_table(table)), given).rowcount
        ((staged, not_loaded),) = execute(
            _SQL["count_records"].format(staged=mappings.staging_table(table)), given
        )
        self._make_snapshots(table)
        unstaged = _SQL["count_unstaged"].format(key=_listed(mapping.key, "t0."), date=self._date)
        if count := execute(unstaged, given).fetchall()[0][0]:
            raise FtranError(
                Code.SETUP_FAULT,
                f"{count:,} events of {table} came from snapshots that {mappings.staging_table(table)} "
                "no longer holds. Nothing was migrated.",
                "Load the earlier exports again. Or, to give those events up, run "
                f"`DELETE FROM ftran.history_migrated WHERE old_table = '{table}'`.",
            )
        for section in mapping.sections if staged else ():
            self._find_owners(table, section)
        execute("ANALYZE ftran_owners (file_id, record_no, changed, event_id)")
        ((distinct, owned, changed, events),) = execute(_SQL["count_owners"])
        withdrawn = undone + execute(_SQL["withdraw"], given, prepare=False).rowcount
        added = execute(_SQL["add"], given, prepare=False).rowcount
        execute("DROP TABLE ftran_snapshots, ftran_owners")
        join_only, no_entity = (0, distinct - owned) if mapping.sections else (distinct, 0)
        eventless = (not_loaded, staged - distinct, join_only, no_entity, owned - changed)
        return Reconciliation(table, staged + not_loaded, *eventless, changed, events, added, withdrawn)

    def _parts(self, table: str) -> dict[str, str]:
        key = self._old.mappings[table].key
        columns = _listed([*key, self._old.exports.date, *self._old.columns(table)])
        distinct = _SQL["distinct"].format(columns=columns, staged=mappings.staging_table(table))
        return {"key": _listed(key), "date": self._date, "distinct": distinct}

    def _make_snapshots(self, table: str) -> None:
        mapping, exports = self._old.mappings[table], self._old.exports
        joined_on = [name for section in mapping.sections for name in section.columns_of_join(0)]
        attributes = "".join(
            f", {_array(names)} AS ftran_after_{number},"
            f" lag({_array(names)}) OVER by_row AS ftran_before_{number}"
            for number, names in enumerate(self._attribute_lists(table))
        )
        columns = _listed([*mapping.key, exports.date, exports.author, *joined_on])
        statement = _SQL["snapshots"].format(columns=columns, attributes=attributes, **self._parts(table))
        self._connection.execute(statement)

    def _attribute_lists(self, table: str) -> list[tuple[str, ...]]:
        mapping = self._old.mappings[table]
        return list(dict.fromkeys(map(mapping.approved, mapping.sections)))

    def _find_owners(self, table: str, section: OldSection) -> None:
        mapping, exports, last = self._old.mappings[table], self._old.exports, f"t{len(section.via)}"
        code, names = f"{last}.{staging_column(section.code)}", mapping.approved(section)
        joins = []
        for step, join in enumerate(section.via, 1):
            spans = self._spans_of(join.table, section.columns_of_join(step))
            tests = [
                f"t{step - 1}.{staging_column(near)} = t{step}.{staging_column(far)}"
                for near, far in join.on.items()
            ]
            tests.append(self._is_in_span("t0", f"t{step}"))
            joins.append(f"JOIN {spans} AS t{step} ON {' AND '.join(tests)}")
        # Joined on its key, a table gives one row. Otherwise two ways may lead to one entity.
        is_single = all({*self._old.mappings[join.table].key} <= {*join.on.values()} for join in section.via)
        statement = _SQL["owners"].format(
            once="" if is_single else f"DISTINCT ON (t0.ftran_file_id, t0.ftran_record_no, {code})",
            code=code,
            key=_listed(mapping.key, "t0."),
            date=self._date,
            author=staging_column(exports.author),
            **self._resolved(table, names),
            joins=" ".join(joins),
            conditions="".join(
                f" AND {last}.{staging_column(name)} = ANY(%({name})s)" for name in section.where
            ),
        )
        given = {"table": table, "entity": section.entity, "section": section.section}
        behind = [
            f"{name} {mapping.row_ids[name].take}" if name in mapping.row_ids else name for name in names
        ]
        given_lists = {"names": mapping.shown(section), "old_columns": behind}
        given_lists |= {name: list(values) for name, values in section.where.items()}
        self._connection.execute(statement, {**given, **given_lists, "timezone": exports.timezone})

    def _resolved(self, table: str, names: tuple[str, ...]) -> dict[str, str]:
        """A snapshot's attributes before and after, with what each row id points at in its place.

        Both are looked up at the snapshot's date, so that a change in the other table is none in this one.
        """
        row_ids, number = self._old.mappings[table].row_ids, self._attribute_lists(table).index(names)
        parts, joins = {}, []
        for side in ("before", "after"):
            array = f"s.ftran_{side}_{number}"
            values = [f"{array}[{place}]" for place in range(1, len(names) + 1)]
            for place, name in enumerate(names):
                if row_id := row_ids.get(name):
                    (key,), alias = self._old.mappings[row_id.table].key, f"{side}_{place}"
                    spans = self._spans_of(row_id.table, list(dict.fromkeys([key, row_id.take])))
                    on = f"{alias}.{staging_column(key)} = {values[place]} AND {self._is_in_span('s', alias)}"
                    joins.append(f"LEFT JOIN {spans} AS {alias} ON {on}")
                    values[place] = (
                        f"coalesce({alias}.{staging_column(row_id.take)}, '{name} ' || {values[place]})"
                    )
            parts[side] = f"CASE WHEN {array} IS NOT NULL THEN ARRAY[{', '.join(values)}] END"
        return parts | {"row_ids": " ".join(joins)}

    def _is_in_span(self, snapshot: str, span: str) -> str:
        return (
            f"{snapshot}.{self._date} >= {span}.ftran_since AND {snapshot}.{self._date} < {span}.ftran_until"
        )

    def _spans_of(self, table: str, columns: list[str]) -> str:
        wanted = (table, *columns)
        if wanted not in self._spans:
            name = self._spans[wanted] = f"ftran_spans_{len(self._spans)}"
            parts = {"name": name, "columns": _listed(columns), "values": _array(columns)}
            self._connection.execute(_SQL["spans"].format(**parts, **self._parts(table)))
        return self._spans[wanted]
