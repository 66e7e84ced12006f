"""A feed: a request type and a folder, under a name."""

from datetime import date
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from ftran.config.settings import Positive, Seconds
from ftran.config.toml import Mistake, Model, shaped

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Clock = Annotated[str, shaped(r"^(?:[01][0-9]|2[0-3]):[0-5][0-9]$", 'hours and minutes, such as "06:00"')]

WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)


class Expectation(Model, frozen=True, kw_only=True):
    by: Clock
    after: Clock = "00:00"
    """An earlier file does not count. Unless it is before `by`, it is on the expected day before."""
    days: Annotated[tuple[Weekday, ...], msgspec.Meta(min_length=1)] = WEEKDAYS[:5]
    holidays: tuple[date, ...] = ()


class Feed(Model, frozen=True, kw_only=True):
    request_type: str
    path: str
    file_name: str = ""
    ignore: tuple[str, ...] = ()
    """Patterns of names that lie in its folder on purpose."""
    error_log_path: str | None = None
    values: dict[str, str | int] = {}
    thread_pool: str | None = None
    every_seconds: Positive | None = None
    cron: str | None = None
    timezone: str | None = None
    checksum_wait_seconds: Seconds = 600
    sequence_gaps: Literal["hold", "allow"] = "hold"
    overlap: Literal["hold", "allow"] | None = None
    late_files: Literal["hold", "apply"] | None = None
    expect: Expectation | None = None

    def check(self, key: str) -> None:
        if self.every_seconds and self.cron is not None:
            raise Mistake(f"{key} has both every_seconds and cron.", "Give one of them, not both.")
        try:
            _ = self.zone
        except (ZoneInfoNotFoundError, ValueError, OSError):
            message = f"{key}.timezone is {self.timezone}, which is no time zone."
            raise Mistake(message, 'Write one such as "Europe/London".') from None

    @property
    def is_scheduled(self) -> bool:
        return bool(self.every_seconds) or self.cron is not None

    @property
    def zone(self) -> ZoneInfo | None:
        """None stands for the host's own."""
        return None if self.timezone is None else ZoneInfo(self.timezone)
