"""A feed: a request type and a folder, under a name."""

from ftran.config.settings import Positive
from ftran.config.toml import Model


class Feed(Model, frozen=True, kw_only=True):
    request_type: str
    path: str
    file_name: str = ""
    error_log_path: str | None = None
    values: dict[str, str | int] = {}
    every_seconds: Positive | None = None
    cron: str | None = None
    timezone: str | None = None
