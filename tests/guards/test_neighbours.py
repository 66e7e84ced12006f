"""HELD, as the other ways in and out of the engine meet it."""

import pytest

from tests.bbu.steward import Steward
from tests.daemon.running import alerts, await_looks, feed, files, running, until
from tests.outbox.test_publishing import subscriber, taken
from tests.workers.test_pools import POOL, Pool

ONE_CHANGE = "[guards]\nmax_changed = 1"
SNAPSHOT = '[snapshot]\ntable = "customer"'


def test_a_held_file_raises_one_alert_and_the_daemon_waits_for_the_decision(customers, site, webhook):
    site.configure(rest=f'{webhook.toml(site.home)}\n[daemon]\nlisten = "127.0.0.1:0"\n{feed()}')
    customers.request_type(ONE_CHANGE)
    customers.drop("a.csv", [1, 2], "Bern")
    customers.drop("b.csv", [3], "Bern")
    assert [site.ftran("run", "--feed", "acme").exit for _ in range(2)] == [3, 3]

    with running(site):
        await_looks(site)
        assert site.sql("SELECT count(*) FROM ftran.batch_run") == [(2,)]
        assert site.ftran("status", "--json").json["feeds"][0]["state"] == "held"
        site.ftran("approve", 1)
        customers.drop("c.csv", [4], "Bern")
        until(lambda: list(files(site).values()) == ["COMPLETE"] * 3)

    assert alerts(site) == ["file_held"]


def test_held_files_can_be_listed(customers, site):
    customers.request_type(ONE_CHANGE)
    customers.drop("a.csv", [1, 2], "Bern")
    site.run()

    assert "a.csv" in site.ftran("files", "--status", "HELD").stdout


def test_a_post_is_no_snapshot_and_one_that_is_held_is_answered_as_waiting(customers, portal):
    customers.request_type(f"{ONE_CHANGE}\n{SNAPSHOT}")
    api = portal.api("uploader")

    def post(*codes):
        body = {"records": [{"code": code, "city": "Bern"} for code in codes]}
        return [result["status"] for result in api.post("/api/ingest/T", json=body).json()["results"]]

    assert [post("C1"), post("C2", "C3"), post("C4")] == [["PROCESSED"], ["PENDING"] * 2, ["PENDING"]]
    assert (customers.count(), customers.count("city = 'Bern'")) == (20, 1)


@pytest.fixture
def pool(site, tmp_path):
    pool = Pool(site, tmp_path / "pool")
    yield pool
    pool.close()


def test_a_pool_gets_a_snapshot_only_once_it_is_approved(customers, site, pool):
    customers.request_type(SNAPSHOT, "atomic = true")
    customers.drop("a.csv", range(1, 11), "Bern")
    pool.start()

    assert (site.run(*POOL).exit, customers.count("city = 'Oslo'")) == (3, 20)
    assert site.ftran("approve", 1, *POOL).exit == 0
    assert (customers.count(), customers.count("city = 'Bern'")) == (10, 10)


def test_what_a_snapshot_deletes_is_published_and_can_be_undone(customers, site, webhook):
    customers.track(webhook.toml(site.home) + subscriber(webhook, entity="customer"))
    customers.request_type(SNAPSHOT)
    customers.drop("a.csv", range(1, 20))
    site.run()

    assert [(event["action"], event["key"]) for event in taken(webhook)] == [("delete", {"code": "C20"})]
    assert (site.ftran("undo", 1, "--yes").exit, customers.count()) == (0, 20)


def test_a_script_that_truncates_trips_a_guard_on_deletes(customers, site):
    reload = "TRUNCATE customer; INSERT INTO customer (code) SELECT code FROM records"
    services = 'services = [{kind = "sql", file = "reload.sql"}]'
    customers.request_type("[guards]\nmax_deleted = 5", "key = []", services, reload=reload)
    customers.drop("a.csv", [1])

    assert ("would be truncated" in site.run().stderr, customers.count()) == (True, 20)


def test_a_bbu_template_has_figures_and_is_uploaded_while_it_is_held(site, act_as):
    bbu, code = Steward(site), "BLK_UPDATE_FACILITY"
    toml = site.home / "request_types" / f"{code}.toml"
    toml.write_text(f"guards.approval = true\n{toml.read_text()}")
    heads = ",".join(field["source"] for field in bbu.fields(code))
    cells = {"sequence_number": "1", "facility_code": "NEW01", "name": "New Depot"} | {
        "country_code": "NL",
        "status": "A",
    }
    path = site.drop("new.csv", f"{heads}\n{','.join(cells.get(f['name'], '') for f in bbu.fields(code))}\n")
    act_as("maker")

    assert site.ftran("upload", path, "--request-type", code).exit == 3
    assert site.sql("SELECT status, left(status_details, 4) FROM mdm.bbu_history") == [("UPLOADED", "HELD")]
    tables = site.ftran("preview", 1, "--json").json["preview"]["tables"]
    assert {table["table"]: table["inserted"] for table in tables}["mdm.facility"] == 1
    act_as("checker")
    assert site.ftran("approve", 1, "--json").counts == (1, 0, 0, 0)
    assert site.sql("SELECT status FROM mdm.bbu_history") == [("COMPLETED",)]
