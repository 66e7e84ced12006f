import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.store.database import Database
from ftran.store.embedded import EmbeddedCluster, _postgresql_conf, find_programs

START = """
import pathlib, sys
from ftran.config.home import Home
from ftran.store.embedded import EmbeddedCluster
print(EmbeddedCluster(Home.load(pathlib.Path(sys.argv[1])), durable=False).start())
"""


@pytest.fixture
def home_named(tmp_path, monkeypatch):
    monkeypatch.delenv("FTRAN_DATABASE_URL", raising=False)
    tmp_path.chmod(0o700)
    homes = []

    def make(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "ftran.toml").touch()
        homes.append(Home.load(tmp_path / name))
        return homes[-1]

    yield make
    for home in homes:
        EmbeddedCluster(home).stop()


@pytest.fixture
def home(home_named):
    return home_named("h")


@pytest.fixture
def cluster(home):
    return EmbeddedCluster(home, durable=False)


@pytest.fixture
def folder(home):
    return home.path / "var/postgres"


def query(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def start_command(home):
    return subprocess.Popen([sys.executable, "-c", START, home.path], stdout=subprocess.PIPE, text=True)


def server_pid(folder):
    return int((folder / "data/postmaster.pid").read_text().split()[0])


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_first_use_makes_a_durable_private_cluster_that_keeps_its_data(home, folder, tmp_path):
    database = Database(home)
    cluster = database.embedded
    assert (cluster.exists, cluster.running, cluster.stop()) == (False, False, False)
    assert not (home.path / "var").exists()

    with database.connect() as connection:
        connection.execute("CREATE TABLE public.kept AS SELECT upper('é')")
    assert (cluster.exists, cluster.running) == (True, True)
    assert (query(database.url, "SHOW fsync"), query(database.url, "SHOW listen_addresses")) == ("on", "")
    for free, wal in ((1, 4096), (48, 6144), (1000, 8192)):
        assert f"max_wal_size = {wal}MB" in _postgresql_conf(free << 30, durable=True)
    assert Path(f"/proc/{server_pid(folder)}").stat().st_uid == folder.stat().st_uid != 0
    for private in (tmp_path, folder.parent, folder, folder / ".s.PGSQL.5432"):
        assert private.stat().st_mode & 0o777 == 0o700

    assert (cluster.stop(), cluster.running, cluster.stop()) == (True, False, False)
    assert query(database.url, "TABLE kept") == "É"


@pytest.mark.parametrize("name", ["long" * 40, "a 'b' \"c\" $d `e` \\ %20 &f=#?", "g,h é"])
def test_any_path_gives_a_url_that_psql_can_use(home_named, name):
    url = EmbeddedCluster(home_named(name), durable=False).start()
    psql = [find_programs(None) / "psql", "-XAtc", "SELECT 42", url]
    assert subprocess.run(psql, capture_output=True, text=True).stdout == "42\n"


def test_the_programs_that_a_variable_names_are_the_only_ones_tried(tmp_path, monkeypatch):
    (tmp_path / "bin").symlink_to(find_programs(None))
    monkeypatch.setenv("FTRAN_POSTGRES_BIN", str(tmp_path / "bin"))
    assert find_programs(None) == tmp_path / "bin"
    monkeypatch.setenv("FTRAN_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(FtranError, match="FTRAN_POSTGRES_BIN"):
        find_programs(None)


def test_commands_started_at_once_share_one_server_that_outlives_them(home, cluster, folder):
    commands = [start_command(home) for _ in range(3)]
    # This returns only if the server holds none of their pipes.
    urls = {command.communicate(timeout=120)[0].strip() for command in commands}
    assert cluster.running
    assert urls == {cluster.start()}
    assert os.getsid(server_pid(folder)) != os.getsid(0)
    assert (folder / "server.log").read_text().count("starting PostgreSQL") == 1


def test_reaching_a_running_cluster_starts_no_process(home, cluster, monkeypatch):
    cluster.start()
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "Popen")
        with Database(home).connect() as connection:
            assert connection.execute("SELECT 1").fetchone() == (1,)


def test_variables_meant_for_another_server_are_ignored(cluster, tmp_path, monkeypatch):
    for name, value in {"PGHOSTADDR": "no address", "PGPORT": "1", "PGDATA": str(tmp_path / "x")}.items():
        monkeypatch.setenv(name, value)
    assert query(cluster.start(), "SELECT inet_server_addr()") is None


@pytest.mark.parametrize("initdb_too", [False, True])
def test_a_kill_during_initdb_needs_no_clean_up(home, cluster, folder, initdb_too):
    with start_command(home) as command:
        wait_until((folder / "draft/PG_VERSION").exists)
        command.send_signal(signal.SIGSTOP)
        for initdb in children(command.pid) if initdb_too else []:
            os.killpg(initdb, signal.SIGKILL)
        command.kill()
    assert not cluster.exists
    assert query(cluster.start(), "SELECT 1") == 1


def test_a_crash_loses_no_commit_even_if_the_pid_is_reused(cluster, folder):
    url = cluster.start()
    query(url, "CREATE TABLE kept AS SELECT 7")
    checkpointer = query(url, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
    crashed = server_pid(folder)
    for pid in (crashed, checkpointer):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not cluster.running)
    user = {"user": folder.stat().st_uid} if os.geteuid() == 0 else {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **user) as heir:
        for file in (folder / "data/postmaster.pid", folder / ".s.PGSQL.5432.lock"):
            file.write_text(file.read_text().replace(str(crashed), str(heir.pid), 1))
        assert not cluster.stop()
        assert query(cluster.start(), "TABLE kept") == 7
        assert heir.poll() is None


def test_the_servers_log_holds_no_values(cluster, folder):
    url = cluster.start()
    for statement in (
        "SELECT 'SECRET'::integer",
        "CREATE TABLE t (a text UNIQUE); INSERT INTO t VALUES ('SECRET'), ('SECRET')",
        "DO $$ BEGIN RAISE WARNING 'SECRET'; RAISE 'SECRET'; END $$",
        "SELECT 'SECRET', pg_terminate_backend(pg_backend_pid()), pg_sleep(10)",
        "COPY (SELECT 'SECRET', pg_sleep(10)) TO PROGRAM 'kill -KILL $PPID'",
    ):
        with suppress(psycopg.Error):
            query(url, statement)
    wait_until(lambda: "terminated by signal 9" in (folder / "server.log").read_text())
    cluster.start()
    assert "SECRET" not in (folder / "server.log").read_text()


def test_a_cluster_of_a_version_that_is_not_installed_names_it(cluster, folder):
    (folder / "data").mkdir(parents=True)
    (folder / "data/PG_VERSION").write_text("99\n")
    with pytest.raises(FtranError) as caught:
        cluster.start()
    assert caught.value.code is Code.SETUP_FAULT
    assert "postgresql-99" in caught.value.hint


def test_a_server_that_cannot_start_says_why(cluster):
    query(cluster.start(), "ALTER SYSTEM SET shared_preload_libraries = absent")
    cluster.stop()
    with pytest.raises(FtranError, match='"absent"') as caught:
        cluster.start()
    assert caught.value.code is Code.SETUP_FAULT
