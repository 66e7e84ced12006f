"""Times a file of 100 payments, many files of 50, and each workload at ten times the usual size."""

import sys

from benchmarks import contenders
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, typical
from benchmarks.contenders import Contest
from benchmarks.figures import parse_options, report, report_memory
from benchmarks.workloads import PAYMENTS, WORKLOADS, Workload

SMALL_RECORDS = 100
SMALL_RUNS = 5
RECORDS_IN_EACH = 50
LARGE_FOR_EACH = 2000
"""300 small files are set against one of 600,000 records."""


def measure(home: BenchHome, workload: Workload, rows: int, seed: int, runs: int) -> Usage:
    contest = Contest(home, workload, rows, seed)
    usage = typical(contest.run(contenders.ftran) for _ in range(runs))
    if home.value("SELECT processed + failed FROM ftran.file_request") != rows:
        sys.exit("Not every record has an outcome.")
    return usage


def run_many(home: BenchHome, workload: Workload, files: int, seed: int) -> Usage:
    rows = files * RECORDS_IN_EACH
    workload.reset(home, rows)
    for number, records in enumerate(workload.records(rows, seed).iter_slices(RECORDS_IN_EACH)):
        records.write_csv(home.path / "shared" / "in" / f"{number:05}.csv")
    usage = home.timed(*RUN)
    if home.value("SELECT sum(processed + failed) FROM ftran.file_request WHERE status = 'COMPLETE'") != rows:
        sys.exit("Not every record has an outcome.")
    return usage


def many(home: BenchHome, files: int, seed: int, runs: int) -> None:
    rows = files * LARGE_FOR_EACH
    Contest(home, PAYMENTS, rows, seed).warm_up()
    large = measure(home, PAYMENTS, rows, seed, runs).seconds
    for name, workload in WORKLOADS.items():
        seconds = typical(run_many(home, workload, files, seed) for _ in range(runs)).seconds
        note = f"{seconds:.1f} s, against {large:.2f} s for {rows:,} payments in one"
        what = f"{files:,} files of {RECORDS_IN_EACH} {name}"
        report(what, seconds / large, "x", note, at_most=2 if workload is PAYMENTS else None)


def main() -> None:
    options = parse_options(__doc__, ["small", "many", *WORKLOADS], rows=(1_000_000, 5000), files=(300, 10))
    with bench_home() as home:
        for name in options.cases:
            if name == "many":
                many(home, options.files, options.seed, options.runs)
                continue
            if name == "small":
                small = measure(home, PAYMENTS, SMALL_RECORDS, options.seed, SMALL_RUNS * options.runs)
                report(f"a file of {SMALL_RECORDS} records", small.seconds, "s", at_most=1)
                continue
            Contest(home, WORKLOADS[name], options.rows, options.seed).warm_up()
            usual = measure(home, WORKLOADS[name], options.rows, options.seed, options.runs)
            large = measure(home, WORKLOADS[name], 10 * options.rows, options.seed, 1)
            what, growth = f"{10 * options.rows:,} {name}", large.seconds / 10 / usual.seconds
            note = f"{large.seconds:.1f} s, against {usual.seconds:.2f} s for a tenth"
            report(f"{what}: time for each record", growth, "x", note, at_most=1.2)
            report_memory(what, large.megabytes)


if __name__ == "__main__":
    main()
