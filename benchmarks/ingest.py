"""Times posts of 1,000 payments to the Ingest API of a real `ftran portal`, as their sender sees them.

python -m benchmarks.ingest [POSTS]
"""

import json
import statistics
import subprocess
import sys
import time
import uuid

import httpx

from benchmarks import payments
from benchmarks.bench_home import bench_home

RECORDS = 1000


def main(posts: int = 40) -> None:
    bodies = [
        json.dumps(
            {"records": part.to_dicts(), "idempotency_keys": [uuid.uuid4().hex for _ in range(RECORDS)]}
        )
        for part in payments.records(range(posts * RECORDS), seed=1).iter_slices(RECORDS)
    ]
    with bench_home() as home:
        home.reset(payments.TABLE, payments.request_type("csv"))
        ftran = [sys.executable, "-m", "ftran", "--home", str(home.path)]
        subprocess.run([*ftran, "user", "add", "sender", "--role", "uploader", "--no-password"], check=True)
        token = subprocess.check_output([*ftran, "token", "add", "sender"], text=True).strip()
        log = home.path / "portal.log"
        with log.open("w") as errors:
            portal = subprocess.Popen(
                [*ftran, "portal", "--port", "0", "--log-format", "json"], stderr=errors
            )
        try:
            while "\n" not in log.read_text() and portal.poll() is None:
                time.sleep(0.05)
            url = json.loads(log.read_text().splitlines()[0])["listening"]
            with httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
            ) as client:
                first = _timed("new", client, bodies)
                if _timed("repeated", client, bodies) != first:
                    sys.exit("A repeat got another answer.")
        finally:
            portal.terminate()
            portal.wait()
        ((rows,),) = home.connection.execute("SELECT count(*) FROM payment")
        processed = sum(answer.count('"PROCESSED"') for answer in first)
        print(f"{processed:,} records were answered PROCESSED, and the table has {rows:,} rows.")


def _timed(what: str, client: httpx.Client, bodies: list[str]) -> list[str]:
    answers, times = [], []
    for body in bodies:
        start = time.perf_counter()
        answers.append(client.post("/api/ingest/T", content=body).raise_for_status().text)
        times.append((time.perf_counter() - start) * 1000)
    rest = times[1:]
    print(
        f"{what}: first {times[0]:.0f} ms; then median {statistics.median(rest):.0f}, slowest {max(rest):.0f}"
    )
    return answers


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
