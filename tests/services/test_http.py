import base64
import subprocess
import threading
import time
from email.utils import formatdate

import pytest
from lxml import etree

from ftran.services import http
from ftran.services.http_client import retry_after
from tests.fixtures.http import Reply
from tests.fixtures.site import Site

ROWS = "id,amount\n007,1.10\nb,\nc,3\n"
TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<s:all xmlns:s="urn:s" note="$$5"><first/><s:pay ftran-each="record" key="${idempotency_key}" id="${id}">\
<id>${id}</id><sum>${amount} EUR</sum></s:pay><last/></s:all>"""


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(http, "_FIRST_WAIT_SECONDS", 0.001)


def posting(site, url, more="", rows=ROWS):
    site.sql("CREATE TABLE IF NOT EXISTS sent (id text, amount numeric)")
    site.request_type(f"""
        key = ["id"]
        max_retries = 2
        fields = [{{ name = "id" }}, {{ name = "amount", type = "decimal" }}]
        [[services]]
        kind = "insert"
        table = "sent"
        [[services]]
        kind = "http"
        url = "{url}"
        {more}
    """)
    site.drop("a.csv", rows)


def sent(site):
    return [name for (name,) in site.sql("SELECT id FROM sent ORDER BY 1")]


def process(site):
    return site.ftran("process", "--request-type", "T", "--json")


def numbered(count):
    return "id,amount\n" + "".join(f"k{number},1\n" for number in range(count))


def test_records_are_posted_as_text_with_a_key_each(site, endpoint):
    posting(site, endpoint.url)
    assert site.run().counts == (3, 0, 0, 0)
    (post,) = endpoint.posts
    assert post.records == [
        {"id": "007", "amount": "1.10"},
        {"id": "b", "amount": None},
        {"id": "c", "amount": "3"},
    ]
    assert len({*post.keys, post.headers["Idempotency-Key"]}) == 4


def test_a_post_holds_at_most_a_thousand_records_for_which_when_holds(site, endpoint):
    posting(site, endpoint.url, "when = \"id <> 'k5'\"", numbered(2100))
    assert site.run("--threads", 1).counts == (2100, 0, 0, 0)
    assert max(len(post.records) for post in endpoint.posts) == 1000
    assert {record["id"] for record in endpoint.taken.values()} == {f"k{n}" for n in range(2100)} - {"k5"}


def test_a_refused_record_is_undone_and_the_rest_are_not_posted_again(site, endpoint):
    refusal = {"status": "ERROR", "error_field": "amount", "error_message": "is needed"}
    endpoint.judge = lambda record: {"status": "PROCESSED"} if record["amount"] else refusal
    posting(site, endpoint.url)
    assert site.run().counts == (2, 1, 0, 0)
    assert (len(endpoint.posts), sent(site)) == (1, ["007", "c"])
    record = site.records()[1]
    assert record["error_field"] == "amount"
    assert record["error_message"].endswith("is needed")


def test_a_record_to_retry_keeps_its_key_and_holds_back_its_successor(site, endpoint):
    endpoint.judge = lambda record: {"status": "RETRY" if record["amount"] == "1" else "PROCESSED"}
    posting(site, endpoint.url, rows="id,amount\nb,5\na,1\na,2\n")
    site.run()
    assert site.statuses() == ["PROCESSED", "RETRY", "PENDING"]
    endpoint.judge = lambda record: {"status": "PROCESSED"}
    assert process(site).counts == (3, 0, 0, 0)
    assert endpoint.posts[1].keys == endpoint.posts[0].keys[1:]
    assert [record["amount"] for record in endpoint.taken.values()] == ["5", "1", "2"]


def test_whatever_is_no_answer_is_posted_again_unchanged(site, endpoint):
    endpoint.script = [
        None,
        *map(Reply, (408, 429, 500, 503, 204)),
        Reply(body=b"<html>"),
        Reply(body=b'{"results": [{"status": "PROCESSED"}]}'),
        Reply(body=b'{"results": [{"status": "OK"}, {"status": "OK"}, {"status": "OK"}]}'),
    ]
    padded = b'{"results": [%s]}' % b",".join([b'{"status": "ERROR"}'] * 3) + b" " * 9 * 2**20
    endpoint.script.append(Reply(body=padded))
    posting(site, endpoint.url, "attempts = 11")
    assert site.run().counts == (3, 0, 0, 0)
    assert len(endpoint.posts) == 11
    assert len({(post.body, post.headers["Idempotency-Key"]) for post in endpoint.posts}) == 1


def test_a_silent_endpoint_leaves_records_to_retry(site, endpoint):
    endpoint.always = lambda post: endpoint.released.wait() and None
    posting(site, endpoint.url, "timeout_seconds = 0.1\nattempts = 1")
    done = site.run()
    assert (done.exit, site.statuses(), sent(site)) == (0, ["RETRY"] * 3, [])
    assert "no answer in 0.1 seconds" in site.records()[0]["error_message"]


def test_an_endpoint_that_is_down_is_left_alone(site, endpoint):
    endpoint.always = Reply(503)
    posting(site, endpoint.url, rows=numbered(8000))
    assert site.run("--threads", 1).counts == (0, 0, 0, 8000)
    assert len(endpoint.posts) == 4 + 1 + 1
    endpoint.always = None
    assert process(site).counts == (8000, 0, 0, 0)
    assert len(endpoint.taken) == len(sent(site)) == 8000


def test_one_post_that_always_fails_does_not_stop_the_others(site, endpoint):
    endpoint.always = lambda post: Reply(500) if post.records[0]["id"] == "k0" else endpoint.take(post)
    posting(site, endpoint.url, rows=numbered(2500))
    assert site.run("--threads", 1).counts == (1500, 0, 0, 1000)


def test_records_without_an_answer_are_never_rejects_and_never_get_new_keys(site, endpoint, tmp_path):
    endpoint.always = lambda post: endpoint.take(post) and None
    posting(site, endpoint.url, "attempts = 1", "id,amount\na,1\nb,x\n")
    site.run(), process(site), process(site)
    assert site.statuses() == ["RETRYLIMITEXCEED", "ERROR"]
    site.ftran("rejects", 1, "-o", tmp_path / "r.csv")
    assert (tmp_path / "r.csv").read_text() == "id,amount\nb,x\n"
    endpoint.always = None
    (tmp_path / "r.csv").write_text("id,amount\na,1\nb,2\n")
    assert site.ftran("correct", 1, tmp_path / "r.csv", "--json").counts == (2, 0, 0, 0)
    assert site.statuses() == ["IGNORE", "IGNORE"]
    assert [record["id"] for record in endpoint.taken.values()] == sent(site) == ["a", "b"]


def test_waits_grow_and_obey_retry_after_up_to_a_minute(monkeypatch):
    monkeypatch.undo()
    waits = {http.wait_seconds(3, 0) for _ in range(20)}
    assert len(waits) > 1
    assert all(1 <= wait <= 2 for wait in waits)
    assert http.wait_seconds(1, retry_after("7")) == 7
    for header in ("9" * 400, formatdate(time.time() + 9999, usegmt=True)):
        assert http.wait_seconds(1, retry_after(header)) == 60
    assert [retry_after(header) for header in ("", "-1", "soon", formatdate(0))] == [0] * 4


def test_retry_after_reaches_the_wait(site, endpoint, monkeypatch):
    asked = []
    monkeypatch.setattr(http, "wait_seconds", lambda attempt, seconds: asked.append(seconds) or 0)
    endpoint.script = [Reply(429, headers={"Retry-After": "7"})]
    posting(site, endpoint.url)
    assert (site.run().counts, asked) == ((3, 0, 0, 0), [7])


def test_a_wrong_set_up_stops_the_run_and_fails_no_record(site, endpoint):
    posting(site, endpoint.url + "?sig=hush")
    for posts, status in enumerate((307, 400, 401, 403, 404), 1):
        endpoint.script = [Reply(status, b"hush", {"Location": endpoint.url})]
        done = site.run()
        assert (done.exit, done.json["error_code"], done.counts) == (1, "SETUP_FAULT", (0, 0, 0, 3))
        assert (len(endpoint.posts), sent(site)) == (posts, [])
        assert str(status) in done.stderr
        assert "hush" not in done.output
    assert site.run().counts == (3, 0, 0, 0)


def test_credentials_come_from_a_file_or_the_environment(site, endpoint, monkeypatch):
    (site.home / "token").write_text("hush\r\n")
    posting(site, endpoint.url, 'token_file = "token"')
    site.run()
    monkeypatch.setenv("PASSWORD", "sé cret")
    posting(site, endpoint.url, 'token_env = "PASSWORD"\nusername = "me"')
    site.run("--allow-duplicate")
    basic = "Basic " + base64.b64encode("me:sé cret".encode()).decode()
    assert [post.headers["Authorization"] for post in endpoint.posts] == ["Bearer hush", basic]


def test_unusable_credentials_are_named_and_not_shown(site, endpoint):
    (site.home / "token").write_text("hush\nhush\n")
    cases = [
        (endpoint.url, more) for more in ('token_file = "token"', 'token_env = "UNSET"', 'username = "me"')
    ]
    for url, more in [*cases, (endpoint.url.replace("//", "//me:hush@"), "")]:
        posting(site, url, more)
        done = site.run("--accept-config")
        assert done.json["error_code"] == "INVALID_CONFIG"
        assert "hush" not in done.output
    assert endpoint.posts == []


def test_an_endpoints_words_about_sensitive_records_reach_no_log(site, endpoint):
    endpoint.judge = lambda record: {"status": "ERROR", "error_field": "hush\0", "error_message": "hush"}
    posting(site, endpoint.url)
    path = site.home / "request_types/T.toml"
    path.write_text(path.read_text().replace('"id" }', '"id", sensitive = true }'))
    done = site.ftran(
        *[word for word in site.run_arguments() if word != "--json"], "--error-log-path", "@SHARED_DIR/log"
    )
    (log,) = (site.shared / "log").iterdir()
    assert "SERVICE_REFUSED" in log.read_text()
    assert "hush" not in done.output + log.read_text()


def test_a_certificate_is_trusted_only_through_ca_file(site, endpoint):
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-keyout",
            "key.pem",
            "-out",
            "ca.pem",
            "-subj",
            "/CN=test",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
        ],
        cwd=site.home,
        check=True,
        capture_output=True,
    )
    endpoint.use_tls(site.home / "ca.pem", site.home / "key.pem")
    posting(site, endpoint.url)
    done = site.run()
    assert (done.json["error_code"], endpoint.posts) == ("SETUP_FAULT", [])
    assert "ca_file" in done.stderr
    posting(site, endpoint.url, 'ca_file = "ca.pem"')
    assert site.run("--accept-config").counts == (3, 0, 0, 0)


def test_a_kill_during_a_post_applies_each_record_once_on_both_sides(site, endpoint, tmp_path):
    arrived = threading.Event()

    def take_and_hang(post):
        endpoint.take(post)
        arrived.set()
        endpoint.released.wait()

    site.configure("unit_records = 2")
    endpoint.script = [endpoint.take, take_and_hang]
    posting(site, endpoint.url, rows=numbered(7))
    run = site.start(*site.run_arguments("--threads", 1))
    assert arrived.wait(60)
    run.kill()
    run.communicate()
    # A correction would post the records in doubt under new keys.
    assert site.ftran("correct", 1, site.shared / "in/a.csv", "--json").json["error_code"] == "WRONG_STATUS"
    assert site.run("--threads", 2).counts == (7, 0, 0, 0)
    assert sorted(record["id"] for record in endpoint.taken.values()) == sent(site)
    assert len(sent(site)) == 7


def test_keys_differ_between_files_and_databases(site, endpoint, tmp_path):
    posting(site, endpoint.url)
    site.run()
    site.drop("a.csv", ROWS)
    site.run("--allow-duplicate")
    site.sql("DROP SCHEMA ftran CASCADE")
    other = Site(tmp_path / "other", site.url)
    posting(other, endpoint.url)
    assert other.run().file["file_id"] == 1
    other.db.close()
    assert len(endpoint.taken) == 9


def test_xml_is_filled_with_values_as_text(site, endpoint):
    (site.home / "request_types/pay.xml").write_text(TEMPLATE)
    answer = (
        b'<a:Body xmlns:a="urn:a"><a:result><a:status> PROCESSED </a:status></a:result><result><status>ERROR'
        b"</status><error_field>amount</error_field><error_message>none</error_message></result></a:Body>"
    )
    endpoint.script = [Reply(body=b"<cut"), Reply(body=b"<!DOCTYPE a>" + answer), Reply(body=answer)]
    posting(
        site, endpoint.url, 'template = "pay.xml"', 'id,amount\n"</id>&""${amount}é",1.10\nb,\nc\x01d,3\n'
    )
    site.run()
    assert [(r["status"], r["error_field"]) for r in site.records()] == [
        ("PROCESSED", None),
        ("ERROR", "amount"),
        ("ERROR", "id"),
    ]
    assert len(endpoint.posts) == 3
    root = etree.fromstring(endpoint.posts[2].body)
    assert [child.tag for child in root] == ["first", "{urn:s}pay", "{urn:s}pay", "last"]
    assert root.get("note") == "$5"
    assert [(pay.get("id"), pay.findtext("id"), pay.findtext("sum")) for pay in root[1:3]] == [
        ('</id>&"${amount}é', '</id>&"${amount}é', "1.10 EUR"),
        ("b", "b", " EUR"),
    ]
    assert root[1].get("key") != root[2].get("key")
    assert sorted(root[1].attrib) == ["id", "key"]


def test_a_mistake_in_a_template_is_named_before_any_post(site, endpoint):
    posting(site, endpoint.url, 'template = "pay.xml"')
    for old, new, words in [
        ("${amount}", "${amout}", "amount"),
        ("${amount}", "${id.upper()}", "starts no placeholder"),
        ("${idempotency_key}", "", "idempotency_key"),
        ("<last/>", "<last>${id}</last>", "outside"),
        ('ftran-each="record"', "", "ftran-each"),
        ("<last/>", "<last>", "well-formed"),
    ]:
        (site.home / "request_types/pay.xml").write_text(TEMPLATE.replace(old, new))
        done = site.run("--accept-config")
        assert done.json["error_code"] == "INVALID_CONFIG"
        assert words in done.stderr
    assert endpoint.posts == []
