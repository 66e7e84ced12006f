"""Gets a manifest to the archive for each change of a file, whatever is killed.

The change marks its file, in its own transaction. A marked file is described and queued, which gives the
manifest its place in the order. The queue is then written to the journals.
"""

import io
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

import msgspec
import psycopg

from ftran.config.request_type import TypeSource
from ftran.config.settings import Settings
from ftran.engine.context import Engine
from ftran.engine.type_lock import file_lock, has_type_lock
from ftran.errors import Code, FtranError
from ftran.features.recovery import erasure_key
from ftran.features.recovery.journal import (
    SQL,
    DamagedError,
    Journal,
    JournalEntry,
    Manifest,
    Owner,
    archive_path,
    describe,
    journals_in,
    keep_copy,
    name_for,
    owner_of,
)
from ftran.features.uploads import originals
from ftran.intake.locations.folder import Folder
from ftran.store import files, locks, seals
from ftran.store.files import File

_BESIDE = ".ftran-manifest.json"

log = logging.getLogger("ftran")

_REST_SECONDS = 60
_OWNERS: WeakKeyDictionary[Engine, Owner] = WeakKeyDictionary()
"""Of the engines that are in `keeping_manifests`."""


@contextmanager
def changing(engine: Engine, file_id: int) -> Iterator[None]:
    """The lock on the file's request type, and the manifests of what is done under it."""
    # First, since a restored database may lack the file.
    if not engine.is_recovering:
        require_current(engine)
    file = files.get(engine.connection, file_id)
    with file_lock(engine.connection, file), keeping_manifests(engine, file.request_type):
        yield


@contextmanager
def keeping_manifests(engine: Engine, request_type: str | None) -> Iterator[None]:
    """Around whatever changes files, outside any transaction. Raises where the database is behind."""
    if engine.is_recovering:
        yield
        return
    owner = require_current(engine, request_type)
    # What a killed run applied must come before what this one does.
    queue_due(engine, owner, only_started=True)
    _OWNERS[engine] = owner
    try:
        yield
    except FtranError:
        with suppress(psycopg.Error, FtranError):
            write_due(engine, owner)
        raise
    finally:
        _OWNERS.pop(engine, None)
    write_due(engine, owner)


def write_due(engine: Engine, owner: Owner | None = None) -> None:
    queue_due(engine, owner)
    write_queued(engine, owner)


def require_written(engine: Engine, file: File, step: str) -> Manifest | None:
    """Before a step that no restore takes back: a record is posted, or the file leaves its folder.

    Returns the file's manifest, if one was due.
    """
    if engine.is_recovering:
        return None
    owner = _OWNERS.get(engine) or owner_of(engine)
    queued = queue_due(engine, owner)
    try:
        write_queued(engine, owner, needed=archive_path(settings_of(engine, file)))
    except FtranError as error:
        if error.code not in (Code.ARCHIVE_FAILED, Code.SETUP_FAULT, Code.INVALID_PATH):
            raise
        raise FtranError(
            Code.ARCHIVE_FAILED,
            f"{file.file_name} could not be {step}, since its manifest goes first. {error.message}",
            f"{error.hint} The same command then goes on, and applies nothing again.",
        ) from None
    return queued.get(file.file_id)


def put_beside(engine: Engine, file: File, manifest: Manifest | None, slot: Folder) -> None:
    """The clear part of its latest manifest, for whoever looks at the archived file."""
    if not str(slot).startswith("@INSTALL_DIR/var/"):
        manifest = manifest or describe(engine.connection, file.file_id)
        text = msgspec.json.format(msgspec.json.encode(manifest.in_clear()))
        slot.put(_BESIDE, io.BytesIO(text + b"\n"), Code.ARCHIVE_FAILED)


def settings_of(engine: Engine, file: File) -> Settings:
    return _settings(engine, file.file_id, file.request_type, file.feed_name)


def _settings(engine: Engine, file_id: int, code: str, feed_name: str | None) -> Settings:
    """Today's, unless its request type is gone or has a mistake."""
    try:
        request_type = engine.home.request_type(code)
    except FtranError:
        request_type = files.request_type(engine.connection, files.get(engine.connection, file_id))
    return engine.home.settings(request_type, feed_name)


def queue_due(
    engine: Engine, owner: Owner | None = None, *, only_started: bool = False
) -> dict[int, Manifest]:
    """Call it between any two files, since they are replayed in this order. Returns them by file."""
    connection = engine.connection
    queued: dict[int, Manifest] = {}
    if not (due := connection.execute(SQL["due"], {"only_started": only_started}).fetchall()):
        return queued
    owner = owner or owner_of(engine)
    with connection.transaction():
        locks.lock_for_transaction(connection, "manifests")
        for file_id, code, feed_name, has_started in due:
            may_be_in_use = has_started and not has_type_lock(connection, code)
            if may_be_in_use and locks.is_locked_by_another(connection, code):
                continue
            for (has_original,) in connection.execute(SQL["take_due"], [file_id]).fetchall():
                queued[file_id] = describe(connection, file_id, with_keys=has_original)
                entry = JournalEntry(manifest=queued[file_id], has_original=has_original)
                enqueue(engine, owner, archive_path(_settings(engine, file_id, code, feed_name)), entry)
    return queued


def enqueue(engine: Engine, owner: Owner, archive: str, entry: JournalEntry) -> None:
    connection, facts = engine.connection, {"journal": name_for(owner, archive), "archive": archive}
    described = (entry.manifest.file, *entry.manifest.members) if entry.manifest else ()
    versions = " ".join(file[name] for file in described for name in ("version", "services_version"))
    ((entry.place, new),) = connection.execute(SQL["next_place"], facts | {"versions": versions})
    entry.versions = [TypeSource(*row) for row in new or ()]
    entry.token = secrets.token_hex(16)
    row = {"place": entry.place, "token": entry.token, "entry": msgspec.json.encode(entry)}
    connection.execute(SQL["enqueue"], facts | row | {"file_id": entry.manifest and entry.manifest.file_id})


def write_queued(engine: Engine, owner: Owner | None = None, *, needed: str | None = None) -> None:
    """An archive that fails keeps its manifests queued, and is an error only if it is the one `needed`."""
    waiting = engine.connection.execute(SQL["waiting_journals"]).fetchall()
    if not waiting or (owner is None and (owner := owner_of(engine)).is_restored):
        return
    for name, archive, is_resting in waiting:
        if is_resting and archive != needed:
            continue
        keep_copy(engine, owner)
        try:
            is_in_step = _write(Journal(engine, owner, archive, name))
        except FtranError as error:
            _let_rest(engine, name, archive)
            if archive == needed:
                raise
            log.warning("Manifests wait in the database until %s takes them. %s", archive, error.message)
            continue
        if not is_in_step:
            raise _found_behind(engine, archive)


def _write(journal: Journal) -> bool:
    """False if the journal has gone on without this database."""
    engine, connection, has_more = journal.engine, journal.engine.connection, True
    while has_more:
        with connection.transaction():
            locks.lock_for_transaction(connection, f"journal {journal.name}")
            if not (row := connection.execute(SQL["first_queued"], [journal.name], binary=True).fetchone()):
                break
            number, encoded, has_more, is_closed = row
            entry = msgspec.json.decode(encoded, type=JournalEntry)
            needs_file = entry.has_original or is_closed
            file = files.get(connection, entry.manifest.file_id) if entry.manifest and needs_file else None
            original = originals.chunks(connection, file) if file and entry.has_original else ()
            if not journal.add(number, entry, original):
                return False
            # While the entry is still queued, so that it is written again after a kill.
            if file and file.closed_at and file.archived_to:
                with suppress(FtranError):  # Its folder may have been cleared since.
                    slot = engine.locations.folder(file.archived_to.rpartition("/")[0])
                    put_beside(engine, file, entry.manifest, slot)
            note_passed(journal, number, entry)
    return True


def note_passed(journal: Journal, number: int, entry: JournalEntry) -> None:
    connection = journal.engine.connection
    facts = {"journal": journal.name, "archive": journal.archive, "number": number, "token": entry.token}
    connection.execute(SQL["pass"], facts)
    if entry.manifest and entry.has_original:
        connection.execute(SQL["forget_original"], {"file_id": entry.manifest.file_id})


def require_current(engine: Engine, request_type: str | None = None, *, only_its_own: bool = False) -> Owner:
    """Raise if the database is behind its archives. Unless it was restored or restarted, that is one query.

    After a mere restart, an archive that is out of reach stops only the request types that use it.
    """
    owner, connection = owner_of(engine), engine.connection
    require_erasure_key(engine, owner)
    if not (owner.is_restored or owner.is_restarted):
        return owner
    resting: dict[str, bool] = dict(connection.execute(SQL["archives"]).fetchall())
    has_seen_all = True
    seen: list[Journal] = []
    for archive, codes in archives_of(engine).items():
        is_needed = owner.is_restored or request_type in codes
        if (only_its_own or resting.get(archive)) and not is_needed:
            has_seen_all = False
            continue
        try:
            seen += (journals := journals_in(engine, owner, archive))
            is_behind = any(map(has_news, journals))
        except FtranError as error:
            if is_needed:
                doubt = "The database may have been restored, and only its archives can tell."
                raise FtranError(error.code, f"{doubt} {error.message}", error.hint) from None
            _let_rest(engine, name_for(owner, archive), archive)
            has_seen_all = False
            continue
        if is_behind:
            raise _found_behind(engine, archive)
    for journal in lost(engine, owner, seen):
        raise FtranError(
            Code.DATABASE_BEHIND, loss_of(journal), "`ftran recover` shows how to go on without it."
        )
    if has_seen_all:
        connection.execute(SQL["note_current"])
    return owner


def require_erasure_key(engine: Engine, owner: Owner | None = None) -> None:
    key_id = (owner or owner_of(engine)).erasure_key_id
    if key_id and not seals.keyring_of(engine.connection).find(key_id):
        erasure_key.require(engine, key_id, archives_of(engine))


def lost(engine: Engine, owner: Owner, found: list[Journal]) -> list[Journal]:
    """After a restore, those that were written to and are gone, as when a disk is not mounted."""
    in_use = [path for path, codes in archives_of(engine).items() if codes] if owner.is_restored else []
    rows = engine.connection.execute(SQL["lost"], [in_use, [journal.name for journal in found]])
    return [Journal(engine, owner, archive, name) for name, archive in rows]


def loss_of(journal: Journal) -> str:
    return (
        f"The database was restored, and {journal.root} has none of its manifests, "
        "so what it lacks is not known. Mount or restore the archive."
    )


def _found_behind(engine: Engine, archive: str) -> FtranError:
    engine.connection.execute(SQL["note_behind"])
    return FtranError(
        Code.DATABASE_BEHIND,
        f"{archive or 'var/archive'} has manifests that this database lacks, as it does after a restore.",
        "`ftran recover` shows what is missing, and `ftran recover --yes` replays it.",
    )


def _let_rest(engine: Engine, journal: str, archive: str) -> None:
    """So that those who can do without it need not each wait for its server."""
    engine.connection.execute(SQL["rest"], {"journal": journal, "archive": archive, "seconds": _REST_SECONDS})


def archives_of(engine: Engine) -> dict[str, set[str]]:
    """Each that is or was in use, and whose location is still known, with its request types."""
    home = engine.home
    found: dict[str, set[str]] = {path: set() for path, _ in engine.connection.execute(SQL["archives"])}
    found.setdefault(archive_path(home.master), set())
    for code in home.request_type_codes():
        with suppress(FtranError):  # A mistake in one is for its own run to report.
            request_type = home.request_type(code)
            for feed in (None, *(name for name, one in home.feeds.items() if one.request_type == code)):
                found.setdefault(archive_path(home.settings(request_type, feed)), set()).add(code)
    return {path: codes for path, codes in found.items() if _is_known(engine, path)}


def _is_known(engine: Engine, path: str) -> bool:
    with suppress(FtranError):
        return not path or bool(engine.locations.place(path))
    return False


def unseen(journal: Journal) -> Iterator[int]:
    ((last_no,),) = journal.engine.connection.execute(SQL["last_no"], [journal.name])
    return iter(range(last_no + 1, journal.last_no() + 1))


def is_queued(journal: Journal, token: str) -> bool:
    """Then the database has all that the entry says, and only missed that it was written."""
    return bool(journal.engine.connection.execute(SQL["is_queued"], [journal.name, token]).rowcount)


def has_news(journal: Journal) -> bool:
    connection = journal.engine.connection
    with connection.transaction():
        locks.lock_for_transaction(connection, f"journal {journal.name}")
        try:
            return not all(is_queued(journal, journal.read(number).token) for number in unseen(journal))
        except DamagedError:
            return True
