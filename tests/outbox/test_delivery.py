import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ftran.engine.notices import deliver_due
from ftran.outbox import deliveries, events
from ftran.outbox.events import Route, raise_alert
from tests.outbox.payments import engine_of, payments, set_up


def alert(site, *keys):
    with engine_of(site) as engine:
        return [raise_alert(engine.connection, engine.home, key, "test", key, {}) for key in keys]


def deliver(site, within=None):
    with engine_of(site) as engine:
        return deliver_due(engine, within)


def states(site):
    return site.sql("SELECT state, tries FROM ftran.outbox_delivery ORDER BY delivery_id")


def test_a_key_raises_one_alert_and_only_if_its_transaction_commits(site, webhook):
    site.configure(rest=webhook.toml(site.home))
    with engine_of(site) as engine, engine.connection.transaction(force_rollback=True):
        assert raise_alert(engine.connection, engine.home, "a", "test", "undone", {})
    assert alert(site, "a", "a", "nul \0 \udcff") == [True, False, True]
    assert (deliver(site), deliver(site)) == (2, 0)
    assert [event["subject"] for event in webhook.events] == ["a", r"nul \x00 \udcff"]


def test_a_failing_delivery_backs_off_is_flagged_and_goes_again_under_the_same_id(site, webhook):
    site.configure(rest=webhook.toml(site.home, "max_tries = 3\nretry_seconds = 1000"))
    webhook.status = 503
    alert(site, "a")
    wait = "SELECT round(extract(epoch FROM next_try_at - now()) / 1000) FROM ftran.outbox_delivery"
    assert (deliver(site), deliver(site), states(site), site.sql(wait)) == (0, 0, [("waiting", 1)], [(1,)])
    assert (site.ftran("outbox", "--deliver").exit, site.sql(wait)) == (1, [(2,)])
    listed = site.ftran("outbox", "--deliver").output
    assert "flagged" in listed and "answered 503" in listed and "hush" not in listed
    webhook.status = 200
    assert (site.ftran("outbox", "--deliver").exit, webhook.events) == (1, [])
    with engine_of(site) as engine:
        assert deliveries.backlog(engine.connection) == (0, 1)
    assert "There is no delivery 7" in site.ftran("outbox", "--send-again", 1, "--send-again", 7).stderr
    assert site.ftran("outbox", "--send-again", 1).exit == 0
    (sent,) = site.ftran("outbox", "--state", "sent", "--json").lines
    assert [event["id"] for event in webhook.tries] == [sent["event_id"]] * 4


def test_deliverers_at_once_send_each_event_once(site, webhook):
    site.configure(rest=webhook.toml(site.home, "retry_seconds = 0"))
    alert(site, *"abcdef")
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(deliver, [site] * 3)) == 6
    assert [event["subject"] for event in webhook.tries] == list("abcdef")


def test_a_hung_channel_holds_up_neither_the_others_nor_the_caller(site, webhook):
    site.configure(rest=webhook.toml(site.home, "retry_seconds = 0", names=("hung", "ops")))
    alert(site, "a")
    deliver(site, within=0)
    assert webhook.is_hanging.wait(30)
    alert(site, "b")
    deliver(site)
    assert [event["subject"] for event in webhook.events] == ["a", "b"]
    assert states(site) == [("waiting", 1), ("sent", 1), ("waiting", 0), ("sent", 1)]


def test_a_last_try_that_was_cut_off_is_flagged(site, webhook):
    site.configure(rest=webhook.toml(site.home, "max_tries = 1\nretry_seconds = 0"))
    alert(site, "a")
    with engine_of(site) as engine:
        deliveries.begin_try(engine.connection, "webhook:ops", 0, 0)
    assert (deliver(site), states(site), webhook.tries) == (0, [("flagged", 1)], [])


@pytest.mark.parametrize(
    ("way_on", "arrived"), [(["--send-flagged"], "ab"), (["--dismiss", 1, "--deliver"], "b")]
)
def test_an_ordered_delivery_waits_behind_a_flagged_one(site, webhook, way_on, arrived):
    site.configure(rest=webhook.toml(site.home, "max_tries = 1"))
    with engine_of(site) as engine:
        for key in "ab":
            events.add(engine.connection, key, "test", key, {}, [Route("webhook:ops", ordered=True)])
    webhook.status = 500
    deliver(site)
    webhook.status = 200
    assert (deliver(site), states(site)) == (0, [("flagged", 1), ("waiting", 0)])
    assert site.ftran("outbox", *way_on).exit == 0
    assert [event["subject"] for event in webhook.events] == list(arrived)


def test_a_webhook_s_certificate_is_checked(site, webhook, loopback_certificate):
    certificate, context = loopback_certificate
    webhook.use_tls(context)
    site.configure(rest=webhook.toml(site.home))
    alert(site, "a")
    assert "CERTIFICATE_VERIFY_FAILED" in site.ftran("outbox", "--deliver").stdout
    site.configure(rest=webhook.toml(site.home, f'ca_file = "{certificate}"'))
    assert (site.ftran("outbox", "--deliver").exit, len(webhook.tries)) == (0, 1)


def test_with_nothing_configured_a_run_stores_no_event_and_loads_no_client(site):
    set_up(site)
    site.drop("a.csv", payments(1, "x"))
    unused = {"smtplib", "httpx", "xlsxwriter", "paramiko", "lxml", "fastapi"}
    report = f"import atexit, sys; atexit.register(lambda: print({unused} & set(sys.modules)))"
    command = [sys.executable, "-c", f"{report}; from ftran.cli.main import main; main()"]
    done = subprocess.run(
        [*command, *site.run_arguments("--home", site.home)], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
    assert site.sql("SELECT count(*) FROM ftran.outbox_event") == [(0,)]
