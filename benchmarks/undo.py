"""Times an atomic run of a BBU template, and then its undo, each as a whole process.

Usage: python -m benchmarks.undo [TEMPLATE ...] [--rows N]
"""

import argparse
import tomllib

import polars as pl

from benchmarks.bbu import prepare
from benchmarks.bbu_workloads import WORKLOADS
from benchmarks.bench_home import RUN, BenchHome, bench_home

DEFAULT = ["BLK_UPDATE_FACILITY", "BLK_UPDATE_NAME_ADDRESS"]
_FAILED = "SELECT record_no - 1 FROM ftran.file_request_detail WHERE status IN ('ERROR', 'RETRYLIMITEXCEED')"


def measure(home: BenchHome, name: str, rows: int) -> str:
    # One failed record would roll an atomic file back, so a first run finds those to leave out.
    prepare(home, WORKLOADS[name], rows)
    upload, request_type = home.path / "shared/in/upload.csv", home.path / "request_types/T.toml"
    records = pl.read_csv(upload, infer_schema=False)
    home.timed(*RUN)
    failed = [number for (number,) in home.connection.execute(_FAILED)]
    prepare(home, WORKLOADS[name], rows)
    records.filter(~pl.int_range(pl.len()).is_in(failed)).write_csv(upload)
    if "atomic" not in tomllib.loads(request_type.read_text()):
        request_type.write_text(f"atomic = true\n{request_type.read_text()}")
    home.connection.execute("COMMENT ON TABLE mdm.facility_row IS 'ftran: scratch'")

    run, _ = home.timed(*RUN)
    ((changed,),) = home.connection.execute("SELECT sum(row_count) FROM ftran.history_change_set")
    home.connection.execute("CHECKPOINT")
    undo, megabytes = home.timed("undo", "1", "--yes")
    return (
        f"{name}: {rows - len(failed):,} records, {changed:,} changes; atomic run {run:.1f} s, "
        f"undo {undo:.1f} s ({undo / run:.2f} times) in {megabytes:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", nargs="*", metavar="TEMPLATE", help=", ".join(WORKLOADS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with bench_home() as home:
        for name in options.templates or DEFAULT:
            print(measure(home, name, options.rows), flush=True)


if __name__ == "__main__":
    main()
