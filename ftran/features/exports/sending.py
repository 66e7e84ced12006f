"""Hands an export's file to its partner exactly once, whatever is killed or restored.

The whole file goes under a hidden name. Only once that is committed, and in the journal, is it renamed.
So whoever finds that note and no hidden file knows that the partner has had it, though it may be gone again.
A bucket may itself drop an unfinished upload, so there a second note says that the file has appeared.
"""

import errno
import hashlib
from collections.abc import Iterator
from contextlib import suppress

from psycopg.types.json import Jsonb

from ftran.config.home import Home
from ftran.engine.context import Engine
from ftran.errors import Code, FtranError
from ftran.features.exports import exported, notes
from ftran.features.exports.exported import SQL, ExportFile
from ftran.features.exports.notes import ExportNote
from ftran.features.recovery.journal import archive_path
from ftran.features.recovery.manifests import require_current, write_queued
from ftran.intake.locations.folder import Folder
from ftran.intake.locations.hidden import HiddenFile
from ftran.intake.names import CHECKSUM_SUFFIX
from ftran.outbox import deliveries
from ftran.outbox.deliveries import Delivery, NeedsPersonError
from ftran.store.database import Connection

_OWN_LOCATIONS = ("SHARED_DIR", "INSTALL_DIR")
_REVEALED = ""
"""In place of the handle of an upload that is known to have been completed."""


def send(home: Home, connection: Connection, delivery: Delivery) -> None:
    engine = Engine(home, "outbox", connection=connection)
    with engine.locations:
        require_current(engine)
        (file,) = exported.where(connection, "by_token", delivery.facts["token"])
        _Handover(engine, file).finish()
        with connection.transaction():
            connection.execute(SQL["note_sent"], [file.token])
            deliveries.note_sent(connection, delivery)


def note_dismissed(engine: Engine, delivery_ids: list[int]) -> None:
    """Call it in the transaction that dismisses them. Or a restored database would send them after all."""
    for token, export, sequence, name in engine.connection.execute(
        SQL["newly_dismissed"], [delivery_ids]
    ).fetchall():
        note = ExportNote(step="dismissed", export=export, sequence=sequence, file_name=name, token=token)
        notes.enqueue(engine, note)


def is_to_be_made(folder: Folder) -> bool:
    """Only one of our own. A partner would never look in a folder that a slip or a missing mount made."""
    if folder.is_in_bucket or folder.exists():
        return False
    if folder.location.name not in _OWN_LOCATIONS:
        folder.require(Code.INVALID_PATH)
    return True


class _Handover:
    def __init__(self, engine: Engine, file: ExportFile) -> None:
        self._engine, self._file, self._tries = engine, file, list(file.hidden)
        # Today's, since a wrong path is the likeliest reason why it waits.
        path = settings.path if (settings := engine.home.exports.get(file.export)) else file.path
        self._place = engine.locations.place(path)
        if file.renaming_in not in (None, self._place):
            raise NeedsPersonError(
                f"A try to put it in {file.renaming_in} was cut off, and the export's path is now another.",
                "Put the path back until this file is sent, or dismiss it if the partner has it.",
            )
        self._folder: Folder = engine.locations.folder(path)
        self._folder.require_not_read_only(Code.INVALID_CONFIG)
        if file.renaming_in and not self._folder.is_in_bucket:
            self._folder.require(Code.INVALID_PATH)

    def finish(self) -> None:
        is_resumed = self._file.renaming_in is not None
        if not is_resumed:
            self._upload()
        first, *sidecars = self._hidden(self._tries[-1])
        try:
            self._require_in_journal()
        except FtranError:
            if not is_resumed:
                self._note(None)
            raise
        for hidden in (one for earlier in self._tries[:-1] for one in self._hidden(earlier)):
            with suppress(FtranError):
                if hidden.handle != _REVEALED:
                    hidden.discard()
        if first.handle != _REVEALED:
            self._reveal(first, is_resumed=is_resumed, may_start_anew=True)
            if self._folder.is_in_bucket:
                self._tries[-1] = self._tries[-1] | {first.name: _REVEALED}
                self._note_renaming()
                with suppress(FtranError):  # It stays queued.
                    self._require_in_journal()
        for hidden in sidecars:
            self._reveal(hidden, is_resumed=is_resumed, may_start_anew=False)

    def _hidden(self, handles: dict[str, str]) -> list[HiddenFile]:
        return [HiddenFile(self._folder, name, handles[name]) for name in sorted(handles)]

    def _upload(self) -> None:
        file, folder = self._file, self._folder
        contents = {file.file_name: self._checked_chunks()}
        if file.checksum:
            contents[file.file_name + CHECKSUM_SUFFIX] = self._checksum()
        if is_to_be_made(folder):
            folder.make()
        for name in filter(folder.stat, contents):
            raise FtranError(
                Code.NOT_DELIVERED,
                f"{folder} has a file {name} already, and ftran replaces none.",
                "Have the partner take it, or put {sequence} in the export's file_name.",
            )
        # Each try has names of its own, so that a name in the journal is never that of half a file.
        marks = (f"{file.token}-{len(self._tries)}-{number}" for number in range(len(contents)))
        uploaded = [HiddenFile.upload(folder, *one, next(marks)) for one in contents.items()]
        self._tries.append({hidden.name: hidden.handle for hidden in uploaded})
        self._note_renaming()

    def _checksum(self) -> Iterator[bytes]:
        yield f"{self._file.sha256}  {self._file.file_name}\n".encode()

    def _note_renaming(self) -> None:
        file = self._file
        note = ExportNote(
            step="renaming", export=file.export, sequence=file.sequence, file_name=file.file_name
        )
        note.token, note.hidden, note.place = file.token, self._tries, self._place
        with self._engine.connection.transaction():
            self._note(self._place)
            notes.enqueue(self._engine, note)

    def _checked_chunks(self) -> Iterator[bytes]:
        digest = hashlib.sha256()
        for chunk in exported.chunks(self._engine.connection, self._file):
            digest.update(chunk)
            yield chunk
        if digest.hexdigest() != self._file.sha256:
            raise NeedsPersonError("Its bytes in the database are not those that were made.", "Dismiss it.")

    def _note(self, place: str | None) -> None:
        facts = {"token": self._file.token, "hidden": Jsonb(self._tries), "place": place}
        self._engine.connection.execute(SQL["note_renaming"], facts)

    def _require_in_journal(self) -> None:
        try:
            write_queued(
                self._engine, require_current(self._engine), needed=archive_path(self._engine.home.master)
            )
        except FtranError as error:
            raise FtranError(
                error.code, f"Its note in the archive goes first. {error.message}", error.hint
            ) from None

    def _reveal(self, hidden: HiddenFile, *, is_resumed: bool, may_start_anew: bool) -> None:
        if is_resumed and not hidden.exists():
            return self._after_it_went(hidden)
        if is_resumed and hidden.is_half_renamed():
            return hidden.discard()
        with self._folder.explaining(Code.NOT_DELIVERED, f"give {hidden.name} its name in"):
            try:
                hidden.reveal()
            except OSError as error:
                if hidden.exists():
                    # It may now lie there for days, and one that was tidied away must not pass for sent.
                    if may_start_anew:
                        self._note(None)
                    raise
                # Otherwise it was renamed, and only the answer went wrong.
                if (
                    error.errno == errno.ENOENT
                    and may_start_anew
                    and not is_resumed
                    and not hidden.is_revealed()
                ):
                    self._note(None)
                    raise NeedsPersonError(
                        f"{hidden.name} went from {self._folder} before it was renamed.",
                        "If the partner took it, dismiss it, and have them leave hidden names alone.",
                    ) from None
                self._after_it_went(hidden)

    def _after_it_went(self, hidden: HiddenFile) -> None:
        """An upload that was aborted leaves the same trace as a file that the partner has taken: none."""
        folder, name = self._folder, self._file.file_name
        if not folder.is_in_bucket or hidden.is_revealed():
            return
        if hidden.name == name:
            self._note(None)
            raise NeedsPersonError(
                f"A try to put {name} in {folder} was cut off, and neither the file nor its upload is there. "
                "Either the partner has taken it, or the upload was aborted.",
                "Ask the partner. Dismiss it if they have it, and otherwise send it again.",
            )
        if folder.stat(name):  # It may be waiting for its checksum.
            with folder.explaining(Code.NOT_DELIVERED, f"write {hidden.name} to"):
                folder.write(hidden.name, self._checksum(), replace=False)
