"""How an old system's snapshots become events: the files in history/, and the staging that they imply."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import tomli_w

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.settings import SETTING_NAMES, SectionName, take_overrides
from ftran.config.toml import Mistake, Model, shaped
from ftran.config.type_spec import FileFormat
from ftran.errors import Code, FtranError
from ftran.store import catalog, locks
from ftran.store.database import Connection
from ftran.store.frames import quote_name

FOLDER = "history"
EXPORTS = "exports.toml"
_NAME = r"^[A-Z][A-Z0-9_]{0,49}$"

_Name = Annotated[str, shaped(_NAME, "the old system's name, in capitals")]
_Names = Annotated[tuple[_Name, ...], msgspec.Meta(min_length=1)]

_MARK = "Written by `ftran migrate-history`, which will overwrite it."


class Exports(Model, frozen=True, kw_only=True):
    """What the old system's exports have in common. Its table and column names are written in capitals."""

    timezone: str
    """The time zone of the dates, such as `"UTC"`."""
    date: _Name = "LAST_UPDATE_DATE"
    """The column with a snapshot's time."""
    date_format: str | None = None
    """Its strftime format, if it is not ISO."""
    author: _Name = "UPDATED_BY"
    """The column with a snapshot's author."""
    also: tuple[_Name, ...] = ()
    """Other columns to stage where a table has them. They make no events."""
    file: dict[str, Any] = msgspec.field(default_factory=dict)
    """The exports' format, with the keys of a request type's `[file]`."""


class Join(Model, frozen=True, kw_only=True):
    """The joins that lead from the table to the entity's code."""

    table: _Name
    """The table to join. It needs a mapping, if only a `key`."""
    on: Annotated[dict[_Name, _Name], msgspec.Meta(min_length=1)]
    """Maps columns of the previous table to columns of this one."""


class OldSection(Model, frozen=True, kw_only=True):
    """Where the table's events appear in history."""

    entity: str
    """An entity in `ftran.toml`."""
    section: SectionName
    """The section's name in events."""
    code: _Name
    """The column with the entity's code, in the last table of `via` or else in this one."""
    via: tuple[Join, ...] = ()
    where: dict[_Name, tuple[str, ...]] = msgspec.field(default_factory=dict)
    """The values that columns of that same table must have."""
    attributes: tuple[_Name, ...] = ()
    """Replaces the table's `attributes` for this section."""

    def columns_of_join(self, number: int) -> list[str]:
        """What it reads from a table on its way: 0 is the table itself, 1 the first in `via`."""
        arriving = self.via[number - 1].on.values() if number else ()
        leaving = self.via[number].on if number < len(self.via) else (self.code, *self.where)
        return list(dict.fromkeys([*arriving, *leaving]))


class RowId(Model, frozen=True, kw_only=True):
    """An attribute that points to a row of another table."""

    table: _Name
    """That table, which needs a mapping too."""
    take: _Name
    """The column that events show instead, as of the snapshot's date."""


class Mapping(Model, frozen=True, kw_only=True):
    """How the snapshots of one old table become events. Its exports are named `TABLE_HIST...`."""

    key: _Names
    """The columns that identify a row across its snapshots."""
    attributes: tuple[_Name, ...] = ()
    """The columns whose changes make events."""
    names: dict[_Name, Annotated[str, msgspec.Meta(min_length=1)]] = msgspec.field(default_factory=dict)
    """What events call each attribute."""
    row_ids: dict[_Name, RowId] = msgspec.field(default_factory=dict)
    also: tuple[_Name, ...] = ()
    """Other columns to stage. They make no events."""
    sensitive: tuple[_Name, ...] = ()
    """Columns to mask in the portal, from the next `ftran migrate-history`."""
    sections: tuple[OldSection, ...] = ()

    def approved(self, section: OldSection) -> tuple[str, ...]:
        return section.attributes or self.attributes

    def shown(self, section: OldSection) -> list[str]:
        return [self.names.get(name, name) for name in self.approved(section)]


@dataclass(frozen=True)
class OldSystem:
    exports: Exports
    mappings: dict[str, Mapping]

    @classmethod
    def load(cls, home: Home) -> "OldSystem":
        folder = home.path / FOLDER
        paths = sorted(path for path in folder.glob("[!.]*.toml") if path.name != EXPORTS)
        if not paths:
            raise FtranError(
                Code.INVALID_CONFIG,
                f"There is no mapping in {folder}.",
                "Write TABLE.toml there for each old table, with its key, attributes and [[sections]], and "
                f"{EXPORTS} with the timezone. `ftran init FOLDER --pack bbu` makes a home with examples.",
            )
        with toml.naming(f"{FOLDER}/{EXPORTS}"):
            exports = toml.load(folder / EXPORTS, Exports)
            layout = dict(exports.file)
            take_overrides(layout, "file")
            toml.convert(layout, FileFormat, "file", also=SETTING_NAMES)
        mappings = {}
        for path in paths:
            with toml.naming(f"{FOLDER}/{path.name}"):
                if not re.match(_NAME, path.stem):
                    raise Mistake("that is not a table's name.", "Name it as the old table, in capitals.")
                mappings[path.stem] = toml.load(path, Mapping)
        for table, mapping in mappings.items():
            with toml.naming(f"{FOLDER}/{table}.toml"):
                _check_sections(mapping, list(mappings), home)
                _check_attributes(mapping, mappings)
        return cls(exports, mappings)

    def columns(self, table: str) -> list[str]:
        """All that are staged."""
        mapping = self.mappings[table]
        return list(dict.fromkeys([*self.needed(table), *mapping.also, *self.exports.also]))

    def needed(self, table: str) -> list[str]:
        """Those that its exports must have: what its own mapping reads or masks, and what others join on."""
        mapping, exports = self.mappings[table], self.exports
        names = [*mapping.key, *mapping.attributes]
        for name, other in self.mappings.items():
            names += (row_id.take for row_id in other.row_ids.values() if row_id.table == table)
            for section in other.sections:
                names += section.attributes if name == table else ()
                for number, on_the_way in enumerate([name, *(join.table for join in section.via)]):
                    names += section.columns_of_join(number) if on_the_way == table else ()
        return list(dict.fromkeys([*names, *mapping.sensitive, exports.date, exports.author]))


def _check_attributes(mapping: Mapping, mappings: dict[str, Mapping]) -> None:
    approved = {name for section in mapping.sections for name in mapping.approved(section)}
    for key, names in (("names", mapping.names), ("row_ids", mapping.row_ids)):
        if unknown := next((name for name in names if name not in approved), None):
            raise Mistake(f"{key} has {unknown}, which is no attribute.", toml.nearest(unknown, approved))
    for shown in map(mapping.shown, mapping.sections):
        if twice := next((name for name in shown if shown.count(name) > 1), None):
            raise Mistake(f"two attributes are called {twice}.", "Give one of them another name.")
    for name, row_id in mapping.row_ids.items():
        if row_id.table not in mappings:
            hint = toml.nearest(row_id.table, mappings)
            raise Mistake(f"{name} points at {row_id.table}, which has no mapping.", hint)
        if len(mappings[row_id.table].key) > 1:
            raise Mistake(
                f"{name} points at {row_id.table}, whose key has several columns.",
                "Only a key of one column can be resolved.",
            )


def _check_sections(mapping: Mapping, tables: list[str], home: Home) -> None:
    seen = set()
    for section in mapping.sections:
        name = f"{section.section} of {section.entity}"
        if section.entity not in home.entities:
            hint = toml.nearest(section.entity, home.entities)
            raise Mistake(f"ftran.toml has no entity {section.entity}.", hint)
        if name in seen:
            raise Mistake(f"it has the section {name} twice.", "Give one of them another name.")
        seen.add(name)
        if not mapping.approved(section):
            raise Mistake(f"the section {name} has no attributes.", "List those that make an event.")
        for join in section.via:
            if join.table not in tables:
                raise Mistake(
                    f"it joins {join.table}, which has no mapping.", toml.nearest(join.table, tables)
                )


def prepare_staging(connection: Connection, home: Home, old: OldSystem) -> None:
    """Make or update, for each old table, a staging table and a request type that loads its exports."""
    with connection.transaction():
        locks.lock_for_transaction(connection, "history staging")
        for table in old.mappings:
            _make_table(connection, old, table)
            code = staging_type(table)
            _write(home, f"{code}.sql", f"-- {_MARK}\n{_script(old, table)}\n")
            _write(home, f"{code}.toml", f"# {_MARK}\n{_request_type(old, table)}")


def staging_type(table: str) -> str:
    return f"{table}_HIST"


def staging_table(table: str) -> str:
    return f"ftran.{staging_type(table).lower()}"


def staging_column(name: str) -> str:
    return quote_name(name.lower())


def is_staging_toml(toml: str) -> bool:
    """Whether this is the text of a request type that stages old history."""
    return toml.startswith(f"# {_MARK}")


def is_staging_type(home: Home, code: str) -> bool:
    with suppress(OSError):
        return is_staging_toml(
            (home.path / "request_types" / f"{code}.toml").read_text("utf-8-sig", "replace")
        )
    return False


def _make_table(connection: Connection, old: OldSystem, table: str) -> None:
    name, columns = staging_table(table), old.columns(table)
    made = catalog.find(connection, name)
    present = {one.name for one in made.columns} if made else set()
    lacking = [one for one in columns if one.lower() not in present]
    if not lacking:
        return
    if present and connection.execute(f"SELECT 1 FROM {name} LIMIT 1").fetchone():
        # Left empty in the rows already there, the column would seem to have changed.
        raise FtranError(
            Code.SETUP_FAULT,
            f"The mappings now need {', '.join(lacking)} of {table}, which {name} was loaded without.",
            f"Run `DROP TABLE {name}`, then load all of that table's exports again.",
        )
    types = {old.exports.date: "timestamp"}
    definitions = ", ".join(staging_column(one) + " " + types.get(one, 'text COLLATE "C"') for one in columns)
    connection.execute(
        f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name}"
        f" (ftran_file_id bigint NOT NULL, ftran_record_no integer NOT NULL, {definitions})"
    )


def _script(old: OldSystem, table: str) -> str:
    columns = ", ".join(map(staging_column, old.columns(table)))
    return (
        f"INSERT INTO {staging_table(table)} (ftran_file_id, ftran_record_no, {columns})\n"
        f"SELECT (SELECT current_setting('ftran.file_id')::bigint), record_no, {columns}\nFROM records;"
    )


def _request_type(old: OldSystem, table: str) -> str:
    exports, code = old.exports, staging_type(table)
    fields: dict[str, dict[str, object]] = {name: {"name": name.lower()} for name in old.columns(table)}
    for name in (*old.mappings[table].key, exports.date):
        fields[name]["required"] = True
    for name in fields.keys() - old.needed(table):
        fields[name]["optional"] = True
    for name in old.mappings[table].sensitive:
        fields[name]["sensitive"] = True
    fields[exports.date]["type"] = "timestamp"
    if exports.date_format:
        fields[exports.date]["format"] = exports.date_format
    return tomli_w.dumps(
        {
            "description": f"Snapshots of {table} from the old system, for {FOLDER}/{table}.toml",
            "key": [],
            "duplicate_file_by": [],  # The migration tells a repeated snapshot from a new one.
            "fields": list(fields.values()),
            "file": exports.file,
            "services": [{"kind": "sql", "file": f"{code}.sql"}],
        }
    )


def _write(home: Home, name: str, text: str) -> None:
    path = home.path / "request_types" / name
    try:
        present = path.read_bytes() if path.exists() else None
        if present and _MARK.encode() not in present:
            raise FtranError(
                Code.INVALID_CONFIG,
                f"request_types/{name} is not ftran's own, but the migration needs that name.",
                "Rename it or remove it.",
            )
        if present != text.encode():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}."
        raise FtranError(Code.SETUP_FAULT, message, "Run this as the home's owner.") from None
