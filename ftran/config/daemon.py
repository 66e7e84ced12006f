"""The table [daemon] of ftran.toml."""

from typing import Annotated

import msgspec

from ftran.backoff import backoff
from ftran.config.toml import Model, shaped

Pause = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Listen = Annotated[
    str,
    shaped(
        r"^(?:(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(?:[0-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}))?$",
        'an address and a port, such as "127.0.0.1:9738", or "" for none',
    ),
]


class Daemon(Model, frozen=True, kw_only=True):
    listen: Listen = "127.0.0.1:9738"
    """For /metrics and /health."""
    retry_seconds: Pause = 1
    """The first pause after a fault. Each further one doubles."""
    retry_records_seconds: Pause = 60
    """The same, before RETRY records are tried again."""
    max_retry_seconds: Pause = 900
    stall_seconds: Pause = 3600
    """How long a batch may show no progress, or a file keep growing, before that is a fault."""
    stop_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 5
    """How long a unit gets to commit, once the daemon is told to stop."""
    max_connections: Annotated[int, msgspec.Meta(ge=3)] = 24
    """To the database, for all the feeds and request types of one process."""

    def pause_after(self, faults: int) -> float:
        return backoff(faults, self.retry_seconds, self.max_retry_seconds)
