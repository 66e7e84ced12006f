"""Times each BBU template from CSV, with all its checks, history and the outbox on, against a floor.

BLK_UPDATE_FACILITY and BLK_CUST_RELATIONSHIP run in turns with a floor of their own, and must leave the rows
that it leaves. The others are set against the floor of the facilities workload.
ONE_FACILITY is BLK_UPDATE_FACILITY with 20,000 link rows for one facility, whatever --rows says.
"""

import shutil
import sys
import tomllib
from functools import cache
from pathlib import Path

import polars as pl

from benchmarks import contenders
from benchmarks.bbu_workloads import ROW, WORKLOADS, Workload
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, timed, typical
from benchmarks.contenders import Contest
from benchmarks.figures import parse_options, report
from benchmarks.rivals.bbu_floor import TEMPLATES
from benchmarks.servers import subscribed
from benchmarks.workloads import FACILITIES
from ftran.config.home import Home
from ftran.store.database import Database

TYPES = Path(__file__).parents[1] / "config" / "request_types"
PACK = TYPES.parent / "packs" / "bbu"
UPLOAD = Path("shared", "in", "upload.csv")

_HISTORY = """(
SELECT table_name, action, file_id, record_no, code, other_codes, before, after
  FROM ftran.history_change_set JOIN ftran.history_row USING (change_set_id))"""
_OUTCOMES = "(SELECT file_id, record_no, line, status, error_field, request FROM ftran.file_request_detail)"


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
    file.write_csv(home.path / UPLOAD)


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


def floor(home: BenchHome, workload: Workload) -> Usage:
    url, file = Database(Home.load(home.path)).url, home.path / UPLOAD
    arguments = (workload.request_type, home.request_type_file, file, url)
    return timed([sys.executable, "-m", "benchmarks.rivals.bbu_floor", *arguments], cwd=TYPES.parents[1])


def written(home: BenchHome, workload: Workload) -> dict[str, object]:
    tables = {table: table for table in TEMPLATES[workload.request_type].tables}
    tables |= {"history": _HISTORY, "outcomes": _OUTCOMES}
    return {name: home.fingerprint(table) for name, table in tables.items()}


def race(home: BenchHome, workload: Workload, rows: int, subscriber: str, runs: int) -> tuple[Usage, Usage]:
    """The floor and ftran, in turns, so that a slow minute of the machine falls on both alike."""
    floors, own = [], []
    for _ in range(runs):
        prepare(home, workload, rows, subscriber)
        floors.append(floor(home, workload))
        expected = written(home, workload)
        own.append(run(home, workload, rows, subscriber))
        for name, found in written(home, workload).items():
            if found != expected[name]:
                sys.exit(f"ftran and the floor left other rows in {name}: {found} and {expected[name]}.")
    return typical(floors), typical(own)


def main() -> None:
    options = parse_options(__doc__, WORKLOADS, rows=(1_000_000, 5000))
    rows, runs = options.rows, options.runs
    with bench_home() as home, subscribed(home, "customer", "contact", "concern", "facility") as subscriber:
        contest = Contest(home, FACILITIES, rows, options.seed)
        contest.warm_up()

        @cache
        def facilities_floor() -> float:
            seconds = typical(contest.run(contenders.floor) for _ in range(runs)).seconds
            report("facilities: floor", seconds, "s")
            return seconds

        for name in options.cases:
            workload = WORKLOADS[name]
            if name in TEMPLATES:
                own_floor, usage = race(home, workload, rows, subscriber.config, runs)
                report(f"{name}: floor", own_floor.seconds, "s", f"{own_floor.megabytes:.0f} MB")
            else:
                usage = typical(run(home, workload, rows, subscriber.config) for _ in range(runs))
            note = f"{usage.megabytes:.0f} MB, {counts(home)}"
            if workload.rows:
                report(name, usage.seconds, "s", note, at_most=10)
                continue
            seconds, target = (own_floor.seconds, 1.25) if name in TEMPLATES else (facilities_floor(), 2.5)
            report(name, usage.seconds / seconds, "floors", f"{usage.seconds:.2f} s, {note}", at_most=target)


if __name__ == "__main__":
    main()
