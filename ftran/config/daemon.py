"""The table [daemon] of ftran.toml."""

from typing import Annotated

import msgspec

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
    retry_seconds: Pause = 5
    """The first pause after a fault, or before RETRY records are tried again. Each further one doubles."""
    max_retry_seconds: Pause = 600
    alert_after_seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 300
    """How long a fault that may pass, such as a server out of reach, lasts before it is an alert."""
    stall_seconds: Pause = 3600
    """A batch that shows no progress for this long makes the daemon unhealthy."""
    stop_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 5
    """How long a file that is being applied gets to finish, once the daemon is told to stop."""
