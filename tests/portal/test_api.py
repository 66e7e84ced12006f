from concurrent.futures import ThreadPoolExecutor

import pytest

from ftran.store import locks
from tests.portal import ledger
from tests.portal.test_routes import ENTITY


@pytest.fixture(autouse=True)
def _ledger(site):
    ledger.set_up(site)


def upload(client, *rows, name="a.csv", code="T", **form):
    return client.post(
        f"/api/request-types/{code}/files", files={"file": (name, ledger.csv(*rows))}, data=form
    )


def test_a_file_is_uploaded_looked_at_and_corrected_and_each_step_names_its_user(site, portal):
    uploader, operator = portal.api("uploader"), portal.client("operator")
    taken = upload(uploader, "a,1", "b,?", "c,?", name="ü<b>.csv", ticket="CHG1")
    portal.wait_for_uploads()
    job = uploader.get(taken.headers["Location"]).json()["job"]
    assert (job["state"], job["actor"], job["ticket"], job["failed"]) == ("COMPLETE", "uploader", "CHG1", 2)
    original = uploader.get("/api/files/1/original")
    assert original.content == ledger.csv("a,1", "b,?", "c,?")
    assert original.headers["Content-Disposition"].endswith("''%C3%BC%3Cb%3E.csv")
    (cause,) = uploader.get("/api/files/1/causes").json()["causes"]
    found = uploader.get("/api/files/1/records", params={"cause_id": cause["cause_id"]}).json()["records"]
    assert [record["values"]["account"] for record in found] == ["b", "c"]
    marking = {"from": "ERROR", "to": "IGNORE"}
    assert operator.post("/api/files/1/mark", json=marking | {"record": [3]}).status_code == 422
    assert operator.post("/api/files/1/mark", json=marking | {"records": [3]}).json()["changed"] == 1
    assert operator.post(
        "/api/files/1/correct", files={"file": ("b.csv", ledger.csv("a,1", "b,2"))}
    ).is_success
    portal.wait_for_uploads()
    assert ledger.balances(site) == {"a": "1.00", "b": "2.00"}
    assert site.sql(
        "SELECT actor, action, facts ->> 'file_id', http_status, token_id IS NOT NULL"
        " FROM ftran.action_log WHERE address IS NOT NULL ORDER BY action_id LIMIT 4"
    ) == [
        ("uploader", "upload_file", "1", 202, True),
        ("uploader", "download_original", "1", 200, True),
        ("operator", "mark_records", "1", 422, False),
        ("operator", "mark_records", "1", 200, False),
    ]


def test_a_refused_upload_is_no_success(portal):
    api = portal.api("uploader")
    refused = api.post("/api/request-types/T/files", files={"file": ("a.csv", b"x,y\n1,2\n")})
    assert (refused.status_code, refused.json()["job"]["error_code"]) == (422, "UNREADABLE")
    assert upload(api, name="a.exe").json()["code"] == "WRONG_EXTENSION"


def test_twenty_uploads_at_once_are_all_accounted_for(site, portal):
    clients = [portal.client("uploader") for _ in range(20)]

    def send(number):
        return upload(clients[number], f"sum,{2**number}", f"own {number},1", "bad,?", name=f"{number}.csv")

    with ThreadPoolExecutor(20) as pool:
        assert len({response.json()["job"]["file_id"] for response in pool.map(send, range(20))}) == 20
    portal.wait_for_uploads()
    assert ledger.balances(site) == {"sum": f"{2**20 - 1}.00"} | {f"own {n}": "1.00" for n in range(20)}
    assert site.sql("SELECT status, processed, failed FROM ftran.file_request") == [("COMPLETE", 2, 1)] * 20


def test_a_type_that_is_held_up_holds_up_no_other(site, portal):
    ledger.set_up(site, code="OTHER")
    api = portal.api("uploader")
    with locks.exclusive(site.db, "T"):
        upload(api, "a,1")
        upload(api, "b,1", code="OTHER")
        while api.get("/api/files/2").json()["job"]["status"] == "PENDING":
            pass
        assert ledger.balances(site) == {"b": "1.00"}
    portal.wait_for_uploads()
    assert ledger.balances(site) == {"a": "1.00", "b": "1.00"}


def test_a_limited_user_sees_history_only_where_given_and_no_other_types_file(site, portal):
    site.configure(rest=ENTITY)
    site.ftran("db", "migrate")
    portal.add_user("limited", "viewer", ["T"])
    portal.add_user("given", "viewer", ["OTHER"], ["account"])
    upload(portal.api("uploader"), "a,1")
    portal.wait_for_uploads()
    path = "/api/entities/account/history?code=a"
    assert portal.api("limited").get(path).status_code == 404
    for name, file_id in (("viewer", 1), ("given", None)):
        (event,) = portal.api(name).get(path).json()["AccountEntityHistory"]
        assert (event["Balance"]["amount"]["after"], event["file_id"]) == ("1.00", file_id)


def test_a_fault_of_the_server_is_detailed_only_to_operators(site, portal):
    site.request_type("nonsense = 1")
    for name, is_told in (("operator", True), ("viewer", False)):
        refusal = portal.api(name).get("/api/request-types/T/template")
        assert (refusal.status_code, "nonsense" in refusal.text) == (500, is_told)


def test_it_goes_on_after_its_connections_are_cut(site, portal):
    api = portal.api("uploader")
    assert api.get("/api/files").status_code == 200
    site.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    assert upload(api, "a,1").status_code == 202
    portal.wait_for_uploads()
    assert ledger.balances(site) == {"a": "1.00"}
