"""Accounts, with their passwords and API tokens.

An account is disabled, never removed, so that a name in the history stays one person.
"""

import hashlib
import re
import secrets
import threading
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import psycopg
from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.settings import require_address
from ftran.errors import Code, FtranError
from ftran.portal.access import actions
from ftran.portal.access.users import Role, User
from ftran.store import queries
from ftran.store.database import Connection
from ftran.wording import storable

_SQL = queries.load(__package__, "access.sql")
_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,99}")

_TOKEN_PREFIX = "ftran_"  # So that a scanner can find one that has leaked.

MIN_PASSWORD_LENGTH = 12
_MAX_PASSWORD_LENGTH = 1024

_HASHING_WAIT_SECONDS = 5
_hasher = PasswordHasher()
_hashing_slots = threading.BoundedSemaphore(2)  # A hash takes 64 MB.


@dataclass(frozen=True)
class Account:
    user: User
    password_hash: str | None
    uses_oidc: bool
    disabled: bool
    revision: int


def usual_name(typed: str) -> str:
    return typed.strip().lower()


def list_accounts(connection: Connection, name: str | None = None) -> list[Account]:
    rows = connection.execute(_SQL["accounts"], {"name": name})
    return [Account(User(*row[:5]), *row[5:]) for row in rows]


def find(connection: Connection, typed_name: str) -> Account | None:
    name = usual_name(typed_name)
    return next(iter(list_accounts(connection, name)), None) if _NAME.fullmatch(name) else None


def get(connection: Connection, name: str) -> Account:
    if account := find(connection, name):
        return account
    raise FtranError(Code.INVALID_ACCOUNT, f"There is no user {name}.", "`ftran user list` shows them.")


def add_account(
    connection: Connection, home: Home, actor: str, name: str, role: Role, **columns: Any
) -> None:
    """`columns` may be email, request_types, entities, uses_oidc and password_hash (`hash_password`)."""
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
    _check_columns(home, columns)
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


def _check_columns(home: Home, columns: dict[str, Any]) -> None:
    for code in columns.get("request_types") or ():
        home.request_type(code)
    for entity in columns.get("entities") or ():
        if entity not in home.entities:
            hint = toml.nearest(entity, home.entities)
            raise FtranError(Code.UNKNOWN_ENTITY, f"ftran.toml has no entity {entity}.", hint)
    if columns.get("email") is not None:
        require_address(columns["email"], Code.INVALID_ACCOUNT)


@dataclass(frozen=True)
class Token:
    """It acts as its user, with the rights that the user has at the time."""

    token_id: int
    name: str
    label: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    revoked_at: datetime | None


def add_token(
    connection: Connection, actor: str, name: str, label: str = "", days: int | None = None
) -> tuple[int, str]:
    """Its id, and the token itself, which is kept nowhere."""
    token, name = _TOKEN_PREFIX + new_secret(), get(connection, name).user.name
    facts = {"name": name, "label": storable(label), "days": days}
    with connection.transaction():
        ((token_id,),) = connection.execute(_SQL["add_token"], facts | {"hash": digest(token)})
        actions.add(connection, actor, "add_token", facts | {"token_id": token_id})
    return token_id, token


def list_tokens(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_SQL["tokens"])]


def revoke_token(connection: Connection, actor: str, token_id: int) -> None:
    with connection.transaction():
        row = connection.execute(_SQL["revoke_token"], {"token_id": token_id}).fetchone()
        if row is None:
            raise FtranError(
                Code.NOT_FOUND, f"There is no token {token_id}.", "`ftran token list` shows them."
            )
        actions.add(connection, actor, "revoke_token", {"name": row[0], "token_id": token_id})


def user_of_token(connection: Connection, token: str) -> tuple[int | None, User | None]:
    """With the token's id."""
    row = connection.execute(_SQL["user_of_token"], {"hash": digest(token)}).fetchone()
    return (row[0], User(*row[1:])) if row else (None, None)


def hash_password(password: str) -> str:
    """With argon2id."""
    if not MIN_PASSWORD_LENGTH <= len(password) <= _MAX_PASSWORD_LENGTH or not password.isprintable():
        raise FtranError(
            Code.INVALID_ACCOUNT,
            f"A password is one line of {MIN_PASSWORD_LENGTH} to {_MAX_PASSWORD_LENGTH:,} characters.",
            "A few unrelated words make a good one.",
        )
    return _hasher.hash(_password_bytes(password))


def password_matches(password_hash: str | None, password: str) -> bool:
    """It takes as long without a hash, so that the time does not tell which accounts exist."""
    if not _hashing_slots.acquire(timeout=_HASHING_WAIT_SECONDS):
        raise FtranError(Code.BUSY, "Too many people are signing in at once.", "Try again in a moment.")
    try:
        decoy = _decoy_hash()
        return _hasher.verify(password_hash or decoy, _password_bytes(password))
    except (VerificationError, InvalidHashError):
        return False
    finally:
        _hashing_slots.release()


@cache
def _decoy_hash() -> str:
    return _hasher.hash(new_secret())


def _password_bytes(password: str) -> bytes:
    # Keyboards differ in how they write an accent.
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")


def new_secret() -> str:
    """For a session or a token. 256 bits cannot be guessed, so the fast `digest` is enough to store it."""
    return secrets.token_urlsafe(32)


def digest(*parts: str) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()
