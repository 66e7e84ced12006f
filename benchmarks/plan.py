"""Times a plan against an atomic run of the same file, of payments or of a BBU template."""

from argparse import Namespace

from benchmarks import bbu, payments
from benchmarks.atomic import made_atomic
from benchmarks.bbu_workloads import WORKLOADS
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, typical
from benchmarks.figures import parse_options, report

OF_PAYMENTS = ["inserts", "updates", "snapshot"]
_FILL = """INSERT INTO payment SELECT id, '0', 'Earlier', 1, 'EUR', '2020-01-01', NULL, 'ACH'
             FROM unnest(%b::text[]) AS id"""


def prepare(home: BenchHome, name: str, rows: int, seed: int) -> None:
    if name in WORKLOADS:
        return bbu.prepare(home, WORKLOADS[name], rows)
    request_type = payments.request_type("csv")
    if name != "inserts":
        request_type = request_type.replace("'insert'", "'upsert'")
    if name == "snapshot":
        request_type += "[snapshot]\ntable = 'payment'\n"
    home.reset(payments.TABLE, request_type)
    records = payments.records(range(rows), seed)
    if name != "inserts":
        home.connection.execute(_FILL, [records["payment_id"].to_list()])
        home.connection.execute("VACUUM (FREEZE, ANALYZE) payment")
    records.write_csv(home.path / "shared/in/upload.csv")


def measure(home: BenchHome, name: str, options: Namespace) -> None:
    prepare_atomic = made_atomic(home, lambda: prepare(home, name, options.rows, options.seed))

    def timed(command: str) -> Usage:
        prepare_atomic()
        return home.timed(command, *RUN[1:])

    run, plan = map(typical, zip(*[(timed("run"), timed("plan")) for _ in range(options.runs)], strict=True))
    note = f"{plan.seconds:.1f} s against {run.seconds:.1f} s, {plan.megabytes:.0f} MB"
    report(f"plan: {name}, in atomic runs", plan.seconds / run.seconds, "x", note, at_most=1.5)


def main() -> None:
    options = parse_options(__doc__, [*OF_PAYMENTS, *WORKLOADS], usual=OF_PAYMENTS, rows=(1_000_000, 5000))
    with bench_home() as home:
        for name in options.cases:
            measure(home, name, options)


if __name__ == "__main__":
    main()
