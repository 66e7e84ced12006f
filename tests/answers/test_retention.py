"""The daemon purges by [retention], which may cover history too."""

import pytest

from ftran.config.home import Home
from ftran.daemon.housekeeping import RetentionLoop
from ftran.errors import FtranError
from ftran.store import locks
from tests.answers import books
from tests.answers.books import run

AGE = """
UPDATE ftran.file_request SET accepted_at = accepted_at - %(by)s, closed_at = closed_at - %(by)s;
UPDATE ftran.batch_run SET started_at = started_at - %(by)s, ended_at = ended_at - %(by)s;
UPDATE ftran.history_change_set SET changed_at = changed_at - %(by)s"""


def after_two_steps(site, retention):
    site.configure(rest=f"{books.ENTITY}[retention]\n{retention}")
    loop = RetentionLoop(Home.load(site.home), "daemon")
    try:
        assert loop.step() and loop.step()
    finally:
        loop.hang_up()
    kept = site.sql("SELECT file_id FROM ftran.file_request WHERE emptied_at IS NULL ORDER BY 1")
    return [file_id for (file_id,) in kept], [
        code for (code,) in site.sql("SELECT code FROM ftran.history_row")
    ]


def test_the_daemon_purges_only_what_retention_names_and_keeps_the_history_of_kept_files(site):
    books.set_up(site)
    run(site, "CUSTOMERS", "C1,Ann,,")
    run(site, "CUSTOMERS", "C2,Bob,,", "x,,,")
    site.sql("INSERT INTO customer VALUES ('C3')")
    site.sql(AGE % {"by": "interval '200 days'"})
    run(site, "CUSTOMERS", "C4,Di,,")

    assert after_two_steps(site, "") == ([1, 2, 3], ["C1", "C2", "C3", "C4"])
    assert "Kept for failed records: file 2. To let" in site.ftran("purge", "--dry-run").stdout
    assert after_two_steps(site, "history_days = 100") == ([1, 2, 3], ["C1", "C2", "C4"])
    assert after_two_steps(site, "days = 30") == ([2, 3], ["C1", "C2", "C4"])
    site.configure(rest=f"{books.ENTITY}[retention]\nhistory_days = 100\nkeep_failed = false")
    assert site.ftran("purge", "--dry-run", "--json").json["history"] == 2
    assert after_two_steps(site, "days = 30\nkeep_failed = true\nhistory_days = 100") == (
        [2, 3],
        ["C2", "C4"],
    )
    assert site.ftran("undo", 2, "--yes").exit == 0
    assert site.ftran("purge", "--older-than", 0, "--json").json["failed_records"] == 1


def test_the_daemon_summarizes_new_records_so_that_no_search_has_to(site):
    books.set_up(site)
    site.sql("""ALTER TABLE ftran.file_request_detail SET (autovacuum_enabled = off);
        INSERT INTO ftran.file_request_detail (file_id, record_no, line, status, request)
        SELECT 1, n, n, 'PROCESSED', repeat('x', 1000) FROM generate_series(1, 3000) AS n""")
    left = "SELECT brin_summarize_new_values('ftran.file_request_detail_ranges')"
    after_two_steps(site, "")
    assert site.sql(left) == [(0,)]
    site.sql("INSERT INTO ftran.file_request_detail TABLE ftran.file_request_detail")
    assert site.sql(left) != [(0,)]


def test_a_purge_that_waits_for_a_long_run_shows_progress_and_can_be_stopped(site, monkeypatch):
    books.set_up(site, rest="[retention]\ndays = 30")
    run(site, "CUSTOMERS", "C1,Ann,,")
    site.sql(AGE % {"by": "interval '200 days'"})
    loop, beats = RetentionLoop(Home.load(site.home), "daemon"), iter(range(2))
    beat = loop.beat
    monkeypatch.setattr(loop, "beat", lambda: (next(beats, None) is None and loop.stop(), beat()))
    try:
        with locks.exclusive(site.db, "CUSTOMERS"), pytest.raises(FtranError, match="stopped"):
            loop.step()
    finally:
        loop.hang_up()
