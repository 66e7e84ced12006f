"""Times `find`, `reconcile` and the grid with many million records stored, and what a run pays for them."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl

from benchmarks import grid, payments
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, timed, typical
from benchmarks.dice import digits
from benchmarks.figures import parse_options, report, report_memory
from ftran.config.home import Home
from ftran.features.search import index
from ftran.records.columns import RECORD_NO, Layout, cell
from ftran.records.transform import Transform
from ftran.store import files
from ftran.store.database import Connection, Database

MONTH = ("--from", "2026-03-01", "--to", "2026-03-31")
SUMMED = 'reconcile = ["amount"]'
# The same start for both, so that they differ only in what is kept of the records.
_COMMAND = (
    "from ftran.cli import main; main.keep_freed_memory(); from ftran.engine import accept; {}; main.main()"
)
_UNINDEXED = "accept._keepers = lambda *_: []"

_IDS_APART = 10**7
_COLUMNS = """
SELECT attname FROM pg_attribute
 WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"""


def cost(home: BenchHome, rows: int, runs: int, seed: int) -> None:
    """The main run, in turns without the index, with it, and with a sum too."""
    kinds = {"without": (_UNINDEXED, ""), "the index": ("pass", ""), "the index and a sum": ("pass", SUMMED)}
    usages: dict[str, list[Usage]] = {name: [] for name in kinds}
    sample = payments.write("csv", rows, seed, home.path / "samples")
    for _ in range(runs):
        for name, (change, top) in kinds.items():
            home.reset(payments.TABLE, payments.request_type("csv", top=top))
            home.drop(sample)
            usages[name].append(
                timed([sys.executable, "-c", _COMMAND.format(change), *home.command(*RUN)[3:]])
            )
    without = typical(usages.pop("without")).seconds
    for name, found in usages.items():
        seconds = typical(found).seconds
        note = f"{seconds:.2f} s against {without:.2f} s"
        report(
            f"a run with {name}", seconds / without, "x", note, at_most=1.05 if "sum" not in name else None
        )


def fill(home: BenchHome, rows: int, seed: int, count: int) -> None:
    """One file is really run. The others are copies of its rows under new ids, which ftran's code indexes."""
    home.reset(payments.TABLE, payments.request_type("csv", top=SUMMED))
    home.drop(payments.write("csv", rows, seed, home.path / "samples"))
    home.timed(*RUN)
    home.connection.execute("CREATE UNLOGGED TABLE first_rows AS TABLE ftran.file_request_detail")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda number: _add_copy(home, number), range(1, count)))
    home.connection.execute(f"""
        UPDATE ftran.file_request SET accepted_at = date '2026-03-01' + (file_id % 31)::int;
        SELECT setval(pg_get_serial_sequence('ftran.file_request', 'file_id'), {count})""")
    home.connection.execute("ANALYZE; CHECKPOINT")


def _add_copy(home: BenchHome, number: int) -> None:
    own = {"file_id": str(number + 1), "request": f"overlay(request PLACING '{number:04}' FROM 4)"}
    with closing(Database(Home.load(home.path)).connect_unchecked()) as connection, connection.transaction():
        for table in ("ftran.file_request", "ftran.file_figures"):
            _copy_rows(connection, table, table, own)
        _copy_rows(connection, "first_rows", "ftran.file_request_detail", own)
        file = files.get(connection, number + 1)
        request_type = files.request_type(connection, file)
        transform = Transform(request_type, Layout.stored(file.layout), {})
        indexer = index.Indexer(connection, file.file_id, [request_type.field("payment_id")], request_type)
        records = pl.select(pl.int_range(1, file.total + 1).alias(RECORD_NO))
        ids = "P" + digits(pl.col(RECORD_NO) + number * _IDS_APART, 11)
        for some in records.with_columns(ids.alias(cell(0))).iter_slices(2**16):
            indexer.add(some, transform)
        indexer.finish()


def _copy_rows(connection: Connection, source: str, table: str, changed: dict[str, str]) -> None:
    names = [name for (name,) in connection.execute(_COLUMNS, [table])]
    values = ", ".join(changed.get(name, name) for name in names)
    connection.execute(
        f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {source} WHERE file_id = 1"
    )


def stored(home: BenchHome, rows: int, count: int, runs: int) -> None:
    def answer(*arguments: str) -> list[dict[str, dict[str, int]]]:
        return list(map(json.loads, subprocess.check_output(home.command(*arguments, "--json")).splitlines()))

    total = rows * count
    wanted = [f"P{count * run // runs * _IDS_APART + rows * (run + 1) // runs:011}" for run in range(runs)]
    finds = [home.timed("find", value) for value in wanted]
    found = typical(finds)
    report(f"find, among {total:,}", found.seconds, "s", f"{finds[0].seconds:.2f} s at first", at_most=1)
    report("find, a value that is not there", home.timed("find", "P0").seconds, "s", at_most=1)
    month = [home.timed("reconcile", *MONTH) for _ in range(runs)]
    report("reconcile a month", typical(month).seconds, "s", f"{month[0].seconds:.2f} s at first", at_most=1)
    report_memory("find and reconcile", typical([found, *month]).megabytes)
    scan = home.timed("find", "Orbit 7", "--field", "payer", *("--from", "2026-03-02", "--to", "2026-03-02"))
    report("find by another field, in one day", scan.seconds, "s")
    received = sum(row["records"]["received"] for row in answer("reconcile", *MONTH))
    if received != total or any(len(answer("find", value)) != 1 for value in wanted):
        raise SystemExit("A record was not found, or not counted.")


def main() -> None:
    sizes = {"rows": (1_000_000, 20_000), "files": (50, 3), "failed": (10_000, 500)}
    options = parse_options(__doc__, ["cost", "stored", "grid"], runs=5, **sizes)
    with bench_home() as home:
        if "cost" in options.cases:
            cost(home, options.rows, options.runs, options.seed)
        if {"stored", "grid"} & {*options.cases}:
            fill(home, options.rows, options.seed, options.files)
        if "stored" in options.cases:
            stored(home, options.rows, options.files, options.runs)
        if "grid" in options.cases:
            grid.among_stored(home, options.failed, options.runs)


if __name__ == "__main__":
    main()
