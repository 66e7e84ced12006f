"""Which fields of a request type hold an entity's code. A field that merely has the same value does not."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.toml import nearest
from ftran.config.type_spec import mentions, unqualified
from ftran.errors import Code, FtranError
from ftran.features.erase.erased import SQL
from ftran.features.erase.quotes import is_telling
from ftran.features.history import mappings
from ftran.features.history.mappings import OldSystem
from ftran.services.plan import Plan
from ftran.store import catalog, files
from ftran.store.database import Connection

IN_TEXT = ":text"
"""After a field or a column of history: the code is a word in a longer text there."""
UNREAD = "*"
"""As a field: whatever of a record no field reads."""

_Use = tuple[str, tuple[str, str]]
"""A field, and a table with one of its columns."""


class Naming:
    def __init__(
        self, connection: Connection, home: Home, entity: str, code: str, more: Collection[str]
    ) -> None:
        """`more` fields hold the code too, each as FIELD or TYPE.FIELD."""
        self._connection, self._home, self._entity = connection, home, entity
        self._more = [one for one in more if not one.endswith(IN_TEXT)]
        self._texts = {one.removesuffix(IN_TEXT) for one in more if one.endswith(IN_TEXT)}
        self.is_distinctive = is_telling(code) and not code.isdigit()
        """Whether a field that is not known to name the entity is unlikely to have its code by chance."""
        self._require_known([*self._more, *self._texts])
        found = connection.execute(SQL["code_columns"], [entity]).fetchall()
        self.sections: list[tuple[str, str]] = sorted(
            (table, column) for table, column, is_own in found if is_own
        )
        """Each table, as SQL, and its column of the code."""
        self._columns = {(table, column) for table, column, _ in found}
        self._written: set[tuple[str, str]] = set()
        self._known: dict[object, set[str]] = {}

    def _require_known(self, names: Collection[str]) -> None:
        connection, known = self._connection, set[str]()
        for (code,) in connection.execute(SQL["request_types"]).fetchall() if names else ():
            own = files.field_names(connection, self._home, code) | ({UNREAD} if self._texts else set())
            known |= own | {f"{code}.{name}" for name in own}
        known |= {name for (name,) in connection.execute(SQL["history_columns"])} if self._texts else set()
        for name in sorted({*names} - known):
            raise FtranError(
                Code.INVALID_REQUEST, f"No file has a field {name}.", nearest(name, sorted(known))
            )

    def is_in_text(self, owner: str, name: str) -> bool:
        """Whether a word in that field of a request type, or that column of a table, was said to be it."""
        return not self._texts.isdisjoint((name, f"{owner}.{name}"))

    def fields(self, request_type: RequestType) -> set[str]:
        version = (request_type.source.hash, request_type.feed_value_names, repr(request_type.services))
        if version not in self._known:
            written, read = self._columns_of(request_type)
            names = {name for name, column in (*written, *read) if column in self._columns}
            names |= {one.removeprefix(f"{request_type.code}.") for one in self._more}
            self._known[version] = names = names.union(self._by_name(request_type))
            self._written |= {column for name, column in written if name in names}
        return self._known[version]

    def columns(self) -> list[tuple[str, str]]:
        """Each table and column that holds the code: by the catalog, or as such a field is written to it."""
        for code in self._home.request_type_codes():
            with suppress(FtranError):
                self.fields(self._home.request_type(code))
        return sorted(self._columns | self._written)

    def _columns_of(self, request_type: RequestType) -> tuple[list[_Use], list[_Use]]:
        """Those that built-in services write its fields to, and those that its fields refer to or take."""
        with suppress(FtranError), self._connection.transaction():
            plan = Plan.make(self._connection, request_type)
            written = [
                (name, (target.table.name, column.name))
                for target in plan.targets.values()
                for column, name in target.fields.items()
            ]
            referred = [(name, (one.table.name, one.column.name)) for name, one in plan.references.items()]
            taken = [
                (one.name, (catalog.table(self._connection, one.lookup.table).name, one.lookup.take))
                for one in request_type.every_field
                if one.lookup
            ]
            return written, referred + taken
        return [], []

    def _by_name(self, request_type: RequestType) -> list[str]:
        """A bare `id` or `code` counts only for a distinctive code, where a script mentions the table."""
        if mappings.is_staging_toml(request_type.source.toml):
            names = self._old_columns.get(request_type.code, set())
        else:
            scripts, names = " ".join(request_type.source.files.values()).lower(), set()
            for table, column in self.sections:
                bare, name = table.rpartition(".")[2].strip('"').lower(), column.lower()
                is_likely = self.is_distinctive and mentions(scripts, bare)
                if self._entity.lower() in name or bare in name or is_likely:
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
