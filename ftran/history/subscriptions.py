"""Which subscriber wants which entities: ftran.toml says it, and the database keeps it for workers."""

from ftran.config.home import Home
from ftran.config.toml import nearest
from ftran.errors import Code, FtranError
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "subscriptions.sql")


def registered(connection: Connection) -> dict[str, set[str]]:
    return {name: set(entities) for name, entities in connection.execute(_SQL["registered"])}


def register(connection: Connection, home: Home) -> list[str]:
    """Make the database agree with ftran.toml, once the tables are tracked. Returns what it did."""
    kept, reports = registered(connection), []
    for name, subscriber in home.subscribers.items():
        _check_names(connection, home, name)
        if kept.pop(name, None) != set(subscriber.entities):
            connection.execute(_SQL["keep"], [name, list(subscriber.entities)])
            reports.append(f"The subscriber {name} gets the changes of {', '.join(subscriber.entities)}.")
    for name in kept:
        connection.execute(_SQL["end"], [name])
        reports.append(f"{name} is no longer a subscriber. What waits for it stays in `ftran outbox`.")
    return reports


def require_registered(connection: Connection, home: Home, name: str) -> None:
    is_made = connection.execute("SELECT to_regclass('ftran.subscriber')").fetchone() != (None,)
    if not is_made or registered(connection).get(name) != set(home.subscribers[name].entities):
        raise FtranError(
            Code.SETUP_FAULT,
            f"The database does not know the subscriber {name} as ftran.toml has it, so it may miss changes.",
            "Run `ftran db migrate`.",
        )
    _check_names(connection, home, name)


def _check_names(connection: Connection, home: Home, name: str) -> None:
    subscriber = home.subscribers[name]
    columns = [column for (column,) in connection.execute(_SQL["columns"], [list(subscriber.entities)])]
    for key, given, known, what in (
        ("entities", subscriber.entities, list(home.entities), "an entity"),
        ("withhold", subscriber.withhold, columns, "a column of its entities"),
    ):
        for one in given:
            if one not in known:
                message = f"ftran.toml: subscribers.{name}.{key}: {one} is not {what}."
                raise FtranError(Code.INVALID_CONFIG, message, nearest(one, known))
