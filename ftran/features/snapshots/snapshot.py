"""Full snapshots: finds the rows that a file lacks before it is applied, and ends just those afterwards."""

import json
from typing import Literal

import polars as pl
import psycopg
from msgspec import Struct

from ftran.engine.work import Work
from ftran.errors import Code, FtranError, RecordCode
from ftran.outbox.publishing import publish
from ftran.records.columns import LINE, RECORD_NO
from ftran.reports import stored
from ftran.services import refusal
from ftran.services.target import SnapshotTarget
from ftran.store import details, files, frames, queries
from ftran.store.database import Connection
from ftran.store.files import File, Tally
from ftran.store.frames import quote_text

_SQL = queries.load(__package__, "snapshot.sql")


class Missing(Struct, frozen=True):
    """The rows that a full snapshot lacks."""

    table: str
    action: Literal["delete", "end"]
    rows: int
    of_rows: int
    unusable: str | None = None
    """Why the file cannot tell which rows are missing. It then ends nobody."""


def is_whole(work: Work) -> bool:
    """Whether it is one of the sender's regular files, rather than records that mend or add to one."""
    return work.file.kind == "regular" and work.file.feed != files.POSTS_FEED


def require_none_stopped(work: Work) -> None:
    """A stopped snapshot has found its missing rows, and would end them whatever was written since."""
    file = work.file
    if not work.request_type.snapshot or file.status != "PENDING" or file.processed or file.corrects_file_id:
        return
    if stopped := stopped_beside(work.engine.connection, file.request_type, file.file_id):
        raise FtranError(
            Code.FEED_BLOCKED,
            f"{file} waits for the snapshot {stopped}, which is still PENDING.",
            f"Run its feed again to finish that one, or give it up with `ftran cancel {stopped.file_id}`.",
        )


def stopped_beside(connection: Connection, request_type: str, file_id: int = 0) -> File | None:
    """A snapshot of the type, other than that file, which is partly applied."""
    return next(
        iter(files.where(connection, _SQL["stopped"], request_type=request_type, file_id=file_id)), None
    )


def find_missing(work: Work) -> Missing | None:
    """Call it in a transaction, before anything is applied. None where the file is no snapshot."""
    connection, file, target = work.engine.connection, work.file, work.plan.snapshot
    if target is None or file.status == "ERROR" or not is_whole(work):
        return None
    if not connection.execute(_SQL["begin"], {"file_id": file.file_id}).rowcount:
        return None
    names = [f"k{number}" for number in range(len(target.key))]
    typed = ", ".join(f"{name} {column.type_sql}" for name, column in zip(names, target.key, strict=True))
    connection.execute(f"CREATE TEMP TABLE ftran_present ({typed})")
    unusable = _load_keys(work, target, names) if file.total else "It has no records."
    connection.execute("ANALYZE pg_temp.ftran_present")
    query = _SQL["find"].format(
        key=", ".join(f"{column} AS {name}" for name, column in zip(names, target.key_sql, strict=True)),
        table=target.table.sql,
        texts=", ".join(f'{name}::text COLLATE "C"' for name in names),
        is_usable=unusable is None,
        has_key=f"num_nulls({', '.join(names)}) = 0",
        same_key=" AND ".join(f"p.{name} = part.{name}" for name in names),
        **_common(work, target),
    )
    rows, of_rows = connection.execute(query).fetchall()[0]
    connection.execute("DROP TABLE pg_temp.ftran_present")
    return Missing(target.table.name, "end" if target.ending else "delete", rows, of_rows, unusable)


def _load_keys(work: Work, target: SnapshotTarget, names: list[str]) -> str | None:
    """Returns why the keys cannot be trusted, if they cannot."""
    connection, fields = work.engine.connection, list(target.key.values())
    spoils_key = pl.col("field").is_in(fields) & (pl.col("code") != RecordCode.UNKNOWN_REFERENCE.value)
    for records in stored.everywhere(connection, work.file, details.STATUSES):
        spoiled = work.check(connection, records).failed.filter(pl.col("field").is_null() | spoils_key)
        parsed = work.validator.transform.values(records, fields)
        keys = records.select(RECORD_NO, LINE).with_columns(
            parsed[field].value.alias(name) for name, field in zip(names, fields, strict=True)
        )
        is_blank = pl.any_horizontal(pl.col(names).is_null())
        if (bad := keys.filter(is_blank | pl.col(RECORD_NO).is_in(spoiled[RECORD_NO].implode()))).height:
            return f"The key on line {bad[LINE][0]} cannot be read."
        try:
            with connection.transaction():
                frames.copy_into(connection, "pg_temp.ftran_present", keys.select(names))
        except psycopg.Error as error:
            if not refusal.may_blame_a_value(error):
                raise
            return f"One of its keys is not of the type that {target.table.name} has."
    return None


def is_due(connection: Connection, file: File) -> bool:
    return bool(connection.execute(_SQL["is_due"], {"file_id": file.file_id}).rowcount)


def end_missing(work: Work) -> None:
    """The step after the last unit, if it has yet to run. Call it in a transaction."""
    connection, file_id, target = work.engine.connection, work.file.file_id, work.plan.snapshot
    if target is None or not is_due(connection, work.file):
        return
    table = target.table.sql
    statement = _SQL["end"].format(
        change=f"UPDATE {table} SET {target.ending} FROM" if target.ending else f"DELETE FROM {table} USING",
        key=", ".join(target.key_sql),
        typed=", ".join(f"m.key[{place}]::{column.type_sql}" for place, column in enumerate(target.key, 1)),
        **_common(work, target),
    )
    # No record is behind these writes.
    connection.execute(f"SET LOCAL ftran.file_id = {file_id}; SET LOCAL ftran.record_ties = ''")
    try:
        rows = refusal.execute_unlogged(connection, statement, confidential=work.file.confidential)
        refusal.execute_unlogged(
            connection, "SET CONSTRAINTS ALL IMMEDIATE", confidential=work.file.confidential
        )
    except psycopg.Error as error:
        if not refusal.blames_a_record(error):
            raise
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database refuses to end the rows of {target.table.name} that {work.file.file_name} lacks "
            f"({error.diag.constraint_name or f'SQLSTATE {error.sqlstate}'}).",
            "Remove what depends on them and run again, or cancel the file. `end_column` keeps such rows.",
        ) from None
    connection.execute(_SQL["done"], {"file_id": file_id, "rows": rows})
    files.count(connection, file_id, {}, Tally(changed=rows) if target.ending else Tally(deleted=rows))
    publish(connection, work.engine.home, work.file)


def _common(work: Work, target: SnapshotTarget) -> dict[str, object]:
    values = quote_text(json.dumps(work.file.constants))
    return {
        "file": f"(SELECT {values}::jsonb AS file_values) AS ftran_file",
        "file_id": work.file.file_id,
        "is_in_part": target.is_in_part,
    }
