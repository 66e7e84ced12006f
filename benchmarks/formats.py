"""Times `ftran run` on the same payments in each format, as a multiple of the CSV time.

python -m benchmarks.formats [KIND ...] [--rows N] [--runs N] [--seed N]
The kind sftp-pgp is the CSV, encrypted and checksummed, from OpenSSH.
"""

import argparse
import hashlib
import statistics
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import payments
from benchmarks.bench_home import RUN, BenchHome, bench_home
from ftran.demo.keyring import new_keyring
from ftran.demo.sshd import running_sshd


class Plain:
    def __init__(self, home: BenchHome, kind: str, rows: int, seed: int) -> None:
        self.home = home
        folder = home.path / "samples" / str(id(self))
        folder.mkdir()
        self.files = [payments.write(kind, rows, seed, folder)]
        self.request_type, self.config = payments.request_type(kind), ""

    def run(self) -> tuple[float, float, object]:
        self.home.reset(payments.TABLE, self.request_type, self.config)
        for file in self.files:
            self.home.drop(file)
        seconds, megabytes = self.home.timed(*RUN)
        rows = self.home.connection.execute(
            "SELECT count(*), sum(hashtext(p::text)) FROM payment AS p"
        ).fetchone()
        return seconds, megabytes, rows


class Secured(Plain):
    def __init__(self, home: BenchHome, servers: ExitStack, rows: int, seed: int) -> None:
        super().__init__(home, "csv", rows, seed)
        self.sshd = servers.enter_context(running_sshd(home.path / "sshd"))
        self.keyring = servers.enter_context(new_keyring(home.path / "keys" / "gnupg"))
        encrypted, checksum = (Path(f"{self.files[0]}{suffix}") for suffix in (".gpg", ".gpg.checksum"))
        self.keyring.encrypt_file(self.files[0], encrypted)
        checksum.write_text(hashlib.sha256(encrypted.read_bytes()).hexdigest())
        self.files = [encrypted, checksum]
        self.request_type = payments.request_type("csv", "encryption = true\nvalidate_checksum = true")
        self.config = self.sshd.location_toml(home.path / "shared")

    def by_hand(self) -> float:
        copy, start = self.home.path / "by-hand.gpg", time.perf_counter()
        get = f"get {self.files[0]} {copy}\n"
        subprocess.run(self.sshd.sftp_command(), input=get, text=True, check=True, capture_output=True)
        subprocess.run(["sha256sum", copy], check=True, capture_output=True)
        self.keyring.gpg("--output", copy.with_suffix(".csv"), "--decrypt", copy)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["psv", "fixed", "json-lines", "json-array", "sftp-pgp"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="without the CSV to compare with")
    options = parser.parse_args()
    with bench_home() as home, ExitStack() as servers:
        cases = {
            kind: Secured(home, servers, options.rows, options.seed)
            if kind == "sftp-pgp"
            else Plain(home, kind, options.rows, options.seed)
            for kind in dict.fromkeys([*([] if options.alone else ["csv"]), *options.kinds])
        }
        runs = [{kind: case.run() for kind, case in cases.items()} for _ in range(options.runs)]
        if len({str(result[2]) for run in runs for result in run.values()}) > 1:
            raise SystemExit("The formats gave different rows.")
        seconds = {kind: statistics.median(run[kind][0] for run in runs) for kind in cases}
        for kind, case in cases.items():
            base, peak = seconds.get("csv", seconds[kind]), max(run[kind][1] for run in runs)
            size = case.files[0].stat().st_size / 2**20
            timing = f"{seconds[kind]:6.2f} s {seconds[kind] / base:5.2f} x"
            print(f"{kind:11} {size:5.0f} MB file {timing} {peak:4.0f} MB peak", flush=True)
            if isinstance(case, Secured):
                by_hand, added = statistics.median(case.by_hand() for _ in range(3)), seconds[kind] - base
                print(f"{'':11} adds {added:.2f} s: {added / by_hand:.2f} x the {by_hand:.2f} s by hand")


if __name__ == "__main__":
    main()
