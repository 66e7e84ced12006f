"""A built-in service or a snapshot, bound to its table: which field goes to which column."""

from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Service, Snapshot
from ftran.errors import Code, FtranError
from ftran.store.catalog import Column, Index, Table
from ftran.store.frames import quote_name, quote_text

_RIGHTS = {
    "insert": ("INSERT",),
    "update": ("SELECT", "UPDATE"),
    "upsert": ("SELECT", "UPDATE", "INSERT"),
    "delete": ("SELECT", "DELETE"),
}


class Target(Struct, frozen=True):
    number: int
    service: Service
    table: Table
    fields: dict[Column, str]
    match: tuple[Column, ...]
    """The columns that identify a record's row. A plain insert may have none."""

    @property
    def inserts(self) -> bool:
        return self.service.kind in ("insert", "upsert")

    @property
    def looks_up(self) -> bool:
        """Whether what it does depends on the rows that are there."""
        return self.service.kind != "insert" or self.service.on_existing == "skip"

    @property
    def updated(self) -> list[Column]:
        if self.service.kind not in ("update", "upsert"):
            return []
        return [column for column in self.fields if column not in self.match]

    @property
    def stamp(self) -> Column | None:
        """The column in which a row must be older than its record to be changed."""
        return self.table.column(self.service.only_if_newer) if self.service.only_if_newer else None

    @property
    def written(self) -> list[Column]:
        return list(self.fields) if self.inserts else self.updated

    @property
    def match_fields(self) -> tuple[str, ...]:
        return tuple(self.fields[column] for column in self.match)

    @property
    def match_indexes(self) -> list[Index]:
        """Those that keep a record from matching more than one row."""
        names = {column.name for column in self.match}
        return [one for one in self.table.indexes if one.unique and one.plain and {*one.columns} <= names]

    @property
    def match_is_indexed(self) -> bool:
        names = {column.name for column in self.match}
        return any(index.columns and index.columns[0] in names for index in self.table.indexes)

    def fields_of(self, column_names: tuple[str, ...]) -> list[str]:
        by_name = {column.name: field for column, field in self.fields.items()}
        return [by_name[name] for name in column_names if name in by_name]


def bind(number: int, service: Service, table: Table, request_type: RequestType) -> Target:
    def fault(problem: str, hint: str) -> FtranError:
        return FtranError(Code.SETUP_FAULT, f"Service {number} ({service.label}) {problem}.", hint)

    table.require(*_RIGHTS[service.kind])
    if service.each and service.each not in request_type.value_names:
        raise fault(
            f"is for each of {service.each}, which the file's version of its request type did not read",
            "Cancel the file, and send it again.",
        )
    seen = request_type.names_for(service.each)
    agreeing = {column: field for name, field in seen.items() if (column := table.find(name))}
    fields = {table.column(at): seen.get(name, name) for at, name in service.columns.items()} or agreeing
    if not fields:
        raise fault("has no column that is named like a field", 'Map them: columns = { column = "field" }.')
    match = tuple(map(table.column, service.match)) or _identity(table, agreeing | fields, fields)
    for column in match:
        if column not in fields | agreeing:
            raise fault(f"matches on {column.name}, which no field gives", "Add it to the service's columns.")
        fields.setdefault(column, agreeing.get(column, ""))
    if service.kind == "delete":
        fields = {column: fields[column] for column in match}
    target = Target(number, service, table, fields, match)

    if target.looks_up and not match:
        raise fault("cannot tell which row a record is for", 'Add match = ["column"], or a primary key.')
    if service.kind == "update" and not target.updated:
        raise fault(
            "has no column to change", "Name fields like the table's columns, or map them in columns."
        )
    if target.stamp and target.stamp not in target.updated:
        raise fault(
            f'has only_if_newer = "{target.stamp.name}", but does not change that column',
            "Name a column that a field gives, and that is no part of the match.",
        )
    if (
        target.stamp
        and target.stamp.capacity.type in (None, "text")
        and request_type.field(fields[target.stamp]).type != "text"
    ):
        raise fault(
            f"would compare {target.stamp.name} as text, where 10 comes before 9",
            "For only_if_newer, give the column the type of its field.",
        )
    for column in target.written:
        if column.generated:
            raise fault(
                f"would write {column.name}, which the database generates", "Leave it out with columns."
            )
    if service.kind == "insert" and not table.has_triggers:
        for column in table.columns:
            if column.not_null and not column.has_default and column not in fields:
                raise fault(
                    f"has no field for {column.name}, which is NOT NULL", "Add a field, or a default."
                )
    return target


def _identity(table: Table, available: dict[Column, str], mapped: dict[Column, str]) -> tuple[Column, ...]:
    """The primary key, or else a unique index, that the fields give in full."""
    for given in (mapped, available):
        for index in table.indexes:
            columns = tuple(map(table.column, index.columns))
            if (index.primary or (index.unique and index.plain)) and all(
                column in given for column in columns
            ):
                return columns
    return ()


class SnapshotTarget(Struct, frozen=True):
    """A request type's [snapshot], bound to its table."""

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
        writers = [one for one in targets if one.table.name == table.name and not one.service.each]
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
        for name in (fields[column] for column in match if request_type.field(fields[column]).lookup):
            raise FtranError(
                Code.SETUP_FAULT,
                f"[snapshot] matches on {name}, which is looked up: a row that is not found would be ended.",
                'Give it match = ["column"], for a column that the file gives.',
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
