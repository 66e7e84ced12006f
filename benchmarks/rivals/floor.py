"""The floor: the least work known that writes the rows that ftran writes.

It keeps the whole file in memory, cannot restart, and stops at the first error from the database.
Usage: floor.py WORKLOAD REQUEST_TYPE_FILE CSV_FILE DATABASE_URL
"""

import io
import sys
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl
import psycopg

BLOCK_RECORDS = 25_000
CONNECTIONS = 2
Field = dict[str, Any]


def _rules(field: Field, value: pl.Expr) -> Iterator[pl.Expr]:
    if pattern := field.get("pattern"):
        yield value.str.contains(pattern)
    if longest := field.get("max_length"):
        yield value.str.len_chars() <= longest
    if allowed := field.get("values"):
        yield value.is_in(allowed)
    if kind := field.get("type"):
        yield {
            "integer": value.cast(pl.Int64, strict=False).is_not_null(),
            "decimal": value.str.contains(r"^-?[0-9]+(?:\.[0-9]+)?$"),
            "date": value.str.to_date("%F", strict=False).is_not_null(),
        }[kind]


def first_bad_field(request_type: str) -> pl.Expr:
    """Null for a valid record."""
    names = []
    for field in tomllib.loads(request_type)["fields"]:
        value = pl.col(field["name"])
        good = pl.all_horizontal(_rules(field, value))
        good = good & value.is_not_null() if field.get("required") else good | value.is_null()
        names.append(pl.when(~good).then(pl.lit(field["name"])))
    return pl.coalesce(names)


def copy_rows(connection: psycopg.Connection, table: str, rows: pl.DataFrame) -> None:
    """In COPY's text format, which the server reads faster than CSV."""
    escapes = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
    buffer = io.BytesIO()
    rows.with_columns(pl.col(pl.String).str.replace_many(escapes)).write_csv(
        buffer, separator="\t", null_value=r"\N", quote_style="never", include_header=False
    )
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        copy.write(buffer.getbuffer())


def _insert_payments(connection: psycopg.Connection, rows: pl.DataFrame) -> None:
    copy_rows(connection, "payment", rows)


def _update_facilities(connection: psycopg.Connection, rows: pl.DataFrame) -> None:
    changed = rows.drop("sequence_number", "code", "customer_code", "action").columns
    connection.execute(
        f"CREATE TEMP TABLE IF NOT EXISTS block ({' text, '.join(rows.columns)} text) ON COMMIT DELETE ROWS"
    )
    copy_rows(connection, "block", rows)
    connection.execute(f"""
        UPDATE facility SET ({", ".join(changed)}) = (block.{", block.".join(changed)})
          FROM block WHERE block.code = facility.code;
        INSERT INTO customer_facility SELECT code, customer_code FROM block WHERE action = 'LINK'
            ON CONFLICT DO NOTHING""")


def status_of(error_field: pl.Expr) -> pl.Expr:
    return pl.when(error_field.is_null()).then(pl.lit("PROCESSED")).otherwise(pl.lit("ERROR")).alias("status")


def request_of(names: list[str]) -> pl.Expr:
    cells = (pl.col(name).fill_null("").str.replace_many({"\\": r"\\", '"': r"\""}) for name in names)
    return pl.format('["{}"]', pl.concat_str(cells, separator='","')).alias("request")


def in_blocks(
    records: pl.DataFrame, url: str, write: Callable[[psycopg.Connection, pl.DataFrame], None]
) -> None:
    """Each block is a transaction, and the connections take them in turns."""

    def work(first: int) -> None:
        # A block is small beside its table, so no join should read the whole of that.
        with psycopg.connect(url, options="-c enable_hashjoin=off -c enable_mergejoin=off") as connection:
            for start in range(first * BLOCK_RECORDS, records.height, CONNECTIONS * BLOCK_RECORDS):
                write(connection, records.slice(start, BLOCK_RECORDS))
                connection.commit()

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(work, range(CONNECTIONS)))


def load(workload: str, request_type_file: str, csv_file: str, url: str) -> None:
    records = pl.read_csv(csv_file, infer_schema=False)
    names, bad_field = records.columns, first_bad_field(Path(request_type_file).read_text())
    error_field = pl.col("error_field")
    outcome = (
        pl.lit(1).alias("file_id"),
        "record_no",
        status_of(error_field),
        request_of(names),
        error_field,
    )
    records, apply = records.with_row_index("record_no", offset=1), _insert_payments
    if workload == "facilities":
        # In the order of the index, each block touches few pages.
        records, apply = records.sort("code"), _update_facilities

    def write(connection: psycopg.Connection, block: pl.DataFrame) -> None:
        block = block.with_columns(error_field=bad_field)
        apply(connection, block.filter(error_field.is_null()).select(names))
        copy_rows(connection, "outcome", block.select(outcome).sort("record_no"))

    in_blocks(records, url, write)


if __name__ == "__main__":
    load(*sys.argv[1:])
