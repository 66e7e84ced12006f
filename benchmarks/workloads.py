"""The two workloads that are timed against a floor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks import facilities, payments
from benchmarks.bench_home import BenchHome


@dataclass(frozen=True)
class Workload:
    name: str
    request_type: str
    tables: Callable[[int], str]
    """For a number of rows."""
    records: Callable[[int, int], pl.DataFrame]
    """For a number of rows and a seed."""
    results: tuple[str, ...]
    """The tables, or queries, that hold what a load writes."""

    def write(self, home: BenchHome, rows: int, seed: int) -> Path:
        file = home.path / "samples" / f"{self.name}.csv"
        file.unlink(missing_ok=True)
        self.records(rows, seed).write_csv(file)
        return file

    def reset(self, home: BenchHome, rows: int) -> None:
        home.reset(self.tables(rows), self.request_type)
        # Only a table with rows: statistics that say "empty" would mislead every plan.
        if self.name == "facilities":
            home.connection.execute("VACUUM (FREEZE, ANALYZE) facility")
            home.connection.execute("CHECKPOINT")


PAYMENTS = Workload(
    "payments",
    payments.request_type("csv"),
    lambda _: payments.TABLE,
    lambda rows, seed: payments.records(range(1, rows + 1), seed),
    ("payment",),
)
FACILITIES = Workload(
    "facilities",
    facilities.REQUEST_TYPE,
    facilities.tables,
    facilities.records,
    ("facility", "customer_facility", "(SELECT code, name FROM facility_history)"),
)
WORKLOADS = {workload.name: workload for workload in (PAYMENTS, FACILITIES)}
