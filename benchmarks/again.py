"""Times the overlap check against release 0.1.0, and `record_id` with many million ids behind it."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks import payments
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, check_out, timed, typical
from benchmarks.figures import parse_options, report, report_memory

RELEASE = "3a9963e"
WITHOUT_KEY = payments.TABLE.replace(" PRIMARY KEY", "")
EARLIER_FILES = 3


def files(home: BenchHome, rows: int, seed: int) -> Iterator[tuple[Path, range]]:
    for number in itertools.count():
        yield (
            home.path / "shared" / "in" / f"{seed}-{number}.csv",
            range(number * rows + 1, (number + 1) * rows + 1),
        )


def drop(path: Path, rows: range, seed: int) -> None:
    payments.records(rows, seed).write_csv(path)


def overlap(home: BenchHome, rows: int, runs: int, seed: int) -> None:
    """With a primary key, a file is only hashed. Without one, it is also looked up among the earlier ones."""
    check_out(RELEASE, home.path / "released")
    for name, table in (("with a primary key", payments.TABLE), ("without one", WITHOUT_KEY)):
        usages: dict[Path | None, list[Usage]] = {}
        for code in [home.path / "released", None] * 2:
            home.reset(table, payments.request_type("csv"))
            home.connection.execute("DROP SCHEMA ftran CASCADE")
            # `python -m` finds the package in its working folder first.
            timed(home.command("db", "migrate"), cwd=code)
            for number, (path, numbers) in zip(
                range(EARLIER_FILES + runs), files(home, rows, seed), strict=False
            ):
                drop(path, numbers, seed)
                home.connection.execute("CHECKPOINT")
                usage = timed(home.command(*RUN), cwd=code)
                usages.setdefault(code, []).extend([usage] * (number >= EARLIER_FILES))
        before, now = (typical(found).seconds for found in usages.values())
        report(
            f"overlap check, {name}", now / before, "x", f"{now:.2f} s against {before:.2f} s", at_most=1.05
        )


def ids(home: BenchHome, rows: int, runs: int, seed: int, earlier: int) -> None:
    """Two request types fill one table in turns. The index sees only hashes, so ids in order are no help."""
    home.reset(payments.TABLE, payments.request_type("csv", top='record_id = ["payment_id"]'))
    home.request_type_file.with_stem("PLAIN").write_text(payments.request_type("csv"))
    coming = files(home, rows, seed)

    def run(code: str, count: int = rows) -> Usage:
        path, numbers = next(coming)
        drop(path, numbers[:count], seed)
        home.connection.execute("CHECKPOINT")
        return home.timed(*(code if word == "T" else word for word in RUN))

    for _ in range(earlier):
        run("T")
    pairs = [(run("T"), run("PLAIN")) for _ in range(runs)]
    with_id, plain = (typical(usages) for usages in zip(*pairs, strict=True))
    note = f"{with_id.seconds:.2f} s against {plain.seconds:.2f} s"
    report(f"record_id, after {earlier} files", with_id.seconds / plain.seconds, "x", note, at_most=1.35)
    report_memory("record_id", with_id.megabytes)
    report("record_id, 100 records then", typical(run("T", 100) for _ in range(runs)).seconds, "s", at_most=1)

    applied = home.value("SELECT count(*) FROM payment")
    first = payments.records(range(1, rows + 1), seed).filter(pl.col("currency") != "euro")
    first.reverse().write_csv(home.path / "shared" / "in" / "again.csv")
    again = home.timed(*RUN)
    if home.value("SELECT count(*) FROM payment") != applied:
        raise SystemExit("A record was applied twice.")
    report("record_id, a file that comes again", again.seconds / plain.seconds, "x", f"{again.seconds:.2f} s")
    report_memory("record_id, a file that comes again", again.megabytes)


def main() -> None:
    options = parse_options(__doc__, ["overlap", "ids"], runs=3, rows=(1_000_000, 20_000), earlier=(49, 3))
    with bench_home() as home:
        if "overlap" in options.cases:
            overlap(home, options.rows, options.runs, options.seed)
        if "ids" in options.cases:
            ids(home, options.rows, options.runs, options.seed, options.earlier)


if __name__ == "__main__":
    main()
