"""Applies a file as a run would, to see what comes of it. The caller decides whether that is kept."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl
from msgspec.structs import replace

from ftran.changes import Action, ColumnChange, RowChange, row_change
from ftran.engine import partition
from ftran.engine.apply import Commit, LoopResult, UnitLoop
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.features.dry_run.preview import Preview, TableChanges
from ftran.features.snapshots.snapshot import Missing
from ftran.secrecy.columns import Secrecy
from ftran.store import catalog, error_groups, files, queries
from ftran.store.catalog import Column, Table
from ftran.store.database import Connection
from ftran.store.error_groups import ErrorGroup
from ftran.store.files import File
from ftran.store.frames import quote_name, quote_text

_SQL = queries.load(__package__, "dry_run.sql")
_CAUSES_SHOWN = 20
_COUNTS = ("total", "processed", "failed", "skipped", "pending")
_ROWS = ("rows_inserted", "rows_changed", "rows_left", "rows_deleted")
_EXAMPLES = 3
_MAX_SHOWN = 200
_LISTED_AT_ONCE = 20_000

EachRow = Callable[[str, list[RowChange]], None]
"""It is given a table's name, and some of its rows that differ, until it has had them all."""


def preview_of(
    work: Work, missing: Missing | None, each_row: EachRow | None = None
) -> tuple[Preview, pl.DataFrame | None]:
    """Call it in a transaction. Also gives the causes, if the file is atomic and would be rolled back."""
    with tried(work, missing, each_row=each_row) as trial:
        return trial.preview(), trial.found.refused


@contextmanager
def tried(
    work: Work,
    missing: Missing | None,
    commit: Commit = Commit.NONE,
    reader: Connection | None = None,
    each_row: EachRow | None = None,
) -> Iterator["Trial"]:
    """Call it in a transaction. Through `reader`, each unit is prepared while the one before is applied."""
    if work.file.status != "PENDING":
        partition.requeue_rows(work, 1)
    progress = work.engine.progress(f"Trying {work.file.file_name}", work.file.pending)
    with closing(_Differences(work, each_row)) as differences, progress as count:
        only_checks = not work.request_type.services
        with closing(UnitLoop(work, work.engine.connection, commit, only_checks=only_checks)) as loop:
            found = loop.run(reader, count)
        yield Trial(work, missing, found, differences)


@dataclass(frozen=True)
class Trial:
    """A file that is applied in a transaction which is still open."""

    work: Work
    missing: Missing | None
    found: LoopResult
    differences: "_Differences"

    def preview(self, *, with_appended: bool = True) -> Preview:
        """Unless `with_appended`, it leaves out the tables that only gained rows, and does not read them."""
        work, found = self.work, self.found
        preview = replace(
            preview_from(files.get(work.engine.connection, work.file.file_id)),
            status="COMPLETE",
            error_code=None,
            error_message=None,
            error_hint=None,
            refusals=found.errors[:_CAUSES_SHOWN],
            not_tried=[one.label for one in work.request_type.services if one.kind in ("python", "http")],
        )
        if found.refused is None:
            tables = self.differences.tables(with_appended=with_appended)
            return replace(preview, tables=_with_left(work, tables, found.left), missing=self.missing)
        return replace(
            preview,
            status="ERROR",
            error_code=Code.ROLLED_BACK.value,
            error_message="A record would fail, and its request type is atomic. Nothing would be applied.",
            failed=preview.failed + preview.pending,
            pending=0,
        )


def with_services_words(
    preview: Preview, connection: Connection, file_id: int, vocabulary: frozenset[str] | None
) -> Preview:
    """While the failed records have their rows. It may quote them, so it is for no preview that is stored."""
    others = [one for one in preview.refusals if one.code != RecordCode.SERVICE_REFUSED]
    if len(others) == len(preview.refusals):
        return preview
    groups = error_groups.commonest(
        connection, file_id, quoting=True, vocabulary=vocabulary, most=_CAUSES_SHOWN, limit=None
    )
    said = [
        ErrorGroup(one.count, one.first_line, one.field, one.code, one.message)
        for one in groups
        if one.code == RecordCode.SERVICE_REFUSED
    ]
    refusals = sorted([*others, *said], key=lambda one: (-one.count, one.first_line))
    return replace(preview, refusals=refusals[:_CAUSES_SHOWN]) if said else preview


def preview_from(file: File) -> Preview:
    """What the file's row says."""
    names = (
        "file_name",
        "request_type",
        "status",
        "error_code",
        "error_message",
        "error_hint",
        "group_counts",
    )
    return Preview(**{name: getattr(file, name) for name in (*names, *_COUNTS, *_ROWS)})


def _with_left(work: Work, tables: list[TableChanges], left: Counter[int]) -> list[TableChanges]:
    by_name = {one.table: one for one in tables}
    for number, target in work.plan.targets.items():
        one = by_name.get(target.table.name, TableChanges(target.table.name))
        by_name[one.table] = replace(one, left=one.left + left[number])
    return [by_name[name] for name in sorted(by_name)]


class _Differences:
    """What the open transaction has done to the user's tables, whichever service or trigger did it.

    Make it before the writes, which must be in a savepoint. It needs no trigger and no history.
    """

    def __init__(self, work: Work, each_row: EachRow | None) -> None:
        self._each_row = each_row
        self._read: dict[str, TableChanges] = {}
        self._work, self._connection = work, work.engine.connection
        self._secrecy = Secrecy(self._connection, work.engine.home)
        self._own_id, self._horizon, counts_writes = self._connection.execute(_SQL["start"]).fetchall()[0]
        if not counts_writes:
            message = "The database has track_counts off, so ftran cannot tell which tables a file writes."
            raise FtranError(Code.SETUP_FAULT, message, "Turn it on, as it is by default.")
        self._connection.execute("CREATE TEMP TABLE IF NOT EXISTS ftran_mark ()")
        self._oldest = self._newest()
        self._attempts_before = self._attempts()
        self._connection.execute(_SQL["watch"])

    def close(self) -> None:
        if self._connection.info.transaction_status.name == "INTRANS":
            self._connection.execute("CLOSE ftran_before")

    def tables(self, *, with_appended: bool) -> list[TableChanges]:
        is_mine = _SQL["is_mine"].format(newest=self._newest(), oldest=self._oldest, own_id=self._own_id)
        truncated = [catalog.table(self._connection, name) for name in self._as_it_was(_SQL["truncated"])]
        found = [replace(self._only_inserts(table, is_mine), truncated=True) for table in truncated]
        for name, attempts in self._attempts().items():
            before = self._attempts_before.get(name, (0, 0, 0))
            inserts, updates, deletes = (now - then for now, then in zip(attempts, before, strict=True))
            if name in self._out_of_sight:
                found.append(TableChanges(name, inserts, updates, deletes))
                continue
            table = catalog.table(self._connection, name)
            if table in truncated or name in self._read:
                continue
            if not table.reads_whole:
                self._read[name] = self._by_values(table, TableChanges(table.name, inserts, updates, deletes))
            elif updates or deletes:
                self._read[name] = self._compared(table, is_mine, updates if deletes else None)
            elif inserts and with_appended:
                self._read[name] = self._only_inserts(table, is_mine)
        return [one for one in (*found, *self._read.values()) if one.is_written]

    def _newest(self) -> int:
        with self._connection.transaction():
            return int(self._connection.execute(_SQL["newest"]).fetchall()[0][0])

    def _attempts(self) -> dict[str, tuple[int, ...]]:
        rows = self._connection.execute(_SQL["attempts"]).fetchall()
        self._out_of_sight = {name for name, is_in_sight, *_ in rows if not is_in_sight}
        return {row[0]: row[2:] for row in rows}

    def _as_it_was(self, query: str) -> Any:
        self._connection.execute("SELECT set_config('ftran.question', %s, true)", [query])
        return self._connection.execute("FETCH ftran_before", prepare=False).fetchall()[0][0]

    def _by_values(self, table: Table, attempts: TableChanges) -> TableChanges:
        """Without the right to read the whole table, nothing shows who wrote a row, or where it lies."""
        if "SELECT" not in table.rights or not attempts.is_written:
            return attempts
        key = _key(table)
        if not key or any(not c.readable and (c.updatable or c in key) for c in table.columns):
            return replace(attempts, rows_before=self._as_it_was(_SQL["count"].format(table=table.sql)))
        aliases = _aliases(column for column in table.columns if column.readable)
        parts = {"table": table.sql, "columns": _selected(aliases)}
        self._show_present(aliases, _SQL["readable_rows"].format(**parts))
        found = self._as_it_was(_SQL["compare_values"].format(**_comparing(aliases, key), **parts))
        # Others may have written meanwhile, but we cannot have done more than we tried.
        most = {"inserted": attempts.inserted, "deleted": attempts.deleted}
        most["changed"] = min(most.values())
        counts: dict[str, Any] = {name: min(found[name], n + attempts.changed) for name, n in most.items()}
        columns = {
            column.name: count for column, count in zip(aliases, found["columns"], strict=True) if count
        }
        return TableChanges(table.name, rows_before=found["rows_before"], columns=columns, **counts)

    def _show_present(self, aliases: dict[Column, str], body: str) -> None:
        typed = ", ".join(f"{alias} {column.type_sql}" for column, alias in aliases.items())
        self._connection.execute(_SQL["as_it_is"].format(columns=typed, body=quote_text(body)))

    def _only_inserts(self, table: Table, is_mine: str) -> TableChanges:
        if not table.reads_whole:
            return TableChanges(table.name)
        query = _SQL["only_inserts"].format(table=table.sql, is_mine=is_mine, examples=_EXAMPLES)
        self._list_all(table, is_mine)
        count, places = self._connection.execute(query).fetchall()[0]
        examples = [self._example(table, "insert", None, None, *place) for place in places]
        return TableChanges(table.name, count, examples=examples)

    def _compared(self, table: Table, is_mine: str, most_changed: int | None) -> TableChanges:
        self._list_all(table, is_mine)
        key = _key(table)
        found = self._as_it_was(_SQL["compare"].format(examples=_EXAMPLES, **self._paired(table, is_mine)))
        counts = zip(table.columns, found.pop("columns"), strict=True)
        places = found.pop("examples")
        if not key:
            # Nothing pairs a row's two versions, so a change looks like a delete and an insert.
            new, gone = found["inserted"], found["deleted"]
            changed = min(new, gone, gone if most_changed is None else most_changed)
            return TableChanges(table.name, new - changed, changed, gone - changed, 0, found["rows_before"])
        return TableChanges(
            table.name,
            columns={column.name: count for column, count in counts if count},
            examples=[self._example(table, *place) for place in places],
            **found,
        )

    def _paired(self, table: Table, is_mine: str) -> dict[str, str]:
        """The parts of a query about the past that sets each written row beside what it was."""
        aliases = _aliases(table.columns)
        parts = {"table": table.sql, "columns": _selected(aliases)}
        self._show_present(
            aliases, _SQL["present_rows"].format(is_mine=is_mine, horizon=self._horizon, **parts)
        )
        parts |= _comparing(aliases, _key(table))
        return parts | {"paired": _SQL["paired"].format(**parts)}

    def _list_all(self, table: Table, is_mine: str) -> None:
        if self._each_row is None:
            return
        aliases, shown = _aliases(table.columns).values(), self._shown(table)
        texts = {side: ", ".join(f'{side}.{alias}::text COLLATE "C"' for alias in aliases) for side in "ab"}
        differs = " OR ".join(_differs(column, alias) for column, alias in _aliases(table.columns).items())
        parts = self._paired(table, is_mine) | texts | {"is_changed": differs}
        # One FETCH answers with one value, so the rows wait in a table, and are read from there in parts.
        self._connection.execute(_SQL["make_listing"])
        self._as_it_was(_SQL["list_all"].format(**parts))
        names, key = [column.name for column in table.columns], table.first_key()
        with self._connection.cursor("ftran_listing") as listing:
            listing.execute("SELECT before, after FROM pg_temp.ftran_listing")
            while images := listing.fetchmany(_LISTED_AT_ONCE):
                rows = (row_change(names, key, *image) for image in images)
                self._each_row(table.name, [row.hiding(lambda name: name not in shown) for row in rows])

    def _example(self, table: Table, action: Action, *places: str | None) -> RowChange:
        names = [column.name for column in table.columns]
        texts = ", ".join(f't.{quote_name(name)}::text COLLATE "C"' for name in names)

        def query(part: str | None, place: str | None) -> str:
            where = {"part": quote_text(str(part)), "place": quote_text(str(place))}
            return _SQL["row"].format(table=table.sql, texts=texts, **where)

        before = after = None
        if action != "insert":
            before = self._as_it_was(query(*places[:2]))
        if action != "delete":
            ((after,),) = self._connection.execute(query(*places[2:]))
        shown, key = self._shown(table), table.first_key()
        row = row_change(names, key, before, after).hiding(lambda name: name not in shown)
        values = [one for one in row.values if one.column not in key and action != "delete"]
        return RowChange(action, list(map(_short, row.key)), list(map(_short, values)))

    def _shown(self, table: Table) -> set[str]:
        """A script or a trigger may put a sensitive value anywhere: only what is surely safe is shown."""
        file, request_type, secrecy = self._work.file, self._work.request_type, self._secrecy
        names = {column.name for column in table.columns}
        if file.encrypted or secrecy.fields(file.request_type):
            if file.encrypted or not all(service.built_in for service in request_type.services):
                return set()
            targets = (one for one in self._work.plan.targets.values() if one.table.name == table.name)
            names = {column.name for target in targets for column in target.fields}
        return {name for name in names if not secrecy.hides(table.name, name, secrecy.encrypted_types)}


def _key(table: Table) -> list[Column]:
    return list(map(table.column, table.first_key()))


def _aliases(columns: Iterable[Column]) -> dict[Column, str]:
    return {column: f"c{number}" for number, column in enumerate(columns)}


def _selected(aliases: dict[Column, str]) -> str:
    return ", ".join(f"t.{quote_name(column.name)} AS {alias}" for column, alias in aliases.items())


def _comparing(aliases: dict[Column, str], key: list[Column]) -> dict[str, str]:
    """SQL for a row as it is, `a`, beside the same row as it was, `b`."""
    same_row = " AND ".join(f"a.{aliases[column]} = b.{aliases[column]}" for column in key)
    return {
        "same_row": same_row or "a.part = b.part AND a.place = b.place",
        "differs": ", ".join(f"{_differs(column, alias)} AS {alias}" for column, alias in aliases.items()),
        "any_differs": " OR ".join(aliases.values()),
        "counts": ", ".join(f"count(*) FILTER (WHERE action = 'change' AND {a})" for a in aliases.values()),
    }


def _differs(column: Column, alias: str) -> str:
    as_text = '::text COLLATE "C"' if column.compares_loosely else ""
    return f"a.{alias}{as_text} IS DISTINCT FROM b.{alias}{as_text}"


def _short(change: ColumnChange) -> ColumnChange:
    def cut(text: str | None) -> str | None:
        return text if text is None or len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"

    return replace(change, before=cut(change.before), after=cut(change.after))
