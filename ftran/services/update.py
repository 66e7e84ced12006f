"""The services `update` and `upsert`. A row that would stay as it is is not written."""

from ftran.services import steps
from ftran.services.table_sql import TableSql
from ftran.store.frames import quote_name


def update_result(sql: TableSql) -> str:
    changes = f"EXISTS (SELECT FROM {sql.table} WHERE {sql.match} AND {sql.differs()})"
    return f"CASE WHEN {changes} THEN 'changed' WHEN {sql.exists} THEN 'left' ELSE 'inserted' END"


def update_statements(sql: TableSql) -> list[str]:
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
    if target.match_indexes and target.table.shows_places:
        update = steps.SQL["update_by_place"].format(
            update=update, number=target.number, table=sql.table, records=sql.records, match=sql.match
        )
    return f"{update};\n{count}\nftran_taken := ftran_taken - ftran_count;"
