"""A cron line fires when cronsim, which follows Debian's cron, says that it should.

cronsim only reads the line, on a clock that never changes. What happens when the clocks do is ftran's own
rule, which the test states by looking at each minute in turn.
"""

from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from ftran.config.settings import Feed
from ftran.errors import FtranError
from ftran.features.feeds.cron import Cron
from tests.fuzz.mutation import fuzzed, mutated, outcome

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
DAYS = "sun mon tue wed thu fri sat"
FIELDS = [(0, 59, ""), (0, 23, ""), (1, 28, ""), (1, 12, MONTHS), (0, 7, DAYS)]
START = datetime(2026, 1, 1, tzinfo=UTC)
# Days on which the clocks change: at 2, at midnight, and by half an hour.
CHANGES = {
    "America/New_York": ["2026-03-08", "2026-11-01"],
    "America/Santiago": ["2026-04-05", "2026-09-06"],
    "Australia/Lord_Howe": ["2026-04-05", "2026-10-04"],
}


def firings(cron, moment):
    while True:
        yield (moment := cron.next_after(moment))


def of_line(line):
    return Cron.of("f", Feed(request_type="T", path="in", cron=line, timezone="UTC"))


def assert_fires_as_cronsim(cron, line, start):
    assert list(islice(firings(cron, start), 4)) == list(islice(CronSim(line, start), 4)), (line, start)


def spelled(rng, low, high, names):
    def number(value):
        name = dict(enumerate(names.split(), low)).get(value, str(value))
        return rng.choice([str(value), f"{value:02}", name, name.upper()])

    def term():
        first, last = map(number, sorted(rng.choices(range(low, high + 1), k=2)))
        step = rng.randint(1, 9)
        return rng.choice(
            [first, f"{first}-{last}", f"{first}-{last}/{step}", f"{first}/{step}", f"*/{step}"]
        )

    return rng.choice(["*", term(), ",".join(term() for _ in range(rng.randint(2, 3)))])


@fuzzed(60)
def test_a_line_in_any_spelling_fires_when_cron_would(rng):
    line = " ".join(spelled(rng, *field) for field in FIELDS)
    assert_fires_as_cronsim(of_line(line), line, START + timedelta(minutes=rng.randrange(10**6)))


def test_a_range_of_weekdays_may_end_on_sunday():
    assert_fires_as_cronsim(of_line("0 6 * * fri-sun"), "0 6 * * 5-7", START)


def times(line, zone, start, end):
    first, last = start - timedelta(hours=15), end + timedelta(hours=15)
    walls = set(takewhile(lambda wall: wall <= last, CronSim(line, first)))
    if line.split()[1].startswith("*"):
        each = (start + timedelta(minutes=n) for n in range((end - start) // timedelta(minutes=1) + 1))
        found = {moment for moment in each if moment.astimezone(zone).replace(tzinfo=UTC) in walls}
    else:
        found = {wall.replace(tzinfo=zone).astimezone(UTC) for wall in walls}
    return sorted(moment for moment in found if start < moment <= end)


@fuzzed(30)
def test_a_line_fires_at_the_minutes_that_it_names_while_the_clocks_change(rng):
    line = " ".join(
        rng.choice(choices.split())
        for choices in (
            "0 30 15,45 10,45 */20 5-50/15 */60 7-7/2",
            "* */2 */3 */24 0 2 23 1-3 2,3 0-23/12",
            "* * * 1-8 */2 5,6",
            "* * * mar-nov */1 jan-dec/1",
            "* * * 0 7 sat-7 1-5 */2 */8",
        )
    )
    zone = ZoneInfo(rng.choice(list(CHANGES)))
    midnight = datetime.fromisoformat(rng.choice(CHANGES[zone.key])).replace(tzinfo=zone).astimezone(UTC)
    start, end = midnight + timedelta(minutes=rng.randint(-600, 240)), midnight + timedelta(hours=26)
    found = list(takewhile(lambda moment: moment <= end, firings(Cron(line, zone), start)))
    assert found == times(line, zone, start, end), (line, zone.key, start)


@fuzzed(100)
def test_a_damaged_line_is_refused_unless_cron_takes_it_and_then_means_the_same(rng):
    line = mutated(rng, "*/5 6-8,20 1 jan-mar mon-fri", [*"0179*/-,? #٣", "last", "dec", "sun"])
    if cron := outcome(of_line, line):
        # cronsim reads a range that ends on sun as going backwards.
        assert_fires_as_cronsim(cron, line.replace("mon-sun", "1-7"), START)


@pytest.mark.parametrize("line", ["0 0 L * *", "0 0 * * 5L", "0 0 * * 1#2", "0 0 0 * * *", "0 0 30 feb *"])
def test_a_line_that_is_beyond_cron_or_never_comes_true_is_refused(line):
    with pytest.raises(FtranError, match=r"feeds\.f\.cron cannot be used"):
        of_line(line)
