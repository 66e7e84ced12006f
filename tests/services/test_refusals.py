"""Records that a constraint refuses are found as a set, and fail just as they would alone."""

import pytest

from tests.services.feeds import causes, define, feed

INSERT, UPSERT = (f'kind = "{kind}", table = "item"' for kind in ("insert", "upsert"))
TABLES = """
    CREATE TABLE owner (n int PRIMARY KEY); INSERT INTO owner SELECT generate_series(1, 1000);
    CREATE TABLE item (id int PRIMARY KEY, n int {}, tries serial); INSERT INTO item VALUES (0, {})"""


def messages(site):
    query = "SELECT error_message FROM ftran.file_request_detail WHERE status = 'ERROR'"
    return [message for (message,) in site.sql(query)]


@pytest.mark.parametrize("service", [INSERT, UPSERT])
@pytest.mark.parametrize("rule", ["UNIQUE", "REFERENCES owner", "CHECK (n > 0)"])
def test_records_around_refused_ones_are_not_applied_over_and_over(site, service, rule):
    site.sql(TABLES.format(rule, -1 if rule == "UNIQUE" else 1))
    site.configure("unit_records = 100")
    define(site, ["id", "n"], service)
    feed(site, "id,n", *(f"{n},{n if n % 20 else -1}" for n in range(1, 1001)), flags=["--threads", 1])
    assert causes(site) == dict.fromkeys(range(20, 1001, 20), ("n", "DATABASE_REFUSED"))
    assert site.sql("SELECT last_value < 1150 FROM item_tries_seq") == [(True,)]


@pytest.mark.parametrize("unit_records", [1, 3, 100])
def test_a_repeated_key_goes_to_the_first_record_that_is_otherwise_sound(site, unit_records):
    site.sql(TABLES.format("CHECK (n > 0)", 1))
    site.configure(f"unit_records = {unit_records}")
    define(site, ["id", "n"], INSERT)
    feed(site, "id,n", "0,5", "1,-1", "1,2", "1,3", "1,-1", "2,1", "02,2")
    assert site.sql("SELECT id, n FROM item ORDER BY id") == [(0, 1), (1, 2), (2, 1)]
    blamed = {number: field for number, (field, _) in causes(site).items()}
    assert blamed == {1: "id", 2: "n", 4: "id", 5: "id", 7: "id"}


def test_a_taken_key_has_the_same_words_whether_it_was_looked_up_or_refused(site):
    site.sql("CREATE TABLE item (id int, n text, PRIMARY KEY (n, id)); INSERT INTO item VALUES (1, 'a')")
    define(site, ["id", "n"], INSERT)
    feed(site, "id,n", "1,a")
    site.sql("CREATE TABLE heir () INHERITS (item); INSERT INTO heir VALUES (2, 'a')")
    assert feed(site, "id,n", "1,a", "2,a").counts == (1, 1, 0, 0)
    looked_up, refused = messages(site)
    assert looked_up == refused


def test_a_record_that_only_looks_set_to_fail_is_applied(site):
    site.sql(f"""{TABLES.format("CHECK (n > 0)", 1)};
        CREATE FUNCTION mend() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.n := abs(NEW.n); RETURN NEW; END';
        CREATE TRIGGER mend BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION mend()""")
    define(site, ["id", "n"], INSERT)
    feed(site, "id,n", *(f"{n},{-(n % 100)}" for n in range(1, 301)))
    assert sorted(causes(site)) == [100, 200, 300]
