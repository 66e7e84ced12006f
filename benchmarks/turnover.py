"""Keeps a fixed number of records, by purging the oldest file for each new one, and sees what wears."""

import statistics
from typing import NamedTuple

from benchmarks import payments
from benchmarks.bench_home import RUN, BenchHome, bench_home
from benchmarks.figures import parse_options, report

TURNOVERS = 3
FLAT = 1.5

_OLDEST = "(SELECT min(file_id) FROM ftran.file_request WHERE purged_at IS NULL)"
_AGE = f"""
UPDATE ftran.file_request SET accepted_at = '2001-01-01', closed_at = '2001-01-01' WHERE file_id = {_OLDEST};
UPDATE ftran.batch_run SET started_at = '2001-01-01', ended_at = '2001-01-01'"""


class Costs(NamedTuple):
    pages_of_an_old_file: float
    purge: float
    run: float


def _run(home: BenchHome, number: int, rows: int, seed: int) -> float:
    home.connection.execute("TRUNCATE payment")
    records = payments.records(range(number * rows + 1, (number + 1) * rows + 1), seed)
    records.write_csv(home.path / "shared" / "in" / f"{number}.csv")
    return home.timed(*RUN).seconds


def _replace_oldest(home: BenchHome, number: int, rows: int, seed: int) -> Costs:
    home.connection.execute("VACUUM ANALYZE ftran.file_request_detail")  # As autovacuum would.
    query = f"SELECT count(*) FROM ftran.file_request_detail WHERE file_id = {home.value(_OLDEST)}"
    with home.connection.transaction():
        home.connection.execute("SET LOCAL enable_seqscan = off")
        plan = home.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]
    home.connection.execute(_AGE)
    purge = home.timed("purge", "--older-than", "90").seconds
    home.connection.execute("VACUUM ftran.file_request_detail")
    return Costs(
        plan["Shared Hit Blocks"] + plan["Shared Read Blocks"], purge, _run(home, number, rows, seed)
    )


def main() -> None:
    options = parse_options(__doc__, rows=(1_000_000, 10_000), files=(10, 2))
    rows, files = options.rows, options.files
    with bench_home() as home:
        home.reset(payments.TABLE, payments.request_type("csv"))
        for number in range(files):
            _run(home, number, rows, options.seed)
        costs = [
            _replace_oldest(home, number, rows, options.seed)
            for number in range(files, files * (TURNOVERS + 2))
        ]
    for name in Costs._fields:
        first, last = getattr(costs[0], name), statistics.median(getattr(one, name) for one in costs[-files:])
        what = f"turnover: {name.replace('_', ' ')}"
        report(what, last / first, "x", f"{last:,.2f} against {first:,.2f}", at_most=FLAT)


if __name__ == "__main__":
    main()
