"""Passwords, as argon2id hashes."""

import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from ftran.errors import Code, FtranError
from ftran.portal.access import secret

MIN_LENGTH = 12
MAX_LENGTH = 1024

_WAIT_SECONDS = 5
_hasher = PasswordHasher()
_places = threading.BoundedSemaphore(2)  # A hash takes 64 MB.


def hashed(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH or not password.isprintable():
        raise FtranError(
            Code.INVALID_ACCOUNT,
            f"A password is one line of {MIN_LENGTH} to {MAX_LENGTH:,} characters.",
            "A few unrelated words make a good one.",
        )
    return _hasher.hash(_bytes(password))


def matches(password_hash: str | None, password: str) -> bool:
    """It takes as long without a hash, so that the time does not tell which accounts exist."""
    if not _places.acquire(timeout=_WAIT_SECONDS):
        raise FtranError(Code.BUSY, "Too many people are signing in at once.", "Try again in a moment.")
    try:
        decoy = _decoy()
        return _hasher.verify(password_hash or decoy, _bytes(password))
    except (VerificationError, InvalidHashError):
        return False
    finally:
        _places.release()


@cache
def _decoy() -> str:
    return _hasher.hash(secret.new())


def _bytes(password: str) -> bytes:
    # Keyboards differ in how they write an accent.
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
