"""How much faster four workers are than one, with a slow HTTP service: python -m benchmarks.workers"""

import argparse
import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.bench_home import RUN, BenchHome, bench_home
from ftran.store import pools

GOAL = 3.5
REQUEST_TYPE = """
key = ["id"]
fields = [{{name = "id"}}, {{name = "amount", type = "decimal"}}]
services = [{{kind = "http", url = "{url}"}}]
"""


def slow_service(seconds_per_record: float, seen: list[str]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            records = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["records"]
            seen.extend(record["id"] for record in records)
            time.sleep(seconds_per_record * len(records))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"results": [{"status": "PROCESSED"}] * len(records)}).encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def seconds_with(home: BenchHome, workers: int, records: int, url: str) -> float:
    """The whole command, from its start to its exit. The workers are already up."""
    home.reset("SELECT", REQUEST_TYPE.format(url=url))
    lines = "".join(f"P{number},{number}.25\n" for number in range(records))
    (home.path / "shared" / "in" / "PAY.csv").write_text(f"id,amount\n{lines}")
    command = [sys.executable, "-m", "ftran", "worker", "--thread-pool", "bench", "--home", str(home.path)]
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(workers)]
    try:
        while pools.threads(home.connection, "bench") < workers:
            if any(process.poll() is not None for process in processes):
                sys.exit("A worker did not start.")
            time.sleep(0.1)
        return home.timed(*RUN, "--thread-pool", "bench")[0]
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=4000)
    parser.add_argument("--milliseconds", type=float, default=8, help="the service's time for each record")
    given = parser.parse_args()
    seen: list[str] = []
    seconds = {}
    with slow_service(given.milliseconds / 1000, seen) as service, bench_home() as home:
        for workers in (1, 4):
            seen.clear()
            url = f"http://127.0.0.1:{service.server_port}/"
            seconds[workers] = seconds_with(home, workers, given.records, url)
            if not len(seen) == len(set(seen)) == given.records:
                sys.exit("The service did not get each record once.")
            print(f"{workers} in the pool: {seconds[workers]:.2f} s")
        service.shutdown()
    ratio = seconds[1] / seconds[4]
    print(f"Four workers are {ratio:.2f} times as fast as one. The goal is {GOAL}.")
    sys.exit(ratio < GOAL)


if __name__ == "__main__":
    main()
