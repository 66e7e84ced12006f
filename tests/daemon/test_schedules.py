"""Cron lines, deadlines, and mistakes in either."""

import re
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from ftran.config.settings import Expectation, Feed
from ftran.features.feeds.cron import Cron
from ftran.features.feeds.status import next_window
from tests.daemon.running import feed

NEW_YORK = ZoneInfo("America/New_York")


def times(line, start, count, shown="%a %d %H:%M"):
    cron, moment, found = Cron(line, NEW_YORK), datetime.fromisoformat(start).replace(tzinfo=NEW_YORK), []
    for _ in range(count):
        moment = cron.next_after(moment.astimezone(UTC))
        found.append(moment.astimezone(NEW_YORK).strftime(shown))
    return found


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [
        ("0", "Sun Sun Sun"),
        ("7", "Sun Sun Sun"),
        ("1-5", "Mon Tue Wed Thu Fri Mon"),
        ("MON-fri", "Mon Tue Wed Thu Fri Mon"),
        ("5-7", "Fri Sat Sun Fri"),
        ("fri-sun", "Fri Sat Sun Fri"),
        ("0-1,3", "Mon Wed Sun Mon"),
        ("*/2", "Tue Thu Sat Sun Tue"),
    ],
)
def test_weekdays_are_numbered_as_in_cron(weekdays, expected):
    assert times(f"0 6 * * {weekdays}", "2026-06-01", len(expected.split()), "%a") == expected.split()


def test_a_day_of_the_month_and_a_weekday_each_suffice():
    assert times("0 6 10 * fri", "2026-06-01", 3, "%a %d") == ["Fri 05", "Wed 10", "Fri 12"]


def test_a_fixed_time_runs_once_on_the_nights_that_the_clocks_change():
    assert times("30 2 * * *", "2026-03-07 12:00", 2) == ["Sun 08 03:30", "Mon 09 02:30"]
    assert times("30 2 * * *", "2026-03-08 03:10", 1) == ["Sun 08 03:30"]
    assert times("30 1 * * *", "2026-10-31 12:00", 2) == ["Sun 01 01:30", "Mon 02 01:30"]


def test_an_hourly_line_runs_every_real_hour():
    assert times("0 * * * *", "2026-11-01 00:30", 3, "%H %Z") == ["01 EDT", "01 EST", "02 EST"]
    assert times("0 * * * *", "2026-03-08 00:30", 3, "%H %Z") == ["01 EST", "03 EDT", "04 EDT"]


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ('cron = "0 6 * *"', "4 parts"),
        ('cron = "0 25 * * *"', "feeds.acme.cron"),
        ('cron = "0 6 * * 8"', "no weekdays"),
        ('cron = "0 6 30 2 *"', "no such day"),
        ('cron = "0 6 * * *"\nevery_seconds = 5', "not both"),
        ('cron = "0 6 * * *"\ntimezone = "Mars/Olympus"', "no time zone"),
        ('expect = { by = "6am" }', '"06:00"'),
    ],
)
def test_a_wrong_schedule_fails_the_check_and_stops_the_daemon_from_starting(site, schedule, words):
    site.request_type('fields = [{name = "id"}]\nprocess = false')
    site.configure(rest=feed(schedule=schedule))
    for command in ("check", "daemon"):
        done = site.ftran(command)
        assert (done.exit, "INVALID_CONFIG" in done.output, words in done.output) == (1, True, True)


def test_the_check_shows_the_next_run_and_deadline_and_whether_anyone_would_hear_of_it(bank, alerting):
    schedule = 'cron = "5 4 * * sun"\ntimezone = "UTC"\nexpect = { by = "06:00", days = ["tue"] }'
    for more, is_unheard in (("", True), (alerting, False)):
        bank.configure(rest=more + feed(schedule=schedule))
        done = bank.ftran("check")
        said = " ".join(done.output.split())
        assert re.search(r"next run Sun \S+ 04:05 UTC; next expected by Tue \S+ 06:00 UTC", said), said
        assert (done.exit, "names no one" in said) == (0, is_unheard)


def window(after, **expect):
    expectation = Expectation(by="06:00", holidays=(date(2026, 3, 9),), **expect)
    one = Feed(request_type="T", path="in", timezone="America/New_York")
    found = next_window(one, expectation, datetime.fromisoformat(f"{after}Z"))
    return f"{found.opens:%a %d %H:%M} to {found.deadline:%a %d %H:%M}"


def test_a_deadline_passes_over_weekends_and_holidays_and_follows_the_clocks():
    assert window("2026-03-06 10:59") == "Fri 06 05:00 to Fri 06 11:00"
    assert window("2026-03-06 11:00") == "Tue 10 04:00 to Tue 10 10:00"


def test_a_window_that_opens_in_the_evening_opens_on_the_working_day_before():
    found = next_window(
        Feed(request_type="T", path="in", timezone="UTC"),
        Expectation(by="06:00", after="18:00"),
        datetime(2026, 6, 6, tzinfo=UTC),
    )
    assert (f"{found.opens:%a %H}", f"{found.deadline:%a %H}") == ("Fri 18", "Mon 06")


def test_a_line_that_follows_the_clock_skips_the_hour_that_the_clock_skips():
    assert times("30 */2 * * *", "2026-03-08 00:00", 2, "%H:%M") == ["00:30", "04:30"]
