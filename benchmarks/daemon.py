"""Times a real daemon, each case on a new cluster with fsync on, and runs it through kills and cut links."""

import os
import re
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.figures import parse_options, report
from ftran.config.home import Home
from ftran.daemon.feed_loop import FeedLoop
from ftran.demo.sender import running_sshd
from tests.daemon.chaos import Chaos, own_cluster
from tests.daemon.running import QUICK, Daemon, feed, until, with_checksum
from tests.fixtures.sftp import Relay

TYPE = """
fields = [{name = "id"}, {name = "amount", type = "decimal"}]
services = [{kind = "insert", table = "payment"}]
"""


def drop(site, number, *, checksum=True):
    content = "id,amount\n" + "".join(f"{number}-{row},{row}.25\n" for row in range(20))
    pair = with_checksum(f"{number:05}.csv", content.encode())
    for name in list(pair)[: 1 + checksum]:
        site.drop(name, pair[name])


def prepare(site, master, rest):
    site.sql("CREATE TABLE payment (id text PRIMARY KEY, amount numeric(12, 2))")
    site.request_type(TYPE)
    site.configure(f"settle_seconds = 5\n{master}", QUICK + rest)
    site.ftran("db", "migrate")


@contextmanager
def started(site):
    daemon = Daemon(site.home)
    try:
        until(lambda: daemon.said("Started"))
        yield daemon
    finally:
        daemon.stop()


def closed(site):
    return site.sql("SELECT count(*) FROM ftran.file_request WHERE closed_at IS NOT NULL")[0][0]


def latency(site, cluster, sshd, options):
    prepare(site, "validate_checksum = true", feed(schedule="every_seconds = 3600"))
    seconds = []
    with started(site):
        for number in range(min(20, options.files)):
            time.sleep(0.2)
            start = time.perf_counter()
            drop(site, number)
            until(lambda number=number: site.sql("SELECT 1 FROM payment WHERE id = %s", f"{number}-0"))
            seconds.append(time.perf_counter() - start)
    note = f"slowest of {len(seconds)}; median {statistics.median(seconds):.2f}"
    report("from a watched folder to the commit", max(seconds), "s", note, at_most=1)


def sftp(site, cluster, sshd, options):
    count = options.files
    prepare(site, "validate_checksum = true", sshd.location_toml(site.shared) + feed())
    for number in range(count):
        drop(site, number)
    megabytes = []
    with started(site) as daemon:
        start = time.perf_counter()
        for tenth in range(1, 11):
            while closed(site) < count * tenth // 10:
                time.sleep(0.1)
            status = Path(f"/proc/{daemon.process.pid}/status").read_text()
            megabytes.append(int(re.search(r"VmRSS:\s*([0-9]+)", status)[1]) // 1024)
        seconds = time.perf_counter() - start
    report(f"{count:,} files with checksums over SFTP", count / seconds, "a sec", at_least=100)
    note = f"MB after each tenth: {' '.join(map(str, megabytes))}"
    report(
        "the daemon's memory, last tenth against first", megabytes[-1] / megabytes[0], "x", note, at_most=1.1
    )


def poll(site, cluster, sshd, options):
    """A folder of finished files under archive = false, which every poll must look through."""
    prepare(site, "", "")
    for number in range(options.polled):
        drop(site, number, checksum=False)
    for label, location in (("local", ""), ("SFTP", sshd.location_toml(site.shared))):
        site.configure("archive = false", location + feed())
        loop = FeedLoop("acme", Home.load(site.home), "benchmark")
        entries = loop.engine.locations.folder("@SHARED_DIR/in").entries()
        site.sql("INSERT INTO ftran.request_type_version VALUES (%s, 'T', '', '{}')", label)
        site.sql(
            """INSERT INTO ftran.file_request (request_type, file_name, plain_name, origin, origin_stamp,
                      status, state, version, services_version, actor, encrypted, confidential,
                      ended_at, closed_at)
               SELECT 'T', name, name, '@SHARED_DIR/in', stamp,
                      'COMPLETE', 'COMPLETE', %s, %s, '', false, false, now(), now()
                 FROM unnest(%s::text[], %s::text[]) AS found (name, stamp)""",
            *(label, label, [entry.name for entry in entries], [entry.stamp for entry in entries]),
        )
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            loop.step()
            seconds.append(time.perf_counter() - start)
        loop.hang_up()
        assert not site.sql("SELECT 1 FROM ftran.batch_run")
        note = f"the slower of two; the first {seconds[0]:.2f}, the second {seconds[1]:.2f}"
        report(f"a poll of {options.polled:,} files, {label}", max(seconds), "s", note, at_most=2)


def chaos(site, cluster, sshd, options):
    with closing(Relay(sshd, site.home.parent / "known_hosts")) as relay:
        storm, start = Chaos(site, cluster, relay, options.seed, workers=options.workers), time.perf_counter()
        storm.run(rounds=options.files // 25, files_per_round=25)
    blows = ", ".join(f"{name} {times}" for name, times in sorted(storm.blows.items()))
    note = f"{time.perf_counter() - start:.0f} s; {blows}"
    report("through faults, with the invariants kept", closed(site), "files", note, at_least=options.files)


def main():
    cases = {case.__name__: case for case in (latency, sftp, poll, chaos)}
    options = parse_options(__doc__, cases, files=(1000, 50), polled=(10_000, 200), workers=(2, 2))
    os.environ.pop("FTRAN_DATABASE_URL", None)
    for name in options.cases * options.runs:
        with (
            tempfile.TemporaryDirectory(prefix="ftran-bench-") as folder,
            running_sshd(Path(folder, "sshd")) as sshd,
            own_cluster(Path(folder), durable=True) as (site, cluster),
        ):
            cases[name](site, cluster, sshd, options)


if __name__ == "__main__":
    main()
