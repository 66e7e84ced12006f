"""The top level of ftran.toml."""

from ftran.config.settings.delivery import Alerts, Entity, Mail, Subscriber
from ftran.config.settings.feeds import Daemon, Export, Retention, Settings
from ftran.config.settings.portal import Portal
from ftran.config.toml import Model


class Sections(Model, frozen=True, kw_only=True):
    """The tables that a home takes just as they are written."""

    master: Settings = Settings()
    mail: Mail | None = None
    alerts: Alerts = Alerts()
    retention: Retention = Retention()
    entities: dict[str, Entity] = {}
    subscribers: dict[str, Subscriber] = {}
    exports: dict[str, Export] = {}
    daemon: Daemon = Daemon()
    portal: Portal = Portal()
