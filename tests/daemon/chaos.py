"""Files are dropped on SFTP while processes are killed, the database restarts and links are cut."""

import random
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import psycopg

from ftran.config.home import Home
from ftran.store.embedded import EmbeddedCluster
from tests.daemon.running import QUICK, Daemon, feed, files, until, with_checksum
from tests.fixtures.site import FTRAN, Site
from tests.invariants import PLAINTEXT, Ledger, check_invariants


@contextmanager
def own_cluster(folder, *, durable):
    """A site on a cluster that no one else uses. To the site it is a server like any other."""
    (folder / "cluster").mkdir(parents=True)
    (folder / "cluster" / "ftran.toml").touch()
    cluster = EmbeddedCluster(Home.load(folder / "cluster"), durable=durable)
    try:
        site = Site(folder / "home", cluster.start())
        yield site, cluster
        site.db.close()
    finally:
        cluster.stop()


class Chaos:
    def __init__(self, site, cluster, relay, seed, *, workers):
        self._site, self._cluster, self._relay = site, cluster, relay
        self._random = random.Random(seed)
        self._ledger = Ledger(site)
        self._dropped = {}
        self._worker_count = workers
        self.blows = Counter()
        more = 'error_log_path = "@SHARED_DIR/log"\n' + 'thread_pool = "pool"' * bool(workers)
        location = relay.sshd.location_toml(site.shared)
        site.configure(
            "validate_checksum = true\nsettle_seconds = 5\nunit_records = 8",
            QUICK + location + feed(more=more),
        )
        site.ftran("db", "migrate")

    def run(self, rounds, files_per_round):
        kinds = [self._kill_daemon, self._restart_database, self._cut_link]
        kinds += [self._kill_worker] * bool(self._worker_count)
        blows = [kinds[number % len(kinds)] for number in range(rounds)]
        self._random.shuffle(blows)
        with ExitStack() as processes:
            self._daemon = Daemon(self._site.home)
            processes.callback(lambda: self._daemon.kill())
            self._workers = [self._start_worker() for _ in range(self._worker_count)]
            processes.callback(lambda: [(one.kill(), one.wait()) for one in self._workers])
            for blow in blows:
                self._drop(files_per_round)
                # Each blow falls while files are being taken.
                self._await_files(len(self._dropped) // 2 - self._random.randint(2, files_per_round - 1))
                time.sleep(self._random.uniform(0, 0.05))
                blow()
                self.blows[blow.__name__.strip("_")] += 1
            self._await_files(len(self._dropped) // 2)
            assert not self._daemon.said("INTERNAL_ERROR")
            assert self._daemon.stop() == 0
        assert set(files(self._site).values()) == {"COMPLETE"}
        self._ledger.check()
        check_invariants(self._site, self._dropped)
        assert not any(PLAINTEXT in log.read_text() for log in self._site.home.parent.glob("*.log"))

    def _drop(self, count):
        for _ in range(count):
            pair = with_checksum(f"{len(self._dropped) // 2:05}.csv", self._ledger.file(20))
            for name in self._random.sample(sorted(pair), 2):
                self._site.drop(name, pair[name])
            self._dropped |= pair

    def _await_files(self, count):
        closed = "SELECT count(*) FROM ftran.file_request WHERE closed_at IS NOT NULL"
        until(lambda: self._site.sql(closed)[0][0] >= count, 120)

    def _start_worker(self):
        command = [*FTRAN, "worker", "--thread-pool", "pool", "--timeout-seconds", "2"]
        with (self._site.home.parent / "workers.log").open("a") as log:
            return subprocess.Popen([*command, "--home", str(self._site.home)], stderr=log)

    def _kill_daemon(self):
        self._daemon.kill()
        assert not self._daemon.said("INTERNAL_ERROR")
        self._daemon = Daemon(self._site.home)

    def _kill_worker(self):
        victim = self._workers.pop(self._random.randrange(len(self._workers)))
        victim.kill()
        victim.wait()
        self._workers.append(self._start_worker())

    def _restart_database(self):
        self._site.db.close()
        self._cluster.stop()
        self._site.db = psycopg.connect(self._cluster.start(), autocommit=True)

    def _cut_link(self):
        self._relay.cut()
