"""Times `find`, `reconcile` and the grid with many million records stored, and what a run pays for them."""

import json
import subprocess
import sys

import polars as pl

from benchmarks import grid, payments
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, timed, typical
from benchmarks.dice import digits
from benchmarks.figures import parse_options, report, report_memory

MONTH = ("--from", "2026-03-01", "--to", "2026-03-31")
SUMMED = 'reconcile = ["amount"]'
# The same start for both, so that they differ only in what is kept of the records.
_COMMAND = (
    "from ftran.cli import main; main._keep_freed_memory(); from ftran.engine import accept; {}; main.main()"
)
_FILES_IN_A_RUN = 10
_UNINDEXED = "accept._keepers = lambda *_: []"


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
    """Real runs fill one month, so ftran's tables are as in use. Only the target table is made cheap."""
    top = f'key = ["payment_id"]\noverlap = "allow"\n{SUMMED}'
    request_type = payments.request_type("csv", top=top) + "columns = { currency = 'currency' }\n"
    home.reset("CREATE UNLOGGED TABLE payment (currency text)", request_type)
    records, shared = payments.records(range(1, rows + 1), seed), home.path / "shared"
    for number in range(count):
        ids = "P" + digits(pl.int_range(number * rows + 1, (number + 1) * rows + 1), 11)
        records.with_columns(payment_id=ids).write_csv(shared / "in" / f"{number:05}.csv")
        if (number + 1) % _FILES_IN_A_RUN == 0 or number + 1 == count:
            home.timed(*RUN)
            home.connection.execute("TRUNCATE payment")
            for archived in (shared / "archive").glob("*/*.csv"):
                archived.unlink()
    home.connection.execute(
        "UPDATE ftran.file_request SET accepted_at = date '2026-03-01' + (file_id % 31)::int"
    )


def stored(home: BenchHome, total: int, runs: int) -> None:
    def answer(*arguments: str) -> list[dict[str, dict[str, int]]]:
        return list(map(json.loads, subprocess.check_output(home.command(*arguments, "--json")).splitlines()))

    wanted = [f"P{total * (number + 1) // runs:011}" for number in range(runs)]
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
            stored(home, options.rows * options.files, options.runs)
        if "grid" in options.cases:
            grid.among_stored(home, options.failed, options.runs)


if __name__ == "__main__":
    main()
