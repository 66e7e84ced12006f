"""The table file_request_detail: a row for each record that has left its unit."""

from collections.abc import Collection, Iterable
from operator import itemgetter
from typing import get_args

import polars as pl

from ftran.statuses import RecordStatus
from ftran.store import frames, queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "details.sql")
_LAST_NUMBER = 2**31 - 1
_STRETCH = 64
_ALWAYS = ["record_no", "line", "status", "retry_count", "request"]

STATUSES: tuple[str, ...] = get_args(RecordStatus)
WAITING = ("PENDING", "INPROGRESS", "RETRY")
FAILED = ("ERROR", "RETRYLIMITEXCEED")
SKIPPED = ("SKIPPED", "IGNORE")

IS_OUTSTANDING = pl.col("corrected_by").is_null() & pl.col("ignored_by").is_null()
"""Of a record that failed or is IGNORE: nothing has replaced it, and no person has given it up."""

COLUMNS = _SQL["columns"]
ROW_SCHEMA = {
    "record_no": pl.Int64,
    "line": pl.Int64,
    "status": pl.String,
    "retry_count": pl.Int32,
    "corrected_by": pl.Int64,
    **dict.fromkeys(
        ("ignored_by", "error_field", "error_message", "errors", "request", "as_written", "looked_up"),
        pl.String,
    ),
}


def add(connection: Connection, rows: pl.DataFrame) -> None:
    frames.copy_into(connection, "ftran.file_request_detail", _highest_first(rows))


def add_audit(connection: Connection, rows: pl.DataFrame) -> None:
    frames.copy_into(connection, "ftran.file_request_audit", _highest_first(rows))


def _highest_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Each stretch starts with its last row. In reused pages, every higher number rewrites an index entry."""
    if rows.height < _STRETCH * _STRETCH:
        return rows
    place = pl.int_range(rows.height, dtype=pl.Int32, eager=True)
    place = (place - 1).scatter(starts := place[::_STRETCH], (starts + _STRETCH).clip(0, rows.height) - 1)
    return rows[place]


def read(
    connection: Connection,
    file_id: int,
    records: range,
    statuses: Collection[str],
    *,
    remove: bool = False,
    only: pl.Series | None = None,
    containing: str | None = None,
) -> pl.DataFrame:
    """Rows in ROW_SCHEMA, in no order: `only` those with these numbers, or `containing` a stored text."""
    source, parameters = _within(file_id, records, statuses)
    if only is not None and only.len() < len(records):
        source += f" AND {_SQL['only']}"
        parameters["only"] = "{" + only.cast(pl.String).str.join(",").item() + "}"
    if containing:
        source += f" AND {_SQL['containing']}"
        parameters["containing"] = containing
    # Each value is a Python object on its way, so those that every row has come as one.
    others = [name for name in ROW_SCHEMA if name not in _ALWAYS]
    columns = ", ".join([f"concat_ws(' ', {', '.join(_ALWAYS)})", *(f"{name}::text" for name in others)])
    query = f"DELETE {source} RETURNING {columns}" if remove else f"SELECT {columns} {source}"
    rows = connection.execute(query, parameters, prepare=False).fetchall()
    joined, *rest = (_texts(rows, place) for place in range(1 + len(others)))
    always = joined.str.splitn(" ", len(_ALWAYS)).struct.rename_fields(_ALWAYS).struct.unnest()
    found = always.hstack(list(map(pl.Series.alias, rest, others)))
    return found.select(pl.col(name).cast(kind) for name, kind in ROW_SCHEMA.items())


def _texts(rows: list[tuple[str | None, ...]], place: int) -> pl.Series:
    texts = list(map(itemgetter(place), rows))
    is_empty = texts.count(None) == len(texts)
    return pl.Series(dtype=pl.String).clear(len(texts)) if is_empty else pl.Series(texts, dtype=pl.String)


def read_errors(connection: Connection, file_id: int, records: range) -> pl.DataFrame:
    """The record_no, line and errors of those that failed, in order."""
    source, parameters = _within(file_id, records, FAILED)
    schema = {name: ROW_SCHEMA[name] for name in ("record_no", "line", "errors")}
    rows = frames.fetch(connection, f"SELECT record_no, line, errors::text {source}", parameters, schema)
    return rows.sort("record_no")


def _within(file_id: int, records: range, statuses: Collection[str]) -> tuple[str, dict[str, object]]:
    window = _SQL["window"].format(narrow="" if "PROCESSED" in statuses else "AND status <> 'PROCESSED'")
    parameters = {"file_id": file_id, "first": records.start, "last": records[-1], "statuses": list(statuses)}
    return f"FROM ftran.file_request_detail WHERE {window}", parameters


def mark(
    connection: Connection,
    file_id: int,
    change: tuple[str, str],
    audited_actor: str | None,
    records: list[int] | None,
    ignored_by: str | None,
) -> int:
    """Change records from one status to another, and return how many. Replaced ones stay as they are."""
    parameters = {
        "file_id": file_id,
        "from": change[0],
        "to": change[1],
        "actor": audited_actor,
        "records": records,
        "ignored_by": ignored_by,
    }
    return int(connection.execute(_SQL["mark"], parameters, prepare=False).fetchall()[0][0])


def note_retry(
    connection: Connection,
    file_id: int,
    status: str,
    records: list[int] | None,
    forced: Collection[str] | bool,
) -> None:
    """Call it before they are marked. `forced` may name the causes for which they are."""
    causes = [] if isinstance(forced, bool) else list(forced)
    parameters = {"file_id": file_id, "from": status, "records": records, "causes": causes}
    connection.execute(_SQL["note_retry"], parameters | {"forced": forced is True}, prepare=False)


def numbers(
    connection: Connection, file_id: int, statuses: Collection[str], near: pl.Series | None = None
) -> pl.Series:
    """Of the records with rows in one of the statuses, which PROCESSED is not among.

    With `near`, only from the lowest of those numbers to the highest.
    """
    first, last = (0, _LAST_NUMBER) if near is None else (near.min(), near.max())
    parameters = {"file_id": file_id, "statuses": list(statuses), "first": first, "last": last}
    ((listed,),) = connection.execute(_SQL["numbers"], parameters)
    return as_numbers(listed)


def as_numbers(listed: str | None) -> pl.Series:
    """From `string_agg`, which is many times quicker to fetch than as many rows."""
    if listed is None:
        return pl.Series(dtype=pl.Int64)
    return pl.Series([listed]).str.split(",").explode().cast(pl.Int64)


def lines_of(connection: Connection, file_id: int, records: Collection[int]) -> dict[int, int]:
    """By record number, for those that have rows."""
    parameters = {"file_id": file_id, "first": min(records), "last": max(records), "records": list(records)}
    return dict(connection.execute(_SQL["lines_of"], parameters, prepare=False).fetchall())


def has_untried(connection: Connection, file_id: int) -> bool:
    return bool(connection.execute(_SQL["has_untried"], {"file_id": file_id}).rowcount)


def lines_at(
    connection: Connection, places: Iterable[tuple[int | None, int | None]]
) -> dict[tuple[int, int], int]:
    """The line of each file and record, unless it was purged."""
    if not (known := {place for place in places if all(place)}):
        return {}
    summarize(connection)
    parameters = {"file_ids": [place[0] for place in known], "records": [place[1] for place in known]}
    rows = connection.execute(_SQL["lines_at"], parameters, prepare=False)
    return {(file_id, record_no): line for file_id, record_no, line in rows}


def summarize(connection: Connection) -> None:
    connection.execute(_SQL["summarize"])


def read_by_index(connection: Connection) -> None:
    """For the open transaction. Until the table is analyzed, the planner would read all of it each time."""
    connection.execute("SET LOCAL enable_seqscan = off")


def count_outstanding(connection: Connection, file_id: int, statuses: Collection[str]) -> int:
    parameters = {"file_id": file_id, "statuses": list(statuses)}
    return int(connection.execute(_SQL["count_outstanding"], parameters).fetchall()[0][0])


def find_fates(connection: Connection, source: str, into: str) -> None:
    """Copy a temporary table with `file_id` and `record_no` to another, with what became of each."""
    connection.execute(f"ANALYZE {source}")
    ((listed,),) = connection.execute(_SQL["with_units"].format(source=source))
    connection.execute(_SQL["find"].format(source=source, into=into, with_units=listed))
    connection.execute(f"DROP TABLE {source}; ANALYZE {into}")
