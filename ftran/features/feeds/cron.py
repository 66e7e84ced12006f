"""A crontab line, read as cron reads it. APScheduler only finds its matches on a clock that never changes.

It counts weekdays from Monday, needs both the day of the month and the weekday to match, takes some lines
that cron does not, and misplaces times on the nights that the clocks change.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo

from apscheduler.triggers.cron import CronTrigger  # type: ignore[import-untyped]

from ftran.config import toml
from ftran.config.settings import Scheduled

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RANGE = re.compile(r"(?:\*|(?P<first>[0-9]{1,2})(?:-(?P<last>[0-9]{1,2}))?)(?:/(?P<step>0?[1-9][0-9]?))?")
_LARGEST_CHANGE = timedelta(hours=2)
_FORM = 'Write minute, hour, day, month and weekday, such as "30 6 * * mon-fri".'


class Cron:
    def __init__(self, line: str, zone: tzinfo | None) -> None:
        """Raises ValueError for a line that is wrong, or that never comes true."""
        if len(parts := line.lower().split()) != 5:
            raise ValueError(f"it has {len(parts)} parts, not 5")
        minute, hour, day, month, weekday = parts
        self._zone = zone
        self._is_fixed_time = not hour.startswith("*")
        clock = {
            "minute": _listed(_numbers(minute, "minute", 0, 59)),
            "hour": _listed(_numbers(hour, "hour", 0, 23)),
            "month": _listed(_numbers(month, "month", 1, 12, _MONTHS)),
        }
        days = _listed(_numbers(day, "day", 1, 31))
        from_sunday = _numbers(re.sub("(?<!sun)-sun", "-7", weekday), "weekday", 0, 7, _DAYS)
        weekdays = _listed(_DAYS[number % 7] for number in from_sunday)
        either = not day.startswith("*") and not weekday.startswith("*")
        self._triggers = [
            CronTrigger(day=one_day, day_of_week=one_weekday, timezone=UTC, **clock)
            for one_day, one_weekday in ([(days, "*"), ("*", weekdays)] if either else [(days, weekdays)])
        ]
        self.next_after(datetime.now(UTC))

    @classmethod
    def of(cls, name: str, feed: Scheduled, table: str = "feeds") -> "Cron | None":
        with toml.naming("ftran.toml"):
            try:
                return None if feed.cron is None else cls(feed.cron, feed.zone)
            except ValueError as error:
                raise toml.Mistake(f"{table}.{name}.cron cannot be used: {error}.", _FORM) from None

    def next_after(self, moment: datetime) -> datetime:
        # Around a change, the wall clock's order is not the real one. So look a little to either side.
        wall, found = self._wall(moment) - _LARGEST_CHANGE, None
        while True:
            wall = self._next_match(wall)
            if found and wall > self._wall(found) + _LARGEST_CHANGE:
                return found
            found = min([at for at in (found, *self._moments(wall)) if at and at > moment], default=None)

    def _wall(self, moment: datetime) -> datetime:
        """What the clocks show, with UTC standing in for a zone that never changes."""
        return moment.astimezone(self._zone).replace(tzinfo=UTC)

    def _moments(self, wall: datetime) -> list[datetime]:
        """A fixed time comes once. Any other comes as often as the clocks show it."""
        both = [wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)]
        shown = [moment for moment in both if self._wall(moment) == wall]
        return [min(shown) if shown else max(both)] if self._is_fixed_time else shown

    def _next_match(self, wall: datetime) -> datetime:
        start = wall + timedelta(microseconds=1)
        found = [at for trigger in self._triggers if (at := trigger.get_next_fire_time(None, start))]
        if not found:
            raise ValueError("no such day ever comes")
        earliest: datetime = min(found)
        return earliest


def _numbers(field: str, what: str, low: int, high: int, names: tuple[str, ...] = ()) -> set[int]:
    numbered = field
    for number, name in enumerate(names, low):
        numbered = re.sub(rf"(?<![^,-]){name}\b", str(number), numbered)
    numbers: set[int] = set()
    for part in numbered.split(","):
        if found := _RANGE.fullmatch(part):
            first = int(found["first"] or low)
            last = int(found["last"] or (first if found["first"] and not found["step"] else high))
        if not found or not low <= first <= last <= high:
            raise ValueError(f"{field} names no {what}s, which run from {low} to {high}")
        numbers.update(range(first, last + 1, int(found["step"] or 1)))
    return numbers


def _listed(values: Iterable[object]) -> str:
    return ",".join(sorted(set(map(str, values))))
