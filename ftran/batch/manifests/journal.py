"""A journal: one database's manifests in one archive, as numbered files that are never changed.

An entry's first line is in clear. The others are sealed, since whoever drops files can often read the
archive, and write there: the entry itself, then any original, in parts.
"""

import base64
import hashlib
import hmac
import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from os import urandom

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ftran.batch.engine import Engine
from ftran.batch.manifests.manifest import JournalEntry
from ftran.batch.manifests.owner import Owner
from ftran.config.settings import Settings
from ftran.errors import Code
from ftran.intake.archive import archive_of
from ftran.locations.folder import Folder

JOURNALS = ".ftran-journal"
IN_THE_HOME = ""
"""As an archive's path: the folder in var/ that stands in for it, with archive = false."""

_IN_A_FOLDER = 1000
_NONCE_BYTES = 12


class DamagedError(Exception):
    """The entry is not there, or is not as this database sealed it."""


def archive_path(settings: Settings) -> str:
    return settings.archive_path if settings.archive else IN_THE_HOME


def name_for(owner: Owner, archive: str) -> str:
    return f"{owner.owner_id}-{hashlib.sha256(archive.encode()).hexdigest()[:8]}"


def _root(engine: Engine, archive: str) -> Folder:
    settings = Settings(archive=archive != IN_THE_HOME, archive_path=archive)
    return archive_of(engine.locations, engine.home, settings, Code.ARCHIVE_FAILED).child(JOURNALS)


def journals_in(engine: Engine, owner: Owner, archive: str) -> list["Journal"]:
    """An archive that was moved still has the journal of its old path."""
    root = _root(engine, archive)
    found = (re.fullmatch(rf"({owner.owner_id}-\w+)-\d+", one) for one in _names_in(root))
    return [Journal(engine, owner, archive, name) for name in sorted({one[1] for one in found if one})]


def _names_in(folder: Folder) -> list[str]:
    return [entry.name for entry in folder.listing()] if folder.is_folder() else []


@dataclass(frozen=True)
class Journal:
    engine: Engine
    owner: Owner
    archive: str
    """Its path, as it is configured."""
    name: str

    @cached_property
    def root(self) -> Folder:
        return _root(self.engine, self.archive)

    def last_no(self) -> int:
        found = (re.fullmatch(rf"{self.name}-(\d+)", one) for one in _names_in(self.root))
        for group in sorted((int(one[1]) for one in found if one), reverse=True):
            names = _names_in(self._folder(group * _IN_A_FOLDER))
            if numbers := [int(one) for one in names if re.fullmatch(r"[0-9]+", one)]:
                return max(numbers)
        return 0

    def add(self, number: int, entry: JournalEntry, original: Iterable[bytes]) -> bool:
        """False if another entry has that number. This one may, from a try that was killed."""
        folder, name = self._folder(number), str(number)
        if folder.stat(name):
            try:
                return self.read(number).token == entry.token
            except DamagedError:
                return False
        cipher, parts = self._cipher(number), itertools.chain([msgspec.json.encode(entry)], original)

        def lines() -> Iterator[bytes]:
            about = entry.manifest.in_clear() if entry.manifest else {"given_up": list(entry.given_up)}
            yield msgspec.json.encode({"place": entry.place, **about}) + b"\n"
            for part_no, part in enumerate(parts):
                nonce = urandom(_NONCE_BYTES)
                yield base64.b64encode(nonce + cipher.encrypt(nonce, part, b"%d" % part_no)) + b"\n"

        folder.make(Code.ARCHIVE_FAILED)
        with (
            folder.explaining(Code.ARCHIVE_FAILED, "write a manifest to"),
            folder.draft(name, lines()) as draft,
        ):
            folder.storage.rename(folder.path / draft, folder.path / name, replace=False)
        return True

    def read(self, number: int) -> JournalEntry:
        with closing(self._parts(number)) as parts:
            for part in parts:
                return msgspec.json.decode(part, type=JournalEntry)
        raise DamagedError

    def original(self, number: int) -> Generator[bytes, None, None]:
        with closing(self._parts(number)) as parts:
            yield from itertools.islice(parts, 1, None)

    def _folder(self, number: int) -> Folder:
        return self.root.child(f"{self.name}-{number // _IN_A_FOLDER}")

    def _cipher(self, number: int) -> AESGCM:
        """With a key for each entry, none can stand in for another."""
        return AESGCM(hmac.digest(self.owner.key, f"{self.name} {number}".encode(), "sha256"))

    def _parts(self, number: int) -> Generator[bytes, None, None]:
        folder, cipher = self._folder(number), self._cipher(number)
        if not folder.stat(str(number)):
            raise DamagedError
        with closing(folder.blocks(str(number))) as blocks:
            for part_no, line in enumerate(itertools.islice(_lines(blocks), 1, None)):
                try:
                    sealed = base64.b64decode(line)
                    yield cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], b"%d" % part_no)
                except (InvalidTag, ValueError):
                    raise DamagedError from None


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    begun: list[bytes] = []
    for block in blocks:
        *ends, rest = block.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun = []
        begun.append(rest)
