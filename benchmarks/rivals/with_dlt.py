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

FILES = 2
"""dlt loads each file on a connection of its own. On two cores, two were faster than one or eight."""


def _read(file: str, **types: pa.DataType) -> pa.Table:
    with Path(file).open() as text:
        as_text = dict.fromkeys(text.readline().strip().split(","), pa.string())
    options = csv.ConvertOptions(column_types=as_text | types, strings_can_be_null=True, null_values=[""])
    return csv.read_csv(file, convert_options=options)


def _resource(name: str, table: pa.Table, **hints: object) -> DltResource:
    size = -(-table.num_rows // FILES)
    # The first resource is the largest, and sets the size of a file.
    os.environ.setdefault("DATA_WRITER__FILE_MAX_ITEMS", str(size))
    parts = (table.slice(start, size) for start in range(0, table.num_rows, size))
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
    os.environ["DATA_WRITER__COMPRESSION"] = "none"
    # dlt insists on a password, which the cluster does not ask for.
    server = {"host": quote(socket_folder, safe=""), "password": "unused"}
    destination = dlt.destinations.postgres(server | {"database": "postgres", "username": "postgres"})
    pipeline = dlt.pipeline("bench", work_folder, destination=destination, dataset_name="public")
    pipeline.run(list(_resources(target, file)))


if __name__ == "__main__":
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    load(*sys.argv[1:])
