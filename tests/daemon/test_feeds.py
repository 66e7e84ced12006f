"""The daemon at work on its feeds, as a process of its own."""

import json
import os
from datetime import UTC, datetime, timedelta

from tests.daemon.running import QUICK, alerts, await_looks, feed, files, running, until, with_checksum
from tests.invariants import Ledger, check_invariants
from tests.run.payments import TYPE, UNSEQUENCED, paid, payments

HOURLY = "every_seconds = 3600"


def batches(site):
    return site.sql("SELECT count(*) FROM ftran.batch_run")[0][0]


def test_a_watched_folder_waits_quietly_for_a_whole_file_and_its_checksum(site):
    ledger = Ledger(site)
    waits = feed("brief", "other", "checksum_wait_seconds = 0.3", schedule=HOURLY)
    site.configure("validate_checksum = true\nsettle_seconds = 1", QUICK + feed(schedule=HOURLY) + waits)
    site.drop("lone.csv", ledger.file(applied=False), "other")
    first, second = with_checksum("a.csv", ledger.file()), with_checksum("b.csv", ledger.file())
    with running(site) as daemon:
        assert until(lambda: daemon.said("lone.csv"))[0]["code"] == "CHECKSUM_FAILED"
        quiet = (batches(site), daemon.lines)
        site.drop("a.csv", first["a.csv"][:100])
        for name, content in second.items():
            site.drop(name, content)
        await_looks(site)
        site.drop("a.csv.checksum", first["a.csv.checksum"])
        await_looks(site)
        assert (batches(site), daemon.lines) == quiet
        assert site.ftran("status", "--json").json["feeds"][0]["waiting_files"] == 2
        site.drop("a.csv", first["a.csv"])
        (line,) = until(lambda: daemon.said("b.csv"))
        assert (line["feed"], line["status"], line["processed"], line["failed"]) == (
            "acme",
            "COMPLETE",
            32,
            8,
        )
        assert daemon.get("/health").json() == {"healthy": True, "problems": []}
        metrics = daemon.get("/metrics").text
        assert 'ftran_feed_failed_records_24h{feed="acme"} 16.0' in metrics
        assert 'ftran_feed_refused_files_24h{feed="brief"} 1.0' in metrics
        assert "b.csv (COMPLETE" in site.ftran("status").stdout
        assert (daemon.stop(), daemon.lines[-1]["message"]) == (0, "Stopped.")
    ledger.check()
    done = site.ftran("status", "--json")
    assert (done.exit, done.json["daemons"], done.json["feeds"][0]["state"]) == (1, 0, "stopped")


def test_without_an_archive_finished_files_are_ignored_and_idle_polls_leave_no_trace(bank):
    bank.request_type(UNSEQUENCED)
    bank.configure("archive = false", QUICK + feed())
    bank.drop("old.csv", payments("a,1"))
    bank.run()
    bank.drop("bad.csv", payments("b,1", count=5))
    bank.drop("new.csv", payments("c,1"))
    bank.drop(os.fsdecode(b"caf\xe9.csv"), payments("d,1"))
    with running(bank) as daemon:
        until(lambda: daemon.said("new.csv"))
        quiet = (batches(bank), daemon.lines)
        await_looks(bank)
        assert (batches(bank), daemon.lines, len(daemon.said("not UTF-8"))) == (*quiet, 1)
    assert files(bank) == {"old.csv": "COMPLETE", "bad.csv": "COUNT_MISMATCH", "new.csv": "COMPLETE"}


def test_two_daemons_take_each_file_once(site):
    ledger = Ledger(site)
    site.configure("validate_checksum = true", QUICK + feed(more='error_log_path = "@SHARED_DIR/log"'))
    dropped = {}
    with running(site) as one, running(site) as other:
        for number in range(20):
            for name, content in with_checksum(f"{number:02}.csv", ledger.file(10)).items():
                dropped[name] = site.drop(name, content) and content
            if number % 5 == 0:
                until(lambda number=number: len(files(site)) > number)
        until(lambda: len(files(site)) == 20)
        assert site.ftran("status", "--json").json["daemons"] == 2
        assert (one.stop(), other.stop()) == (0, 0)
        assert [line for line in one.lines + other.lines if line.get("code")] == []
    ledger.check()
    check_invariants(site, dropped)


def test_a_hung_server_holds_up_no_feed_of_its_type_and_is_used_again_once_back(
    bank, relay, tmp_path, alerting
):
    bank.request_type(UNSEQUENCED)
    (remote := tmp_path / "remote").mkdir()
    location = relay.sshd.location_toml(remote, "FAR") + "timeout_seconds = 600\n"
    bank.configure(rest=QUICK + alerting + location + feed() + feed("far", "@FAR"))
    with running(bank) as daemon:
        await_looks(bank, "far", 1)
        relay.after(100_000, relay.stall)
        (tmp_path / "big.csv").write_text(payments(*(f"{number:0>200},1" for number in range(3000))))
        (tmp_path / "big.csv").rename(remote / "big.csv")
        until(lambda: relay.bytes > 100_000)
        bank.drop("near.csv", payments("near,1"))
        assert until(lambda: files(bank)) == {"near.csv": "COMPLETE"}
        relay.cut()
        until(lambda: daemon.said("far: the fault has passed"))
        until(lambda: "big.csv" in files(bank))
    assert (len(paid(bank)), alerts(bank)) == (3001, ["batch_failed"])


def test_a_broken_type_alerts_once_holds_up_no_other_and_is_picked_up_when_mended(bank, alerting, endpoint):
    bank.request_type("this is not TOML", "BROKEN")
    bank.configure(rest=QUICK + alerting + feed() + feed("other", "other", code="BROKEN"))
    bank.drop("x.csv", payments("x,1"), "other")
    bank.drop("a.csv", payments("a,1"))
    with running(bank) as daemon:
        until(lambda: files(bank) and endpoint.posts)
        await_looks(bank, "other")
        assert [one["state"] for one in bank.ftran("status", "--json").json["feeds"]] == ["ok", "failing"]
        assert daemon.get("/health").status_code == 200
        bank.request_type(TYPE, "BROKEN")
        with (bank.home / "ftran.toml").open("a") as config:
            config.write("# edited\n")
        until(lambda: daemon.said("fault has passed") and daemon.said("ftran.toml has changed"))
        until(lambda: paid(bank) == ["a", "x"])
        assert len(daemon.said("INVALID_CONFIG")) == 1
    assert (alerts(bank), len(endpoint.posts)) == (["batch_failed"], 1)


def test_files_that_settle_out_of_order_run_by_number_and_a_held_one_waits_for_its_release(bank, alerting):
    bank.configure("validate_checksum = true", QUICK + alerting + feed())
    dropped = {}
    for name, number in (("a.csv", 2), ("b.csv", 1), ("c.csv", 4)):
        dropped |= with_checksum(name, payments(f"{number},1", sequence=number).encode())
    late = dropped.pop("b.csv.checksum")
    for name, content in dropped.items():
        bank.drop(name, content)
    with running(bank) as daemon:
        await_looks(bank, count=1)
        bank.drop("b.csv.checksum", late)
        until(lambda: daemon.said("SEQUENCE_GAP"))
        # The first batch changed how things stand, so one more is tried.
        until(lambda: batches(bank) == 2)
        await_looks(bank)
        assert (paid(bank), batches(bank)) == (["1", "2"], 2)
        assert bank.ftran("release", 3).exit == 0
        until(lambda: daemon.said("fault has passed"))
    assert (paid(bank), alerts(bank)) == (["1", "2", "4"], ["file_stopped"])


def test_a_cron_feed_runs_only_at_its_times_or_for_one_that_a_restart_just_missed(bank):
    bank.request_type(UNSEQUENCED)
    now = datetime.now(UTC)
    feeds = ""
    for name, minutes_ago in (("missed", 5), ("long_past", 120), ("new", 5)):
        at = now - timedelta(minutes=minutes_ago)
        feeds += feed(name, name, schedule=f'cron = "{at.minute} {at.hour} * * *"\ntimezone = "UTC"')
        bank.drop(f"{name}.csv", payments(f"{name},1"), name)
    bank.configure(rest=QUICK + feeds)
    bank.ftran("status")
    bank.sql("""INSERT INTO ftran.feed_state (feed_name, looked_at)
                SELECT unnest(ARRAY['missed', 'long_past']), now() - interval '1 day'""")
    with running(bank):
        tomorrow = "SELECT count(*) FROM ftran.feed_state WHERE next_due > now() + interval '21 hours'"
        until(lambda: bank.sql(tomorrow) == [(3,)])
    assert paid(bank) == ["missed"]


def test_each_missed_deadline_is_one_alert_even_if_the_daemon_was_down(bank, alerting, endpoint):
    bank.request_type(UNSEQUENCED)
    due = (datetime.now(UTC) - timedelta(minutes=2)).replace(second=0, microsecond=0)
    days = json.dumps(["mon", "tue", "wed", "thu", "fri", "sat", "sun"])
    expect = f"""timezone = "UTC"
        expect.by = "{due:%H:%M}"
        expect.after = "{due - timedelta(hours=1):%H:%M}"
        expect.days = {days}
        expect.holidays = [{due - timedelta(days=1):%Y-%m-%d}]"""
    bank.configure(rest=QUICK + alerting + feed(more=expect) + feed("punctual", "other", expect))
    bank.drop("p.csv", payments("p,1"), "other")
    bank.ftran("run", "--feed", "punctual")
    bank.sql("UPDATE ftran.file_request SET accepted_at = %s", due - timedelta(minutes=1))
    rewind = """INSERT INTO ftran.feed_state (feed_name, judged_until) VALUES ('acme', %s), ('punctual', %s)
                ON CONFLICT (feed_name) DO UPDATE SET judged_until = excluded.judged_until"""
    for _ in range(2):
        bank.sql(rewind, due - timedelta(days=2, hours=5), due - timedelta(hours=5))
        with running(bank):
            until(lambda: bank.sql("SELECT DISTINCT judged_until FROM ftran.feed_state") == [(due,)])
            until(lambda: len(endpoint.posts) >= 2)
            assert [one["state"] for one in bank.ftran("status", "--json").json["feeds"]] == ["late", "ok"]
    keys = [f"late acme {(due - timedelta(days=days)).isoformat()}" for days in (2, 0)]
    assert [key for (key,) in bank.sql("SELECT key FROM ftran.outbox_event ORDER BY key")] == keys
    bank.drop("a.csv", payments("a,1"))
    bank.ftran("run", "--feed", "acme")
    assert "LATE" not in bank.ftran("status").stdout


def test_a_file_that_lay_on_the_server_in_time_is_not_late_though_taken_afterwards(bank, sshd):
    due = (datetime.now(UTC) - timedelta(minutes=2)).replace(second=0, microsecond=0)
    expect = f"""timezone = "UTC"
        expect.by = "{due:%H:%M}"
        expect.after = "{due - timedelta(hours=1):%H:%M}"
        expect.days = ["{due.strftime("%a").lower()}"]"""
    feeds = ""
    for name, minutes in (("taken", -10), ("lying", -10), ("late", 1)):
        path = bank.drop("p.csv", payments(f"{name},1"), name)
        os.utime(path, (0, due.timestamp() + minutes * 60))
        feeds += feed(name, name, expect, schedule="")
    bank.configure(rest=QUICK + sshd.location_toml(bank.shared) + feeds)
    assert bank.ftran("run", "--feed", "taken").exit == 0
    rewind = "INSERT INTO ftran.feed_state (feed_name, judged_until) SELECT unnest(%s::text[]), %s"
    bank.sql(rewind, ["taken", "lying", "late"], due - timedelta(hours=5))
    with running(bank):
        until(lambda: bank.sql("SELECT DISTINCT judged_until FROM ftran.feed_state") == [(due,)])
    assert bank.sql("SELECT feed_name FROM ftran.feed_state WHERE missed_at IS NOT NULL") == [("late",)]
