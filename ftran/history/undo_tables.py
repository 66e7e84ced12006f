"""The tables that a file changed, as they are now, and the SQL that ties their rows to their history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import psycopg

from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.store.frames import quote_name

_SQL = queries.load(__package__, "undo_tables.sql")

BY_OTHER_MEANS = "Send a file that sets the right values. `ftran history` shows what was kept."


@dataclass(frozen=True)
class Column:
    name: str
    type_sql: str
    built_in: bool
    generated: bool
    always_identity: bool
    collation: str | None
    place: int = 0
    """In the file's history rows, from 1. A column that was added since has none."""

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


@dataclass(frozen=True)
class Table:
    """In its SQL, `t` is the table and `n` its net changes."""

    oid: int
    name: str
    """As SQL."""
    change_sets: list[int]
    width: int
    columns: list[Column]
    key: list[Column]
    has_dropped_columns: bool
    has_triggers: bool

    @property
    def net(self) -> str:
        return f"ftran_undo_{self.oid}"

    @property
    def values(self) -> list[Column]:
        """The columns that can be put back."""
        return [column for column in self.columns if column.place and not column.generated]

    @property
    def found(self) -> str:
        """The row that a net change is about, where the file left it."""
        return " AND ".join(f"t.{column.sql} = n.k{column.place}" for column in self.key)

    def found_as(self, image: str) -> str:
        return " AND ".join(f"t.{column.sql} = {column.within(image)}" for column in self.key)

    def key_text(self, image: str, places: Sequence[int] = ()) -> str:
        cells = [f"({image})[{place}]" for place in places or [column.place for column in self.key]]
        return f'({cells[0] if len(cells) == 1 else f"ARRAY[{listed(cells)}]::text"} COLLATE "C")'

    def places_in(self, names: Sequence[str]) -> list[int]:
        """Where each of its columns is in a change set with these names, or 0."""
        return _places(self.columns, names, by_name=self.has_dropped_columns)


class ForeignKey(NamedTuple):
    child: str
    parent: str
    columns: list[str]
    parent_columns: list[str]
    cascades: bool


def listed(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def run(connection: Connection, template: str, table: Table, **parts: object) -> psycopg.Cursor[Any]:
    return connection.execute(filled(template, table, **parts), prepare=False)


def filled(template: str, table: Table, **parts: object) -> str:
    return template.format(table=table.name, net=table.net, found=table.found, **parts)


def cannot_undo(file: File, cause: str, hint: str = BY_OTHER_MEANS) -> FtranError:
    return FtranError(Code.CANNOT_UNDO, f"{file} cannot be undone: {cause}. Nothing was changed.", hint)


def changed_by(connection: Connection, file: File) -> list[Table]:
    tables = []
    for row in connection.execute(_SQL["changed"], [file.file_id]).fetchall():
        oid, name, is_tracked, shapes, names, change_sets, has_dropped, has_triggers = row
        if not is_tracked:
            hint = "If it is still there, name it under [entities] again and run `ftran db migrate`."
            raise cannot_undo(file, f"{name} was dropped, or is no longer tracked", hint)
        if shapes > 1:
            raise cannot_undo(file, f"the columns of {name} were altered while it ran")
        columns = [Column(*facts) for facts in connection.execute(_SQL["columns"], [oid])]
        places = _places(columns, names, by_name=has_dropped)
        if 0 in places and (lost := [old for place, old in enumerate(names, 1) if place not in places]):
            new = columns[places.index(0)].name
            cause = f"{name} has lost the column {lost[0]} and gained {new}, which may be the same one"
            raise cannot_undo(file, cause, "If it was renamed, give it its old name for the undo.")
        columns = [replace(column, place=place) for column, place in zip(columns, places, strict=True)]
        kept = {column.name: column for column in columns if column.place}
        keys = [key for (key,) in connection.execute(_SQL["keys"], [oid]) if kept.keys() >= {*key}]
        if not keys:
            hint = "Give it a primary key, on columns that it had when the file ran."
            raise cannot_undo(file, f"{name} has no key by which to find its rows", hint)
        key = [kept[part] for part in keys[0]]
        tables.append(Table(oid, name, change_sets, len(names), columns, key, has_dropped, has_triggers))
    return tables


def foreign_keys(connection: Connection, tables: Sequence[Table]) -> list[ForeignKey]:
    rows = connection.execute(_SQL["foreign_keys"], {"tables": [table.oid for table in tables]})
    return [ForeignKey(*row) for row in rows]


def unique_indexes(connection: Connection, table: Table) -> list[tuple[str, list[str], str]]:
    """Each one's name, expressions and condition."""
    return connection.execute(_SQL["unique_indexes"], [table.oid]).fetchall()


def _places(columns: Sequence[Column], names: Sequence[str], *, by_name: bool) -> list[int]:
    # Until a column is dropped, each keeps its place whatever it is called.
    if by_name:
        return [names.index(column.name) + 1 if column.name in names else 0 for column in columns]
    return [place if place <= len(names) else 0 for place in range(1, len(columns) + 1)]
