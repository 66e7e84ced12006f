"""Times an atomic run of a BBU template, and then its undo."""

from argparse import Namespace

from benchmarks.atomic import made_atomic
from benchmarks.bbu import prepare
from benchmarks.bbu_workloads import WORKLOADS
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, typical
from benchmarks.figures import parse_options, report

USUAL = ["BLK_UPDATE_FACILITY", "BLK_UPDATE_NAME_ADDRESS"]


def measure(home: BenchHome, name: str, options: Namespace) -> None:
    prepare_atomic = made_atomic(home, lambda: prepare(home, WORKLOADS[name], options.rows))

    def run_and_undo() -> tuple[Usage, Usage]:
        prepare_atomic()
        run = home.timed(*RUN)
        home.connection.execute("CHECKPOINT")
        return run, home.timed("undo", "1", "--yes")

    run, undo = map(typical, zip(*[run_and_undo() for _ in range(options.runs)], strict=True))
    changes = home.value("SELECT sum(row_count) FROM ftran.history_change_set WHERE file_id = 1")
    note = f"{undo.seconds:.1f} s against {run.seconds:.1f} s, {undo.megabytes:.0f} MB, {changes:,} changes"
    report(f"undo: {name}, in atomic runs", undo.seconds / run.seconds, "x", note, at_most=1.5)


def main() -> None:
    options = parse_options(__doc__, WORKLOADS, usual=USUAL, rows=(1_000_000, 5000))
    with bench_home() as home:
        for name in options.cases:
            measure(home, name, options)


if __name__ == "__main__":
    main()
