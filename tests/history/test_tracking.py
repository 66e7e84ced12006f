import random
import uuid

import psycopg
import pytest

from ftran.config.home import Home
from ftran.daemon.housekeeping import LeftoversLoop
from ftran.errors import FtranError
from ftran.features.history import events, tracking
from tests.fixtures.postgres import url_for
from tests.history.conftest import ENTITIES


def entity(table, code="code"):
    return f'[entities.thing.sections]\nThing = {{ table = "{table}", code = "{code}" }}'


def test_every_kind_of_write_is_kept_with_before_and_after(tracked):
    tracked.sql("INSERT INTO depot VALUES ('A', 'x', NULL), ('B', '', 1.0)")
    tracked.sql("UPDATE depot SET size = 1.00")
    tracked.sql("DELETE FROM depot WHERE code = 'A'")
    tracked.sql("TRUNCATE depot CASCADE")
    assert tracked.changes("A") == [
        ("insert", {"code": (None, "A"), "name": (None, "x")}),
        ("update", {"size": (None, "1.00")}),
        ("delete", {"code": ("A", None), "name": ("x", None), "size": ("1.00", None)}),
    ]
    assert tracked.changes("B")[1:] == [
        ("update", {"size": ("1.0", "1.00")}),
        ("truncate", {"code": ("B", None), "name": ("", None), "size": ("1.00", None)}),
    ]
    assert {(e.actor, e.file_id, e.record_no) for e in tracked.events("A")} == {("tester", None, None)}


def test_copy_upsert_and_merge_are_kept(tracked):
    with tracked.site.db.cursor().copy("COPY depot (code, name) FROM STDIN") as copy:
        copy.write("A\tx\n")
    tracked.sql("INSERT INTO depot VALUES ('A', 'y'), ('B', 'y') ON CONFLICT (code) DO UPDATE SET name = 'y'")
    tracked.sql(
        "MERGE INTO depot USING (VALUES ('A'), ('B')) AS v (c) ON code = c"
        " WHEN MATCHED AND c = 'A' THEN UPDATE SET name = 'z' WHEN MATCHED THEN DELETE"
    )
    assert [e.changes["name"] for e in tracked.events("A")] == [(None, "x"), ("x", "y"), ("y", "z")]
    assert [e.action for e in tracked.events("B")] == ["insert", "delete"]


def test_an_update_that_changes_nothing_and_a_rollback_leave_no_history(tracked):
    tracked.sql("INSERT INTO depot VALUES ('A', 'x', NULL)")
    tracked.sql("UPDATE depot SET name = 'x'; DELETE FROM depot WHERE false")
    tracked.sql("BEGIN; DELETE FROM depot; ROLLBACK")
    assert tracked.sql("SELECT action, row_count FROM ftran.history_change_set") == [("insert", 1)]


def test_a_changed_code_shows_under_both_codes_and_in_the_linked_entity(tracked):
    tracked.sql("INSERT INTO depot VALUES ('A'); INSERT INTO link VALUES ('A', 'C1')")
    tracked.sql("UPDATE depot SET code = 'B'")
    moved = ("update", {"code": ("A", "B")})
    assert tracked.changes("A")[2:] == tracked.changes("B") == [moved, moved]
    assert tracked.changes("C1", "client")[1:] == [moved]
    assert tracked.events("C1", "client")[1].key == {"code": "B", "client": "C1"}
    assert tracked.changes("C1") == []


def test_altering_a_table_never_breaks_a_write(tracked):
    tracked.sql("INSERT INTO depot VALUES ('A', 'x', 1); UPDATE depot SET size = 2")
    tracked.sql("""CREATE TYPE pair AS (a int, b int); ALTER TABLE depot ADD "100% ""t" json, ADD t pair""")
    tracked.sql("""UPDATE depot SET "100% ""t" = '{"a":  1}', t = ROW(NULL, NULL)""")
    tracked.sql("ALTER TABLE depot DROP name, ALTER size TYPE text; UPDATE depot SET size = 'big'")
    tracked.sql("ALTER TABLE depot RENAME code TO id; ALTER TABLE depot RENAME TO yard")
    tracked.sql("UPDATE yard SET size = 'small'")
    assert [changes for _, changes in tracked.changes("A")[2:]] == [
        {'100% "t': (None, '{"a":  1}'), "t": (None, "(,)")},
        {"size": ("2", "big")},
        {"size": ("big", "small")},
    ]
    tracked.sql("ALTER TABLE yard DROP id CASCADE; UPDATE yard SET size = 'gone'")
    assert tracked.sql("SELECT after[1] FROM ftran.history_row WHERE code IS NULL") == [("gone",)]


def test_values_are_the_same_whatever_the_writers_settings(tracked):
    tracked.sql("CREATE TABLE odd (code int, at timestamptz, ratio float8, ok bool, list int[])")
    tracked.track(entity("odd"))
    tracked.sql("SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -10")
    tracked.sql("INSERT INTO odd VALUES (7, '2020-01-02 03:04:05Z', 0.123456789012, true, '{1,NULL}')")
    (event,) = tracked.events("7", "thing")
    after = [change.after for change in event.changes.values()]
    assert after == ["7", "2020-01-02 03:04:05+00", "0.123456789012", "true", "{1,NULL}"]


def test_long_codes_that_begin_alike_keep_their_own_history(tracked):
    tracked.sql("CREATE TABLE odd (code text)")
    tracked.track(entity("odd"))
    start = random.Random(1).randbytes(5000).hex()
    tracked.sql("INSERT INTO odd VALUES (%s), (%s)", start + "1", start + "2")
    assert tracked.changes(start + "1", "thing") == [("insert", {"code": (None, start + "1")})]


def test_a_role_without_rights_is_kept_under_its_own_name(tracked, admin_url, cluster_url, database_name):
    role = f"clerk_{uuid.uuid4().hex}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN; GRANT INSERT, TRUNCATE ON depot, link TO {role}")
    with psycopg.connect(url_for(cluster_url, database_name, role), autocommit=True) as clerk:
        clerk.execute("SET ftran.actor = 'someone else'; SET ftran.file_id = 'one'")
        clerk.execute("INSERT INTO depot VALUES ('A'); TRUNCATE depot, link")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            clerk.execute("DELETE FROM ftran.history_row")
    kept = [(event.action, event.actor, event.file_id) for event in tracked.events("A")]
    assert kept == [("insert", role, None), ("truncate", role, None)]


def test_partitions_are_kept_however_they_are_written(tracked):
    tracked.sql(
        "CREATE TABLE odd (code text, n int) PARTITION BY LIST (n);"
        "CREATE TABLE one PARTITION OF odd FOR VALUES IN (1);"
        "CREATE TABLE two (n int, code text); ALTER TABLE odd ATTACH PARTITION two FOR VALUES IN (2)"
    )
    tracked.track(entity("odd"))
    tracked.sql("INSERT INTO one VALUES ('A', 1); INSERT INTO two VALUES (2, 'B')")
    tracked.sql("UPDATE odd SET n = 2; TRUNCATE odd")
    assert [e.changes["n"] for e in tracked.events("A", "thing")] == [(None, "1"), ("1", "2"), ("2", None)]
    assert [e.changes["n"] for e in tracked.events("B", "thing")] == [(None, "2"), ("2", None)]
    tracked.sql("CREATE TABLE three PARTITION OF odd DEFAULT")
    with pytest.raises(FtranError, match="three is not tracked"):
        tracked.describe()
    with tracked.site.db.transaction():
        tracked.sql("INSERT INTO three VALUES ('B', 3)")
        tracking.track_new_partitions(tracked.connection)  # It does not wait for a writer.
    script = "INSERT INTO three SELECT code, 3 FROM records"
    toml = 'key = []\nfields = [{ name = "code" }]\nservices = [{ kind = "sql", file = "add.sql" }]'
    tracked.site.request_type(toml, add=script)
    tracked.site.drop("a.csv", "code\nC\n")
    assert tracked.site.run().exit == 0 and tracked.describe()
    assert [(e.file_id, e.changes["n"]) for e in tracked.events("C", "thing")] == [(1, (None, "3"))]
    tracked.sql("CREATE TABLE four PARTITION OF odd FOR VALUES IN (4)")
    loop = LeftoversLoop(Home.load(tracked.site.home), "daemon")
    try:
        assert loop.step() and tracked.describe()
    finally:
        loop.hang_up()


def test_replaying_the_events_of_random_writes_gives_the_table(tracked):
    chance = random.Random(3)
    tracked.sql("INSERT INTO depot SELECT n, n FROM generate_series(1, 6000) AS n")
    for step in range(30):
        some = f"hashtext(code || {step}) % {chance.choice([1, 50, 900, 900, 900, 3000])} = 0"
        writes = [
            f"UPDATE depot SET size = length(name) % {chance.randint(1, 3)} WHERE {some}",
            f"UPDATE depot SET code = code || '/{step}', name = name || 1 WHERE {some} AND code < '2'",
            f"DELETE FROM depot WHERE {some} AND code < '2'",
        ]
        tracked.sql(chance.choice(writes))
    ids = [one for (one,) in tracked.sql("SELECT change_set_id FROM ftran.history_change_set")]
    streamed = list(events.stream(tracked.connection, ids))
    rows = {}
    for event in streamed:
        was = event.changes.get("code", (event.code,))[0]
        if was in (None, event.code):
            row = rows.pop(was, dict.fromkeys(["code", "name", "size"]))
            assert all(row[name] == change.before for name, change in event.changes.items())
            row |= {name: change.after for name, change in event.changes.items()}
            rows |= {row["code"]: row} if row["code"] else {}
    assert {tuple(row.values()) for row in rows.values()} == set(
        tracked.sql("SELECT code, name, size::text FROM depot")
    )
    assert len({event.event_id for event in streamed}) == len(streamed)
    for code in ["1", "100", "5999", streamed[-1].code]:
        assert tracked.events(code) == [event for event in streamed if event.code == code]


def test_a_transaction_lists_only_its_own_change_sets(tracked):
    connection = tracked.connection
    connection.execute("INSERT INTO depot VALUES ('A')")
    with connection.transaction():
        assert events.written_in_transaction(connection) == []
        with connection.transaction():
            connection.execute("INSERT INTO link VALUES ('A', 'C1')")
        with connection.transaction(force_rollback=True):
            connection.execute("INSERT INTO depot VALUES ('B')")
        tracked.sql("INSERT INTO depot VALUES ('C')")
        ids = events.written_in_transaction(connection)
    assert [(e.entity, e.code) for e in events.stream(connection, ids)] == [("depot", "A"), ("client", "C1")]


def test_tracking_follows_the_configuration_and_mends_itself(tracked):
    assert tracked.track() == []
    assert tracked.describe() == "tracking every section of depot, client"
    tracked.sql("INSERT INTO depot VALUES ('A'); ALTER TABLE link DISABLE TRIGGER ftran_history_delete")
    with pytest.raises(FtranError, match="link is not tracked"):
        tracked.describe()
    assert tracked.track() == ["Started tracking link."]
    assert "Stopped tracking depot." in tracked.track("")
    tracked.sql("UPDATE depot SET name = 'unseen'")
    tracked.track(ENTITIES)
    tracked.sql("UPDATE depot SET name = 'seen'")
    assert [event.changes.get("name") for event in tracked.events("A")] == [None, ("unseen", "seen")]


def test_a_section_that_cannot_be_tracked_is_refused_by_name(tracked):
    for section, cause in [
        (entity("nowhere"), "does not exist"),
        (entity("depot", "kode"), "has no column kode"),
        (entity("pg_tables"), "is not a table of yours"),
        (entity("ftran.history_row"), "is not a table of yours"),
        (entity("a.b.c.d"), "is not a table's name"),
    ]:
        with pytest.raises(FtranError, match=f"entities.thing.sections.Thing: .* {cause}"):
            tracked.track(section)
