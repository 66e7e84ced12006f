"""Which fields of a request type hold an entity's code. A field that merely has the same value does not."""

from contextlib import suppress
from functools import cached_property

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.type_spec import mentions, unqualified
from ftran.errors import FtranError
from ftran.features.history import mappings
from ftran.features.history.mappings import OldSystem
from ftran.services.plan import Plan
from ftran.store import catalog, queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "erase.sql")


class Naming:
    def __init__(self, connection: Connection, home: Home, entity: str) -> None:
        self._connection, self._home, self._entity = connection, home, entity
        found = connection.execute(SQL["code_columns"], [entity]).fetchall()
        self.sections: list[tuple[str, str]] = sorted(
            (table, column) for table, column, is_own in found if is_own
        )
        """Each table, as SQL, and its column of the code."""
        self._columns = {(table, column) for table, column, _ in found}
        self._known: dict[object, set[str]] = {}

    def fields(self, request_type: RequestType) -> set[str]:
        version = (request_type.source.hash, request_type.feed_value_names, repr(request_type.services))
        if version not in self._known:
            self._known[version] = {*self._by_name(request_type), *self._by_columns(request_type)}
        return self._known[version]

    def _by_columns(self, request_type: RequestType) -> list[str]:
        """Those that a built-in service writes to such a column, and those that refer to one or take it."""
        with suppress(FtranError), self._connection.transaction():
            plan = Plan.make(self._connection, request_type)
            uses = [
                (t.table, column, name) for t in plan.targets.values() for column, name in t.fields.items()
            ]
            uses += [(one.table, one.column, name) for name, one in plan.references.items()]
            looked_up = {field.name: field.lookup for field in request_type.every_field if field.lookup}
            found = [
                name
                for name, one in looked_up.items()
                if (catalog.table(self._connection, one.table).name, one.take) in self._columns
            ]
            return found + [
                name for table, column, name in uses if (table.name, column.name) in self._columns
            ]
        return []

    def _by_name(self, request_type: RequestType) -> list[str]:
        """A name such as `id` or `code` counts only in a type whose scripts mention the table."""
        if mappings.is_staging_toml(request_type.source.toml):
            names = self._old_columns.get(request_type.code, set())
        else:
            scripts, names = " ".join(request_type.source.files.values()).lower(), set()
            for table, column in self.sections:
                bare, name = table.rpartition(".")[2].strip('"').lower(), column.lower()
                if self._entity.lower() in name or bare in name or mentions(scripts, bare):
                    names.add(name)
        return [field.name for field in request_type.every_field if unqualified(field.name).lower() in names]

    @cached_property
    def _old_columns(self) -> dict[str, set[str]]:
        """By the request type that stages an old system's table."""
        found: dict[str, set[str]] = {}
        with suppress(FtranError):
            for table, mapping in OldSystem.load(self._home).mappings.items():
                for one in (section for section in mapping.sections if section.entity == self._entity):
                    code = mappings.staging_type(one.via[-1].table if one.via else table)
                    found.setdefault(code, set()).add(one.code.lower())
        return found
