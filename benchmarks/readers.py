"""Payments with a lookup, through a Python reader and in a zip, each against a plain CSV run.

lookup     each payment finds its account's id among 100,000
changing   the same, where one payment in a hundred finds no account, and adds it
python     csv.DictReader as the reader
zip        an atomic zip of the file and a small one
"""

import zipfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks import payments
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, typical
from benchmarks.figures import parse_options, report

_ACCOUNTS = """
ALTER TABLE payment ADD account_id bigint;
CREATE TABLE account (account_id bigserial PRIMARY KEY, number text UNIQUE);
INSERT INTO account (number) SELECT lpad(n::text, 10, '0') FROM generate_series(0, 99999) AS n;
ANALYZE account"""
_OPENING = """
[[services]]
kind = 'insert'
table = 'account'
columns = { number = 'account' }
when = 'account_id IS NULL'"""
_LOOKUP = """{ name = 'account_id', \
lookup = { table = 'account', match = { number = 'account' }, take = 'account_id' } }"""
_READER = """import csv, io
def read(stream):
    return csv.DictReader(io.TextIOWrapper(stream, 'utf-8', newline=''))"""
_MEMBERS = """atomic = true
members = [{ name = 'first', request_type = 'P' }, { name = 'rest', request_type = 'P' }]"""


def _plain(home: BenchHome, records: pl.DataFrame, folder: Path) -> None:
    home.reset(payments.TABLE, payments.request_type("csv"))
    records.write_csv(folder / "a.csv")


def _lookup(home: BenchHome, records: pl.DataFrame, folder: Path, more: str = "") -> None:
    request_type = payments.request_type("csv").replace("}]\n[file]", f"}}, {_LOOKUP}]\n[file]")
    home.reset(f"{payments.TABLE}; {_ACCOUNTS}", request_type + more)
    records.write_csv(folder / "a.csv")


def _changing(home: BenchHome, records: pl.DataFrame, folder: Path) -> None:
    is_new = pl.int_range(pl.len()) % 100 == 0
    number = pl.when(is_new).then("9" + pl.col("payment_id").str.tail(9)).otherwise("account")
    _lookup(home, records.with_columns(account=number), folder, _OPENING)


def _python(home: BenchHome, records: pl.DataFrame, folder: Path) -> None:
    (home.path / "own.py").write_text(_READER)
    request_type = payments.request_type("csv", "reader = 'own:read'\nextension = 'csv'")
    home.reset(payments.TABLE, request_type.replace("format = 'csv'", "format = 'python'"))
    records.write_csv(folder / "a.csv")


def _zip(home: BenchHome, records: pl.DataFrame, folder: Path) -> None:
    home.reset(payments.TABLE, _MEMBERS)
    (home.path / "request_types/P.toml").write_text(payments.request_type("csv"))
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("first.csv", records[:10].write_csv())
        archive.writestr("rest.csv", records[10:].write_csv())


_Prepare = Callable[[BenchHome, pl.DataFrame, Path], None]
CASES: dict[str, _Prepare] = {"lookup": _lookup, "changing": _changing, "python": _python, "zip": _zip}


def _run(home: BenchHome, prepare: _Prepare, records: pl.DataFrame) -> Usage:
    prepare(home, records, home.path / "shared/in")
    usage = home.timed(*RUN)
    assert home.value("SELECT count(*) FROM payment") == records.height
    return usage


def main() -> None:
    options = parse_options(__doc__, CASES, runs=3, rows=(1_000_000, 20_000))
    records = payments.records(range(options.rows), options.seed)
    records = records.filter(pl.col("amount") != "12.x0", pl.col("currency") != "euro")
    records = records.with_columns(pl.col("account").str.tail(5).str.zfill(10))
    with bench_home() as home:
        plain = typical(_run(home, _plain, records) for _ in range(options.runs))
        report("readers plain", plain.seconds, "s", f"{plain.megabytes:.0f} MB")
        for name in options.cases:
            usage = typical(_run(home, CASES[name], records) for _ in range(options.runs))
            note = f"{usage.seconds:.1f} s, {usage.megabytes:.0f} MB"
            report(f"readers {name}: against the plain run", usage.seconds / plain.seconds, "times", note)


if __name__ == "__main__":
    main()
