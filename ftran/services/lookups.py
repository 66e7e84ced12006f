"""A field's `lookup`: its value comes from the one row of a table that the record matches."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field, FileFormat, Service, mentions
from ftran.errors import Code, FtranError
from ftran.records.validation import LookedUp
from ftran.records.values import Parsed, configured, parse, plain
from ftran.services.staging import Reference
from ftran.services.target import Target
from ftran.store import catalog
from ftran.store.catalog import BaseTable, Column, Table
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_PLACE, _ROWS, _TAKEN = "#place", "#rows", "#taken"
_AS_POSTGRESQL_WRITES = FileFormat(decimal_mark=".")
_DO_IT_IN_SQL = "Take the lookup out, and join the table in a `sql` service."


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
        for field in request_type.fields:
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
    connection: Connection, lookups: Iterable[LookupTable], parsed: Mapping[str, Parsed]
) -> dict[str, LookedUp]:
    values, found = {name: one.value for name, one in parsed.items()}, {}
    for lookup in lookups:
        found[lookup.field.name] = one = lookup.find(connection, values)
        values[lookup.field.name] = one.parsed.value
    return found


def require_unchanged(
    connection: Connection, lookup: LookupTable, request_type: RequestType, targets: Mapping[int, Target]
) -> None:
    """Values are looked up ahead of a unit, so a record would miss what those just before it had written."""
    for number, service in enumerate(request_type.services, 1):
        text = request_type.source.files.get(service.file, "").lower()
        declared = {catalog.table(connection, name).name for name in service.writes or ()}
        for _, table, names in lookup.sources:
            for hint in _dangers(service, targets.get(number), text, declared, table, names):
                raise FtranError(
                    Code.SETUP_FAULT,
                    f"Service {number} ({service.label}) may change the rows of {table} in which "
                    f"{lookup.field.name} is looked up, so a record could miss what an earlier one wrote.",
                    hint,
                )


@contextmanager
def keeping_rows(connection: Connection, lookups: list[LookupTable]) -> Iterator[None]:
    """Raises, in the transaction, for what no plan can see: the work of a trigger or a called function."""
    tables = {table.oid: table.name for lookup in lookups for table in lookup.sources}
    before = catalog.rows_added_or_removed(connection, tables) if tables else {}
    yield
    for oid, rows in catalog.rows_added_or_removed(connection, tables).items() if tables else ():
        if rows != before[oid]:
            raise FtranError(
                Code.SETUP_FAULT,
                f"A trigger, a cascade or a script adds or removes rows of {tables[oid]}, which a lookup "
                "reads, so a record could miss what an earlier one wrote.",
                _DO_IT_IN_SQL,
            )


def _dangers(
    service: Service, target: Target | None, text: str, declared: set[str], table: str, columns: set[str]
) -> Iterator[str]:
    """A hint for each way in which the service may add or remove the table's rows, or change the columns."""
    bare = table.rpartition(".")[2].strip('"').lower()
    if table in declared or any(_assigns(text, bare, column.lower()) for column in columns):
        yield _DO_IT_IN_SQL
    if target and target.table.name == table:
        if service.kind != "update" or any(column.name in columns for column in target.updated):
            yield _DO_IT_IN_SQL
    elif service.writes is None and (service.kind == "python" or mentions(text, bare)):
        yield (
            "If it does not, list the tables to which it adds rows, or from which it removes them: "
            f'writes = ["table"], or writes = []. Otherwise: {_DO_IT_IN_SQL}'
        )


def _assigns(script: str, table: str, column: str) -> bool:
    """`writes` says nothing of a script's updates."""
    statement = rf'\b(?:update|into)\s+(?:only\s+)?(?:\S+\.)?"?{re.escape(table)}\b[^;]*?'
    assignment = rf'(?:\bset\b|,)[\s(]*"?{re.escape(column)}\b"?(?:[\w\s,"]*\))?\s*=(?!>)'
    return bool(re.search(statement + assignment, script))
