import pytest

from ftran.config.home import Home
from ftran.features.history import events, tracking
from ftran.store.database import Database

ENTITIES = """
[entities.depot.sections]
Depot = { table = "depot", code = "code" }
Clients = { table = "link", code = "code" }
[entities.client.sections]
Depots = { table = "link", code = "client" }
"""


class Tracked:
    """A site whose tables `depot` and `link` are tracked."""

    def __init__(self, site):
        self.site = site
        self.sql = site.sql
        self.connection = Database(Home.load(site.home)).connect()

    def track(self, entities=ENTITIES):
        self.site.configure(rest=entities)
        return tracking.track(self.connection, Home.load(self.site.home))

    def describe(self):
        return tracking.describe(self.connection, Home.load(self.site.home))

    def events(self, code, entity="depot", **dates):
        return events.history(self.connection, entity, code, **dates)

    def changes(self, code, entity="depot"):
        return [(event.action, event.changes) for event in self.events(code, entity)]


@pytest.fixture
def tracked(site):
    site.sql(
        "CREATE TABLE depot (code text PRIMARY KEY, name text, size numeric);"
        "CREATE TABLE link (code text REFERENCES depot ON UPDATE CASCADE ON DELETE CASCADE, client text,"
        " PRIMARY KEY (code, client))"
    )
    tracked = Tracked(site)
    tracked.track()
    yield tracked
    tracked.connection.close()
