"""What earlier runs left, and how the daemon stops and reports its health."""

import io
import socket
from contextlib import suppress

import psycopg

from ftran.config.home import Home
from ftran.engine.accept import Origin, accept
from ftran.engine.context import Engine, Options
from ftran.features.corrections.origin import Correction
from ftran.features.uploads import uploads
from ftran.intake.arrival import Arrival
from tests.daemon.running import QUICK, alerts, await_looks, feed, files, running, until
from tests.fixtures.site import finish
from tests.invariants import Ledger, check_invariants
from tests.run.payments import TWO_BAD, UNSEQUENCED, paid, payments

FLAKY = """
key = ["id"]
max_retries = 9
fields = [{name = "id"}]
services = [{kind = "python", function = "flaky:apply"}, {kind = "insert", table = "payment"}]
"""
FLAKY_MODULE = """
from pathlib import Path
from ftran.errors import PassingFault

def apply(frame, connection):
    if not Path(__file__).with_name("up").exists():
        raise PassingFault("down")
"""


def upload(site, path, content, code="T", correction=None, **origin):
    """A file that was accepted, by a process that died before applying it."""
    path.write_text(content)
    with Engine(home := Home.load(site.home), "tester") as engine:
        kind = home.request_type(code)
        accept(
            engine, Arrival.local(path), kind, home.settings(kind), Origin(**origin), Options(), correction
        )


def test_uploads_and_corrections_are_resumed_but_not_a_file_that_its_limit_stopped(bank, tmp_path):
    bank.request_type(UNSEQUENCED)
    bank.configure(rest=QUICK)
    bank.drop("old.csv", payments("w,1", "x,-1"), "other")
    bank.run("--file-path", "@SHARED_DIR/other")
    bank.drop("stopped.csv", TWO_BAD)
    assert bank.run("--max-errors", 1).json["error_code"] == "TOO_MANY_ERRORS"
    with Engine(Home.load(bank.home), "tester") as engine:
        uploads.upload(engine, io.BytesIO(payments("u,1").encode()), "upload.csv", "T")
    upload(
        bank,
        tmp_path / "fixed.csv",
        payments("w,1", "x,1"),
        feed="@SHARED_DIR/other",
        correction=Correction(1),
    )
    with running(bank) as daemon:
        until(lambda: daemon.said("upload.csv") and daemon.said("fixed.csv"))
        assert daemon.stop() == 0
    assert (sorted(paid(bank)), "stopped.csv" in files(bank)) == (["u", "w", "x"], False)


def test_an_upload_waits_out_its_merge_window_and_a_report_that_a_kill_lost_is_made(bank):
    bank.request_type(f"{UNSEQUENCED}\n[file]\nmerge_seconds = 3600")
    bank.configure(rest=QUICK)
    bank.drop("ended.csv", payments("e,1"))
    bank.run()
    bank.sql("UPDATE ftran.file_request SET email = 'uploader@example.com'")
    with running(bank), Engine(Home.load(bank.home), "tester") as engine:
        assert until(lambda: alerts(bank)) == ["job_report"]
        for name in "uv":
            uploads.upload(engine, io.BytesIO(payments(f"{name},1").encode()), f"{name}.csv", "T")
        assert paid(bank) == ["e"]
        bank.sql("UPDATE ftran.file_request SET accepted_at = accepted_at - interval '1 hour'")
        until(lambda: len(files(bank)) == 3)
    assert bank.sql("SELECT merged_into FROM ftran.file_request ORDER BY file_id") == [(None,), (2,), (2,)]


def test_a_run_that_its_operator_interrupts_is_left_to_be_cancelled(bank, tmp_path):
    bank.request_type(UNSEQUENCED)
    bank.configure(rest=QUICK)
    bank.drop("wrong.csv", payments("w,1"))
    with running(bank), psycopg.connect(bank.url) as blocker:
        blocker.execute("LOCK payment IN SHARE MODE")
        command = bank.start(*bank.run_arguments())
        until(lambda: bank.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        command.terminate()
        assert finish(command).exit == 75
        blocker.rollback()
        upload(bank, tmp_path / "upload.csv", payments("u,1"))
        assert until(lambda: files(bank)) == {"upload.csv": "COMPLETE"}
    assert paid(bank) == ["u"]


def test_retry_records_are_tried_with_backoff_but_an_upload_only_file_waits_to_be_asked(bank):
    (bank.home / "flaky.py").write_text(FLAKY_MODULE)
    bank.request_type(FLAKY)
    bank.request_type("process = false" + UNSEQUENCED, "LATER")
    bank.request_type("process = false" + FLAKY, "ASKED")
    bank.configure(rest=QUICK)
    for name, content, code in (
        ("a.csv", "id\na\nb\n", "T"),
        ("b.csv", payments("unasked,1", "bad,-1"), "LATER"),
        ("c.csv", "id\nasked\n", "ASKED"),
    ):
        bank.drop(name, content)
        assert bank.run(code=code).exit == 0
    assert bank.ftran("mark", 2, "--from", "ERROR", "--to", "RETRY").exit == 0
    bank.ftran("process", "--request-type", "ASKED")
    with running(bank):
        until(
            lambda: bank.sql("SELECT 1 FROM ftran.file_request_detail WHERE file_id = 1 AND retry_count > 1")
        )
        (bank.home / "up").touch()
        until(lambda: len(paid(bank)) == 3)
    assert (sorted(paid(bank)), bank.statuses(2)) == (["a", "asked", "b"], ["PENDING", "RETRY"])
    tries = bank.sql("SELECT started_at FROM ftran.batch_run WHERE request_type = 'T' ORDER BY batch_id")
    assert (tries[2][0] - tries[1][0]).total_seconds() >= 0.4


def test_sigterm_stops_between_units_and_the_next_start_finishes_the_file(site):
    ledger = Ledger(site)
    site.configure("unit_records = 1", QUICK + "stop_seconds = 60\n" + feed())
    dropped = {"a.csv": ledger.file(30, faulty=False)}
    site.drop("a.csv", dropped["a.csv"])
    with psycopg.connect(site.url) as blocker:
        blocker.execute("LOCK account IN SHARE MODE")
        with running(site) as daemon:
            until(lambda: site.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            daemon.process.terminate()
            until(lambda: site.ftran("status", "--json").json["daemons"] == 0)
            blocker.rollback()
            assert (daemon.process.wait(60), daemon.lines[-1]["message"]) == (0, "Stopped.")
    assert site.sql("SELECT status, pending > 0 FROM ftran.file_request") == [("PENDING", True)]
    assert site.sql("SELECT status, error_code FROM ftran.batch_run") == [("ERROR", "INTERRUPTED")]
    with running(site):
        until(lambda: files(site))
    ledger.check()
    check_invariants(site, dropped, error_logs=False)


def test_the_watchdog_is_fed_until_a_batch_stalls_and_even_then_sigterm_stops_the_daemon(
    site, tmp_path, alerting, endpoint
):
    ledger = Ledger(site)
    site.configure(rest=QUICK + "stall_seconds = 2\nstop_seconds = 0.2\n" + alerting + feed())
    address, notices = f"ftran-test{tmp_path}"[-90:], []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, psycopg.connect(site.url) as blocker:
        manager.bind(f"\0{address}")
        manager.setblocking(False)

        def heard(words):
            with suppress(BlockingIOError):
                while True:
                    notices.append(manager.recv(4096).decode())
            return [notice for notice in notices if words in notice]

        with running(site, NOTIFY_SOCKET=f"@{address}", WATCHDOG_USEC="900000") as daemon:
            until(lambda: heard("READY=1") and heard("WATCHDOG=1"))
            blocker.execute("LOCK account IN SHARE MODE")
            site.drop("a.csv", ledger.file())
            assert "WATCHDOG" not in until(lambda: heard("feed acme: no progress"))[0]
            assert daemon.get("/health").status_code == 503
            until(lambda: endpoint.posts)
            assert alerts(site) == ["daemon_stalled"]
            assert (daemon.stop(), heard("STOPPING")) == (0, ["STOPPING=1"])
            assert daemon.said("without waiting for feed acme")


def test_the_daemon_is_unhealthy_while_the_database_refuses_it_and_then_goes_on(
    site, cluster_url, database_name
):
    ledger = Ledger(site)
    site.configure(rest=QUICK + feed())
    with running(site) as daemon, psycopg.connect(cluster_url, autocommit=True) as admin:
        await_looks(site, count=1)
        admin.execute(f"ALTER DATABASE {database_name} CONNECTION LIMIT 0")
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'ftran'"
        )
        site.drop("a.csv", ledger.file())
        until(lambda: daemon.get("/health").json()["problems"] == ["database: INTERRUPTED"])
        assert "ftran_database_up 0.0" in daemon.get("/metrics").text
        admin.execute(f"ALTER DATABASE {database_name} CONNECTION LIMIT -1")
        until(lambda: files(site) and daemon.get("/health").status_code == 200)
    ledger.check()
