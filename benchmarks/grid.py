"""Times the grid of failed rows, over HTTP: a facility job in which every row fails, among many others."""

import re
import time

import httpx

from benchmarks.bench_home import BenchHome
from benchmarks.figures import report
from benchmarks.servers import portal, signed_in

_NAMES = (
    "Sequence Number,Customer Facility Code,Customer Facility Name,ISO Country Code,City,Postal Code,Region,"
    "Street Name,Street Number,Sub Area,Apartment or Floor,PO Box Number,District,Customer Facility Status,"
    "Customer Code,Action\n"
)


def failing_job(home: BenchHome, rows: int) -> int:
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
        report(
            f"grid: {name}",
            round(slowest * 1000),
            "ms",
            f"slowest of {tries}; {rows:,} failed rows",
            at_most=500,
        )
        return answers[0].text

    def pressed(name: str, action: str, form: dict[str, str]) -> None:
        start = time.perf_counter()
        client.post(f"{path}/{action}", data=form, follow_redirects=True).raise_for_status()
        report(
            f"grid: {name}", round((time.perf_counter() - start) * 1000), "ms", "with the page that follows"
        )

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


def among_stored(home: BenchHome, rows: int, tries: int) -> None:
    """It is a case of `answers`, which has stored the other records."""
    file_id = failing_job(home, rows)
    with portal(home, **signed_in(home)) as client:
        measure(home, client, f"/files/{file_id}/fix", rows, tries)
