"""A cron line fires when a look at each minute in turn says that it should, in any time zone."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from ftran.batch.feeds.cron import Cron
from ftran.config.feed import Feed
from tests.fuzz.mutation import fuzzed, mutated, outcome

RANGES = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)]
NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
DAYS = "sun mon tue wed thu fri sat"
# Days on which the clocks change: at 2, at midnight, and by half an hour.
CHANGES = {
    "America/New_York": ["2026-03-08", "2026-11-01"],
    "America/Santiago": ["2026-04-05", "2026-09-06"],
    "Australia/Lord_Howe": ["2026-04-05", "2026-10-04"],
}


def numbers(field, low, high):
    """Raises ValueError for what is no cron field."""
    names = {12: enumerate(NAMES.split(), 1), 7: enumerate(DAYS.split())}.get(high, ())
    field = re.sub("(?<!sun)-sun", "-7", field) if high == 7 else field
    for number, name in names:
        field = re.sub(rf"\b{name}\b", str(number), field)
    found = set()
    for part in field.split(","):
        if not (match := re.fullmatch(r"(?:\*|([0-9]+)(?:-([0-9]+))?)(?:/([0-9]+))?", part)):
            raise ValueError(part)
        first = int(match[1] or low)
        last = int(match[2] or (first if match[1] and not match[3] else high))
        if not low <= first <= last <= high:
            raise ValueError(part)
        found.update(range(first, last + 1, int(match[3] or 1)))
    return found


def times(line, zone, start, end):
    fields = line.split()
    minutes, hours, days, months, weekdays = (
        numbers(f, *ends) for f, ends in zip(fields, RANGES, strict=True)
    )
    needed = all if fields[2].startswith("*") or fields[4].startswith("*") else any

    def matches(wall):
        if not (wall.minute in minutes and wall.hour in hours and wall.month in months):
            return False
        return needed([wall.day in days, weekdays & {wall.isoweekday(), wall.isoweekday() % 7}])

    each = [start + timedelta(minutes=n) for n in range(-900, (end - start) // timedelta(minutes=1) + 900)]
    if fields[1].startswith("*"):
        found = {moment for moment in each if matches(moment.astimezone(zone))}
    else:
        found = {wall.replace(tzinfo=zone).astimezone(UTC) for wall in each if matches(wall)}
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
            "* * * 0 7 sat-sun 1-5 */2 */8",
        )
    )
    zone = ZoneInfo(rng.choice(list(CHANGES)))
    midnight = datetime.fromisoformat(rng.choice(CHANGES[zone.key])).replace(tzinfo=zone).astimezone(UTC)
    start, end = midnight + timedelta(minutes=rng.randint(-600, 240)), midnight + timedelta(hours=26)
    cron, moment, found = Cron(line, zone), start, []
    while (moment := cron.next_after(moment)) <= end:
        found.append(moment)
    assert found == times(line, zone, start, end), (line, zone.key, start)


@fuzzed(100)
def test_a_line_that_is_no_crontab_line_is_refused(rng):
    line = mutated(rng, "*/5 6-8,20 1 jan-mar mon-fri", [*"0179*/-,? #٣", "last", "dec", "sun"])
    if outcome(Cron.of, "f", Feed(request_type="T", path="in", cron=line)):
        assert all(numbers(field, *ends) for field, ends in zip(line.split(), RANGES, strict=True))
