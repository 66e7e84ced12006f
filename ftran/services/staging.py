"""The temporary table from which services read a unit's records, and the look-up of `references`."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field, FieldType, unqualified
from ftran.records.columns import CLEARED, POSITION, RECORD_NO, unfit
from ftran.store import catalog, frames, queries
from ftran.store.catalog import Column, Table
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_SQL = queries.load(__package__, "staging.sql")

TABLE = "pg_temp.ftran_staged"
_SQL_TYPES: dict[FieldType, str] = {
    "text": "text",
    "integer": "bigint",
    "decimal": "numeric",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "boolean": "boolean",
}

_FEW_RECORDS = 16
_KEPT_SECONDS = 60  # Nothing vacuums a temporary table.
_UUID = "^[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}$"


def column(field: str) -> str:
    """In lower case, so that SQL can name a field without quotes."""
    return quote_name(unqualified(field).lower())


def definitions(fields: Iterable[Field], zoned: Collection[str]) -> list[str]:
    return [f"{column(f.name)} {'timestamptz' if f.name in zoned else _SQL_TYPES[f.type]}" for f in fields]


def condition(when: str) -> str:
    """A service's `when`. Under CASE, the planner expects half the rows rather than one."""
    return f"CASE WHEN (\n{when}\n) THEN true ELSE false END"


def create(connection: Connection, request_type: RequestType, zoned: Collection[str]) -> None:
    services = dict(enumerate(request_type.services, 1))
    columns = definitions(request_type.fields, zoned)
    extras = [CLEARED, *(unfit(number) for number, service in services.items() if service.when)]
    cases = "".join(
        f" WHEN {number} THEN {condition(service.when)}"
        for number, service in services.items()
        if service.kind == "sql" and service.when
    )
    statement = _SQL["create"].format(
        columns=", ".join([*columns, *(f"{quote_name(name)} text" for name in extras)]),
        fields=", ".join(column(field.name) for field in request_type.fields),
        when=cases and f"AND CASE (SELECT pg_temp.ftran_setting('ftran.service')){cases} ELSE true END",
    )
    connection.execute(statement)
    if any(service.kind == "sql" and service.handles_order for service in services.values()):
        names = [*(column(field.name) for field in request_type.fields), *map(quote_name, extras)]
        connection.execute(_SQL["narrowing"].format(columns=", ".join(f"s.{name}" for name in names)))


def keep_or_make(connection: Connection, definition: object, make: Callable[[], None]) -> None:
    """Call `make`, unless the session still has what it made from the same definition for an earlier file.

    The mark is rolled back with the objects, and `create` removes it.
    """
    period = time.monotonic() // _KEPT_SECONDS
    mark = hashlib.sha256(ascii((definition, period)).encode()).hexdigest()
    if connection.execute("SELECT current_setting('ftran.staged_for', true)").fetchone() != (mark,):
        make()
        connection.execute(f"SET ftran.staged_for = '{mark}'", prepare=False)


def load(connection: Connection, records: pl.DataFrame, *, analyze: bool) -> None:
    own = records.drop(name for name, dtype in records.schema.items() if dtype.is_nested())
    fill(connection, TABLE, own.rename({RECORD_NO: "record_no"}).rename(str.lower), analyze=analyze)


def fill(connection: Connection, table: str, rows: pl.DataFrame, *, analyze: bool) -> None:
    connection.execute(_SQL["clear" if rows.height > _FEW_RECORDS else "clear_few"].format(table=table))
    frames.copy_into(connection, table, rows)
    if analyze:
        connection.execute(_SQL["analyze"].format(table=table))


def load_plainly(connection: Connection, records: pl.DataFrame) -> None:
    """Make `records` a table of just these columns, with no index to keep up, until the caller rolls back."""
    records = records.rename({RECORD_NO: "record_no"}).rename(str.lower)
    connection.execute(_SQL["plain_records"].format(columns=", ".join(map(quote_name, records.columns))))
    frames.copy_into(connection, "pg_temp.ftran_records", records)


def remove(connection: Connection, records: pl.DataFrame) -> None:
    if records.height:
        connection.execute(_SQL["remove"], {"positions": records[POSITION].to_list()})


def taken_by(connection: Connection, records: pl.DataFrame, when: str | None) -> pl.DataFrame:
    """Those of the records for which a service's `when` holds."""
    if when is None or records.is_empty():
        return records
    bounds = f"{records[POSITION][0]} AND {records[POSITION][-1]}"
    query = f'SELECT "{POSITION}" FROM {TABLE} WHERE "{POSITION}" BETWEEN {bounds} AND {condition(when)}'
    taken = frames.fetch(connection, query, None, {POSITION: pl.Int32})
    return records.join(taken, POSITION, how="semi", maintain_order="left")


def take_failures(connection: Connection) -> pl.DataFrame:
    texts = ("field", "code", "message", "value", "detail", "state", "constraint", "column")
    schema = {RECORD_NO: pl.Int64, "service": pl.Int64, **dict.fromkeys(texts, pl.String)}
    return frames.fetch(connection, _SQL["take_failures"], None, schema)


@dataclass(frozen=True)
class Reference:
    """A field whose values are sought in a column of a table, by `references` or by a lookup."""

    field: Field
    table: Table
    column: Column

    @classmethod
    def of(cls, connection: Connection, field: Field) -> "Reference":
        table_name, _, column_name = str(field.references).rpartition(".")
        table = catalog.table(connection, table_name)
        table.require("SELECT")
        return cls(field, table, table.column(column_name))

    def is_unknown(self, value: str) -> str:
        return f"NOT EXISTS (SELECT FROM {self.table.sql} AS known WHERE {self.equals(value)})"

    def typed(self, text: str) -> str:
        return f"{text}::{_SQL_TYPES[self.field.type]}"

    def equals(self, value: str) -> str:
        """SQL for whether the row `known` has a value of the field's type. It cannot fail on a bad value."""
        column = f"known.{quote_name(self.column.name)}"
        if self.column.type == "citext":
            value = f"{value}::{self.column.type_sql}"
        elif self.column.type == "uuid":
            value = f"CASE WHEN {value} ~* '{_UUID}' THEN {value}::uuid END"
        elif self.column.capacity.type is None or self.field.type == "text" != self.column.capacity.type:
            column, value = f"{column}::text", f"{value}::text"
        elif self.column.capacity.type == "text":
            value = f"{value}::text::{self.column.type_sql}"
        return f"{column} = {value}"

    def values(self, connection: Connection, most: int) -> list[str]:
        """All that it allows, in order. None where there are more than `most`."""
        query = f"SELECT {quote_name(self.column.name)}::text FROM {self.table.sql} LIMIT {most + 1}"
        found = [value for (value,) in connection.execute(query, prepare=False)]
        return sorted({*found} - {None}) if len(found) <= most else []

    def unknown(self, connection: Connection, values: pl.Series) -> pl.Series:
        missing = self.is_unknown(self.typed("given")).replace("%", "%%")
        query = f"SELECT given FROM unnest(%b::text[]) AS given WHERE {missing}"
        # In the order of an index, each look-up finds the pages of the last one at hand.
        rows = connection.execute(query, [values.sort().to_list()], prepare=False)
        return pl.Series([value for (value,) in rows], dtype=pl.String)
