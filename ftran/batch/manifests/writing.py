"""Gets a manifest to the archive for each change of a file, whatever is killed.

The change marks its file, in its own transaction. A marked file is described and queued, which gives the
manifest its place in the order. The queue is then written to the journals.
"""

import io
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import psycopg

from ftran.batch import originals
from ftran.batch.engine import Engine
from ftran.batch.manifests.behind import found_behind, let_rest, require_current
from ftran.batch.manifests.journal import Journal, archive_path, name_for
from ftran.batch.manifests.manifest import SQL, JournalEntry, Manifest, describe
from ftran.batch.manifests.owner import Owner, keep_copy, owner_of
from ftran.config.settings import Settings
from ftran.config.type_source import TypeSource
from ftran.errors import Code, FtranError
from ftran.store import files, locks
from ftran.store.files import File

BESIDE = ".ftran-manifest.json"

log = logging.getLogger("ftran")


@contextmanager
def changing(engine: Engine, file_id: int) -> Iterator[None]:
    """The turn of the file's request type, and the manifests of what is done in it."""
    # First, since a restored database may lack the file.
    if not engine.is_recovering:
        require_current(engine)
    code = files.get(engine.connection, file_id).request_type
    with locks.turn(engine.connection, code), keeping_manifests(engine, code):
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
    try:
        yield
    except FtranError:
        with suppress(psycopg.Error, FtranError):
            write_due(engine, owner)
        raise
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
    owner = owner_of(engine)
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


def put_beside(engine: Engine, file: File, manifest: Manifest | None) -> None:
    """The clear part of its latest manifest, for whoever looks at the archived file."""
    if file.archived_to and not file.archived_to.startswith("@INSTALL_DIR/var/"):
        manifest = manifest or describe(engine.connection, file.file_id)
        text = msgspec.json.format(msgspec.json.encode(manifest.in_clear()))
        slot = engine.locations.folder(file.archived_to.rpartition("/")[0], Code.ARCHIVE_FAILED)
        slot.put(BESIDE, io.BytesIO(text + b"\n"), Code.ARCHIVE_FAILED)


def settings_of(engine: Engine, file: File) -> Settings:
    """Today's, unless its request type is gone or has a mistake."""
    try:
        request_type = engine.home.request_type(file.request_type)
    except FtranError:
        request_type = files.request_type(engine.connection, file)
    return engine.home.settings(request_type, file.feed_name)


def queue_due(
    engine: Engine, owner: Owner | None = None, *, only_started: bool = False
) -> dict[int, Manifest]:
    """Call it between any two files, since they are replayed in this order. Returns them by file."""
    connection = engine.connection
    queued: dict[int, Manifest] = {}
    if not (due := files.where(connection, SQL["due"], only_started=only_started)):
        return queued
    owner = owner or owner_of(engine)
    with connection.transaction():
        locks.lock_for_transaction(connection, "manifests")
        for file in due:
            if file.start_tick and locks.is_anothers_turn(connection, file.request_type):
                continue
            for (has_original,) in connection.execute(SQL["take_due"], [file.file_id]).fetchall():
                queued[file.file_id] = describe(connection, file.file_id, with_keys=has_original)
                entry = JournalEntry(manifest=queued[file.file_id], has_original=has_original)
                enqueue(engine, owner, archive_path(settings_of(engine, file)), entry)
    return queued


def enqueue(engine: Engine, owner: Owner, archive: str, entry: JournalEntry) -> None:
    connection, facts = engine.connection, {"journal": name_for(owner, archive), "archive": archive}
    if entry.manifest:
        entry.versions = [
            TypeSource(*row) for row in connection.execute(SQL["new_versions"], entry.manifest.file | facts)
        ]
    ((entry.place,),) = connection.execute(SQL["next_place"])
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
            let_rest(engine, name, archive)
            if archive == needed:
                raise
            log.warning("Manifests wait in the database until %s takes them. %s", archive, error.message)
            continue
        if not is_in_step:
            raise found_behind(engine, archive)


def _write(journal: Journal) -> bool:
    """False if the journal has gone on without this database."""
    engine, connection, has_more = journal.engine, journal.engine.connection, True
    while has_more:
        with connection.transaction():
            locks.lock_for_transaction(connection, f"journal {journal.name}")
            if not (row := connection.execute(SQL["first_queued"], [journal.name], binary=True).fetchone()):
                break
            number, encoded, has_more = row
            entry = msgspec.json.decode(encoded, type=JournalEntry)
            file = files.get(connection, entry.manifest.file_id) if entry.manifest else None
            original = originals.chunks(connection, file) if file and entry.has_original else ()
            if not journal.add(number, entry, original):
                return False
            note_passed(journal, number, entry)
        if file and file.closed_at:
            with suppress(FtranError):  # Its folder may have been cleared since.
                put_beside(engine, file, entry.manifest)
    return True


def note_passed(journal: Journal, number: int, entry: JournalEntry) -> None:
    connection = journal.engine.connection
    facts = {"journal": journal.name, "archive": journal.archive, "number": number, "token": entry.token}
    connection.execute(SQL["pass"], facts)
    if entry.manifest and entry.has_original:
        connection.execute(SQL["forget_original"], {"file_id": entry.manifest.file_id})
