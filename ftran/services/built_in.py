"""The services `insert`, `update`, `upsert` and `delete`, as SQL. `t` is the table and `r` the records."""

from collections.abc import Iterator

from ftran.config.request_type import RequestType
from ftran.errors import RecordCode
from ftran.records.columns import CLEARED
from ftran.services import staging, steps
from ftran.services.target import Target
from ftran.store.catalog import Column
from ftran.store.frames import quote_name, quote_text


class TableSql:
    """The SQL that the four have in common."""

    def __init__(self, target: Target, request_type: RequestType, refusals: steps.Refusals) -> None:
        self.target = target
        self._type = request_type
        self.table = f"{target.table.sql} AS t"
        self.each = target.service.each
        self.records = self.taken(few=not target.looks_up or target.match_is_indexed)
        self.match = " AND ".join(f"t.{quote_name(c.name)} = {self.value(c)}" for c in target.match)
        self.exists = f"EXISTS (SELECT FROM {self.table} WHERE {self.match})"
        self._refusals = refusals

    def taken(self, *, few: bool) -> str:
        return steps.current(self._type, self.each, self.target.service.when, few=few)

    def value(self, column: Column) -> str:
        name = self.target.fields[column]
        value = f"r.{staging.column(name)}"
        if self._type.field(name).type == "text" and any(one.misreports for one in column.scalars):
            return f"{steps.READ_VALUE}({value}, NULL::{column.type_sql})"
        return f"{value}::{column.type_sql}"

    def new_value(self, column: Column) -> str:
        """What an update puts in a column."""
        name = self.target.fields[column]
        field, old = self._type.field(name), f"t.{quote_name(column.name)}"
        if name in self._type.absent_names:
            return f"coalesce({self.value(column)}, {old})" if field.expr or self._type.transform else old
        if self.target.service.blank == "clear" or field.required:
            return self.value(column)
        cleared = f'strpos(r."{CLEARED}", {quote_text(f",{name},")}) > 0'
        return f"coalesce({self.value(column)}, CASE WHEN {cleared} THEN NULL ELSE {old} END)"

    def differs(self) -> str:
        """Whether an update would change the row. A type's own equality may be missing, or ignore case."""
        tests = []
        for column in self.target.updated:
            as_text = '::text COLLATE "C"' if column.compares_loosely else ""
            tests.append(
                f"t.{quote_name(column.name)}{as_text} IS DISTINCT FROM {self.new_value(column)}{as_text}"
            )
        differs = f"({' OR '.join(tests) or 'false'})"
        if stamp := self.target.stamp:
            return f"({differs} AND (t.{quote_name(stamp.name)} >= {self.value(stamp)}) IS NOT TRUE)"
        return differs

    def insert(self, where: str, order: str, on_conflict: str = "") -> str:
        columns = ", ".join(quote_name(column.name) for column in self.target.fields)
        values = ", ".join(map(self.value, self.target.fields))
        order += ", r.child_no" * bool(self.each)
        return (
            f"INSERT INTO {self.target.table.sql} ({columns})"
            f" SELECT {values} FROM {self.records} WHERE {where} ORDER BY {order} {on_conflict};"
            f"\nGET DIAGNOSTICS ftran_count = ROW_COUNT; {steps.add(steps.INSERTED, 'ftran_count')}"
        )

    def insert_missing(self) -> str:
        # The sort also finishes every look-up before the first row is added.
        return self.insert(f"NOT {self.exists}", "r.record_no")

    def count_taken(self) -> str:
        return f"SELECT count(*) INTO ftran_taken FROM {self.records};"

    def refuse_unmatched(self) -> str:
        names = self.target.match_fields
        shown = [f"r.{staging.column(name)}" for name in names if self._type.field(name).may_be_quoted]
        value = f"concat_ws(', ', {', '.join(shown)})" if shown else "NULL"
        message = f"matches no row of {self.target.table.name}"
        cause = steps.cause(self.each, names[0], RecordCode.NO_MATCH, message, value)
        return self._refusals.where(f"{self.records} WHERE NOT {self.exists}", self.target.number, cause)

    def refuse_cut(self) -> Iterator[str]:
        """Only the database can tell whether an interval has units that its column lacks."""
        for column in self.target.written:
            if any(one.drops_small_units for one in column.scalars):
                name, value = self.target.fields[column], self.value(column)
                message = f"is too precise for {self.target.table.name}.{column.name} ({column.shown_type})"
                source = f"{self.records} WHERE {value} <> {value}::{column.shown_type}"
                cause = steps.cause(self.each, name, RecordCode.DOES_NOT_FIT, message)
                yield self._refusals.where(source, self.target.number, cause, of_other_rows=False)

    def refuse_unfit(self) -> str:
        return self._refusals.of_unfit(self.records, self.target.number, self.each)


def insert_result(sql: TableSql) -> str:
    return f"CASE WHEN {sql.exists} THEN 'left' ELSE 'inserted' END" if sql.target.looks_up else "'inserted'"


def insert_statements(sql: TableSql) -> list[str]:
    if not sql.target.looks_up:
        return [sql.insert("true", 'r."#position"')]
    return [sql.count_taken(), sql.insert_missing(), steps.add(steps.LEFT, "ftran_taken - ftran_count")]


def update_result(sql: TableSql) -> str:
    changes = f"EXISTS (SELECT FROM {sql.table} WHERE {sql.match} AND {sql.differs()})"
    return f"CASE WHEN {changes} THEN 'changed' WHEN {sql.exists} THEN 'left' ELSE 'inserted' END"


def update_statements(sql: TableSql) -> list[str]:
    """For `upsert` too. A row that would stay as it is is not written."""
    target = sql.target
    if target.inserts:
        unmatched = f"{sql.insert_missing()}\nftran_taken := ftran_taken - ftran_count;"
    else:
        unmatched = f"{sql.refuse_unmatched()}\nftran_taken := ftran_taken - cardinality(ftran_found);"
    return [
        sql.count_taken(),
        _update(sql) if target.updated else "",
        # Where as many rows changed as there are records, each record had its row.
        f"IF ftran_taken > 0 THEN {unmatched} END IF;" if target.match_indexes else unmatched,
        steps.add(steps.LEFT, "greatest(ftran_taken, 0)"),
    ]


def _update(sql: TableSql) -> str:
    target = sql.target
    changes = ", ".join(f"{quote_name(column.name)} = {sql.new_value(column)}" for column in target.updated)
    update = f"UPDATE {sql.table} SET {changes} FROM {sql.records} WHERE {sql.match} AND {sql.differs()}"
    count = f"GET DIAGNOSTICS ftran_count = ROW_COUNT; {steps.add(steps.CHANGED, 'ftran_count')}"
    if target.match_indexes and target.table.shows_places and not sql.each:
        update = steps.SQL["update_by_place"].format(
            update=update, number=target.number, table=sql.table, records=sql.records, match=sql.match
        )
    return f"{update};\n{count}\nftran_taken := ftran_taken - ftran_count;"


def delete_result(sql: TableSql) -> str:
    return "'deleted'"


def delete_statements(sql: TableSql) -> list[str]:
    return [
        sql.refuse_unmatched(),
        f"DELETE FROM {sql.table} USING {sql.records} WHERE {sql.match};",
        f"GET DIAGNOSTICS ftran_count = ROW_COUNT; {steps.add(steps.DELETED, 'ftran_count')}",
    ]
