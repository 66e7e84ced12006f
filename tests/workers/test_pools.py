"""Pools of real worker processes, which have no home unless a test gives them modules."""

import json
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import psycopg
import pytest

from ftran.config.home import Home
from ftran.store.embedded import EmbeddedCluster
from tests.daemon.running import until
from tests.fixtures.site import Site, finish
from tests.invariants import PLAINTEXT, Ledger, check_invariants, check_records
from tests.once.forked import Command, fork
from tests.recovery.backups import dump, restore

POOL = ("--thread-pool", "night")
GATE = 7


class Pool:
    def __init__(self, site, folder):
        self.site, self.folder, self.processes = site, folder, []
        folder.mkdir()
        (folder / "log").touch()
        assert site.ftran("db", "migrate").exit == 0

    def start(self, *flags, count=1, **environment):
        """Returns once they have joined."""
        environment = {"FTRAN_DATABASE_URL": self.site.url} | environment
        log = self.folder / "log"
        new = [Command(["worker", *POOL, *flags], log, log, environment, self.folder) for _ in range(count)]
        self.processes += new
        until(lambda: {process.pid for process in new} <= self.pids("name", "live_worker WHERE threads > 0"))
        return new[0]

    def pids(self, column, rows):
        return {int(name.split(":")[-1]) for (name,) in self.site.sql(f"SELECT {column} FROM ftran.{rows}")}

    def run(self, *flags):
        self.processes.append(fork(self.site, *self.site.run_arguments(*flags)))
        return self.processes[-1]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def gate(self, deposit_no):
        """The unit with this deposit waits, in its transaction, for `open_gate`."""
        self.site.sql(f"""
            CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock_shared({GATE}); RETURN NEW; END';
            CREATE TRIGGER gate BEFORE INSERT ON deposit FOR EACH ROW
                WHEN (NEW.deposit_no = {deposit_no}) EXECUTE FUNCTION gate();
            SELECT pg_advisory_lock({GATE})""")

    def at_gate(self, other_than=None):
        """The worker that waits there."""
        rows = f"""pool_job JOIN ftran.pool_session USING (ticket) JOIN pg_locks USING (pid)
                   WHERE locktype = 'advisory' AND objid = {GATE} AND NOT granted AND worker IS NOT NULL"""
        (pid,) = until(lambda: self.pids("worker", rows) - {other_than and other_than.pid})
        return next(process for process in self.processes if process.pid == pid)

    def open_gate(self):
        self.site.sql("SELECT pg_advisory_unlock(%s)", GATE)

    def check_tidy(self):
        for table in ("pool_run", "pool_job", "procrastinate_jobs", "procrastinate_events"):
            until(lambda table=table: not self.site.sql(f"TABLE ftran.{table}"))
        assert PLAINTEXT not in self.log
        assert "Traceback" not in self.log

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        print(self.log)


@pytest.fixture
def pool(site, tmp_path):
    site.configure("unit_records = 5")
    pool = Pool(site, tmp_path / "elsewhere")
    yield pool
    pool.close()


def gated(pool, settings="", faulty=True):
    ledger = Ledger(pool.site, settings)
    dropped = {"A.csv": ledger.file(60, faulty=faulty)}
    pool.site.drop("A.csv", dropped["A.csv"])
    pool.gate(30)
    return ledger, dropped


def check_done(pool, run, ledger, dropped):
    done = finish(run)
    assert done.exit == 0, done.output
    ledger.check()
    check_invariants(pool.site, dropped, error_logs=False)
    pool.check_tidy()
    return done


def test_workers_with_only_the_database_apply_files_on_the_terms_of_the_run(site, pool, monkeypatch):
    site.configure("unit_records = 5\naudit_log = true")
    pool.start("--threads", 2, count=2, PGTZ="Asia/Tokyo")
    monkeypatch.setattr("ftran.cli.common._actor", lambda: "operator")
    monkeypatch.setenv("PGTZ", "Europe/Oslo")
    ledger = Ledger(site)
    site.sql("ALTER TABLE deposit ADD zone text DEFAULT current_setting('TimeZone')")
    dropped = {name: ledger.file(100) for name in ("A.csv", "B.csv")}
    for name, content in dropped.items():
        site.drop(name, content)
    assert site.run(*POOL, "--error-log-path", "@SHARED_DIR/log").exit == 0
    ledger.check()
    check_invariants(site, dropped)
    assert site.sql("SELECT actor, count(*) FROM ftran.file_request_audit GROUP BY 1") == [("operator", 200)]
    assert site.sql("SELECT DISTINCT zone FROM deposit") == [("Europe/Oslo",)]
    assert "Applying A.csv" in pool.log
    pool.check_tidy()


def test_limits_faults_and_corrections_end_as_on_threads(site, pool, tmp_path):
    pool.start("--threads", 2)
    ledger = Ledger(site)
    content = ledger.file(100)
    site.drop("A.csv", content)
    site.sql("ALTER TABLE account RENAME balance TO other")
    fault = site.run(*POOL)
    assert (fault.exit, fault.file["status"], fault.json["error_code"]) == (1, "PENDING", "SETUP_FAULT")
    assert "balance" in fault.stderr
    assert "On worker" in fault.stderr
    site.sql("ALTER TABLE account RENAME other TO balance")
    over = site.run(*POOL, "--max-errors", 12)
    assert (over.file["status"], over.json["error_code"]) == ("PENDING", "TOO_MANY_ERRORS")
    assert over.file["pending"] > 0
    assert site.run(*POOL).counts == (80, 20, 0, 0)
    ledger.check()
    fixed = tmp_path / "fixed.csv"
    fixed.write_bytes(content.replace(b"much", b"1").replace(b"nobody", b"A0"))
    assert site.ftran("correct", 1, fixed, *POOL, "--json").counts == (20, 0, 80, 0)
    assert "Applying fixed.csv" in pool.log
    check_records(site)
    pool.check_tidy()


def test_an_atomic_file_is_all_or_none_even_if_its_worker_is_killed(site, pool):
    ledger, dropped = gated(pool, "atomic = true", faulty=False)
    pool.start(count=2)
    run = pool.run(*POOL)
    pool.at_gate().kill()
    assert site.sql("TABLE deposit") == []
    pool.open_gate()
    check_done(pool, run, ledger, dropped)
    site.drop("B.csv", ledger.file(20, applied=False))
    assert site.run(*POOL).json["error_code"] == "ROLLED_BACK"
    ledger.check()


def test_every_thread_of_a_growing_pool_posts_at_once(site, pool, endpoint):
    site.configure()
    site.request_type(
        f'key = ["id"]\nfields = [{{name = "id"}}]\n[[services]]\nkind = "http"\nurl = "{endpoint.url}"'
    )
    site.drop("A.csv", "id\n" + "".join(f"{number}\n" for number in range(3000)))
    together = threading.Barrier(8, timeout=30)
    endpoint.script = [lambda post: (endpoint.released.wait(60), endpoint.take(post))[1]]
    endpoint.always = lambda post: (together.wait(), endpoint.take(post))[1]
    pool.start()
    run = pool.run(*POOL)
    until(lambda: endpoint.posts)
    pool.start("--threads", 7)
    until(lambda: site.sql("SELECT 1 FROM ftran.pool_run WHERE stopped"))
    endpoint.released.set()
    assert finish(run).counts == (3000, 0, 0, 0)
    assert (len(endpoint.taken), len(endpoint.posts), together.broken) == (3000, 9, False)


def test_a_lane_gives_way_to_another_file_after_its_share_of_time(site, pool, endpoint):
    ledger, _ = gated(pool)
    service = f'[[services]]\nkind = "http"\nurl = "{endpoint.url}"'
    site.request_type(f'key = ["id"]\nfields = [{{name = "id"}}]\n{service}', "U")
    (site.shared / "other").mkdir()
    site.drop("B.csv", "id\n1\n", "other")
    endpoint.always = lambda post: (endpoint.released.wait(60), endpoint.take(post))[1]
    pool.start()
    run = pool.run(*POOL)
    pool.at_gate()
    share_ends = time.monotonic() + 5
    other = site.start("run", "--request-type", "U", "--file-path", "@SHARED_DIR/other", *POOL)
    until(lambda: other.poll() is not None or site.sql("SELECT 1 FROM ftran.pool_job WHERE state = 'QUEUED'"))
    assert other.poll() is None, finish(other).output
    until(lambda: time.monotonic() > share_ends)
    pool.open_gate()
    until(lambda: endpoint.posts)
    assert site.sql("SELECT deposit_no FROM deposit WHERE deposit_no IN (30, 60)") == [(30,)]
    endpoint.released.set()
    assert (finish(other).exit, finish(run).exit) == (0, 0)
    ledger.check()


def test_a_record_that_waits_holds_back_its_key_on_workers(site, pool, endpoint):
    fields = 'fields = [{name = "id"}, {name = "n"}]'
    site.request_type(f'key = ["id"]\n{fields}\n[[services]]\nkind = "http"\nurl = "{endpoint.url}"')
    for name, numbers in (("A.csv", range(20)), ("B.csv", range(20, 30))):
        site.drop(name, "id,n\n" + "".join(f"{'ab'[n % 2]},{n}\n" for n in numbers))
    accept, endpoint.judge = endpoint.judge, lambda r: {"status": "RETRY" if r["n"] == "2" else "PROCESSED"}
    pool.start("--threads", 2)
    assert [file["pending"] for file in site.run(*POOL).json["files"]] == [9, 5]
    endpoint.judge = accept
    assert site.ftran("process", "--request-type", "T", *POOL).exit == 0
    assert [int(r["n"]) for r in endpoint.taken.values() if r["id"] == "a"] == list(range(0, 30, 2))
    check_records(site)


def test_a_worker_posts_the_retries_of_a_file_with_an_erasure_under_the_same_keys(site, pool, endpoint):
    site.sql("CREATE TABLE person (person_id text PRIMARY KEY)")
    site.configure(rest='[entities.person.sections]\nPerson = { table = "person", code = "person_id" }')
    service = f'[[services]]\nkind = "http"\nurl = "{endpoint.url}"'
    site.request_type(f'key = []\nfields = [{{name = "person_id"}}]\n{service}')
    assert site.ftran("db", "migrate").exit == 0
    site.drop("A.csv", "person_id\nP1001\nP1002\n")
    accept, endpoint.judge = endpoint.judge, lambda _: {"status": "RETRY"}
    assert site.run().counts == (0, 0, 0, 2)
    assert site.ftran("erase", "person", "P1001", "--ticket", "T-1", "--yes").exit == 0
    endpoint.judge = accept

    homeless = pool.start()
    assert "The erasure key" in site.ftran("process", "--request-type", "T", *POOL).output
    homeless.terminate()
    finish(homeless)
    pool.start(FTRAN_HOME=str(site.home), FTRAN_VAR=str(pool.folder / "own"))
    assert site.ftran("process", "--request-type", "T", *POOL).exit == 0
    assert [post.keys for post in endpoint.posts[1:]] == [endpoint.posts[0].keys[1:]]


def test_a_killed_workers_unit_goes_to_another_and_jobs_sent_twice_do_no_harm(site, pool):
    ledger, dropped = gated(pool)
    pool.start("--timeout-seconds", 3600, "--threads", 2, count=2)
    run = pool.run(*POOL, "--threads", 2)
    victim = pool.at_gate()
    assert site.sql("""INSERT INTO ftran.procrastinate_jobs (queue_name, task_name, lock, args)
                       SELECT queue_name, task_name, lock, args FROM ftran.procrastinate_jobs RETURNING id""")
    victim.kill()
    pool.at_gate(other_than=victim)
    pool.open_gate()
    check_done(pool, run, ledger, dropped)


def test_a_job_that_is_fetched_by_a_worker_since_pruned_as_stalled_is_sent_again(site, pool):
    ledger, dropped = gated(pool)
    pool.open_gate()
    worker = pool.start()
    worker.send_signal(signal.SIGSTOP)
    run = pool.run(*POOL)
    until(lambda: site.sql("UPDATE ftran.procrastinate_jobs SET status = 'doing' RETURNING id"))
    assert site.sql("DELETE FROM ftran.procrastinate_workers RETURNING id")
    worker.send_signal(signal.SIGCONT)
    check_done(pool, run, ledger, dropped)


@pytest.mark.parametrize("status", ["failed", "cancelled"])
def test_a_job_that_is_ended_in_the_queue_is_cut_off_and_its_lane_sent_again(site, pool, status):
    ledger, dropped = gated(pool)
    pool.start()
    run = pool.run(*POOL)
    pool.at_gate()
    sessions = set(site.sql("SELECT pid FROM ftran.pool_session"))
    site.sql(f"UPDATE ftran.procrastinate_jobs SET status = '{status}'")
    until(lambda: sessions.isdisjoint(site.sql("SELECT pid FROM ftran.pool_session")))
    pool.open_gate()
    check_done(pool, run, ledger, dropped)


def test_a_job_whose_end_the_queue_missed_does_not_hold_up_its_run(site, pool):
    ledger, dropped = gated(pool)
    pool.open_gate()
    site.sql("""
        CREATE SEQUENCE tries;
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(1); RETURN OLD; END';
        CREATE TRIGGER hang_up BEFORE DELETE ON ftran.procrastinate_jobs FOR EACH ROW
            WHEN (nextval('tries') = 1) EXECUTE FUNCTION hang_up()""")
    pool.start("--timeout-seconds", 3600)
    check_done(pool, pool.run(*POOL), ledger, dropped)
    assert site.sql("SELECT last_value > 1 FROM tries") == [(True,)]


def test_a_unit_that_outlasts_a_stopping_workers_time_out_is_not_blamed(site, pool):
    ledger, dropped = gated(pool)
    leaver = pool.start("--timeout-seconds", 2)
    run = pool.run(*POOL)
    pool.at_gate().terminate()
    pool.start()
    assert leaver.wait(60) == 0
    pool.at_gate(other_than=leaver)
    assert site.sql("SELECT 1 FROM ftran.work_unit WHERE crashes > 0") == []
    pool.open_gate()
    check_done(pool, run, ledger, dropped)


def test_a_worker_paused_past_its_time_out_blocks_nothing_and_applies_nothing_twice(site, pool):
    ledger, dropped = gated(pool)
    sleeper = pool.start("--timeout-seconds", 2)
    run = pool.run(*POOL)
    pool.at_gate().send_signal(signal.SIGSTOP)
    pool.open_gate()
    other = pool.start()
    assert "silent past its time-out" in check_done(pool, run, ledger, dropped).stderr
    other.terminate()
    assert other.wait(60) == 0
    sleeper.send_signal(signal.SIGCONT)
    dropped["B.csv"] = site.drop("B.csv", ledger.file()).read_bytes()
    check_done(pool, pool.run(*POOL), ledger, dropped)


@pytest.mark.parametrize("flags", [(), (*POOL, "--threads", 3, "--accept-config")])
def test_a_restart_takes_over_from_workers_that_outlived_their_run(site, pool, flags):
    ledger, dropped = gated(pool)
    pool.start()
    run = pool.run(*POOL, "--threads", 2)
    pool.at_gate()
    run.kill()
    if flags:
        script = site.home / "request_types" / "add.sql"
        script.write_text(script.read_text() + " AND true")
    restart = pool.run(*flags)
    until(lambda: site.sql("SELECT 1 FROM ftran.pool_run WHERE stopped"))
    pool.open_gate()
    check_done(pool, restart, ledger, dropped)


def test_nothing_is_applied_after_a_cancel_and_the_unit_in_hand_stays_on_record(site, pool):
    gated(pool, faulty=False)
    pool.start()
    run = pool.run(*POOL)
    pool.at_gate()
    run.kill()
    cancel = site.start("cancel", 1)
    until(lambda: site.sql("SELECT 1 FROM ftran.pool_run WHERE stopped"))
    pool.open_gate()
    finish(cancel)
    statuses = site.statuses()
    applied = [number for (number,) in site.sql("SELECT deposit_no FROM deposit ORDER BY 1")]
    assert applied == [number for number, status in enumerate(statuses, 1) if status == "PROCESSED"]
    assert 30 in applied
    assert set(statuses) == {"PROCESSED", "IGNORE"}
    check_records(site)
    pool.check_tidy()


def test_a_run_that_is_stopped_stops_its_workers_units(site, pool):
    ledger, dropped = gated(pool)
    pool.start()
    run = pool.run(*POOL)
    pool.at_gate()
    run.terminate()
    assert finish(run).exit == 75
    until(lambda: not site.sql("TABLE ftran.pool_session"))
    pool.open_gate()
    assert site.sql("SELECT 1 FROM deposit WHERE deposit_no = 30") == []
    assert site.run(*POOL).exit == 0
    ledger.check()
    check_invariants(site, dropped, error_logs=False)


def test_on_sigterm_a_worker_ends_its_unit_tells_systemd_and_leaves_the_rest(site, pool, webhook, tmp_path):
    site.configure("unit_records = 5", webhook.toml(site.home))
    ledger, dropped = gated(pool)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, ThreadPoolExecutor(1) as listener:
        systemd.bind(f"\0{tmp_path.name}{os.getpid()}")
        systemd.settimeout(60)
        notices = listener.submit(lambda: b"\n".join(iter(lambda: systemd.recv(999), b"STOPPING=1")))
        worker = pool.start("--log-format", "json", NOTIFY_SOCKET=f"@{tmp_path.name}{os.getpid()}")
        run = pool.run(*POOL, "--wait-for-workers", 0)
        pool.at_gate().terminate()
        assert {b"READY=1", b"WATCHDOG=1"} <= set(notices.result().split())
    pool.open_gate()
    assert worker.wait(60) == 0
    assert json.loads(pool.log.splitlines()[-1])["message"] == "Stopped."
    done = finish(run)
    assert (done.exit, done.file["status"], webhook.kinds) == (75, "PENDING", ["pool_empty"])
    assert "The pool night has no workers" in done.stderr
    assert site.sql("SELECT deposit_no FROM deposit WHERE deposit_no IN (30, 60)") == [(30,)]
    assert site.sql("SELECT 1 FROM ftran.work_unit WHERE crashes > 0") == []
    assert site.run().exit == 0
    ledger.check()
    check_invariants(site, dropped, error_logs=False)


CRASH = """
import os, signal
def apply(records, connection):
    if "poison" in records["note"]:
        os.kill(os.getpid(), signal.SIGKILL)
    for number in records["record_no"]:
        connection.execute("INSERT INTO seen (record_no) VALUES (%s)", [number])
"""


def crashing(site, pool, settings=""):
    site.sql("CREATE TABLE seen (place serial, record_no int)")
    service = '[[services]]\nkind = "python"\nfunction = "crash:apply"'
    site.request_type(f'{settings}\nkey = ["id"]\nfields = [{{name = "id"}}, {{name = "note"}}]\n{service}')
    for folder in (site.home, pool.folder):
        (folder / "crash.py").write_text(CRASH)
    site.drop("A.csv", "id,note\n" + "".join(f"a,{'poison' if n == 25 else n}\n" for n in range(1, 61)))
    pool.start(count=2)
    return finish(pool.run(*POOL, "--threads", 1))


def test_a_record_that_kills_workers_is_set_aside_and_the_rest_keep_their_order(site, pool, webhook):
    site.configure("unit_records = 20", webhook.toml(site.home))
    assert crashing(site, pool).counts == (59, 1, 0, 0)
    assert site.sql("SELECT record_no FROM seen ORDER BY place") == [(n,) for n in range(1, 61) if n != 25]
    record = site.records()[24]
    assert (record["status"], record["fields"]["note"]) == ("ERROR", "poison")
    assert "signal 9" in record["error_message"]
    assert "record_set_aside" in webhook.kinds
    assert len(site.sql("TABLE ftran.live_worker")) == 1
    check_records(site)
    pool.check_tidy()


def test_an_atomic_file_that_kills_workers_stays_pending_with_the_cause(site, pool):
    done = crashing(site, pool, "atomic = true")
    assert (done.exit, done.file["status"], done.counts) == (1, "PENDING", (0, 0, 0, 60))
    assert "signal 9" in site.sql("SELECT error_message FROM ftran.file_request")[0][0]
    assert site.sql("TABLE seen") == []


def test_a_worker_outlives_a_restart_of_the_database(site, tmp_path):
    (tmp_path / "ftran.toml").touch()
    cluster = EmbeddedCluster(Home.load(tmp_path), durable=False)
    pool = Pool(own := Site(tmp_path / "own", cluster.start()), tmp_path / "elsewhere")
    try:
        own.configure("unit_records = 5")
        ledger, dropped = gated(pool)
        pool.start()
        run = pool.run(*POOL)
        pool.at_gate()
        run.kill()
        cluster.stop()
        until(lambda: "keeps trying" in pool.log)
        own.db = psycopg.connect(cluster.start(), autocommit=True)
        check_done(pool, pool.run(*POOL), ledger, dropped)
    finally:
        pool.close()
        cluster.stop()


def test_a_first_run_without_a_pool_makes_the_queue_but_never_imports_procrastinate(site):
    site.drop("A.csv", Ledger(site).file())
    done = finish(
        site.start(*site.run_arguments(), command=[sys.executable, "-X", "importtime", "-m", "ftran"])
    )
    assert (done.exit, "polars" in done.stderr, "procrastinate" in done.stderr) == (0, True, False)
    assert site.sql("TABLE ftran.queue_version") == [(version("procrastinate"),)]


def test_a_bad_pool_name_or_another_version_of_the_queue_is_refused(site, pool):
    assert site.run("--thread-pool", "x" * 41).exit == 2
    site.drop("A.csv", Ledger(site).file())
    site.sql("UPDATE ftran.queue_version SET procrastinate = '3.9.0'")
    assert site.run(*POOL).json["error_code"] == "SCHEMA_VERSION"


def test_a_worker_applies_no_lane_that_came_with_a_restored_database(site, pool):
    gated(pool, faulty=False)
    worker = pool.start()
    run = pool.run(*POOL, "--threads", 1)
    pool.at_gate()
    for process in (run, worker):
        process.kill()
        process.wait()
    pool.open_gate()
    site.sql("UPDATE ftran.procrastinate_jobs SET status = 'todo', worker_id = NULL")
    restore(site, dump(site))
    before = site.sql("SELECT count(*) FROM ftran.work_unit")
    pool.start()
    until(lambda: not site.sql("TABLE ftran.procrastinate_jobs"))
    assert site.sql("SELECT count(*) FROM ftran.work_unit") == before != [(0,)]
