"""The pages over HTTP, without a browser."""

import html
import re
import signal
import sys
import time

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftran.outbox import events
from ftran.portal.operations import background_tasks, records
from ftran.portal.pages import front
from ftran.store import locks
from tests.fixtures.site import finish

TABLES = """
CREATE TABLE team (team text PRIMARY KEY); INSERT INTO team VALUES ('red');
CREATE TABLE person (code text PRIMARY KEY, team text, age int, pay text CHECK (pay <> 'secret-refused'))"""
TYPE = """
service_logs = true
duplicate_file_by = []
{top}
file = {{ format = "csv", also = ["xlsx"], audit_log = true{file} }}
fields = [
  {{ name = "code" }}, {{ name = "team", references = "team.team" }}, {{ name = "age", type = "integer" }},
  {{ name = "salary"{salary} }},
]
[[services]]
kind = "upsert"
table = "person"
columns = {{ code = "code", team = "team", age = "age", pay = "salary" }}
"""
ENTITY = '[entities.person]\nsections.Details = { table = "person", code = "code" }\n'
MIXED = ("P1,red,30,1", "P2,blue,31,2", "P3,red,old,3", "P4,blue,33,4")


def csv(*lines):
    return "".join(f"{line}\n" for line in ("code,team,age,salary", *lines))


def said(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def links(response, pattern):
    found = (html.unescape(link) for link in re.findall(r'href="([^"]*)"', response.text))
    return [link for link in found if re.search(pattern, link)]


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Office:
    def __init__(self, portal):
        self.portal, self.site = portal, portal.site
        self.site.sql(TABLES)
        self.site.configure(rest=ENTITY)
        self.define()
        assert self.site.ftran("db", "migrate").exit == 0

    def define(self, top="", file="", salary=""):
        self.site.request_type(TYPE.format(top=top, file=file, salary=salary))

    def client(self, name="operator"):
        client = self.portal.client(name)
        client.follow_redirects = True
        return client

    def upload(self, *lines, name="people.csv", user="uploader", ticket="RITM1", wait=True):
        form = {"request_type": "T", "ticket": ticket}
        response = self.client(user).post("/upload", data=form, files={"file": (name, csv(*lines))})
        if wait:
            self.portal.wait_for_uploads()
        return response


@pytest.fixture
def office(portal):
    return Office(portal)


def test_a_wrong_upload_is_said_at_once_and_keeps_what_was_typed(office):
    client, form = office.client("uploader"), {"request_type": "T", "ticket": "RITM7"}
    refused = client.post("/upload", data=form, files={"file": ("a.csv", "code,team\nP1,red\n")})
    assert refused.status_code == 422
    assert "a.csv was not accepted" in said(refused) and "salary" in said(refused)
    assert 'value="RITM7"' in refused.text and "<option selected>T<" in refused.text
    assert "does not take a.pdf" in said(client.post("/upload", data=form, files={"file": ("a.pdf", "x")}))
    assert "Something is missing" in said(client.post("/upload", data=form))
    assert "a.csv" in said(client.get("/audit?status=Failed"))
    assert office.site.sql("SELECT count(*) FROM person") == [(0,)]


def test_the_audit_history_filters_and_pages_without_losing_a_job(office):
    assert "No jobs yet" in said(office.client().get("/audit"))
    for number in range(27):
        office.upload(f"P{number},red,{'x' if number == 3 else 1},1", ticket=f"RITM{number}%", wait=False)
    office.upload("Q,red,1,1", name="own.csv", user="operator")
    client = office.client()

    def ids(response):
        return [int(found) for found in re.findall(r'<tr id="job-(\d+)"', response.text)]

    first = client.get("/audit")
    second = client.get(links(first, "before=")[0])
    assert ids(first) + ids(second) == list(range(28, 0, -1))
    assert ids(client.get(links(second, "after=")[0])) == ids(first)
    searches = {"mine=1": [28], "q=ritm2%25": [3], "status=With errors&from=&to=": [4], "to=2001-01-01": []}
    assert {search: ids(client.get(f"/audit?{search}")) for search in searches} == searches
    assert client.get("/files/28/original").text == csv("Q,red,1,1")


def test_merged_jobs_are_shown_as_such(office):
    office.define(file=", merge_seconds = 600")
    office.upload("P1,red,1,1", wait=False)
    assert "Waiting to be merged" in said(office.upload("P2,red,1,1", wait=False))
    office.site.sql("UPDATE ftran.file_request SET accepted_at = accepted_at - interval '1 hour'")
    office.portal.wait_for_uploads()
    client = office.client("viewer")
    assert re.search("Merged with job 1 .* Merging Parent", said(client.get("/audit")))
    assert client.get(links(client.get("/files/2"), "merged")[0]).content.startswith(b"PK")


def test_records_are_retried_by_cause_and_ignored_singly(office):
    office.upload(*MIXED)
    client = office.client()
    retry = links(client.get("/files/1"), "after=RETRY&cause")[0]
    assert "Retry 2 records?" in said(client.get(retry))
    office.site.sql("INSERT INTO team VALUES ('blue')")
    client.post("/files/1/mark", data=dict(httpx.URL(retry).params))
    eventually(lambda: office.site.statuses() == ["PROCESSED", "PROCESSED", "ERROR", "PROCESSED"])
    client.post("/files/1/mark", data={"before": "ERROR", "after": "IGNORE", "record": 3})
    eventually(lambda: office.site.statuses()[2] == "IGNORE")
    record = client.get("/files/1/records/2")
    assert re.search("Failed .* To retry .* by operator Applied .* upsert person .* Inserted", said(record))
    assert "people.csv , row 3" in said(client.get(links(record, "code=P2")[0]))


def test_a_retry_of_records_that_add_must_be_confirmed_once_the_errors_were_downloaded(office):
    path = office.site.home / "request_types" / "T.toml"
    path.write_text(f'effect = "adds"\n{path.read_text()}')
    office.upload(*MIXED)
    client, form = office.client(), {"before": "ERROR", "after": "RETRY"}
    office.site.sql("INSERT INTO team VALUES ('blue')")
    assert client.get("/files/1/errors").content.startswith(b"PK")
    doubted = client.post("/files/1/mark", data=form)
    assert doubted.status_code == 409 and 'name="force"' in doubted.text
    assert office.site.statuses().count("ERROR") == 3
    client.post("/files/1/mark", data=form | {"force": "true"})
    eventually(lambda: office.site.statuses().count("PROCESSED") == 3)


def test_an_action_that_cannot_have_its_turn_is_refused_and_never_happens(office, monkeypatch):
    office.upload(*MIXED)
    client = office.client()
    with monkeypatch.context() as impatient, locks.exclusive(office.site.db, "T"):
        impatient.setattr(background_tasks, "WAIT_SECONDS", 0.1)
        for _ in range(2):
            refused = client.post("/files/1/mark", data={"before": "ERROR", "after": "IGNORE"})
            assert refused.status_code == 503 and "Nothing was changed" in said(refused)
    client.post("/files/1/mark", data={"before": "ERROR", "after": "IGNORE", "record": 2})
    eventually(lambda: office.site.statuses() == ["PROCESSED", "IGNORE", "ERROR", "ERROR"])


def test_a_long_action_goes_on_after_its_request_is_answered(office):
    office.upload(*MIXED)
    office.site.sql("INSERT INTO team VALUES ('blue')")
    client = office.client()
    with office.site.db.transaction():
        office.site.sql("LOCK person")
        begun = client.post("/files/1/mark", data={"before": "ERROR", "after": "RETRY"})
        assert "It has begun" in said(begun) and "data-changing" in begun.text
    eventually(lambda: "data-changing" not in client.get("/files/1").text)
    assert office.site.statuses().count("PROCESSED") == 3


def test_a_stopped_file_is_on_the_front_page_and_can_be_cancelled_and_corrected(office):
    office.define(top="max_errors = 0")
    office.site.drop("people.csv", csv(*MIXED))
    assert office.site.run().json["error_code"] == "TOO_MANY_ERRORS"
    client = office.client()
    assert "Needs attention people.csv" in said(client.get("/"))
    assert "Cancel this file?" in said(client.get("/files/1/cancel"))
    client.post("/files/1/cancel")
    eventually(lambda: "cancelled by operator" in said(client.get("/files/1")))
    client.post("/files/1/correct", files={"file": ("../fixed.csv", csv("P1,red,30,1", "P3,red,32,3"))})
    eventually(lambda: office.site.sql("SELECT code FROM person ORDER BY 1") == [("P1",), ("P3",)])
    assert re.search("fixed.csv .* Corrects job 1", said(client.get("/audit")))


def test_the_front_page_shows_a_late_feed_and_sends_a_flagged_delivery_again(office):
    feed = '[feeds.payroll]\nrequest_type = "T"\npath = "@SHARED_DIR/in"\nexpect = { by = "06:00" }\n'
    office.site.configure(rest=ENTITY + feed)
    office.portal.runs_uploads = False
    office.upload(*MIXED, wait=False)
    office.site.sql("INSERT INTO ftran.feed_state (feed_name, missed_at) VALUES ('payroll', now())")
    events.add(
        office.site.db, "key", "file_refused", "An alert", {}, [events.Route("email", "a@example.com")], 1
    )
    office.site.sql("UPDATE ftran.outbox_delivery SET state = 'flagged'")
    client, outsider = office.client(), office.client("outsider")
    front = client.get("/")
    assert re.search("Feed payroll No file had arrived .* Late .* An alert .* Send again", said(front))
    assert re.search(r"<title>\d+ \w+: 4</title>", front.text)
    assert not re.search("payroll|An alert|people.csv", outsider.get("/").text)
    assert outsider.post("/deliveries/send-again", data={"delivery_id": 1}).status_code == 404
    assert "1 message will be sent again" in said(
        client.post("/deliveries/send-again", data={"delivery_id": 1})
    )
    assert office.site.sql("SELECT state, handled_by FROM ftran.outbox_delivery") == [("waiting", "operator")]
    office.site.sql("UPDATE ftran.outbox_delivery SET state = 'flagged'")
    assert "never be sent" in said(client.get(links(front, "give-up")[0]))
    assert "An alert" not in said(client.post("/deliveries/1/give-up"))
    assert office.site.sql("SELECT state FROM ftran.outbox_delivery") == [("dismissed",)]


def test_a_large_file_is_counted_and_searched_to_its_end_in_stretches(office, monkeypatch):
    monkeypatch.setattr(records, "COUNTED_AT_ONCE", 10)
    monkeypatch.setattr(records, "SEARCH_SECONDS", 0)
    office.upload(
        *(f"P{number},{'blue' if number % 2 else 'red'},1,1" for number in range(150)), '"Z""é",red,x,1'
    )
    client = office.client("viewer")
    assert "At least 10 records" in said(client.get("/files/1"))
    eventually(lambda: re.search("75 records age .* 1 record", said(client.get("/files/1"))))

    def found(path):
        page = client.get(path)
        onward = links(page, r"after=\d")
        return [int(link.split("/")[-1]) for link in links(page, r"records/\d")] + (
            onward and found(onward[0])
        )

    assert found("/files/1/records") == list(range(1, 152))
    assert found("/files/1/records?status=failed") == [*range(2, 151, 2), 151]
    assert found('/files/1/records?q=z"é') == found('/files/1/records?q=Z"É') == [151]


@pytest.mark.parametrize("marked_from_the_start", [True, False])
def test_no_page_or_download_holds_a_sensitive_value(office, marked_from_the_start):
    office.define(salary=", sensitive = true" * marked_from_the_start)
    lines = ("P1,red,1,secret-1", "P1,red,1,secret-2", "P2,red,x,secret-3", "P3,red,1,secret-refused")
    office.upload(*lines, "P4,secret-shifted", "P5,red,secret-shifted,1,1")
    office.define(salary=", sensitive = true")
    client, waiting, seen = office.client(), ["/"], {}
    while waiting:
        if (path := waiting.pop()) not in seen and not path.startswith(("/static", "/request-types")):
            seen[path] = client.get(path).raise_for_status()
            waiting += links(seen[path], "^/")
    assert {"/files/1/error-list", "/files/1/records/6", "/history?entity=person&code=P1"} <= set(seen)
    assert [path for path, response in seen.items() if "secret-" in response.text] == []
    assert "Pay •••••• ••••••" in said(seen["/history?entity=person&code=P1"])
    for path in ("original", "errors", "merged", "records?q=secret"):
        assert client.get(f"/files/1/{path}").status_code == 403


def test_history_hides_what_a_script_may_have_made_of_a_sensitive_field(office):
    script = "INSERT INTO person (code, pay) SELECT code, salary FROM records"
    fields = 'fields = [{ name = "code" }, { name = "salary", sensitive = true }]\nkey = ["code"]\n'
    office.site.request_type(fields + 'services = [{ kind = "sql", file = "add.sql" }]', add=script)
    office.upload("P1,red,1,secret-1")
    assert "Code – empty P1 Pay – empty ••••••" in said(office.client().get("/history?entity=person&code=P1"))  # noqa: RUF001


def test_users_see_only_their_own_types_and_are_offered_only_their_own_actions(office):
    office.upload(*MIXED)
    office.portal.add_user("historian", "viewer", ["ANOTHER_TYPE"], ["person"])
    historian, viewer = office.client("historian"), office.client("viewer")
    history = said(historian.get("/history?entity=person&code=P1"))
    assert "1 event" in history and "people.csv" not in history
    assert "people.csv" not in historian.get("/audit").text + historian.get("/audit?job=1").text
    assert links(viewer.get("/files/1"), "mark|correct|cancel|upload") == []
    assert "From is after To" in said(
        viewer.get("/history?entity=person&code=P1&from=2030-01-02&to=2030-01-01")
    )


def test_no_typed_text_or_number_makes_a_server_error(office):
    office.upload(*MIXED)
    client = office.client()
    paths = ["/audit", "/files", "/files/1/records", "/history", "/upload", "/files/1/mark", "/files/1"]
    names = [
        "q",
        "request_type",
        "status",
        "from",
        "to",
        "before",
        "after",
        "job",
        "cause",
        "code",
        "skip",
        "done",
        "count",
        "record",
        "ticket",
    ]
    odd = st.sampled_from(
        ["\0", "0001-01-01", "9999-12-31", "-1", "9" * 30, "inf", "nan", "%", "\\", "retry"]
    )

    @settings(derandomize=True, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(paths), st.dictionaries(st.sampled_from(names), odd | st.text(), max_size=3))
    def answers(path, typed):
        usual = {"entity": "person", "code": "P1"} | (
            {"before": "ERROR", "after": "RETRY"} if "mark" in path else {}
        )
        assert client.get(path, params=usual | typed).status_code < 500

    answers()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**10), min_size=1, max_size=31))
def test_a_chart_shows_every_value_that_is_not_zero_within_its_frame(values):
    for bar in front.chart_of(values).bars:
        assert (bar.height > 0) == (bar.value > 0) and bar.height <= 100 and 0 < bar.x < 100 - bar.width


def test_the_demo_serves_its_history_to_the_printed_password_and_cleans_up(site, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    demo = site.start(
        command=["sh", "-c", 'exec "$0" -m ftran demo --portal', sys.executable], TMPDIR=str(scratch)
    )
    try:
        printed = {}
        while "Password" not in printed and (line := demo.stdout.readline()):
            printed.update(re.findall(r"^ +(\w+): +(\S+)", line))
        with httpx.Client(base_url=printed["Address"], follow_redirects=True, trust_env=False) as client:
            token = re.search(r'name="csrf_token" value="(\w+)"', client.get("/").text)[1]
            form = {"name": printed["User"], "password": printed["Password"], "csrf_token": token}
            assert "Facility moves.xlsx" in client.post("/sign-in", data=form).text
            assert "City Rotterdam Amsterdam" in said(client.get("/history?entity=facility&code=FAC001"))
    finally:
        demo.send_signal(signal.SIGINT)
        done = finish(demo)
    assert (done.exit, list(scratch.iterdir())) == (0, [])
