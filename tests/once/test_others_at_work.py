"""Other runs, other writers and an administrator, all at work on the same database."""

import time

import psycopg
import pytest

from tests.fixtures.site import finish
from tests.invariants import Ledger, check_invariants
from tests.once.forked import fork

FLAGS = ("--error-log-path", "@SHARED_DIR/log", "--threads", 2)


def blocked_by(site, other):
    """Wait for a backend to wait for `other`, and give its process id."""
    query = "SELECT pid FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
    for _ in range(3000):
        if rows := site.sql(query, other.info.backend_pid):
            return rows[0][0]
        time.sleep(0.02)
    raise AssertionError("ftran never came to the lock")


def ledger_with_files(site, settings="", names=("a.csv",)):
    site.configure("unit_records = 6")
    ledger = Ledger(site, settings)
    dropped = {name: ledger.file(faulty=not settings) for name in names}
    for name, content in dropped.items():
        site.drop(name, content)
    return ledger, dropped


def test_two_runs_started_at_once_take_each_file_once(site):
    ledger, dropped = ledger_with_files(site, names=("a.csv", "b.csv", "c.csv"))
    runs = [fork(site, *site.run_arguments(*FLAGS, "--if-no-file", "ok")) for _ in range(2)]
    results = [finish(run) for run in runs]
    assert [(done.exit, len(done.json["files"])) for done in results] in ([(0, 3), (0, 0)], [(0, 0), (0, 3)])
    ledger.check()
    check_invariants(site, dropped)


@pytest.mark.parametrize("settings", ["", "atomic = true"])
def test_backend_terminated_in_a_unit_interrupts_the_run_and_fails_no_record(site, settings):
    ledger, dropped = ledger_with_files(site, settings)
    with psycopg.connect(site.url) as other:
        other.execute("LOCK deposit IN SHARE MODE")
        run = fork(site, *site.run_arguments(*FLAGS))
        site.sql("SELECT pg_terminate_backend(%s)", blocked_by(site, other))
        stopped = finish(run)
    assert (stopped.exit, stopped.file["status"]) == (75, "PENDING"), stopped.output
    assert site.run(*FLAGS).exit == 0
    ledger.check()
    check_invariants(site, dropped)


@pytest.mark.parametrize("settings", ["", "atomic = true"])
def test_deadlock_with_another_writer_runs_the_unit_again(site, admin_url, settings):
    ledger, dropped = ledger_with_files(site, settings)
    with psycopg.connect(admin_url) as other:
        # The backend that looks for the deadlock first is the one that gives way.
        other.execute("SET deadlock_timeout = '60s'; LOCK deposit IN SHARE MODE")
        run = fork(site, *site.run_arguments(*FLAGS[:2], "--threads", 1))
        blocked_by(site, other)
        other.execute("UPDATE account SET balance = balance")
    done = finish(run)
    assert done.exit == 0, done.output
    ledger.check()
    check_invariants(site, dropped)


@pytest.mark.parametrize(
    ("service", "name"), [('kind = "upsert"', "ours"), ('kind = "insert", on_existing = "skip"', "theirs")]
)
def test_row_that_another_writer_adds_meanwhile_counts_as_there(site, service, name):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, name text)")
    site.request_type(f'fields = [{{name="id"}}, {{name="name"}}]\nservices = [{{{service}, table="item"}}]')
    site.drop("a.csv", "id,name\n1,ours\n")
    with psycopg.connect(site.url) as other:
        other.execute("INSERT INTO item VALUES (1, 'theirs')")
        run = fork(site, *site.run_arguments())
        blocked_by(site, other)
    assert finish(run).counts == (1, 0, 0, 0)
    assert site.sql("TABLE item") == [(1, name)]
