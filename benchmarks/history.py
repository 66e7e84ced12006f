"""Times one entity's history among many events, and the migration of an old system's snapshots.

Usage: python -m benchmarks.history [--only lookup|migration] [--events N] [--snapshots N]
"""

import argparse
import random
import shutil
import statistics
import time
from pathlib import Path

import polars as pl

from benchmarks.bench_home import BenchHome, bench_home
from ftran.config.home import Home
from ftran.history import timeline, tracking
from ftran.history.mappings import OldSystem

MAPPINGS = Path(__file__).parents[1] / "config/packs/bbu/history"
TABLE = "CREATE TABLE facility (code text PRIMARY KEY, name text, city text, status text)"
ENTITIES = "".join(
    f'[entities.{name}]\nsections.Information = {{ table = "facility", code = "code" }}\n'
    for name in ("facility", "customer", "contact", "concern")
)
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


def start(home: BenchHome) -> None:
    home.reset(TABLE, "", ENTITIES)
    tracking.track(home.connection, Home.load(home.path))


def fill(home: BenchHome, events: int, codes: int) -> None:
    """Nine tenths as files write them, and the rest in statements of two rows."""
    small = events // 10
    for rows, total in ((min(25_000, codes), events - small), (2, small)):
        home.connection.execute(_ADD_CHANGE_SETS, {"rows": rows, "sets": total // rows, "codes": codes})


def time_lookups(home: BenchHome, codes: int) -> str:
    times, found = [], 0
    for number in random.Random(1).sample(range(codes), min(LOOKUPS, codes)):
        began = time.perf_counter()
        found += len(timeline.history(home.connection, "facility", f"F{number}"))
        times.append((time.perf_counter() - began) * 1000)
    ((events,),) = home.connection.execute("SELECT sum(row_count) FROM ftran.history_change_set")
    return (
        f"lookup: {len(times)} entities with {found / len(times):.1f} events each, among {events:,}: "
        f"median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms"
    )


def lookup(home: BenchHome, events: int) -> str:
    start(home)
    home.connection.execute("INSERT INTO facility VALUES ('first')")
    fill(home, events, events // EVENTS_OF_EACH)
    return time_lookups(home, events // EVENTS_OF_EACH)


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


def migration(home: BenchHome, snapshots: int) -> str:
    """Half have their own code, and half find it through a join."""
    start(home)
    shutil.copytree(MAPPINGS, home.path / "history", dirs_exist_ok=True)
    for table in ("C_FCT_FACILITY", "C_FCT_ALT_CODES"):
        write_export(home, table, snapshots // 2)
    seconds, megabytes = home.timed("migrate-history", "--file-path", "@SHARED_DIR/in")
    ((events,),) = home.connection.execute("SELECT count(*) FROM ftran.history_migrated")
    again, _ = home.timed("migrate-history")
    return (
        f"migration: {snapshots:,} snapshots loaded and made into {events:,} events in {seconds:.1f} s, "
        f"{megabytes:.0f} MB; again, with nothing new, in {again:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["lookup", "migration"])
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--snapshots", type=int, default=1_000_000)
    options = parser.parse_args()
    with bench_home() as home:
        if options.only != "migration":
            print(lookup(home, options.events), flush=True)
        if options.only != "lookup":
            print(migration(home, options.snapshots))


if __name__ == "__main__":
    main()
