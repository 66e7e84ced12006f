import time

import polars as pl
import psycopg
import pytest

from ftran.features.retention import purge
from ftran.store import details
from tests.outbox.payments import killed, payments, set_up

TABLES = ("file_request_detail", "file_request_dtl_service", "file_request_audit", "file_request_lines")


@pytest.fixture(autouse=True)
def feed(site, monkeypatch):
    monkeypatch.setattr(purge, "STEP_ROWS", 2)
    site.configure("audit_log = true")
    set_up(site, "service_logs = true")


def take(site, name, *ids):
    site.drop(name, payments(*ids))
    return site.run()


def age(site):
    back = "- interval '100 days'"
    site.sql(f"UPDATE ftran.file_request SET accepted_at = accepted_at {back}, closed_at = closed_at {back}")
    site.sql(f"UPDATE ftran.batch_run SET started_at = started_at {back}, ended_at = ended_at {back}")
    site.sql(f"UPDATE ftran.outbox_event SET created_at = created_at {back}")
    site.sql(f"UPDATE ftran.outbox_delivery SET sent_at = sent_at {back}")


def files_in(site, table="file_request_detail"):
    return [file_id for (file_id,) in site.sql(f"SELECT DISTINCT file_id FROM ftran.{table} ORDER BY 1")]


def test_old_records_go_as_the_dry_run_said_and_their_file_is_still_a_duplicate(site):
    take(site, "a.csv", 1, 2, 3, 4, "x")
    for _ in range(3):
        site.run()
    age(site)
    take(site, "b.csv", 6)
    foretold = site.ftran("purge", "--dry-run", "--json").json
    assert [files_in(site, table) for table in TABLES] == [[1, 2]] * 4
    assert [foretold[name] for name in ("files", "records", "failed_records", "batches")] == [1, 5, 1, 3]
    assert site.ftran("purge", "--json").json == foretold | {"dry_run": False}
    assert [files_in(site, table) for table in TABLES] == [[2]] * 4
    assert "Files emptied" in site.ftran("purge").stdout
    assert take(site, "c.csv", 1, 2, 3, 4, "x").file["error_code"] == "DUPLICATE_FILE"


def test_unfinished_records_stay(site):
    take(site, "a.csv", 1, "x")
    site.ftran("mark", 1, "--from", "ERROR", "--to", "RETRY")
    site.drop("b.csv", payments("y", 3))
    assert site.run("--max-errors", 0).file["status"] == "PENDING"
    age(site)
    assert site.ftran("purge", "--older-than", 0, "--json").json["files_kept"] == 2
    assert (site.statuses(1), sorted(site.statuses(2))) == (["PROCESSED", "RETRY"], ["ERROR", "PENDING"])


def test_by_default_a_file_stays_until_its_failed_records_are_dealt_with(site):
    site.configure(rest="[retention]\ndays = 30")
    take(site, "a.csv", 1, "x")
    age(site)
    assert site.ftran("purge", "--json").json["files"] == 0
    site.ftran("mark", 1, "--from", "ERROR", "--to", "IGNORE")
    assert site.ftran("purge", "--json").json["files"] == 1


def test_an_undelivered_event_stays_with_its_file_until_it_is_delivered(site, webhook):
    site.configure(rest=webhook.toml(site.home))
    take(site, "a.csv", "x")
    webhook.status = 500
    take(site, "b.csv", "y")
    age(site)
    assert site.ftran("purge", "--dry-run", "--json").json["events"] == 1
    site.ftran("purge")
    assert (files_in(site), files_in(site, "outbox_event")) == ([2], [2])


def test_a_file_stays_as_long_as_its_correction(site, tmp_path):
    take(site, "a.csv", 1, "x")
    age(site)
    (tmp_path / "fixed.csv").write_text(payments(1, 2))
    assert site.ftran("correct", 1, tmp_path / "fixed.csv", "--json").counts == (1, 0, 1, 0)
    assert site.ftran("purge", "--json").json["files"] == 0
    age(site)
    assert site.ftran("purge", "--json").json["files"] == 2


def test_the_next_purge_finishes_one_that_was_killed(site):
    take(site, "a.csv", 1, 2, 3)
    killed(site, "before", "ftran.features.retention.purge:_empty", "purge", "--older-than", 0)
    assert (files_in(site), site.ftran("purge").exit, files_in(site)) == ([1], 0, [])


def test_whatever_needs_a_purged_file_s_records_refuses(site, tmp_path):
    take(site, "a.csv", 1, "x")
    site.ftran("purge", "--older-than", 0)
    (tmp_path / "fixed.csv").write_text(payments(1, 2))
    for command in (
        ("records", 1),
        ("rejects", 1, "-o", tmp_path / "rejects.csv"),
        ("mark", 1, "--from", "ERROR", "--to", "RETRY", "--force"),
        ("correct", 1, tmp_path / "fixed.csv"),
    ):
        done = site.ftran(*command)
        assert (done.exit, "PURGED" in done.stderr) == (1, True), command
    assert site.sql("SELECT count(*) FROM ftran.file_request") == [(1,)]


def test_a_correction_with_just_the_records_of_a_purged_file_is_held(site, tmp_path):
    take(site, "a.csv", 1, 2)
    site.ftran("purge", "--older-than", 0)
    site.sql("DELETE FROM payment")
    take(site, "b.csv", "x")
    (tmp_path / "wrong.csv").write_text(payments(1, 2))
    site.sql("ALTER TABLE payment DROP CONSTRAINT IF EXISTS payment_pkey")
    done = site.ftran("correct", 2, tmp_path / "wrong.csv", "--record", 1, "--json")
    assert (done.exit, done.file["error_code"], site.sql("SELECT * FROM payment")) == (3, "OVERLAP", [])
    assert site.ftran("decline", done.file["file_id"]).exit == 0
    assert take(site, "c.csv", 3).exit == 0


def test_the_index_forgets_a_purged_file_once_no_transaction_can_see_it(site):
    def pages_read_for(file_id):
        query = f"SELECT FROM ftran.file_request_detail WHERE file_id = {file_id}"
        with psycopg.connect(site.url, options="-c enable_seqscan=off") as connection:
            ((plans,),) = connection.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
        return plans[0]["Plan"]["Lossy Heap Blocks"]

    take(site, "a.csv", 1)
    take(site, "b.csv", 2)
    take(site, "c.csv", 3)
    age(site)
    site.sql("UPDATE ftran.file_request SET closed_at = now() WHERE file_id <> 2")
    with psycopg.connect(site.url) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert site.ftran("purge", "--json").json["files"] == 1
        assert pages_read_for(2) == 1

    deadline = time.monotonic() + 30  # A transaction in another test's database can hold it up too.
    while site.sql("TABLE ftran.purged_range") and time.monotonic() < deadline:
        site.ftran("purge")
    assert [pages_read_for(file_id) for file_id in (1, 2, 3)] == [1, 0, 1]


@pytest.mark.parametrize("count", [4096, 4097, 5000])
def test_the_order_that_spares_the_index_keeps_each_row(count):
    numbers = details._highest_first(pl.DataFrame({"record_no": range(count)}))["record_no"]
    assert (numbers[0], sorted(numbers)) == (63, list(range(count)))
