"""The last steps for a file: its notices, error log and move to the archive. Each can be repeated."""

import logging
import tempfile

from ftran.batch import notices
from ftran.batch.engine import Engine
from ftran.batch.mishaps import explaining
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.intake import archive
from ftran.reports import error_log
from ftran.secrecy.causes import LOG, quoting_for
from ftran.store import files
from ftran.store.files import NOW, File

log = logging.getLogger("ftran")


def write_error_log(engine: Engine, file: File) -> File:
    if not file.error_log_path or not (file.failed or file.error_log or file.status in ("ERROR", "REJECT")):
        return file
    name = error_log.name_for(file)
    try:
        with explaining(), tempfile.SpooledTemporaryFile(2**23, dir=str(engine.home.var())) as stream:
            folder = engine.locations.folder(file.error_log_path, Code.INVALID_ERROR_LOG_PATH)
            error_log.write(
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
    file = write_error_log(engine, file)
    moved = None
    if file.origin and settings.archive:
        folder = engine.locations.folder(file.origin)
        path = settings.archive_path if file.status == "COMPLETE" else settings.archive_error_path
        destination = engine.locations.folder(path, Code.ARCHIVE_FAILED)
        stamp = str(file.origin_stamp)
        moved = archive.move(folder, file.file_name, stamp, file.sha256, file.file_id, destination, settings)
    archived_to = moved.path if moved and moved.outcome == "moved" else None
    file = files.update(engine.connection, file.file_id, closed_at=NOW, archived_to=archived_to)
    if moved and moved.outcome == "gone":
        log.warning("%s is no longer at %s, so it was not archived.", file, moved.path)
    if moved and moved.outcome == "changed":
        raise FtranError(
            Code.FILE_CHANGED,
            f"{moved.path} changed after it was read as file {file.file_id}, so it stays where it is. "
            "Only what was read counts.",
            f"If the new content is the right one: `ftran correct {file.file_id} {moved.path}`.",
        )
    return file
