import random

import pytest

from tests.guards.conftest import UPSERT

COUNTS = ("status", "error_code", "total", "processed", "failed", "skipped", "pending")
ROWS = ("rows_inserted", "rows_changed", "rows_left", "rows_deleted")
SCRIPT = """
INSERT INTO visit SELECT code, city FROM records;
DELETE FROM customer USING records AS r WHERE customer.code = r.code AND r.city = 'Gone';
UPDATE customer SET credit = customer.credit + r.credit FROM records AS r WHERE customer.code = r.code;
SELECT record_no, 'is not served' FROM records WHERE city = 'Rome'
"""
BY_SCRIPT = 'services = [{kind = "sql", file = "visit.sql"}]'
BY_CITY = """services = [
    {kind = "upsert", table = "customer", when = "city IS DISTINCT FROM 'Gone'"},
    {kind = "delete", table = "customer", when = "city = 'Gone'"}]"""
KINDS = {
    "upsert": ("", UPSERT, ""),
    "insert": ("", 'services = [{kind = "insert", table = "customer"}]', ""),
    "delete": ("skip_duplicates = true", BY_CITY, ""),
    "script": ('key = ["code"]', BY_SCRIPT, ""),
    "atomic": ("atomic = true", UPSERT, ""),
    "snapshot": ("", UPSERT, '[snapshot]\ntable = "customer"\nmax_missing_percent = 100'),
}


def everything(site):
    tables = site.sql("SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('ftran', 'public')")
    rows = {name: site.sql(f"SELECT t::text FROM {schema}.{name} AS t ORDER BY 1") for schema, name in tables}
    return rows, site.shared_files()


def customer_rows(site):
    return {row[0]: row[1:] for row in site.sql("SELECT code, city, credit FROM customer")}


def random_file(chance, *, faulty):
    credits = ["1", "1", "2", "", *(["-9", "x"] if faulty else [])]
    cities = ["Oslo", "Oslo", "Bern", "Rome", "Gone", ""]
    rows = [
        f"C{chance.randint(1, 30)},{chance.choice(cities)},{chance.choice(credits)}\n"
        for _ in range(chance.randint(1, 60))
    ]
    return "code,city,credit\n" + "".join(rows)


@pytest.mark.parametrize("kind", KINDS)
def test_a_plans_figures_are_those_of_the_real_runs(customers, site, kind):
    top, services, tables = KINDS[kind]
    site.configure("unit_records = 16")
    site.sql("CREATE TABLE visit (code text, city text)")
    customers.request_type(tables, top, services, visit=SCRIPT)
    chance = random.Random(kind)
    names = [f"{number}.csv" for number in range(3)]
    for name in names:
        site.drop(name, random_file(chance, faulty=chance.random() < 0.6))

    planned = customers.plan("--threads", 2).json["files"]

    for name, plan in zip(names, planned, strict=True):
        before, visits = customer_rows(site), site.sql("SELECT count(*) FROM visit")[0][0]
        real = site.run("--file-name", name, "--threads", 2).file
        after, visits = customer_rows(site), site.sql("SELECT count(*) FROM visit")[0][0] - visits
        assert [plan[key] for key in COUNTS] == [real[key] for key in COUNTS]
        tally = site.sql(f"SELECT {', '.join(ROWS)} FROM ftran.file_request WHERE file_name = %s", name)
        assert [tuple(plan[key] for key in ROWS)] == tally
        tables = {table["table"]: table for table in plan["tables"]}
        kept = before.keys() & after.keys()
        columns = {
            column: count
            for place, column in enumerate(("city", "credit"))
            if (count := sum(before[code][place] != after[code][place] for code in kept))
        }
        expected = {
            "inserted": len(after.keys() - kept),
            "changed": sum(before[code] != after[code] for code in kept),
            "deleted": len(before.keys() - kept),
            "left": plan["rows_left"],
        }
        assert {key: tables.get("customer", {}).get(key, 0) for key in expected} == expected
        assert tables.get("customer", {}).get("columns", {}) == columns
        assert tables.get("visit", {}).get("inserted", 0) == visits


def test_a_plan_changes_nothing_and_shows_before_and_after(customers, site):
    customers.track()
    customers.request_type("[guards]\nmax_changed = 1")
    customers.drop("a.csv", [1, 2, 21], "Bern", "C3,Oslo,1\nC4,Oslo,lots\n")
    before = everything(site)

    done = site.ftran("plan", "--request-type", "T", "--file-path", "@SHARED_DIR/in")

    assert (done.exit, everything(site)) == (3, before)
    assert "a.csv: would be HELD" in done.stdout
    assert "Table customer (20 rows): 1 inserted, 2 changed, 1 left as they are" in done.stdout
    assert "change code 'C1': city 'Oslo' -> 'Bern'" in done.stdout
    assert "line 6: credit" in done.stdout


def test_a_local_file_is_planned_without_the_services_that_could_call_out(customers, site, tmp_path):
    (site.home / "calls.py").write_text("def out(frame, connection):\n    raise SystemExit\n")
    services = (
        """services = [{kind = "python", function = "calls:out"}, {kind = "upsert", table = "customer"}]"""
    )
    customers.request_type(top='key = ["code"]', services=services)
    (tmp_path / "mine.csv").write_text("code,city,credit\nC1,Bern,1\n")

    done = site.ftran("plan", tmp_path / "mine.csv", "--request-type", "T", "--json")

    assert (done.exit, done.file["not_tried"]) == (0, ["python calls:out"])
    assert done.file["tables"][0]["columns"] == {"city": 1}


@pytest.mark.parametrize("services", [UPSERT, 'services = [{kind = "sql", file = "move.sql"}]'])
def test_examples_hold_no_sensitive_value(customers, site, services):
    fields = 'fields = [{name = "code"}, {name = "city", sensitive = true}]'
    move = "UPDATE customer SET city = r.city FROM records AS r WHERE customer.code = r.code"
    site.request_type(f'key = ["code"]\n{fields}\n{services}', move=move)
    customers.drop("a.csv", [1], "Bern")

    done = customers.plan()

    assert done.file["tables"][0]["columns"] == {"city": 1}
    assert "Bern" not in done.output
    assert "Oslo" not in done.output


def test_a_repeat_among_the_planned_files_is_refused_as_a_run_would(customers):
    customers.request_type()
    customers.drop("a.csv", [1], "Bern")
    customers.drop("b.csv", [1], "Bern")

    done = customers.plan()

    assert (done.exit, [file["error_code"] for file in done.json["files"]]) == (1, [None, "DUPLICATE_FILE"])


def test_tables_that_are_partitioned_or_have_no_key_are_counted(customers, site):
    site.sql("""
        CREATE TABLE note (code text, body json); INSERT INTO note VALUES ('C1', '1'), ('C2', '2');
        CREATE TABLE fee (code text PRIMARY KEY, due int) PARTITION BY HASH (code);
        CREATE TABLE fee_0 PARTITION OF fee FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE fee_1 PARTITION OF fee FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO fee SELECT code, 0 FROM customer""")
    script = """UPDATE note SET body = '3' WHERE code IN (SELECT code FROM records);
                UPDATE fee SET due = 5 WHERE code IN (SELECT code FROM records)"""
    customers.request_type(top="key = []", services=BY_SCRIPT, visit=script)
    customers.drop("a.csv", range(2, 9))

    tables = customers.plan().file["tables"]

    figures = [(one["table"], one["inserted"], one["changed"], one["deleted"]) for one in tables]
    assert figures == [("fee", 0, 7, 0), ("note", 0, 1, 0)]


def test_what_others_write_meanwhile_is_not_in_the_figures(customers, site):
    (site.home / "other.py").write_text(
        "import psycopg\n"
        "def write(frame):\n"
        f"    with psycopg.connect({site.url!r}) as other:\n"
        "        other.execute(\"UPDATE customer SET credit = credit + 1 WHERE code = 'C9'\")\n"
        '        other.execute("INSERT INTO customer VALUES (gen_random_uuid())")\n'
        "    return frame\n"
    )
    customers.request_type(top='transform = "other:write"')
    customers.drop("a.csv", [1], "Bern")

    (table,) = customers.plan().file["tables"]

    assert (table["inserted"], table["changed"], table["deleted"]) == (0, 1, 0)


def test_a_held_file_is_planned_afresh_and_stays_held(customers, site):
    customers.request_type("[guards]\nmax_changed = 1")
    customers.drop("a.csv", [1, 2], "Bern")
    site.run()
    site.sql("UPDATE customer SET city = 'Bern' WHERE code = 'C1'")
    before = everything(site)

    done = customers.plan()

    assert (done.exit, done.file["status"], done.file["tables"][0]["changed"]) == (3, "HELD", 1)
    assert everything(site) == before


def test_a_type_without_services_is_planned_by_its_fields(customers):
    customers.request_type(top="process = false", services="")
    customers.drop("a.csv", [1], more="C2,Oslo,lots\n")

    assert customers.plan().counts == (0, 1, 0, 1)
