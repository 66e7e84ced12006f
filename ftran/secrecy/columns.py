"""Secrecy as a property of a column, for one home at one moment.

A column is *sensitive* if it may hold the values of a field that is, or once was, marked so. No reader sees
those. It is *encrypted* if an encrypted file may have written it, and then only that type's users see it.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, lru_cache

from ftran.config.home import Home
from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import FtranError
from ftran.features.history import mappings
from ftran.features.history.events import Event
from ftran.features.history.mappings import OldSystem
from ftran.secrecy import own_words, source_text
from ftran.secrecy.flow import SQL, Catalog, Lineage, Relation, Secrets, Services, word_for
from ftran.secrecy.source_text import ANY, Name, table_name
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_MOST_PUBLIC_ROWS = 1000

_versions: dict[str, RequestType] = {}
"""By hash. A version never changes."""


class Secrecy:
    """It reads no more than a question needs: in a home without secrets, one row."""

    def __init__(self, connection: Connection, home: Home) -> None:
        self._connection, self._home = connection, home
        self._database = Lineage(Catalog(connection))
        self._services: dict[str, list[Services]] = {}
        self._in_home: dict[str, RequestType | None] = {}
        self._unreadable: dict[str, FtranError] = {}
        self._spread: dict[frozenset[str], Secrets] = {}
        self._in_events: defaultdict[tuple[object, ...], dict[str, bool]] = defaultdict(dict)
        self._fields: dict[str, set[str]] = {}

    def fields(self, code: str) -> set[str]:
        """The sensitive fields of a request type, in any of its versions."""
        if code not in self._fields:
            self._fields[code] = self._sensitive_fields(code)
            # Whoever gets a zip's bytes gets its members' values.
            versions = self._of(code) if self.has_sensitive else ()
            for member in (member for one in versions for member in one.version.members):
                self._fields[code] = self._fields[code] | self._sensitive_fields(member.request_type)
        return self._fields[code]

    def has_fields(self, code: str) -> bool:
        """Whether it has sensitive fields, rather than only a mistake that hides its fields for now."""
        return bool(self._sensitive.fields.get(code))

    def hides(self, table: str, column: str, encrypted_by: Collection[str] = ()) -> bool:
        """Whether it is sensitive, or encrypted by one of the given types."""
        kinds = list(filter(None, (self._sensitive, self._encrypted(encrypted_by))))
        tables = self._database.catalog.named(table_name(table)) if kinds else ()
        return any(secrets.has(one, column.lower()) for secrets in kinds for one in tables)

    def hidden_in(self, event: Event, encrypted_by: frozenset[str] = frozenset()) -> list[str]:
        """As `hides`, for the columns of an event's key and changes."""
        if not (encrypted_by or self.has_sensitive):
            return []
        known = self._in_events[event.entity, event.section, event.table, encrypted_by]
        columns = event.key | event.changes
        for column in columns.keys() - known.keys():
            known[column] = self._hides_in(event, column, encrypted_by)
        return [column for column in columns if known[column]]

    def _hides_in(self, event: Event, column: str, encrypted_by: Collection[str]) -> bool:
        kinds = [self._sensitive, self._encrypted(encrypted_by)]
        if event.migrated:
            behind = (name.lower() for name in event.old_columns.get(column, ()))
            return any(map(self._is_marked_old, behind)) or self._hides_old(
                event.entity, event.section, column.lower()
            )
        table, code_column = self._sections.get((event.entity, event.section), (None, None))
        if column.lower() == code_column:
            return self.hides_code(event.entity)
        # The table may have been renamed since, or the section given another.
        tables = self._database.catalog.named(table_name(event.table)) | ({table} if table else set())
        return any(secrets.has(one, column.lower()) for secrets in kinds for one in tables)

    def hides_code(self, entity: str) -> bool:
        """An event is of no use without its code, so that is hidden only if it is surely sensitive."""
        sure = self._sensitive.sure_columns
        sections = self._sections.items() if sure else ()
        return any(key[0] == entity and at in sure.get(table, ()) for key, (table, at) in sections)

    def reaches(self, code: str, encrypted_by: Collection[str] = ()) -> bool:
        """Whether the database, in refusing one of a type's statements, could quote such a column."""
        kinds = self._stored(encrypted_by)
        return self.reads(code, encrypted_by) or any(
            secrets.of(table) for secrets in kinds for one in self._of(code) for table in one.reach
        )

    def reads(self, code: str, encrypted_by: Collection[str] = ()) -> bool:
        """Whether one of a type's scripts or functions could put such a column into its own words."""
        kinds = self._stored(encrypted_by)
        return any(
            one.looked_up(secrets) or any(routine.may_quote(secrets) for routine in one.routines)
            for secrets in kinds
            for one in self._of(code)
        )

    def is_among(self, table: str, tables: Collection[str]) -> bool:
        catalog = self._database.catalog
        return catalog.named(table_name(table)) <= catalog.tables(list(map(table_name, tables)))

    def stays_within(self, code: str, tables: Collection[str]) -> bool:
        """Whether the database could quote only these tables to a type."""
        allowed = self._database.catalog.tables(list(map(table_name, tables)))
        return all(
            one.reach <= allowed and not any(routine.is_unseen for routine in one.routines)
            for one in self._of(code)
        )

    def vocabulary(self, code: str, tables: Collection[str]) -> frozenset[str] | None:
        """The words of a type's messages that may be told to a reader of just these tables. None: all."""
        catalog, current = self._database.catalog, self._current(code)
        listed = (name for one in (current.services if current else ()) for name in one.public_tables)
        public = catalog.tables(list(map(table_name, listed)))
        allowed = public | catalog.tables(list(map(table_name, tables)))
        routines = [routine for one in self._of(code) for routine in one.routines]
        if all(one.in_hand <= allowed for one in self._of(code)) and not any(r.is_unseen for r in routines):
            return None
        written = (source.vocabulary for routine in routines for source in routine.sources)
        return frozenset[str]().union(*written, *map(self._words_in, public))

    def _words_in(self, table: Relation) -> list[str]:
        name = ".".join(map(quote_name, filter(None, table.name))).replace("%", "%%")
        rows = self._connection.execute(SQL["values"].format(table=name), [_MOST_PUBLIC_ROWS])
        return [word for (value,) in rows for word in own_words.of_value(value)]

    @property
    def encrypted_types(self) -> set[str]:
        return set(self._origins[1])

    def require_known(self) -> None:
        """Raises if a request type that may mark a field cannot be read. Meanwhile, too much is hidden."""
        for code in self._marking:
            if self._marks_unknown(code):
                error = self._unreadable[code]
                raise FtranError(error.code, f"What is sensitive is not known. {error.message}", error.hint)

    def _stored(self, encrypted_by: Collection[str]) -> list[Secrets]:
        return [one for one in (self._sensitive, self._encrypted(encrypted_by)) if one.are_stored]

    def _sensitive_fields(self, code: str) -> set[str]:
        secret = self._sensitive.fields.get(code, set())
        if not self.has_sensitive and self._current(code):
            return set()
        versions = [one.version for one in self._of(code)]
        names = {field.name for version in versions for field in version.every_field}
        if code in self._unreadable:
            return names
        if self._stages_history(code):
            sections = self._old_sections(code)
            secret = secret | {name for name in names if any(self._hides_old(*one, name) for one in sections)}
        return {name for name in names if word_for(name) in secret}

    @cached_property
    def has_sensitive(self) -> bool:
        return bool(self._sensitive)

    @cached_property
    def _origins(self) -> tuple[list[str], list[str]]:
        ((marking, encrypted),) = self._connection.execute(SQL["origins"])
        return marking, encrypted

    @cached_property
    def _marking(self) -> set[str]:
        codes = self._home.request_type_codes()
        return {*self._origins[0], *(code for code in codes if _may_mark(self._text(code)))}

    @cached_property
    def _sensitive(self) -> Secrets:
        secrets = Secrets()
        for code in self._marking:
            fields = [field for one in self._of(code) for field in one.version.every_field]
            is_unknown = self._marks_unknown(code)
            secrets.add_fields(code, [word_for(one.name) for one in fields if one.sensitive or is_unknown])
            for table in self._named_by_unreadable(code) if is_unknown else ():
                secrets.add_columns(table, {*table.columns, ANY})
        self._follow(secrets, self._marking, {})
        # An example whose table was never made concerns no other type.
        if secrets.are_stored:
            self._follow(secrets, self._codes, {})
        return secrets

    def _encrypted(self, codes: Collection[str]) -> Secrets:
        key = frozenset(codes)
        if key not in self._spread:
            fields = {
                code: {word_for(field.name) for one in self._of(code) for field in one.version.every_field}
                for code in key
            }
            self._spread[key] = Secrets()
            if fields:
                self._follow(self._spread[key], self._codes, fields)
        return self._spread[key]

    def _follow(self, secrets: Secrets, codes: Collection[str], encrypted: dict[str, set[str]]) -> None:
        """Until nothing is added. What came encrypted marks only the columns to which it is copied."""
        every = [one for code in codes for one in self._of(code)]
        tables = set().union(*(one.reach for one in every))
        size = -1
        while size < (size := len(secrets)):
            for one in every:
                code = one.version.code
                if encrypted:
                    one.pass_on(secrets, encrypted.get(code, set()), also_matched=False)
                else:
                    one.take_in(secrets)
                    one.pass_on(secrets, set(secrets.sure_fields[code]), also_matched=True)
            self._database.pass_on(secrets, tables, by_keys=not encrypted)

    def _of(self, code: str) -> list[Services]:
        """For each version that took a file, and for the one in the home."""
        if code not in self._services:
            hashes = self._hashes.get(code, [])
            if unknown := [one for one in hashes if one not in _versions]:
                for row in self._connection.execute(SQL["versions"], [unknown]):
                    _versions[row[0]] = RequestType.stored(TypeSource(*row[1:]))
            versions = {one: _versions[one] for one in hashes}
            if current := self._current(code):
                versions[current.source.hash] = current
            written = self._written[code]
            self._services[code] = [
                Services(version, self._database, self._home.path, written) for version in versions.values()
            ]
        return self._services[code]

    def _current(self, code: str) -> RequestType | None:
        if code not in self._in_home:
            self._in_home[code] = None
            try:
                if (path := self._home.path / "request_types" / f"{code}.toml").exists():
                    source = TypeSource.read(path)
                    if source.hash not in _versions:
                        _versions[source.hash] = RequestType.build(source)
                    self._in_home[code] = _versions[source.hash]
            except FtranError as error:
                self._unreadable[code] = error
        return self._in_home[code]

    def _marks_unknown(self, code: str) -> bool:
        return not self._current(code) and code in self._unreadable and _may_mark(self._text(code))

    def _text(self, code: str) -> str | None:
        try:
            return (self._home.path / "request_types" / f"{code}.toml").read_text(errors="replace")
        except FileNotFoundError:
            return None
        except OSError:
            return "sensitive"  # For all that is known.

    def _named_by_unreadable(self, code: str) -> set[Relation]:
        text = self._text(code) or ""
        for name in re.findall(r"[\w./-]+\.sql", text):
            with suppress(OSError):
                text += "\n" + (self._home.path / "request_types" / name).read_text(errors="replace")
        return self._database.routine([source_text.of_other_language(text)]).tables

    @cached_property
    def _codes(self) -> set[str]:
        return {*self._hashes, *self._home.request_type_codes()}

    @cached_property
    def _hashes(self) -> dict[str, list[str]]:
        return dict(self._connection.execute(SQL["hashes"]).fetchall())

    @cached_property
    def _written(self) -> defaultdict[str, dict[Relation, list[set[str]]]]:
        rows = self._connection.execute(SQL["written"]).fetchall()
        written: defaultdict[str, dict[Relation, list[set[str]]]] = defaultdict(dict)
        self._database.catalog.tables([Name(*row[1:3]) for row in rows])
        for code, schema, name, columns in rows:
            for table in self._database.catalog.tables([Name(schema, name)]):
                written[code].setdefault(table, []).append({column.lower() for column in columns})
        return written

    @cached_property
    def _sections(self) -> dict[tuple[str, str], tuple[Relation, str]]:
        """Each section's table, and the column with its entity's code."""
        rows = self._connection.execute(SQL["sections"]).fetchall()
        self._database.catalog.tables([Name(*row[2:4]) for row in rows])
        return {
            (entity, section): (table, code_column)
            for entity, section, schema, name, code_column in rows
            for table in self._database.catalog.tables([Name(schema, name)])
        }

    def _hides_old(self, entity: str, section: str, attribute: str) -> bool:
        """The old system had other names. Beside a sensitive column, only a name that is known is shown."""
        if self._is_marked_old(attribute):
            return True
        # A section that only the old system had may have held any of the entity's columns.
        wanted = [key for key in self._sections if key == (entity, section)]
        tables = [self._sections[key][0] for key in wanted or self._sections if key[0] == entity]
        secret = set().union(*map(self._sensitive.of, tables))
        return bool(secret) and attribute not in set().union(*(one.columns for one in tables)) - secret

    def _is_marked_old(self, name: str) -> bool:
        return any(
            name in self._sensitive.fields[code] for code in self._marking if self._stages_history(code)
        )

    def _stages_history(self, code: str) -> bool:
        return any(mappings.is_staging_toml(one.version.source.toml) for one in self._of(code))

    def _old_sections(self, code: str) -> list[tuple[str, str]]:
        """Those that a staged table feeds. Without its mapping, any."""
        for table, mapping in self._old_system.mappings.items() if self._old_system else ():
            if code == mappings.staging_type(table):
                return [(one.entity, one.section) for one in mapping.sections]
        return list(self._sections)

    @cached_property
    def _old_system(self) -> OldSystem | None:
        with suppress(FtranError):
            return OldSystem.load(self._home)
        return None


@lru_cache(maxsize=1024)
def _may_mark(text: str | None) -> bool:
    """The mistake may be in that very word."""
    return bool(get_close_matches("sensitive", re.findall(r"\w+", (text or "").lower()), 1, 0.8))
