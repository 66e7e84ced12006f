"""What PostgreSQL's catalog says about a table: its columns and their types, its keys and constraints."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ftran.config.toml import nearest
from ftran.config.type_spec import FieldType
from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.frames import quote_text

_SQL = queries.load(__package__, "catalog.sql")
_HEADER_BYTES = 4  # PostgreSQL adds these to the length in a type's modifier.
_MICROSECONDS = 6
_INTERVAL_SECONDS = 1 << 12  # In the high half of an interval's modifier.
_REPORT_BAD_VALUES = {
    *("uuid", "json", "jsonb", "xml", "bytea", "bit", "varbit", "inet", "cidr"),
    *("time", "timetz", "interval", "citext", "name", "char"),
}


def _scale(size: int) -> int:
    """Of a numeric type: eleven bits, with a sign."""
    return ((size & 0x7FF) ^ 0x400) - 0x400


class Capacity(msgspec.Struct, frozen=True):
    """What a column can hold unchanged."""

    type: FieldType | None = None
    """None where PostgreSQL alone can tell, as for uuid."""
    length: int | None = None
    bytes: int | None = None
    whole_digits: int | None = None
    scale: int | None = None
    """Digits after the point, of a number or of a second."""
    bits: int | None = None
    significant_digits: int | None = None
    drops_offset: bool = False
    drops_date: bool = False
    decimal_mark: Literal[".", ","] = "."
    """The one by which PostgreSQL reads it from text."""
    keys: str | None = None
    """jsonb or hstore, which keep one value for each key."""


class Money(msgspec.Struct, frozen=True):
    """As lc_monetary has it."""

    scale: int
    decimal_mark: Literal[".", ","]


class Scalar(msgspec.Struct, frozen=True, kw_only=True):
    """A type that is no domain."""

    type: str
    modifier: int
    is_enum: bool
    money: Money | None

    @property
    def capacity(self) -> Capacity:
        size = self.modifier - _HEADER_BYTES if self.modifier >= 0 else None
        fraction = self.modifier if self.modifier >= 0 else None
        if self.money:
            return Capacity("decimal", scale=self.money.scale, decimal_mark=self.money.decimal_mark)
        match self.type:
            case "time" | "timetz":
                scale = _MICROSECONDS if fraction is None else fraction
                return Capacity(scale=scale, drops_offset=self.type == "time", drops_date=True)
            case "interval":
                # The low half of its modifier is the precision, or all ones for none.
                return Capacity(scale=min(self.modifier & 0xFFFF, _MICROSECONDS))
            case "text" | "varchar" | "bpchar":
                return Capacity("text", length=size)
            case "name":
                return Capacity(bytes=63)
            case "char":
                return Capacity(bytes=1)
            case "int2" | "int4" | "int8":
                return Capacity("integer", scale=0, bits=8 * int(self.type[-1]))
            case "numeric" if size is not None:
                scale = _scale(size)
                return Capacity("decimal", whole_digits=(size >> 16) - scale, scale=scale)
            case "numeric":
                return Capacity("decimal")
            case "float4" | "float8":
                return Capacity("decimal", significant_digits=6 if self.type == "float4" else 15)
            case "point" | "line" | "lseg" | "box" | "path" | "polygon" | "circle":
                return Capacity(significant_digits=15)
            case "timestamp" | "timestamptz":
                return Capacity(self.type, scale=fraction)
            case "date":
                return Capacity("date")
            case "bool":
                return Capacity("boolean")
            case "jsonb" | "hstore":
                return Capacity(keys=self.type)
        return Capacity()

    @property
    def misreports(self) -> bool:
        """Whether it may call a bad value a syntax error or an internal one, as tsvector and hstore do."""
        return self.capacity.type is None and not self.is_enum and self.type not in _REPORT_BAD_VALUES

    @property
    def drops_small_units(self) -> bool:
        """As `interval day` does with hours."""
        return self.type == "interval" and not self.modifier >> 16 & _INTERVAL_SECONDS


class Part(Scalar, frozen=True, kw_only=True):
    """What an array, a range or a row holds."""

    path: tuple[str, ...]
    """From the outside in: "array", "range", or the place of a row's member, from 1."""


class Column(Scalar, frozen=True, kw_only=True):
    name: str
    number: int
    type_sql: str
    """Its type without length or scale, since a cast to those would cut and round."""
    shown_type: str
    not_null: bool
    checked: bool
    """Its type is a domain, which may have rules of its own."""
    has_default: bool
    generated: bool
    """An expression or an identity always gives its value."""
    always_identity: bool
    built_in: bool
    """Its type is one of PostgreSQL's own."""
    collation: str | None
    exact_text: bool
    readable: bool
    updatable: bool
    is_container: bool
    parts: tuple[Part, ...] = ()

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return self.parts or (self,)

    @property
    def compares_loosely(self) -> bool:
        """Whether texts that differ may be one value, as for uuid and citext."""
        return self.capacity.type is None or not self.exact_text


class Index(msgspec.Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    primary: bool
    unique: bool
    on_columns: bool
    """On whole columns and all rows."""
    immediate: bool
    rank: int
    """The primary key comes first, and then the oldest."""

    @property
    def plain(self) -> bool:
        return self.on_columns and self.immediate


class Constraint(msgspec.Struct, frozen=True):
    """A CHECK, or with a parent a foreign key."""

    name: str
    columns: tuple[str, ...]
    parent: str | None
    parent_columns: tuple[str, ...]
    condition: str | None
    """Like `parent_columns`, it is left out for a constraint that only a partition or a child has."""


class ForeignKey(NamedTuple):
    child: str
    parent: str
    columns: list[str]
    parent_columns: list[str]
    cascades: bool


class BaseTable(NamedTuple):
    """One that holds another's rows, with the columns that are read there."""

    oid: int
    name: str
    columns: set[str]
    definition: str | None
    """Of a view."""


class Table(msgspec.Struct, frozen=True):
    oid: int
    name: str
    sql: str
    version: str
    """Differs after any change to the table's definition."""
    is_view: bool
    takes_copy: bool
    has_triggers: bool
    """Or rules. Those that keep history count, and disabled ones do not."""
    has_user_triggers: bool
    """Any but those that keep history, enabled or not."""
    has_dropped_columns: bool
    may_discard: tuple[str, ...]
    """Those of INSERT, UPDATE and DELETE for which a trigger, a rule or a policy may drop a row."""
    derives: bool
    """It works out a partition or a column from each version of a row, which can fail."""
    shows_places: bool
    """An update can return a row's ctid, and find the row by it."""
    reads_whole: bool
    """The right to read is for the table, and so for its system columns too."""
    rights: tuple[str, ...]
    columns: tuple[Column, ...]
    indexes: tuple[Index, ...]
    constraints: tuple[Constraint, ...]

    def is_shaped_like(self, other: "Table") -> bool:
        """A new partition, which repeats the constraints, or a TRUNCATE changes the version alone."""
        apart = ("oid", "version", "constraints", "has_user_triggers", "has_dropped_columns")
        alike = replace(self, **{name: getattr(other, name) for name in apart})
        return alike == other and {*self.constraints} == {*other.constraints}

    def find(self, name: str) -> Column | None:
        """By its exact name, else whatever the letter case."""
        exact = [column for column in self.columns if column.name == name]
        return next(iter(exact or [c for c in self.columns if c.name.lower() == name.lower()]), None)

    def column(self, name: str) -> Column:
        if column := self.find(name):
            return column
        hint = nearest(name, [column.name for column in self.columns])
        raise FtranError(Code.SETUP_FAULT, f"The table {self.name} has no column {name}.", hint)

    def first_key(self, among: Collection[str] | None = None) -> tuple[str, ...]:
        """The columns that tell any two rows apart, if there are such, or such among those."""
        usable = {c.name for c in self.columns if c.not_null and (among is None or c.name in among)}
        keys = (one for one in self.indexes if one.unique and one.on_columns and {*one.columns} <= usable)
        return next((one.columns for one in sorted(keys, key=lambda one: one.rank)), ())

    def require(self, *rights: str) -> None:
        if lacking := ", ".join(right for right in rights if right not in self.rights):
            raise FtranError(
                Code.SETUP_FAULT,
                f"ftran's database role lacks the right {lacking} on {self.name}.",
                f"Have its owner run: GRANT {lacking} ON {self.name} TO <role>.",
            )


def find(connection: Connection, name: str) -> Table | None:
    query = _SQL["table"].format(version=_SQL["version"].format(table="c.oid"), scalar=_SQL["scalar"])
    if (row := connection.execute(query, {"name": name}).fetchone()) is None:
        return None
    found = msgspec.json.decode(row[0], type=Table)
    return replace(found, columns=tuple(_with_parts(connection, name, one) for one in found.columns))


def table(connection: Connection, name: str) -> Table:
    if found := find(connection, name):
        return found
    raise FtranError(
        Code.SETUP_FAULT,
        f"The database has no table {name}.",
        'Create it (`psql "$(ftran db url)"` opens the database), or correct the request type.',
    )


def _with_parts(connection: Connection, table: str, column: Column) -> Column:
    if not column.is_container:
        return column
    rows = connection.execute(
        _SQL["parts"].format(scalar=_SQL["scalar"]), {"name": table, "column": column.name}
    )
    return replace(column, parts=tuple(msgspec.json.decode(part, type=Part) for (part,) in rows))


def foreign_keys(connection: Connection, tables: Sequence[Table]) -> list[ForeignKey]:
    """Those from or to any of the tables."""
    rows = connection.execute(_SQL["foreign_keys"], {"tables": [table.oid for table in tables]})
    return [ForeignKey(*row) for row in rows]


def read_through(connection: Connection, table: Table, columns: list[str]) -> list[BaseTable]:
    """The table with those columns, and each that holds its rows: behind a view, or as a partition."""
    found: dict[int, BaseTable] = {}
    rows = connection.execute(_SQL["read_through"], {"table": table.oid, "columns": columns})
    for oid, name, read, definition in rows:
        found.setdefault(oid, BaseTable(oid, name, set(), definition)).columns.update(read)
    return list(found.values())


def rows_written(connection: Connection, oids: Collection[int]) -> tuple[int, int, int] | None:
    """Inserted, updated and deleted by this session, or None where the server does not count.

    Only two counts of one transaction can be compared.
    """
    return connection.execute(_SQL["rows_written"], [list(oids)]).fetchone()


def unique_expressions(connection: Connection, table: Table) -> list[tuple[str, list[str], str]]:
    """Each unique index's name, and its expressions and condition as SQL."""
    return connection.execute(_SQL["unique_expressions"], [table.oid]).fetchall()


def version_sql(table: str) -> str:
    """SQL for a table's present `version`."""
    return _SQL["version"].format(table=f"{quote_text(table)}::regclass")


def can_defer(connection: Connection) -> bool:
    """Whether any constraint could wait for the commit before it refuses a record."""
    return bool(connection.execute(_SQL["can_defer"]).fetchall()[0][0])
