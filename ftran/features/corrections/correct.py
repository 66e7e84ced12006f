"""`ftran correct`: apply a fixed rejects file, or the whole file sent again, with nothing applied twice."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ftran.engine.accept import Origin, accept
from ftran.engine.advance import advance
from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.features.corrections.origin import Correction, require_fit
from ftran.intake.arrival import Arrival, settings_for_local_file, settings_for_upload
from ftran.intake.downloads import Downloads
from ftran.intake.settle import settled
from ftran.store import files
from ftran.store.files import File


def correct(
    engine: Engine,
    said: Correction,
    given: str | Arrival,
    options: Options,
    when_checked: Callable[[File], None] = lambda file: None,
) -> Batch:
    """`given` is a dropped file's path (@…), a local one's, or an upload that can be read twice.

    `when_checked` gets its file, accepted or refused, before that is applied. The batch may hold others.
    """

    def body(batch: Batch) -> None:
        connection = engine.connection
        old = files.get(connection, said.file_id)
        family = {one.file_id for one in files.family(connection, old)}
        line = files.unfinished(connection, old.request_type, old.feed)
        unfinished = [file for file in line if file.corrects_file_id in family]
        if kept := next((file for file in unfinished if _is_at(engine, file, given)), None):
            when_checked(kept)
        for file in unfinished:
            try:
                _advance(engine, batch, file, options)
            except FtranError as error:
                raise error if kept or error.code.is_hold else _behind(file, error) from None
        if not kept:
            require_fit(connection, files.get(connection, said.file_id))
            new = _accept(engine, batch, old, said, given, options)
            when_checked(new)
            _advance(engine, batch, new, options)
        for file in files.family(connection, files.get(connection, said.file_id)):
            if file.ended_at and file.status != "HELD" and not file.closed_at:
                advance(engine, file.file_id, Options())

    request_type = files.get(engine.connection, said.file_id).request_type
    path = given if isinstance(given, str) else given.name
    return as_batch(engine, request_type, vars(options) | {"corrects": said.file_id, "path": path}, body)


def _advance(engine: Engine, batch: Batch, file: File, options: Options) -> None:
    try:
        batch.advance(engine, file, options)
    except FtranError as error:
        if (
            error.code not in (Code.FEED_BLOCKED, Code.HELD)
            or files.get(engine.connection, file.file_id).status == "HELD"
        ):
            raise
        message = f"The correction is kept, and is queued: {error.message}"
        hint = f"It is applied with its feed's next run, so do not hand it in again. {error.hint}"
        batch.errors.append(FtranError(Code.QUEUED, message, hint))


def _behind(earlier: File, error: FtranError) -> FtranError:
    """The new correction was not looked at, so the earlier one's error must not pass for its own."""
    return FtranError(
        error.code if error.code is Code.INTERRUPTED else Code.FEED_BLOCKED,
        f"An earlier correction, {earlier}, has stopped, so this one was not taken. {error.message}",
        f"Finish that one, or give it up with `ftran cancel {earlier.file_id}`. Then hand this one in again.",
    )


def _handed_in(given: str | Arrival) -> Arrival:
    return given if isinstance(given, Arrival) else Arrival.local(Path(given))


def _is_at(engine: Engine, file: File, path: str | Arrival) -> bool:
    """Whether the path names a file that the last try accepted. A dropped one is archived by now."""
    if isinstance(path, str) and path.startswith("@"):
        folder_path, _, name = path.rpartition("/")
        folder = engine.locations.folder(folder_path or path)
        if (file.origin, file.file_name) != (str(folder), name):
            return False
        found = folder.stat(name)
        return found is None or found.stamp == file.origin_stamp
    digest = hashlib.sha256()
    _handed_in(path).copy_to(digest.update)
    return digest.hexdigest() == file.sha256


def _accept(
    engine: Engine, batch: Batch, old: File, said: Correction, path: str | Arrival, options: Options
) -> File:
    request_type = checked(engine.home.request_type(old.request_type), old.feed_values)
    settings = engine.home.settings(request_type, old.feed_name)
    origin = Origin(batch.batch_id, old.feed, old.feed_name, old.feed_values)
    options = replace(options, error_log_path=options.error_log_path or old.error_log_path)
    if isinstance(path, Arrival) or not path.startswith("@"):
        is_upload = isinstance(path, Arrival)
        arrival = _handed_in(path)
        settings = (
            settings_for_upload(settings, request_type, arrival.name)
            if is_upload
            else settings_for_local_file(settings)
        )
        return accept(engine, arrival, request_type, settings, origin, options, said)
    folder_path, _, name = path.rpartition("/")
    folder = engine.locations.folder(folder_path or path)
    found = Downloads(folder).stat(name) if folder_path else None
    for entry, has_settled in settled(folder, [found] if found else [], request_type, settings):
        if not has_settled:
            raise FtranError(
                Code.INTERRUPTED, f"{path} is still growing.", "Run again when the sender has finished."
            )
        origin = replace(origin, origin=str(folder), origin_stamp=entry.stamp)
        return accept(
            engine, Arrival.dropped(folder, entry, settings), request_type, settings, origin, options, said
        )
    raise FtranError(Code.NO_FILE, f"There is no file {path}.", "Give its full name, with the extension.")
