"""The rules that `http` services, webhooks and subscribers share."""

import time

import pytest

from ftran.services.http_client import retry_after
from tests.fixtures.http import Reply
from tests.outbox import test_publishing as publishing
from tests.outbox.test_delivery import alert, deliver, states
from tests.services.test_http import posting


@pytest.fixture(params=["service", "webhook"])
def post(request, site, endpoint, webhook):
    """Posts once with these keys. Returns whether it arrived, and what ftran said."""

    def by_service(keys):
        posting(site, endpoint.url, f"attempts = 1\n{keys}")
        done = site.run()
        return bool(endpoint.taken), done.output

    def by_webhook(keys):
        site.configure(rest=webhook.toml(site.home, keys))
        alert(site, "a")
        done = site.ftran("outbox", "--deliver")
        return bool(webhook.events), done.output

    return by_service if request.param == "service" else by_webhook


@pytest.mark.parametrize(
    ("keys", "no_proxy", "methods"),
    [("", "", []), ("use_proxy = true", "", ["POST"]), ("use_proxy = true", "127.0.0.1", [])],
)
def test_a_proxy_is_used_only_where_use_proxy_says_so(post, proxy, monkeypatch, keys, no_proxy, methods):
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (post(keys)[0], proxy.methods) == (True, methods)


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(post, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", "ftp://ann:hush@127.0.0.1:1")
    arrived, said = post("use_proxy = true")
    assert (arrived, "http_proxy" in said, "hush" in said) == (False, True, False)


def test_a_tunnel_keeps_the_certificate_check(site, webhook, proxy, loopback_certificate):
    certificate, context = loopback_certificate
    webhook.use_tls(context)
    site.configure(rest=webhook.toml(site.home, "use_proxy = true"))
    alert(site, "a")
    assert "certificate of the webhook ops was refused" in site.ftran("outbox", "--deliver").output
    site.configure(rest=webhook.toml(site.home, f'use_proxy = true\nca_file = "{certificate}"'))
    proxy.refuses = True
    assert "the proxy did not connect" in site.ftran("outbox", "--deliver").output
    proxy.refuses = False
    assert (site.ftran("outbox", "--deliver").exit, proxy.methods) == (0, ["CONNECT"] * 3)


@pytest.mark.parametrize(("header", "minutes"), [("600", 10), ("9" * 400, 60)], ids=["asked", "too long"])
def test_retry_after_holds_back_all_that_waits_for_a_webhook(site, endpoint, webhook, header, minutes):
    webhook.url = endpoint.url
    site.configure(rest=webhook.toml(site.home, "retry_seconds = 0"))
    endpoint.always = Reply(429, headers={"Retry-After": header})
    alert(site, "a", "b")
    assert (deliver(site), deliver(site), states(site)) == (0, 0, [("waiting", 1), ("waiting", 0)])
    waits = site.sql("SELECT round(extract(epoch FROM next_try_at - now()) / 60) FROM ftran.outbox_delivery")
    assert (waits, len(endpoint.posts)) == ([(minutes,)] * 2, 1)


def test_retry_after_holds_back_a_subscribers_changes(site, endpoint, webhook):
    crm = publishing.subscriber(webhook, more="retry_seconds = 0", url=endpoint.url)
    publishing.set_up(site, crm, "serial = true", unit_records=1)
    endpoint.script, endpoint.always = [Reply(503, headers={"Retry-After": "600"})], Reply()
    publishing.drop(site, "A,1", "B,2")
    assert (site.run().exit, deliver(site), len(endpoint.posts)) == (0, 0, 1)
    assert (site.ftran("outbox", "--deliver").exit, len(endpoint.posts)) == (0, 3)


def test_a_date_in_retry_after_is_in_gmt_in_all_three_forms(monkeypatch):
    forms = ("%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        waits = [retry_after(time.strftime(form, time.gmtime(time.time() + 600))) for form in forms]
    time.tzset()
    assert waits == pytest.approx([600] * 3, abs=30)


def test_check_refuses_a_secret_over_plain_http_to_another_host_unless_it_is_allowed(site):
    (site.home / "secret").write_text("hush" * 8)
    site.sql("CREATE TABLE thing (id text PRIMARY KEY)")
    rest = """
        [alerts]
        webhooks.chat = "http://me:hush@ftran.invalid/"
        secret_file = "secret"
        {0}
        [entities.thing]
        sections.Thing = {{ table = "thing", code = "id" }}
        [subscribers.crm]
        url = "http://ftran.invalid/"
        entities = ["thing"]
        confidential_values = true
        secret_file = "secret"
        {0}
    """
    for keys, refusals in (("", 3), ("allow_plain_http = true", 0)):
        site.configure(rest=rest.format(keys))
        posting(site, "http://ftran.invalid/", f'token_file = "secret"\n{keys}')
        assert site.ftran("db", "migrate").exit == 0
        done = site.ftran("check")  # It posts nothing.
        assert (done.stdout.count("to ftran.invalid unencrypted"), done.exit) == (refusals, bool(refusals)), (
            done.stdout
        )
        assert "hush" not in done.output
