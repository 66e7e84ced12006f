"""Previews, held files, undo and blame, through the API and the pages."""

import time

import pytest

from ftran.features.dry_run import plan

TYPE = """
key = ["code"]
fields = [{{ name = "code" }}, {{ name = "city" }}, {{ name = "age", type = "integer" }},
          {{ name = "pay", sensitive = true }}]
{more}
[[services]]
kind = "upsert"
table = "person"
"""
APPROVAL = "guards = { approval = true }"
ENTITY = '[entities.person]\nsections.Details = { table = "person", code = "code" }\n'
CSV = (
    b"code,city,age,pay\nP1,Bern,30,secret-new\nP2,Riga,41,secret-new\nP3,Graz,52,secret-new\nP4,Lyon,old,x\n"
)
FILE = {"file": ("people.csv", CSV)}
BEFORE = [("P1", "Oslo"), ("P2", "Rome")]
AFTER = [("P1", "Bern"), ("P2", "Riga"), ("P3", "Graz")]


def set_up(site, more=APPROVAL):
    site.sql("CREATE TABLE person (code text PRIMARY KEY, city text, age int, pay text)")
    site.sql("INSERT INTO person VALUES ('P1', 'Oslo', 30, 'secret-old'), ('P2', 'Rome', 40, 'secret-old')")
    site.configure(rest=ENTITY)
    site.request_type(TYPE.format(more=more))
    assert site.ftran("db", "migrate").exit == 0


def cities(site):
    return site.sql("SELECT code, city FROM person ORDER BY 1")


def until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hold_of(client):
    return client.get("/api/files/1/preview").json()["hold"]


def held(portal):
    api = portal.api("operator")
    assert api.post("/api/request-types/T/files", files=FILE).status_code == 202
    until(lambda: hold_of(api))
    return api


def listed(client, state):
    return [job["file_id"] for job in client.get("/api/files", params={"state": state}).json()["jobs"]]


@pytest.fixture
def second(portal):
    portal.add_user("second", "operator")
    return "second"


def test_a_preview_keeps_nothing_and_shows_only_what_its_user_may_see(site, portal):
    set_up(site)
    portal.add_user("limited", "uploader", ["T"])
    portal.add_user("given", "uploader", ["T"], ["person"])
    for name, sees_rows in (("uploader", True), ("limited", False), ("given", True)):
        answer = portal.api(name).post("/api/request-types/T/preview", files=FILE)
        page = portal.client(name).post("/upload/preview", data={"request_type": "T"}, files=FILE)
        (table,) = answer.json()["tables"]
        assert (answer.json()["status"], table["inserted"], table["changed"]) == ("HELD", 1, 2)
        for text in (answer.text, page.text):
            assert ("Oslo" in text, "secret-" in text) == (sees_rows, False)
    assert (cities(site), site.sql("SELECT file_id FROM ftran.file_request")) == (BEFORE, [])


def test_a_preview_makes_no_copy_that_a_kill_would_leave(site, portal, monkeypatch):
    set_up(site)
    copies, preview_of = [], plan.preview_of

    def looking(*arguments):
        copies.append(list(site.home.rglob("people.csv")))
        return preview_of(*arguments)

    monkeypatch.setattr(plan, "preview_of", looking)
    assert portal.api("uploader").post("/api/request-types/T/preview", files=FILE).status_code == 200
    assert copies == [[]]


def test_an_approval_is_by_a_second_person_and_for_the_figures_shown(site, portal, second):
    set_up(site)
    sender, other = held(portal), portal.api(second)
    assert listed(sender, "HELD") == [1]
    assert sender.post("/api/files/1/approve", json={"hold_id": 1}).status_code == 403
    site.sql("UPDATE person SET age = 41 WHERE code = 'P2'")
    assert other.post("/api/files/1/approve", json={"hold_id": 1}).status_code == 202
    until(lambda: hold_of(other)["hold_id"] == 2)
    stale = portal.client(second).post("/files/1/approve", data={"hold_id": 1})
    assert (stale.status_code, "held again" in stale.text, cities(site)) == (409, True, BEFORE)
    assert other.post("/api/files/1/approve", json={"hold_id": 2}).status_code == 202
    portal.wait_for_uploads()
    assert cities(site) == AFTER
    assert site.sql(
        "SELECT actor, facts ->> 'hold_id', http_status FROM ftran.action_log"
        " WHERE action = 'approve_file' ORDER BY action_id LIMIT 3"
    ) == [("operator", "1", 403), (second, "1", 202), (second, "1", 409)]


@pytest.mark.parametrize("upload_only", [False, True])
def test_a_dropped_file_that_was_approved_is_applied_after_a_restart(site, portal, upload_only):
    set_up(site, APPROVAL + "\nprocess = false" * upload_only)
    site.drop("people.csv", CSV.decode())
    site.run()
    if upload_only:
        site.ftran("process", "--request-type", "T")
    portal.runs_uploads = False
    assert portal.api("operator").post("/api/files/1/approve", json={"hold_id": 1}).status_code == 202
    portal.stop()
    assert cities(site) == BEFORE
    portal.runs_uploads = True
    assert portal.url
    until(lambda: cities(site) == AFTER)
    portal.wait_for_uploads()


def test_a_declined_file_applies_nothing_and_is_shown_as_declined(site, portal):
    set_up(site)
    api, browser = held(portal), portal.client("operator")
    assert "Needs attention" in browser.get("/").text
    assert "Decline the file" in browser.get("/files/1/decline?hold_id=1").text
    assert browser.post("/files/1/decline", data={"hold_id": 1}).status_code == 303
    portal.wait_for_uploads()
    assert (listed(api, "DECLINED"), listed(api, "HELD"), cities(site)) == ([1], [], BEFORE)
    assert "declined by operator" in browser.get("/files/1").text


def test_an_undo_does_only_the_plan_that_was_shown_and_blame_names_it(site, portal):
    set_up(site, "")
    api, browser = portal.api("operator"), portal.client("operator")
    api.post("/api/request-types/T/files", files=FILE)
    portal.wait_for_uploads()
    stale = api.get("/api/files/1/undo").json()["fingerprint"]
    site.sql("UPDATE person SET city = 'Kiel', pay = 'secret-later' WHERE code = 'P2'")
    plan = api.get("/api/files/1/undo").json()
    assert {one["column"]: one["now"] for one in plan["conflicts"]} == {"city": "Kiel", "pay": "\u2022" * 6}
    assert "secret-" not in str(plan) + browser.get("/files/1/undo").text
    assert plan["examples"][0] == {
        "table": "person",
        "action": "update",
        "key": {"code": "P1"},
        "values": [
            {"column": "city", "before": "Bern", "after": "Oslo"},
            {"column": "pay", "before": "\u2022" * 6, "after": "\u2022" * 6},
        ],
    }
    for fingerprint, skip in ((stale, True), (plan["fingerprint"], False)):
        body = {"fingerprint": fingerprint, "skip_conflicts": skip}
        assert api.post("/api/files/1/undo", json=body).json()["code"] == "UNDO_CONFLICT"
    assert api.post("/api/files/1/undo", json=body | {"skip_conflicts": True}).is_success
    until(lambda: listed(api, "UNDONE") == [1])
    assert (cities(site), listed(api, "COMPLETE")) == ([("P1", "Oslo"), ("P2", "Kiel")], [])
    assert "Partly undone" in browser.get("/audit?status=Undone").text
    assert "people.csv" in browser.get("/files?status=UNDONE").text
    assert browser.get("/files/1/undo").status_code == 409
    portal.add_user("given", "viewer", ["OTHER"], ["person"])
    for name, file_id in (("viewer", 1), ("given", None)):
        blamed = portal.api(name).get("/api/entities/person/blame?code=P1")
        city = next(one for one in blamed.json() if one["attribute"] == "city")
        assert (city["value"], city["actor"], city["undoes_file_id"]) == ("Oslo", "operator", file_id)
        assert "secret-" not in blamed.text
