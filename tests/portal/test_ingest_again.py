"""Posted records that come again: under an id, and after an undo."""

from tests.again.desk import Desk
from tests.portal import ledger
from tests.portal.test_ingest import send, statuses


def posting(ref, amount):
    return {"ref": ref, "account": "A", "amount": amount}


def test_an_id_is_applied_once_across_posts_and_files(site, portal):
    postings = Desk(site).adding('record_id = ["ref"]')
    postings.send("1,A,1")
    api = portal.api("uploader")
    records = [posting(1, "1.00"), posting(2, 2), posting(2, 2), posting(2, 9), posting(3, "x")]
    first = send(api, records, key="first")
    assert statuses(first) == ["SKIPPED", "PROCESSED", "SKIPPED", "ERROR", "ERROR"]
    assert statuses(send(api, [posting(2, 2), posting(1, 5)])) == ["SKIPPED", "ERROR"]
    assert (postings.send("2,A,2 3,A,3").counts, postings.total) == ((1, 0, 1, 0), 6)
    replaced = send(api, records, key="first").json()["results"][-1]
    assert "file 4 has taken its place" in replaced["error_message"]


def test_a_post_that_was_undone_in_part_answers_each_records_own_fate(site, portal):
    ledger.set_up(site)
    site.sql("INSERT INTO balance VALUES ('a', 100), ('b', 100)")
    site.configure(rest='[entities.account]\nsections.Balance = { table = "balance", code = "account" }')
    assert site.ftran("db", "migrate").exit == 0
    api, credits = portal.api("operator"), [{"account": name, "amount": 10} for name in "ab"]
    assert statuses(send(api, credits, ["a", "b"])) == ["PROCESSED"] * 2
    site.sql("UPDATE balance SET amount = amount + 1 WHERE account = 'b'")
    agreed = {"fingerprint": api.get("/api/files/1/undo").json()["fingerprint"], "skip_conflicts": True}
    assert api.post("/api/files/1/undo", json=agreed).is_success
    site.ftran("process", "--request-type", "T")  # It waits for the undo's turn to end.

    undone, left = send(api, credits, ["a", "b"]).json()["results"]
    assert (undone["status"], "under a new key" in undone["error_message"]) == ("ERROR", True)
    assert left == {"status": "PROCESSED", "file_id": 1, "record_no": 2}
    assert ledger.balances(site) == {"a": "100.00", "b": "111.00"}


def test_a_value_under_a_heading_or_a_misspelt_name_refuses_the_post(site, portal):
    site.sql("CREATE TABLE place (code text PRIMARY KEY, city text, zip text)")
    fields = '[{ name = "code" }, { name = "city" }, { name = "zip", source = "Postal Code (full)" }]'
    site.request_type(f'fields = {fields}\nservices = [{{ kind = "upsert", table = "place" }}]')
    client, sound = portal.api("uploader"), {"code": "A", "City": "Oslo", "note": "x"}
    for key, name in (("citty", "city"), ("Postal Code (full)", "zip"), ("postal_code", "zip")):
        refused = client.post("/api/ingest/T", json={"records": [sound, {"code": "B", key: "1"}]})
        assert refused.status_code == 422
        assert f"Record 2 lacks the field {name}" in refused.text and key in refused.text
    twice = client.post("/api/ingest/T", json={"records": [sound | {"city": "Rome"}]})
    assert "Record 1 has two values for city" in twice.text
    assert site.sql("SELECT count(*) FROM ftran.file_request") == [(0,)]
    others = [{"code": "B", "citty": "1", "city": None}, {"code": "C", "citty": None}]
    assert client.post("/api/ingest/T", json={"records": [sound, *others]}).text.count("PROCESSED") == 3
