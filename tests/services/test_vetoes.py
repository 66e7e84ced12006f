"""A user's trigger, rule or policy that drops a row without an error."""

import pytest

from tests.services.feeds import causes, define, feed


def veto(site, condition, instead=""):
    site.sql(f"""
        CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF {condition} THEN {instead} RETURN NULL; END IF; RETURN coalesce(NEW, OLD); END $$;
        CREATE TRIGGER veto BEFORE INSERT OR UPDATE OR DELETE ON item FOR EACH ROW EXECUTE FUNCTION veto()""")


@pytest.mark.parametrize(
    ("service", "there", "failed"),
    [
        ('kind = "insert"', 0, {3: "DATABASE_REFUSED", 7: "DATABASE_REFUSED"}),
        ('kind = "insert", on_existing = "skip"', 4, {7: "DATABASE_REFUSED"}),
        ('kind = "upsert"', 4, {3: "DATABASE_REFUSED", 7: "DATABASE_REFUSED"}),
        ('kind = "update"', 6, {3: "DATABASE_REFUSED", 7: "NO_MATCH", 8: "NO_MATCH"}),
        ('kind = "delete"', 7, {3: "DATABASE_REFUSED", 7: "DATABASE_REFUSED", 8: "NO_MATCH"}),
    ],
)
def test_a_record_whose_row_is_dropped_fails_with_all_its_services(site, service, there, failed):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, n int); CREATE TABLE journal (id int PRIMARY KEY)")
    site.sql("INSERT INTO item SELECT id, id / 2 FROM generate_series(1, %s) AS id", there)
    veto(site, "coalesce(NEW.id, OLD.id) IN (3, 7)")
    define(site, ["id", "n"], 'kind = "insert", table = "journal"', f'{service}, table = "item"')
    feed(site, "id,n", *(f"{number},0" for number in range(1, 9)), flags=("--threads", 1))
    assert {number: code for number, (_, code) in causes(site).items()} == failed
    assert {number for (number,) in site.sql("TABLE journal")} == {*range(1, 9)} - {*failed}
    assert "was dropped by a trigger, rule or policy of item" in str(site.records())


@pytest.mark.parametrize("moved", ["true", "NEW.id > 5"])
def test_a_row_that_a_trigger_writes_elsewhere_instead_is_applied_once(site, moved):
    site.sql("CREATE TABLE item (id int); CREATE TABLE other (id int)")
    veto(site, moved, "INSERT INTO other VALUES (NEW.id);")
    define(site, ["id"], 'kind = "insert", table = "item"')
    assert feed(site, "id", *range(1, 9)).counts == (8, 0, 0, 0)
    assert sorted(site.sql("TABLE item UNION ALL TABLE other")) == [(number,) for number in range(1, 9)]


OF_A_VIEW = """
    CREATE FUNCTION instead() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.id = 3 THEN RETURN NULL; END IF; INSERT INTO item VALUES (NEW.*); RETURN NEW; END $$;
    CREATE TRIGGER instead INSTEAD OF INSERT ON shown FOR EACH ROW EXECUTE FUNCTION instead()"""
POLICIES = """
    INSERT INTO item SELECT generate_series(1, 4), 9;
    ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY seen ON item FOR SELECT USING (true);
    CREATE POLICY changed ON item FOR UPDATE USING (id <> 3);
    CREATE POLICY deleted ON item FOR DELETE USING (id <> 3)"""


@pytest.mark.parametrize(
    ("kind", "table", "dropping", "left"),
    [
        ("insert", "shown", None, [1, 2, 4]),
        ("insert", "shown", OF_A_VIEW, [1, 2, 4]),
        (
            "insert",
            "item",
            "CREATE RULE r AS ON INSERT TO item WHERE NEW.id = 3 DO INSTEAD NOTHING",
            [1, 2, 4],
        ),
        ("upsert", "item", POLICIES, [1, 2, 4]),
        ("delete", "item", POLICIES, []),
    ],
    ids=["trigger under a view", "trigger of a view", "rule", "update policy", "delete policy"],
)
def test_a_row_that_is_dropped_in_another_way_fails_too(site, kind, table, dropping, left):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, n int); CREATE VIEW shown AS TABLE item")
    if dropping:
        site.sql(dropping)
    else:
        veto(site, "NEW.id = 3")
    define(site, ["id", "n"], f'kind = "{kind}", table = "{table}"')
    assert feed(site, "id,n", "1,0", "2,0", "3,0", "4,0").counts == (3, 1, 0, 0)
    assert causes(site) == {3: (None, "DATABASE_REFUSED")}
    assert [number for (number,) in site.sql("SELECT id FROM item WHERE n = 0 ORDER BY id")] == left


def test_a_row_that_a_rule_writes_elsewhere_is_applied_once(site):
    site.sql("""
        CREATE TABLE item (id int); CREATE TABLE other (id int);
        CREATE RULE r AS ON INSERT TO item WHERE NEW.id > 5 DO INSTEAD INSERT INTO other VALUES (NEW.id)""")
    define(site, ["id"], 'kind = "insert", table = "item"')
    assert feed(site, "id", *range(1, 9)).counts == (8, 0, 0, 0)
    assert sorted(site.sql("TABLE item UNION ALL TABLE other")) == [(number,) for number in range(1, 9)]


NOTE = """
    CREATE TABLE audit (at timestamptz DEFAULT now());
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO audit DEFAULT VALUES; RETURN coalesce(NEW, OLD); END $$;"""
AUDIT = (
    NOTE + "CREATE TRIGGER audit {} INSERT OR UPDATE OR DELETE ON item FOR EACH {} EXECUTE FUNCTION note()"
)
AUDITS = {
    "after a statement": AUDIT.format("AFTER", "STATEMENT"),
    "before a statement": AUDIT.format("BEFORE", "STATEMENT"),
    "before a row": AUDIT.format("BEFORE", "ROW"),
    "by a rule": NOTE
    + "CREATE RULE r AS ON INSERT TO item DO ALSO INSERT INTO audit VALUES (NEW.id * interval '1s' + now())",
}


@pytest.mark.parametrize(
    ("kind", "audit"),
    [*(("insert", audit) for audit in AUDITS), ("upsert", "after a statement"), ("delete", "before a row")],
)
def test_what_an_audit_writes_does_not_pass_for_a_dropped_row(site, kind, audit):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, n int)")
    site.sql(
        "INSERT INTO item SELECT generate_series(1, %s), 1", {"insert": 0, "upsert": 50, "delete": 100}[kind]
    )
    veto(site, "coalesce(NEW.id, OLD.id) % 10 = 0")
    site.sql(AUDITS[audit])
    define(site, ["id", "n"], f'kind = "{kind}", table = "item"')
    assert feed(site, "id,n", *(f"{number},0" for number in range(1, 101))).counts == (90, 10, 0, 0)
    assert sorted(causes(site)) == list(range(10, 101, 10))


def test_rows_written_elsewhere_for_one_record_do_not_make_up_for_another(site):
    site.sql("CREATE TABLE item (id int); CREATE TABLE other (id int)")
    veto(site, "true", "INSERT INTO other SELECT NEW.id FROM generate_series(1, NEW.id % 2 * 2);")
    site.sql(AUDITS["after a statement"])
    define(site, ["id"], 'kind = "insert", table = "item"')
    feed(site, "id", *range(1, 9))
    assert sorted(causes(site)) == [2, 4, 6, 8]


def test_a_record_that_matches_two_rows_does_not_make_up_for_one_that_is_dropped(site):
    site.sql("CREATE TABLE item (id int, n int); INSERT INTO item VALUES (1, 1), (1, 1), (2, 1)")
    veto(site, "NEW.id = 2")
    define(site, ["id", "n"], 'kind = "update", table = "item", match = ["id"]')
    feed(site, "id,n", "1,0", "2,0")
    assert sorted(causes(site)) == [2]


@pytest.mark.parametrize(
    ("other", "writes", "failed"),
    [("() INHERITS (item)", "", [8]), ("(id int)", "", [6, 7, 8]), ("(id int)", ', writes = ["other"]', [8])],
)
def test_beside_an_audit_of_rows_only_children_and_named_tables_count(site, other, writes, failed):
    site.sql(f"CREATE TABLE item (id int); CREATE TABLE other {other}")
    veto(site, "NEW.id > 5", "INSERT INTO other SELECT NEW.id WHERE NEW.id < 8;")
    site.sql(AUDITS["before a row"])
    define(site, ["id"], f'kind = "insert", table = "item"{writes}')
    feed(site, "id", *range(1, 9))
    assert sorted(causes(site)) == failed


def test_a_soft_delete_is_applied_beside_an_audit(site):
    site.sql("CREATE TABLE item (id int PRIMARY KEY, gone bool); INSERT INTO item VALUES (1), (2), (3)")
    veto(site, "TG_OP = 'DELETE'", "UPDATE item SET gone = true WHERE id = OLD.id AND id <> 2;")
    site.sql(AUDITS["before a row"])
    define(site, ["id"], 'kind = "delete", table = "item"')
    feed(site, "id", 1, 2, 3)
    assert (sorted(causes(site)), site.sql("SELECT id FROM item WHERE gone ORDER BY id")) == (
        [2],
        [(1,), (3,)],
    )
