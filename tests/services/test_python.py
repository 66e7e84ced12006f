import textwrap

import pytest

TYPE = """
key = ["id"]
fields = [{ name = "id" }, { name = "amount", type = "decimal" }]
[[services]]
kind = "insert"
table = "earlier"
[[services]]
kind = "python"
function = "own:apply"
%s
[[services]]
kind = "sql"
file = "later.sql"
"""
START = """
import sys, psycopg, polars as pl
from ftran import PassingFault

def apply(frame, connection):
    ids = frame["id"].to_list()
    for row in frame.select("id", "amount").rows():
        connection.execute("INSERT INTO own VALUES (%s, %s)", row)
"""


@pytest.fixture
def run(site):
    for table, rule in (("earlier", "true"), ("own", "amount <> 13"), ("later", "amount <> 14")):
        site.sql(f"CREATE TABLE {table} (id text, amount numeric CHECK ({rule}))")

    def run(body, rows="a,1.10\nb,2\nc,3\n", more=""):
        site.request_type(TYPE % more, later="INSERT INTO later SELECT id, amount FROM records")
        (site.home / "own.py").write_text(START + textwrap.indent(body, "    "))
        if rows:
            site.drop("a.csv", "id,amount\n" + rows)
        return site.run("--threads", 1)

    return run


def kept(site):
    """The ids in the tables of all three services, which must agree."""
    query = "SELECT coalesce(string_agg(id, '' ORDER BY id), '') FROM "
    (ids,) = {site.sql(query + table)[0][0] for table in ("earlier", "own", "later")}
    return ids


def test_the_function_gets_exact_typed_values_of_the_records_for_which_when_holds(site, run):
    done = run("print('noise'); assert frame['amount'].dtype.is_decimal()", more="when = \"id = 'a'\"")
    assert done.counts == (3, 0, 0, 0)
    assert site.sql("SELECT id, amount::text FROM own") == [("a", "1.10")]


@pytest.mark.parametrize(
    "body",
    [
        "return [(2, 'no good', 'amount')] if 'b' in ids else None",
        "return frame.filter(id='b').select('record_no', message=pl.lit('no good'))",
        "if 'b' in ids: raise ValueError('no good')",
    ],
)
def test_a_refused_record_leaves_nothing_in_any_service(site, run, body):
    assert (run(body).counts, kept(site)) == ((2, 1, 0, 0), "ac")
    assert site.records()[1]["error_message"].endswith("no good")


def test_what_the_database_refuses_in_or_after_the_function_fails_alone(site, run):
    assert (run("", "a,13\nb,2\nc,14\nd,4\n").counts, kept(site)) == ((2, 2, 0, 0), "bd")


def test_a_function_may_refuse_one_record_at_each_call(site, run):
    rows = "".join(f"k{number},1\n" for number in range(40))
    assert run("return [(frame['record_no'][0], 'no')]", rows).counts == (0, 40, 0, 0)


def test_a_passing_fault_leaves_nothing_and_its_records_wait(site, run):
    run("raise PassingFault('busy')")
    assert (site.statuses(), kept(site)) == (["RETRY"] * 3, "")


def test_no_record_overtakes_one_that_met_a_passing_fault_while_halving(site, run):
    body = "if len(ids) > 1: raise ValueError\nif frame['record_no'][0] == 1: raise PassingFault"
    run(body, "a,1\na,2\n", "handles_order = true")
    assert "PROCESSED" not in site.statuses()


def test_a_faulty_function_stops_the_run_keeps_nothing_and_can_be_mended(site, run):
    swallow = "try: connection.execute('SELECT 1/0')\nexcept psycopg.Error: pass"
    write = "connection.execute(\"INSERT INTO own VALUES ('z', 1)\")"
    faults = {
        "{}['x']": "KeyError at line 9",
        "sys.exit(0)": "SystemExit",
        "return frame": "something other",
        "return True": "something other",
        "return [(99, 'who')]": "something other",
        "connection.execute('SELECT FROM absent')": "absent",
        swallow: "caught an error",
        "connection.commit()": "own:apply",
        "connection.rollback()": "own:apply",
        "connection.execute('COMMIT')": "tried to end",
        "connection.execute('ROLLBACK')": "tried to end",
        "connection.execute('ROLLBACK; BEGIN')": "tried to end",
        f"connection.execute('ROLLBACK'); {write}": "tried to end",
        f"connection.execute('ROLLBACK AND CHAIN'); {write}": "tried to end",
    }
    site.drop("a.csv", "id,amount\na,1\nb,2\n")
    for body, words in faults.items():
        done = run(body, rows="")
        assert (done.json["error_code"], done.counts, kept(site)) == ("SETUP_FAULT", (0, 0, 0, 2), ""), body
        assert words in done.stderr, body
    assert (run("", rows="").counts, kept(site)) == ((2, 0, 0, 0), "ab")
