"""A field's `lookup`: its value comes from the one row of a table that the record matches."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field, FileFormat, child_of, qualified
from ftran.records import children, json_text
from ftran.records.children import OWNER
from ftran.records.columns import LINE, LOOKED_UP, RECORD_NO
from ftran.records.validation import LookedUp
from ftran.records.values import Parsed, chosen, configured, parse, plain
from ftran.services.staging import Reference
from ftran.store import catalog
from ftran.store.catalog import BaseTable, Column, Table
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_PLACE, _ROWS, _TAKEN = "#place", "#rows", "#taken"
_AS_POSTGRESQL_WRITES = FileFormat(decimal_mark=".")


@dataclass(frozen=True)
class ChangingTables:
    """Those that a lookup reads, and that the type's own services may change."""

    names: dict[int, str]
    """By oid."""
    in_place: bool
    """Whether an update may change a column that is read."""
    by_own_key: set[str]
    """The fields for which a row that a record adds is one that it would find itself."""


@dataclass(frozen=True)
class LookupTable:
    """A lookup, bound to its table."""

    field: Field
    table: Table
    match: list[Reference]
    take: Column
    sources: list[BaseTable]

    @classmethod
    def of_type(cls, connection: Connection, request_type: RequestType) -> list["LookupTable"]:
        """In the order of the fields, since one may match on another above it."""
        bound = []
        for field in request_type.every_field:
            if spec := field.lookup:
                table = catalog.table(connection, spec.table)
                table.require("SELECT")
                pairs = spec.match.items()
                match = [Reference(request_type.field(name), table, table.column(at)) for at, name in pairs]
                take = table.column(spec.take)
                columns = [take, *(one.column for one in match)]
                # A generated column may follow any other.
                read = table.columns if any(one.generated for one in columns) else columns
                sources = catalog.read_through(connection, table, [one.name for one in read])
                bound.append(cls(field, table, match, take, sources))
        return bound

    @property
    def uses(self) -> list[tuple[str, Column]]:
        """Each field that it concerns, with its column."""
        return [(self.field.name, self.take), *((one.field.name, one.column) for one in self.match)]

    @property
    def is_indexed(self) -> bool:
        names = {one.column.name for one in self.match}
        return self.table.is_view or any(names.intersection(one.columns[:1]) for one in self.table.indexes)

    def find(self, connection: Connection, values: Mapping[str, pl.Series]) -> LookedUp:
        """One query, for the distinct values. An empty one matches no row."""
        given = pl.DataFrame({f"v{n}": values[one.field.name] for n, one in enumerate(self.match)})
        can_be_sent = pl.all_horizontal(~pl.all().str.contains("\0", literal=True))
        asked = given.unique().filter(can_be_sent)
        rows = connection.execute(self._query(), [one.to_list() for one in asked], prepare=False).fetchall()
        found = pl.DataFrame(rows, {_PLACE: pl.UInt32, _ROWS: pl.Int64, _TAKEN: pl.String}, orient="row")
        answers = asked.with_row_index(_PLACE, 1).join(found, _PLACE)
        each = given.join(answers, given.columns, how="left", maintain_order="left")
        counts = each[_ROWS].fill_null(0)
        texts = each[_TAKEN].set(counts > 1, None).alias(self.field.name)
        parsed = parse(texts, plain(self.field), _AS_POSTGRESQL_WRITES)
        if self.field.default is not None:
            default = configured(self.field.default, self.field, "default")
            parsed = Parsed(texts, parsed.value.set(texts.is_null() & (counts <= 1), default), parsed.problem)
        return LookedUp(parsed, counts)

    def _query(self) -> str:
        names = [f"v{n}" for n in range(len(self.match))]
        same = " AND ".join(one.equals(one.typed(f"given.v{n}")) for n, one in enumerate(self.match))
        taken = f"known.{quote_name(self.take.name)}"
        if self.take.money:
            taken = f"{taken}::numeric::text"
        elif self.take.capacity.type in (None, "text"):
            taken = f"{taken}::text"
        else:  # Unlike a cast, JSON has no exponents, and dates that no DateStyle changes.
            taken = f"to_jsonb({taken}) #>> '{{}}'"
        arrays = ", ".join(["%b::text[]"] * len(names))
        return (
            f"SELECT given.place, count(*), min({taken.replace('%', '%%')})"
            f" FROM unnest({arrays}) WITH ORDINALITY AS given ({', '.join(names)}, place)"
            + f" JOIN {self.table.sql} AS known ON {same} GROUP BY given.place".replace("%", "%%")
        )


def look_up(
    connection: Connection,
    lookups: Iterable[LookupTable],
    parsed: Mapping[str, Parsed],
    each: str | None = None,
) -> dict[str, LookedUp]:
    """For records, or with `each` for those children."""
    values, found = {name: one.value for name, one in parsed.items()}, {}
    for lookup in (one for one in lookups if child_of(one.field.name) == each):
        found[lookup.field.name] = one = lookup.find(connection, values)
        values[lookup.field.name] = one.parsed.value
    return found


def unless_applied(
    connection: Connection,
    lookups: list[LookupTable],
    records: pl.DataFrame,
    parsed: Mapping[str, Parsed],
    each: str | None = None,
) -> dict[str, Parsed]:
    """The fields that are looked up. A record that was applied keeps what it was applied with."""
    if not lookups or LOOKED_UP not in records.columns:
        return {name: one.parsed for name, one in look_up(connection, lookups, parsed, each).items()}
    if (was_applied := records[LOOKED_UP].is_not_null()).all():
        return {}
    return {
        name: chosen(was_applied, parsed[name], now.parsed)
        for name, now in look_up(connection, lookups, parsed, each).items()
    }


def noted(records: pl.DataFrame, applied: pl.DataFrame, request_type: RequestType) -> pl.DataFrame:
    """With what the lookups gave for the applied ones, by which retries and undos later know their keys."""
    values = {field.name: pl.col(field.name) for field in request_type.fields if field.lookup}
    for child in (child for child in request_type.children if child.looked_up_fields):
        found = {one.name: pl.col(qualified(child.name, one.name)) for one in child.looked_up_fields}
        rows = children.exploded(applied, child.name).select(OWNER, LINE, found=json_text.object_of(found))
        values[child.name] = pl.lit(children.packed(rows, applied.height))
    kept = applied.select(RECORD_NO, json_text.object_of(values).alias(LOOKED_UP))
    return records.join(kept, RECORD_NO, how="left", maintain_order="left")
