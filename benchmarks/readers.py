"""Payments with a lookup, through a Python reader and in a zip, each against a plain CSV run.

lookup     each payment finds its account's id among 100,000
changing   the same, where a trigger adds each account that is not found: a hundredth of the rows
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
INSERT INTO account (number) SELECT lpad(n::text, 10, '0') FROM generate_series(0, 99999) AS n; ANALYZE account"""
_OPENING = """
DELETE FROM account;
CREATE FUNCTION opened() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO account (number) VALUES (NEW.account) ON CONFLICT DO NOTHING; RETURN NEW;
END $$;
CREATE TRIGGER opened AFTER INSERT ON payment FOR EACH ROW EXECUTE FUNCTION opened()"""
_LOOKUP = "{ name = 'account_id', lookup = { table = 'account', match = { number = 'account' }, take = 'account_id' } }"
_READER = "import csv, io\ndef read(stream):\n    return csv.DictReader(io.TextIOWrapper(stream, 'utf-8', newline=''))"
_MEMBERS = "atomic = true\nmembers = [{ name = 'first', request_type = 'P' }, { name = 'rest', request_type = 'P' }]"


def _plain(home: BenchHome, records: pl.DataFrame, folder: Path) -> None:
    home.reset(payments.TABLE, payments.request_type("csv"))
    records.write_csv(folder / "a.csv")


def _lookup(home: BenchHome, records: pl.DataFrame, folder: Path, more: str = "") -> None:
    request_type = payments.request_type("csv").replace("}]\n[file]", f"}}, {_LOOKUP}]\n[file]")
    home.reset(f"{payments.TABLE}; {_ACCOUNTS}; {more}", request_type)
    records.write_csv(folder / "a.csv")


def _changing(home: BenchHome, records: pl.DataFrame, folder: Path) -> None:
    _lookup(home, records, folder, _OPENING)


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
            some = records[: options.rows // 100] if name == "changing" else records
            usage = typical(_run(home, CASES[name], some) for _ in range(options.runs))
            note = f"{some.height / usage.seconds:,.0f} records a second, {usage.megabytes:.0f} MB"
            report(f"readers {name}", usage.seconds, "s", note)


if __name__ == "__main__":
    main()
