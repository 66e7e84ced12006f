"""What a script can tell the engine: duplicates, `undo`, `writes` and ftran_narrow."""

import pytest

from tests.services.feeds import causes, define, feed

SQL = 'kind = "sql", file = "s.sql"'


@pytest.fixture(autouse=True)
def tables(site):
    site.sql("CREATE TABLE kept (id text, name text); CREATE TABLE known (name text); CREATE SEQUENCE runs")


@pytest.mark.parametrize("top", ["", "atomic = true"])
def test_a_record_returned_as_a_duplicate_is_skipped(site, top):
    script = """
        INSERT INTO kept SELECT id, name FROM records;
        SELECT record_no, 'seen before', NULL, true AS duplicate FROM records WHERE name = 'again'"""
    define(site, ["id", "name"], SQL, top=f'key = ["id"]\n{top}', s=script)
    assert feed(site, "id,name", "1,a", "2,again").counts == (1, 0, 1, 0)
    assert site.records()[1]["error_message"] == "is a duplicate: seen before"
    assert site.sql("TABLE kept") == [("1", "a")]


@pytest.mark.parametrize(("option", "runs"), [("", 2), (", undo = false", 1)])
def test_without_undo_a_script_runs_once_and_later_services_lose_its_failures(site, option, runs):
    script = "SELECT nextval('runs'); SELECT record_no, 'no' FROM records WHERE name = 'bad'"
    insert = 'kind = "insert", table = "kept"'
    define(site, ["id", "name"], SQL + option, insert, top='key = ["id"]', s=script)
    assert feed(site, "id,name", "1,a", "2,bad").counts == (1, 1, 0, 0)
    assert site.sql("TABLE kept") == [("1", "a")]
    assert site.sql("SELECT last_value FROM runs") == [(runs,)]


def test_without_undo_an_earlier_service_is_still_undone(site):
    script = "SELECT record_no, 'no' FROM records WHERE name = 'bad'"
    insert = 'kind = "insert", table = "kept"'
    define(site, ["id", "name"], insert, SQL + ", undo = false", top='key = ["id"]', s=script)
    assert feed(site, "id,name", "1,a", "2,bad").counts == (1, 1, 0, 0)
    assert site.sql("TABLE kept") == [("1", "a")]


@pytest.mark.parametrize(("writes", "failed"), [("known", {}), ("kept", {2: ("name", "UNKNOWN_REFERENCE")})])
def test_only_a_reference_to_a_table_that_a_script_writes_waits_for_it(site, writes, failed):
    site.request_type(
        f"""key = ["id"]
        serial = true
        fields = [{{ name = "id" }}, {{ name = "name", references = "known.name" }}]
        services = [{{ {SQL}, writes = ["{writes}"] }}]""",
        s="INSERT INTO known SELECT id FROM records",
    )
    feed(site, "id,name", "a,", "a,a")
    assert causes(site) == failed


def test_narrowing_lasts_until_the_next_call_or_the_end_of_the_script(site):
    keep = "INSERT INTO kept SELECT '{}', string_agg(name, '' ORDER BY record_no) FROM records;"
    narrow = "SELECT pg_temp.ftran_narrow({});"
    steps = enumerate(["ARRAY[3, 1]", "NULL", "ARRAY[2]"])
    script = "".join(narrow.format(records) + keep.format(number) for number, records in steps)
    script += "SELECT 4 AS record_no, 'outside the narrowed records'"
    services = [f'kind = "sql", file = "{name}.sql", handles_order = true, undo = false' for name in "st"]
    define(site, ["id", "name"], *services, top='key = ["id"]', s=script, t=keep.format("next"))
    assert feed(site, "id,name", "1,a", "1,b", "1,c", "1,d").counts == (3, 1, 0, 0)
    assert site.sql("TABLE kept") == [("0", "ac"), ("1", None), ("2", "b"), ("next", "abc")]


@pytest.mark.parametrize("sensitive", [False, True])
def test_the_summary_gives_a_scripts_own_words_unless_they_may_be_secret(site, sensitive):
    site.request_type(
        f"""key = ["id"]
        fields = [{{ name = "id" }}, {{ name = "name", sensitive = {str(sensitive).lower()} }}]
        services = [{{ {SQL} }}]""",
        s="SELECT record_no, name || ' is taken', 'name' FROM records",
    )
    site.drop("a.csv", "id,name\n1,Quay\n2,Yard\n")
    done = site.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in")
    cause = "was refused by s.sql" if sensitive else "was refused. The first: Quay is taken"
    assert f"line 2 and 1 more: name {cause}\n" in done.output
    assert ("Quay" in done.output) != sensitive
