"""A server that runs out of disk, or is shut down at once, while ftran is in a transaction."""

import os
import signal

import psycopg
import pytest

from ftran.config.home import Home
from ftran.store.embedded import EmbeddedCluster
from tests.daemon.running import until
from tests.faults.disk import Tmpfs, small_disk
from tests.faults.midway import held, recovers, says
from tests.fixtures.postgres import url_for
from tests.once.forked import Forked


class Server:
    def __init__(self, home, disk):
        self.home, self.disk = home, disk

    def db(self, command):
        done = Forked(self, "db", command, prepare=self.disk.enter).finish()
        assert done.exit == 0, done.output
        return done.stdout.strip()

    def shut_down_at_once(self):
        """As `pg_ctl stop -m immediate` does."""
        pid_file = self.disk.view / "postmaster.pid"
        os.kill(int(pid_file.read_text().split()[0]), signal.SIGQUIT)
        until(lambda: not pid_file.exists())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("server") / "home"
    home.mkdir()
    (home / "ftran.toml").touch()
    cluster = EmbeddedCluster(Home.load(home), durable=False)
    cluster.start()
    cluster.stop()
    with small_disk(home / "var/postgres/data") as disk:
        server = Server(home, disk)
        yield server
        server.db("stop")


@pytest.fixture
def database_url(server):
    url = server.db("url")
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS test WITH (FORCE)")
        admin.execute("CREATE DATABASE test STRATEGY file_copy")
    yield url_for(url, "test", "postgres")
    server.disk.free()


def reconnect(site, server):
    site.db.close()
    server.db("url")
    site.db = psycopg.connect(site.url, autocommit=True)


@pytest.mark.parametrize("name", ["run", "daemon", "portal", "undo"])
def test_an_immediate_shutdown_fails_no_record(site, make, server, name):
    target = make(name)
    target.give()
    with held(target):
        server.shut_down_at_once()
    says(target, "INTERRUPTED", "The database is out of reach")
    reconnect(site, server)
    recovers(target)


@pytest.mark.parametrize("name", ["run", "portal", "undo"])
def test_a_full_disk_fails_no_record(site, make, server, name):
    target = make(name, "serial = true", "unit_records = 500")
    target.give(1000)
    with held(target) as (_, backend):
        server.disk.fill(backend)
    if isinstance(server.disk, Tmpfs):
        assert "INSERT" not in says(target, "INTERRUPTED", server.disk.words)
    else:
        target.await_complaint()
        server.shut_down_at_once()  # A backend under the limit brings it down, but not at a known moment.
    server.disk.free()
    reconnect(site, server)
    if name == "portal":
        target.kill()  # Or its upload would rest for a minute.
    recovers(target)


def test_the_embedded_database_says_that_its_disk_is_too_full_to_start(server):
    server.db("stop")
    server.disk.fill()
    refused = Forked(server, "db", "url", prepare=server.disk.enter).finish()
    server.disk.free()
    assert refused.exit != 0
    assert "could not be started" in refused.stderr
    if isinstance(server.disk, Tmpfs):
        assert (refused.exit, "only 0 MB free" in refused.stderr) == (75, True)
    assert server.db("url")
