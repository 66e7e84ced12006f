"""Fields whose values come from a table."""

import random

import pytest

from tests.recovery.backups import post
from tests.secrecy.people import hidden, secrecy
from tests.services.feeds import causes, define, feed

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
    assert site.records()[0]["fields"] == {"reference": "B", "amount": "1", "account_id": "2"}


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
    site.sql("INSERT INTO alias VALUES ('late', 1); UPDATE alias SET account_id = 2 WHERE ext_ref = 'a'")
    retry(site, 1)
    assert causes(site)[1][1] == "SUPERSEDED"
    assert site.sql("SELECT balance FROM account WHERE account_id = 1") == [(2,)]


def test_an_undo_sees_a_later_record_that_found_the_same_key(site, receipts):
    site.configure(rest=ENTITY)
    assert site.ftran("db", "migrate").exit == 0
    define(site, fields(table="alias"), SET_BALANCE, top='overlap = "allow"')
    feed(site, NAMES, "a,1")
    feed(site, NAMES, "aa,1")
    site.sql("DELETE FROM alias")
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


@pytest.mark.parametrize("kind", ["sensitive", "encrypted"])
def test_a_secret_that_is_looked_up_is_hidden_from_the_portal_and_from_plans(
    site, receipts, portal, keyring, kind
):
    site.configure(f"gnupg_home = '{keyring.folder}'")
    site.sql("ALTER TABLE receipt ADD payer text")
    sensitive, encryption = (str(kind == one).lower() for one in ("sensitive", "encrypted"))
    site.request_type(
        f'fields = [{{ name = "account_id" }}, {{ name = "owner", sensitive = {sensitive} }}]\n'
        f'services = [{{ kind = "update", table = "account" }}]\nfile.encryption = {encryption}',
        "OWNERS",
    )
    content = b"account_id,owner\n1,SECRET\n"
    site.drop("o.csv", keyring.encrypt(content) if kind == "encrypted" else content)
    assert site.run(code="OWNERS").counts == (1, 0, 0, 0)
    payer = account_id().replace('take = "account_id"', 'take = "owner"').replace("account_id", "payer")
    define(site, ["reference", "amount", payer], f'{INSERT}, entity = "payer"', top="service_logs = true")
    site.drop("a.csv", f"{NAMES}\nA,1\n")
    said = site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in").output
    file_id = site.run().file["file_id"]
    assert site.sql("SELECT entity FROM ftran.file_request_dtl_service") == [("SECRET",)]
    portal.add_user("clerk", "viewer", request_types=["T"])
    portal.add_user("chief", "viewer")
    page = f"/files/{file_id}/records/1"
    said += portal.client("clerk").get(page).raise_for_status().text
    said += portal.api("clerk").get(f"/api/files/{file_id}/records").raise_for_status().text
    assert "receipt" in said and "SECRET" not in said
    assert ("SECRET" in portal.client("chief").get(page).text) == (kind == "encrypted")


def test_only_a_type_that_may_change_what_it_looks_up_gives_up_its_threads(site, receipts):
    site.sql("""CREATE FUNCTION id_of(text) RETURNS int LANGUAGE sql
            AS 'SELECT min(account_id) FROM receipt WHERE reference = $1';
        CREATE VIEW by_function AS SELECT ext_ref, id_of(ext_ref) AS account_id FROM alias""")
    for table, service, script, changed in (
        ("account", INSERT, "", None),
        ("open_account", SET_BALANCE, "", None),
        ("account", SCRIPT, "INSERT INTO receipt (account_id) SELECT account_id FROM records", None),
        ("account", SET_BALANCE.replace("update", "upsert"), "", "account"),
        ("open_account", SET_BALANCE.replace("balance", "owner"), "", "account"),
        ("account", SCRIPT, "DELETE FROM open_account", "account"),
        ("account", 'kind = "python", function = "json:dumps"', "", "account"),
        ("by_function", INSERT, "", "receipt"),
    ):
        define(site, fields(table=table), service, top='key = ["reference"]', s=script)
        done = site.ftran("check")
        assert done.exit == 0, done.output
        assert f"may change {changed}," in done.output if changed else "may change" not in done.output


MOVES = """
CREATE TABLE move (amount int CHECK (amount <> 7), reference text, action text, account_id int);
CREATE FUNCTION moved() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.action = 'add' THEN INSERT INTO account VALUES (100 + NEW.amount, NEW.reference); END IF;
    IF NEW.action = 'drop' THEN DELETE FROM account WHERE account_id = NEW.account_id; END IF;
    IF NEW.action = 'swap' THEN UPDATE account SET ext_ref = translate(ext_ref, 'AB', 'BA'); END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER moved BEFORE INSERT ON move FOR EACH ROW EXECUTE FUNCTION moved()"""


@pytest.mark.parametrize("actions", [["add"], ["swap"], ["add", "drop", "swap"]])
def test_each_record_finds_what_those_before_it_left_whatever_the_unit(site, receipts, actions):
    site.sql(MOVES)
    site.configure(f"unit_records = {9 if len(actions) > 1 else 50}")
    dice = random.Random(len(actions[0]))
    rows = [(dice.choice("ABCDEF"), number, dice.choice([*actions, "", ""])) for number in range(30)]
    accounts, expected = {1: "A", 2: "B"}, []
    for reference, amount, action in rows:
        found = [number for number, known in accounts.items() if known == reference]
        if len(found) > 1 or amount == 7:
            continue
        expected.append((amount, *(found or [None])))
        if action == "add":
            accounts[100 + amount] = reference
        elif action == "drop" and found:
            del accounts[found[0]]
        elif action == "swap":
            accounts = {number: {"A": "B", "B": "A"}.get(one, one) for number, one in accounts.items()}
    define(site, [*fields(), "action"], 'kind = "insert", table = "move"')
    feed(site, f"{NAMES},action", *(",".join(map(str, row)) for row in rows), flags=("--threads", 3))
    assert site.sql("SELECT amount, account_id FROM move ORDER BY amount") == expected
    applied = [one["fields"] for one in site.records() if one["status"] == "PROCESSED"]
    assert [one["account_id"] and int(one["account_id"]) for one in applied] == [one for _, one in expected]


def test_a_trigger_that_keeps_a_balance_in_the_table_does_not_cut_the_set(site, receipts):
    site.sql("""CREATE FUNCTION paid() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE account SET balance = balance + NEW.amount WHERE account_id = NEW.account_id; RETURN NEW;
        END $$;
        CREATE TRIGGER paid AFTER INSERT ON receipt FOR EACH ROW EXECUTE FUNCTION paid()""")
    define(site, fields(), INSERT)
    feed(site, NAMES, *(f"A,{number}" for number in range(20)))
    assert site.sql("SELECT count(DISTINCT xmin::text), max(no) FROM receipt") == [(1, 20)]
    assert site.sql("SELECT sum(balance) FROM account") == [(190,)]


@pytest.mark.parametrize("top", ["max_errors = 0\nskip_duplicates = true", "atomic = true"])
def test_a_record_finds_a_parent_that_the_same_file_added(site, top):
    site.sql("CREATE TABLE node (id serial, code text, parent_id int); INSERT INTO node VALUES (0, 'n0')")
    site.configure("unit_records = 8")
    lookup = 'required = true, lookup = { table = "node", match = { code = "parent" }, take = "id" }'
    define(
        site, ["code", "parent", f'name = "parent_id", {lookup}'], 'kind = "insert", table = "node"', top=top
    )
    site.drop("a.csv", "code,parent\n" + "".join(f"n{n},n{n // 2}\n" for n in range(1, 21)))
    assert "20 inserted" in site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in").output
    assert site.run().counts == (20, 0, 0, 0)
    pairs = site.sql(
        "SELECT a.code, b.code FROM node AS a JOIN node AS b ON b.id = a.parent_id ORDER BY a.id"
    )
    assert pairs == [(f"n{n}", f"n{n // 2}") for n in range(1, 21)]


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


def test_records_that_add_the_row_they_do_not_find_add_it_once(site, receipts):
    adding = 'kind = "insert", table = "alias", columns = { ext_ref = "reference", account_id = "amount" }'
    define(site, fields(table="alias"), f'{adding}, when = "account_id IS NULL"', INSERT)
    references = ["p", "a", "q", "r", "q", "s", "t", "p", "u", "u"]
    assert feed(site, NAMES, *(f"{one},{n}" for n, one in enumerate(references, 10))).counts == (10, 0, 0, 0)
    assert [found for _, found in receipts()] == [None, 1, None, None, 12, None, None, 10, None, 18]
