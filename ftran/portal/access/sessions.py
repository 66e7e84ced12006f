"""Sessions, kept on the server. The browser holds only a random secret."""

from datetime import timedelta

from ftran.config.portal import Portal
from ftran.portal.access import secret
from ftran.portal.access.accounts import Account
from ftran.portal.access.user import User
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "access.sql")


def start(connection: Connection, settings: Portal, account: Account) -> str:
    new = secret.new()
    row = {"hash": secret.digest(new), "name": account.user.name, "revision": account.revision}
    connection.execute(_SQL["start_session"], row | {"life": timedelta(minutes=settings.session_minutes)})
    return new


def user_of(connection: Connection, settings: Portal, session: str) -> User | None:
    given = {"hash": secret.digest(session), "idle": timedelta(minutes=settings.idle_minutes)}
    row = connection.execute(_SQL["user_of_session"], given).fetchone()
    return User(*row) if row else None


def end(connection: Connection, session: str) -> None:
    connection.execute(_SQL["end_session"], {"hash": secret.digest(session)})
