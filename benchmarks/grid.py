"""Times the grid of failed rows, over HTTP: a facility job in which every row fails, among many others."""

import re
import time

import httpx

from benchmarks.bench_home import BenchHome, bench_home
from benchmarks.figures import parse_options, report
from benchmarks.portal import TRIES, fill
from benchmarks.servers import portal
from ftran.config.home import Home
from ftran.portal.access import accounts, sessions
from ftran.portal.access.visit import CSRF_HEADER, csrf_token_of

_NAMES = (
    "Sequence Number,Customer Facility Code,Customer Facility Name,ISO Country Code,City,Postal Code,Region,"
    "Street Name,Street Number,Sub Area,Apartment or Floor,PO Box Number,District,Customer Facility Status,"
    "Customer Code,Action\n"
)


def failing_job(home: BenchHome, rows: int) -> int:
    home.connection.execute(
        "SELECT setval(pg_get_serial_sequence('ftran.file_request', 'file_id'), 10000000)"
    )
    home.timed("init", "--pack", "bbu")
    path = home.path / "yards.csv"
    path.write_text(
        _NAMES + "".join(f"{n},Y{n:06},Yard {n},UK,Leeds,,,Dock Road,{n},,,,,A,,\n" for n in range(rows))
    )
    home.timed("upload", str(path), "--request-type", "BLK_UPDATE_FACILITY")
    return int(home.connection.execute("SELECT max(file_id) FROM ftran.file_request").fetchall()[0][0])


def measure(home: BenchHome, client: httpx.Client, path: str, rows: int, tries: int) -> None:
    def opened(name: str, query: str = "") -> str:
        answers = [client.get(path + query).raise_for_status() for _ in range(tries)]
        slowest = max(answer.elapsed.total_seconds() for answer in answers)
        report(name, round(slowest * 1000), "ms", f"slowest of {tries}; {rows:,} failed rows", at_most=500)
        return answers[0].text

    def pressed(name: str, action: str, form: dict[str, str]) -> None:
        start = time.perf_counter()
        client.post(f"{path}/{action}", data=form, follow_redirects=True).raise_for_status()
        report(name, round((time.perf_counter() - start) * 1000), "ms", "with the page that follows")

    opened("open")
    opened("last page", f"?after={rows - 10}")
    pressed("save a row", "row", {"cell-1-3-typed": "GB"})
    pressed("replace in all", "replace", {"in": "3", "find": "UK", "put": "GB"})
    opened("open, all changed")
    pressed("check", "check", {})
    agreed = re.findall(r'name="fingerprint" value="(\w+)"', opened("open, all checked"))
    pressed("send", "send", {"fingerprint": agreed[0]})
    while home.connection.execute("SELECT FROM ftran.file_request WHERE closed_at IS NULL").rowcount:
        time.sleep(0.1)
    if home.connection.execute("SELECT FROM mdm.facility WHERE country_code = 'GB'").rowcount != rows:
        raise SystemExit("The fixed rows were not all applied.")


def main() -> None:
    sizes = {"files": (10_000, 100), "records": (50_000_000, 20_000), "rows": (10_000, 500)}
    options = parse_options(__doc__, **sizes)
    with bench_home() as home:
        fill(home, options.files, options.records)
        file_id = failing_job(home, options.rows)
        session = sessions.start(
            home.connection, Home.load(home.path).portal, accounts.get(home.connection, "operator")
        )
        with portal(home, cookies={"ftran_session": session}) as client:
            client.headers[CSRF_HEADER] = csrf_token_of(session)
            measure(home, client, f"/files/{file_id}/fix", options.rows, TRIES * options.runs)


if __name__ == "__main__":
    main()
