"""Limits on guessing passwords. They treat every name alike, whether or not it is an account's."""

import ipaddress
import uuid
from dataclasses import dataclass
from datetime import timedelta

from ftran.errors import Code, FtranError
from ftran.portal.access import secret
from ftran.store import locks, queries
from ftran.store.database import Connection

_SQL = queries.load(__package__, "access.sql")

WINDOW = timedelta(minutes=15)
BROWSER_LIFE = timedelta(days=180)
_SHARED_FACTOR = 20
"""How many times more attempts an address gets over all names, and a name over all addresses."""


@dataclass(frozen=True)
class Attempt:
    attempt_id: uuid.UUID
    own_counter: bytes


def begin(connection: Connection, limit: int, name: str, address: str, browser: str | None) -> Attempt:
    """It counts as failed until forgiven, so attempts made at once cannot slip past the limit.

    `browser` is the secret of one that has signed in under the name: then only its own failures count.
    """
    source = _network(address)
    if browser:
        limits = {secret.digest("browser", browser, name): limit}
    else:
        limits = {
            secret.digest("name at address", name, source): limit,
            secret.digest("address", source): limit * _SHARED_FACTOR,
            secret.digest("name", name): limit * _SHARED_FACTOR,
        }
    attempt = Attempt(uuid.uuid4(), next(iter(limits)))
    given = {"counters": list(limits), "attempt_id": attempt.attempt_id, "window": WINDOW}
    with connection.transaction():
        locks.lock_for_transaction(connection, "sign in")
        connection.execute(_SQL["forget_old_attempts"], given)
        if any(count >= limits[key] for key, count in connection.execute(_SQL["count_attempts"], given)):
            hint = f"Wait {WINDOW.seconds // 60} minutes, then try again."
            raise FtranError(Code.TOO_MANY_ATTEMPTS, "There have been too many attempts to sign in.", hint)
        connection.execute(_SQL["add_attempt"], given)
    return attempt


def forgive(connection: Connection, attempt: Attempt) -> None:
    connection.execute(_SQL["forgive_attempt"], vars(attempt))


def knows_browser(connection: Connection, browser: str, name: str) -> bool:
    given = {"hash": secret.digest(browser), "name": name}
    return bool(connection.execute(_SQL["knows_browser"], given).rowcount)


def remember_browser(connection: Connection, browser: str, name: str) -> str:
    """Returns the browser's new secret."""
    new = secret.new()
    hashes = {"old_hash": secret.digest(browser), "hash": secret.digest(new)}
    connection.execute(_SQL["remember_browser"], hashes | {"name": name, "life": BROWSER_LIFE})
    return new


def _network(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
