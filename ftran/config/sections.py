"""The tables of ftran.toml that a home takes just as they are written."""

from ftran.config.alerts import Alerts, Mail, Retention
from ftran.config.daemon import Daemon
from ftran.config.entities import Entity, Subscriber
from ftran.config.portal import Portal
from ftran.config.settings import Settings
from ftran.config.toml import Model


class Sections(Model, frozen=True, kw_only=True):
    master: Settings = Settings()
    mail: Mail | None = None
    alerts: Alerts = Alerts()
    retention: Retention = Retention()
    entities: dict[str, Entity] = {}
    subscribers: dict[str, Subscriber] = {}
    daemon: Daemon = Daemon()
    portal: Portal = Portal()
