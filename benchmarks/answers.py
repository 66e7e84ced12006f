"""Times `find` and `reconcile` with many million records stored, and what they add to a run."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks import payments
from benchmarks.again import WITHOUT_KEY, drop, files
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, timed, typical
from benchmarks.figures import parse_options, report, report_memory

MONTH = ("--from", "2026-03-01", "--to", "2026-03-31")
SUMMED = 'reconcile = ["amount"]'
# The same start for both, so that they differ only in what is kept of the records.
_COMMAND = (
    "from ftran.cli import main; main._keep_freed_memory(); from ftran.engine import accept; {}; main.main()"
)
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


def stored(home: BenchHome, rows: int, runs: int, seed: int, count: int) -> None:
    """Real runs fill one month. Their table is as cheap as can be, and each file is written during a run."""
    top = f'key = ["payment_id"]\noverlap = "allow"\n{SUMMED}'
    home.reset(WITHOUT_KEY.replace("TABLE", "UNLOGGED TABLE"), payments.request_type("csv", top=top))
    coming = [one for one, _ in zip(files(home, rows, seed), range(count), strict=False)]
    draft = home.path / "samples" / "next.csv"
    with ThreadPoolExecutor(1) as writer:
        drop(draft, coming[0][1], seed)
        for (path, _), following in zip(coming, [*coming[1:], None], strict=True):
            draft.rename(path)
            writing = writer.submit(drop, draft, following[1], seed) if following else None
            home.timed(*RUN)
            home.connection.execute("TRUNCATE payment")
            for archived in (home.path / "shared" / "archive").glob("*/*.csv"):
                archived.unlink()
            if writing:
                writing.result()
    home.connection.execute(
        "UPDATE ftran.file_request SET accepted_at = date '2026-03-01' + (file_id % 31)::int"
    )
    # As autovacuum would have by the next day. Otherwise the first search does it.
    home.connection.execute("SELECT brin_summarize_new_values('ftran.file_request_detail_ranges')")

    def answer(*arguments: str) -> list[dict[str, dict[str, int]]]:
        return list(map(json.loads, subprocess.check_output(home.command(*arguments, "--json")).splitlines()))

    total = rows * count
    wanted = [f"P{total * (number + 1) // runs:011}" for number in range(runs)]
    found = typical(home.timed("find", value) for value in wanted)
    report(f"find, among {total:,}", found.seconds, "s", at_most=1)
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
    options = parse_options(__doc__, ["cost", "stored"], runs=5, rows=(1_000_000, 20_000), files=(50, 3))
    with bench_home() as home:
        if "cost" in options.cases:
            cost(home, options.rows, options.runs, options.seed)
        if "stored" in options.cases:
            stored(home, options.rows, options.runs, options.seed, options.files)


if __name__ == "__main__":
    main()
