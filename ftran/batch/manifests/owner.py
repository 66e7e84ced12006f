"""Whose manifests they are, and the key that seals them.

The key is in the database, so that each host and each dump has it. The home has a copy, for a database that
is restored from before it had one.
"""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple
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
    database_id: str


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
        var = PurePosixPath(engine.home.var())
        folder = Folder(Location("INSTALL_DIR/var", var, LocalStorage(), engine.home, read_only=False), var)
        with suppress(FtranError):  # It is only a spare.
            folder.put(_path(engine, owner).name, io.BytesIO(" ".join(copy).encode()))


def _path(engine: Engine, owner: Owner) -> Path:
    return engine.home.path / "var" / f"journal-{quote(owner.database, safe='')}.key"


def _kept(engine: Engine, owner: Owner) -> _Copy | None:
    with suppress(OSError, TypeError):
        return _Copy._make(_path(engine, owner).read_text().split())
    return None
