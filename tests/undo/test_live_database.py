"""An undo beside an application, and on what later versions of PostgreSQL brought."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.once.test_others_at_work import blocked_by
from tests.undo.depots import contents


@pytest.mark.parametrize("command", [("undo", 1, "--yes"), ("db", "migrate")], ids=["undo", "tracking"])
def test_writers_go_on_while_ftran_waits_for_an_open_transaction(site, depots, command):
    depots.send("A,Alpha,9")
    site.sql("ALTER TABLE depot DISABLE TRIGGER ftran_history_truncate" if "db" in command else "")
    site.sql("SET lock_timeout = '900ms'")
    with ThreadPoolExecutor() as pool, closing(psycopg.connect(site.url)) as application:
        application.execute("UPDATE depot SET note = 'open' WHERE code = 'B'")
        waiting = pool.submit(site.ftran, *command)
        blocked_by(site, application)
        site.sql("UPDATE depot SET note = 'meanwhile' WHERE code = 'C'")
        assert not waiting.done()
        application.commit()
        assert waiting.result().exit == 0


def test_an_undo_that_never_gets_its_lock_is_interrupted(site, depots):
    depots.send("A,Alpha,9")
    site.sql(f"ALTER DATABASE {site.db.info.dbname} SET lock_timeout = 100")
    with closing(psycopg.connect(site.url)) as application:
        application.execute("UPDATE depot SET note = 'open' WHERE code = 'B'")
        done = site.ftran("undo", 1, "--yes")
    assert (done.exit, "gave way" in done.stderr, depots.rows()[0]) == (75, True, ("A", "Alpha", 9))


def test_steps_are_put_off_until_a_restricting_key_allows_them(site, depots):
    site.sql("""
        ALTER TABLE link DROP CONSTRAINT link_code_fkey,
                         ADD FOREIGN KEY (code) REFERENCES depot ON UPDATE CASCADE ON DELETE RESTRICT""")
    script = """
        WITH added AS (INSERT INTO link VALUES ('D', 'x')) INSERT INTO depot (code) VALUES ('D');
        WITH added AS (INSERT INTO depot (code) VALUES ('E')) INSERT INTO link VALUES ('E', 'x');
        UPDATE depot SET code = 'F' WHERE code = 'C'; INSERT INTO depot (code) VALUES ('C')"""
    toml = 'key = []\nfields = [{name = "code"}]\nservices = [{kind = "sql", file = "both.sql"}]'
    site.request_type(toml, "B", both=script)
    depots.undo(depots.send("x", code="B", head="code"))
    assert depots.is_as_at_first


def test_a_generated_column_is_in_history_and_no_conflict(site, depots):
    """Virtual wherever the server has such columns."""
    kind = "VIRTUAL" if site.db.info.server_version >= 180_000 else "STORED"
    site.sql(f"ALTER TABLE depot ADD part numeric(8, 1) GENERATED ALWAYS AS (10 / size % 100) {kind}")
    depots.track()
    before = contents(site)
    depots.send("A,Alpha,4", "D,Delta,3")
    query = "SELECT before[11], after[11] FROM ftran.history_row ORDER BY code"
    assert site.sql(query) == [("10.0", "2.5"), (None, "3.3")]
    depots.undo()
    assert contents(site) == before
    if kind == "VIRTUAL":
        site.sql("INSERT INTO depot (code, size) VALUES ('Z', 0)")
        assert site.sql(query)[-1] == (None, None)
