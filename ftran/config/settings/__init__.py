"""The tables of ftran.toml.

The docstrings of a table and of its keys are their entries in the reference.
"""

from ftran.config.settings.delivery import Alerts, Entity, Mail, Posting, Section, Subscriber
from ftran.config.settings.feeds import (
    SETTING_NAMES,
    Daemon,
    Expectation,
    Export,
    Feed,
    Retention,
    Scheduled,
    Settings,
    take_overrides,
)
from ftran.config.settings.portal import Oidc, Portal, is_loopback, is_protected
from ftran.config.settings.top_level import Sections
from ftran.config.settings.values import (
    FULL_HOST_NAME,
    WEEKDAYS,
    Address,
    Clock,
    Fingerprint,
    Listen,
    Minutes,
    Natural,
    Origin,
    Pause,
    Positive,
    Seconds,
    SectionName,
    Timeout,
    Weekday,
    require_address,
)

__all__ = [
    "FULL_HOST_NAME",
    "SETTING_NAMES",
    "WEEKDAYS",
    "Address",
    "Alerts",
    "Clock",
    "Daemon",
    "Entity",
    "Expectation",
    "Export",
    "Feed",
    "Fingerprint",
    "Listen",
    "Mail",
    "Minutes",
    "Natural",
    "Oidc",
    "Origin",
    "Pause",
    "Portal",
    "Positive",
    "Posting",
    "Retention",
    "Scheduled",
    "Seconds",
    "Section",
    "SectionName",
    "Sections",
    "Settings",
    "Subscriber",
    "Timeout",
    "Weekday",
    "is_loopback",
    "is_protected",
    "require_address",
    "take_overrides",
]
