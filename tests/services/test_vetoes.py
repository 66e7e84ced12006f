"""A user's BEFORE trigger that returns no row."""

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
    assert "was dropped by a trigger of item" in str(site.records())


@pytest.mark.parametrize("moved", ["true", "NEW.id > 5"])
def test_a_row_that_a_trigger_writes_elsewhere_instead_is_applied_once(site, moved):
    site.sql("CREATE TABLE item (id int); CREATE TABLE other (id int)")
    veto(site, moved, "INSERT INTO other VALUES (NEW.id);")
    define(site, ["id"], 'kind = "insert", table = "item"')
    assert feed(site, "id", *range(1, 9)).counts == (8, 0, 0, 0)
    assert sorted(site.sql("TABLE item UNION ALL TABLE other")) == [(number,) for number in range(1, 9)]
