"""The last steps for a file: its notices, error log and move to the archive. Each can be repeated."""

import logging
import tempfile

from ftran.config.settings import Settings
from ftran.engine import notices
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.errors import Code, FtranError
from ftran.features.exports import acknowledgements
from ftran.features.recovery.manifests import put_beside, require_written
from ftran.intake import archive, stalled
from ftran.intake.downloads import Downloads
from ftran.intake.locations.folder import Folder
from ftran.reports import listing
from ftran.secrecy.causes import LOG, quoting_for
from ftran.store import files
from ftran.store.files import NOW, File

log = logging.getLogger("ftran")


def write_error_log(engine: Engine, file: File) -> File:
    if not file.error_log_path or not (file.failed or file.error_log or file.status in ("ERROR", "REJECT")):
        return file
    name = listing.error_log_name(file)
    try:
        with explaining(), tempfile.SpooledTemporaryFile(2**23, dir=str(engine.home.var())) as stream:
            folder = engine.locations.folder(file.error_log_path, Code.INVALID_ERROR_LOG_PATH)
            listing.write_error_log(
                stream, engine.connection, file, quoting_for(LOG, engine.connection, engine.home, file)
            )
            stream.seek(0)
            folder.put(name, stream, Code.INVALID_ERROR_LOG_PATH)
    except FtranError as error:
        # The code alone would read as if the file had not been taken.
        state = f"{file} is {file.status}, with {file.processed:,} of its records applied"
        hint = error.hint if file.closed_at else f"{error.hint} The restart applies nothing twice."
        raise FtranError(
            error.code, f"{state}, but its error log is not written. {error.message}", hint
        ) from None
    return files.update(engine.connection, file.file_id, error_log=f"{folder}/{name}")


def close(engine: Engine, file: File, settings: Settings) -> File:
    """Raises FILE_CHANGED, once the file is closed, if what now lies in its folder is not what was read."""
    notices.file_ended(engine, file, settings)
    acknowledgements.file_ended(engine, file)
    return put_away(engine, write_error_log(engine, file), settings)


def put_away(engine: Engine, file: File, settings: Settings) -> File:
    """As `close`, for a file whose notices and error log have gone out."""
    if not file.origin:
        return files.update(engine.connection, file.file_id, closed_at=NOW)
    manifest = require_written(
        engine, file, f"moved to {settings.archive_path}" if settings.archive else "closed"
    )
    original, path = stalled.original_of(file, engine.locations), f"{file.origin}/{file.file_name}"
    may_grow = stalled.may_grow(engine.connection, file, original, settings)
    if settings.archive or not _is_in_folder(original):
        moved = archive.move(original, _archive_for(engine, file, settings), settings, may_grow=may_grow)
    else:
        moved = archive.Moved("left")
    archived_to = f"{moved.slot}/{file.file_name}" if moved.slot else file.archived_to
    if moved.slot:
        if not settings.archive:  # Otherwise a repeat of the move finds it there.
            files.update(engine.connection, file.file_id, archived_to=archived_to)
        put_beside(engine, file, manifest, moved.slot)
    stalled.end_earlier_watch(engine.connection, file)
    if may_grow:
        stalled.watch(engine.connection, original, moved, settings)
    archive.forget(original, settings)
    where = {"archived_to": archived_to, "left_in_folder": moved.outcome == "left"}
    file = files.update(engine.connection, file.file_id, closed_at=NOW, **where)
    if moved.outcome == "gone" and not file.archived_to:
        log.warning("%s is no longer at %s, so it was not archived.", file, path)
    if moved.outcome == "changed":
        raise FtranError(
            Code.FILE_CHANGED,
            f"{path} changed after it was read as file {file.file_id}, so it stays where it is. "
            "Only what was read counts.",
            f"If the new content is the right one: `ftran correct {file.file_id} {path}`.",
        )
    return file


def archive_late(engine: Engine, file: File, settings: Settings) -> None:
    """For a file that has left its folder, and was closed on a host that had no copy of it."""
    original = stalled.original_of(file, engine.locations)
    if slot := archive.move(original, _archive_for(engine, file, settings), settings).slot:
        files.update(engine.connection, file.file_id, archived_to=f"{slot}/{file.file_name}")


def _is_in_folder(original: archive.Original) -> bool:
    folder, name = original.folder, original.name
    return folder.stat(name) is not None and not Downloads(folder).consumed(name)


def _archive_for(engine: Engine, file: File, settings: Settings) -> Folder:
    refused = file.status != "COMPLETE"
    return archive.archive_of(engine.locations, engine.home, settings, Code.ARCHIVE_FAILED, refused=refused)
