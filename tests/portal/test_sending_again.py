"""Holds, corrections and forced retries, through the API and the pages."""

import time

from ftran.features.corrections import correct
from ftran.portal.operations import background_tasks
from tests.again.desk import Desk, hundred
from tests.again.test_order import SEQUENCED, send
from tests.portal.test_guards import until


def correction(client, desk, file_id, rows, *, api=True, **fields):
    sent = {"file": ("fixed.csv", desk.text(rows).encode())}
    return client.post(f"{'/api' * api}/files/{file_id}/correct", files=sent, data=fields)


def job(client, file_id):
    return client.get(f"/api/files/{file_id}").json()["job"]


def test_an_overlap_is_approved_only_with_a_choice_and_that_outlives_the_portal(site, portal):
    postings = Desk(site).adding()
    postings.send(hundred(1, 20))
    portal.runs_uploads = False
    api = portal.api("operator")
    sent = {"file": ("again.csv", postings.text(hundred(1, 21)).encode())}
    preview = api.post("/api/request-types/T/preview", files=sent).json()
    figures = {"records": 20, "file_ids": [1], "is_estimate": False}
    assert (preview["status"], preview["error_code"], preview["overlap"]) == ("HELD", "OVERLAP", figures)

    file_id = postings.send(hundred(1, 21)).file["file_id"]
    review = api.get(f"/api/files/{file_id}/preview").json()
    hold = review["hold"]
    assert (hold["reason"], hold["preview"]["overlap"]) == ("OVERLAP", figures)
    assert review["choices"] == ["new", "all"]

    def approve(**more):
        return api.post(f"/api/files/{file_id}/approve", json={"hold_id": hold["hold_id"], **more})

    asked = approve().json()
    assert (asked["code"], asked["asks"], "--" in asked["hint"]) == ("NEEDS_CHOICE", "overlap", False)
    page = portal.client("operator").post(f"/files/{file_id}/approve", data={"hold_id": hold["hold_id"]})
    assert "Which records should be applied?" in page.text
    assert "--new" not in page.text
    assert [approve(choice=one).status_code for one in ("restart_sequence", "some", "new")] == [409, 422, 202]
    assert (job(api, file_id)["state"], job(api, file_id)["file_state"]) == ("READY", "APPROVED")
    for query in ("state=READY", "file_state=APPROVED"):
        assert [one["file_id"] for one in api.get(f"/api/files?{query}").json()["jobs"]] == [file_id]

    portal.stop()
    site.sql("TRUNCATE ftran.action_log")
    portal.runs_uploads = True
    assert portal.url
    portal.wait_for_uploads()
    assert (postings.of_file(file_id, "state, processed, skipped"), postings.total) == (
        ("COMPLETE", 1, 20),
        220.5,
    )


def test_a_late_file_names_the_one_before_it_and_may_restart_the_sequence(site, portal):
    customers = Desk(site).setting(SEQUENCED)
    customers.feed()
    send(customers, 9, "D1,Oslo,NO")
    send(customers, 1, "D1,Bern,NO")
    api = portal.api("operator")
    hold = api.get("/api/files/2/preview").json()["hold"]
    assert (hold["reason"], hold["preview"]["overtaken_by"]) == ("LATE_FILE", 1)
    page = portal.client("operator").get("/files/2").text
    assert 'href="/files/1"' in page
    assert 'value="restart_sequence"' in page
    api.post("/api/files/2/approve", json={"hold_id": hold["hold_id"], "choice": "restart_sequence"})
    portal.wait_for_uploads()
    assert customers.cities == {"D1": "Bern"}
    assert (send(customers, 2, "D1,Rome,NO").exit, customers.cities) == (0, {"D1": "Rome"})


def test_a_correction_is_asked_about_refused_or_applied_and_says_which(site, portal, monkeypatch):
    postings = Desk(site).adding()
    postings.send("1,A,100 2,A,5 3,A,x 4,A,y")
    api = portal.api("operator")
    changed = "1,A,110 2,A,5 3,A,3 4,A,4"
    assert correction(api, postings, 1, changed).json()["asks"] == "kind"
    assert correction(api, postings, 1, "4,A,4").json()["asks"] == "records"
    refused = correction(api, postings, 1, changed, kind="whole")
    assert (refused.status_code, refused.json()["code"], postings.total) == (422, "CANNOT_CORRECT", 105)

    done = correction(api, postings, 1, "4,A,4", kind="rejects", records=[4]).json()
    assert (done["is_done"], job(api, done["file_id"])["kind"], postings.total) == (True, "rejects", 109)
    report = api.get("/api/files/1/records/4").json()
    assert (report["record"]["corrected_by"], report["corrected_by_record"]) == (done["file_id"], 1)
    browser = portal.client("operator")
    assert "1 failed record still to be fixed" in browser.get(f"/files/{done['file_id']}").text
    for path in ("/files/1", "/files?q=F1.csv", "/audit?q=F1.csv"):
        assert 'badge warn">Completed with errors' in browser.get(path).text
    assert correction(browser, postings, 1, "3,A,3", api=False, replaces="third").status_code == 422

    # However long the checks take, a refusal is not told as work that goes on.
    accept = correct._accept
    monkeypatch.setattr(correct, "_accept", lambda *given: (time.sleep(0.7), accept(*given))[1])
    monkeypatch.setattr(background_tasks, "WAIT_SECONDS", 0.6)
    slow = correction(browser, postings, 1, changed, api=False, kind="whole")
    assert (slow.status_code, "The correction was refused." in slow.text) == (422, True)


def test_a_held_or_queued_correction_is_no_failure(site, portal):
    postings = Desk(site).adding()
    postings.send([*hundred(1, 20), "X,A,x", "Y,A,y"])
    postings.send("X,A,1 Y,A,2")
    postings.send("1,A,1 2,A,x")
    api, browser = portal.api("operator"), portal.client("operator")
    held = correction(api, postings, 1, "X,A,1 Y,A,2")
    assert (held.status_code, held.json()["waits"], held.json()["file_id"]) == (202, "held", 4)
    other = correction(api, postings, 1, "X,A,7 Y,A,8")
    assert (other.status_code, site.sql("SELECT max(file_id) FROM ftran.file_request")) == (409, [(4,)])

    queued = correction(api, postings, 3, "2,A,2")
    assert (queued.status_code, queued.json()["waits"], queued.json()["file_id"]) == (202, "queued", 5)
    again = correction(browser, postings, 3, "2,A,2", api=False)
    assert again.headers["location"] == "/files/5?done=queued"
    page = browser.get(again.headers["location"]).text
    assert ("The correction is queued." in page, "notice bad" in page) == (True, False)


def test_an_uploaded_correction_needs_the_signature_of_its_type(site, portal, keyring, sender_keyring):
    postings = Desk(site).adding()
    postings.send("1,A,1 2,A,x")
    signer = sender_keyring.fingerprint
    site.configure(f'encryption = true\ngnupg_home = "{keyring.folder}"\nsigned_by = ["{signer}"]')
    api, plain = portal.api("operator"), postings.text("2,A,2").encode()
    for sent in (("a.csv", plain), ("a.csv.gpg", keyring.encrypt(plain))):
        refused = api.post("/api/files/1/correct", files={"file": sent})
        assert (refused.json()["code"], postings.total) == ("DECRYPTION_FAILED", 1)
    signed = sender_keyring.encrypt(plain, to=keyring.fingerprint, sign=True)
    assert api.post("/api/files/1/correct", files={"file": ("a.csv.gpg", signed)}).is_success
    until(lambda: postings.total == 3)


def test_a_stored_request_type_with_an_outdated_key_fails_no_page(site, portal):
    Desk(site).adding().send("1,A,1 2,A,x")
    site.sql("""
        INSERT INTO ftran.request_type_version (hash, request_type, toml, files)
        SELECT 'older', request_type, E'outdated = "sensitive"\n' || toml, files
          FROM ftran.request_type_version;
        UPDATE ftran.file_request SET version = 'older', services_version = 'older'""")
    browser = portal.client("operator")
    of_file = ("", "/records", "/records/2", "/correct", "/errors", "/error-list")
    for path in ("/api/files", "/api/files/1", "/", "/audit", *(f"/files/1{end}" for end in of_file)):
        assert browser.get(path).status_code == 200, path
    assert site.ftran("rejects", 1, "-o", site.home / "rejects.csv").exit == 0


def test_a_sender_is_told_a_next_step_without_commands(site, portal):
    postings = Desk(site).adding()
    postings.send("1,A,1")
    postings.send("1,A,1")
    viewer, operator = (portal.client(name).get("/files/2").text for name in ("viewer", "operator"))
    assert "If this is no repeat, ask an operator" in viewer
    assert ("duplicate_file_by" in viewer, "duplicate_file_by" in operator) == (False, True)


def test_a_record_that_a_person_gave_up_is_applied_only_with_the_tick(site, portal):
    postings = Desk(site).adding('record_id = ["ref"]')
    postings.send("1,A,x")
    browser = portal.client("operator")
    browser.post("/files/1/mark", data={"before": "ERROR", "after": "IGNORE"})
    until(lambda: site.statuses(1) == ["IGNORE"])
    postings.send("1,A,5")
    retry = {"before": "ERROR", "after": "RETRY"}
    for page in (browser.get("/files/2/records/1"), browser.get("/files/2/mark", params=retry)):
        assert "even where a person has ignored the same record" in page.text
    assert (postings.retry(2).counts, postings.total) == ((0, 1, 0, 0), 0)
    browser.post("/files/2/mark", data=retry | {"force": "true"})
    until(lambda: postings.total == 5)


def test_a_correction_that_stops_is_shown_as_kept(site, portal):
    postings = Desk(site).adding()
    postings.send("1,A,1 2,A,2 3,A,x")
    postings.adding("max_errors = 0")
    browser = portal.client("operator")
    asked = correction(browser, postings, 1, "1,A,1 3,A,y", api=False).text
    assert ("Is it the fixed rejects, or the whole file?" in asked, "--whole" in asked) == (True, False)
    stopped = correction(browser, postings, 1, "3,A,y", api=False, kind="rejects")
    assert "The correction is kept" in browser.get(stopped.headers["location"]).text
    file_id = site.sql("SELECT file_id FROM ftran.file_request WHERE state = 'STOPPED'")[0][0]
    assert browser.get(f"/files/{file_id}/correct").status_code == 200
