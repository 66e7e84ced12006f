"""A journal: one database's manifests in one archive, as sealed, numbered files that never change.

An entry's first line is in clear. The others are sealed, since whoever drops files can often read the
archive, and write there: the entry itself, then any original, in parts.
"""

import base64
import hashlib
import hmac
import io
import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from os import urandom
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct
from psycopg.rows import class_row

from ftran.config.request_type import TypeSource
from ftran.config.settings import Settings
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.intake.archive import archive_in_home
from ftran.intake.locations.folder import Folder, var_folder
from ftran.store import files, queries
from ftran.store.database import Connection

SQL = queries.load(__package__, "journal.sql")

_Numbers = str
"""Records' numbers, as PostgreSQL writes an int4multirange."""

ACCEPTED_WITH = (
    *("file_id", "request_type", "file_name", "plain_name", "size_bytes", "sha256", "version", "accepted_at"),
    *("actor", "feed", "feed_name", "feed_values", "origin", "origin_stamp", "error_log_path"),
    *("encrypted", "decrypted", "confidential", "uploaded", "ticket", "email", "merge_seconds"),
    *("allow_duplicate", "is_empty", "corrects_file_id", "grew_from", "kind", "member_of"),
)
STANDING = (
    *("state", "status", "error_code", "error_message", "error_hint", "services_version", "confidential"),
    *("kind", "start_tick", "first_applied_tick", "last_applied_tick", "end_tick", "restarts_sequence"),
    *("started_at", "screened_at", "first_applied_at", "last_applied_at", "ended_at", "cut_record"),
    *("rejects_written_at", "released_by", "retries", "retried_at", "error_particulars"),
)
_COLUMNS = [*ACCEPTED_WITH, *STANDING, "total", "processed", "merged_into", "undone_by", "undo_conflicts"]
_COLUMNS_ARRAY = "{" + ",".join(_COLUMNS) + "}"
# Without its indents it is under 4 kB. psycopg parses a longer statement anew each time.
_DESCRIBE = re.sub(r"\n +", "\n", SQL["describe"])
_IN_CLEAR = ("file_id", "request_type", "feed", "feed_name", "file_name", "kind", "corrects_file_id")

_JOURNALS = ".ftran-journal"
_IN_THE_HOME = ""
"""As an archive's path: the folder in var/ that stands in for it, with archive = false."""

_IN_A_FOLDER = 1000
_NONCE_BYTES = 12


class Manifest(Struct):
    """How one file and each of its records stood at one place in the order."""

    file: dict[str, Any]
    """Columns of file_request."""
    was_read: bool
    """A file that was refused has no records."""
    applied: _Numbers
    in_units: _Numbers
    others: list[dict[str, Any]]
    """The records with rows that did not take effect, in groups that stand alike."""
    snapshot: str | None
    """Whether the rows that it lacks are "due" to be ended, or "ended"."""
    ties: msgspec.Raw
    retries: msgspec.Raw
    holds: msgspec.Raw
    ingest_keys: msgspec.Raw
    marks: list[dict[str, Any]] | None = None
    members: list[dict[str, Any]] = []
    """For a zip, the columns that each member was accepted with."""
    found_nothing: dict[str, _Numbers] | None = None
    """By field with a lookup, the applied records for which it was empty."""

    @property
    def file_id(self) -> int:
        return int(self.file["file_id"])

    def __str__(self) -> str:
        return f"{self.file['file_name']} (file {self.file_id})"

    def in_clear(self) -> dict[str, Any]:
        """What anyone who can read the archive may know: no value, no hash of one, and no person."""
        shown = {name: self.file[name] for name in (*_IN_CLEAR, "start_tick", "state", "total", "processed")}
        groups = [{name: one[name] for name in ("status", "code", "records")} for one in self.others]
        return shown | {"not_applied": groups, "waiting": self.in_units}


class ErasureOrder(Struct, frozen=True):
    """So that a recovery brings back no value that was erased."""

    erasure_id: str
    erased_at: datetime
    actor: str
    ticket: str
    entity: str
    code: str
    fields: list[str]


class JournalEntry(Struct, kw_only=True):
    """What a journal holds under one number."""

    token: str = ""
    place: int = 0
    manifest: Manifest | None = None
    versions: list[TypeSource] = []
    """Those of the file's request type that no earlier entry of the journal has."""
    has_original: bool = False
    erasure: ErasureOrder | None = None
    given_up: dict[str, int] = {}
    """What a recovery went on without, and from which place."""
    export: bytes | None = None
    """A step of an export, as its `ExportNote` tells it."""


def describe(connection: Connection, file_id: int, *, with_keys: bool = False) -> Manifest:
    facts = {"file_id": file_id, "columns": _COLUMNS_ARRAY, "with_keys": with_keys}
    ((text,),) = connection.execute(_DESCRIBE, facts)
    manifest = msgspec.json.decode(text, type=Manifest)
    if manifest.file["processed"]:
        fields = files.stored_type(connection, manifest.file["version"]).fields
        if names := [field.name for field in fields if field.lookup]:
            rows = connection.execute(SQL["found_nothing"], {"file_id": file_id, "names": names})
            manifest.found_nothing = dict(rows.fetchall())
    return manifest


@dataclass(frozen=True)
class Owner:
    """Whose manifests they are, and the key that seals them.

    The key is in the database, so that each host and each dump has it. The home has a copy, for a database
    that is restored from before it had one.
    """

    owner_id: str
    key: bytes = field(repr=False)
    is_restored: bool
    is_restarted: bool
    has_journals: bool
    database: str
    database_id: str
    erasure_key_id: str | None


class _Copy(NamedTuple):
    owner_id: str
    key: str
    database_id: str

    @classmethod
    def of(cls, owner: Owner) -> "_Copy":
        return cls(owner.owner_id, owner.key.hex(), owner.database_id)


def owner_of(engine: Engine) -> Owner:
    cursor = engine.connection.cursor(row_factory=class_row(Owner))
    owner = cursor.execute(SQL["owner"]).fetchall()[0]
    if owner.has_journals or not (kept := _kept(engine, owner)) or kept.key == owner.key.hex():
        return owner
    # Whoever drops ftran's schema from a database that lives on means to start anew, unless they recover.
    if kept.database_id == owner.database_id and kept.owner_id != owner.owner_id and not engine.is_recovering:
        return owner
    engine.connection.execute(SQL["adopt"], [kept.owner_id, kept.key])
    return cursor.execute(SQL["owner"]).fetchall()[0]


def keep_copy(engine: Engine, owner: Owner) -> None:
    if _kept(engine, owner) != (copy := _Copy.of(owner)):
        engine.home.var()
        folder = var_folder(engine.home)
        with suppress(FtranError):  # It is only a spare.
            folder.put(_path(engine, owner).name, io.BytesIO(" ".join(copy).encode()))


def _path(engine: Engine, owner: Owner) -> Path:
    return engine.home.var_path / f"journal-{quote(owner.database, safe='')}.key"


def _kept(engine: Engine, owner: Owner) -> _Copy | None:
    with suppress(OSError, TypeError):
        return _Copy._make(_path(engine, owner).read_text().split())
    return None


class DamagedError(Exception):
    """The entry is not there, or is not as this database sealed it."""


def archive_path(settings: Settings) -> str:
    return settings.archive_path if settings.archive else _IN_THE_HOME


def name_for(owner: Owner, archive: str) -> str:
    return f"{owner.owner_id}-{hashlib.sha256(archive.encode()).hexdigest()[:8]}"


def root_of(engine: Engine, archive: str, *inside: str) -> Folder:
    if archive == _IN_THE_HOME:
        return archive_in_home(engine.home).child(_JOURNALS, *inside)
    return engine.locations.folder("/".join((archive, _JOURNALS, *inside)), Code.ARCHIVE_FAILED)


def journals_in(engine: Engine, owner: Owner, archive: str) -> list["Journal"]:
    """An archive that was moved still has the journal of its old path."""
    root = root_of(engine, archive)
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
        return root_of(self.engine, self.archive)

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
            about = {"erasure": entry.erasure.erasure_id} if entry.erasure else about
            about = {"of": "an export"} if entry.export else about
            in_clear = msgspec.json.encode({"place": entry.place, **about}) + b"\n"
            for part_no, part in enumerate(parts):
                nonce = urandom(_NONCE_BYTES)
                sealed = base64.b64encode(nonce + cipher.encrypt(nonce, part, b"%d" % part_no)) + b"\n"
                yield sealed if part_no else in_clear + sealed

        folder.make(Code.ARCHIVE_FAILED)
        with folder.explaining(Code.ARCHIVE_FAILED, "write a manifest to"):
            folder.write(name, lines(), replace=False)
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
        return root_of(self.engine, self.archive, f"{self.name}-{number // _IN_A_FOLDER}")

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
