"""A file's net changes: each row as it was before the file and as the file left it, in a temporary table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import psycopg
from msgspec.structs import asdict

from ftran.changes import Image, RowChange, row_change
from ftran.errors import Code, FtranError
from ftran.store import catalog, queries
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.frames import quote_name

_SQL = queries.load(__package__, "net_changes.sql")

BY_OTHER_MEANS = "Send a file that sets the right values. `ftran history` shows what was kept."
_EXAMPLES_OF_EACH = 3


class HistoryColumn(catalog.Column, frozen=True, kw_only=True):
    place: int
    """In the file's history rows, from 1. A column that was added since has none."""

    @property
    def is_computed(self) -> bool:
        """Unlike an identity, it can never be given a value."""
        return self.generated and not self.always_identity

    @property
    def sql(self) -> str:
        return quote_name(self.name)

    @property
    def text(self) -> str:
        """Its value in the row `t`, as history writes it."""
        cell = f"t.{self.sql}"
        text = (
            f"{cell}::text" if self.built_in else f"CASE WHEN num_nulls({cell}) = 0 THEN concat({cell}) END"
        )
        return f'{text} COLLATE "C"'

    def typed(self, text: str) -> str:
        return f"({text})::{self.type_sql}" + (f" COLLATE {self.collation}" if self.collation else "")

    def within(self, image: str) -> str:
        return self.typed(f"{image}[{self.place}]")

    @property
    def assignment(self) -> str:
        old = self.within("n.before")
        return f"{self.sql} = CASE WHEN {self.place} = ANY(n.places) THEN {old} ELSE t.{self.sql} END"


class ChangedTable(catalog.Table, frozen=True, kw_only=True):
    """One that the file changed, as it is now. In its SQL, `t` is the table and `n` its net changes."""

    columns: tuple[HistoryColumn, ...]
    key: list[HistoryColumn]
    change_sets: list[int]
    width: int
    """How many columns it had when the file ran."""

    @property
    def net(self) -> str:
        return f"ftran_undo_{self.oid}"

    @property
    def values(self) -> list[HistoryColumn]:
        """The columns that can be put back."""
        return [column for column in self.columns if column.place and not column.is_computed]

    @property
    def found(self) -> str:
        """The row that a net change is about, where the file left it."""
        return " AND ".join(f"t.{column.sql} = n.k{column.place}" for column in self.key)

    def found_as(self, image: str) -> str:
        return " AND ".join(f"t.{column.sql} = {column.within(image)}" for column in self.key)

    def key_text(self, image: str, places: Sequence[int] = ()) -> str:
        cells = [f"({image})[{place}]" for place in places or [column.place for column in self.key]]
        return f'({cells[0] if len(cells) == 1 else f"ARRAY[{listed(cells)}]::text"} COLLATE "C")'

    def key_in(self, image: Image) -> dict[str, str | None]:
        return {column.name: value_at(image, column.place) for column in self.key}

    def places_in(self, names: Sequence[str]) -> list[int]:
        """Where each of its columns is in a change set with these names, or 0."""
        return _places(self, names)


@dataclass(frozen=True)
class Figures:
    table: str
    to_delete: int
    """Rows that the file inserted."""
    to_insert: int
    to_update: int
    conflicts: int
    columns: dict[str, int]
    """How many values the updates put back in each."""


class Reversal(RowChange, frozen=True):
    """What the undo does to one row."""

    table: str
    record_no: int | None

    @property
    def statement(self) -> str:
        return "update" if self.action == "change" else self.action


def value_at(image: Image, place: int | None) -> str | None:
    return image[place - 1] if image and place else None


def listed(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def execute(
    connection: Connection, template: str, table: ChangedTable, **parts: object
) -> psycopg.Cursor[Any]:
    return connection.execute(filled(template, table, **parts), prepare=False)


def filled(template: str, table: ChangedTable, **parts: object) -> str:
    return template.format(table=table.name, net=table.net, found=table.found, **parts)


def cannot_undo(file: File, cause: str, hint: str = BY_OTHER_MEANS) -> FtranError:
    return FtranError(Code.CANNOT_UNDO, f"{file} cannot be undone: {cause}. Nothing was changed.", hint)


def changed_by(connection: Connection, file: File) -> list[ChangedTable]:
    tables = []
    for name, is_tracked, shapes, names, change_sets in connection.execute(_SQL["changed"], [file.file_id]):
        if not is_tracked:
            hint = "If it is still there, name it under [entities] again and run `ftran db migrate`."
            raise cannot_undo(file, f"{name} was dropped, or is no longer tracked", hint)
        if shapes > 1:
            raise cannot_undo(file, f"the columns of {name} were altered while it ran")
        table = catalog.table(connection, name)
        places = _places(table, names)
        if 0 in places and (lost := [old for place, old in enumerate(names, 1) if place not in places]):
            new = table.columns[places.index(0)].name
            cause = f"{name} has lost the column {lost[0]} and gained {new}, which may be the same one"
            raise cannot_undo(file, cause, "If it was renamed, give it its old name for the undo.")
        columns = tuple(
            HistoryColumn(**asdict(column), place=place)
            for column, place in zip(table.columns, places, strict=True)
        )
        if not (key_names := table.first_key(among=[column.name for column in columns if column.place])):
            hint = "Give it a primary key, on columns that it had when the file ran."
            raise cannot_undo(file, f"{name} has no key by which to find its rows", hint)
        key = [column for column in columns if column.name in key_names]
        facts: dict[str, Any] = asdict(table) | {"columns": columns}
        tables.append(ChangedTable(**facts, key=key, change_sets=change_sets, width=len(names)))
    return tables


def _places(table: catalog.Table, names: Sequence[str]) -> list[int]:
    # Until a column is dropped, each keeps its place whatever it is called.
    if table.has_dropped_columns:
        return [names.index(column.name) + 1 if column.name in names else 0 for column in table.columns]
    return [place if place <= len(names) else 0 for place in range(1, len(table.columns) + 1)]


def read_as_history_does(connection: Connection) -> None:
    connection.execute(_SQL["settings"])


def build(connection: Connection, table: ChangedTable) -> None:
    rows = _rows(connection, table)
    cells = {column.place: column.text for column in table.columns}
    execute(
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


def _rows(connection: Connection, table: ChangedTable) -> str:
    """Most rows have one change, and only the others are sorted."""
    changes = _SQL["changes"].format(
        old_key=table.key_text("coalesce(before, after)"),
        new_key=table.key_text("coalesce(after, before)"),
        ids=listed(table.change_sets),
    )
    any_repeated = execute(connection, _SQL["repeated_keys"], table, changes=changes).rowcount > 0
    execute(connection, _SQL["steps"], table, changes=changes, any_repeated=any_repeated)
    only_changes = _SQL["only_changes"].format(changes=changes)
    if not any_repeated:
        return only_changes
    if execute(connection, _SQL["any_key_changed"], table).rowcount:
        execute(connection, _SQL["follow_keys"], table)
    return _SQL["only_changes_and_chains"].format(only_changes=only_changes, net=table.net)


def figures(connection: Connection, table: ChangedTable) -> Figures:
    by_column = listed(
        f"count(*) FILTER (WHERE action = 'update' AND {c.place} = ANY(places))" for c in table.values
    )
    ((deleted, inserted, updated, conflicts, counts),) = execute(
        connection, _SQL["figures"], table, by_column=by_column
    )
    columns = {column.name: count for column, count in zip(table.values, counts, strict=True) if count}
    return Figures(table.name, deleted, inserted, updated, conflicts, columns)


def examples(connection: Connection, table: ChangedTable, of: Figures) -> list[Reversal]:
    columns = [column for column in table.columns if column.place]
    names, key = [column.name for column in columns], [column.name for column in table.key]

    def cells(image: Image) -> Image:
        return image and [image[column.place - 1] for column in columns]

    found = []
    for action in ("update", "delete", "insert"):
        most = min(_EXAMPLES_OF_EACH, getattr(of, f"to_{action}"))
        rows = execute(connection, _SQL["examples"], table, action=action, most=most)
        for record_no, places, before_file, after_file in rows:
            row = row_change(names, key, cells(after_file), cells(before_file))
            put_back = {column.name for column in table.values if places is None or column.place in places}
            values = [one for one in row.values if one.column in put_back]
            found.append(Reversal(row.action, row.key, values, table.name, record_no))
    return found
