"""The random secrets behind sessions and tokens. 256 bits cannot be guessed, so a fast hash keeps them."""

import hashlib
import secrets


def new() -> str:
    return secrets.token_urlsafe(32)


def digest(*parts: str) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()
