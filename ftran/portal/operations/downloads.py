"""What can be downloaded. Of a request type with sensitive fields, nothing that holds values."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePath
from typing import BinaryIO

from ftran.config.request_type import has_template
from ftran.engine.context import Engine
from ftran.engine.type_check import checked_for_all_feeds
from ftran.errors import Code, FaultKind, FtranError
from ftran.features.retention.purge import require_records
from ftran.features.uploads import originals
from ftran.portal.access import users
from ftran.portal.access.users import User
from ftran.portal.operations import entities, previews
from ftran.portal.operations.masking import Masking
from ftran.reports import history, listing, rejects, template, workbooks
from ftran.secrecy.causes import Quoting
from ftran.store import details, files
from ftran.store.files import File

MAX_WORKBOOK_ROWS = 50_000
_BLOCK_BYTES = 2**18
_MEDIA_TYPES = {
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".csv": "text/csv",
}


@dataclass(frozen=True)
class Attachment:
    name: str
    size: int
    stream: BinaryIO
    """A file without a name, which needs no engine. `blocks` closes it."""

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES.get(PurePath(self.name).suffix.lower(), "application/octet-stream")

    def blocks(self) -> Iterator[bytes]:
        with self.stream:
            yield from iter(lambda: self.stream.read(_BLOCK_BYTES), b"")


def empty_template(user: User, engine: Engine, request_type: str) -> Attachment:
    wanted = users.request_type_for(engine.home, user, request_type)
    if not has_template(wanted):
        message = f"{wanted.code} has no template."
        raise FtranError(Code.NOT_FOUND, message, "Upload the file as its sender writes it.")
    completed = checked_for_all_feeds(engine.home, wanted)
    return written(engine, f"{wanted.code}.xlsx", lambda stream: template.write(stream, completed))


def original(user: User, engine: Engine, file_id: int) -> Attachment:
    file, _ = _without_secrets(user, engine, file_id)
    if not (file.uploaded and file.sha256):
        message = f"{file} is not kept here: only uploads are."
        raise FtranError(Code.NOT_FOUND, message, "A dropped file is in its feed's archive.")
    chunks = originals.read(engine.connection, file)
    return written(engine, file.file_name, lambda stream: stream.writelines(chunks))


def errors(user: User, engine: Engine, file_id: int) -> Attachment:
    """The records that were not applied, to fix: the error workbook, or a file in the original's format."""
    (file, quoting), connection = _without_secrets(user, engine, file_id), engine.connection
    request_type, is_stopped = files.request_type(connection, file), file.state == "STOPPED"
    if file.status == "PENDING" and not is_stopped:
        error = FtranError(Code.WRONG_STATUS, f"{file} has not ended.", "Wait for it, or have it cancelled.")
        raise error.about(FaultKind.NOT_ENDED, job=file_id)
    count = details.count_outstanding(connection, file_id, rejects.given_up(request_type))
    count += file.pending if is_stopped and not request_type.posts else 0
    if not count:
        message = f"{file} has no failed record that is not yet corrected."
        hint = "If it was corrected, take the errors of the correction."
        raise FtranError(Code.WRONG_STATUS, message, hint).about(FaultKind.NOTHING_TO_FIX, job=file_id)
    form = {"as_workbook": has_template(request_type), "with_waiting": is_stopped}
    if form["as_workbook"]:
        _require_room(count, f"Download the error list, or have `ftran rejects {file_id}` write them.")
    # First, so that from here on a retry is warned of the copy.
    files.note_rejects_written(connection, file)
    with connection.transaction():
        # One snapshot, since a stopped file may go on at any moment.
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        file = files.get(connection, file_id)
        return written(
            engine,
            rejects.name_for(connection, file, **form),
            lambda stream: rejects.write(stream, connection, file, quoting, **form),
        )


def error_list(user: User, engine: Engine, file_id: int) -> Attachment:
    """A CSV row for each cause. With sensitive fields, it has places and causes without values."""
    file, masking = users.file_for(engine, user, file_id), Masking(user, engine)
    require_records(file)
    file, quoting = replace(file, error_message=masking.cause(file)), masking.quoting(file)
    name = listing.error_log_name(file)
    write = listing.write_plain_list if user.in_plain_words else listing.write_error_log
    return written(engine, name, lambda stream: write(stream, engine.connection, file, quoting))


def all_changes(user: User, engine: Engine, file_id: int) -> Attachment:
    file = users.file_for(engine, user, file_id, "operator")
    name = listing.name_after(file.file_name, f"{file_id}.changes.csv")
    return written(engine, name, lambda stream: previews.write_all_changes(user, engine, file, stream))


def merged(user: User, engine: Engine, file_id: int) -> Attachment:
    file, quoting = _without_secrets(user, engine, file_id)
    rows = sum(each.total for each in files.of_job(engine.connection, file.merged_into or file_id))
    _require_room(rows, f"Have `ftran download {file_id} --merged` write it.")
    name = f"{file.request_type}.job-{file.merged_into}.xlsx"
    return written(
        engine, name, lambda stream: workbooks.write_merged_workbook(stream, engine.connection, file, quoting)
    )


def entity_history(
    user: User, engine: Engine, entity: str, code: str, first_day: date | None, last_day: date | None
) -> Attachment:
    found = entities.history(user, engine, entity, code, first_day, last_day)
    rows = sum(len(event.changes) for revision in found.revisions for event in revision.events)
    _require_room(rows, "Choose a narrower range of dates.")
    name = re.sub(r"[^\w.-]", "_", f"{found.entity}-{code[:100]}-history.xlsx")
    return written(
        engine, name, lambda stream: history.write(stream, entities.with_provenance(engine, found))
    )


def _without_secrets(user: User, engine: Engine, file_id: int) -> tuple[File, Quoting]:
    file = users.file_for(engine, user, file_id)
    quoting = Masking(user, engine).quoting(file)
    # A masked copy would be no safer: sent back, it would write the masks over the real values.
    if quoting.sensitive_fields:
        message = f"{file} has sensitive fields, so its values cannot be downloaded."
        raise FtranError(Code.FORBIDDEN, message, "The error list has the rows and causes, without values.")
    require_records(file)
    return file, quoting


def _require_room(rows: int, hint: str) -> None:
    if rows > MAX_WORKBOOK_ROWS:
        message = f"That is {rows:,} rows, and the portal makes workbooks of up to {MAX_WORKBOOK_ROWS:,}."
        raise FtranError(Code.TOO_LARGE, message, hint)


def written(engine: Engine, name: str, write: Callable[[BinaryIO], None]) -> Attachment:
    with ExitStack() as on_failure:
        stream = on_failure.enter_context(tempfile.TemporaryFile(dir=engine.home.var()))
        write(stream)
        size = stream.seek(0, 2)
        stream.seek(0)
        on_failure.pop_all()
    return Attachment(name, size, stream)
