"""A record's fields and children, and their rules."""

import re
from typing import Annotated, Any, Literal

import msgspec

from ftran.config.settings import Natural, Positive
from ftran.config.toml import Model, shaped
from ftran.config.type_spec.layout import (
    Addendum,
    FileFormat,
    Locator,
    Tag,
    Usage,
)

FieldType = Literal["text", "integer", "decimal", "date", "timestamp", "timestamptz", "boolean"]

PAYLOAD = "payload"

CHILD_NO = "child_no"


class Lookup(Model, frozen=True, kw_only=True):
    """Takes the field's value from the database instead of the file, afresh at each retry.

    If no row matches, the field is empty. If several do, the record fails.
    """

    table: str
    """The table or view to search."""
    match: dict[str, str]
    """The field that each column must equal: `{ ext_ref = "reference" }`."""
    take: str
    """The column that gives the value."""


class Field(Model, frozen=True, kw_only=True):
    """One value of a record.

    It is trimmed, passed through `transform` and `expr`, converted to its type and checked. An empty value is
    null, and breaks only `required` and `required_with`. A type without fields passes each record on whole,
    as `payload`.
    """

    name: str
    """Up to 63 letters, digits and underscores. `record_no` is reserved."""
    description: str = ""
    """What the field means, as shown in the Excel template."""
    source: Locator | Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None
    """Where the value is: a column's name or number from 1, positions such as `"11-20"`, a JSON path such as
    `lines[0].sku`, or an XPath. A list gives alternative column names. The default is the field's name;
    column names match regardless of case, spaces and underscores."""
    optional: bool = False
    """Allow a delimited file or sheet to lack this column. An update or upsert then leaves the stored value
    alone."""
    join: str | None = None
    """The separator with which to join a value that repeats in JSON or XML. The parts are trimmed and empty
    ones dropped, unless it is `""`."""
    type: FieldType = "text"
    """The value's type. A field without one that goes to a typed column is read as that column's type.
    Nothing is guessed or rounded."""
    required: bool = False
    """The field must have a value."""
    required_with: str | tuple[str, ...] = ()
    """The field must have a value whenever one of these fields has."""
    pattern: str | None = None
    """A regular expression, without look-around, that the whole text must match unless it has its own `^` or
    `$`."""
    expects: str | None = None
    """The `pattern` in words, such as `"ten digits"`, for messages and templates."""
    max_length: Positive | None = None
    """The most characters allowed."""
    scale: Annotated[int, msgspec.Meta(ge=0, le=38)] | None = None
    """The most decimal places allowed: with 2, `1.500` passes and `10.005` fails. Set it for `sql` and
    `python` services, whose calculations ftran cannot follow."""
    # These four hold any TOML scalar: text, a number, a date or a boolean.
    values: tuple[Any, ...] | None = None
    """The allowed values, compared after conversion. Text is case-sensitive."""
    min: Any = None
    """The lowest value allowed. A number needs a `type`."""
    max: Any = None
    """The highest value allowed. A number needs a `type`."""
    default: Any = None
    """The value to use when the field is empty. In an export, this is how to write a constant."""
    apply_only: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None
    """A record with any other value fails, unless every service has a `when` that names this field. It keeps
    entries such as pending payments from being booked by accident."""
    null_values: tuple[str, ...] | None = None
    """Values that count as empty in this field, replacing the list under `[file]`."""
    format: str | None = None
    """The strftime format of a date or timestamp, using `%Y %y %m %d %e %j %b %B %a %A %H %I %p %M %S %f %z
    %F %T %D %R`. ISO dates are still accepted, unless the format is year, day, month."""
    first_year: Annotated[int, msgspec.Meta(ge=1000, le=9900)] | None = None
    """The start of the hundred years that `%y` covers, otherwise 1969. With 1927, `61` is 1961 and `26` is
    2026."""
    implied_decimals: Annotated[int, msgspec.Meta(ge=0, le=18)] | None = None
    """Decimal places that the file leaves out: with 2, `150` is 1.50."""
    usage: Usage = "display"
    """How a mainframe record stores a number or date: as text, as `COMP-3` packed decimal, or as big-endian
    `COMP` binary. The last two need `record_length` or `record_prefix`."""
    references: Annotated[str, shaped(r"^.+\..+$", "table.column")] | None = None
    """A column in which the value must exist. Rows added by earlier records count."""
    lookup: Lookup | None = None
    expr: str | None = None
    """A polars SQL expression that computes or changes the value, such as `ROUND(amount * 0.015, 2)`. Fields
    above it are already typed, while its own value and those below are still text. Floats, aggregates and
    windows are not allowed."""
    sensitive: bool | None = None
    """Keep the values out of the portal, the API, logs, alerts, receipts and posts to subscribers. The
    database, the command line and rejects files still have them. Fields that might reveal one become
    sensitive too, unless they say `false`."""
    compare: bool = True
    """Whether the field counts when records are compared for duplicates and overlaps. Turn it off for a row
    number."""
    about: tuple[str, ...] = ()
    """The fields that, with the `key`, identify what a script sets from this one, such as a price's start
    date. A later record then supersedes a correction only if they match too."""

    @property
    def locator(self) -> Locator:
        return self.locators[0]

    @property
    def locators(self) -> tuple[Locator, ...]:
        """There are several where its column has other names."""
        if isinstance(self.source, tuple):
            return self.source
        return (self.name if self.source is None else self.source,)

    def nulls_in(self, file: FileFormat) -> tuple[str, ...]:
        return file.null_values if self.null_values is None else self.null_values

    @property
    def partners(self) -> tuple[str, ...]:
        """The fields that make this one required when they have a value."""
        return (self.required_with,) if isinstance(self.required_with, str) else self.required_with

    @property
    def referent(self) -> str:
        """What `references` asks for, in words: "a known country" for mdm.country.country_code."""
        table = str(self.references).split(".")[-2].strip('"')
        return f"a known {table.replace('_', ' ')}"

    @property
    def computed(self) -> bool:
        """Whether `expr` or `lookup` makes it from other fields alone, so the file needs no place for it."""
        if self.lookup:
            return True
        if self.expr is None or self.source is not None:
            return False
        return not self.expr_names(self.name)

    @property
    def may_be_quoted(self) -> bool:
        """In a record's cause. A looked-up value is the database's, which a sender has no right to read."""
        return not (self.sensitive or self.lookup)

    def expr_names(self, name: str) -> bool:
        return mentions(self.expr or "", unqualified(name))

    @property
    def named_fields(self) -> list[str]:
        """Those that its rules and its lookup need."""
        return [*self.partners, *(self.lookup.match.values() if self.lookup else ())]


class Child(Model, frozen=True, kw_only=True):
    """Rows that belong to a record, such as an order's lines, and pass or fail with it."""

    name: str
    """What services and the API call them, in up to 48 letters, digits and underscores."""
    tag: Tag | None = None
    """What marks their lines below the record, in delimited, Excel and fixed-width files."""
    source: str | None = None
    """Their path from the record, in JSON and XML."""
    fields: tuple[Field, ...]
    """Takes the keys of `[[fields]]`. Their rules may also use the record's fields and `child_no`, which
    counts from 1."""
    sums: dict[str, str] = {}
    """Child fields that must add up exactly to a field of the record: `{ part = "amount" }`. A record without
    children passes, unless `min` is set."""
    min: Natural = 0
    """The fewest that a record may have."""
    max: Positive | None = None
    """The most that a record may have."""

    @property
    def located_fields(self) -> list[Field]:
        return [field for field in self.fields if not field.computed]

    @property
    def compared_fields(self) -> list[Field]:
        return sorted((field for field in self.located_fields if field.compare), key=lambda field: field.name)

    @property
    def line(self) -> Addendum:
        """As a kind of line, where it has a tag."""
        values = {qualified(self.name, field.name): field.locator for field in self.located_fields}
        return Addendum(tag=str(self.tag), values=values)

    @property
    def qualified_fields(self) -> list[Field]:
        """Its fields as they are named beside the record's."""
        names = {field.name: qualified(self.name, field.name) for field in self.fields}

        def of_lookup(lookup: Lookup) -> Lookup:
            match = {column: names.get(name, name) for column, name in lookup.match.items()}
            return msgspec.structs.replace(lookup, match=match)

        return [
            msgspec.structs.replace(
                field,
                name=names[field.name],
                source=field.source if field.computed else field.locator,
                required_with=tuple(names.get(name, name) for name in field.partners),
                lookup=field.lookup and of_lookup(field.lookup),
            )
            for field in self.fields
        ]

    @property
    def looked_up_fields(self) -> list[Field]:
        return [field for field in self.fields if field.lookup]

    @property
    def number(self) -> Field:
        return Field(name=qualified(self.name, CHILD_NO), type="integer", required=True)


def qualified(child: str, field: str) -> str:
    """A child's field, as it is named beside the record's: allocations.part."""
    return f"{child}.{field}"


def unqualified(name: str) -> str:
    return name.rpartition(".")[2]


def child_of(name: str) -> str | None:
    """The children whose field has this name. None for a record's own field."""
    return name.rpartition(".")[0] or None


def mentions(sql: str, name: str) -> bool:
    """Outside its quoted texts."""
    return bool(re.search(rf"\b{re.escape(name)}\b", re.sub(r"'[^']*'", "", sql)))
