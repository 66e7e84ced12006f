"""The ways in which the database itself passes a value on, read from its catalog as they are needed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from ftran.secrecy import source_text
from ftran.secrecy.source_text import Name, SourceText
from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "secrecy.sql")


class Trigger(NamedTuple):
    """Or a rule."""

    language: str
    text: str
    arguments: str
    transition_tables: tuple[str, ...]


class Child(NamedTuple):
    """One column of a foreign key."""

    table: Name
    column: str
    parent_column: str
    cascades: bool


class Relation(msgspec.Struct, frozen=True, eq=False):
    """Its columns are in small letters. One that is not in the database has only a name, without a schema."""

    name: Name
    columns: frozenset[str] = frozenset()
    places: tuple[str, ...] = ()
    """Its columns in their order."""
    generated: tuple[tuple[str, str], ...] = ()
    triggers: tuple[Trigger, ...] = ()
    viewed: tuple[tuple[Name, str], ...] = ()
    """For a view, the columns that it reads."""
    children: tuple[Child, ...] = ()


class Catalog:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._named: dict[str, list[tuple[str, bool, Relation]]] = {}
        self._tables: dict[Name, Relation] = {}
        self._functions: dict[str, list[SourceText]] = {}

    def tables(self, names: Collection[Name]) -> set[Relation]:
        """Those of the names that are tables. Outside the search path, a bare name may be any schema's."""
        if unknown := {name.name for name in names} - self._named.keys():
            self._named |= {name: [] for name in unknown}
            for schema, name, is_visible, facts in self._connection.execute(SQL["tables"], [list(unknown)]):
                table = msgspec.json.decode(facts, type=Relation)
                table = self._tables.setdefault(table.name, table)
                self._named.setdefault(name, []).append((schema, is_visible, table))
        found = set()
        for schema, name in names:
            alike = [one for one in self._named[name] if schema in (None, one[0])]
            found |= {table for _, _, table in [one for one in alike if one[1]] or alike}
        return found

    def named(self, name: Name) -> set[Relation]:
        """A table that was dropped or renamed is still in history, and in old versions of request types."""
        gone = Name(None, name.name)
        return self.tables([name]) or {self._tables.setdefault(gone, Relation(gone))}

    def with_functions(self, sources: Iterable[SourceText]) -> list[SourceText]:
        """And every function that they may call, however indirectly."""
        found = dict.fromkeys(sources)
        called: set[str] = set()
        while calls := {name for source in found for name in source.calls} - called:
            called |= calls
            if unknown := calls - self._functions.keys():
                texts = defaultdict(list)
                for name, parameters, *code in self._connection.execute(SQL["functions"], [list(unknown)]):
                    texts[name].append(_source(*code).as_function(name, parameters))
                self._functions |= {name: texts[name] for name in unknown}
            found |= dict.fromkeys(source for name in calls for source in self._functions[name])
        return list(found)

    def of_trigger(self, trigger: Trigger) -> list[SourceText]:
        arguments = [word for word in trigger.arguments.split("\\000") if word.isidentifier()]
        if trigger.language in ("c", "internal"):
            # As tsvector_update_trigger does, it makes a column that it is given from the others.
            made = "".join(f"NEW.{name} := {' || '.join(arguments)};" for name in arguments[:1])
            return [source_text.of_sql(made)]
        named = source_text.of_sql(" ".join(arguments))
        return self.with_functions([_source(trigger.language, trigger.text), named])


def _source(language: str, text: str) -> SourceText:
    return source_text.of_sql(text) if language in ("sql", "plpgsql") else source_text.of_other_language(text)
