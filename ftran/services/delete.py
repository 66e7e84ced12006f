"""The service `delete`."""

from ftran.services import steps
from ftran.services.table_sql import TableSql


def delete_result(sql: TableSql) -> str:
    return "'deleted'"


def delete_statements(sql: TableSql) -> list[str]:
    return [
        sql.refuse_unmatched(),
        f"DELETE FROM {sql.table} USING {sql.records} WHERE {sql.match};",
        f"GET DIAGNOSTICS ftran_count = ROW_COUNT; {steps.add(steps.DELETED, 'ftran_count')}",
    ]
