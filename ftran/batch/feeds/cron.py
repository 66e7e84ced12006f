"""A crontab line, read as cron reads it. APScheduler's own reading differs in three ways.

It counts weekdays from Monday, it needs both the day of the month and the weekday to match, and it runs a
fixed time twice on the night that the clocks go back.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from apscheduler.triggers.cron import CronTrigger  # type: ignore[import-untyped]

from ftran.config import toml
from ftran.config.feed import Feed

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY_RANGE = re.compile(r"(?:\*|(?P<first>[0-7])(?:-(?P<last>[0-7]))?)(?:/(?P<step>[1-7]))?")
_FORM = 'Write minute, hour, day, month and weekday, such as "30 6 * * mon-fri".'


class Cron:
    def __init__(self, line: str, zone: tzinfo | None) -> None:
        """Raises ValueError for a line that is wrong, or that never comes true."""
        if len(parts := line.lower().split()) != 5:
            raise ValueError(f"it has {len(parts)} parts, not 5")
        minute, hour, day, month, weekday = parts
        if re.search(r"[a-z]/", month):
            raise ValueError("a step needs months as numbers")
        self._zone = zone
        self._is_fixed_time = not hour.startswith("*")
        weekdays = _weekday_names(weekday)
        either = not day.startswith("*") and not weekday.startswith("*")
        # A fixed time is worked out on the wall clock, for which UTC stands in.
        clock = {"minute": minute, "hour": hour, "timezone": UTC if self._is_fixed_time else zone}
        self._triggers = [
            CronTrigger(month=month, day=one_day, day_of_week=one_weekday, **clock)
            for one_day, one_weekday in ([(day, "*"), ("*", weekdays)] if either else [(day, weekdays)])
        ]
        self.next_after(datetime.now(UTC))

    @classmethod
    def of(cls, name: str, feed: Feed) -> "Cron | None":
        with toml.naming("ftran.toml"):
            try:
                return None if feed.cron is None else cls(feed.cron, feed.zone)
            except ValueError as error:
                raise toml.Mistake(f"feeds.{name}.cron cannot be used: {error}.", _FORM) from None

    def next_after(self, moment: datetime) -> datetime:
        if not self._is_fixed_time:
            return self._next_match(moment)
        # From a little before, since a time that the clocks skip comes later than it reads.
        wall = moment.astimezone(self._zone).replace(tzinfo=UTC) - timedelta(hours=2)
        while True:
            wall = self._next_match(wall)
            if (found := wall.replace(tzinfo=self._zone, fold=0).astimezone(UTC)) > moment:
                return found

    def _next_match(self, moment: datetime) -> datetime:
        start = moment.astimezone(UTC) + timedelta(microseconds=1)
        found = [at for trigger in self._triggers if (at := trigger.get_next_fire_time(None, start))]
        if not found:
            raise ValueError("no such day ever comes")
        earliest: datetime = min(at.astimezone(UTC) for at in found)
        return earliest


def _weekday_names(field: str) -> str:
    numbers = re.sub(r"(?<!sun)-sun", "-7", field)
    for number, name in enumerate(_DAYS[:7]):
        numbers = re.sub(rf"\b{name}\b", str(number), numbers)
    names: set[str] = set()
    for part in numbers.split(","):
        if found := _DAY_RANGE.fullmatch(part):
            first = int(found["first"] or 0)
            last = int(found["last"] or (first if found["first"] and not found["step"] else 7))
        if not found or first > last:
            raise ValueError(f"{field} names no weekdays")
        names.update(_DAYS[first : last + 1 : int(found["step"] or 1)])
    return ",".join(sorted(names))
