"""The built-in services, on the tables that people really have."""

from contextlib import nullcontext
from itertools import accumulate

import psycopg
import pytest

from tests.services.feeds import assert_setup_fault, causes, define, feed

INSERT, UPSERT = (f'kind = "{kind}", table = "item"' for kind in ("insert", "upsert"))
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


@pytest.mark.parametrize("kind", ["insert", "upsert"])
def test_odd_names_stay_names(site, kind):
    table = '"My %s"."{a}$$ ""b"";"'
    site.sql(f'CREATE SCHEMA "My %s"; CREATE TABLE {table} ("Order" int PRIMARY KEY, "5% \\ é" text, t text)')
    site.sql(f'INSERT INTO {table} ("Order") VALUES (1), (2)')
    service = (
        f"""kind = "{kind}", table = '{table}', columns = {{Order = "Select", '5% \\ é' = "r", t = "t"}}"""
    )
    reference = f"name = 'found', references = '{table}.Order'"
    define(site, ["Select", "r", "t", reference], service, top="service_logs = true")
    assert feed(site, "select,r,t,found", "3,a,b,1", "4,c,d,9").counts == (1, 1, 0, 0)
    assert site.sql(f"TABLE {table}")[2:] == [(3, "a", "b")]


@pytest.mark.parametrize("service", [INSERT, UPSERT])
def test_value_that_its_type_refuses_fails_its_record(site, service):
    site.sql("""
        CREATE TYPE mood AS ENUM ('up', 'down');
        CREATE DOMAIN price AS numeric(5, 2) CHECK (VALUE > 0);
        CREATE TABLE item (n int GENERATED ALWAYS AS IDENTITY, id int PRIMARY KEY,
                           mood mood, price price, tag uuid, doc json)""")
    define(site, ["id", "mood", "price", "tag", "doc"], service)
    rows = [f"1,up,1.50,{UUID},[1.10]", "2,flat,,,", "3,,0,,", "4,,1.005,,", "5,,,x,", "6,,,,{", "7,,,,"]
    assert feed(site, "id,mood,price,tag,doc", *rows).counts == (2, 5, 0, 0)
    found = site.sql("SELECT concat_ws(',', id, mood, price, tag, doc) FROM item ORDER BY id")
    assert found == [(rows[0],), ("7",)]


@pytest.mark.parametrize(
    ("kind", "spellings"), [("citext", ["ab", "AB", "aB"]), ("uuid", [UUID, UUID.upper(), f"{{{UUID}}}"])]
)
def test_spellings_of_one_key_keep_their_order(site, kind, spellings):
    site.sql(f"CREATE EXTENSION citext; CREATE TABLE item (id {kind} PRIMARY KEY, n int)")
    site.configure("unit_records = 3")
    define(site, ["id", "n"], UPSERT)
    done = feed(site, "id,n", *(f"{spellings[n % 3]},{n}" for n in range(20)), flags=("--threads", 4))
    assert done.counts == (20, 0, 0, 0)
    assert site.sql("SELECT n FROM item") == [(19,)]


@pytest.mark.parametrize(
    "tables",
    [
        """CREATE TABLE item (id int, n int) PARTITION BY RANGE (n);
           CREATE TABLE low PARTITION OF item FOR VALUES FROM (1) TO (10);
           CREATE TABLE high PARTITION OF item FOR VALUES FROM (10) TO (99)""",
        "CREATE TABLE item (id int, n int, share int NOT NULL GENERATED ALWAYS AS (100 / n) STORED)",
        """CREATE TABLE base (id int PRIMARY KEY, n int);
           CREATE VIEW item AS SELECT * FROM base WHERE n > 0 WITH CHECK OPTION""",
    ],
    ids=["partitioned", "generated", "view"],
)
def test_refused_update_fails_though_later_ones_would_hide_it(site, tables):
    site.sql(tables)
    define(site, ["id", "n"], UPSERT + ', match = ["id"]')
    assert feed(site, "id,n", "1,5", "1,0", *(f"1,{n}" for n in range(1, 40))).counts == (40, 1, 0, 0)
    assert site.sql("SELECT id, n FROM item") == [(1, 39)]


def test_row_level_security_holds(site):
    site.sql("""
        CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item VALUES (1, 0), (11, 0);
        ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY low ON item USING (id < 10)""")
    define(site, ["id", "n"], 'kind = "update", table = "item"')
    feed(site, "id,n", "1,5", "11,5")
    assert causes(site) == {2: ("id", "NO_MATCH")}
    define(site, ["id", "n"], INSERT)
    assert feed(site, "id,n", "2,5").counts == (1, 0, 0, 0)
    assert_setup_fault(feed(site, "id,n", "3,5", "12,5"), "row-level security")


def test_reference_to_the_table_being_filled_sees_just_the_earlier_records(site):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, parent int)")
    define(site, ["id", 'name = "parent", references = "item.id"'], INSERT)
    feed(site, "id,parent", "1,", "2,1", "3,4", "4,2", "5,3", "6,4")
    assert causes(site) == dict.fromkeys((3, 5), ("parent", "UNKNOWN_REFERENCE"))


@pytest.mark.parametrize("unit_records", [1, 1000])
def test_serial_foreign_key_to_the_table_being_filled_sees_just_the_earlier_records(site, unit_records):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, parent int REFERENCES item)")
    site.configure(f"unit_records = {unit_records}")
    define(site, ["id", "parent"], INSERT, top="serial = true")
    feed(site, "id,parent", "1,", "2,1", "3,4", "4,2")
    assert causes(site) == {3: ("parent", "DATABASE_REFUSED")}


def test_atomic_file_may_break_a_deferred_constraint_until_its_end(site):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, parent int REFERENCES item INITIALLY DEFERRED)")
    site.configure("unit_records = 1")
    define(site, ["id", "parent"], INSERT, top="atomic = true")
    assert feed(site, "id,parent", "1,2", "2,").counts == (2, 0, 0, 0)
    assert feed(site, "id,parent", "3,1", "4,9").exit == 3
    assert causes(site) == {1: (None, "ROLLED_BACK"), 2: ("parent", "DATABASE_REFUSED")}


def test_progress_starts_over_when_an_atomic_file_does(site, monkeypatch):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, parent int REFERENCES item INITIALLY DEFERRED)")
    site.configure("unit_records = 1")
    define(site, ["id", "parent"], INSERT, top="atomic = true")
    steps = {}
    monkeypatch.setattr(
        "ftran.cli.common._Progress.__call__",
        lambda _, doing, total: nullcontext(steps.setdefault(doing.split()[0], []).append),
    )
    assert feed(site, "id,parent", "1,", "2,", "3,", "4,9").exit == 3
    assert max(accumulate(steps["Applying"])) == 3


@pytest.mark.parametrize(
    ("table", "service", "words"),
    [
        ("other (id int)", INSERT, "no table item"),
        ("item (id int, n int)", UPSERT, "cannot tell which row"),
        ("item (id int, n int, must int NOT NULL)", INSERT, "must"),
        ("item (id int GENERATED ALWAYS AS IDENTITY, n int)", INSERT, "generates"),
        ("item (id int, n int)", INSERT + ', columns = {m = "n"}', "no column m"),
        ("item (id int, n int)", INSERT + ', when = "nope > 1"', "nope"),
        ("item (id int, n int); REVOKE INSERT ON item FROM tester", INSERT, "GRANT INSERT"),
        ("item (id int, n int, s smallserial); SELECT setval('item_s_seq', 32767)", INSERT, "2200H"),
        (
            "item (id int PRIMARY KEY, n int, s smallserial); SELECT setval('item_s_seq', 32767)",
            UPSERT,
            "2200H",
        ),
    ],
)
def test_fault_of_the_setup_fails_no_record(site, table, service, words):
    site.sql(f"CREATE TABLE {table}")
    define(site, ["id", "n"], service)
    assert_setup_fault(feed(site, "id,n", "1,1", "2,2"), words)


def test_file_goes_on_once_the_fault_is_mended(site):
    define(site, ["id"], INSERT)
    assert_setup_fault(feed(site, "id", "1", "x"), "no table item")
    with psycopg.connect(site.url) as other:
        other.execute("CREATE TABLE item (id int)")
    assert site.run().counts == (1, 1, 0, 0)


@pytest.mark.parametrize("rights", ["ALL", "SELECT (id, n), INSERT (id, n), UPDATE (n)"])
def test_trigger_sees_every_change_of_a_key_that_fills_the_file(site, rights):
    site.sql(f"""
        CREATE TABLE item (id int PRIMARY KEY, n int CHECK (n > 0));
        CREATE TABLE seen (place serial, n int);
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO seen (n) VALUES (NEW.n); RETURN NULL; END';
        CREATE TRIGGER see AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION see();
        REVOKE ALL ON item FROM tester; GRANT {rights} ON item TO tester""")
    define(site, ["id", "n"], UPSERT)
    assert feed(site, "id,n", *(f"1,{n}" for n in (1, 2, 3, 3, 4, 0, 5, 6))).counts == (7, 1, 0, 0)
    assert site.sql("SELECT array_agg(n ORDER BY place) FROM seen") == [([2, 3, 4, 5, 6],)]
    assert site.sql("SELECT rows_inserted, rows_changed, rows_left FROM ftran.file_request") == [(1, 5, 1)]


def test_a_field_may_be_named_self(site):
    site.sql("CREATE TABLE item (self int PRIMARY KEY, n int)")
    define(site, ["self", "n"], UPSERT)
    assert feed(site, "self,n", *(f"1,{n}" for n in range(30)), "2,x").counts == (30, 1, 0, 0)
    site.drop("b.csv", "self,n\n2,7\n")
    assert site.ftran("correct", 1, "@SHARED_DIR/in/b.csv").exit == 0
    assert site.sql("SELECT * FROM item ORDER BY 1") == [(1, 29), (2, 7)]


def test_a_column_that_the_file_lacks_keeps_its_value_even_where_blanks_clear(site):
    site.sql("CREATE TABLE place (id int PRIMARY KEY, n int CHECK (n > 0), city text, kind text NOT NULL)")
    optional = ['name = "city", optional = true', 'name = "kind", optional = true, default = "new"']
    define(site, ["id", "n", *optional], 'kind = "upsert", table = "place", blank = "clear"')
    feed(site, "id,n,city,kind", "1,1,Oslo,old", "2,1,Rome,old")
    feed(site, "id,n", "1,2", "3,2")
    feed(site, "id,n,city", "2,3,")
    rows = [(1, 2, "Oslo", "old"), (2, 3, None, "old"), (3, 2, None, "new")]
    assert site.sql("TABLE place ORDER BY id") == rows
