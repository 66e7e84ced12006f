"""Figures: python -m benchmarks.daemon [latency] [sftp] [poll] [chaos] [--files N] [--workers N].

Each runs a real daemon on a new PostgreSQL cluster with fsync on. It needs the tests' packages.
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from ftran.demo.sshd import running_sshd
from tests.daemon.chaos import Chaos, own_cluster
from tests.daemon.running import QUICK, Daemon, feed, until, with_checksum
from tests.fixtures.sftp import Relay

TYPE = """
fields = [{name = "id"}, {name = "amount", type = "decimal"}]
services = [{kind = "insert", table = "payment"}]
"""
POLLED_FILES = 10_000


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


def latency(site, cluster, sshd, count, workers):
    prepare(site, "validate_checksum = true", feed(schedule="every_seconds = 3600"))
    seconds = []
    with started(site):
        for number in range(20):
            time.sleep(0.2)
            start = time.perf_counter()
            drop(site, number)
            until(lambda number=number: site.sql("SELECT 1 FROM payment WHERE id = %s", f"{number}-0"))
            seconds.append(time.perf_counter() - start)
    print(f"Watched folder to commit: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")


def sftp(site, cluster, sshd, count, workers):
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
    print(f"{count:,} files with checksums over SFTP: {count / seconds:.1f} a second")
    print(f"Megabytes after each tenth: {' '.join(map(str, megabytes))}")


def poll(site, cluster, sshd, count, workers):
    """A folder of finished files under archive = false, which every poll must look through."""
    from ftran.config.home import Home
    from ftran.daemon.feed_loop import FeedLoop

    prepare(site, "", "")
    for number in range(POLLED_FILES):
        drop(site, number, checksum=False)
    for label, location in (("local", ""), ("SFTP", sshd.location_toml(site.shared))):
        site.configure("archive = false", location + feed())
        loop = FeedLoop("acme", Home.load(site.home), "benchmark")
        entries = loop.engine.locations.folder("@SHARED_DIR/in").entries()
        site.sql("INSERT INTO ftran.request_type_version VALUES (%s, 'T', '', '{}')", label)
        site.sql(
            """INSERT INTO ftran.file_request (request_type, file_name, plain_name, origin, origin_stamp,
                      status, version, services_version, actor, encrypted, confidential, ended_at, closed_at)
               SELECT 'T', name, name, '@SHARED_DIR/in', stamp,
                      'COMPLETE', %s, %s, '', false, false, now(), now()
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
        print(f"Poll of {POLLED_FILES:,} files, {label}: first {seconds[0]:.2f} s, then {seconds[1]:.2f} s")


def chaos(site, cluster, sshd, count, workers):
    with closing(Relay(sshd, site.home.parent / "known_hosts")) as relay:
        storm, start = Chaos(site, cluster, relay, seed=1, workers=workers), time.perf_counter()
        storm.run(rounds=count // 25, files_per_round=25)
    blows = ", ".join(f"{name} {times}" for name, times in sorted(storm.blows.items()))
    print(f"Invariants hold for {closed(site):,} files, in {time.perf_counter() - start:.0f} s: {blows}")


def main():
    parts = {part.__name__: part for part in (latency, sftp, poll, chaos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2, help="for chaos; with 0 the daemon applies")
    arguments = parser.parse_args()
    os.environ.pop("FTRAN_DATABASE_URL", None)
    for name in arguments.parts:
        with (
            tempfile.TemporaryDirectory(prefix="ftran-bench-") as folder,
            running_sshd(Path(folder, "sshd")) as sshd,
            own_cluster(Path(folder), durable=True) as (site, cluster),
        ):
            parts[name](site, cluster, sshd, arguments.files, arguments.workers)


if __name__ == "__main__":
    main()
