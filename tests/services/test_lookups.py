"""Fields whose values come from a table."""

import pytest

from tests.recovery.backups import post
from tests.secrecy.people import hidden, secrecy
from tests.services.feeds import assert_setup_fault, causes, define, feed

TABLES = """
CREATE TABLE account (account_id int PRIMARY KEY, ext_ref text, balance int, owner text);
INSERT INTO account VALUES (1, 'A', 0, 'Ann'), (2, 'B', 0, 'Bo'), (3, 'TWICE', 0, 'C'), (4, 'TWICE', 0, 'D');
CREATE TABLE receipt (no serial, reference text, amount int, account_id int);
CREATE TABLE alias (ext_ref text PRIMARY KEY, account_id int);
INSERT INTO alias VALUES ('a', 1), ('aa', 1), ('b', 2);
CREATE VIEW open_account AS SELECT account_id, ext_ref FROM account WHERE owner IS NOT NULL"""
INSERT = 'kind = "insert", table = "receipt"'
SET_BALANCE = 'kind = "update", table = "account", columns = { balance = "amount" }, match = ["account_id"]'
SCRIPT = 'kind = "sql", file = "s.sql"'
NAMES = "reference,amount"
ENTITY = '[entities.account.sections]\nMain = { table = "account", code = "account_id" }'


def account_id(more="", table="account"):
    lookup = f'{{ table = "{table}", match = {{ ext_ref = "reference" }}, take = "account_id" }}'
    return f'name = "account_id", lookup = {lookup}{more}'


def fields(more="", table="account"):
    return ["reference", "amount", account_id(more, table)]


@pytest.fixture
def receipts(site):
    site.sql(TABLES)
    return lambda: site.sql("SELECT reference, account_id FROM receipt ORDER BY amount")


def retry(site, file_id):
    assert site.ftran("mark", file_id, "--from", "ERROR", "--to", "RETRY").exit == 0
    site.ftran("process", "--request-type", "T")


def test_one_row_gives_its_value_none_gives_null_and_several_fail(site, receipts):
    define(site, fields(), INSERT)
    odd = "x'); DROP TABLE account; --%s\\"
    feed(site, NAMES, "B,1", "TWICE,2", f"{odd},3", ",4", "A,5", "B,6", "A\0,7")
    assert receipts() == [("B", 2), (odd, None), (None, None), ("A", 1), ("B", 2)]
    assert causes(site) == {2: ("account_id", "SEVERAL_MATCHES"), 7: ("reference", "INVALID_VALUE")}
    assert site.records()[0]["fields"] == {"reference": "B", "amount": "1"}


def test_a_default_stands_in_for_no_row_but_not_for_several(site, receipts):
    define(site, fields(", default = 99, required = true"), INSERT)
    assert (feed(site, NAMES, "Z,1", "TWICE,2").counts, receipts()) == ((1, 1, 0, 0), [("Z", 99)])


def test_a_plan_a_retry_a_correction_and_a_post_each_look_up_afresh(site, receipts):
    define(site, fields(", required = true"), INSERT)
    site.drop("a.csv", f"{NAMES}\nA,1\nNEW,2\ntypo,3\n")
    plan = site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in")
    assert "account_id finds no row of account for its reference" in plan.output
    file_id = site.run().file["file_id"]
    assert causes(site) == dict.fromkeys((2, 3), ("account_id", "UNKNOWN_REFERENCE"))
    site.sql("INSERT INTO account VALUES (5, 'NEW')")
    retry(site, file_id)
    site.drop(f"a.errors-{file_id}.csv", f"{NAMES}\nB,3\n")
    site.run()
    post(site, [{"reference": "A", "amount": "4", "account_id": "2"}])
    assert receipts() == [("A", 1), ("NEW", 5), ("B", 2), ("A", 1)]


def test_a_record_is_the_same_whatever_it_finds_today(site, receipts):
    define(site, fields(), INSERT, top='record_id = ["amount"]')
    feed(site, NAMES, "A,1")
    site.sql("UPDATE account SET account_id = 7 WHERE ext_ref = 'A'")
    assert (feed(site, NAMES, "A,1", "A,2").counts, receipts()) == ((1, 0, 1, 0), [("A", 1), ("A", 7)])


def test_records_that_find_one_key_keep_their_order(site, receipts):
    site.configure("unit_records = 7")
    define(site, fields(table="alias"), SET_BALANCE)
    rows = [f"{('a', 'b', 'aa')[number % 3]},{number}" for number in range(31)]
    assert feed(site, NAMES, *rows, flags=("--threads", 4)).counts == (31, 0, 0, 0)
    assert site.sql("SELECT balance FROM account WHERE account_id < 3 ORDER BY account_id") == [(30,), (28,)]
    assert "one thread, in file order, since its key is looked up" in site.ftran("check").output


def test_a_retry_does_not_overwrite_a_later_record_that_found_the_same_key(site, receipts):
    define(site, fields(table="alias"), SET_BALANCE)
    feed(site, NAMES, "late,1")
    feed(site, NAMES, "a,2")
    site.sql("INSERT INTO alias VALUES ('late', 1)")
    retry(site, 1)
    assert causes(site)[1][1] == "SUPERSEDED"
    assert site.sql("SELECT balance FROM account WHERE account_id = 1") == [(2,)]


def test_an_undo_sees_a_later_record_that_found_the_same_key(site, receipts):
    site.configure(rest=ENTITY)
    assert site.ftran("db", "migrate").exit == 0
    define(site, fields(table="alias"), SET_BALANCE, top='overlap = "allow"')
    feed(site, NAMES, "a,1")
    feed(site, NAMES, "aa,1")
    assert "UNDO_CONFLICT" in site.ftran("undo", 1, "--yes").output


def test_values_arrive_exactly_whatever_their_types_and_names(site):
    types = "n numeric, d date, z timestamptz, b boolean, m money, f float8, u uuid, a int[], t text"
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    site.sql(f"""CREATE TABLE "o'%s" ("k%" int, day date, {types}); CREATE TABLE copy ({types});
        INSERT INTO "o'%s" VALUES (7, '2027-01-04', 12345678901234567890.125, '2027-02-03',
            '2027-02-03 04:05:06.7+01', false, 1234.5, 1e20, '{uuid}', '{{1,2}}', ' #CLEAR ')""")
    site.sql(f"ALTER DATABASE {site.db.info.dbname} SET DateStyle = 'SQL, DMY'")
    table, names = '"\\"o\'%s\\""', [pair.split()[0] for pair in types.split(", ")]
    matches = dict.fromkeys(names, '"k%" = "k", day = "day"') | {"t": 'u = "u"'}
    looked_up = [
        f'name = "{name}", lookup = {{ table = {table}, match = {{ {match} }}, take = "{name}" }}'
        for name, match in matches.items()
    ]
    top = 'file = { decimal_mark = ",", thousands_mark = "." }'
    define(site, ["k", "day", *looked_up], 'kind = "insert", table = "copy"', top=top)
    assert feed(site, "k,day", "007,20270104").counts == (1, 0, 0, 0)
    assert site.sql("TABLE copy") == site.sql(f"""SELECT {", ".join(names)} FROM "o'%s" """)


def test_a_value_that_does_not_fit_fails_and_is_not_quoted(site, receipts):
    site.sql("ALTER TABLE receipt ADD owner varchar(2)")
    owner = (
        'name = "owner", lookup = { table = "account", match = { ext_ref = "reference" }, take = "owner" }'
    )
    define(site, ["reference", owner], INSERT)
    assert "Ann" not in feed(site, "reference", "A", "B").output + site.ftran("records", 1).output
    assert causes(site) == {1: ("owner", "DOES_NOT_FIT")}


def test_a_secret_column_stays_secret_where_its_value_is_put(site, receipts):
    site.sql("ALTER TABLE receipt ADD payer text")
    site.request_type(
        'fields = [{ name = "account_id" }, { name = "owner", sensitive = true }]\n'
        'services = [{ kind = "update", table = "account" }]',
        "OWNERS",
    )
    payer = (
        'name = "payer", lookup = { table = "account", match = { ext_ref = "reference" }, take = "owner" }'
    )
    by_owner = 'name = "id", lookup = { table = "account", match = { owner = "who" }, take = "account_id" }'
    define(site, ["reference", "who", payer, by_owner], INSERT)
    assert (secrecy(site).fields("T"), hidden(site)) == ({"payer", "who"}, {"account.owner", "receipt.payer"})
    site.drop("a.csv", "reference,who\nA,Bo\n")
    plan = site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in")
    assert ("receipt" in plan.output, "Ann" in plan.output) == (True, False)


def test_check_refuses_a_type_whose_own_services_change_what_it_looks_up(site, receipts):
    writes = f"{SCRIPT}, writes = []"
    credit = "UPDATE account AS a SET balance = 1 FROM records AS r WHERE a.account_id = r.account_id"
    for table, service, script, is_refused in (
        ("account", SET_BALANCE, "", False),
        ("open_account", SET_BALANCE, "", False),
        ("account", SET_BALANCE.replace("update", "upsert"), "", True),
        ("account", SET_BALANCE.replace('balance = "amount"', 'ext_ref = "reference"'), "", True),
        ("open_account", SET_BALANCE.replace("balance", "owner"), "", True),
        ("open_account", 'kind = "delete", table = "account"', "", True),
        ("account", SCRIPT, "INSERT INTO receipt (account_id) SELECT account_id FROM records", False),
        ("account", SCRIPT, credit, True),
        ("account", writes, credit, False),
        ("account", writes, "UPDATE public.account SET balance = 0, ext_ref = NULL", True),
        ("account", f'{SCRIPT}, writes = ["account"]', "SELECT 1 WHERE false", True),
        ("account", 'kind = "python", function = "json:dumps"', "", True),
        ("account", 'kind = "python", function = "json:dumps", writes = []', "", False),
    ):
        define(site, fields(table=table), service, top='key = ["account_id"]', s=script)
        done = site.ftran("check")
        assert (bool(done.exit), "may change the rows of account" in done.output) == (is_refused,) * 2, (
            service
        )


def test_a_trigger_that_adds_a_row_to_the_table_stops_the_run(site, receipts):
    site.sql("""CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO alias VALUES (NEW.reference, 1) ON CONFLICT DO NOTHING; RETURN NEW; END';
        CREATE TRIGGER f AFTER INSERT ON receipt FOR EACH ROW EXECUTE FUNCTION f()""")
    define(site, fields(table="alias"), INSERT)
    assert_setup_fault(feed(site, NAMES, "new,1", "new,2"), "adds or removes rows of alias")
    assert receipts() == []


@pytest.mark.parametrize(
    ("listed", "top", "words"),
    [
        (fields(), 'record_id = ["account_id"]', "record_id names account_id"),
        (fields(), 'duplicate_key = ["account_id"]', "duplicate_key names account_id"),
        ([*fields(), 'name = "x", expr = "account_id"'], "", "the expr of x names account_id"),
        (
            fields(', type = "integer"'),
            'footer = { tag = "T", totals = { account_id = 2 } }',
            "a total names",
        ),
        (fields(), 'snapshot = { table = "account" }', "[snapshot] matches on account_id"),
        (fields(", source = 3"), "", "is read or computed as well"),
        ([account_id()], "", "names reference, which is no field"),
        ([account_id().replace('"reference"', '"account_id"')], "", "not yet looked up"),
        (fields(table="nowhere"), "", "no table nowhere"),
        (fields(table="receipt"), "", "no column ext_ref"),
    ],
)
def test_mistakes(site, receipts, listed, top, words):
    define(site, listed, INSERT, top=top)
    assert words in site.ftran("check").output
