import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftran.store import locks
from tests.portal import ledger
from tests.portal.test_server import started

A, B, C = ({"account": name, "amount": "1.10"} for name in "abc")


@pytest.fixture
def api(site, portal):
    ledger.set_up(site)
    return portal.api("uploader")


def send(api, records, keys=None, key=None, code="T"):
    body = {"records": records} | ({"idempotency_keys": keys} if keys else {})
    return api.post(f"/api/ingest/{code}", json=body, headers={"Idempotency-Key": key} if key else {})


def statuses(response):
    assert response.status_code == 200, response.text
    return [result["status"] for result in response.json()["results"]]


def test_each_record_is_answered_and_numbers_stay_exact(site, api):
    body = """{"records": [{"account": "007", "amount": 12345678901234567.89},
        {"account": "x", "amount": "?"}, {"account": 1.10, "amount": 1e3},
        {"account": {"a": 1}, "amount": 1}, {}, {"account": "\\u0000", "amount": 1}]}"""
    response = api.post("/api/ingest/T", content=body)
    assert statuses(response) == ["PROCESSED", "ERROR", "PROCESSED", "ERROR", "ERROR", "ERROR"]
    assert [one.get("error_field") for one in response.json()["results"]][1::2] == [
        "amount",
        *["account"] * 2,
    ]
    assert ledger.balances(site) == {"007": "12345678901234567.89", "1.10": "1000.00"}
    assert site.sql("SELECT actor, status, total FROM ftran.file_request") == [("uploader", "COMPLETE", 6)]
    assert site.sql("SELECT column_names FROM ftran.request_type") == [(["Account No", "Amount"],)]
    assert site.records()[0]["fields"] == {"account": "007", "amount": "12345678901234567.89"}


def test_a_repeat_gets_the_first_answer_however_it_is_grouped(site, api):
    bad = {"account": "z", "amount": "?"}
    first = send(api, [A, bad], ["a", "z"], "post").json()["results"]
    assert send(api, [A, bad], ["a", "z"], "post").json()["results"] == first
    again = send(api, [bad, B, dict(reversed(A.items())), B], ["z", "b", "a", "b"], "other").json()["results"]
    assert (again[2], again[0], again[1]) == (*first, again[3])
    assert send(api, [C, C], key="k").json() == send(api, [C, C], key="k").json()
    assert ledger.balances(site) == {"a": "1.10", "b": "1.10", "c": "2.20"}


def test_keys_are_each_users_own_and_records_without_one_are_always_new(site, portal, api):
    for client, keys in ((api, ["1"]), (portal.api("operator"), ["1"]), (api, None), (api, None)):
        assert statuses(send(client, [A], keys)) == ["PROCESSED"]
    assert ledger.balances(site) == {"a": "4.40"}


def test_a_key_with_other_content_refuses_the_whole_post(site, api):
    send(api, [A], ["a"], "post")
    send(api, [A], key="bare")
    reuses = [([B, C], ["b", "a"]), ([B, C], ["x", "x"]), ([B], ["b"], "post"), ([A, B], None, "bare")]
    for reuse in [*reuses, ([], None, "bare"), ([A], ["new"], "bare")]:
        response = send(api, *reuse)
        assert (response.status_code, response.json()["code"]) == (422, "KEY_REUSED")
    assert ledger.balances(site) == {"a": "2.20"}


def test_a_body_of_another_form_is_refused_whole(site, api):
    bodies = [
        *(b"", b"[]", b"\xff", b'{"records": [1]}', b'{"records": [{"amount": NaN}]}', b"[" * 100_000),
        b'{"records": [{"account": "a", "amount": 1, "amount": 2}]}',
        b'{"records": [{"account": "\\ud800", "amount": 1}]}',
        json.dumps({"records": [A], "idempotency_key": ["a"]}),
        *(
            json.dumps({"records": [A], "idempotency_keys": keys})
            for keys in ([], [""], [1], "a", ["a", "b"])
        ),
        json.dumps({"records": [{"account": "a", "amuont": "1"}]}),
    ]
    assert {api.post("/api/ingest/T", content=body).status_code for body in bodies} == {422}
    assert send(api, [A] * 1001).status_code == 413
    assert statuses(send(api, [])) == []
    assert site.sql("SELECT count(*) FROM ftran.file_request") == [(0,)]


def test_any_posts_at_once_apply_each_key_once(site, api):
    rounds = iter(range(1000))

    @settings(max_examples=4, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=12), min_size=4, max_size=6))
    def check(posts):
        account = str(next(rounds))

        def post(numbers):
            records = [{"account": account, "amount": 2**number} for number in numbers]
            return send(api, records, [f"{account} {number}" for number in numbers]).json()["results"]

        with ThreadPoolExecutor(len(posts)) as pool:
            results = list(pool.map(post, posts))
        seen = {}
        for numbers, answers in zip(posts, results, strict=True):
            for number, answer in zip(numbers, answers, strict=True):
                assert seen.setdefault(number, answer) == answer and answer["status"] == "PROCESSED"
        assert ledger.balances(site)[account] == f"{sum(2**number for number in seen)}.00"

    check()


def test_a_post_that_must_wait_is_kept_and_applied_in_its_turn(site, portal):
    site.configure(rest="[portal]\ningest_wait_seconds = 0.05")
    ledger.set_up(site)
    api = portal.api("uploader")
    with locks.exclusive(site.db, "T"):
        assert statuses(send(api, [A], ["a"])) == ["RETRY"]
        assert statuses(send(api, [B])) == ["PENDING"]
    portal.wait_for_uploads()
    assert statuses(send(api, [A], ["a"])) == ["PROCESSED"]
    assert ledger.balances(site) == {"a": "1.10", "b": "1.10"}


def test_a_fault_of_the_set_up_is_no_records_error(site, api):
    site.sql("DROP TABLE balance")
    response = send(api, [A], ["a"])
    assert statuses(response) == ["RETRY"] and "SETUP_FAULT" in response.text
    site.sql(ledger.TABLE)
    assert statuses(send(api, [A], ["a"])) == ["PROCESSED"]
    assert ledger.balances(site) == {"a": "1.10"}


def test_a_kill_while_applying_loses_and_repeats_nothing(site, portal):
    ledger.set_up(site)
    headers = {"Authorization": f"Bearer {portal.token('uploader')}"}
    with started(site) as (process, url), httpx.Client(base_url=url, headers=headers, trust_env=False) as api:
        assert api.get("/api/me").status_code == 200
        with ThreadPoolExecutor(1) as pool, site.db.transaction():
            site.sql("LOCK balance IN SHARE MODE")
            posting = pool.submit(send, api, [A, B], ["a", "b"])
            while not site.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'balance'::regclass"):
                assert not posting.done()
                time.sleep(0.01)
            process.send_signal(signal.SIGKILL)
            assert isinstance(posting.exception(), httpx.TransportError)
    api = portal.api("uploader")
    portal.wait_for_uploads()
    assert ledger.balances(site) == {"a": "1.10", "b": "1.10"}
    assert statuses(send(api, [B, C, A], ["b", "c", "a"])) == ["PROCESSED"] * 3
    assert set(ledger.balances(site).values()) == {"1.10"}


def test_keys_outlive_a_purge(site, api):
    records = [A, {"account": "z"}]
    send(api, records, ["a", "z"])
    site.sql("UPDATE ftran.file_request SET accepted_at = '2001-01-01', closed_at = '2001-01-01'")
    site.sql("UPDATE ftran.batch_run SET started_at = '2001-01-01'")
    assert site.ftran("purge").exit == 0
    assert site.sql("SELECT count(*) FROM ftran.file_request_detail") == [(0,)]
    assert statuses(send(api, records, ["a", "z"])) == ["PROCESSED", "ERROR"]
    assert ledger.balances(site) == {"a": "1.10"}


def test_a_types_rules_for_records_hold_for_a_post(site, api):
    bad = {"account": "z"}
    ledger.set_up(site, "atomic = true", "ATOMIC")
    ledger.set_up(site, "process = false", "LATER")
    ledger.set_up(site, "skip_duplicates = true\nmax_errors = 0", "SKIP")
    assert statuses(send(api, [A, bad], code="ATOMIC")) == ["ERROR", "ERROR"]
    assert statuses(send(api, [B, B, bad], code="SKIP")) == ["PROCESSED", "SKIPPED", "ERROR"]
    for _ in range(2):
        assert statuses(send(api, [C], ["c"], code="LATER")) == ["RETRY"]
    site.ftran("process", "--request-type", "LATER")
    assert statuses(send(api, [C], ["c"], code="LATER")) == ["PROCESSED"]
    assert ledger.balances(site) == {"b": "1.10", "c": "1.10"}


def test_a_type_that_needs_a_signature_takes_no_posts(site, portal):
    site.configure(f'encryption = true\nsigned_by = ["{"A" * 40}"]')
    ledger.set_up(site)
    assert send(portal.api("uploader"), [A]).status_code == 403


FLAKY = """
from ftran.errors import PassingFault
calls = []
def apply(records, connection):
    calls.append(1)
    if len(calls) == 1:
        raise PassingFault("later")
"""

FIXED = """
key = ["account"]
[file]
format = "fixed"
decimal_mark = ","
[header]
tag = "H"
values = { bank = "2-4" }
[footer]
tag = "T"
count = "2-3"
[[fields]]
name = "account"
source = "1-3"
[[fields]]
name = "amount"
source = "4-9"
type = "decimal"
implied_decimals = 2
[[fields]]
name = "day"
source = "10-15"
type = "date"
format = "%d%m%y"
[[fields]]
name = "twice"
type = "decimal"
expr = "amount * 2"
[[services]]
"""


def test_ftrans_http_service_feeds_a_type_of_another_format(site, portal):
    site.sql(
        "CREATE TABLE paid (account text, amount numeric CHECK (amount < 99),"
        " day date, twice numeric, bank text)"
    )
    site.request_type(FIXED + 'kind = "insert"\ntable = "paid"', "THERE")
    (site.home / "token").write_text(portal.token("uploader"))
    site.request_type(FIXED + f'kind = "http"\nurl = "{portal.url}/api/ingest/THERE"\ntoken_file = "token"')
    site.drop("a.txt", "HABC\n007000150030426\n008999999030426\n007001200040426\nT03\n")
    assert site.run().counts == (2, 1, 0, 0)
    assert site.sql(
        "SELECT concat_ws(' ', account, amount, day, twice::float, bank) FROM paid ORDER BY day"
    ) == [
        ("007 1.50 2026-04-03 3 ABC",),
        ("007 12.00 2026-04-04 24 ABC",),
    ]


def test_a_repeat_tries_a_record_again_after_a_passing_fault(site, api):
    (site.home / "flaky.py").write_text(FLAKY)
    site.request_type(ledger.TYPE.format(top="") + '[[services]]\nkind = "python"\nfunction = "flaky:apply"')
    assert [statuses(send(api, [A], ["a"])) for _ in range(3)] == [["RETRY"], ["PROCESSED"], ["PROCESSED"]]
    assert ledger.balances(site) == {"a": "1.10"}
    assert site.statuses() == ["PROCESSED"]


def test_a_post_that_was_undone_is_no_longer_called_processed_nor_applied_again(site, portal):
    ledger.set_up(site)
    site.configure(rest='[entities.account.sections]\nBalance = { table = "balance", code = "account" }')
    site.ftran("db", "migrate")
    api = portal.api("uploader")
    assert statuses(send(api, [A], ["k"])) == ["PROCESSED"]
    assert site.ftran("undo", 1, "--yes").exit == 0
    repeat = send(api, [A], ["k"])
    assert (statuses(repeat), "was undone by" in repeat.text, ledger.balances(site)) == (["ERROR"], True, {})
    assert (statuses(send(api, [A], ["new"])), ledger.balances(site)) == (["PROCESSED"], {"a": "1.10"})


def test_a_post_that_a_faulty_service_stopped_is_finished_under_the_mended_one(site, api):
    site.request_type(ledger.TYPE.format(top=""), add="TABLE absent")
    assert statuses(send(api, [A], ["k"])) == ["RETRY"]
    ledger.set_up(site)
    assert site.ftran("process", "--request-type", "T", "--accept-config").exit == 0
    assert (statuses(send(api, [A], ["k"])), ledger.balances(site)) == (["PROCESSED"], {"a": "1.10"})
