"""Times each feature through the command line, the daemon, the portal and the API, small and large.

A time runs from handing the file in until it is closed, and its acknowledgement delivered. The servers are
up, and have had one file. The payments are shuffled, and saved as a spreadsheet would. The case answers times
find, reconcile and erase.
"""

import re
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import polars as pl

from benchmarks import banks, children, payments, readers
from benchmarks.bench_home import BenchHome, bench_home
from benchmarks.figures import parse_options, report
from benchmarks.guards import GUARDS
from benchmarks.servers import portal, signed_in, with_token
from ftran import demo

SMALL = 50
TICKET = "INC0000001"
PATIENCE_SECONDS = 300
_UNFINISHED = """
SELECT NOT EXISTS (SELECT FROM ftran.file_request WHERE request_type = '{code}' AND closed_at IS NOT NULL)"""
_FEED = "[feeds.{code}]\nrequest_type = '{code}'\npath = '@SHARED_DIR/{code}'\nevery_seconds = 3600\n"
_ANSWER = """[exports.answer_{code}]
after = '{code}'
layout = 'PAYMENT_RESULTS'
query = 'PAYMENT_RESULTS.sql'
path = '@SHARED_DIR/out'
file_name = '{code}.csv'
"""
_ENTITY = "[entities.payer.sections]\nPayment = { table = 'payment', code = 'account' }\n"

Prepare = Callable[[BenchHome, int, int, Path], object]
"""Resets the home with the request type T, and writes so many records, from a seed, into a folder."""
HandIn = Callable[[str, Path], object]


def _valid(rows: int, seed: int) -> pl.DataFrame:
    records = payments.records(range(rows), seed).sample(fraction=1, shuffle=True, seed=seed)
    return records.with_columns(
        pl.col("amount").replace("12.x0", "12"),
        pl.col("currency").replace("euro", "EUR"),
        pl.col("account").str.tail(5).str.zfill(10),
    )


def _payments(home: BenchHome, rows: int, seed: int, folder: Path, top: str = "", end: str = "") -> None:
    home.reset(payments.TABLE, payments.request_type("csv", top=top) + end)
    saved = {"separator": ";", "line_terminator": "\r\n", "quote_style": "always", "include_bom": True}
    _valid(rows, seed).rename(str.upper).write_csv(folder / "a.csv", **saved)


def _of_readers(name: str, home: BenchHome, rows: int, seed: int, folder: Path) -> None:
    readers.CASES[name](home, _valid(rows, seed), folder)


def _children(kind: str, home: BenchHome, rows: int, seed: int, folder: Path) -> None:
    home.reset(children.TABLES, children.request_type(kind))
    children.write(kind, rows, seed, folder)


def _bank(code: str, home: BenchHome, rows: int, seed: int, folder: Path) -> None:
    case = banks.BankCase(home, code, rows, seed)
    case.reset()
    shutil.move(case.file, folder)


FEATURES: dict[str, Prepare] = {
    "plain": _payments,
    "record-id": partial(_payments, top="record_id = ['payment_id']\nreconcile = ['amount']"),
    "guards": partial(_payments, end=GUARDS),
    "acknowledged": _payments,
    **{name: partial(_of_readers, name) for name in ("lookup", "python", "zip")},
    **{f"children-{kind}": partial(_children, kind) for kind in ("csv", "json-lines")},
    **{code: partial(_bank, code) for code in banks.COLUMNS},
}


@contextmanager
def by_command(home: BenchHome) -> Iterator[HandIn]:
    def hand_in(code: str, file: Path) -> None:
        _drop(home, code, file)
        home.timed("run", "--feed", code)

    yield hand_in


@contextmanager
def by_daemon(home: BenchHome) -> Iterator[HandIn]:
    with subprocess.Popen(home.command("daemon"), stderr=subprocess.DEVNULL) as process:
        try:
            yield partial(_drop, home)
        finally:
            process.terminate()


@contextmanager
def by_portal(home: BenchHome) -> Iterator[HandIn]:
    with portal(home, **signed_in(home)) as client:
        yield lambda code, file: _upload(client, "/upload", file, request_type=code)


@contextmanager
def by_api(home: BenchHome) -> Iterator[HandIn]:
    with portal(home, **with_token(home, "operator")) as client:
        yield lambda code, file: _upload(client, f"/api/request-types/{code}/files", file)


WAYS = {"command": by_command, "daemon": by_daemon, "portal": by_portal, "API": by_api}


def _drop(home: BenchHome, code: str, file: Path) -> None:
    """Moved in whole, as a careful sender does."""
    Path(shutil.copy(file, home.path / "shared")).rename(home.path / "shared" / code / file.name)


def _upload(client: httpx.Client, path: str, file: Path, **form: str) -> None:
    with file.open("rb") as stream:
        sent = {"data": {"ticket": TICKET, **form}, "files": {"file": stream}}
        client.post(path, **sent, follow_redirects=True).raise_for_status()


def _set_up(home: BenchHome, codes: list[str], *, is_answered: bool) -> None:
    """A request type and a feed for each file, so that none repeats another."""
    config = home.path / "ftran.toml"
    for folder in ("out", *codes):
        shutil.rmtree(home.path / "shared" / folder, ignore_errors=True)
        (home.path / "shared" / folder).mkdir()
    for code in codes:
        shutil.copy(home.request_type_file, home.request_type_file.with_stem(code))
        config.write_text(f"{config.read_text()}\n{(_FEED + _ANSWER * is_answered).format(code=code)}")
    for answer in Path(demo.__file__).parent.glob("PAYMENT_RESULTS.*"):
        shutil.copy(answer, home.request_type_file.parent)


def _seconds_for(home: BenchHome, hand_in: HandIn, code: str, file: Path, *, is_answered: bool) -> float:
    for table in ("payment", "allocation", "entry"):
        if home.value(f"SELECT to_regclass('{table}')"):
            home.connection.execute(f"TRUNCATE {table}")
    answer, start = home.path / "shared" / "out" / f"{code}.csv", time.perf_counter()
    hand_in(code, file)
    while home.value(_UNFINISHED.format(code=code)) or (is_answered and not answer.exists()):
        if time.perf_counter() - start > PATIENCE_SECONDS:
            sys.exit(f"The file of {code} did not end.")
        time.sleep(0.01)
    seconds = time.perf_counter() - start
    if home.value("SELECT bool_or(status <> 'COMPLETE' OR failed * 10 > total) FROM ftran.file_request"):
        sys.exit(f"The file of {code} was not applied.")
    return seconds


def through_each_way(home: BenchHome, name: str, options: Namespace) -> None:
    sizes, is_answered = {"WARM": SMALL + 1, "SMALL": SMALL, "LARGE": options.rows}, name == "acknowledged"
    folders = {code: home.path / "samples" / name / code for code in sizes}
    for code, folder in folders.items():
        folder.mkdir(parents=True)
        FEATURES[name](home, sizes[code], options.seed, folder)
    # Only a feed's files are acknowledged.
    for way in list(WAYS)[: 2 if is_answered else None]:
        with TemporaryDirectory() as unused:
            FEATURES[name](home, SMALL, options.seed, Path(unused))
        _set_up(home, list(sizes), is_answered=is_answered)
        with WAYS[way](home) as hand_in:
            _, small, large = (
                _seconds_for(home, hand_in, code, next(folders[code].iterdir()), is_answered=is_answered)
                for code in sizes
            )
        report(f"{name}, by {way}", large, "s", f"{options.rows:,} records; {small:.2f} s for {SMALL}")


def answers(home: BenchHome, options: Namespace) -> None:
    def timed(what: str, ask: Callable[[], object]) -> None:
        start = time.perf_counter()
        ask()
        report(what, time.perf_counter() - start, "s", f"{rows:,} records stored")

    def get(client: httpx.Client, path: str, expected: str) -> str:
        if expected not in (text := client.get(path).raise_for_status().text):
            sys.exit(f"{path} does not show {expected}.")
        return text

    def erase_on_page(client: httpx.Client, code: str) -> None:
        plan = get(client, f"/entities/payer/erase?code={code}", "fingerprint")
        form = {
            "code": code,
            "ticket": TICKET,
            "fingerprint": re.findall(r'"fingerprint" value="(\w+)', plan),
        }
        client.post("/entities/payer/erase", data=form).raise_for_status()

    def erase_by_api(client: httpx.Client, code: str) -> None:
        plan = client.get(f"/api/entities/payer/erase?code={code}").raise_for_status().json()
        body = {"code": code, "ticket": TICKET, "fingerprint": plan["fingerprint"]}
        client.post("/api/entities/payer/erase", json=body).raise_for_status()

    for rows in (SMALL, options.rows):
        FEATURES["record-id"](home, rows, options.seed, home.path / "shared" / "in")
        (config := home.path / "ftran.toml").write_text(config.read_text() + _ENTITY)
        home.timed("db", "migrate")
        home.timed("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in")
        records = _valid(rows, options.seed).unique("account", maintain_order=True)
        sought, (first, second, third) = records["payment_id"][3], records["account"][:3]
        home.connection.execute("DELETE FROM payment WHERE account = ANY(%s)", [[first, second, third]])
        today = time.strftime("%F")
        timed("find, by command", partial(home.timed, "find", sought))
        timed("reconcile, by command", partial(home.timed, "reconcile", "--from", today, "--to", today))
        timed("erase, by command", partial(home.timed, "erase", "payer", first, "--ticket", TICKET, "--yes"))
        with portal(home, **signed_in(home)) as client:
            get(client, "/", "ftran")
            timed("find, by portal", partial(get, client, f"/search?q={sought}", "a.csv"))
            timed("reconcile, by portal", partial(get, client, "/reconciliation", f"{rows:,}"))
            timed("erase, by portal", partial(erase_on_page, client, second))
        with portal(home, **with_token(home, "operator")) as client:
            get(client, "/api/me", "operator")
            timed("find, by API", partial(get, client, f"/api/find?value={sought}", "a.csv"))
            timed("reconcile, by API", partial(get, client, "/api/reconciliation", str(rows)))
            timed("erase, by API", partial(erase_by_api, client, third))
        if home.value("SELECT count(*) FROM ftran.erasure") != 3:
            sys.exit("Not every entity was erased.")


def main() -> None:
    options = parse_options(__doc__, [*FEATURES, "answers"], rows=(100_000, 500))
    with bench_home() as home:
        for name in options.cases:
            answers(home, options) if name == "answers" else through_each_way(home, name, options)


if __name__ == "__main__":
    main()
