"""Where the erasure key is kept: beside the archive's journal, which every host reaches, and in each var/."""

import logging
import secrets
from collections.abc import Iterable
from contextlib import suppress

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
    """The database's, or a new one. It is in both places before anything is sealed with it."""
    row = engine.connection.execute(SQL["erasure_key"]).fetchone()
    key = require(engine, row[0], archives) if row else ErasureKey(secrets.token_bytes(32))
    # Other hosts, and the archive's backup, may run as other users. It opens nothing without a dump.
    _keep(root_of(engine, archive_path(engine.home.master), seals.FOLDER), key, Code.ARCHIVE_FAILED)
    _keep_on_host(engine, key)
    if not row:
        engine.connection.execute(SQL["note_erasure_key"], [key.id])
    return key


def _keep_on_host(engine: Engine, key: ErasureKey) -> None:
    engine.home.var()
    _keep(var_folder(engine.home, seals.FOLDER), key, Code.SETUP_FAULT)


def _keep(folder: Folder, key: ErasureKey, code: Code) -> None:
    written = key.secret.hex().encode() + b"\n"
    folder.make(code)
    with folder.explaining(code, "write the erasure key to"):
        if not (folder.stat(key.id) and b"".join(folder.blocks(key.id)) == written):
            folder.write(key.id, [written], replace=True)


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
