"""Follows secret fields into columns, and from there wherever a service or the database may put them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from ftran.config.request_type import RequestType, with_secrecy_passed_on
from ftran.config.type_spec import unqualified
from ftran.secrecy import source_text
from ftran.secrecy.source_text import ANY, Name, SourceText, Write, table_name
from ftran.store import queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "flow.sql")

_IMPORT = re.compile(r"^\s*(?:from|import)\s+([\w., ]+)", re.MULTILINE)


class Trigger(NamedTuple):
    """Or a rule."""

    language: str
    text: str
    arguments: str
    transition_tables: tuple[str, ...]


class ReferringColumn(NamedTuple):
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
    children: tuple[ReferringColumn, ...] = ()


class Catalog:
    """The ways in which the database itself passes a value on, read from its catalog as they are needed."""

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


@dataclass
class Secrets:
    """Columns by table, and fields by request type, all in small letters.

    What is `sure` holds a secret itself, so whatever else fills it does too. The rest may hold one.
    """

    columns: defaultdict[Relation, set[str]] = field(default_factory=lambda: defaultdict(set))
    sure_columns: defaultdict[Relation, set[str]] = field(default_factory=lambda: defaultdict(set))
    fields: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    sure_fields: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add_columns(self, table: Relation, columns: Collection[str], *, sure: bool = False) -> None:
        if columns:
            self.columns[table].update(columns)
            if sure:
                self.sure_columns[table].update(columns)

    def add_fields(self, code: str, names: Collection[str]) -> None:
        self.fields[code].update(names)
        self.sure_fields[code].update(names)

    def of(self, table: Relation) -> set[str]:
        return self.columns.get(table, set())

    def has(self, table: Relation, column: str) -> bool:
        """ANY among a table's columns stands for those that it no longer has."""
        return (column if column in table.columns or ANY not in self.of(table) else ANY) in self.of(table)

    @property
    def are_stored(self) -> bool:
        """Whether any of its tables is in the database."""
        return any(table.columns for table in self.columns)

    def __len__(self) -> int:
        kinds = (self.columns, self.sure_columns, self.fields, self.sure_fields)
        return sum(len(names) for kind in kinds for names in kind.values())


@dataclass(frozen=True)
class Routine:
    """A script, a function or a trigger, with all that it calls."""

    sources: list[SourceText]
    tables: set[Relation]
    """Those that it names."""
    own: Relation | None = None
    """The table of a trigger."""
    row_names: tuple[str, ...] = ()
    is_unseen: bool = False
    """Its text is not to be had, so it may read anything."""

    def read(self, secrets: Secrets) -> set[str]:
        """The secret columns that it may read."""
        found: set[str] = set()
        for table in self.tables | {self.own}:
            if table and (columns := secrets.of(table)):
                names = (ANY, table.name.name.lower(), *(self.row_names if table is self.own else ()))
                for source in self.sources:
                    found |= columns & source.words if source.whole_rows.isdisjoint(names) else columns
        return found

    def origins(self, write: Write) -> set[str]:
        """The names from which a value is made, through every alias."""
        found, waiting = set(), {*write.sources, *write.calls}
        while waiting:
            found.add(name := waiting.pop())
            waiting |= self._aliases.get(name, set()) - found
        return {name for name in found if not name.endswith(")") and "." not in name}

    @cached_property
    def _aliases(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        for name, sources, _ in (alias for source in self.sources for alias in source.aliases):
            found[name].update(sources)
        return found

    def may_quote(self, secrets: Secrets) -> bool:
        """In its own words. A function may pass on those of the database."""
        return (
            self.is_unseen
            or bool(self.read(secrets))
            or (self.is_opaque and any(map(secrets.of, self.tables)))
        )

    @property
    def is_opaque(self) -> bool:
        return any(source.is_opaque for source in self.sources)


class Lineage:
    """The catalog, as the triggers and keys that carry values between tables."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._triggers: dict[Relation, list[Routine]] = {}

    def routine(self, sources: list[SourceText], own: Relation | None = None, *row_names: str) -> Routine:
        tables = self.catalog.tables({name for source in sources for name in source.names})
        return Routine(sources, tables, own, row_names)

    def triggers(self, table: Relation) -> list[Routine]:
        if table not in self._triggers:
            self._triggers[table] = [
                self.routine(self.catalog.of_trigger(one), table, "new", "old", *one.transition_tables)
                for one in table.triggers
            ]
        return self._triggers[table]

    def writes(self, routine: Routine) -> Iterator[tuple[Relation, str, Write]]:
        for write in (write for source in routine.sources for write in source.writes):
            for table in self.catalog.named(write.table) if write.table else filter(None, [routine.own]):
                column = write.column
                if column.isdigit():
                    column = next(iter(table.places[int(column) :]), ANY)
                for one in (*table.columns, ANY) if column == ANY else (column,):
                    yield table, one, write

    def reach(self, tables: Iterable[Relation]) -> set[Relation]:
        """With the tables behind their views, and those that their triggers and foreign keys act on."""
        found, waiting = set(), set(tables)
        while waiting:
            found.add(table := waiting.pop())
            names = [name for name, _ in table.viewed] + [one.table for one in table.children if one.cascades]
            waiting |= self.catalog.tables(names).union(*(one.tables for one in self.triggers(table))) - found
        return found

    def pass_on(self, secrets: Secrets, tables: Iterable[Relation], *, by_keys: bool) -> None:
        """One step, from the tables that have secrets and among the given ones."""
        for table in {*secrets.columns, *tables}:
            self._through_view(secrets, table)
            for routine in self.triggers(table):
                if read := routine.read(secrets):
                    self.by_routine(secrets, routine, read, set(table.columns - secrets.of(table)))
            for column, expression in table.generated:
                if secrets.of(table) & source_text.of_sql(expression).words:
                    secrets.add_columns(table, [column])
            for child in table.children if by_keys else ():
                if child.parent_column in secrets.sure_columns.get(table, ()):
                    for one in self.catalog.named(child.table):
                        secrets.add_columns(one, [child.column], sure=True)

    def by_routine(self, secrets: Secrets, routine: Routine, secret: set[str], public: set[str]) -> None:
        """Of what a routine that has secrets in hand writes, only what is plainly public stays so."""
        for table, column, write in self.writes(routine):
            sources = routine.origins(write)
            is_public = sources - {column} <= public or (column in public and table is not routine.own)
            if sources & secret or not is_public:
                secrets.add_columns(table, [column])
        for table in routine.tables - {routine.own} if routine.own and routine.is_opaque else ():
            secrets.add_columns(table, {*table.columns, ANY} - public)

    def _through_view(self, secrets: Secrets, view: Relation) -> None:
        """Columns of one name are one column. Any of the others may be any of the others."""
        for name, column in view.viewed:
            for base in self.catalog.named(name):
                renamed = view.columns - {one for _, one in view.viewed}
                if column in view.columns:
                    for one, other in ((view, base), (base, view)):
                        sure = column in secrets.sure_columns.get(one, ())
                        secrets.add_columns(other, secrets.of(one) & {column}, sure=sure)
                elif secrets.sure_columns.get(view, set()) & renamed:
                    secrets.add_columns(base, [column])
                if column in secrets.of(base) or (column == ANY and secrets.of(base)):
                    is_renamed = column in secrets.sure_columns.get(base, set()) - view.columns
                    secrets.add_columns(view, renamed, sure=is_renamed)


def word_for(field: str) -> str:
    """A field as SQL names it. So a child's field and its record's of the same name are secret together."""
    return unqualified(field).lower()


class Services:
    """One version of a request type, as the ways between its fields and the database's columns."""

    def __init__(
        self, version: RequestType, database: Lineage, home: Path, written: Mapping[Relation, list[set[str]]]
    ) -> None:
        """`written` has the tables that the type's files wrote, with their columns at the time."""
        self.version, self._database, self._home, self._written = version, database, home, written
        self._fields = {word_for(one.name) for one in version.every_field}

    @cached_property
    def routines(self) -> list[Routine]:
        catalog, services, files = self._database.catalog, self.version.services, self.version.source.files
        scripts = [files[name] for one in services for name in (one.file, one.tangled) if name]
        sources = [catalog.with_functions([source_text.of_sql(script)]) for script in scripts]
        routines = list(map(self._database.routine, sources))
        for function in filter(None, (one.function for one in services)):
            text = _python_text(self._home, function)
            routine = self._database.routine([source_text.of_other_language(text or "")])
            routines.append(
                Routine(routine.sources, routine.tables | self._written.keys(), is_unseen=text is None)
            )
        return routines

    @cached_property
    def reach(self) -> set[Relation]:
        """Every table whose rows an error of these services could quote."""
        looked_in = {table for _, table, _ in self._taken}
        return self._database.reach(self._foreseen | self._written.keys() | looked_in)

    @property
    def in_hand(self) -> set[Relation]:
        """The tables whose values its scripts and functions could put into their own words."""
        named = {table for routine in self.routines for table in routine.tables}
        return named | {table for _, table, _ in self._taken if self.routines}

    def looked_up(self, secrets: Secrets) -> set[str]:
        """The fields that take their values from a secret column."""
        return {name for name, table, column in self._taken if secrets.has(table, column)}

    def pass_on(self, secrets: Secrets, secret: set[str], *, also_matched: bool) -> None:
        """From the given fields, and from what its routines read, to columns."""
        secret = secret | self.looked_up(secrets)
        # A script can name the whole of a child, as in to_json(allocations).
        kinds = self.version.children
        whole = {one.name.lower() for one in kinds if any(f.name.lower() in secret for f in one.fields)}
        for name, table, column, is_written in self._pairs:
            if name in secret and (is_written or also_matched):
                secrets.add_columns(table, [column], sure=True)
                secrets.add_columns(table, self._in_place_of(table, column))
        triggers = (routine for table in self.reach for routine in self._database.triggers(table))
        has_secrets = bool(secret) or any(one.is_opaque and one.read(secrets) for one in triggers)
        for routine in self.routines:
            if in_hand := secret | whole | routine.read(secrets):
                has_secrets = True
                self._database.by_routine(secrets, routine, in_hand, self._fields - in_hand)
        if has_secrets:
            is_opaque = any(routine.is_opaque for routine in self.routines)
            for table in self._written.keys() - (() if is_opaque else self._foreseen):
                secrets.add_columns(table, {*table.columns, ANY} - (self._fields - secret))

    def take_in(self, secrets: Secrets) -> None:
        """A field that fills a secret column, or names a row by it, is a secret too."""
        code, sure = self.version.code, secrets.sure_columns
        secrets.add_fields(code, [name for name, table, at, _ in self._pairs if at in sure.get(table, ())])
        secrets.add_fields(code, self.looked_up(secrets))
        for one in self.version.every_field:
            name, _, column = (one.references or "").rpartition(".")
            for referent in self._database.catalog.named(table_name(name)) if name else ():
                if column.strip('"').lower() in sure.get(referent, ()):
                    secrets.add_fields(code, [word_for(one.name)])
        for table, column, write in (one for r in self.routines for one in self._database.writes(r)):
            if column in sure.get(table, ()):
                secrets.fields[code] |= self._fields & write.sources
        secret = secrets.sure_fields[code]
        marked = tuple(
            msgspec.structs.replace(one, sensitive=True) if word_for(one.name) in secret else one
            for one in self.version.every_field
        )
        passed_on = with_secrecy_passed_on(marked, self.version)
        secrets.add_fields(code, [word_for(one.name) for one in passed_on if one.sensitive])

    @cached_property
    def _foreseen(self) -> set[Relation]:
        named = (routine.tables for routine in self.routines)
        targets = (table_name(one.table) for one in self.version.services if one.built_in)
        return self._database.reach(set().union(*map(self._or_as_renamed, targets), *named))

    @cached_property
    def _taken(self) -> set[tuple[str, Relation, str]]:
        """Each field that is looked up, with the column that it takes."""
        return {
            (word_for(one.name), table, one.lookup.take.lower())
            for one in self.version.every_field
            if one.lookup
            for table in self._database.catalog.named(table_name(one.lookup.table))
        }

    @cached_property
    def _pairs(self) -> set[tuple[str, Relation, str, bool]]:
        """Each field with a column that has its very values, and whether they are written there."""
        pairs = {(*taken, False) for taken in self._taken}
        for lookup in filter(None, (one.lookup for one in self.version.every_field)):
            for table in self._database.catalog.named(table_name(lookup.table)):
                pairs |= {(word_for(name), table, at.lower(), False) for at, name in lookup.match.items()}
        for service in (one for one in self.version.services if one.built_in):
            mapped = {column.lower(): word_for(name) for column, name in service.columns.items()}
            only_matched = {one.lower() for one in service.match} if service.kind == "update" else set()
            for table in self._or_as_renamed(table_name(service.table)):
                for column, name in ({name: name for name in self._fields} | mapped).items():
                    is_written = service.kind != "delete" and column in (mapped or self._fields)
                    pairs.add((name, table, column, is_written and column not in only_matched))
        for routine in self.routines:
            tables = set(routine.tables) if routine.is_opaque else set()
            for table, column, write in self._database.writes(routine):
                tables.add(table)
                if len(write.sources) == 1 and write.sources <= self._fields:
                    pairs.add((min(write.sources), table, column, True))
            pairs |= {(name, table, name, False) for table in tables for name in self._fields}
        return {pair for pair in pairs if self._has_had(pair[1], pair[2])}

    def _or_as_renamed(self, name: Name) -> set[Relation]:
        tables = self._database.catalog.named(name)
        return tables if any(table.columns for table in tables) else tables | self._written.keys()

    def _has_had(self, table: Relation, column: str) -> bool:
        shapes = (table.columns, *self._written.get(table, ()))
        return not table.columns or any(column in shape for shape in shapes)

    def _in_place_of(self, table: Relation, column: str) -> set[str]:
        """A column that is gone may have been renamed, to any name that was not there beside it."""
        shapes = [shape for shape in self._written.get(table, ()) if column in shape]
        return set() if column in table.columns or not shapes else set(table.columns.difference(*shapes))


def _python_text(home: Path, function: str) -> str | None:
    """That of its module and of the others in the home that it imports. None if it cannot be read there."""
    texts: dict[Path, str] = {}
    waiting = [re.split(r"[.:]", function)[0]]
    while waiting:
        name = waiting.pop()
        for path in {*home.glob(f"{name}.py"), *home.glob(f"{name}/**/*.py")} - texts.keys():
            try:
                texts[path] = path.read_text(errors="replace")
            except OSError:
                return None
            waiting += re.findall(r"\w+", " ".join(_IMPORT.findall(texts[path])))
    return "\n".join(texts.values()) if texts else None
