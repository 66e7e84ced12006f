"""How much faster four workers are than one, with a slow HTTP service."""

import statistics
import subprocess
import sys
import time
from typing import Any

from benchmarks.bench_home import RUN, BenchHome, bench_home
from benchmarks.figures import parse_options, report
from benchmarks.servers import answering
from ftran.workers.queue import JobQueue

SECONDS_PER_RECORD = 0.008
REQUEST_TYPE = """
key = ["id"]
fields = [{{name = "id"}}, {{name = "amount", type = "decimal"}}]
services = [{{kind = "http", url = "{url}"}}]
"""


def seconds_with(home: BenchHome, workers: int, records: int, url: str) -> float:
    """The whole command, from its start to its exit. The workers are already up."""
    home.reset("SELECT", REQUEST_TYPE.format(url=url))
    lines = "".join(f"P{number},{number}.25\n" for number in range(records))
    (home.path / "shared" / "in" / "PAY.csv").write_text(f"id,amount\n{lines}")
    command = home.command("worker", "--thread-pool", "bench")
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(workers)]
    try:
        while JobQueue(home.connection).threads("bench") < workers:
            if any(process.poll() is not None for process in processes):
                sys.exit("A worker did not start.")
            time.sleep(0.1)
        return home.timed(*RUN, "--thread-pool", "bench").seconds
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def measure(home: BenchHome, workers: int, records: int) -> float:
    seen: list[str] = []

    def slowly(post: Any) -> tuple[int, object]:
        seen.extend(record["id"] for record in post["records"])
        time.sleep(SECONDS_PER_RECORD * len(post["records"]))
        return 200, {"results": [{"status": "PROCESSED"}] * len(post["records"])}

    with answering(slowly) as url:
        seconds = seconds_with(home, workers, records, url)
    if not len(seen) == len(set(seen)) == records:
        sys.exit("The service did not get each record once.")
    return seconds


def main() -> None:
    options = parse_options(__doc__, records=(4000, 200))
    with bench_home() as home:
        one, four = (
            statistics.median(measure(home, workers, options.records) for _ in range(options.runs))
            for workers in (1, 4)
        )
    report("four workers, against one", one / four, "x", f"{four:.2f} s against {one:.2f} s", at_least=3.5)


if __name__ == "__main__":
    main()
