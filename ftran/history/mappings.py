"""The files in a home's history/ folder, which say how an old system's snapshots become events."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from ftran.config import toml
from ftran.config.entities import SectionName
from ftran.config.home import Home
from ftran.config.layout import FileFormat
from ftran.config.settings import SETTING_NAMES, take_overrides
from ftran.config.toml import Mistake, Model, shaped
from ftran.errors import Code, FtranError

FOLDER = "history"
EXPORTS = "exports.toml"
_NAME = r"^[A-Z][A-Z0-9_]{0,49}$"

Name = Annotated[str, shaped(_NAME, "the old system's name, in capitals")]
Names = Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]


class Exports(Model, frozen=True, kw_only=True):
    """What the exports of all the tables have in common."""

    timezone: str
    date: Name = "LAST_UPDATE_DATE"
    date_format: str | None = None
    author: Name = "UPDATED_BY"
    also: tuple[Name, ...] = ()
    file: dict[str, Any] = msgspec.field(default_factory=dict)


class Join(Model, frozen=True, kw_only=True):
    table: Name
    on: Annotated[dict[Name, Name], msgspec.Meta(min_length=1)]
    """From a column of the table before it, to one of this table."""


class OldSection(Model, frozen=True, kw_only=True):
    """`code` and `where` name columns of the last table in `via`, or without one, of the table itself."""

    entity: str
    section: SectionName
    code: Name
    via: tuple[Join, ...] = ()
    where: dict[Name, tuple[str, ...]] = msgspec.field(default_factory=dict)
    attributes: tuple[Name, ...] = ()

    def columns_of_join(self, number: int) -> list[str]:
        """What it reads from a table on its way: 0 is the table itself, 1 the first in `via`."""
        arriving = self.via[number - 1].on.values() if number else ()
        leaving = self.via[number].on if number < len(self.via) else (self.code, *self.where)
        return list(dict.fromkeys([*arriving, *leaving]))


class Mapping(Model, frozen=True, kw_only=True):
    key: Names
    attributes: tuple[Name, ...] = ()
    also: tuple[Name, ...] = ()
    """Columns to stage that nothing reads."""
    sensitive: tuple[Name, ...] = ()
    sections: tuple[OldSection, ...] = ()

    def approved(self, section: OldSection) -> tuple[str, ...]:
        return section.attributes or self.attributes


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
                _check(mappings[path.stem], [one.stem for one in paths], home)
        return cls(exports, mappings)

    def columns(self, table: str) -> list[str]:
        """Those that its exports must have: what its own mapping names, and what others join on."""
        mapping, exports = self.mappings[table], self.exports
        names = [*mapping.key, *mapping.attributes]
        for name, other in self.mappings.items():
            for section in other.sections:
                names += section.attributes if name == table else ()
                for number, on_the_way in enumerate([name, *(join.table for join in section.via)]):
                    names += section.columns_of_join(number) if on_the_way == table else ()
        return list(
            dict.fromkeys(
                [*names, *mapping.also, *mapping.sensitive, exports.date, exports.author, *exports.also]
            )
        )


def _check(mapping: Mapping, tables: list[str], home: Home) -> None:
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
