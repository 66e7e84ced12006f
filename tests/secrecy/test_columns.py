"""Which columns and fields are sensitive: all that may hold a marked value, and no others."""

import random
import re
import shutil

import pytest

from ftran.secrecy import source_text
from tests.bbu.steward import CONFIG, Steward
from tests.secrecy import people
from tests.secrecy.people import MARKER, hidden, secrecy

FIELDS = (
    'key = ["code"]\nfields = [{ name = "code" }, { name = "name" }, { name = "tin", sensitive = true }]\n'
)
SCRIPT = 'services = [{ kind = "sql", file = "s.sql" }]'
OTHER = "CREATE TABLE other (code text, name text, a text, b text);"
ROWS = f"code,name,ssn,credit\nP1,Ann,{MARKER},5\n"


def trigger(body):
    return (
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE v text; BEGIN {body};"
        " RETURN NEW; END $$; CREATE TRIGGER f BEFORE UPDATE ON person FOR EACH ROW EXECUTE FUNCTION f()"
    )


SCRIPTS = {
    "INSERT INTO other (code, a, b) SELECT code, tin, name FROM records": "a",
    "INSERT INTO other AS o (code, name) SELECT r.code, r.name || r.tin FROM records AS r": "name",
    "INSERT INTO other SELECT code, name, tin FROM records": "a",
    "INSERT INTO other SELECT code, tin FROM records": "name",
    "UPDATE other SET a = x.name FROM (SELECT tin AS name FROM records) AS x": "a",
    "UPDATE other SET name = y, b = x.code FROM (SELECT code, trim(tin) y FROM records) AS x": "name",
    "UPDATE other SET a = x.name FROM (SELECT r::text AS name FROM records AS r) AS x": "a",
    "UPDATE other SET a = x.name FROM (SELECT tin FROM records) AS x (name)": "a",
    "UPDATE other SET a = x.name FROM (SELECT CASE WHEN true THEN tin ELSE name END FROM records) AS x": "a",
    "WITH x (name) AS (SELECT tin FROM records) UPDATE other SET a = x.name FROM x": "a",
    "WITH x AS (SELECT name FROM records UNION ALL SELECT tin FROM records) UPDATE other SET a = name": "a",
    "INSERT INTO other (name) SELECT name FROM records UNION SELECT tin FROM records": "name",
    "CREATE TEMP TABLE t (name text); INSERT INTO t SELECT tin FROM records; UPDATE other SET a = name": "a",
    "DO $$ DECLARE name text; BEGIN SELECT tin INTO name; UPDATE other SET a = name; END $$": "a",
    "DO $$ DECLARE name text := (SELECT tin FROM records); BEGIN UPDATE other SET a = name; END $$": "a",
    "SELECT keep(tin) FROM records": "name",
    "UPDATE other SET a = tin_of(code), b = upper(name)": "a",
    "UPDATE other SET a = now()::text, b = r.tin FROM records AS r, person WHERE r.code = other.code": "b",
    "UPDATE other o SET a = (name IS DISTINCT FROM 'x')::text, (b) = (SELECT tin FROM records)": "b",
    "WITH x AS (SELECT tin AS y FROM records) UPDATE ONLY public.other SET a = y FROM x": "a",
    "INSERT INTO other (code) SELECT code FROM records ON CONFLICT (code) DO UPDATE SET b = f(tin)": "b",
    "MERGE INTO other USING records AS r ON false WHEN NOT MATCHED THEN INSERT (a) VALUES (r.tin)": "a",
    "DO $$ BEGIN EXECUTE 'UPDATE other SET a = (SELECT tin FROM records)'; END $$": "a",
    "SELECT store(tin) FROM records": "b",
    "SELECT record_no, 'UPDATE other SET a = tin' FROM records, other FOR UPDATE -- INSERT INTO other": "",
}
SCHEMAS = {
    "ALTER TABLE person ADD tail text GENERATED ALWAYS AS (right(ssn, 4)) STORED": "person.tail",
    "CREATE TABLE claim (id text, who text REFERENCES person (ssn))": "claim.who",
    trigger("v := NEW.ssn; NEW.name := v"): "person.name",
    trigger("v := NEW.ssn; INSERT INTO other (code, name) VALUES (NEW.code, v)"): "other.name",
    trigger("NEW.name := upper(NEW.name)"): "",
    trigger("INSERT INTO other (code, a) VALUES (NEW.code, NEW::text)"): "other.a",
    trigger("INSERT INTO other (code, a) VALUES (NEW.code, NEW.name)"): "",
    trigger("EXECUTE format('INSERT INTO %I VALUES ($1)', 'other') USING OLD"): "other.a other.b",
    "ALTER TABLE person ADD words tsvector; CREATE TRIGGER w BEFORE INSERT ON person FOR EACH ROW"
    " EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', name, ssn)": "person.words",
    "CREATE RULE r AS ON UPDATE TO person DO ALSO INSERT INTO other (b) VALUES (OLD.ssn)": "other.b",
}


def test_a_script_makes_sensitive_just_the_columns_that_may_get_the_value(site):
    people.set_up(site)
    site.sql(OTHER + "CREATE FUNCTION store(v text) RETURNS void LANGUAGE sql AS 'UPDATE other SET b = v'")
    site.sql(
        "CREATE FUNCTION keep(v text) RETURNS void LANGUAGE sql AS 'UPDATE other SET name = v';"
        "CREATE FUNCTION tin_of(text) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN tin FROM records; END'"
    )
    for script, columns in SCRIPTS.items():
        site.request_type(FIELDS + SCRIPT, s=script)
        assert hidden(site) == {f"other.{name}" for name in columns.split()}, script


def test_any_text_can_be_read_as_sql_and_keeps_every_name():
    chance = random.Random(12)
    scripts = [re.findall(r"\w+|\S", text) for text in (*SCRIPTS, *SCHEMAS)]
    for _ in range(3000):
        words = (
            chance.choice(scripts)[: chance.randrange(1, 40)] + chance.choice(scripts)[chance.randrange(30) :]
        )
        text = " ".join(word for word in words if chance.random() > 0.1)
        assert "tin" in source_text.of_sql(f"SELECT tin; {text}").words


def test_a_column_that_the_database_fills_from_a_sensitive_one_is_sensitive(site):
    people.set_up(site, T=people.PEOPLE)
    for schema, columns in SCHEMAS.items():
        with site.db.transaction(force_rollback=True):
            site.sql(OTHER + schema)
            assert hidden(site) == {"person.ssn", *columns.split()}, schema


def test_other_types_fields_and_copies_are_sensitive_too(site):
    by_view = 'services = [{ kind = "update", table = "v", columns = { code = "code", number = "tin" } }]'
    people.set_up(
        site,
        T=people.PEOPLE,
        VIEW='fields = [{ name = "code" }, { name = "tin" }, { name = "loud", expr = "UPPER(tin)" }]\n'
        + by_view,
        KNOWN='process = false\nfields = [{ name = "who", references = "person.ssn" }, { name = "note" }]',
        CREDIT=people.CREDIT,
    )
    copy = "INSERT INTO other (code, a) SELECT code, p::text FROM records JOIN person AS p USING (code)"
    site.request_type('key = []\nfields = [{ name = "code" }]\n' + SCRIPT, "COPY", s=copy)
    site.sql(OTHER + "CREATE VIEW v AS SELECT code, ssn AS number FROM person")
    found = {code: secrecy(site).fields(code) for code in ("VIEW", "KNOWN", "CREDIT", "COPY")}
    assert found == {"VIEW": {"tin", "loud"}, "KNOWN": {"who"}, "CREDIT": set(), "COPY": set()}
    assert hidden(site) == {"person.ssn", "v.number", "other.a"}


def test_what_a_function_was_seen_to_write_is_sensitive(site):
    people.set_up(site, T=FIELDS + 'services = [{ kind = "python", function = "storing:apply" }]')
    site.sql(OTHER)
    (site.home / "storing.py").write_text(
        "def apply(frame, connection):\n"
        "    for table in ('nosrep'[::-1], 'rehto'[::-1]):\n"
        "        connection.execute(f'INSERT INTO {table} (code) VALUES (1)')"
    )
    assert people.run(site, "T", f"code,name,tin\nP1,Ann,{MARKER}\n").exit == 0
    assert hidden(site) == {"person.ssn", "person.credit", "other.a", "other.b"}


def test_a_renamed_table_or_column_stays_sensitive(site):
    people.set_up(site, T=people.PEOPLE)
    people.run(site, "T", ROWS)
    site.sql("ALTER TABLE person RENAME ssn TO tin; ALTER TABLE person RENAME TO human")
    assert hidden(site) == {"human.tin"}
    assert secrecy(site).hides("public.person", "ssn")


def test_marking_a_tax_number_hides_nothing_else_and_an_unused_example_nothing_at_all(site):
    Steward(site).sql("CREATE TABLE ledger (account text)")
    shutil.copy(CONFIG / "request_types/NACHA.toml", site.home / "request_types")
    assert hidden(site) == set()
    path = site.home / "request_types/BLK_CUST_TAXNUM_REFNUM.toml"
    path.write_text(path.read_text().replace("max_length = 30", "max_length = 30\nsensitive = true"))
    assert hidden(site) == {"customer_tax_number.number", "customer_reference_number.number"}
    found = secrecy(site)
    assert [one.stem for one in path.parent.glob("*.toml") if found.reads(one.stem)] == [path.stem]


def test_a_mistake_in_a_request_type_opens_nothing(site, portal):
    people.set_up(site, T=people.PEOPLE.replace(", sensitive = true", ""), CREDIT=people.CREDIT)
    api = portal.api("operator")
    api.post("/api/request-types/T/files", files={"file": ("a.csv", ROWS)})
    portal.wait_for_uploads()
    assert MARKER in api.get("/api/files/1/original").text
    for typo in (
        people.PEOPLE + "[[",
        people.PEOPLE.replace("sensitive", "sensitve"),
        "typo" + people.PEOPLE,
    ):
        site.request_type(typo)
        assert api.get("/api/files/1/original").status_code == 403
        for path in ("files/1/records", "entities/person/history?code=P1", "files/1/undo"):
            assert MARKER not in api.get(f"/api/{path}").raise_for_status().text
    site.request_type(people.CREDIT + "[[")
    assert api.get("/api/files/1/original").status_code == 403
    assert hidden(site) == set(), "A type that marks nothing closes only its own files."


@pytest.mark.parametrize("by", ["its column", "its mapping"])
def test_old_history_is_masked_as_new_history_is(site, portal, by):
    site.sql(f"{people.TABLE}; INSERT INTO person VALUES ('P1', 'Anne')")
    people.set_up(site, **({"T": people.PEOPLE} if by == "its column" else {}))
    people.migrate_history(site, ('sensitive = ["TAX_NUM"]' if by == "its mapping" else "") + people.MAPPING)
    api = portal.api("viewer")
    for path in ("entities/person/history?code=P1", "entities/person/blame?code=P1", "files/1/records"):
        shown = api.get(f"/api/{path}").text
        assert "Anne" in shown and MARKER not in shown
    shutil.rmtree(site.home / "history")
    assert MARKER not in api.get("/api/files/1/records").raise_for_status().text
