"""Times the API of a real `ftran portal`, as its callers see it: posts of records, and uploads at once."""

import json
import statistics
import sys
import time
import uuid
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import httpx
import polars as pl

from benchmarks import payments
from benchmarks.bench_home import BenchHome, bench_home
from benchmarks.figures import parse_options, report
from benchmarks.rivals.floor import first_bad_field
from benchmarks.servers import portal, with_token

POST_RECORDS = 1000
UPLOADS = 20
PATIENCE_SECONDS = 300
REQUEST_TYPE = payments.request_type("csv")


def valid_count(records: pl.DataFrame) -> int:
    return records.filter(first_bad_field(REQUEST_TYPE).is_null()).height


def post_each(what: str, client: httpx.Client, bodies: list[str]) -> list[str]:
    answers, times = [], []
    for body in bodies:
        start = time.perf_counter()
        answers.append(client.post("/api/ingest/T", content=body).raise_for_status().text)
        times.append((time.perf_counter() - start) * 1000)
    note = f"median of {len(times)}; the first {times[0]:.0f}, the slowest other {max(times[1:]):.0f}"
    report(f"ingest: {POST_RECORDS:,} {what} records", statistics.median(times), "ms", note, at_most=150)
    return answers


def ingest(home: BenchHome, client: httpx.Client, options: Namespace) -> None:
    records = payments.records(range(options.posts * POST_RECORDS), options.seed)
    bodies = [
        json.dumps({"records": part, "idempotency_keys": [uuid.uuid4().hex for _ in part]})
        for part in map(pl.DataFrame.to_dicts, records.iter_slices(POST_RECORDS))
    ]
    answers = post_each("new", client, bodies)
    if post_each("repeated", client, bodies) != answers:
        sys.exit("A repeat got another answer.")
    processed = sum(answer.count('"PROCESSED"') for answer in answers)
    if not processed == valid_count(records) == home.value("SELECT count(*) FROM payment"):
        sys.exit("The answers or the table do not have each valid record once.")


def uploads(home: BenchHome, client: httpx.Client, options: Namespace) -> None:
    records = payments.records(range(UPLOADS * options.rows), options.seed)
    files = [part.write_csv() for part in records.iter_slices(options.rows)]

    def upload(content: str) -> None:
        form = {"data": {"ticket": "INC0000001"}, "files": {"file": (f"{uuid.uuid4()}.csv", content)}}
        client.post("/api/request-types/T/files", **form).raise_for_status()

    start = time.perf_counter()
    with ThreadPoolExecutor(UPLOADS) as senders:
        list(senders.map(upload, files))
    answered = time.perf_counter() - start
    waiting = "SELECT count(*) FROM ftran.file_request WHERE ended_at IS NULL"
    while home.value(waiting) and time.perf_counter() - start < PATIENCE_SECONDS:
        time.sleep(0.05)
    note = f"{options.rows:,} records each; answered in {answered:.1f} s"
    note += f", applied in {time.perf_counter() - start:.1f} s"
    whole = home.value(f"""
        SELECT count(*) FROM ftran.file_request AS f
         WHERE status = 'COMPLETE' AND processed + failed = {options.rows}
           AND (SELECT count(*) FROM ftran.file_request_detail WHERE file_id = f.file_id) = {options.rows}""")
    report(f"uploads: of {UPLOADS} at once, accounted for", whole, "files", note, at_least=UPLOADS)
    if home.value("SELECT count(*) FROM payment") != valid_count(records):
        sys.exit("The table does not have each valid record once.")


def main() -> None:
    cases = {"ingest": ingest, "uploads": uploads}
    options = parse_options(__doc__, cases, posts=(40, 3), rows=(10_000, 200))
    with bench_home() as home:
        for name in options.cases:
            home.reset(payments.TABLE, REQUEST_TYPE)
            with portal(home, **with_token(home, "uploader")) as client:
                cases[name](home, client, options)


if __name__ == "__main__":
    main()
