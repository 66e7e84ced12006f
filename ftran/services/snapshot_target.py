"""A request type's [snapshot], bound to its table."""

from dataclasses import dataclass

from ftran.config.guards import Snapshot
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.services.target import Target
from ftran.store.catalog import Column, Table
from ftran.store.frames import quote_name, quote_text


@dataclass(frozen=True)
class SnapshotTarget:
    table: Table
    key: dict[Column, str]
    """The columns that identify a row, and their fields."""
    is_in_part: str
    """SQL for the rows that the file stands for, and that have not ended."""
    ending: str | None
    """The SQL assignment that ends a row. Without one, rows are deleted."""

    @property
    def key_sql(self) -> list[str]:
        return [quote_name(column.name) for column in self.key]

    @classmethod
    def bind(
        cls, spec: Snapshot, table: Table, request_type: RequestType, targets: list[Target]
    ) -> "SnapshotTarget":
        table.require("SELECT", "UPDATE" if spec.end_column else "DELETE")
        writers = [target for target in targets if target.table.name == table.name]
        fields = {column: field.name for field in request_type.fields if (column := table.find(field.name))}
        fields |= {column: name for target in writers for column, name in target.fields.items()}
        fields |= {table.column(column): name for column, name in spec.columns.items()}
        matches = [
            tuple(map(table.column, spec.match)),
            *(target.match for target in writers),
            *(tuple(map(table.column, index.columns)) for index in table.indexes if index.primary),
        ]
        match = next(filter(None, matches), ())
        if not match or not all(column in fields for column in match):
            raise FtranError(
                Code.SETUP_FAULT,
                f"[snapshot] cannot tell which row of {table.name} a record stands for.",
                'Give it match = ["column"], and columns = { column = "field" } where the names differ.',
            )
        part, ending = f"(\n{spec.where or 'true'}\n)", None
        if spec.end_column:
            name = quote_name(table.column(spec.end_column).name)
            if spec.end_value is None:
                part, ending = f"{part} AND {name} IS NULL", f"{name} = now()"
            else:
                value = quote_text(str(spec.end_value))
                part, ending = f"{part} AND {name} IS DISTINCT FROM {value}", f"{name} = {value}"
        return cls(table, {column: fields[column] for column in match}, part, ending)
