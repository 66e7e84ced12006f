"""Signing in and out, with limits on guessing. A session is kept on the server, under a random secret."""

import ipaddress
import logging
import re
import uuid
from dataclasses import dataclass
from datetime import timedelta

from starlette.requests import Request

from ftran.config.settings import Portal
from ftran.errors import Code, FtranError
from ftran.portal.access import accounts, actions
from ftran.portal.access.accounts import Account
from ftran.portal.access.users import User
from ftran.portal.access.visit import SESSION_COOKIE, Visit, visit_of
from ftran.store import locks, queries
from ftran.store.database import Connection

OIDC_PATH = "/oidc/start"
"""Where `home.portal.oidc` is set, the sign-in page links to it, with `?next=`. A link, not a form."""

_SQL = queries.load(__package__, "access.sql")

ATTEMPT_WINDOW = timedelta(minutes=15)
_BROWSER_LIFE = timedelta(days=180)
_SHARED_FACTOR = 20
"""How many times more attempts an address gets over all names, and a name over all addresses."""

_BROWSER_COOKIE = "ftran_browser"

log = logging.getLogger("ftran")


def sign_in(request: Request, name: str, password: str) -> User:
    """Raises NOT_SIGNED_IN, in the same words whatever was wrong, or TOO_MANY_ATTEMPTS or BUSY."""
    visit = visit_of(request)
    account = _verified(
        visit, name, password, "The name or the password is wrong.", "Check both, and try again."
    )
    with visit.engines.connection() as connection:
        browser = _remember_browser(connection, visit.cookie(_BROWSER_COOKIE), account.user.name)
    visit.set_cookie(_BROWSER_COOKIE, browser, _BROWSER_LIFE)
    return admit(visit, account, "password")


def has_password(request: Request, user: User) -> bool:
    with visit_of(request).engines.connection() as connection:
        return accounts.get(connection, user.name).password_hash is not None


def change_password(request: Request, user: User, present: str, new: str) -> None:
    """It ends the user's other sessions. A wrong `present` counts as a failed sign-in."""
    visit = visit_of(request)
    _verified(visit, user.name, present, "The present password is wrong.", "Check it, and try again.")
    password_hash = accounts.hash_password(new)
    with visit.engines.connection() as connection, connection.transaction():
        accounts.change(connection, visit.home, user.name, user.name, password_hash=password_hash)
        session = start(connection, visit.home.portal, accounts.get(connection, user.name))
    visit.set_cookie(SESSION_COOKIE, session)


def _verified(visit: Visit, typed_name: str, password: str, message: str, hint: str) -> Account:
    name, browser = accounts.usual_name(typed_name), visit.cookie(_BROWSER_COOKIE)
    with visit.engines.connection() as connection:
        account = accounts.find(connection, name)
        password_hash = account.password_hash if account else None
        is_known = _knows_browser(connection, browser, account.user.name if account else "")
        # Guesses at an old password say nothing of a new one, so a reset ends the lockout.
        guessed = accounts.digest(name, password_hash or "").hex()
        limit = visit.home.portal.sign_in_attempts
        attempt = _begin_attempt(connection, limit, guessed, visit.address, browser if is_known else None)
    is_right = accounts.password_matches(password_hash, password)
    if not (account and is_right and not account.disabled):
        # What is no account's name may be a password in the wrong box.
        raise refuse(visit, account, message, hint)
    with visit.engines.connection() as connection:
        _forgive_attempt(connection, attempt)
    return account


def sign_out(request: Request) -> None:
    visit = visit_of(request)
    with visit.engines.connection() as connection:
        _end(connection, visit.cookie(SESSION_COOKIE))
    visit.set_cookie(SESSION_COOKIE, "")
    visit.user = None


def local_path(wanted: str | None) -> str:
    """Where to go after signing in: `next`, unless it leads off the portal."""
    return wanted if wanted and re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", wanted) else "/"


def admit(visit: Visit, account: Account, method: str) -> User:
    with visit.engines.connection() as connection, connection.transaction():
        _end(connection, visit.cookie(SESSION_COOKIE))
        session = start(connection, visit.home.portal, account)
        actions.add(connection, account.user.name, "sign_in", {"with": method}, address=visit.address)
    visit.set_cookie(SESSION_COOKIE, session)
    visit.user = account.user
    return account.user


def refuse(visit: Visit, account: Account | None, message: str, hint: str) -> FtranError:
    name = account.user.name if account else "(unknown)"
    with visit.engines.connection() as connection:
        actions.add(connection, name, "sign_in_refused", {}, address=visit.address)
    log.warning("A sign-in as %s from %s was refused.", name, visit.address)
    return FtranError(Code.NOT_SIGNED_IN, message, hint)


def start(connection: Connection, settings: Portal, account: Account) -> str:
    secret = accounts.new_secret()
    row = {"hash": accounts.digest(secret), "name": account.user.name, "revision": account.revision}
    connection.execute(_SQL["start_session"], row | {"life": timedelta(minutes=settings.session_minutes)})
    return secret


def user_of(connection: Connection, settings: Portal, session: str) -> User | None:
    given = {"hash": accounts.digest(session), "idle": timedelta(minutes=settings.idle_minutes)}
    row = connection.execute(_SQL["user_of_session"], given).fetchone()
    return User(*row) if row else None


def _end(connection: Connection, session: str) -> None:
    connection.execute(_SQL["end_session"], {"hash": accounts.digest(session)})


# Limits on guessing. They treat every name alike, whether or not it is an account's.


@dataclass(frozen=True)
class _Attempt:
    attempt_id: uuid.UUID
    own_counter: bytes


def _begin_attempt(
    connection: Connection, limit: int, name: str, address: str, browser: str | None
) -> _Attempt:
    """It counts as failed until forgiven, so attempts made at once cannot slip past the limit.

    `browser` is the secret of one that has signed in under the name: then only its own failures count.
    """
    source = _network(address)
    if browser:
        limits = {accounts.digest("browser", browser, name): limit}
    else:
        limits = {
            accounts.digest("name at address", name, source): limit,
            accounts.digest("address", source): limit * _SHARED_FACTOR,
            accounts.digest("name", name): limit * _SHARED_FACTOR,
        }
    attempt = _Attempt(uuid.uuid4(), next(iter(limits)))
    given = {"counters": list(limits), "attempt_id": attempt.attempt_id, "window": ATTEMPT_WINDOW}
    with connection.transaction():
        locks.lock_for_transaction(connection, "sign in")
        connection.execute(_SQL["forget_old_attempts"], given)
        if any(count >= limits[key] for key, count in connection.execute(_SQL["count_attempts"], given)):
            hint = (
                f"Wait {ATTEMPT_WINDOW.seconds // 60} minutes, or ask whoever runs ftran for a new password."
            )
            raise FtranError(Code.TOO_MANY_ATTEMPTS, "There have been too many attempts to sign in.", hint)
        connection.execute(_SQL["add_attempt"], given)
    return attempt


def _forgive_attempt(connection: Connection, attempt: _Attempt) -> None:
    connection.execute(_SQL["forgive_attempt"], vars(attempt))


def _knows_browser(connection: Connection, browser: str, name: str) -> bool:
    given = {"hash": accounts.digest(browser), "name": name}
    return bool(connection.execute(_SQL["knows_browser"], given).rowcount)


def _remember_browser(connection: Connection, browser: str, name: str) -> str:
    """Returns the browser's new secret."""
    secret = accounts.new_secret()
    hashes = {"old_hash": accounts.digest(browser), "hash": accounts.digest(secret)}
    connection.execute(_SQL["remember_browser"], hashes | {"name": name, "life": _BROWSER_LIFE})
    return secret


def _network(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
