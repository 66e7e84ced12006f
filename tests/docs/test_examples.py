"""The manual's configuration, SQL and Python work as they are written."""

import json
import runpy
from decimal import Decimal
from textwrap import indent

import psycopg
import pytest

from ftran.config.home import Home
from ftran.features.history.mappings import OldSystem
from tests.docs.pages import GUIDES, PAGES, REFERENCE, blocks
from tests.fixtures.postgres import url_for
from tests.fixtures.site import Site
from tests.fixtures.webhook import SECRET

FILES = [block for block in blocks("toml", "sql", "python") if block.file]
SETTINGS = [block for block in FILES if block.file == "ftran.toml"]
STATEMENTS = [block for block in blocks("sql") if not block.file]
TABLES = """
CREATE TABLE customer (code text PRIMARY KEY, name text);
CREATE TABLE payment (payment_id text PRIMARY KEY, amount numeric(12,2), fee numeric(12,2), branch text);
CREATE TABLE booking (ticket text PRIMARY KEY, seat text UNIQUE);
CREATE TABLE sale (order_no text PRIMARY KEY, total numeric(12,2));
CREATE TABLE sale_line (order_no text REFERENCES sale, child_no integer, sku text, price numeric(12,2));
"""


def write_examples(home):
    for block in set(FILES) - set(SETTINGS):
        (home / block.file).parent.mkdir(exist_ok=True)
        (home / block.file).write_text(block.text)


@pytest.fixture
def examples(site):
    """A home with every example file, and a database with their tables."""
    write_examples(site.home)
    site.sql(TABLES)
    return site


def test_each_example_file_is_named_and_no_two_alike():
    assert [block.text for block in blocks("toml", "python") if not block.file] == []
    others = [block.file for block in FILES if block not in SETTINGS]
    assert len(others) == len(set(others))


@pytest.mark.parametrize("block", SETTINGS, ids=lambda block: block.page.name)
def test_the_settings_load(block, tmp_path):
    (tmp_path / "ftran.toml").touch()
    defaults = Home.load(tmp_path)
    (tmp_path / "ftran.toml").write_text(block.text)
    assert Home.load(tmp_path) != defaults


@pytest.mark.parametrize("block", blocks("json"), ids=lambda block: block.page.name)
def test_the_json_is_valid(block):
    assert json.loads(block.text)


def test_the_request_types_pass_their_check(examples, monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", "token")
    template, _answer = blocks("xml", pages=[REFERENCE / "services.md"])
    (examples.home / "request_types/ledger.xml").write_text(template.text)
    ledger = next(block.text for block in blocks("toml", pages=PAGES) if "LEDGER_TOKEN" in block.text)
    examples.request_type(f'{ledger}template = "ledger.xml"', "LEDGER_XML")
    done = examples.ftran("check")
    assert done.exit == 0 and "request type LEDGER_XML" in done.stdout, done.output


def test_the_mappings_of_old_history_load(site):
    write_examples(site.home)
    site.configure(rest=next(block.text for block in SETTINGS if block.page.name == "old-history.md"))
    assert OldSystem.load(Home.load(site.home)).mappings.keys() == {"C_TAX_NUM", "C_PTR_PARTY_RL"}


_SAMPLES = blocks("csv", "text", "json", "xml", pages=[GUIDES / "request-types.md"])
PAYMENTS, SUMMARY, BANK, ENTRIES, TRANSFERS = (block.text for block in _SAMPLES)
PEOPLE = "HDR,{}\ncode,First,Last\nC1,Example,Ltd\n"
ORDERS = '[{"order_no": "O1", "total": 3, "lines": [{"sku": "A", "price": 1}, {"sku": "B", "price": 2}]}]'
PACKED = b"\0\x13\0\0" + "P1".ljust(10).encode("cp037") + bytes.fromhex("000000123D")
PAID = "SELECT sum(amount) FROM payment"
REFUSAL = "SELECT error_code FROM ftran.file_request"
BOOKED = "SELECT string_agg(ticket || seat, ' ' ORDER BY seat) FROM booking"


@pytest.mark.parametrize(
    ("code", "name", "content", "query", "expected"),
    [
        ("BANK", "f.csv", BANK, PAID, Decimal("1269.99")),
        ("LEDGER_VB", "f.txt", PACKED, PAID, Decimal("-1.23")),
        ("ORDERS", "f.json", ORDERS, "SELECT sum(price) FROM sale_line", 3),
        ("BRANCHES", "PAY_OSL_0041.csv", "payment_id,amount\nP1,1\n", "SELECT branch FROM payment", "OSL"),
        ("MAINFRAME", "f.txt", "P1        000000012L".ljust(80).encode("cp037"), PAID, Decimal("-1.23")),
        ("SLIPS", "f.slp", "ID=P1 AMT=1.10\nID=P2 AMT=x\n", PAID, Decimal("1.10")),
        ("ENTRIES", "f.json", ENTRIES, PAID, Decimal("3.30")),
        ("TRANSFERS", "f.xml", TRANSFERS, PAID, Decimal("3.30")),
        ("FEES", "f.csv", "payment_id,amount\np1,100\n", "SELECT payment_id || fee FROM payment", "P11.50"),
        ("PEOPLE", "f.csv", PEOPLE.format(20260412), "SELECT name FROM customer", "Example Ltd"),
        ("PEOPLE", "f.csv", PEOPLE.format(29990101), REFUSAL, "VALIDATOR_REFUSED"),
        ("BOOKINGS", "f.csv", "ticket,seat\nT2,A\nT3,B\nT1,A\n", BOOKED, "T2A T3B"),
    ],
)
def test_an_example_does_what_its_page_says(examples, code, name, content, query, expected):
    examples.drop(name, content)
    done = examples.run(code=code)
    assert examples.sql(query) == [(expected,)], done.output


def test_the_first_request_type_fails_the_records_that_its_page_shows(examples):
    examples.drop("f.csv", PAYMENTS)
    done = examples.ftran("run", "--request-type", "PAYMENTS", "--file-path", "@SHARED_DIR/in")
    assert indent(SUMMARY, "  ") in done.stdout


def test_the_statements_run(examples):
    assert examples.ftran("db", "migrate").exit == 0
    queries = [block.text for block in STATEMENTS if block.page.name != "deployment.md"]
    assert {examples.db.execute(query).statusmessage for query in queries} == {"SELECT 0"}


def test_the_rights_for_a_server_of_ones_own_are_enough(tmp_path, cluster_url, database_name, admin_url):
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"REVOKE ALL ON DATABASE {database_name} FROM PUBLIC; {TABLES}")
        for block in STATEMENTS:
            if block.page.name == "deployment.md":
                admin.execute(block.text.replace("billing", database_name))
        site = Site(tmp_path, url_for(cluster_url, database_name, "loader"))
        with site.db:
            write_examples(site.home)
            site.drop("f.csv", "payment_id,Amount paid\nP1,1.10\nP2,0\n")
            assert site.run(code="PAYMENTS").counts == (1, 1, 0, 0)
        admin.execute("SET ROLE auditor")
        assert admin.execute("SELECT count(*) FROM ftran.file_request_record").fetchone() == (2,)


def test_the_check_of_a_signature_takes_a_real_alert_and_no_altered_one(examples, webhook):
    examples.configure(rest=webhook.toml(examples.home))
    examples.drop("f.csv", "other,columns\n1,2\n")
    examples.run(code="PAYMENTS")
    headers, body = webhook.last_post
    is_genuine = runpy.run_path(examples.home / "verifying.py")["is_genuine"]
    assert is_genuine(SECRET, headers, body) and not is_genuine(SECRET, headers, body + b" ")
