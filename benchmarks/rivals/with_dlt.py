"""dlt on its fastest path: Arrow tables, Parquet files and ADBC. It runs in .venv-dlt.

Usage: with_dlt.py payments|facilities|own-table CSV_FILE SOCKET_FOLDER WORK_FOLDER
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import dlt
import pyarrow as pa
from dlt.extract import DltResource
from pyarrow import compute, csv

FILE_ROWS = 125_000
SETTINGS = {
    # Several files, so that they are loaded on several connections.
    "DATA_WRITER__FILE_MAX_ITEMS": FILE_ROWS,
    "DATA_WRITER__COMPRESSION": "none",
    "LOAD__WORKERS": 4,
}


def _read(file: str, **types: pa.DataType) -> pa.Table:
    with Path(file).open() as text:
        as_text = dict.fromkeys(text.readline().strip().split(","), pa.string())
    options = csv.ConvertOptions(column_types=as_text | types, strings_can_be_null=True, null_values=[""])
    return csv.read_csv(file, convert_options=options)


def _resource(name: str, table: pa.Table, **hints: object) -> DltResource:
    parts = (table.slice(start, FILE_ROWS) for start in range(0, table.num_rows, FILE_ROWS))
    return dlt.resource(parts, name=name, file_format="parquet", **hints)


def _resources(target: str, file: str) -> Iterator[DltResource]:
    if target == "own-table":
        yield _resource("loaded", _read(file))
    elif target == "payments":
        yield _resource("payment", _read(file, amount=pa.decimal128(14, 2), value_date=pa.date32()))
    else:
        records = _read(file)
        rows = records.drop_columns(["sequence_number", "customer_code", "action"])
        upsert = {"disposition": "merge", "strategy": "upsert"}
        yield _resource("facility", rows, primary_key="code", write_disposition=upsert)
        links = records.filter(compute.field("action") == "LINK").select(["code", "customer_code"])
        yield _resource("customer_facility", links)


def load(target: str, file: str, socket_folder: str, work_folder: str) -> None:
    os.environ.update({name: str(value) for name, value in SETTINGS.items()})
    # dlt insists on a password, which the cluster does not ask for.
    server = {"host": quote(socket_folder, safe=""), "password": "unused"}
    destination = dlt.destinations.postgres(server | {"database": "postgres", "username": "postgres"})
    pipeline = dlt.pipeline("bench", work_folder, destination=destination, dataset_name="public")
    pipeline.run(list(_resources(target, file)))


if __name__ == "__main__":
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    load(*sys.argv[1:])
