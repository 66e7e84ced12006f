"""What PostgreSQL's catalog says about a target table."""

import msgspec

from ftran.config.toml import nearest
from ftran.errors import Code, FtranError
from ftran.records.fit import Capacity
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "catalog.sql")
_HEADER_BYTES = 4  # PostgreSQL adds these to the length in a type's modifier.
_MICROSECONDS = 6


def _scale(size: int) -> int:
    """Of a numeric type: eleven bits, with a sign."""
    return ((size & 0x7FF) ^ 0x400) - 0x400


class Column(msgspec.Struct, frozen=True):
    name: str
    type: str
    type_sql: str
    """Its type without length or scale, since a cast to those would cut and round."""
    shown_type: str
    modifier: int
    not_null: bool
    checked: bool
    """Its type is a domain, which may have rules of its own."""
    has_default: bool
    generated: bool
    exact_text: bool

    @property
    def capacity(self) -> Capacity:
        size = self.modifier - _HEADER_BYTES if self.modifier >= 0 else None
        fraction = self.modifier if self.modifier >= 0 else None
        match self.type:
            case "time" | "timetz" | "_time" | "_timetz" | "_timestamp" | "_timestamptz":
                return Capacity(
                    scale=_MICROSECONDS if fraction is None else fraction,
                    drops_offset=not self.type.endswith("tz"),
                )
            case "interval" | "_interval":
                # The low half of its modifier is the precision, or all ones for none.
                return Capacity(scale=min(self.modifier & 0xFFFF, _MICROSECONDS))
            case "_numeric" if size is not None:
                return Capacity(scale=max(_scale(size), 0))
            case "_money":
                return Capacity(scale=2)
            case "text" | "varchar" | "bpchar":
                return Capacity("text", length=size)
            case "name":
                return Capacity(length=63)
            case "char":
                return Capacity(length=1)
            case "int2" | "int4" | "int8":
                return Capacity("integer", scale=0, bits=8 * int(self.type[-1]))
            case "numeric" if size is not None:
                scale = _scale(size)
                return Capacity("decimal", whole_digits=(size >> 16) - scale, scale=scale)
            case "numeric":
                return Capacity("decimal")
            case "money":
                return Capacity("decimal", scale=2)
            case "float4" | "float8":
                return Capacity("decimal", significant_digits=6 if self.type == "float4" else 15)
            case "timestamp" | "timestamptz":
                return Capacity(self.type, scale=fraction)
            case "date":
                return Capacity("date")
            case "bool":
                return Capacity("boolean")
        return Capacity()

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


class Table(msgspec.Struct, frozen=True):
    name: str
    sql: str
    takes_copy: bool
    has_triggers: bool
    vetoable: tuple[str, ...]
    """Those of INSERT, UPDATE and DELETE for which a trigger, a rule or a policy may drop a row."""
    derives: bool
    """It works out a partition or a column from each version of a row, which can fail."""
    shows_places: bool
    """An update can return a row's ctid, and find the row by it."""
    rights: tuple[str, ...]
    columns: tuple[Column, ...]
    indexes: tuple[Index, ...]
    constraints: tuple[Constraint, ...]

    def find(self, name: str) -> Column | None:
        """By its exact name, else whatever the letter case."""
        exact = [column for column in self.columns if column.name == name]
        return next(iter(exact or [c for c in self.columns if c.name.lower() == name.lower()]), None)

    def column(self, name: str) -> Column:
        if column := self.find(name):
            return column
        hint = nearest(name, [column.name for column in self.columns])
        raise FtranError(Code.SETUP_FAULT, f"The table {self.name} has no column {name}.", hint)

    def require(self, *rights: str) -> None:
        if lacking := ", ".join(right for right in rights if right not in self.rights):
            raise FtranError(
                Code.SETUP_FAULT,
                f"ftran's database role lacks the right {lacking} on {self.name}.",
                f"Have its owner run: GRANT {lacking} ON {self.name} TO <role>.",
            )


def table(connection: Connection, name: str) -> Table:
    row = connection.execute(_SQL["table"], {"name": name}).fetchone()
    if row is None:
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database has no table {name}.",
            'Create it (`psql "$(ftran db url)"` opens the database), or correct the request type.',
        )
    return msgspec.json.decode(row[0], type=Table)


def can_defer(connection: Connection) -> bool:
    """Whether any constraint could wait for the commit before it refuses a record."""
    return bool(connection.execute(_SQL["can_defer"]).fetchall()[0][0])
