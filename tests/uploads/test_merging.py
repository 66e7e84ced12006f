import time

import pytest

from tests.uploads.conftest import csv, sheets, xlsx


@pytest.fixture
def merging(stock):
    stock.define(file="merge_seconds = 600")
    return stock


def test_the_uploads_of_a_window_become_one_job_and_a_refused_one_drops_out_alone(merging):
    merging.upload("z.xlsx", xlsx("1,a,1,", "2,b,x,"))
    merging.upload("bad.csv", b"Other,Columns\n1,2\n")
    merging.upload("[a].csv", csv("1,a,3,", "2,b,3,"))
    merging.advance()
    assert (merging.jobs()[::2], merging.counts()) == ([("UPLOADED", "INIT")] * 2, {})
    merging.let_pass(601)
    merging.upload("late.csv", csv("1,a,4,"))
    merging.advance()
    parent, refused, child, late = merging.jobs("status, status_details, job_start_time, job_end_time")
    assert (parent[:2], child[:2]) == (("COMPLETED", "Merging Parent"), ("COMPLETED", "merged with 1"))
    assert (parent[2:], refused[0], late[:2]) == (child[2:], "FAILED", ("UPLOADED", "INIT"))
    assert merging.counts() == {"a": 3, "b": 3}
    found = sheets(merging.written("download", 3, "--merged"))
    results = {name: [row[3] for row in rows[1:]] for name, rows in found.items()}
    assert results == {"1 z.xlsx": ["PROCESSED", "ERROR"], "3 _a_.csv": ["PROCESSED"] * 2}
    assert sheets(merging.written("rejects", 1))["Records"][1][-2] == "Row 3 of job 3 changed it since."


def test_an_upload_alone_in_its_window_is_an_ordinary_job(merging):
    merging.upload("1.csv", csv("1,a,1,"))
    merging.let_pass(601)
    merging.advance()
    assert merging.jobs() == [("COMPLETED", None)]


def test_a_job_that_is_killed_between_its_files_ends_as_one_and_applies_each_row_once(merging):
    site = merging.site
    site.sql("""
        CREATE TABLE seen (place serial, count integer);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen (count) VALUES (NEW.count);
            IF NEW.count = 2 THEN PERFORM pg_advisory_xact_lock(7); END IF;
            RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT OR UPDATE ON stock FOR EACH ROW EXECUTE FUNCTION note();
        SELECT pg_advisory_lock(7)""")
    for count in (1, 2, 3):
        merging.upload(f"{count}.csv", csv(f"1,a,{count},"))
    merging.let_pass(601)
    with site.start("uploads") as process:
        while not site.sql(
            "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"
        ):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert merging.jobs("status, job_end_time") == [("IN-PROGRESS", None)] * 3
    site.sql("SELECT pg_advisory_unlock(7)")
    merging.advance()
    assert site.sql("SELECT count FROM seen ORDER BY place") == [(1,), (2,), (3,)]
    assert merging.jobs("status") == [("COMPLETED",)] * 3
