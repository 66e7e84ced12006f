"""Times a plan against an atomic run of the same file, each as a whole process.

Usage: python -m benchmarks.plan [WORKLOAD ...] [--rows N]
A workload is `inserts`, `updates`, `snapshot` or a BBU template.
"""

import argparse

import polars as pl

from benchmarks import bbu, payments
from benchmarks.bbu_workloads import WORKLOADS
from benchmarks.bench_home import RUN, BenchHome, bench_home

OF_PAYMENTS = ["inserts", "updates", "snapshot"]
_FAILED = "SELECT record_no - 1 FROM ftran.file_request_detail WHERE status = 'ERROR'"
_FILL = """INSERT INTO payment SELECT id, '0', 'Earlier', 1, 'EUR', '2020-01-01', NULL, 'ACH'
             FROM unnest(%b::text[]) AS id"""


def prepare(home: BenchHome, name: str, rows: int) -> None:
    if name in WORKLOADS:
        return bbu.prepare(home, WORKLOADS[name], rows)
    request_type = payments.request_type("csv")
    if name != "inserts":
        request_type = request_type.replace("'insert'", "'upsert'")
    if name == "snapshot":
        request_type += "[snapshot]\ntable = 'payment'\n"
    home.reset(payments.TABLE, request_type)
    records = payments.records(range(rows), 1)
    if name != "inserts":
        home.connection.execute(_FILL, [records["payment_id"].to_list()])
        home.connection.execute("VACUUM (FREEZE, ANALYZE) payment")
    records.write_csv(home.path / "shared/in/upload.csv")


def measure(home: BenchHome, name: str, rows: int) -> str:
    upload, request_type = home.path / "shared/in/upload.csv", home.path / "request_types/T.toml"
    # One failed record would roll an atomic file back, so a first run finds those to leave out.
    prepare(home, name, rows)
    records = pl.read_csv(upload, infer_schema=False)
    home.timed(*RUN)
    records = records.filter(~pl.int_range(pl.len()).is_in([n for (n,) in home.connection.execute(_FAILED)]))

    def timed(command: str) -> tuple[float, float]:
        prepare(home, name, rows)
        records.write_csv(upload)
        if "atomic" not in request_type.read_text():
            request_type.write_text(f"atomic = true\n{request_type.read_text()}")
        return home.timed(command, *RUN[1:])

    (run, _), (plan, megabytes) = timed("run"), timed("plan")
    return (
        f"{name}: {records.height:,} records; atomic run {run:.1f} s, "
        f"plan {plan:.1f} s ({plan / run:.2f} times) in {megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=", ".join([*OF_PAYMENTS, *WORKLOADS])
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with bench_home() as home:
        for name in options.workloads or OF_PAYMENTS:
            print(measure(home, name, options.rows), flush=True)


if __name__ == "__main__":
    main()
