"""What one file of a run leaves for the next: enough to save time, and nothing that changes a result."""

import psycopg
import pytest

from ftran.services import staging

FIELDS = 'fields = [{name = "id"}, {name = "name"}]\n'
UPSERT = FIELDS + 'services = [{kind = "upsert", table = "item", match = ["id"]}]'


@pytest.fixture
def items(site):
    site.sql("CREATE TABLE item (id text PRIMARY KEY, name varchar(3), seen text)")


def drop(site, *names):
    for name in names:
        site.drop(f"{name}.csv", f"id,name\n{name},{name}\n")


def test_a_file_takes_few_round_trips(site, items, monkeypatch):
    site.request_type(FIELDS + 'services = [{kind = "insert", table = "item"}]')
    trips, wait = [], psycopg.Connection.wait
    monkeypatch.setattr(psycopg.Connection, "wait", lambda *given: trips.append(1) or wait(*given))
    counts = []
    for names in ("a", "b", "cde"):
        drop(site, *names)
        trips.clear()
        assert site.run().exit == 0
        counts.append(len(trips))
    assert (counts[2] - counts[1]) / 2 <= 90


def test_staging_tables_are_made_again_only_for_a_table_that_was_altered(site, items, monkeypatch):
    site.request_type(UPSERT)
    made, create = [], staging.create
    monkeypatch.setattr(staging, "_KEPT_SECONDS", 10**12)
    monkeypatch.setattr(staging, "create", lambda *given: made.append(1) or create(*given))
    site.sql(
        """CREATE FUNCTION widen() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN ALTER TABLE item ALTER name TYPE text; RETURN NULL; END';
           CREATE TRIGGER widen AFTER UPDATE OF closed_at ON ftran.file_request
               FOR EACH ROW WHEN (new.file_name = 'bbbb.csv') EXECUTE FUNCTION widen()"""
    )
    drop(site, "a", "bbbb", "cccc", "d")
    assert site.run().exit == 0
    assert site.sql("SELECT name FROM item ORDER BY id") == [("a",), ("cccc",), ("d",)]
    assert len(made) == 2


def test_a_script_finds_nothing_of_what_it_did_to_the_session_for_the_last_file(site, items):
    site.request_type(
        FIELDS + 'key = ["id"]\nservices = [{kind = "sql", file = "add.sql"}]',
        add="""INSERT INTO item SELECT id, name, concat_ws(' ', pg_backend_pid(), current_setting('TimeZone'),
                   current_setting('jit'), (SELECT count(*) FROM pg_locks
                                             WHERE pid = pg_backend_pid() AND objid = 17)) FROM records;
               SET TimeZone = 'Asia/Kathmandu'; SET jit = on;
               DO $$ BEGIN PERFORM pg_advisory_lock(17); END $$""",
    )
    drop(site, *"abc")
    assert site.run().exit == 0
    ((seen, files),) = site.sql("SELECT seen, count(*) FROM item GROUP BY seen")
    assert files == 3 and seen.endswith(" off 0") and "Kathmandu" not in seen
