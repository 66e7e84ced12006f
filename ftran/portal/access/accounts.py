"""The table account. Accounts are disabled, never removed, so that a name in the history stays one person."""

import re
from dataclasses import dataclass
from typing import Any

import psycopg

from ftran.config import toml
from ftran.config.alerts import require_address
from ftran.config.home import Home
from ftran.errors import Code, FtranError
from ftran.portal.access import actions
from ftran.portal.access.user import Role, User
from ftran.store import queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "access.sql")
_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,99}")


@dataclass(frozen=True)
class Account:
    user: User
    password_hash: str | None
    uses_oidc: bool
    disabled: bool
    revision: int


def usual_name(typed: str) -> str:
    return typed.strip().lower()


def listed(connection: Connection, name: str | None = None) -> list[Account]:
    rows = connection.execute(_SQL["accounts"], {"name": name})
    return [Account(User(*row[:5]), *row[5:]) for row in rows]


def find(connection: Connection, typed_name: str) -> Account | None:
    name = usual_name(typed_name)
    return next(iter(listed(connection, name)), None) if _NAME.fullmatch(name) else None


def get(connection: Connection, name: str) -> Account:
    if account := find(connection, name):
        return account
    raise FtranError(Code.INVALID_ACCOUNT, f"There is no user {name}.", "`ftran user list` shows them.")


def add(connection: Connection, home: Home, actor: str, name: str, role: Role, **columns: Any) -> None:
    """`columns` may be email, request_types, entities, uses_oidc and password_hash (`passwords.hashed`)."""
    if not _NAME.fullmatch(usual_name(name)):
        hint = "Use up to 100 letters, digits and . _ @ + -, and begin with a letter or digit."
        raise FtranError(Code.INVALID_ACCOUNT, f"{name} cannot be a user's name.", hint)
    columns |= {"role": role}
    marks = ", ".join(f"%({column})s" for column in columns)
    statement = f"INSERT INTO ftran.account (name, {', '.join(columns)}) VALUES (%(name)s, {marks})"
    _write(connection, home, actor, "add_user", statement, columns | {"name": usual_name(name)})


def change(connection: Connection, home: Home, actor: str, name: str, **columns: Any) -> None:
    """It ends the user's sessions."""
    name = get(connection, name).user.name
    if "email" in columns or "uses_oidc" in columns:
        columns["oidc_subject"] = None
    changes = ", ".join(f"{column} = %({column})s" for column in columns) or "name = name"
    statement = f"UPDATE ftran.account SET {changes} WHERE name = %(name)s"
    _write(connection, home, actor, "change_user", statement, columns | {"name": name})


def of_oidc(connection: Connection, subject: str, verified_email: str | None) -> Account | None:
    """The address finds the account at the first sign-in. From then on, only the subject does."""
    given = {"subject": subject, "email": verified_email}
    for query in ("account_of_subject", "bind_subject"):
        if row := connection.execute(_SQL[query], given).fetchone():
            return find(connection, row[0])
    return None


def _write(
    connection: Connection, home: Home, actor: str, action: str, statement: str, columns: dict[str, Any]
) -> None:
    _check(home, columns)
    facts = {column: value for column, value in columns.items() if column != "password_hash"}
    try:
        with connection.transaction():
            connection.execute(statement, columns)
            actions.add(
                connection, actor, action, facts | {"new_password": bool(columns.get("password_hash"))}
            )
    except psycopg.errors.UniqueViolation as error:
        what = "name" if error.diag.constraint_name == "account_pkey" else "address for single sign-on"
        hint = "Change that one with `ftran user edit`, or choose another."
        raise FtranError(Code.INVALID_ACCOUNT, f"There is already a user with that {what}.", hint) from None
    except psycopg.errors.CheckViolation:
        message = "Single sign-on finds a user by their email address."
        raise FtranError(Code.INVALID_ACCOUNT, message, "Give it with --email.") from None


def _check(home: Home, columns: dict[str, Any]) -> None:
    for code in columns.get("request_types") or ():
        home.request_type(code)
    for entity in columns.get("entities") or ():
        if entity not in home.entities:
            hint = toml.nearest(entity, home.entities)
            raise FtranError(Code.UNKNOWN_ENTITY, f"ftran.toml has no entity {entity}.", hint)
    if columns.get("email") is not None:
        require_address(columns["email"], Code.INVALID_ACCOUNT)
