"""Times each BBU template from CSV, with all its checks, history and the outbox on, in facilities floors.

ONE_FACILITY is BLK_UPDATE_FACILITY with 20,000 link rows for one facility, whatever --rows says.
"""

import shutil
import sys
import tomllib
from pathlib import Path

import polars as pl

from benchmarks.bbu_workloads import ROW, WORKLOADS, Workload
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, typical
from benchmarks.contenders import facilities_floor
from benchmarks.figures import parse_options, report
from benchmarks.servers import subscribed

TYPES = Path(__file__).parents[1] / "config" / "request_types"
PACK = TYPES.parent / "packs" / "bbu"
TARGET_FLOORS = dict.fromkeys(WORKLOADS, 2.5) | {"BLK_UPDATE_FACILITY": 2}


def prepare(home: BenchHome, workload: Workload, rows: int, more_config: str = "") -> None:
    request_type = (TYPES / f"{workload.request_type}.toml").read_text()
    scripts = tomllib.loads((PACK / "pack.toml").read_text())["sql"]
    for script in TYPES.glob("BLK_*.sql"):
        shutil.copy(script, home.path / "request_types")
    home.connection.execute("DROP SCHEMA IF EXISTS mdm CASCADE")
    tables = "\n".join((PACK / name).read_text() for name in scripts)
    home.reset(tables, request_type, (PACK / "ftran.toml").read_text() + more_config)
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


def run(home: BenchHome, workload: Workload, rows: int, subscriber: str) -> Usage:
    prepare(home, workload, workload.rows or rows, subscriber)
    usage = home.timed(*RUN)
    if not home.value("SELECT count(*) FROM ftran.outbox_event WHERE kind = 'changes'"):
        sys.exit("No change reached the outbox.")
    return usage


def counts(home: BenchHome) -> str:
    ((processed, failed, kept),) = home.connection.execute(
        "SELECT processed, failed, (SELECT sum(row_count) FROM ftran.history_change_set)"
        " FROM ftran.file_request"
    )
    return f"{processed:,} applied, {failed:,} failed, {kept:,} history rows"


def main() -> None:
    options = parse_options(__doc__, WORKLOADS, rows=(1_000_000, 5000))
    with bench_home() as home, subscribed(home, "customer", "contact", "concern", "facility") as subscriber:
        floor = facilities_floor(home, options.rows, options.seed, options.runs)
        report("facilities: floor", floor, "s")
        for name in options.cases:
            workload = WORKLOADS[name]
            usage = typical(run(home, workload, options.rows, subscriber.config) for _ in range(options.runs))
            note = f"{usage.megabytes:.0f} MB, {counts(home)}"
            if workload.rows:
                report(name, usage.seconds, "s", note, at_most=10)
            else:
                note = f"{usage.seconds:.2f} s, {note}"
                report(name, usage.seconds / floor, "floors", note, at_most=TARGET_FLOORS[name])


if __name__ == "__main__":
    main()
