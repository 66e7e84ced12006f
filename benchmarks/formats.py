"""Times `ftran run` on the same payments in each format, as a multiple of the CSV time.

The kind sftp-pgp is the CSV, encrypted and checksummed, from OpenSSH.
The kind s3 is the CSV, with its drop folder and archive on moto's server.
"""

import hashlib
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from benchmarks import payments
from benchmarks.bench_home import RUN, BenchHome, Usage, bench_home, timed, typical
from benchmarks.figures import parse_options, report
from ftran.demo.sender import new_keyring, running_sshd
from ftran.intake.gpg import short_path
from tests.fixtures.s3 import Bucket, aws_environment, running_s3

TARGETS = {"psv": 1.15, "fixed": 1.15, "json-lines": 1.6, "json-array": 2}
"""In times CSV's, for 1,000,000 records."""
AT_A_FIFTH = {"json-irregular": 1.6, "xml": 3, "xml-irregular": 2.5, "xlsx": 3}
"""The same, for 200,000."""
TARGETS |= AT_A_FIFTH


class Plain:
    def __init__(self, home: BenchHome, kind: str, rows: int, seed: int) -> None:
        self.home = home
        folder = Path(tempfile.mkdtemp(dir=home.path / "samples"))
        self.files = [payments.write(kind, rows, seed, folder)]
        self.request_type, self.config = payments.request_type(kind), ""

    def run(self) -> Usage:
        self.home.reset(payments.TABLE, self.request_type, self.config)
        for file in self.files:
            self.home.drop(file)
        return self.home.timed(*RUN)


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
        gpg = ["gpg", "--batch", "--homedir", short_path(self.keyring.folder), "--trust-model", "always"]
        decrypt = [*gpg, "--output", copy.with_suffix(".csv"), "--decrypt", copy]
        subprocess.run(decrypt, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        copy.with_suffix(".csv").unlink()
        return seconds


class InBucket(Plain):
    def __init__(self, home: BenchHome, servers: ExitStack, rows: int, seed: int) -> None:
        super().__init__(home, "csv", rows, seed)
        servers.enter_context(aws_environment())
        self.server = servers.enter_context(running_s3())

    def _dropped(self) -> Bucket:
        bucket = Bucket(self.server)
        bucket.put("in/payments.csv", self.files[0].read_bytes())
        return bucket

    def run(self) -> Usage:
        self.home.reset(payments.TABLE, self.request_type, self._dropped().location_toml())
        return self.home.timed(*RUN)

    def by_hand(self) -> float:
        arguments = (self._dropped().name, "in/payments.csv", str(self.home.path / "by-hand.csv"))
        client = f"boto3.client('s3', endpoint_url={self.server.endpoint!r})"
        return timed([sys.executable, "-c", f"import boto3; {client}.download_file{arguments}"]).seconds


REMOTE = {"sftp-pgp": Secured, "s3": InBucket}


def new_case(home: BenchHome, servers: ExitStack, kind: str, rows: int, seed: int) -> Plain:
    return REMOTE[kind](home, servers, rows, seed) if kind in REMOTE else Plain(home, kind, rows, seed)


def compare(home: BenchHome, kinds: list[str], rows: int, options: Namespace) -> None:
    with ExitStack() as servers:
        cases = {kind: new_case(home, servers, kind, rows, options.seed) for kind in ["csv", *kinds]}
        usages: dict[str, list[Usage]] = {kind: [] for kind in cases}
        results = set()
        cases["csv"].run()  # To warm the cluster up.
        for kind in [*cases] * options.runs:
            usages[kind].append(cases[kind].run())
            results.add(home.fingerprint("payment"))
        if len(results) > 1:
            sys.exit("The formats gave different rows.")
        csv = typical(usages["csv"]).seconds
        for kind, case in cases.items():
            seconds, megabytes = typical(usages[kind])
            what, note = f"{rows:,} records of {kind}", f"{seconds:.2f} s, {megabytes:.0f} MB"
            if isinstance(case, Secured | InBucket):
                by_hand, added = statistics.median(case.by_hand() for _ in range(3)), seconds - csv
                note += f"; adds {added:.2f} s, against {by_hand:.2f} s by hand"
                report(f"{what}: time added", added / by_hand, "x", note, at_most=1.5)
            else:
                report(what, seconds / csv, "x CSV", note, at_most=TARGETS.get(kind))


def main() -> None:
    options = parse_options(__doc__, [*TARGETS, *REMOTE], runs=3, rows=(1_000_000, 10_000))
    with bench_home() as home:
        if kinds := [kind for kind in options.cases if kind not in AT_A_FIFTH]:
            compare(home, kinds, options.rows, options)
        if kinds := [kind for kind in options.cases if kind in AT_A_FIFTH]:
            compare(home, kinds, options.rows // 5, options)


if __name__ == "__main__":
    main()
