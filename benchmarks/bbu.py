"""Times each BBU template from CSV as a whole process, with all its checks and with history on.

Usage: python -m benchmarks.bbu [TEMPLATE ...] [--rows N]
ONE_FACILITY is BLK_UPDATE_FACILITY with 20,000 link rows for one facility, whatever --rows says.
"""

import argparse
import shutil
import tomllib
from pathlib import Path

import polars as pl

from benchmarks.bbu_workloads import ROW, WORKLOADS, Workload
from benchmarks.bench_home import RUN, BenchHome, bench_home

TYPES = Path(__file__).parents[1] / "config" / "request_types"
PACK = TYPES.parent / "packs" / "bbu"


def prepare(home: BenchHome, workload: Workload, rows: int) -> None:
    request_type = (TYPES / f"{workload.request_type}.toml").read_text()
    scripts = tomllib.loads((PACK / "pack.toml").read_text())["sql"]
    for script in TYPES.glob("BLK_*.sql"):
        shutil.copy(script, home.path / "request_types")
    home.connection.execute("DROP SCHEMA IF EXISTS mdm CASCADE")
    tables = "\n".join((PACK / name).read_text() for name in scripts)
    home.reset(tables, request_type, (PACK / "ftran.toml").read_text())
    for statement in workload.before:
        home.connection.execute(statement, {"rows": rows})
    home.timed("db", "migrate")
    home.connection.execute("VACUUM (FREEZE, ANALYZE)")
    home.connection.execute("CHECKPOINT")

    given = {"sequence_number": ROW} | workload.columns(rows)
    fields = tomllib.loads(request_type)["fields"]
    cells = {field["source"]: given.get(field["name"]) for field in fields if "source" in field}
    columns = {name: cell if isinstance(cell, pl.Expr) else pl.lit(cell) for name, cell in cells.items()}
    file = pl.select(row=pl.int_range(1, rows + 1)).select(**columns)
    file.write_csv(home.path / "shared" / "in" / "upload.csv")


def measure(home: BenchHome, name: str, rows: int) -> str:
    prepare(home, WORKLOADS[name], rows)
    seconds, megabytes = home.timed(*RUN)
    ((processed, failed, kept),) = home.connection.execute(
        "SELECT processed, failed, (SELECT count(*) FROM ftran.history_row) FROM ftran.file_request"
    )
    counts = f"{processed:>9,} applied {failed:>6,} failed {kept:>9,} history rows"
    return f"{name:30} {seconds:6.2f} s {megabytes:4.0f} MB {counts}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", nargs="*", metavar="TEMPLATE", help=", ".join(WORKLOADS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if unknown := set(options.templates) - WORKLOADS.keys():
        parser.error(f"{min(unknown)} is none of {', '.join(WORKLOADS)}")
    with bench_home() as home:
        for name in options.templates or WORKLOADS:
            print(measure(home, name, WORKLOADS[name].rows or options.rows), flush=True)


if __name__ == "__main__":
    main()
