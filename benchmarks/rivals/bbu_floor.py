"""The floors of two BBU templates: the least work known that writes the rows that ftran writes.

They write the pack's own tables, under its constraints and history triggers, and history names each record.
They know the benchmark's files: every facility exists, no cell is kept, every link is new and every
cycle has two links. So they check the fields, and of the rules that span rows only what those files break.
They queue nothing in the outbox. Otherwise they are as floor.py.
Usage: python -m benchmarks.rivals.bbu_floor TEMPLATE REQUEST_TYPE_FILE CSV_FILE DATABASE_URL
"""

import json
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polars as pl
import psycopg

from benchmarks.rivals.floor import copy_rows, first_bad_field, in_blocks, request_of, status_of

ERROR_FIELD = pl.col("error_field")

_ADD_FILE = """
INSERT INTO ftran.request_type_version VALUES ('floor', 'T', '', '{}');
INSERT INTO ftran.file_request (request_type, file_name, plain_name, status, state, version, services_version,
                                actor, encrypted, confidential)
VALUES ('T', 'upload.csv', 'upload.csv', 'PENDING', 'RUNNING', 'floor', 'floor', 'floor', false, false)"""


def _stage(connection: psycopg.Connection, rows: pl.DataFrame) -> None:
    """Where the history trigger looks for the record behind each write."""
    columns = "".join(f', {name} text COLLATE "C"' for name in rows.columns[1:])
    connection.execute(f"""
        CREATE TEMP TABLE IF NOT EXISTS ftran_staged
            (record_no integer{columns}, "#position" integer DEFAULT 1) ON COMMIT DELETE ROWS;
        SET LOCAL ftran.file_id = 1; SET LOCAL ftran.first = 0; SET LOCAL ftran.last = {rows.height}""")
    copy_rows(connection, f"ftran_staged ({', '.join(rows.columns)})", rows)


def _has_a_taken_place(records: pl.DataFrame) -> pl.Series:
    place = pl.struct("name", "country_code", "city", "street_name", "street_number")
    return records.select(~place.hash().is_first_distinct()).to_series()


def _update_facilities(connection: psycopg.Connection, rows: pl.DataFrame) -> None:
    changed = rows.drop("record_no", "facility_code", "customer_code", "action").columns
    _stage(connection, rows.drop("action"))
    first, last = rows["facility_code"][[0, -1]]
    connection.execute(f"""
        SET LOCAL enable_hashjoin = on; SET LOCAL enable_nestloop = off;
        UPDATE mdm.facility AS f SET ({", ".join(changed)}) = (s.{", s.".join(changed)})
          FROM ftran_staged AS s
         WHERE s.facility_code = f.facility_code AND f.facility_code BETWEEN '{first}' AND '{last}';
        RESET enable_nestloop""")
    links = rows.filter(action="LINK").select("facility_code", "customer_code")
    copy_rows(connection, "mdm.facility_customer", links)


def _closes_a_cycle(records: pl.DataFrame) -> pl.Series:
    pair = pl.col("parent_code").hash() ^ pl.col("child_code").hash()
    return records.select(~pair.is_first_distinct()).to_series()


def _insert_relationships(connection: psycopg.Connection, rows: pl.DataFrame) -> None:
    _stage(
        connection, rows.select("record_no", "parent_code", "child_code", "relationship_type", "valid_from")
    )
    rows = rows.drop("record_no")
    copy_rows(connection, f"mdm.customer_relationship ({', '.join(rows.columns)})", rows)


class Template(NamedTuple):
    tables: tuple[str, ...]
    order: str
    """In the order of the index, each block touches few pages."""
    is_refused: Callable[[pl.DataFrame], pl.Series]
    refused_field: str
    apply: Callable[[psycopg.Connection, pl.DataFrame], None]


TEMPLATES = {
    "BLK_UPDATE_FACILITY": Template(
        ("mdm.facility", "mdm.facility_customer"),
        "facility_code",
        _has_a_taken_place,
        "name",
        _update_facilities,
    ),
    "BLK_CUST_RELATIONSHIP": Template(
        ("mdm.customer_relationship",), "child_code", _closes_a_cycle, "child_code", _insert_relationships
    ),
}


def load(code: str, request_type_file: str, csv_file: str, url: str) -> None:
    template, request_type = TEMPLATES[code], Path(request_type_file).read_text()
    settings = tomllib.loads(request_type)
    names = [field["name"] for field in settings["fields"]]
    ties = json.dumps({"key": settings["key"], "fields": names})
    records = pl.read_csv(csv_file, infer_schema=False, new_columns=names)
    refused = pl.when(template.is_refused(records)).then(pl.lit(template.refused_field)).alias("refused")
    records = records.with_row_index("record_no", offset=1).with_columns(refused).sort(template.order)
    error_field = pl.coalesce(first_bad_field(request_type), "refused")
    line = (pl.col("record_no") + 1).alias("line")
    outcome = (pl.lit(1).alias("file_id"), "record_no", line, request_of(names))
    with psycopg.connect(url) as connection:
        connection.execute(_ADD_FILE)

    def write(connection: psycopg.Connection, block: pl.DataFrame) -> None:
        block = block.with_columns(error_field=error_field)
        valid, failed = block.filter(ERROR_FIELD.is_null()), block.filter(ERROR_FIELD.is_not_null())
        connection.execute("SELECT set_config('ftran.record_ties', %s, true)", [ties])
        template.apply(connection, valid.select("record_no", *names).drop("sequence_number"))
        for rows in (valid.select(outcome), failed.select(*outcome, status_of(ERROR_FIELD), ERROR_FIELD)):
            copy_rows(connection, f"ftran.file_request_detail ({', '.join(rows.columns)})", rows)

    in_blocks(records, url, write)


if __name__ == "__main__":
    load(*sys.argv[1:])
