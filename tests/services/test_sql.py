"""The service `sql`."""

import pytest

from ftran.services.script import split_statements
from tests.services.feeds import assert_setup_fault, causes, checked, define, feed

SQL = 'kind = "sql", file = "s.sql"'
KEEP = "INSERT INTO kept SELECT id, name FROM records"


def run(site, script, *lines, service=SQL):
    site.sql("CREATE TABLE kept (id text, name text)")
    define(site, ["id", "name"], service, top='key = ["id"]', s=script)
    return feed(site, "id,name", *(lines or ("1,a", "2,bad", "1,c")))


@pytest.mark.parametrize(
    "first",
    [
        "SELECT ';', 'it''s;', '100%', '%s', '%(x)s', '{0}'",
        r"SELECT replace('a', '\', '/')",
        r"SELECT E'\';', e'\\', 1 AS name_e, date'2026-01-01', name'\'",
        'SELECT 1 AS "a;""b\'"',
        "SELECT 5 # 3",
        "SELECT $$;'$$, $a$ $$; $a$, 1 AS a$b$",
        "DO $$ BEGIN IF true THEN PERFORM 1; END IF; END $$",
        "SELECT /* ; /* it's; */ ; */ 1 -- it's;\n",
        "SELECT CASE WHEN true THEN 1 END AS begin, 2 AS go",
    ],
)
def test_script_is_split_where_postgresql_splits_it(site, first):
    site.db.execute(first, prepare=True)  # Only a single statement can be prepared.
    parts = split_statements(f"-- top;\n{first};; {first} ;\n-- the end; \n/* ; */")
    assert [part.strip() for part in parts] == [first.strip()] * 2


def test_returned_rows_fail_their_records_and_undo_what_the_script_did_for_them(site):
    script = rf"""
        -- 100% of them; really
        {KEEP} WHERE name NOT LIKE '%\%' AND name <> '\' AND name <> $x${{;}}$x$;
        SELECT record_no, 'no good: ' || name FROM records WHERE name = 'bad'; -- done
    """
    assert run(site, script).counts == (2, 1, 0, 0)
    assert site.sql("TABLE kept") == [("1", "a"), ("1", "c")]
    assert "no good: bad" in site.records()[1]["error_message"]


def test_exception_fails_only_its_record(site):
    script = f"{KEEP}; DO $$ BEGIN IF 'bad' IN (SELECT name FROM records) THEN RAISE 'no'; END IF; END $$"
    assert run(site, script).counts == (2, 1, 0, 0)
    assert causes(site) == {2: (None, "DATABASE_REFUSED")}


@pytest.mark.parametrize(("option", "most"), [("", "1"), (", handles_order = true", "3")])
def test_script_sees_a_key_twice_only_if_it_handles_order(site, option, most):
    script = "INSERT INTO kept SELECT id, count(*) FROM records GROUP BY id"
    run(site, script, "1,a", "2,b", "1,c", "1,d", service=SQL + option)
    assert site.sql("SELECT max(name) FROM kept") == [(most,)]


def test_script_sees_only_the_records_for_which_when_holds(site):
    assert run(site, KEEP, service=SQL + """, when = "name LIKE 'b%'" """).counts == (3, 0, 0, 0)
    assert site.sql("TABLE kept") == [("2", "bad")]


def test_temporary_tables_and_views_are_gone_each_time(site):
    script = """
        CREATE TEMP TABLE mine AS SELECT id, name FROM records;
        CREATE TEMP VIEW seen AS TABLE mine;
        INSERT INTO kept TABLE seen"""
    assert run(site, script).counts == (3, 0, 0, 0)
    assert len(site.sql("TABLE kept")) == 3


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (f"{KEEP}; COMMIT", "cannot commit"),
        (f"/* mine */ begin; {KEEP}; end;", "cannot commit"),
        (f"{KEEP}; DO $$ BEGIN COMMIT; END $$", "2D000"),
        (f"{KEEP}; SELECT name, record_no FROM records", "record_no"),
        (f"{KEEP}; SELECT 99 AS record_no, 'no'", "not in `records`"),
        ("-- nothing", "no statement"),
        ("INSERT INTO missing TABLE records", "missing"),
        (f"{KEEP} WHERE name = 'open; SELECT 1", "unterminated"),
    ],
)
def test_mistake_in_a_script_stops_the_run_and_keeps_nothing(site, script, words):
    assert_setup_fault(run(site, script), words)
    assert site.sql("TABLE kept") == []


def test_a_script_limits_a_decimals_places_only_where_it_stores_it_as_it_is(site):
    site.sql("CREATE TABLE fund (n int, balance numeric(12,2), exact numeric)")
    balance, whole = "INSERT INTO fund (balance) SELECT", "INSERT INTO fund (n) SELECT"
    stores = [
        "INSERT INTO fund SELECT count(*), sum(amount), sum(amount) / 3 FROM records",
        f"{balance} CASE WHEN record_no > 1 THEN amount ELSE -amount END FROM records",
        f"{balance} coalesce(r.amount::numeric, 0.00) FROM records AS r",
        f"DO $$ BEGIN {balance} amount FROM (SELECT sum(amount) AS amount FROM records) AS t; END $$",
    ]
    calculates = [
        f"{whole} CASE WHEN amount > 1000 THEN 2 ELSE 1 END FROM records",
        f"{whole} (amount < 0)::int FROM records",
        f"DO $$ BEGIN {whole} amount*100 FROM records; END $$",
        f"{whole} amount FROM (SELECT sign(amount) AS amount FROM records) AS t",
        f"{balance} amount FROM (SELECT amount::numeric(12,2) FROM records) AS t",
    ]
    for script in stores + calculates:
        define(site, ['name = "amount", type = "decimal"'], SQL, top="key = []", s=script)
        assert ("may round: amount" in checked(site)) == (script in calculates), script


def test_a_decimal_that_a_script_would_leave_to_its_column_to_round_fails(site):
    site.sql("CREATE TABLE fund (id int, balance numeric(12,2)); INSERT INTO fund VALUES (1, 0)")
    fields = 'key = []\nfields = [{ name = "amount", type = "decimal" }]'
    for number, (script, failed) in enumerate(
        [
            ("UPDATE fund SET balance = fund.balance + r.amount FROM records AS r", 1),
            ("INSERT INTO fund (balance) SELECT round(amount, 2) FROM records", 0),
        ]
    ):
        site.request_type(f'{fields}\nservices = [{{ kind = "sql", file = "add.sql" }}]', add=script)
        site.drop(f"{number}.csv", f"amount\n{number}.500\n1{number}.005\n")
        assert site.run().counts == (2 - failed, failed, 0, 0), script
    service = '{ kind = "sql", file = "add.sql", when = "amount > 50" }'
    site.request_type(
        f"{fields}\nservices = [{service}]", add="INSERT INTO fund SELECT 2, amount FROM records"
    )
    site.drop("when.csv", "amount\n1.005\n60.005\n70\n")
    assert site.run().counts == (2, 1, 0, 0)
    assert "too many decimal places for fund.balance" in site.records(1)[1]["error_message"]
