"""Times a file of 100 payments, and each workload at ten times the usual size."""

import sys

from benchmarks import contenders
from benchmarks.bench_home import BenchHome, Usage, bench_home, typical
from benchmarks.contenders import Contest
from benchmarks.figures import parse_options, report, report_memory
from benchmarks.workloads import PAYMENTS, WORKLOADS, Workload

SMALL_RECORDS = 100
SMALL_RUNS = 5


def measure(home: BenchHome, workload: Workload, rows: int, seed: int, runs: int) -> Usage:
    contest = Contest(home, workload, rows, seed)
    usage = typical(contest.run(contenders.ftran) for _ in range(runs))
    if home.value("SELECT processed + failed FROM ftran.file_request") != rows:
        sys.exit("Not every record has an outcome.")
    return usage


def main() -> None:
    options = parse_options(__doc__, ["small", *WORKLOADS], rows=(1_000_000, 5000))
    with bench_home() as home:
        for name in options.cases:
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
