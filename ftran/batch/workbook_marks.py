"""Holds a workbook to what it says of itself: its request type, and the file that it corrects."""

from typing import Any, BinaryIO

from ftran.batch.purge import require_correctable
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.xlsx_mark import Mark
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File

_MAX_SHOWN = 100


def corrected_file(
    connection: Connection, stream: BinaryIO, request_type: RequestType, facts: dict[str, Any]
) -> File | None:
    """The file that a workbook corrects, if only its mark says so. Raises for a workbook to refuse."""
    mark = Mark.read(stream)
    if mark.request_type not in (None, request_type.code):
        other = str(mark.request_type)[:_MAX_SHOWN]
        raise FtranError(
            Code.WRONG_TEMPLATE,
            f"The workbook is a template of {other}, not of {request_type.code}. Nothing was applied.",
            f"Send it as {other}, or copy its rows into the template of {request_type.code}.",
        )
    old = files.find(connection, mark.file_id) if mark.file_id else None
    if old is None or (old.sha256, old.request_type) != (mark.sha256, request_type.code):
        return None
    if named := facts["corrects_file_id"]:
        if named not in (old.file_id, *(other.file_id for other in files.relatives(connection, old))):
            raise _refusal(old, f"not of file {named}", f"Correct file {old.file_id} with it.")
        return None
    if old.error_code == Code.DECLINED:
        raise _refusal(old, "which was declined", "Send that file again in the way that it first came.")
    by_command = f"`ftran correct {old.file_id} FILE`"
    if old.status == "PENDING":
        raise _refusal(old, "which has not ended", f"Finish or cancel that one first, or use {by_command}.")
    if old.feed_values != facts["feed_values"]:
        raise _refusal(old, "whose feed gives other values", f"Drop it in that feed, or use {by_command}.")
    try:
        require_correctable(connection, old)
    except FtranError as error:
        raise FtranError(Code.CANNOT_CORRECT, error.message, "Copy the rows into a new template.") from None
    return old


def _refusal(old: File, why: str, hint: str) -> FtranError:
    return FtranError(Code.CANNOT_CORRECT, f"It is the error workbook of {old}, {why}.", hint)
