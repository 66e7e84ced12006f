"""Encrypts stored hashes, so that a dump cannot confirm a guess at what was erased.

A sealed value says so, and names its key, so readers open whatever they meet. The keys are never in the
database: this host's copies are in its var/.
"""

import base64
import hashlib
import hmac
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, overload
from weakref import WeakKeyDictionary

import psycopg

from ftran.errors import Code, FtranError

_Connection = psycopg.Connection[Any]

FOLDER = "erasure-keys"
MARK = "ftran-sealed:"
_MARK = MARK.encode()
_ID_LENGTH, _NONCE_BYTES = 8, 12
_HEAD = len(MARK) + _ID_LENGTH


class ErasureKey:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.id = self._derived(b"id").hex()[:_ID_LENGTH]

    def _derived(self, text: bytes) -> bytes:
        return hmac.digest(self.secret, text, hashlib.sha256)

    @cached_property
    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._derived(b"cipher"))

    def seal(self, plain: bytes) -> bytes:
        if is_sealed(plain):
            return plain
        nonce = os.urandom(_NONCE_BYTES)
        return b"".join([_MARK, self.id.encode(), nonce, self._cipher.encrypt(nonce, plain, None)])

    def seal_text(self, text: str) -> str:
        """Equal texts stay equal, so that SQL can still look one up."""
        if text.startswith(MARK):
            return text
        nonce = self._derived(b"nonce " + text.encode())[:_NONCE_BYTES]
        body = base64.b64encode(nonce + self._cipher.encrypt(nonce, text.encode(), None))
        return f"{MARK}{self.id}{body.decode()}"

    def keyed(self, digits: str) -> str:
        """For a hash of 32 digits that is only ever compared: another of that length."""
        return self._derived(b"keyed " + digits.encode()).hex()[:32]

    def open(self, body: bytes | memoryview) -> bytes:
        return bytes(self._cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], None))


class ErasureKeyring:
    """The keys that this host has, each in a file that is named by its id."""

    def __init__(self, var: Path) -> None:
        self.folder = var / FOLDER
        self._known: dict[str, ErasureKey] = {}

    def find(self, key_id: str) -> ErasureKey | None:
        if key_id not in self._known:
            with suppress(OSError):
                self.learn(key_id, (self.folder / key_id).read_bytes())
        return self._known.get(key_id)

    def learn(self, key_id: str, written: bytes) -> ErasureKey | None:
        """None if that is not the key."""
        with suppress(ValueError):
            if (key := ErasureKey(bytes.fromhex(written.decode()))).id == key_id:
                self._known[key_id] = key
        return self._known.get(key_id)

    def require(self, key_id: str) -> ErasureKey:
        if key := self.find(key_id):
            return key
        raise FtranError(
            Code.SETUP_FAULT,
            f"The erasure key {key_id} is not in {self.folder}. Without it, ftran cannot tell whether a "
            "record was applied before.",
            f"Copy it there from another host's var/{FOLDER}, or from .ftran-journal/{FOLDER} in the archive "
            "or its backup. If it is lost, `ftran recover --give-up erasure-key` goes on without knowing the "
            "records that were erased or purged.",
        )

    def all(self) -> list[ErasureKey]:
        with suppress(OSError):
            for path in self.folder.iterdir():
                self.find(path.name)
        return list(self._known.values())


_KEYRINGS: WeakKeyDictionary[_Connection, ErasureKeyring] = WeakKeyDictionary()


def attach(connection: _Connection, keyring: ErasureKeyring) -> None:
    _KEYRINGS[connection] = keyring


def keyring_of(connection: _Connection) -> ErasureKeyring:
    return _KEYRINGS.get(connection) or ErasureKeyring(Path(os.devnull))


def key_of(connection: _Connection) -> ErasureKey | None:
    """The database's own, if it has had an erasure."""
    row = connection.execute("SELECT key_id FROM ftran.erasure_key").fetchone()
    return keyring_of(connection).require(row[0]) if row else None


def is_sealed(stored: bytes) -> bool:
    return stored.startswith(_MARK)


def sealed(connection: _Connection, plain: bytes, *, only_if: bool) -> bytes:
    return key.seal(plain) if only_if and (key := key_of(connection)) else plain


def opened(connection: _Connection, stored: bytes) -> bytes:
    if not is_sealed(stored):
        return stored
    return keyring_of(connection).require(stored[len(MARK) : _HEAD].decode()).open(stored[_HEAD:])


@overload
def opened_text(connection: _Connection, stored: str, *, must: bool = True) -> str: ...
@overload
def opened_text(connection: _Connection, stored: str | None, *, must: bool = True) -> str | None: ...
def opened_text(connection: _Connection, stored: str | None, *, must: bool = True) -> str | None:
    """Unless it `must` be opened, one whose key is missing is given as it is stored."""
    if not (stored and stored.startswith(MARK)):
        return stored
    keyring, key_id = keyring_of(connection), stored[len(MARK) : _HEAD]
    key = keyring.require(key_id) if must else keyring.find(key_id)
    return key.open(base64.b64decode(stored[_HEAD:])).decode() if key else stored


def forms(keys: Iterable[ErasureKey], texts: Iterable[str | None]) -> list[str]:
    """Each way in which one of the texts may be stored."""
    plain = list(filter(None, texts))
    return [*plain, *(key.seal_text(text) for key in keys for text in plain)]
