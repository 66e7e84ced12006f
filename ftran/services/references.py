"""A field's `references`: its value must be in a column of a table."""

from dataclasses import dataclass

import polars as pl

from ftran.config.field import Field
from ftran.services.staging import SQL_TYPES
from ftran.store import catalog
from ftran.store.catalog import Column, Table
from ftran.store.database import Connection
from ftran.store.frames import quote_name

_UUID = "^[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}$"


@dataclass(frozen=True)
class Reference:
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
        """SQL for whether a value of the field's type is missing. It cannot fail on a bad value."""
        column = f"known.{quote_name(self.column.name)}"
        if self.column.type == "citext":
            value = f"{value}::{self.column.type_sql}"
        elif self.column.type == "uuid":
            value = f"CASE WHEN {value} ~* '{_UUID}' THEN {value}::uuid END"
        elif self.column.capacity.type is None or self.field.type == "text" != self.column.capacity.type:
            column, value = f"{column}::text", f"{value}::text"
        elif self.column.capacity.type == "text":
            value = f"{value}::text::{self.column.type_sql}"
        return f"NOT EXISTS (SELECT FROM {self.table.sql} AS known WHERE {column} = {value})"

    def unknown(self, connection: Connection, values: pl.Series) -> pl.Series:
        missing = self.is_unknown(f"given::{SQL_TYPES[self.field.type]}").replace("%", "%%")
        query = f"SELECT given FROM unnest(%b::text[]) AS given WHERE {missing}"
        rows = connection.execute(query, [values.to_list()], prepare=False)
        return pl.Series([value for (value,) in rows], dtype=pl.String)
