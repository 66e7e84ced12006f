"""Sets up the atomic run that a plan and an undo are measured against."""

import tomllib
from collections.abc import Callable

import polars as pl

from benchmarks.bench_home import RUN, BenchHome

_FAILED = """SELECT coalesce(array_agg(record_no - 1), '{}') FROM ftran.file_request_detail
              WHERE status IN ('ERROR', 'RETRYLIMITEXCEED')"""


def made_atomic(home: BenchHome, prepare: Callable[[], None]) -> Callable[[], None]:
    """Like `prepare`, which sets up the tables and drops upload.csv, but for an atomic type.

    One failed record would roll the file back, so a first run finds those to leave out.
    """
    upload = home.path / "shared/in/upload.csv"
    prepare()
    records = pl.read_csv(upload, infer_schema=False)
    home.timed(*RUN)
    records = records.filter(~pl.int_range(pl.len()).is_in(home.value(_FAILED)))

    def prepare_atomic() -> None:
        prepare()
        records.write_csv(upload)
        if "atomic" not in tomllib.loads(request_type := home.request_type_file.read_text()):
            home.request_type_file.write_text(f"atomic = true\n{request_type}")

    return prepare_atomic
