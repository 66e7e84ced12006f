"""Times inputs that nobody tuned for, per byte, as a multiple of the plain payments CSV.

python -m benchmarks.untuned [CASE ...] [--rows N] [--runs N] [--files N]
Every run writes its error log, and its rows are checked.
"""

import argparse
import hashlib
import json
import shutil
import socket
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import polars as pl

from benchmarks.bench_home import BenchHome, bench_home
from benchmarks.delay import delaying
from benchmarks.untuned_cases import CASES, Case, plain
from ftran.demo.sender import HOST, running_sshd
from ftran.store import frames
from ftran.store.embedded import SOCKET, socket_url

GOAL, GOAL_AT_TEN_TIMES, GOAL_MEGABYTES = 3.0, 1.2, 500
OWN_GOALS = {"upload-then-process": 1.6}
SFTP_DELAY, DATABASE_DELAY = 0.020, 0.002
"""Seconds, each way."""


@dataclass(frozen=True)
class Result:
    seconds: float
    peak_megabytes: float
    file_megabytes: float

    @property
    def pace(self) -> float:
        return self.seconds / self.file_megabytes


def measure(home: BenchHome, case: Case, runs: int = 1) -> Result:
    """The median time of runs into an empty database, and their highest peak."""
    results = []
    with ExitStack() as servers:
        config = servers.enter_context(_far_away(home)) if case.is_distant else ""
        for _ in range(runs):
            home.reset(case.tables, case.request_type, config)
            if case.present is not None:
                frames.copy_into(home.connection, "payment", case.present)
            results.append(_run(home, case, "payments.csv"))
            _check(home, case)
    seconds = statistics.median(result.seconds for result in results)
    return Result(seconds, max(result.peak_megabytes for result in results), results[0].file_megabytes)


def last_of_many(home: BenchHome, rows: int, files: int) -> Result:
    home.reset(Case.tables, Case.request_type)
    for number in range(files - 1):
        _run(home, plain(rows, number), f"payments-{number}.csv")
        shutil.rmtree(home.path / "shared" / "archive")
    home.connection.execute("CHECKPOINT")
    case = plain(rows, files - 1)
    result = _run(home, case, "payments.csv")
    _check(home, case)
    return result


def _run(home: BenchHome, case: Case, name: str) -> Result:
    path, logs = home.path / "shared" / "in" / name, home.path / "shared" / "log"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    with path.open("wb") as file:
        for number, records in enumerate(case.records):
            records.write_csv(file, include_header=not number)
    megabytes = path.stat().st_size / 2**20
    seconds, peaks = zip(*(home.timed(*command) for command in case.commands), strict=True)
    return Result(sum(seconds), max(peaks), megabytes)


def _check(home: BenchHome, case: Case) -> None:
    def one(query: str, *parameters: object) -> tuple[object, ...]:
        return home.connection.execute(query, parameters, prepare=False).fetchall()[0]

    total = processed = 0
    for records in case.records:
        taken = records.filter(case.taken)
        total, processed = total + records.height, processed + taken.height
        rows = taken if case.present is None else pl.concat([taken, case.present])
        rows = rows.unique("payment_id", keep="last").sort("payment_id")
        text = rows.select(pl.concat_str(pl.all(), separator="|").str.join("\n")).item()
        line = f"array_to_string(ARRAY[{', '.join(f'{name}::text' for name in rows.columns)}], '|')"
        digest = f"md5(string_agg({line}, E'\\n' ORDER BY payment_id))"
        keys = records["payment_id"].min(), records["payment_id"].max()
        found = one(f"SELECT {digest} FROM payment WHERE payment_id BETWEEN %s AND %s", *keys)
        _require(
            found == (hashlib.md5(text.encode()).hexdigest(),), "The table has other rows than it should."
        )
    file_id, *counts = one("SELECT file_id, processed, failed FROM ftran.file_request ORDER BY 1 DESC")
    _require(counts == [processed, total - processed], f"The file's counts are {counts}.")
    statuses = "count(*), count(*) FILTER (WHERE status = 'PROCESSED') FROM ftran.file_request_detail"
    found = one(f"SELECT {statuses} WHERE file_id = %s", file_id)
    _require(found == (total, processed), f"Its records, and those PROCESSED, are {found}.")
    for table in case.row_for_each:
        _require(one(f"SELECT count(*) >= %s FROM {table}", processed) == (True,), f"{table} lacks rows.")
    logs = (home.path / "shared" / "log").iterdir()
    logged = sum(pl.read_csv(log, columns=["record_no"]).n_unique() for log in logs)
    _require(logged == total - processed, f"The error log names {logged} records.")


def _require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(problem)


@contextmanager
def _far_away(home: BenchHome) -> Iterator[str]:
    """The configuration that reaches the shared folder over SFTP, and both servers through a delay."""

    def to_database() -> socket.socket:
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{home.connection.info.host}/{SOCKET}")
        return server

    # Not on TCP, where any user of this machine would be the database's superuser.
    folder = home.path / "delay"
    folder.mkdir(mode=0o700)
    near_database = socket.create_server(str(folder / SOCKET), family=socket.AF_UNIX)
    near_sftp = socket.create_server((HOST, 0))
    with (
        running_sshd(home.path / "sshd") as sshd,
        delaying(near_sftp, lambda: socket.create_connection((HOST, sshd.port)), SFTP_DELAY),
        delaying(near_database, to_database, DATABASE_DELAY),
    ):
        delayed = replace(sshd, port=near_sftp.getsockname()[1])
        known = sshd.known_hosts.read_text()
        sshd.known_hosts.write_text(known.replace(f"]:{sshd.port} ", f"]:{delayed.port} "))
        url = json.dumps(socket_url(folder))
        yield f"[database]\nurl = {url}\n{delayed.location_toml(home.path / 'shared')}"
    shutil.rmtree(folder)


def _report(name: str, result: Result, base: Result, goal: float) -> None:
    ratio = result.pace / base.pace
    missed = [f"{goal:g} x"] * (ratio > goal) + [f"{GOAL_MEGABYTES} MB"] * (
        result.peak_megabytes > GOAL_MEGABYTES
    )
    print(
        f"{name:20} {result.file_megabytes:5.0f} MB file {result.seconds:7.2f} s {ratio:5.2f} x"
        f" {result.peak_megabytes:4.0f} MB peak{'  over ' + ' and '.join(missed) if missed else ''}",
        flush=True,
    )


def main() -> None:
    names = [*CASES, "ten-times", "fiftieth-file"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the plain case, which sizes the rest")
    parser.add_argument("--runs", type=int, default=1, help="of each case but the last two")
    parser.add_argument("--plain-runs", type=int, default=3)
    parser.add_argument("--files", type=int, default=50, help="for fiftieth-file")
    options = parser.parse_args()
    if unknown := {*options.cases} - {*names}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    with bench_home() as home:
        base = measure(home, plain(options.rows), options.plain_runs)
        _report("plain", base, base, GOAL)
        for name in options.cases:
            if name == "ten-times":
                _report(name, measure(home, plain(10 * options.rows)), base, GOAL_AT_TEN_TIMES)
            elif name == "fiftieth-file":
                _report(name, last_of_many(home, options.rows, options.files), base, GOAL)
            else:
                result = measure(home, CASES[name](options.rows), options.runs)
                _report(name, result, base, OWN_GOALS.get(name, GOAL))


if __name__ == "__main__":
    main()
