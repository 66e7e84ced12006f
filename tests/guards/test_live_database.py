"""Plans and guards beside an application, and under narrow rights."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.daemon.running import until

SCRIPT = (
    "UPDATE customer SET city = 'Rome' WHERE code = 'C1'; UPDATE customer SET city = 'Rome' WHERE code = 'C2'"
)


@pytest.mark.parametrize("command", ["plan", "run"])
def test_a_trial_gives_way_to_an_application_that_it_would_deadlock_with(site, customers, admin_url, command):
    services = 'services = [{kind = "sql", file = "move.sql"}]\n'
    customers.request_type("[guards]\napproval = true", "key = []", services, move=SCRIPT)
    customers.drop("a.csv", [1])
    with ThreadPoolExecutor() as pool, closing(psycopg.connect(admin_url)) as application:
        application.execute("SET deadlock_timeout = 600; UPDATE customer SET credit = 5 WHERE code = 'C2'")
        trial = pool.submit(customers.plan if command == "plan" else site.run)
        until(lambda: site.sql("SELECT 1 FROM customer WHERE code = 'C1' AND NOT xmax = '0'"))
        time.sleep(0.05)
        application.execute("UPDATE customer SET credit = 5 WHERE code = 'C1'")
        application.commit()
        done = trial.result()
    assert ("HELD" in done.stdout, customers.count("credit = 5"), customers.count("city = 'Rome'")) == (
        True,
        2,
        0,
    )


def as_owner(admin_url, statements):
    with psycopg.connect(admin_url, autocommit=True) as owner:
        owner.execute(statements)


def test_a_plan_needs_rights_only_on_the_columns_that_are_written(site, customers, admin_url):
    as_owner(
        admin_url,
        """ALTER TABLE customer OWNER TO postgres;
           GRANT SELECT (code, city, credit), INSERT (code, city, credit), UPDATE (city, credit)
              ON customer TO tester;
           CREATE SCHEMA hidden; CREATE TABLE hidden.audit (code text);
           CREATE FUNCTION note() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS
               'BEGIN INSERT INTO hidden.audit VALUES (NEW.code); RETURN NEW; END';
           CREATE TRIGGER note AFTER INSERT ON customer FOR EACH ROW EXECUTE FUNCTION note()""",
    )
    customers.request_type("[guards]\nmax_changed_percent = 20")
    customers.drop("a.csv", [1, 2, 21], "Rome", more="C3,Rome,-1\nC4,Oslo,1\n")
    done = customers.plan()
    (preview,) = done.json["files"]
    ours, audit = preview["tables"]
    figures = [ours[name] for name in ("inserted", "changed", "deleted", "left", "rows_before", "columns")]
    assert (figures, audit["table"], preview["trips"]) == ([1, 2, 0, 1, 20, {"city": 2}], "hidden.audit", [])
    assert site.run().counts == (4, 1, 0, 0)
