"""The service `insert`."""

from ftran.services import steps
from ftran.services.table_sql import TableSql


def insert_result(sql: TableSql) -> str:
    return f"CASE WHEN {sql.exists} THEN 'left' ELSE 'inserted' END" if sql.target.looks_up else "'inserted'"


def insert_statements(sql: TableSql) -> list[str]:
    if not sql.target.looks_up:
        return [sql.insert("true", 'r."#position"')]
    return [sql.count_taken(), sql.insert_missing(), steps.add(steps.LEFT, "ftran_taken - ftran_count")]
