"""API tokens. One acts as its user, with the rights that the user has at the time."""

from dataclasses import dataclass
from datetime import datetime

from ftran.errors import Code, FtranError
from ftran.portal.access import accounts, actions, secret
from ftran.portal.access.user import User
from ftran.safe_text import storable
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "access.sql")
_PREFIX = "ftran_"  # So that a scanner can find one that has leaked.


@dataclass(frozen=True)
class Token:
    token_id: int
    name: str
    label: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    revoked_at: datetime | None


def add(
    connection: Connection, actor: str, name: str, label: str = "", days: int | None = None
) -> tuple[int, str]:
    """Its id, and the token itself, which is kept nowhere."""
    token, name = _PREFIX + secret.new(), accounts.get(connection, name).user.name
    facts = {"name": name, "label": storable(label), "days": days}
    with connection.transaction():
        ((token_id,),) = connection.execute(_SQL["add_token"], facts | {"hash": secret.digest(token)})
        actions.add(connection, actor, "add_token", facts | {"token_id": token_id})
    return token_id, token


def listed(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_SQL["tokens"])]


def revoke(connection: Connection, actor: str, token_id: int) -> None:
    with connection.transaction():
        row = connection.execute(_SQL["revoke_token"], {"token_id": token_id}).fetchone()
        if row is None:
            raise FtranError(
                Code.NOT_FOUND, f"There is no token {token_id}.", "`ftran token list` shows them."
            )
        actions.add(connection, actor, "revoke_token", {"name": row[0], "token_id": token_id})


def user_of(connection: Connection, token: str) -> tuple[int | None, User | None]:
    """With the token's id."""
    row = connection.execute(_SQL["user_of_token"], {"hash": secret.digest(token)}).fetchone()
    return (row[0], User(*row[1:])) if row else (None, None)
