"""Where the erasure key is kept: beside the archive's journal, which every host reaches, and in each var/."""

import logging
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.recovery.journal import SQL, archive_path, root_of
from ftran.intake.locations.folder import Folder, var_folder
from ftran.store import seals
from ftran.store.seals import ErasureKey

LOST = "erasure-key"
"""What `ftran recover --give-up` calls it."""

log = logging.getLogger("ftran")


def require(engine: Engine, key_id: str, archives: Iterable[str]) -> ErasureKey:
    """A host that lacks it takes it from an archive."""
    keyring = seals.keyring_of(engine.connection)
    for archive in () if keyring.find(key_id) else archives:
        with suppress(FtranError):
            folder = root_of(engine, archive, seals.FOLDER)
            if folder.stat(key_id) and (key := keyring.learn(key_id, b"".join(folder.blocks(key_id)))):
                _keep_on_host(engine, key)
                break
    return keyring.require(key_id)


def for_erasure(engine: Engine, archives: Iterable[str]) -> ErasureKey:
    """The database's, or a new one, which it learns of as it is first used. It is in both places by then."""
    row = engine.connection.execute(SQL["erasure_key"]).fetchone()
    key = require(engine, row[0], archives) if row else ErasureKey(secrets.token_bytes(32))
    folder = root_of(engine, archive_path(engine.home.master), seals.FOLDER)
    # Senders may share the archive's server, and even its group.
    _keep(folder, key, Code.ARCHIVE_FAILED, 0o600)
    _keep_on_host(engine, key)
    return key


def _keep_on_host(engine: Engine, key: ErasureKey) -> None:
    """Its folder keeps it private, so that the home's owner can read one that root wrote."""
    engine.home.var()
    folder = var_folder(engine.home, seals.FOLDER)
    with folder.explaining(Code.SETUP_FAULT, "make"):
        engine.home.make_private(Path(folder.path))
    _keep(folder, key, Code.SETUP_FAULT, 0o666)


def _keep(folder: Folder, key: ErasureKey, code: Code, mode: int) -> None:
    written = key.secret.hex().encode() + b"\n"
    folder.make(code)
    if folder.stat(key.id):
        try:
            if b"".join(folder.blocks(key.id)) == written:
                return
        except FtranError:
            return  # Another host's user wrote it.
    with folder.explaining(code, "write the erasure key to"):
        folder.write(key.id, [written], replace=True, mode=mode)


def give_up(engine: Engine, archives: Iterable[str]) -> None:
    """Drop all that a lost key sealed. Runs then hash the records that are kept anew."""
    connection = engine.connection
    with connection.transaction():
        if row := connection.execute(SQL["erasure_key"]).fetchone():
            try:
                require(engine, row[0], archives)
            except FtranError:
                connection.execute(SQL["drop_sealed"].format(mark=seals.MARK))
                log.warning("The erasure key is given up. Erased and purged records are no longer known.")
                return
    raise FtranError(Code.WRONG_STATUS, "No erasure key is missing.", "Nothing needs to be given up.")
