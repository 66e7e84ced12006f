"""Children, as each kind of service gets them."""

import json
import random
import re

import pytest
from lxml import etree

from ftran.store import error_groups
from tests.children.payments import INSERTS, TABLES, Payment, messages, request_type, send, stored
from tests.fixtures.http import Reply
from tests.services import feeds

ONE = Payment("P1", "3.00", [("A", "1.00"), ("B", "2.00")], ["thanks"])
TWO = Payment("P2", "5.00")
INVOICES = """
CREATE TABLE invoice (
    invoice text PRIMARY KEY, invoice_id int, part numeric(12, 2) CHECK (part < 90), id text);
INSERT INTO invoice VALUES ('A', 1), ('B', 2), ('C', 3), ('D', 4)"""


def define(site, *services, top="", rules="", **files):
    site.sql(TABLES)
    listed = ", ".join(f"{{ {service} }}" for service in services)
    site.request_type(request_type("csv", f"services = [{listed}]", top, rules), **files)


@pytest.mark.parametrize("kind", ["update", "upsert", "delete"])
def test_children_for_one_row_are_applied_in_order_at_any_size_of_unit(site, kind):
    dice = random.Random(kind)
    payments = [
        Payment(f"P{n}", "1", [(dice.choice("ABCDEFGH"), f"{dice.randrange(99)}.00") for _ in range(n % 4)])
        for n in range(40)
    ]
    rows, failed = dict.fromkeys("ABCDEFG", (None, None)), {}
    for number, one in enumerate(payments, 1):
        after = dict(rows)
        for child_no, (invoice, part) in enumerate(one.allocations, 1):
            if (kind != "upsert" and invoice not in after) or (kind != "delete" and float(part) >= 90):
                failed[number] = child_no
                break
            after[invoice] = (part, one.id)
            if kind == "delete":
                del after[invoice]
        rows = rows if number in failed else after
    define(site, f'kind = "{kind}", table = "invoice", each = "allocations"', top="duplicate_file_by = []")
    site.sql(INVOICES)
    for file_id, size in enumerate((1000, 7), 1):
        site.configure(f"unit_records = {size}")
        site.sql("TRUNCATE invoice; INSERT INTO invoice SELECT chr(64 + n) FROM generate_series(1, 7) AS n")
        send(site, "csv", f"a{size}", payments, "--threads", 2)
        assert {
            name: tuple(rest) for name, *rest in site.sql("SELECT invoice, part::text, id FROM invoice")
        } == rows
        said = messages(site, file_id)
        assert said.keys() == failed.keys() and all(", on line " in one for one in said.values())


def test_a_when_a_shared_name_and_a_column_too_short_concern_only_the_children_taken(site):
    site.sql("CREATE TABLE big (id char(2), amount int, child_no int, twice int)")
    site.request_type("""
service_logs = true
file = { format = "json" }
fields = [{ name = "id" }, { name = "amount", type = "integer" }, { name = "factor", type = "integer" }]
services = [{ kind = "insert", table = "big", each = "parts", when = "amount > 5 AND factor > 0" }]
[[children]]
name = "parts"
source = "parts"
sums = { amount = "amount" }
max = 3
min = 1
fields = [{ name = "amount", type = "integer" }, { name = "twice", expr = "amount * factor + child_no" }]""")
    given = [("a", 8, [1, 7]), ("long", 1, [1]), ("long", 7, [1, 6]), ("b", 0, []), ("c", 4, [1] * 4)]
    records = [
        {"id": id_, "amount": n, "factor": 2, "parts": [{"amount": p} for p in ps]} for id_, n, ps in given
    ]
    site.drop("a.json", json.dumps(records))
    assert site.run().counts == (2, 3, 0, 0)
    assert site.sql("SELECT * FROM big") == [("a ", 7, 2, 16)]
    assert messages(site) == {
        3: "id: 'long' is longer than 2 characters, the limit of big.id (character(2)) (child 2, on line 1)",
        4: "parts: must number at least 1: the record has 0",
        5: "parts: must number at most 3: the record has 4",
    }
    assert site.records()[0]["fields"]["parts"] == [
        {"amount": "1", "twice": "3"},
        {"amount": "7", "twice": "16"},
    ]
    assert site.sql("SELECT record_no, result FROM ftran.file_request_dtl_service") == [(1, "inserted")]


def test_a_script_sees_the_children_of_the_records_in_hand(site):
    script = """
CREATE TEMP TABLE scratch AS SELECT * FROM allocations;
INSERT INTO allocation SELECT id, child_no, invoice, part FROM records JOIN scratch USING (record_no);
INSERT INTO note SELECT id, child_no, words FROM records JOIN notes USING (record_no);
SELECT record_no, 'is too large', 'allocations.part', child_no FROM allocations WHERE part > 50"""
    define(
        site,
        'kind = "insert", table = "payment"',
        'kind = "sql", file = "s.sql"',
        top='key = ["id"]',
        s=script,
    )
    assert site.ftran("check").exit == 0
    large, banned = Payment("P3", "1", [("A", "1"), ("B", "51")]), Payment("P4", "1", [("BANNED", "1")])
    assert send(site, "csv", "a", [ONE, large, banned, TWO]).counts == (2, 2, 0, 0)
    assert stored(site) == [ONE, TWO]
    assert messages(site)[2] == "allocations.part: is too large (child 2, on line 7)"


def test_children_hide_no_table_of_their_name_from_a_script_or_a_trigger(site):
    script = "INSERT INTO note SELECT 'x', count(*), 'script' FROM notes"
    define(site, 'kind = "sql", file = "s.sql"', top="key = []", s=script)
    site.sql("""CREATE TABLE notes AS SELECT generate_series(1, 7);
        CREATE FUNCTION counted() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.id := (SELECT count(*) FROM notes); RETURN NEW; END';
        CREATE TRIGGER counted BEFORE INSERT ON note FOR EACH ROW EXECUTE FUNCTION counted()""")
    assert "ftran_records_notes for the children, and public.notes for" in site.ftran("check").stdout
    assert send(site, "csv", "a", [ONE]).json["error_code"] == "SETUP_FAULT"
    (site.home / "request_types/s.sql").write_text(script.replace("notes", "ftran_records_notes"))
    assert site.run("--accept-config").counts == (1, 0, 0, 0)
    assert site.sql("SELECT id, child_no FROM note") == [("7", 1)]


def test_records_that_reach_one_row_by_different_fields_keep_their_order(site):
    upsert = 'kind = "upsert", table = "invoice", each = "allocations"'
    define(site, upsert, 'kind = "delete", table = "invoice", each = "notes", columns.invoice = "words"')
    site.sql(INVOICES)
    send(site, "csv", "a", [Payment("P1", "1", [], ["A"]), Payment("P2", "1", [("A", "1")])])
    assert site.sql("SELECT id FROM invoice WHERE invoice = 'A'") == [("P2",)]

    sides = (
        f'kind = "upsert", table = "invoice", columns = {{ invoice = "{one}", id = "id" }}' for one in "ab"
    )
    feeds.define(site, ["a", "b", "id"], *sides)
    feeds.feed(site, "a,b,id", "B,C,first", "C,D,second")
    assert site.sql("SELECT id FROM invoice WHERE invoice = 'C'") == [("second",)]


def test_a_childs_columns_may_go_by_name_and_are_not_news(site):
    site.sql(TABLES)
    toml = re.sub(r", source = \d", "", request_type("csv", top="duplicate_file_by = []"))
    site.request_type(toml.replace("column_names = false, ", "").replace('"words"', '"words", source = 2'))
    site.drop("a.csv", "kind,id,amount,invoice,part\nP,P2,5.00,,\n")
    site.drop("b.csv", "kind,id,amount,part,Invoice,new\nP,P1,3.00,,,\nA,,,1,A\nA,,,2,B\nN,thanks\n")
    assert "has 1 new column that no field reads: column 6 (new)" in site.run().stderr
    assert stored(site) == [ONE, TWO]
    site.request_type(request_type("csv").replace('each = "notes"', 'each = "notes", when = "part > 1"'))
    assert 'column "part" does not exist' in site.ftran("check").stdout


def test_a_tangled_query_sees_them_too(site):
    script = "INSERT INTO note SELECT invoice, child_no, current_setting('ftran.tangled') FROM allocations"
    service = 'kind = "sql", file = "s.sql", tangled = "t.sql"'
    query = "SELECT record_no FROM allocations WHERE invoice = 'Z'"
    define(site, service, top='key = ["id"]\nserial = true', s=script, t=query)
    send(site, "csv", "a", [ONE, Payment("P2", "1", [("Z", "1")])])
    assert site.sql("SELECT id, words FROM note ORDER BY 1") == [("A", "off"), ("B", "off"), ("Z", "on")]


def test_a_function_gets_typed_lists_and_an_endpoint_gets_json_lists(site, endpoint):
    (site.home / "mine.py").write_text("""
def apply(frame, connection):
    for id_, allocations in frame.select("id", "allocations").rows():
        connection.execute("INSERT INTO note VALUES (%s, 0, %s)", [id_, repr(allocations)])
    return [(no, "is odd", "notes", 1) for no in frame.filter(id="P3")["record_no"]]""")
    services = 'kind = "python", function = "mine:apply"', f'kind = "http", url = "{endpoint.url}"'
    define(site, *services, top="key = []")
    assert send(site, "csv", "a", [ONE, TWO, ONE._replace(id="P3")]).counts == (2, 1, 0, 0)
    assert messages(site) == {3: "notes: is odd (child 1, on line 9)"}
    assert site.sql("SELECT words FROM note ORDER BY id") == [
        ("[{'invoice': 'A', 'part': Decimal('1.00')}, {'invoice': 'B', 'part': Decimal('2.00')}]",),
        ("[]",),
    ]
    allocations = [{"invoice": "A", "part": "1.00"}, {"invoice": "B", "part": "2.00"}]
    assert endpoint.posts[0].records == [
        {"id": "P1", "amount": "3.00", "allocations": allocations, "notes": [{"words": "thanks"}]},
        {"id": "P2", "amount": "5.00", "allocations": [], "notes": []},
    ]


def test_a_template_repeats_an_element_for_each_child(site, endpoint):
    define(site, f'kind = "http", url = "{endpoint.url}", template = "t.xml"', top="key = []")
    (site.home / "request_types/t.xml").write_text(
        '<all><p ftran-each="record" key="${idempotency_key}">$id'
        '<a ftran-each="allocations" n="$child_no">$id $invoice</a>$$</p></all>'
    )
    endpoint.always = Reply(body=b"<r>%b</r>" % (b"<result><status>PROCESSED</status></result>" * 2))
    assert send(site, "csv", "a", [ONE, Payment("P3", "1", [("\1", "1")]), TWO]).counts == (2, 1, 0, 0)
    posted = etree.fromstring(endpoint.posts[0].body)
    etree.strip_attributes(posted, "key")
    assert etree.tostring(posted) == b'<all><p>P1<a n="1">P1 A</a><a n="2">P1 B</a>$</p><p>P2$</p></all>'
    assert messages(site)[2].endswith("XML cannot carry (child 1, on line 6)")


@pytest.mark.parametrize("changes", [False, True])
def test_a_childs_field_is_looked_up_and_kept_as_it_was_found(site, changes):
    site.sql(TABLES + "; ALTER TABLE allocation ADD invoice_id int;" + INVOICES)
    lookup = 'table = "invoice", match = { invoice = "invoice" }, take = "invoice_id"'
    more = f' }}, {{ name = "invoice_id", required = true, lookup = {{ {lookup} }}'
    services = INSERTS[:-1] + '{ kind = "delete", table = "invoice", each = "allocations" }]'
    site.request_type(request_type("csv", services if changes else INSERTS, invoice=more))
    assert "allocations.invoice_id from invoice" in site.ftran("check").stdout
    again = Payment("P3", "3.00", [("C", "1.00"), ("A", "2.00")])
    send(site, "csv", "a", [ONE, Payment("P2", "1", [("C", "0"), ("Z", "1")]), again])
    assert stored(site) == ([ONE] if changes else [ONE, again])
    assert (
        messages(site)[2]
        == "allocations.invoice_id: finds no row of invoice for its allocations.invoice (child 2, on line 7)"
    )
    assert [one["invoice_id"] for one in site.records()[0]["fields"]["allocations"]] == ["1", "2"]
    assert site.sql("SELECT invoice_id FROM allocation WHERE id = 'P1' ORDER BY 1") == [(1,), (2,)]


def test_a_reference_of_a_child_is_checked_and_thousands_of_faults_give_a_few_causes(site):
    site.sql(f"{TABLES}; {INVOICES}")
    site.request_type(request_type("csv", rules="", invoice=', references = "invoice.invoice"'))
    many = Payment("P3", "1", [("Z", "1")] * 3000)
    done = send(site, "csv", "a", [ONE, Payment("P2", "1", [("A", "1"), ("Y", "1")]), many])
    assert (done.counts, stored(site)) == ((1, 2, 0, 0), [ONE])
    assert messages(site)[3].count("is not a known invoice") == 20
    (cause,) = error_groups.commonest(site.db, 1)
    assert cause.summary == "5 and 1 more: allocations.invoice is not a known invoice"


@pytest.mark.parametrize("changes", [False, True])
def test_a_sum_may_be_of_values_that_are_looked_up(site, changes):
    site.sql(f"{TABLES}; {INVOICES}")
    lookup = 'table = "invoice", match = { invoice = "invoice" }, take = "invoice_id"'
    more = f' }}, {{ name = "due", type = "decimal", lookup = {{ {lookup} }}'
    services = INSERTS[:-1] + '{ kind = "delete", table = "invoice", each = "allocations" }]'
    rules = 'sums = { due = "amount" }'
    site.request_type(request_type("csv", services if changes else INSERTS, rules=rules, invoice=more))
    send(
        site,
        "csv",
        "a",
        [Payment("P1", "4", [("A", "1"), ("B", "1")]), Payment("P2", "3", [("A", "1"), ("B", "1")])],
    )
    assert site.statuses() == ["ERROR", "PROCESSED"]
    assert messages(site)[1] == "amount: is not the sum of allocations.due"
