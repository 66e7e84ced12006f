import io
from functools import partial

import pytest

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.features.dry_run import all_changes
from tests.invariants import Ledger, check_invariants
from tests.once.forked import Forked
from tests.once.killer import arm

SNAPSHOT = '[snapshot]\ntable = "customer"\n'
ALL_BUT_ONE = range(1, 20)


def killed(site, moment, step, nth, *arguments):
    return Forked(site, *arguments, prepare=partial(arm, moment, step, nth)).finish().exit == -9


@pytest.mark.parametrize("top", ["", "atomic = true"])
def test_missing_rows_are_deleted_and_that_is_in_history(customers, site, top):
    customers.track()
    customers.request_type(SNAPSHOT, top)
    customers.drop("a.csv", ALL_BUT_ONE)

    assert (site.run().exit, customers.count(), customers.count("code = 'C20'")) == (0, 19, 0)
    assert site.sql("SELECT action, file_id, row_count FROM ftran.history_change_set") == [("delete", 1, 1)]


def test_more_than_five_percent_missing_holds_the_file_with_nothing_applied(customers, site):
    customers.request_type(SNAPSHOT)
    customers.drop("a.csv", range(1, 19), "Bern")

    assert (site.run().exit, customers.count("city = 'Oslo'")) == (3, 20)
    with Engine(Home.load(site.home), "tests") as engine:
        all_changes.write(listed := io.BytesIO(), engine, 1, lambda table, rows: rows)
    assert [listed.getvalue().count(line) for line in (b"city,Oslo,Bern\n", b"city,Oslo,\n")] == [18, 2]
    assert (site.ftran("approve", 1).exit, customers.count(), customers.count("city = 'Bern'")) == (0, 18, 18)


@pytest.mark.parametrize(
    ("ending", "has_ended"),
    [
        ('end_column = "ended_at"', "ended_at IS NOT NULL"),
        ('end_column = "credit"\nend_value = 0', "credit = 0"),
    ],
)
def test_rows_of_a_part_are_ended_once_and_the_rest_are_left(customers, site, ending, has_ended):
    site.sql("INSERT INTO customer VALUES ('elsewhere', 'Bern', 1)")
    customers.request_type(f"{SNAPSHOT}where = \"city LIKE 'Os%'\"\n{ending}", "duplicate_file_by = []")
    customers.drop("a.csv", ALL_BUT_ONE)
    customers.drop("b.csv", ALL_BUT_ONE)

    assert site.run().exit == 0
    assert site.sql(f"SELECT code FROM customer WHERE {has_ended}") == [("C20",)]
    assert site.sql("SELECT rows_ended FROM ftran.file_snapshot ORDER BY file_id") == [(1,), (0,)]


@pytest.mark.parametrize("how", ["correct", "drop"])
def test_a_failed_record_counts_as_present_and_its_fix_is_no_snapshot(customers, site, tmp_path, how):
    customers.request_type(f"{SNAPSHOT}max_missing_percent = 100")
    customers.drop("a.csv", range(1, 19), more="C19,Oslo,lots\nC20,Oslo,-1\n")
    assert (site.run().counts, customers.count()) == ((18, 2, 0, 0), 20)
    site.ftran("rejects", 1, "-o", tmp_path / "rejects.csv")
    fixed = customers.drop("a.errors-1.csv", [19, 20], "Bern", folder="in" if how == "drop" else "mine")

    done = site.run() if how == "drop" else site.ftran("correct", 1, fixed)

    assert (done.exit, customers.count(), customers.count("city = 'Bern'")) == (0, 20, 2)


@pytest.mark.parametrize(
    ("numbers", "more"), [([], ""), (ALL_BUT_ONE, ",Oslo,1\n"), (ALL_BUT_ONE, "x,y,1,2\n")]
)
def test_an_empty_file_or_an_unreadable_key_holds_the_file_and_ends_nobody(customers, site, numbers, more):
    customers.request_type(f"{SNAPSHOT}max_missing_percent = 100")
    customers.drop("a.csv", numbers, more=more)

    assert site.run().file["status"] == "HELD"
    assert (site.ftran("approve", 1).exit, customers.count()) == (0, 20)


def test_a_row_that_cannot_be_deleted_stops_the_file_before_anything_is_applied(customers, site):
    site.sql("CREATE TABLE bill (code text REFERENCES customer); INSERT INTO bill VALUES ('C20')")
    customers.request_type(SNAPSHOT)
    customers.drop("a.csv", ALL_BUT_ONE, "Bern")

    assert ("bill_code_fkey" in site.run().output, customers.count("city = 'Oslo'")) == (True, 20)
    site.ftran("cancel", 1)
    assert site.sql("SELECT * FROM ftran.file_snapshot_missing") == []


@pytest.mark.parametrize(
    ("top", "moment", "step", "nth"),
    [
        ("", "before", "ftran.features.snapshots.snapshot:end_missing", 2),
        ("", "after", "ftran.features.snapshots.snapshot:end_missing", 2),
        ("", "before", "ftran.store.files:change_state", 2),
        ("process = false", "after", "ftran.features.snapshots.snapshot:end_missing", 2),
    ],
)
def test_the_snapshot_step_runs_once_whenever_it_is_killed(customers, site, top, moment, step, nth):
    customers.track()
    customers.request_type(SNAPSHOT, top)
    dropped = {"a.csv": customers.drop("a.csv", ALL_BUT_ONE, "Bern").read_bytes()}
    command = site.run_arguments()
    if top:
        site.run()
        command = ["process", "--request-type", "T"]

    assert killed(site, moment, step, nth, *command)
    assert customers.count("city = 'Bern'") == 19
    site.sql("INSERT INTO customer VALUES ('added since')")

    assert (site.ftran(*command).exit, customers.count(), customers.count("code = 'C20'")) == (0, 20, 0)
    assert site.sql("SELECT sum(row_count) FROM ftran.history_change_set WHERE action = 'delete'") == [(1,)]
    check_invariants(site, dropped, error_logs=False)


@pytest.mark.parametrize(
    ("moment", "step", "nth", "restart"),
    [
        ("after", "ftran.features.approvals.decisions:note_approval", 1, "run"),
        ("after", "ftran.engine.outcomes:settle", 3, "approve"),
        ("before", "ftran.engine.closing:close", 1, "approve"),
    ],
)
def test_an_approval_that_is_killed_applies_each_record_once(site, moment, step, nth, restart):
    site.configure("unit_records = 5")
    ledger = Ledger(site, "guards.max_failed_percent = 1")
    dropped = {"a.csv": ledger.file()}
    site.drop("a.csv", dropped["a.csv"])
    assert site.run("--error-log-path", "@SHARED_DIR/log").exit == 3

    assert killed(site, moment, step, nth, "approve", 1)

    assert (site.run() if restart == "run" else site.ftran("approve", 1)).exit == 0
    ledger.check()
    check_invariants(site, dropped)


@pytest.fixture
def declined(customers, site, tmp_path):
    """A copy of a snapshot that was held for lacking most rows, and then declined."""
    customers.request_type('[snapshot]\ntable = "customer"')
    copy = tmp_path / "a.csv"
    copy.write_bytes(customers.drop("a.csv", [1, 2], "Bern").read_bytes())
    assert (site.run().exit, site.ftran("decline", 1).exit) == (3, 0)
    return copy


def test_a_declined_snapshot_is_applied_neither_as_a_retry_nor_as_a_correction(customers, site, declined):
    retry = site.ftran("mark", 1, "--from", "IGNORE", "--to", "RETRY", "--force")
    site.ftran("process", "--request-type", "T")
    correction = site.ftran("correct", 1, declined)

    assert ["was declined, so" in done.output for done in (retry, correction)] == [True, True]
    assert customers.count("city = 'Bern'") == 0


def test_a_declined_snapshot_is_held_again_though_its_rejects_were_written(customers, site, declined):
    assert site.ftran("rejects", 1, "-o", declined.with_name("rejects.csv")).exit == 0
    site.drop("a.csv", declined.read_bytes())

    assert (site.run().file["status"], customers.count("city = 'Bern'")) == ("HELD", 0)


def test_a_stopped_snapshot_does_not_end_a_row_that_a_later_file_wrote(customers, site):
    site.configure("unit_records = 5")
    customers.request_type('[snapshot]\ntable = "customer"', "max_errors = 0")
    customers.drop("a.csv", range(1, 19), "Bern", "C19,Bern,-1\n")
    customers.drop("b.csv", range(1, 21), "Rome", folder="other")
    other_feed = ("run", "--request-type", "T", "--file-path", "@SHARED_DIR/other")
    assert site.run("--threads", 1).file["error_code"] == "TOO_MANY_ERRORS"

    assert "waits for the snapshot a.csv" in site.ftran("plan", *other_feed[1:]).output
    assert "FEED_BLOCKED" in site.ftran(*other_feed).output
    assert (site.run("--max-errors", 1).exit, site.ftran(*other_feed).exit) == (0, 0)
    assert customers.count("city = 'Rome'") == 20
