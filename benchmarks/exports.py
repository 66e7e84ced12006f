"""Times an export of payments to a folder, against psql's \\copy of the same query to a file."""

import shutil
from argparse import Namespace

import polars as pl

from benchmarks import payments
from benchmarks.bench_home import BenchHome, Usage, bench_home, timed, typical
from benchmarks.figures import parse_options, report, report_memory
from ftran.config.home import Home
from ftran.store.database import Database
from ftran.store.embedded import find_programs
from ftran.store.frames import copy_into

_COLUMNS = ", ".join(payments.FIELDS)
_MARKING = f"UPDATE payment SET sent = true WHERE NOT sent RETURNING {_COLUMNS}"
# Each case's query, and its kind of file.
CASES = {
    "marking": (_MARKING, "csv"),
    "marking-fixed": (_MARKING, "fixed"),
    "reading": (f"SELECT {_COLUMNS} FROM payment", "csv"),
}
_EXPORT = "[exports.out]\nlayout = 'T'\nquery = 'out.sql'\npath = '@SHARED_DIR/out'\nfile_name = 'out'"


def measure(home: BenchHome, name: str, options: Namespace) -> None:
    (query, kind), out = CASES[name], home.path / "shared" / "out"
    rows = payments.records(range(options.rows), options.seed)
    rows = rows.with_columns(
        pl.col("amount").replace("12.x0", "12"), pl.col("currency").replace("euro", "EUR")
    )
    (home.path / "request_types" / "out.sql").write_text(query)

    def prepare() -> None:
        tables = f"{payments.TABLE}; ALTER TABLE payment ADD sent boolean NOT NULL DEFAULT false"
        home.reset(tables, payments.request_type(kind), _EXPORT)
        copy_into(home.connection, "payment", rows)
        home.connection.execute("VACUUM ANALYZE payment")
        home.connection.execute("CHECKPOINT")
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    def both() -> tuple[Usage, Usage]:
        prepare()
        copy = f"\\copy ({query}) TO '{out / 'out'}' CSV HEADER"
        rival = timed([find_programs(None) / "psql", "-X", Database(Home.load(home.path)).url, "-c", copy])
        prepare()
        ours = home.timed("export", "out")
        with (out / "out").open("rb") as file:
            if sum(1 for _ in file) != options.rows + (kind == "csv"):
                raise SystemExit("The file lacks records.")
        return rival, ours

    rival, ours = map(typical, zip(*[both() for _ in range(options.runs)], strict=True))
    note = f"{ours.seconds:.2f} s against {rival.seconds:.2f} s"
    report(f"export: {name}, against psql", ours.seconds / rival.seconds, "x", note, at_most=2)
    report_memory(f"export: {name}", ours.megabytes)


def main() -> None:
    options = parse_options(__doc__, CASES, rows=(1_000_000, 5000))
    with bench_home() as home:
        for name in options.cases:
            measure(home, name, options)


if __name__ == "__main__":
    main()
