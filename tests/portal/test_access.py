import http.client
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from ftran.cli.main import app
from ftran.portal.access.sessions import local_path
from tests.fixtures.portal import PASSWORD
from tests.portal import ledger


def sign_in(client, name, password=PASSWORD, **headers):
    token = re.search(r'name="csrf_token" value="(\w+)"', client.get("/sign-in").text)[1]
    return client.post(
        "/sign-in", data={"name": name, "password": password, "csrf_token": token}, headers=headers
    )


def who(client):
    return client.get("/api/me").json().get("name")


def ftran(site, *arguments, stdin=""):
    return CliRunner().invoke(app, [*arguments, "--home", str(site.home)], input=stdin)


def test_a_user_made_on_the_command_line_signs_in_and_out(site, portal):
    ledger.set_up(site)
    added = ftran(
        site, "user", "add", "Clerk", "--role", "uploader", "--request-type", "T", stdin="é" * 12 + "\r\n"
    )
    assert added.exit_code == 0
    assert site.sql("SELECT left(password_hash, 9) FROM ftran.account WHERE name = 'clerk'") == [
        ("$argon2id",)
    ]
    client = portal.client()
    client.get("/sign-in")
    before = client.cookies["ftran_session"]
    response = sign_in(client, " CLERK", "e\u0301" * 12)
    assert "HttpOnly; SameSite=Lax" in response.headers["Set-Cookie"]
    session = client.cookies["ftran_session"]
    assert who(client) == "clerk" and session != before
    token = re.search(r'name="csrf_token" value="(\w+)"', client.get("/", follow_redirects=True).text)[1]
    client.post("/sign-out", data={"csrf_token": token})
    assert portal.client().get("/api/me", headers={"Cookie": f"ftran_session={session}"}).status_code == 401
    assert site.sql("SELECT action FROM ftran.action_log ORDER BY action_id") == [
        (action,) for action in ("add_user", "sign_in", "sign_out")
    ]


def test_a_mistake_in_an_account_is_named_and_nothing_is_kept(site, portal):
    mistakes = {
        "12 to": ["new"],
        "already": ["viewer", "--no-password"],
        "cannot be a user's name": ["a b", "--no-password"],
        "no request type": ["new", "--no-password", "--request-type", "X"],
        "no entity": ["new", "--no-password", "--entity", "x"],
        "no email address": ["new", "--no-password", "--email", "x"],
        "--email": ["new", "--oidc"],
    }
    for words, arguments in mistakes.items():
        done = ftran(site, "user", "add", *arguments, "--role", "viewer", stdin="short\n")
        assert done.exit_code == 1 and words in done.stderr, done.stderr
    assert len(site.ftran("user", "list", "--json").lines) == 4
    assert "outsider  operator" in site.ftran("user", "list").stdout


def test_a_session_ends_with_time_and_with_any_change_of_its_account(site, portal):
    ends = [
        lambda: site.sql("UPDATE ftran.account_session SET expires_at = now()"),
        lambda: site.sql("UPDATE ftran.account_session SET last_used_at = now() - interval '121 minutes'"),
        lambda: ftran(site, "user", "passwd", "viewer", stdin="another password\n"),
        lambda: site.ftran("user", "edit", "viewer", "--role", "uploader"),
        lambda: site.ftran("user", "edit", "viewer"),
        lambda: [site.ftran("user", change, "viewer") for change in ("disable", "enable")],
    ]
    for end in ends:
        client = portal.client("viewer")
        assert who(client) == "viewer"
        end()
        assert [who(client), who(client)] == [None, None]


def test_a_token_is_kept_as_a_hash_and_ends_when_revoked_expired_or_its_user_is_disabled(site, portal):
    ends = [
        lambda: site.ftran("token", "revoke", 1),
        lambda: site.sql("UPDATE ftran.account_token SET expires_at = now()"),
        lambda: site.ftran("user", "disable", "viewer"),
    ]
    for end in ends:
        token = site.ftran("token", "add", "viewer", "--days", 1).stdout.strip()
        client = portal.client()
        client.headers["Authorization"] = f"Bearer {token}"
        assert who(client) == "viewer"
        assert client.get("/").headers["Location"] == "/sign-in"
        end()
        assert who(client) is None
        kept = site.sql("SELECT t::text || encode(secret_hash, 'escape') FROM ftran.account_token AS t")
        assert (
            token not in f"{kept} {site.sql('TABLE ftran.action_log')} {site.ftran('token', 'list').stdout}"
        )


def test_guessing_is_limited_alike_for_any_name_and_locks_nobody_else_out(site, portal):
    site.configure(rest='[portal]\nsign_in_attempts = 2\ntrusted_proxies = ["127.0.0.1"]')
    own_browser = portal.client()
    sign_in(own_browser, "viewer")
    del own_browser.cookies["ftran_session"]

    for name in ("viewer", "nobody"):
        with ThreadPoolExecutor(4) as pool:
            tries = list(pool.map(sign_in, [portal.client() for _ in range(4)], [name] * 4, ["wrong"] * 4))
        assert sorted(response.status_code for response in tries) == [401, 401, 429, 429]
        assert sum("The name or the password is wrong" in response.text for response in tries) == 2
    assert sign_in(portal.client(), "viewer").status_code == 429
    assert sign_in(own_browser, "viewer").status_code == 303
    assert sign_in(portal.client(), "viewer", **{"X-Forwarded-For": "127.0.0.2"}).status_code == 303
    assert sign_in(portal.client(), "uploader").status_code == 303
    site.sql("UPDATE ftran.sign_in_attempt SET attempted_at = now() - interval '16 minutes'")
    assert sign_in(portal.client(), "viewer").status_code == 303
    assert "nobody" not in str(site.sql("TABLE ftran.action_log"))


def test_a_forwarded_address_counts_only_from_a_trusted_proxy(site, portal):
    site.ftran("user", "disable", "viewer")
    assert sign_in(portal.client(), "viewer", **{"X-Forwarded-For": "127.0.0.2"}).status_code == 401
    assert site.sql("SELECT address FROM ftran.action_log WHERE action = 'sign_in_refused'") == [
        ("127.0.0.1",)
    ]


def test_a_csrf_token_holds_only_for_its_own_session_and_site(portal):
    path, one, other = (
        "/api/deliveries/flagged/send-again",
        portal.client("operator"),
        portal.client("operator"),
    )
    assert one.post(path).status_code == 200
    assert one.post(path, headers={"X-CSRF-Token": other.headers["X-CSRF-Token"]}).status_code == 403
    assert one.post(path, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403


@pytest.mark.parametrize(
    "wanted", ["//example.com", "/\\example.com", "https://example.com", "/\t/a", "/a\n", ""]
)
def test_signing_in_never_leads_off_the_portal(wanted):
    assert (local_path(wanted), local_path("/files?a=1")) == ("/", "/files?a=1")


def test_only_its_own_names_are_answered(site, portal):
    site.configure(rest='[portal]\nurl = "https://ftran.example.com"')
    api = portal.api("viewer")
    hosts = {
        "ftran.example.com": 200,
        "localhost:1": 200,
        "[::1]": 200,
        "example.com": 400,
        "localhost@x": 400,
    }
    assert {host: api.get("/api/me", headers={"Host": host}).status_code for host in hosts} == hosts
    page = api.get("/sign-in")
    assert re.fullmatch("__Host-ftran_session=.*; Secure", page.headers["Set-Cookie"])
    assert "Strict-Transport-Security" in page.headers


def test_a_body_that_is_too_large_or_a_strangers_is_refused_before_it_is_sent(site, portal):
    site.configure(rest="[portal]\nmax_upload_bytes = 100_000\nmax_ingest_bytes = 1000")
    ledger.set_up(site)
    uploads = "/api/request-types/T/files"
    cases = [
        ("uploader", uploads, 200_000, 413),
        ("uploader", "/api/ingest/T", 1001, 413),
        ("operator", "/api/files/1/mark", 100_000, 413),
        ("viewer", uploads, 10, 403),
        (None, uploads, 10, 401),
        (None, "/sign-in", 100_000, 413),
    ]
    for name, path, size, status in cases:
        headers = {"Content-Length": size, "Content-Type": "multipart/form-data; boundary=x"}
        connection = http.client.HTTPConnection(portal.url.removeprefix("http://"), timeout=20)
        connection.request(
            "POST", path, None, headers | {"Authorization": f"Bearer {name and portal.token(name)}"}
        )
        assert connection.getresponse().status == status, path
        connection.close()
    api = portal.api("uploader")
    assert api.post("/api/ingest/T", content=iter([b" " * 600] * 2)).json()["code"] == "TOO_LARGE"
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    unstated = api.post(
        uploads, content=iter([part, b" " * 200_000]), headers={"Content-Type": headers["Content-Type"]}
    )
    assert unstated.json()["code"] == "TOO_LARGE"
    assert api.post(uploads, files={"file": ("a.csv", ledger.csv("a" * 99_000 + ",?"))}).status_code == 202


def fields_of(response):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text))


def test_older_tabs_sign_in_and_out_and_say_that_a_file_was_not_sent(site, portal):
    ledger.set_up(site)
    client, login = portal.client(), {"name": "uploader", "password": PASSWORD}
    old_sign_in = fields_of(client.get("/sign-in"))
    sign_in(client, "viewer")
    old_page = fields_of(client.get("/audit"))
    assert client.post("/sign-in", data=old_sign_in | login).status_code == 303 and who(client) == "uploader"
    upload = {"data": old_page | {"request_type": "T", "ticket": "A"}, "files": {"file": ("a.csv", b"x")}}
    stale = client.post("/upload", **upload)
    assert stale.status_code == 403 and "The file was not sent" in stale.text
    assert portal.client("viewer", csrf=False).post("/sign-out", data=old_page).status_code == 403
    for _ in range(2):
        assert "You are signed out" in client.post("/sign-out", data=old_page, follow_redirects=True).text
    ended = client.post("/upload", **upload, follow_redirects=True)
    assert "The file was not sent" in ended.text
    back = client.post("/sign-in", data=fields_of(ended) | login, follow_redirects=True)
    assert back.url.path == "/upload" and "The file was not sent" in back.text
    as_form = client.post("/api/ingest/T", data=fields_of(back))
    assert as_form.status_code == 422 and "not JSON" in as_form.text
    assert site.sql("SELECT count(*) FROM ftran.file_request") == [(0,)]


def test_users_change_their_own_password_and_a_reset_ends_a_lockout(site, portal):
    site.configure(rest="[portal]\nsign_in_attempts = 1")
    client, elsewhere, new = portal.client("viewer"), portal.client("viewer"), "another password"

    def change(present, again=new):
        return client.post("/account", data={"present": present, "new": new, "again": again})

    assert "repeat differ" in change(PASSWORD, "other").text
    assert change(PASSWORD).status_code == 303
    assert (who(client), who(elsewhere)) == ("viewer", None)
    client.headers["X-CSRF-Token"] = fields_of(client.get("/account"))["csrf_token"]
    assert "The present password is wrong" in change(PASSWORD).text
    assert change(new).status_code == sign_in(elsewhere, "viewer", new).status_code == 429
    assert ftran(site, "user", "passwd", "viewer", stdin=f"{new}\n").exit_code == 0
    assert sign_in(elsewhere, "viewer", new).status_code == 303
    assert new not in str(site.sql("TABLE ftran.action_log"))
