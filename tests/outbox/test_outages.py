"""Alerts about the database itself."""

from contextlib import contextmanager

import psycopg
import pytest

from tests.daemon.running import QUICK, running, until
from tests.outbox.payments import payments, set_up


@contextmanager
def outage(site, cluster_url, change="SET default_transaction_read_only = on", cure="RESET ALL"):
    name = site.db.info.dbname
    others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s AND pid <> %s"
    with psycopg.connect(cluster_url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} {change}")
        admin.execute(others, [name, site.db.info.backend_pid])
        yield
        admin.execute(f"ALTER DATABASE {name} {cure}")


def closed(site, cluster_url):
    return outage(site, cluster_url, "ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true")


def test_runs_alert_each_recipient_once_during_an_outage_and_again_at_its_end(
    site, cluster_url, webhook, smtp
):
    alerts = webhook.toml(site.home, 'email = ["ops@example.com"]\noutage_seconds = 0')
    site.configure(rest=smtp.toml() + alerts)
    set_up(site)
    site.drop("a.csv", payments(1))
    with closed(site, cluster_url):
        webhook.status = 503
        assert site.run().exit == 75
        webhook.status = 200
        assert (site.run().exit, site.run().exit) == (75, 75)
        assert (webhook.kinds, len({one["id"] for one in webhook.tries})) == (["database_down"], 1)
    assert (site.run().exit, site.run().exit, webhook.kinds) == (0, 1, ["database_down", "database_back"])
    subjects = ["[ftran] The database cannot be used: INTERRUPTED", "[ftran] The database can be used again"]
    assert [message["Subject"] for message in smtp.messages] == subjects


@pytest.mark.parametrize(("seconds", "kinds"), [(900, []), (0.001, ["database_back"])])
def test_an_outage_that_one_run_met_is_told_afterwards_if_it_was_long(
    site, cluster_url, webhook, seconds, kinds
):
    site.configure(rest=webhook.toml(site.home))
    set_up(site)
    with closed(site, cluster_url):
        assert site.run().exit == 75
    site.configure(rest=webhook.toml(site.home, f"outage_seconds = {seconds}"))
    site.run()
    assert (webhook.kinds, list(site.home.glob("var/database-outage*"))) == (kinds, [])


def test_the_daemon_alerts_while_the_database_takes_no_writes(site, cluster_url, webhook):
    site.configure(rest=QUICK + webhook.toml(site.home, "outage_seconds = 0.3"))
    with running(site):
        with outage(site, cluster_url):
            until(lambda: webhook.kinds == ["database_down"])
        until(lambda: webhook.kinds == ["database_down", "database_back"])
