"""Times one entity's history among many events, the migration of old snapshots, and publishing."""

import random
import shutil
import statistics
import sys
import time
from argparse import Namespace
from pathlib import Path

import polars as pl

from benchmarks.bench_home import RUN, BenchHome, bench_home
from benchmarks.figures import parse_options, report
from benchmarks.servers import subscribed
from ftran.config.home import Home
from ftran.features.history.events import history
from ftran.features.history.mappings import OldSystem

MAPPINGS = Path(__file__).parents[1] / "config/packs/bbu/history"
TABLE = "CREATE TABLE facility (code text PRIMARY KEY, name text, city text, status text)"
ENTITIES = "".join(
    f'[entities.{name}]\nsections.Information = {{ table = "facility", code = "code" }}\n'
    for name in ("facility", "customer", "contact", "concern")
)
REQUEST_TYPE = """
fields = [{ name = "code" }, { name = "name" }, { name = "city" }, { name = "status" }]
file = { format = "csv" }
services = [{ kind = "insert", table = "facility" }]
"""
EVENTS_OF_EACH = 10
SNAPSHOTS_OF_EACH = 5
LOOKUPS = 200

# Copies of a real change set, with the rows that its trigger would write.
_ADD_CHANGE_SETS = """
WITH sets AS (
    INSERT INTO ftran.history_change_set
    SELECT nextval('ftran.history_change_set_id'), clock_timestamp(), transaction_id, file_id, %(rows)s,
           relation, %(rows)s >= 5000, table_name, 'update', actor, column_names, column_types, key_places,
           section_ids, code_places
      FROM ftran.history_change_set, generate_series(1, %(sets)s) WHERE change_set_id = 1
    RETURNING change_set_id, bulk
)
INSERT INTO ftran.history_row
SELECT change_set_id, n, n, bulk, code, NULL, ARRAY[code, 'Depot ' || change_set_id, 'Hamburg', 'A'],
       ARRAY[code, 'Yard ' || change_set_id, 'Hamburg', 'A']
  FROM sets, generate_series(1, %(rows)s) AS n,
       concat('F', (change_set_id * 7919 + n * (%(codes)s / %(rows)s)) %% %(codes)s) AS code"""


def start(home: BenchHome, more_config: str = "") -> None:
    home.reset(TABLE, REQUEST_TYPE, ENTITIES + more_config)
    home.timed("db", "migrate")


def fill(home: BenchHome, events: int, codes: int) -> None:
    """Nine tenths as files write them, and the rest in statements of two rows."""
    small = events // 10
    for rows, total in ((min(25_000, codes), events - small), (2, small)):
        home.connection.execute(_ADD_CHANGE_SETS, {"rows": rows, "sets": total // rows, "codes": codes})


def lookup(home: BenchHome, options: Namespace) -> None:
    start(home)
    home.connection.execute("INSERT INTO facility VALUES ('first')")
    codes = options.events // EVENTS_OF_EACH
    fill(home, options.events, codes)
    times, found = [], 0
    for number in random.Random(options.seed).sample(range(codes), min(LOOKUPS, codes)):
        began = time.perf_counter()
        found += len(history(home.connection, "facility", f"F{number}"))
        times.append((time.perf_counter() - began) * 1000)
    events = home.value("SELECT sum(row_count) FROM ftran.history_change_set")
    note = f"slowest of {len(times)}, with {found / len(times):.1f} events each; "
    note += f"median {statistics.median(times):.1f} ms"
    report(f"one entity's history among {events:,} events", max(times), "ms", note, at_most=50)


def write_export(home: BenchHome, table: str, rows: int) -> None:
    """Five snapshots of each row, shuffled. Three of them change an approved attribute."""
    number = pl.int_range(rows).shuffle(1)
    row, version = number // SNAPSHOTS_OF_EACH, number % SNAPSHOTS_OF_EACH
    columns = OldSystem.load(Home.load(home.path)).columns(table)
    values = {name: pl.format("Value {}", (row + version // 2) % 1000) for name in columns}
    identities = ("ROWID_OBJECT", "FCT_ROWID", "FACILITY_CD")
    values |= {name: pl.format("F{}", row) for name in identities if name in columns}
    values["LAST_UPDATE_DATE"] = pl.format("{}-03-01 14:05:00", version + 2015)
    pl.select(**values).write_csv(home.path / "shared" / "in" / f"{table}_HIST.csv")


def migration(home: BenchHome, options: Namespace) -> None:
    """Half have their own code, and half find it through a join."""
    start(home)
    shutil.copytree(MAPPINGS, home.path / "history", dirs_exist_ok=True)
    for table in ("C_FCT_FACILITY", "C_FCT_ALT_CODES"):
        write_export(home, table, options.snapshots // 2)
    seconds, megabytes = home.timed("migrate-history", "--file-path", "@SHARED_DIR/in")
    events = home.value("SELECT count(*) FROM ftran.history_migrated")
    again = home.timed("migrate-history").seconds
    note = f"{events:,} events, {megabytes:.0f} MB; again, with nothing new, {again:.1f} s"
    report(f"migration of {options.snapshots:,} snapshots", seconds, "s", note, at_most=30)


def publishing(home: BenchHome, options: Namespace) -> None:
    """`ftran outbox --deliver`, to a subscriber that was down during the run."""
    rows = pl.select(code=pl.int_range(options.changes), name=pl.lit("Depot"), city=pl.lit("Oslo"))
    with subscribed(home, "facility") as subscriber:
        start(home, subscriber.config)
        rows.with_columns(status=pl.lit("A")).write_csv(home.path / "shared/in/facilities.csv")
        home.timed(*RUN)
        subscriber.is_up = True
        seconds, megabytes = home.timed("outbox", "--deliver")
    if subscriber.events != options.changes:
        sys.exit(f"The subscriber got {subscriber.events:,} events.")
    report(
        f"publishing {options.changes:,} events", options.changes / seconds, "a sec", f"{megabytes:.0f} MB"
    )


def main() -> None:
    cases = {"lookup": lookup, "migration": migration, "publishing": publishing}
    sizes = {"events": (10_000_000, 20_000), "snapshots": (1_000_000, 5000), "changes": (300_000, 5000)}
    options = parse_options(__doc__, cases, **sizes)
    with bench_home() as home:
        for name in options.cases * options.runs:
            cases[name](home, options)


if __name__ == "__main__":
    main()
