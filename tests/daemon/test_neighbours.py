"""Files that the daemon cannot simply apply: one that kills it, one that is held, and one for a pool."""

import subprocess

from tests.daemon.running import QUICK, Daemon, alerts, await_looks, feed, files, running, until
from tests.fixtures.site import FTRAN
from tests.run.payments import UNSEQUENCED, paid, payments

WITH_A_MODULE = """
key = ["id"]
fields = [{name = "id"}]
services = [{kind = "python", function = "own:apply"}, {kind = "insert", table = "payment"}]
"""
DEADLY = """
import os, signal

def apply(frame, connection):
    os.kill(os.getpid(), signal.SIGKILL)
"""
ONLY_ON_A_WORKER = """
import sys
from pathlib import Path
from ftran.errors import PassingFault

def apply(frame, connection):
    tried = Path(__file__).with_name("tried")
    if "worker" not in sys.argv or not tried.exists():
        tried.touch()
        raise PassingFault("out of reach")
"""


def test_a_file_that_kills_the_daemon_is_reported_and_rested_while_other_feeds_run(bank, alerting):
    (bank.home / "own.py").write_text(DEADLY)
    bank.request_type(WITH_A_MODULE, "DEADLY")
    patient = QUICK.replace("max_retry_seconds = 1", "max_retry_seconds = 900")
    bank.configure(rest=patient + alerting + feed() + feed("deadly", "other", code="DEADLY"))
    bank.drop("x.csv", "id\nx\n", "other")
    for _ in range(3):
        assert Daemon(bank.home).process.wait(60) == -9
    (bank.home / "own.py").write_text("def apply(frame, connection): pass")
    bank.drop("a.csv", payments("a,1"))
    with running(bank) as daemon:
        until(lambda: files(bank) and alerts(bank))
        assert (paid(bank), len(daemon.said("died 3 times"))) == (["a"], 1)
        (bank.home / "var" / "feed-deadly.at-work").unlink()
        until(lambda: daemon.said("fault has passed"))
    assert (paid(bank), alerts(bank)) == (["a", "x"], ["batch_failed"])


def test_a_held_file_and_those_behind_it_wait_quietly_until_it_is_decided(bank, alerting):
    bank.request_type(f"{UNSEQUENCED}\n[guards]\nmax_failed_percent = 10")
    bank.configure(rest=QUICK + alerting + feed())
    bank.drop("a.csv", payments("a,1", "bad,-1"))
    with running(bank) as daemon:
        until(lambda: daemon.said("is HELD"))
        bank.drop("b.csv", payments("b,1"))
        bank.drop("c.csv", payments("c,1"), "other")
        bank.run("--file-path", "@SHARED_DIR/other")
        quiet = (bank.sql("TABLE ftran.batch_run"), daemon.lines)
        await_looks(bank)
        assert (bank.sql("TABLE ftran.batch_run"), daemon.lines, paid(bank)) == (*quiet, [])
        assert bank.ftran("status", "--json").json["feeds"][0]["state"] == "held"
        bank.ftran("decline", 1)
        until(lambda: len(files(bank)) == 3)
        assert [line for line in daemon.lines if line["level"].lower() == "error"] == []
    assert (sorted(paid(bank)), alerts(bank)) == (["b", "c"], ["file_held"])


def test_records_of_a_feed_with_a_pool_are_retried_on_that_pool(bank):
    (bank.home / "own.py").write_text(ONLY_ON_A_WORKER)
    bank.request_type(WITH_A_MODULE)
    bank.configure(rest=QUICK + feed(more='thread_pool = "far"'))
    bank.drop("a.csv", "id\na\n")
    with subprocess.Popen([*FTRAN, "worker", "--thread-pool", "far", "--home", bank.home]) as worker:
        try:
            with running(bank):
                until(lambda: files(bank) and bank.sql("SELECT 1 FROM ftran.file_request WHERE pending = 0"))
        finally:
            worker.kill()
    assert paid(bank) == ["a"]
