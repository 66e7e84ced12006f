import json
import os
import subprocess

import msgspec
import pytest

from ftran.engine.notices import deliver_due
from ftran.features.history import events
from ftran.outbox import publishing
from ftran.store import files
from tests.fixtures.http import Reply
from tests.fixtures.site import FTRAN, finish
from tests.fixtures.webhook import SECRET
from tests.once.forked import run_to_kill
from tests.outbox.payments import engine_of

TABLES = """
CREATE TABLE account (code text PRIMARY KEY, balance integer CHECK (balance < 900), note text);
CREATE TABLE depot (code text PRIMARY KEY)"""
ENTITIES = """
[entities.account.sections]
Balance = { table = "account", code = "code" }
[entities.depot.sections]
Depot = { table = "depot", code = "code" }
"""
TYPE = """
key = ["code"]
{top}
[file]
format = "csv"
[[fields]]
name = "code"
[[fields]]
name = "balance"
type = "integer"
{balance}
[[services]]
kind = "upsert"
table = "account"
match = ["code"]
{more}
"""


def subscriber(webhook, name="crm", more="", entity="account", url=None):
    return (
        f'[subscribers.{name}]\nurl = "{url or webhook.url}/{name}?token=hush"\nsecret_file = "secret"\n'
        f'entities = ["{entity}"]\n{more}\n'
    )


def set_up(site, config, top="", balance="", more="", unit_records=1000, **scripts):
    (site.home / "secret").write_text(SECRET)
    site.sql(TABLES)
    site.configure(f"unit_records = {unit_records}", ENTITIES + config)
    site.request_type(TYPE.format(top=top, balance=balance, more=more), **scripts)
    assert site.ftran("db", "migrate").exit == 0


def drop(site, *rows, name="a.csv"):
    site.drop(name, "code,balance\n" + "".join(f"{row}\n" for row in rows))


def taken(webhook):
    return [event for post in webhook.events for event in post.get("events", ())]


def balances(events):
    return [(event["code"], event["Balance"]["balance"]["after"]) for event in events]


def deliver(site):
    with engine_of(site) as engine:
        return deliver_due(engine, None)


def test_a_subscriber_that_fails_and_recovers_ends_with_every_change_in_order_despite_kills(site, webhook):
    set_up(site, subscriber(webhook, more="max_events = 4\nretry_seconds = 0"), unit_records=20)
    drop(site, *(f"A{n % 12},{n}" for n in range(120)))

    webhook.status = 503
    run_to_kill(site, "after", "ftran.engine.outcomes:publish", 3, *site.run_arguments("--threads", 2))
    done = site.run("--threads", 2)
    assert done.exit == 0 and "have not reached the subscriber crm" in done.stderr
    assert webhook.tries and not webhook.events
    webhook.status = 200
    run_to_kill(site, "before", "ftran.outbox.deliveries:note_progress", 2, "outbox", "--deliver")
    webhook.status = 500
    assert site.ftran("outbox", "--deliver").exit == 1
    webhook.status = 200
    assert site.ftran("outbox", "--deliver").exit == 0

    once = {event["id"]: event for event in taken(webhook)}
    assert len(webhook.events) == len({post["id"] for post in webhook.events}) + 1
    assert max(len(post["events"]) for post in webhook.events) == 4
    assert all(event == once[event["id"]] for event in taken(webhook))
    for code in (f"A{n}" for n in range(12)):
        kept = [event.event_id for event in events.history(site.db, "account", code)]
        assert [event["id"] for event in once.values() if event["code"] == code] == kept
    assert sorted(dict(balances(once.values())).items()) == sorted(
        site.sql("SELECT code, balance::text FROM account")
    )


@pytest.mark.parametrize(
    ("top", "published"),
    [("", "ABCEF"), ("atomic = true", ""), ("max_errors = 0", "AB")],
    ids=["savepoint", "atomic", "max_errors"],
)
def test_work_that_rolled_back_is_never_posted(site, webhook, top, published):
    more = '[[services]]\nkind = "sql"\nfile = "refuse.sql"'
    refuse = "SELECT record_no, 'no' AS message FROM records WHERE code = 'D'"
    set_up(site, subscriber(webhook), f"serial = true\n{top}", more=more, unit_records=2, refuse=refuse)
    drop(site, *(f"{code},1" for code in "ABCDEF"))
    site.run("--threads", 1)
    assert [event["code"] for event in taken(webhook)] == list(published)
    assert site.sql("SELECT code FROM account ORDER BY 1") == [(code,) for code in published]


def test_an_atomic_file_posts_each_change_once_and_those_of_deferred_triggers_too(site, webhook):
    set_up(
        site,
        subscriber(webhook) + subscriber(webhook, "yard", entity="depot"),
        "atomic = true",
        unit_records=2,
    )
    site.sql("""
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO depot VALUES (lower(NEW.code)); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER t AFTER INSERT ON account INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION f()""")
    drop(site, *(f"{code},1" for code in "ABCDE"))
    assert site.run().exit == 0
    assert sorted(event["code"] for event in taken(webhook)) == list("ABCDEabcde")


def test_a_flagged_post_alerts_shows_its_rows_and_holds_up_only_its_subscriber(site, webhook, endpoint):
    endpoint.script, endpoint.always = [Reply()], Reply(500)
    failing = subscriber(
        webhook, "erp", "max_tries = 2\nretry_seconds = 1000\nmax_events = 1", url=endpoint.url
    )
    set_up(site, subscriber(webhook) + failing + webhook.toml(site.home), "serial = true", unit_records=2)
    drop(site, "A,1", "B,2", "A,3")
    assert site.run().exit == 0
    assert (len(taken(webhook)), deliver(site), len(endpoint.posts)) == (3, 0, 2)
    listed = site.ftran("outbox", "--deliver").output
    assert "answered 500" in listed and "hush" not in listed
    site.ftran("outbox", "--deliver")
    assert (webhook.kinds[-1], len(endpoint.posts)) == ("delivery_flagged", 3)
    (flagged,) = site.ftran("outbox", "--state", "flagged", "--json").lines
    assert balances(site.ftran("outbox", "--rows", flagged["delivery_id"]).lines) == [("B", "2")]
    assert "A post is flagged" in site.ftran("check").stdout
    assert site.ftran("purge", "--older-than", 0, "--json").json["files_kept"] == 1

    endpoint.always = Reply()
    assert site.ftran("outbox", "--send-flagged").exit == 0
    sent = balances(event for post in endpoint.posts for event in json.loads(post.body)["events"])
    assert sent == [("A", "1"), *[("B", "2")] * 3, ("A", "3")]
    assert site.ftran("check").exit == 0
    assert site.ftran("purge", "--older-than", 0, "--json").json["files"] == 1


def test_changes_that_commit_out_of_id_order_all_arrive_and_each_row_s_in_order(site, webhook):
    set_up(site, subscriber(webhook, more="retry_seconds = 0"))
    drop(site, "A,0", "B,0")
    site.run()
    webhook.events.clear()

    def change(engine, code, balance):
        engine.connection.execute("UPDATE account SET balance = %s WHERE code = %s", [balance, code])
        # As on a worker, which has no ftran.toml.
        bare = msgspec.structs.replace(engine.home, subscribers={}, entities={})
        assert publishing.publish(engine.connection, bare, files.get(engine.connection, 1))

    with engine_of(site) as slow, engine_of(site) as quick, slow.connection.transaction():
        change(slow, "A", 1)
        with quick.connection.transaction():
            change(quick, "B", 2)
        webhook.status = 503
        assert deliver(site) == 0
        change(slow, "B", 3)
    webhook.status = 200
    assert deliver(site) == 3
    assert balances(taken(webhook)) == [("B", "2"), ("A", "1"), ("B", "3")]


def test_a_command_that_must_leave_stops_between_posts_and_the_next_goes_on(site, webhook, monkeypatch):
    set_up(site, subscriber(webhook, more="max_bytes = 700"))
    monkeypatch.setattr("ftran.outbox.webhook._TIME_SLICE_SECONDS", 0)
    monkeypatch.setattr("ftran.outbox.webhook._SLICE_TO_START_UP", 0)
    drop(site, *(f"A{n},{n}" for n in range(6)))
    site.run("--threads", 1)
    site.ftran("outbox", "--deliver")
    assert balances(taken(webhook)) == [(f"A{n}", str(n)) for n in range(6)]
    assert [len(post["events"]) for post in webhook.events] == [2, 2, 2]
    assert site.ftran("outbox", "--send-again", 1).exit == 0
    assert webhook.events[:3] == webhook.events[3:]


@pytest.mark.parametrize(
    ("field", "setting", "withheld"),
    [
        ("sensitive = true", "", ["code", "balance"]),
        ("sensitive = true", "confidential_values = true", []),
        ("", 'withhold = ["balance"]', ["balance"]),
    ],
)
def test_confidential_values_go_only_to_a_subscriber_cleared_for_them(
    site, webhook, field, setting, withheld
):
    set_up(site, subscriber(webhook, more=setting), balance=field)
    drop(site, "A,777")
    site.run()
    (event,) = taken(webhook)
    assert (event["code"], event["withheld"], '"777"' in json.dumps(event)) == ("A", withheld, not withheld)


def test_a_subscriber_is_checked_registered_and_can_be_given_up(site, webhook):
    set_up(site, "")
    drop(site, "A,1")
    site.run()
    assert site.sql("SELECT count(*) FROM ftran.outbox_event") == [(0,)]
    for mistake in (subscriber(webhook, entity="acount"), subscriber(webhook, more='withhold = ["balanse"]')):
        site.configure(rest=ENTITIES + mistake)
        assert "INVALID_CONFIG" in site.ftran("db", "migrate").stderr
    site.configure(rest=ENTITIES + subscriber(webhook))
    assert "does not know the subscriber crm" in site.ftran("check").stdout
    webhook.status = 500
    drop(site, "A,2", name="b.csv")
    assert "ftran db migrate" in site.run().stderr
    assert "crm gets the changes of account" in site.ftran("db", "migrate").stdout
    site.configure(rest=ENTITIES)
    assert "no longer a subscriber" in site.ftran("db", "migrate").stdout
    assert "Dismissed 1." in site.ftran("outbox", "--dismiss-subscriber", "crm").stdout


def test_two_request_types_on_a_worker_without_a_home_are_posted_as_history_has_them(site, webhook, tmp_path):
    set_up(site, subscriber(webhook), unit_records=5)
    site.sql("DELETE FROM ftran.subscriber")  # As if nobody had run `ftran db migrate` since it was added.
    site.request_type(TYPE.format(top="", balance="", more=""), "U")
    drop(site, *(f"A,{n}" for n in range(40)))
    site.drop("b.csv", "code,balance\n" + "".join(f"A,{n}\n" for n in range(100, 140)), "other")
    pool = ("--thread-pool", "night")
    environment = os.environ | {"FTRAN_DATABASE_URL": site.url}
    with subprocess.Popen(
        [*FTRAN, "worker", *pool, "--threads", "2"], cwd=tmp_path, env=environment
    ) as worker:
        try:
            other = site.start("run", "--request-type", "U", "--file-path", "@SHARED_DIR/other", *pool)
            assert (site.run(*pool).exit, finish(other).exit) == (0, 0)
        finally:
            worker.kill()
    assert site.ftran("outbox", "--deliver").exit == 0
    kept = [event.event_id for event in events.history(site.db, "account", "A")]
    assert [event["id"] for event in taken(webhook)] == kept
    assert {post["request_type"] for post in webhook.events} == {"T", "U"}
