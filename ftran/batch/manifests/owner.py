"""Whose manifests they are, and the key that seals them.

The key is in the database, so that each host and each dump has it. The home has a copy, for a database that
is restored from before it had one.
"""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from psycopg.rows import class_row

from ftran.batch.engine import Engine
from ftran.batch.manifests.manifest import SQL
from ftran.errors import FtranError
from ftran.locations.folder import Folder, Location
from ftran.locations.local import LocalStorage


@dataclass(frozen=True)
class Owner:
    owner_id: str
    key: bytes = field(repr=False)
    is_restored: bool
    is_restarted: bool
    has_journals: bool
    database: str


def owner_of(engine: Engine) -> Owner:
    cursor = engine.connection.cursor(row_factory=class_row(Owner))
    owner = cursor.execute(SQL["owner"]).fetchall()[0]
    if not owner.has_journals and (kept := _kept(engine, owner)) not in (None, (owner.owner_id, owner.key)):
        engine.connection.execute(SQL["adopt"], kept)
        return cursor.execute(SQL["owner"]).fetchall()[0]
    return owner


def keep_copy(engine: Engine, owner: Owner) -> None:
    if _kept(engine, owner) != (owner.owner_id, owner.key):
        var = PurePosixPath(engine.home.var())
        folder = Folder(Location("INSTALL_DIR/var", var, LocalStorage(), engine.home, read_only=False), var)
        with suppress(FtranError):  # It is only a spare.
            folder.put(
                _path(engine, owner).name, io.BytesIO(f"{owner.owner_id} {owner.key.hex()}\n".encode())
            )


def _path(engine: Engine, owner: Owner) -> Path:
    return engine.home.path / "var" / f"journal-{quote(owner.database, safe='')}.key"


def _kept(engine: Engine, owner: Owner) -> tuple[str, bytes] | None:
    try:
        owner_id, key = _path(engine, owner).read_text().split()
        return owner_id, bytes.fromhex(key)
    except (OSError, ValueError):
        return None
