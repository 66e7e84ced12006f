"""Times `ftran run` on each shipped bank type, against the same payments as CSV and the usual Python parser.

The case memory runs a large file of each type instead.
"""

import sys
from argparse import Namespace
from pathlib import Path

from benchmarks import bank_files, formats
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, timed, typical
from benchmarks.figures import parse_options, report, report_memory
from ftran.config.new_home import SHIPPED
from ftran.config.request_type import RequestType, TypeSource

_STATEMENT_LINE = """account text NOT NULL, statement text, booking_date date, value_date date,
    amount numeric(14, 2) NOT NULL, currency text NOT NULL, code text, customer_reference text,
    bank_reference text, text text"""
COLUMNS = {
    "BAI2": _STATEMENT_LINE,
    "MT940": _STATEMENT_LINE,
    "CAMT_053": _STATEMENT_LINE,
    "NACHA": """trace_number text PRIMARY KEY, kind text, routing_number text, account text NOT NULL,
        amount numeric(14, 2) NOT NULL, receiver_id text, receiver_name text, effective_date date""",
    "PAIN_001": """end_to_end_id text PRIMARY KEY, amount numeric(14, 2) NOT NULL, currency text NOT NULL,
        creditor_name text, creditor_account text, remittance text, execution_date date,
        debtor_account text""",
}
RIVALS = {
    "BAI2": ("bai2", "import sys; from bai2 import bai2; bai2.parse_from_file(open(sys.argv[1]))"),
    "MT940": ("mt-940", "import sys, mt940; mt940.parse(sys.argv[1])"),
}
RIVALS_PYTHON = Path(__file__).parents[1] / ".venv-dlt/bin/python"
SAMPLE_ROWS = 10_000


class BankCase:
    def __init__(self, home: BenchHome, code: str, rows: int, seed: int) -> None:
        self.home, self.code, self.rows = home, code, rows
        source = TypeSource.read(SHIPPED / "request_types" / f"{code}.toml")
        self.file = home.path / "samples" / f"{code}{RequestType.build(source).file.suffix}"
        self.cents = bank_files.write(code, rows, seed, self.file)
        service = "\n[[services]]\nkind = 'insert'\ntable = 'entry'\n"
        self.request_type = source.toml.replace("process = false", "") + service

    def reset(self) -> None:
        table = f"CREATE TABLE entry ({COLUMNS[self.code]})"
        self.home.reset(table, self.request_type, f"max_file_bytes = {2**32}")

    def run(self) -> Usage:
        self.reset()
        self.home.drop(self.file)
        usage = self.home.timed(*RUN)
        if self.home.value("SELECT ARRAY[count(*), sum(amount) * 100] FROM entry") != [self.rows, self.cents]:
            sys.exit(f"{self.code} gave wrong rows.")
        return usage


def compare(home: BenchHome, codes: list[str], options: Namespace) -> None:
    csv = formats.Plain(home, "csv", options.rows, options.seed)
    cases = [BankCase(home, code, options.rows, options.seed) for code in codes]
    csv.run()  # To warm the cluster up.
    runs = [[case.run() for case in (csv, *cases)] for _ in range(options.runs)]
    of_csv, *usages = map(typical, zip(*runs, strict=True))
    for case, (seconds, megabytes) in zip(cases, usages, strict=True):
        what, note = f"{options.rows:,} entries of {case.code}", f"{seconds:.2f} s, {megabytes:.0f} MB"
        report(what, seconds / of_csv.seconds, "x CSV", note, at_most=4)
        if case.code in RIVALS:
            name, program = RIVALS[case.code]
            theirs = timed([RIVALS_PYTHON, "-c", program, case.file])
            note = f"it only reads them, in {theirs.seconds:.2f} s and {theirs.megabytes:.0f} MB"
            report(f"{what}, against {name}", seconds / theirs.seconds, "x", note, at_most=1)


def memory(home: BenchHome, codes: list[str], options: Namespace) -> None:
    for code in codes:
        sample = BankCase(home, code, SAMPLE_ROWS, options.seed).file.stat().st_size
        rows = options.megabytes * 10**6 * SAMPLE_ROWS // sample
        # A NACHA file cannot count more than 999,999 blocks of ten lines.
        case = BankCase(home, code, min(rows, 9_900_000) if code == "NACHA" else rows, options.seed)
        size = case.file.stat().st_size // 10**6
        report_memory(f"{size:,} MB of {code}, {case.rows:,} entries", case.run().megabytes)
        case.file.unlink()


def main() -> None:
    sizes = {"rows": (200_000, 2_000), "megabytes": (2000, 2)}
    options = parse_options(__doc__, [*COLUMNS, "memory"], usual=list(COLUMNS), runs=3, **sizes)
    codes = [code for code in options.cases if code in COLUMNS] or list(COLUMNS)
    with bench_home() as home:
        (memory if "memory" in options.cases else compare)(home, codes, options)


if __name__ == "__main__":
    main()
