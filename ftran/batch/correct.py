"""`ftran correct`: apply a fixed rejects file, or the whole file sent again, with nothing applied twice."""

import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec

from ftran.batch import purge
from ftran.batch.accept import Origin, accept
from ftran.batch.advance import advance
from ftran.batch.applying.outcomes import require_not_declined
from ftran.batch.engine import Engine, Options
from ftran.batch.result import Batch, as_batch
from ftran.batch.type_check import checked
from ftran.errors import Code, FtranError
from ftran.intake.arrival import Arrival
from ftran.intake.downloads import Downloads
from ftran.intake.settle import settled
from ftran.reports.rejects import posts
from ftran.store import files
from ftran.store.files import File


def correct(engine: Engine, file_id: int, given: str | Arrival, options: Options) -> Batch:
    """`given` is a dropped file's path (@…), a local one's, or an arrival that can be read twice."""

    def body(batch: Batch) -> None:
        old = files.get(engine.connection, file_id)
        line = files.unfinished(engine.connection, old.request_type, old.feed)
        unfinished = [file for file in line if file.corrects_file_id == file_id]
        for file in unfinished:
            batch.advance(engine, file, options)
        if not any(_is_at(engine, file, given) for file in unfinished):
            _require_correctable(engine, files.get(engine.connection, file_id))
            batch.advance(engine, _accept(engine, batch, old, given, options), options)
        old = files.get(engine.connection, file_id)
        if old.status != "PENDING" and not old.closed_at:
            advance(engine, file_id, Options())

    request_type = files.get(engine.connection, file_id).request_type
    path = given if isinstance(given, str) else given.name
    return as_batch(engine, request_type, vars(options) | {"corrects": file_id, "path": path}, body)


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


def _require_correctable(engine: Engine, old: File) -> None:
    purge.require_correctable(engine.connection, old)
    require_not_declined(old)
    for other in (old, *files.relatives(engine.connection, old)):
        if other.undo_conflicts:
            raise FtranError(
                Code.WRONG_STATUS,
                f"{other} was undone in part, so a correction cannot tell which of its records still apply.",
                "Drop the records that you want as a new file, with --allow-duplicate if it needs that.",
            )
    if old.error_code == Code.DUPLICATE_FILE:
        raise FtranError(
            Code.WRONG_STATUS,
            f"{old} was refused as a duplicate, so a correction of it would repeat another file's records.",
            f"Correct the file that was taken. `ftran records {old.file_id}` names it.",
        )
    if old.status == "PENDING" and old.started_at and posts(files.request_type(engine.connection, old)):
        raise FtranError(
            Code.WRONG_STATUS,
            f"{old} is still PENDING, and its endpoint may have records that a correction would post again.",
            "Run its feed again first: that repeats them under the same idempotency keys.",
        )


def _accept(engine: Engine, batch: Batch, old: File, path: str | Arrival, options: Options) -> File:
    request_type = checked(engine.home.request_type(old.request_type), old.feed_values)
    settings = engine.home.settings(request_type, old.feed_name)
    origin = Origin(batch.batch_id, old.feed, old.feed_name, old.feed_values, corrects_file_id=old.file_id)
    options = replace(options, error_log_path=options.error_log_path or old.error_log_path)
    if isinstance(path, Arrival) or not path.startswith("@"):
        settings = msgspec.structs.replace(settings, validate_checksum=False, encryption=False)
        # Its values are those of the old file, which may have come encrypted.
        origin = replace(origin, encrypted=old.encrypted)
        return accept(engine, _handed_in(path), request_type, settings, origin, options)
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
            engine, Arrival.dropped(folder, entry, settings), request_type, settings, origin, options
        )
    raise FtranError(Code.NO_FILE, f"There is no file {path}.", "Give its full name, with the extension.")
