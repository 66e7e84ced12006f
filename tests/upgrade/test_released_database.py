"""A database that the first release wrote is migrated, and each of its files is finished."""

import gzip
from collections import Counter
from contextlib import closing

import psycopg
import pytest

from ftran.store.migrations import migrate
from tests.answers.books import find, reconcile
from tests.fixtures.postgres import ROLE, url_for
from tests.fixtures.site import Site
from tests.upgrade import released
from tests.upgrade.released import FLAWS, file_ids, rows, text
from tests.workers.test_pools import POOL, Pool
from tests.workers.test_schema import dump

ALL = list(range(1, 13))


@pytest.fixture(scope="module")
def migrated(cluster_url, tmp_path_factory):
    """Makes the template database. Gives each file's status, job and counts from before the migration."""
    url = url_for(cluster_url, "migrated", ROLE)
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE migrated OWNER {ROLE}")
        with psycopg.connect(url) as restoring:
            restoring.execute(gzip.decompress(released.DUMP.read_bytes()))
        site = Site(tmp_path_factory.mktemp("migrated"), url)
        with closing(site.db), pytest.MonkeyPatch.context() as patch:
            patch.delenv("FTRAN_DATABASE_URL", raising=False)
            before = documented(site)
            released.write_home(site)
            done = site.ftran("db", "migrate")
            assert done.exit == 0, done.output
        yield before
        admin.execute("DROP DATABASE migrated WITH (FORCE)")


@pytest.fixture
def database_name(cluster_url, migrated):
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE upgraded TEMPLATE migrated OWNER {ROLE}")
        yield "upgraded"
        admin.execute("DROP DATABASE upgraded WITH (FORCE)")


@pytest.fixture
def of(site):
    released.write_home(site)
    site.sql("INSERT INTO account VALUES ('Z')")
    unfinished = "SELECT request_type FROM ftran.file_request WHERE closed_at IS NULL AND origin IS NOT NULL"
    for (code,) in site.sql(unfinished):
        site.drop("first.csv", released.first_file(code), code)
    return lambda code: Type(site, code)


def documented(site):
    return site.sql("""
        SELECT file_id, f.status, j.state, total, processed, failed, skipped, pending
          FROM ftran.file_request AS f JOIN ftran.job AS j USING (file_id) ORDER BY 1""")


class Type:
    def __init__(self, site, code):
        self.site, self.code = site, code
        self.first, self.last = file_ids(site, code)[0], file_ids(site, code)[-1]

    def run(self):
        return self.site.ftran(*released.run_arguments(self.code), "--json")

    def send(self, lines, end="\n"):
        self.site.drop(f"{len(file_ids(self.site, self.code))}.csv", text(lines, end), self.code)
        return self.run()

    def correct(self, file_id, numbers, *flags, flaws=None):
        path = self.site.home / "fixed.csv"
        path.write_text(text(rows(self.code, numbers, flaws)))
        return self.site.ftran("correct", file_id, path, "--json", *flags)

    def process(self):
        return self.site.ftran("process", "--request-type", self.code, "--json")

    def retry(self):
        marked = self.site.ftran("mark", self.first, "--from", "ERROR", "--to", "RETRY")
        assert marked.exit == 0, marked.output
        return self.process()

    @property
    def applied(self):
        """The records' numbers, each as often as it is in the table."""
        query = (
            "SELECT split_part(ref, '-', 2)::int FROM posting WHERE split_part(ref, '-', 1) = %s ORDER BY 1"
        )
        return [number for (number,) in self.site.sql(query, self.code)]

    def check_known_again(self):
        """In other bytes it is a duplicate. With one more record it is held, and only that one is new."""
        before, flaws = self.applied, FLAWS[self.code]
        assert self.send(rows(self.code, ALL[::-1], flaws), "\r\n").file["error_code"] == "DUPLICATE_FILE"
        still_right = {number: flaw for number, flaw in flaws.items() if flaw.startswith("Z")}
        held = self.send(rows(self.code, [*before, 13], still_right))
        assert (held.file["error_code"], self.applied) == ("OVERLAP", before)
        self.site.ftran("approve", held.file["file_id"], "--new")
        assert self.applied == [*before, 13]


def test_each_file_gets_its_state_and_keeps_its_status_and_counts(site, of, migrated):
    assert documented(site) == migrated
    states = dict(
        site.sql("SELECT request_type, array_agg(state ORDER BY file_id) FROM ftran.file_request GROUP BY 1")
    )
    assert states == {
        **{code: ["COMPLETE"] for code in ("PURGED", "FINISHED", "OUTDATED", "UPLOADED", "IGNORED")},
        **{code: [code] for code in ("STOPPED", "CANCELLED", "HELD", "APPROVED", "UNDONE")},
        **{code: ["COMPLETE", "READY"] for code in ("QUEUED", "QUEUED_WHOLE", "QUEUED_PART")},
        **{code: ["COMPLETE", "COMPLETE"] for code in ("CORRECTED", "RETRIED")},
        "PARTLY_UNDONE": ["UNDONE"],
        "POOLED": ["RUNNING"],
    }
    assert len(site.ftran("files", "--json").lines) == len(migrated)


def test_the_api_shows_every_file_whatever_its_stored_request_type(of, portal, migrated):
    portal.runs_uploads = False
    api = portal.api("operator")
    assert api.get("/api/files").raise_for_status().text.count('"file_id"') == len(migrated)
    for file_id, *_ in migrated:
        assert api.get(f"/api/files/{file_id}").status_code == 200


@pytest.mark.parametrize("code", ["FINISHED", "OUTDATED"])
def test_a_finished_file_is_retried_and_known_again(of, code):
    finished = of(code)
    assert (finished.retry().counts, finished.applied) == ((12, 0, 0, 0), ALL)
    finished.check_known_again()


def test_a_finished_file_is_undone(site, of):
    finished = of("FINISHED")
    assert (site.ftran("undo", finished.first, "--yes").exit, finished.applied) == (0, [])


def test_a_record_id_takes_in_the_records_of_a_finished_file(site, of):
    released.write_type(site, "FINISHED", 'record_id = ["ref"]')
    finished = of("FINISHED")
    assert finished.send(rows("FINISHED", (1, 2, 12), {2: "A,20"})).counts == (1, 1, 1, 0)
    assert (finished.applied, site.statuses(finished.first)[-1]) == (ALL, "IGNORE")


def test_a_stopped_file_goes_on_where_it_stopped(site, of):
    stopped = of("STOPPED")
    assert stopped.applied == ALL[:6]
    assert stopped.run().counts == (11, 1, 0, 0)
    assert (stopped.retry().counts, stopped.applied) == ((12, 0, 0, 0), ALL)
    assert f"archive/{stopped.first}/first.csv" in site.shared_files()
    stopped.check_known_again()


def test_a_file_that_was_halfway_through_a_pool_is_finished_by_one(site, of, tmp_path):
    pooled = of("POOLED")
    assert pooled.applied == ALL[:3]
    with closing(Pool(site, tmp_path / "elsewhere")) as pool:
        pool.start()
        assert site.ftran(*released.run_arguments("POOLED"), *POOL, "--json").counts == (12, 0, 0, 0)
        pool.check_tidy()
    assert pooled.applied == ALL


def test_the_queue_of_an_upgraded_database_is_that_of_a_new_one(site):
    upgraded = dump(site.url, "procrastinate_", "pool_", "live_worker", "queue_version")
    site.sql("DROP SCHEMA ftran CASCADE")
    migrate(site.db)
    assert upgraded == dump(site.url, "procrastinate_", "pool_", "live_worker", "queue_version") != []


def test_what_a_cancel_left_is_still_outstanding(of):
    cancelled = of("CANCELLED")
    assert (cancelled.correct(cancelled.first, ALL[6:]).counts, cancelled.applied) == ((6, 0, 0, 0), ALL)


def test_a_held_file_stays_held_until_it_is_approved(site, of):
    held = of("HELD")
    assert (held.run().exit, held.applied) == (3, [])
    assert (site.ftran("approve", held.first).exit, held.applied) == (0, ALL)


def test_an_approved_file_is_applied_by_the_next_run(of):
    approved = of("APPROVED")
    assert (approved.run().counts, approved.applied) == ((12, 0, 0, 0), ALL)


def test_an_upload_only_file_is_known_while_it_waits_and_is_then_processed(site, of):
    uploaded = of("UPLOADED")
    held = uploaded.send(rows("UPLOADED", range(1, 14))).file
    assert held["error_code"] == "OVERLAP"
    site.ftran("approve", held["file_id"], "--new")
    assert (uploaded.process().exit, uploaded.applied) == (0, [*ALL, 13])


def test_a_corrected_file_takes_no_record_twice(of):
    corrected = of("CORRECTED")
    assert corrected.correct(corrected.last, [11]).counts == (1, 0, 0, 0)
    for file_id in (corrected.first, corrected.last):
        corrected.correct(file_id, (10, 11), "--rejects")
        assert corrected.applied == ALL[:11]
    corrected.check_known_again()


def test_a_record_that_an_old_correction_left_out_is_applied_with_the_whole_file(of):
    corrected = of("CORRECTED")
    done = corrected.correct(corrected.last, ALL, "--whole", "--record", 2)
    assert corrected.applied == ALL, done.output


@pytest.mark.parametrize(("code", "kind"), [("QUEUED", "rejects"), ("QUEUED_WHOLE", "whole")])
def test_a_correction_that_had_yet_to_run_proves_its_kind(site, of, code, kind):
    queued = of(code)
    assert (queued.run().exit, queued.applied) == (0, ALL)
    assert site.sql("SELECT kind FROM ftran.file_request WHERE file_id = %s", queued.last) == [(kind,)]
    assert Counter(site.statuses(queued.first)) == {"PROCESSED": 10, "IGNORE": 2}


def test_a_correction_that_had_yet_to_run_and_is_unclear_asks(site, of):
    queued = of("QUEUED_PART")
    assert (queued.run().json["error_code"], queued.applied) == ("NEEDS_CHOICE", ALL[:10])
    assert site.ftran("cancel", queued.last).exit == 0
    done = queued.correct(queued.first, [12], "--record", 12)
    assert queued.applied == [*ALL[:10], 12], done.output
    assert site.statuses(queued.first)[10:] == ["ERROR", "IGNORE"]


def test_an_ignored_record_stays_out(site, of):
    ignored = of("IGNORED")
    assert ignored.correct(ignored.first, ALL, flaws={11: "Z,11"}).counts == (1, 1, 10, 0)
    assert ignored.applied == [*ALL[:10], 12]


def test_an_undone_file_may_be_sent_again(of):
    undone = of("UNDONE")
    assert (undone.send(rows("UNDONE")).counts, undone.applied) == ((12, 0, 0, 0), ALL)


def test_a_file_that_was_undone_in_part_is_not_applied_again_unasked(site, of):
    partly = of("PARTLY_UNDONE")
    assert partly.send(rows(partly.code), "\r\n").file["error_code"] == "DUPLICATE_FILE"
    held = partly.send(rows(partly.code, range(1, 14))).file
    assert (held["error_code"], partly.applied) == ("OVERLAP", [1])
    # The release did not note which records its undo left, so each is in doubt.
    assert site.ftran("approve", held["file_id"], "--new", "--json").counts == (1, 12, 0, 0)
    assert partly.applied == [1, 13]


def test_a_purged_file_is_still_a_duplicate(of):
    purged = of("PURGED")
    for end in ("\n", "\r\n"):
        assert purged.send(rows("PURGED"), end).file["error_code"] == "DUPLICATE_FILE"
    assert purged.applied == ALL


def test_a_retry_that_waited_does_not_overwrite_a_later_file(site, of):
    assert of("RETRIED").process().counts == (1, 1, 0, 0)
    assert site.sql("SELECT ref, amount FROM rate ORDER BY 1") == [("D1", 2), ("D2", 1)]


def test_its_files_are_found_and_reconciled_and_a_corrected_record_counts_once(site, of):
    assert find(site, "FINISHED-3", "--field", "ref") == [(of("FINISHED").first, 3, "PROCESSED")]
    assert [status for *_, status in find(site, "D1")] == ["PROCESSED", "RETRY"]
    assert site.sql("SELECT count(*) FROM ftran.search_file") != [(0,)]
    rows = {row["request_type"]: row for row in reconcile(site, "--sum", "amount")}
    assert {row["records"]["received"] for row in rows.values()} == {3, 12}
    assert rows["PURGED"]["sums"] == {"amount": None}
    assert rows["PARTLY_UNDONE"]["records"]["undone"] and rows["CORRECTED"]["sums"]["amount"]
    assert [one["records"] for one in site.ftran("marks", of("IGNORED").first, "--json").lines] == ["11"]
