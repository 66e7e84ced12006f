"""Each state says what is so, and has its way out on the page. The ledger shows a record applied twice."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran import advice
from ftran.config.settings import Expectation, Feed
from ftran.features.feeds.status import last_window, next_window
from ftran.portal.operations import background_tasks
from ftran.portal.pages import operator_steps
from ftran.store import error_groups, files
from tests.portal import ledger
from tests.portal import test_guards as people
from tests.portal.test_pages import eventually, links, said
from tests.recovery.backups import dump, restore
from tests.zips import test_members as zips

FEED = '[feeds.{}]\nrequest_type = "T"\npath = "@SHARED_DIR/{}"\n'
COMMAND = re.compile(r"`ftran |\s--[a-z]")


class Desk:
    """An operator, who is never shown a command."""

    def __init__(self, portal):
        self.portal, self.site = portal, portal.site
        self.client = portal.client("operator")
        self.client.follow_redirects = True

    def read(self, path):
        return self._told(self.client.get(path))

    def do(self, path, files=None, **form):
        return self._told(self.client.post(path, data=form, files=files))

    def offers(self, file_id):
        return self.client.get(f"/api/files/{file_id}/standing").json()["offers"]

    def attention(self):
        found = self.client.get("/api/attention").json()
        return {group["trouble"]: [job["file_id"] for job in group["jobs"]] for group in found}

    def _told(self, response):
        assert response.status_code < 500 and not COMMAND.search(said(response)), said(response)
        return said(response)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(background_tasks, "WAIT_SECONDS", 30)


def test_refused_files_stay_on_the_overview_until_they_are_replaced_taken_again_or_dismissed(site, portal):
    site.configure(rest=FEED.format("bank", "in"))
    ledger.set_up(site)
    desk = Desk(portal)
    for name, content in {"a": b"Wrong\n1\n", "b": b"Account No,Sum\nb,2\n", "c": b"No\n3\n"}.items():
        site.drop(f"{name}.csv", content)
    for number in range(9):
        site.drop(f"good{number}.csv", ledger.csv(f"g{number},1"))
    site.drop("same.csv", ledger.csv("g0,1"))
    site.drop("stray.pdf", "?")
    front = desk.do("/feeds/run", feed="bank")
    assert "Everything is running" not in front and "stray.pdf" in front
    assert re.search("Needs attention Refused same.csv It has the same records .* c.csv .* a.csv", front)
    assert desk.attention() == {"refused": [13, 3, 2, 1]}
    assert "DUPLICATE_FILE" not in desk.read("/files") + desk.read("/files/13")

    site.drop("a.csv", ledger.csv("a,1"))
    desk.do("/feeds/run", feed="bank")
    path = site.home / "request_types" / "T.toml"
    path.write_text(path.read_text().replace('"Amount"', '["Amount", "Sum"]'))
    assert "b.csv Completed" in desk.do("/files/2/take-again")
    assert "same.csv Failed" in desk.do("/files/13/take-again")
    assert "same.csv Completed" in desk.do("/files/16/take-again", allow_duplicate="true")
    for file_id in (13, 16):
        assert "has been taken since" in desk.do(f"/files/{file_id}/take-again", allow_duplicate="true")
    assert {"a": "1.00", "b": "2.00", "g0": "2.00"}.items() <= ledger.balances(site).items()
    assert desk.attention() == {"refused": [3]} and "c.csv" in desk.read("/attention")
    (site.shared / "in" / "stray.pdf").unlink()
    desk.do("/feeds/run", feed="bank")
    assert "Everything is running" in desk.do("/files/3/dismiss", and_older="true")
    assert "Dismissed by operator" in desk.read("/files/3")


def test_a_feed_says_that_it_waits_is_late_or_failed_and_a_held_file_is_listed_once(site, portal):
    late = FEED.format("late", "none").replace('"T"', '"U"') + 'expect = { by = "06:00" }\n'
    site.configure(rest=FEED.format("first", "in") + FEED.format("second", "other") + late)
    ledger.set_up(site, "guards = { approval = true }")
    ledger.set_up(site, code="U")
    site.drop("held.csv", ledger.csv("a,1"))
    site.ftran("run", "--feed", "first")
    desk = Desk(portal)
    front = desk.do("/feeds/run", feed="late")
    assert front.partition("Recent files")[0].count("held.csv") == 1 and "On track" not in front
    assert re.search("Feed second It waits for job 1 .* Waiting", front)
    assert re.search("Feed late Its last run failed. .* No file had been taken by", front)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.datetimes(datetime(2026, 1, 1), datetime(2028, 1, 1)), st.sampled_from(["00:00", "02:30", "23:59"]))
def test_the_last_deadline_is_the_one_before_the_next(moment, by):
    expect, now = Expectation(by=by, days=("mon", "sun")), moment.replace(tzinfo=UTC)
    feed = Feed(request_type="T", path="in", expect=expect, timezone="Europe/Berlin")
    last = last_window(feed, expect, now)
    assert last.deadline <= now and next_window(feed, expect, last.deadline) == next_window(feed, expect, now)


def test_a_file_goes_on_after_a_kill_a_fault_and_an_edit_and_the_next_follows(site, portal):
    ledger.set_up(site)
    site.sql("ALTER TABLE balance RENAME TO gone")
    site.drop("a.csv", ledger.csv("a,1"))
    assert site.run().json["error_code"] == "SETUP_FAULT"
    site.sql("ALTER TABLE gone RENAME TO balance")
    desk = Desk(portal)
    assert desk.offers(1) == ["continue", "cancel", "correct"]
    # As a kill leaves it.
    site.sql("UPDATE ftran.file_request SET state = 'RUNNING', error_code = NULL, error_message = NULL")
    assert "a.csv Interrupted" in desk.read("/files/1") and desk.attention() == {"stopped": [1]}
    site.request_type(ledger.TYPE.format(top=""), add=ledger.ADD + " -- edited")
    assert "under the new services of T" in desk.do("/files/1/continue") and ledger.balances(site) == {}
    assert "a.csv Completed" in desk.do("/files/1/continue", accept_config="true")
    assert "none of its records waits" in desk.do("/files/1/continue")
    assert ledger.balances(site) == {"a": "1.00"} and not (site.shared / "in" / "a.csv").exists()
    assert "undo" not in desk.offers(1) and "which is not tracked" in desk.read("/files/1")


def test_a_zip_is_taken_again_continued_from_its_member_and_recovered(site, portal):
    zips.set_up(site, of_payments="max_errors = 0")
    site.request_type(zips.MEMBERS.replace("%payments", "other"))
    zips.send(site, "a.zip", zips.day("A,1\nX,2"))
    before = dump(site)
    site.request_type(zips.MEMBERS)
    desk = Desk(portal)
    assert "It waits for a file that has stopped" in desk.do("/files/1/take-again")
    assert desk.attention() == {"stopped": [4]} and "continue" in desk.offers(4)
    desk.do("/files/4/continue", max_errors=1)
    assert (zips.states(site), site.sql(zips.STATE)) == ("FAILED COMPLETE COMPLETE COMPLETE", [(2, 1)])
    portal.stop()
    restore(site, before)
    assert "No file can be applied at present" in said(portal.client("operator").get("/"))
    portal.stop()
    assert site.ftran("recover", "--yes").exit == 0 and site.sql(zips.STATE) == [(2, 1)]


def test_a_scripts_words_tell_causes_apart_and_ignored_records_are_retried_by_cause(site, portal):
    site.sql("CREATE TABLE bar (account text, why text)")
    site.sql("INSERT INTO bar VALUES ('A1', 'closed'), ('A2', 'unknown'), ('A3', 'closed')")
    script = "SELECT record_no, account || ' is ' || why FROM records JOIN bar USING (account)"
    ledger.set_up(site)
    site.request_type(ledger.TYPE.format(top="").replace("add.sql", "bar.sql"), bar=script)
    site.drop("a.csv", ledger.csv("A1,1", "A2,1", "A3,1", "A4,x"))
    site.run()
    desk = Desk(portal)
    closed, unknown, wrong = desk.client.get("/api/files/1/causes").json()["causes"]
    assert [(one["words"], one["count"]) for one in (closed, unknown)] == [
        ("… is closed", 2),
        ("… is unknown", 1),
    ]
    retries = links(desk.client.get("/files/1"), "after=RETRY&cause")
    assert len(retries) == 2 and wrong["cause_id"] not in str(retries)
    assert 'value="RETRY"' not in desk.client.get("/files/1/records/4").text
    for cause in (closed, unknown):
        desk.do("/files/1/mark", before="ERROR", after="IGNORE", cause=cause["cause_id"])
        assert site.statuses()[1] == ("ERROR" if cause is closed else "IGNORE")
    site.sql("TRUNCATE bar")
    assert re.search("Ignored records by cause .* … is closed .* 2 records Retry", desk.read("/files/1"))
    desk.do("/files/1/mark", before="IGNORE", after="RETRY", cause=closed["cause_id"])
    assert site.statuses() == ["PROCESSED", "IGNORE", "PROCESSED", "ERROR"]


def test_a_scripts_causes_are_the_same_in_a_plan_a_preview_a_summary_and_on_the_page(site, portal):
    script = """
        SELECT record_no, CASE amount WHEN 1 THEN account || ' is closed' WHEN 2 THEN 'it is ' || account
                                      ELSE format('nobody is called "%s"', account) END FROM records"""
    ledger.set_up(site)
    site.request_type(ledger.TYPE.format(top="").replace("add.sql", "bar.sql"), bar=script)
    rows = ledger.csv("Ann de Wit,1", "Bob,1", "Cy's Café,1", "eve,3", "joe,3", "late,2", "void,2")
    expected = [
        "was refused. The first: Ann de Wit is closed",
        'was refused. The first: nobody is called "eve"',
        "was refused: it is late",
        "was refused: it is void",
    ]
    planned = site.ftran("plan", site.drop("a.csv", rows), "--request-type", "T", "--json").file
    assert [one["message"] for one in planned["refusals"]] == expected
    file = {"file": ("a.csv", rows)}
    tried = portal.api("uploader").post("/api/request-types/T/preview", files=file).json()
    assert tried["refusals"] == planned["refusals"]
    desk = Desk(portal)
    assert "Ann de Wit is closed First in row 2 3 rows" in desk.do("/upload/preview", file, request_type="T")
    summary = site.ftran("run", "--request-type", "T", "--file-path", "@SHARED_DIR/in").stdout
    assert re.findall("was refused.*", summary) == expected
    # The plan spent the first id, and the previews none.
    causes = desk.client.get("/api/files/2/causes").json()["causes"]
    assert [(one["words"], one["count"]) for one in causes[:2]] == [
        ("… is closed", 3),
        ('nobody is called "…"', 2),
    ]
    unquoted = [one.message for one in error_groups.commonest(site.db, 2, most=2)]
    assert unquoted == ["was refused by bar.sql", "was refused by bar.sql, for another reason"]
    assert [one.count for one in error_groups.commonest(site.db, 2, most=2)] == [4, 3]
    desk.do("/files/2/mark", before="ERROR", after="IGNORE", cause=causes[0]["cause_id"])
    assert "Ignore 2-4" in desk.read("/files/2/marks")
    assert "Status Account No Amount Reason" in desk.read("/files/2/records")
    assert re.search("Row 3 of a.csv .* Account No Ignored", desk.read("/search?q=Bob&field=account no"))


def test_a_preview_gives_its_id_back_only_if_no_other_was_drawn(site, portal):
    def tried():
        return SimpleNamespace(file_id=files.next_id(site.db), member_count=0)

    files.give_back_ids(site.db, tried())
    first, second = tried(), tried()
    files.give_back_ids(site.db, first)
    assert (first.file_id, second.file_id, tried().file_id) == (1, 2, 3)


def test_an_exports_problem_names_no_command_and_a_readers_fault_is_told():
    assert not COMMAND.search(operator_steps.for_export("NO_DAEMON", "Start `ftran daemon`."))
    assert "ftran export" not in operator_steps.for_export(
        "NEEDS_CHOICE", "Then: ftran export x --next-sequence 2"
    )
    for message, is_told in (("Line 9 has too many columns.", True), ("It is not the record_length.", False)):
        assert (message in advice.for_sender("UNREADABLE", message, "Check `quote`.").message) == is_told


def test_a_correction_that_stops_or_is_given_up_is_named_as_such(site, portal):
    ledger.set_up(site)
    site.drop("a.csv", ledger.csv("a,1", "b,x"))
    site.run()
    desk = Desk(portal)

    def correct(name, row):
        return desk.client.post("/files/1/correct", files={"file": (name, ledger.csv(row))})

    site.sql("ALTER TABLE balance RENAME TO gone")
    assert "its run stopped" in said(correct("first.csv", "b,2"))
    assert "An earlier correction, first.csv (file 2), has stopped" in said(correct("second.csv", "b,3"))
    assert "A correction has stopped" in desk.read("/files/1") and "correct" not in desk.offers(1)
    site.sql("ALTER TABLE gone RENAME TO balance")
    desk.do("/files/2/cancel")
    assert "orrected by" not in desk.read("/files/1")
    correct("second.csv", "b,3")
    assert "Corrected by job 3" in desk.read("/files/1") and ledger.balances(site) == {
        "a": "1.00",
        "b": "3.00",
    }


def test_a_held_file_lists_all_its_changes_and_an_undo_says_what_it_left(site, portal):
    people.set_up(site, "guards = { max_changed = 1 }")
    site.drop("a.csv", people.CSV.decode() + "".join(f"N{number},=1+1,1,secret\n" for number in range(5)))
    site.run()
    desk = Desk(portal)
    changes = desk.client.get(links(desk.client.get("/files/1"), "changes")[0]).text
    assert {"person,change,code P1,city,Oslo,Bern", "person,change,code P2,age,40,41"} <= set(
        changes.splitlines()
    )
    assert (
        changes.count("city,,'=1+1") == 5 and "secret" not in changes and people.cities(site) == people.BEFORE
    )
    site.ftran("approve", 1)
    desk.do("/files/1/correct", files={"file": ("fixed.csv", "code,city,age,pay\nP4,Lyon,5,x\n")})
    site.sql("UPDATE person SET city = 'Kiel' WHERE code IN ('P1', 'P3')")
    assert "What its correction applied stays. To take that back too, first undo job 2" in desk.read(
        "/files/1/undo"
    )
    plan = desk.client.get("/api/files/1/undo").json()
    page = desk.do("/files/1/undo", fingerprint=plan["fingerprint"], skip_conflicts="true")
    assert "Applied, then undone 6 Still applied, wholly or in part 2" in page
    assert re.search("2 conflicts that the undo left person .* city: ", page)
    pages = (desk.client.get(f"/files/1/records/{number}").text for number in (1, 2, 3))
    fates = [re.search(r"<h1>.*>(.+)</span></h1>", page)[1] for page in pages]
    assert fates == ["Partly undone", "Undone", "Applied"]
    assert "Kiel" not in str(site.sql("SELECT undo_left FROM ftran.file_request"))


def test_an_undo_that_must_wait_says_how_it_ended(site, portal, monkeypatch):
    people.set_up(site, "")
    site.drop("a.csv", people.CSV)
    site.run()
    desk = Desk(portal)
    for holding, outcome in (
        (
            "UPDATE person SET city = 'Kiel' WHERE code = 'P1'",
            "The undo that operator asked for did not finish",
        ),
        ("SELECT FROM person FOR UPDATE", "has ended. The result is below. It was undone"),
    ):
        plan = desk.client.get("/api/files/1/undo").json()
        with site.db.transaction(), monkeypatch.context() as impatient:
            impatient.setattr(background_tasks, "WAIT_SECONDS", 1)
            site.sql(holding)
            begun = desk.do("/files/1/undo", fingerprint=plan["fingerprint"], skip_conflicts="true")
            assert "is under way" in begun and desk.offers(1) == []
        eventually(lambda: "data-changing" not in desk.client.get("/files/1").text)
        page = desk.read("/files/1?done=begun")
        assert outcome in page and "It has begun" not in page
    assert people.cities(site) == [("P1", "Kiel"), ("P2", "Rome")]


def test_the_jobs_list_finds_what_was_asked_for_and_a_record_links_only_to_its_entity(site, portal):
    people.set_up(site, "")
    site.sql("CREATE TABLE currency (code text PRIMARY KEY)")
    site.request_type(
        'fields = [{ name = "code" }]\nservices = [{ kind = "upsert", table = "currency" }]', "C"
    )
    for user, code, name, ticket, content in (
        ("ann", "T", "MarchPeople.csv", "INC0012", people.CSV),
        ("joanna", "C", "planning (1).csv", "INC0013", b"code\nP1\n"),
    ):
        portal.add_user(user, "uploader")
        form = {"data": {"ticket": ticket}, "files": {"file": (name, content)}}
        portal.api(user).post(f"/api/request-types/{code}/files", **form)
    portal.wait_for_uploads()
    client = portal.client("viewer")

    def found(**query):
        return "".join(re.findall(r'<tr id="job-(\d+)"', client.get("/audit", params=query).text))

    searches = {"ann": "1", "Job 2": "2", "#1": "1", "ann INC0012": "1", "ann inc0013": "", "people": "1"}
    searches |= {"001": "21", "(1).": "2", "job 2 ann": ""}
    assert {text: found(q=text) for text in searches} == searches
    assert (found(status="Completed"), found(status="Completed with errors")) == ("2", "1")
    assert [len(links(client.get(f"/files/{one}/records/1"), "code=P1")) for one in (1, 2)] == [1, 0]


def test_the_api_has_a_page_and_a_schema_that_agrees_with_what_is_taken(site, portal):
    import jsonschema_rs

    site.sql("CREATE TABLE item (code text PRIMARY KEY, kind text, size int)")
    site.request_type("""
        fields = [{ name = "code", source = 2, required = true, pattern = "[A-Z]+", max_length = 3 },
                  { name = "kind", source = 3, values = ["a", "b"] },
                  { name = "size", source = 4, type = "integer", min = 1 }]
        children = [{ name = "parts", tag = "P", max = 1, fields = [{ name = "colour", source = 2 }] }]
        file = { record_tag = "I", column_names = false }
        services = [{ kind = "upsert", table = "item" }]""")
    client = portal.client("uploader")
    schema = client.get("/api/request-types/T/schema").json()
    records = [
        {"code": "AB", "kind": None, "size": 1},
        {"code": "C", "kind": "a", "size": "2"},
        {"kind": "a"},
    ]
    records += [{"code": "Ab"}, {"code": "ABCD"}, {"code": "D", "kind": "c"}, {"code": "E", "size": 0}]
    records[0]["parts"] = [{"colour": "red"}]
    records.append({"code": "F", "parts": [{"colour": "red"}] * 2})
    slip = client.post("/api/ingest/T", json={"records": [{"code": "G", "parts": [{"color": "red"}]}]})
    assert "lacks the field colour" in slip.text
    results = client.post("/api/ingest/T", json={"records": records}).json()["results"]
    fits = [jsonschema_rs.is_valid(schema, record) for record in records]
    assert fits == [one["status"] == "PROCESSED" for one in results] == [True, True, *[False] * 6]
    page = client.get("/api")
    assert re.search(r"code text, required .* parts\[\].colour", said(page)) and not links(page, "^[^/#]")
    assert all(path in page.text for path in client.get("/api/openapi.json").json()["paths"])
