"""When a feed's files are expected."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from ftran.config.feed import WEEKDAYS, Expectation, Feed


@dataclass(frozen=True)
class Window:
    opens: datetime
    deadline: datetime

    def __contains__(self, moment: datetime) -> bool:
        return self.opens <= moment <= self.deadline


def next_window(feed: Feed, expect: Expectation, after: datetime) -> Window:
    """The first whose deadline is later than `after`."""

    def moment(day: date, clock: str) -> datetime:
        return datetime.combine(day, time.fromisoformat(clock), feed.zone).astimezone(UTC)

    day = _next_day(expect, after.astimezone(feed.zone).date() - timedelta(days=1), 1)
    if moment(day, expect.by) <= after:
        day = _next_day(expect, day, 1)
    first_day = day if expect.after < expect.by else _next_day(expect, day, -1)
    return Window(moment(first_day, expect.after), moment(day, expect.by))


def _next_day(expect: Expectation, day: date, step: int) -> date:
    day += timedelta(days=step)
    while WEEKDAYS[day.weekday()] not in expect.days or day in expect.holidays:
        day += timedelta(days=step)
    return day
