"""Rejects say which file they are of: a workbook inside it, and any file in the name that ftran gave it."""

from typing import Any, BinaryIO

from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.engine.state import require_no_zip, require_not_declined, require_not_held
from ftran.errors import Code, FtranError
from ftran.features.retention.purge import require_correctable
from ftran.intake.names import values_in
from ftran.reports import rejects
from ftran.store import files
from ftran.store.database import Connection
from ftran.store.files import File, Kind

_MAX_SHOWN = 100

_Source = tuple[File | None, int, int | None]
"""The file that rejects are of, `written_after` and `applied_before`."""


class Correction(Struct, frozen=True):
    """What a file, or the person who hands it in, says that it is."""

    file_id: int
    kind: Kind = "correction"
    """Until it is known, its records must prove it."""
    records: tuple[int, ...] = ()
    """The records that are replaced by the rows which nothing else ties, in their order."""
    force: bool = False
    written_after: int | None = None
    """For rejects that carry their origin: the latest correction when they were written, or 0."""
    applied_before: int | None = None
    """For rejects with the waiting records of a stopped file: how many it had applied by then."""
    lines: tuple[int, ...] = ()
    """For rows that were fixed on the page: the line of the record that each replaces."""


def correction_of(
    connection: Connection,
    stream: BinaryIO,
    request_type: RequestType,
    facts: dict[str, Any],
    said: Correction | None,
) -> Correction | None:
    """None for a regular file. Raises for one to refuse."""
    if said and said.lines:
        return said
    old, after, applied = _marked(connection, stream, request_type) or _named(
        connection, request_type, facts["file_name"]
    )
    if old is None:
        return said
    if said:
        if said.file_id not in (one.file_id for one in files.family(connection, old)):
            raise _refusal(old, f"not of file {said.file_id}", f"Correct file {old.file_id} with it.")
        if said.kind == "whole":
            return said
        return Correction(old.file_id, "rejects", said.records, said.force, after, applied)
    if old.feed_values != facts["feed_values"]:
        hint = f"Drop it in that feed, or use `ftran correct {old.file_id} FILE`."
        raise _refusal(old, "whose feed gives other values", hint)
    try:
        require_fit(connection, old)
    except FtranError as error:
        raise FtranError(Code.CANNOT_CORRECT, error.message, error.hint) from None
    return Correction(old.file_id, "rejects", written_after=after, applied_before=applied)


def name_values_of(
    connection: Connection, request_type: RequestType, facts: dict[str, Any]
) -> dict[str, str | None]:
    """What `name_pattern` gives a file. A correction has its original's values, whatever it is called."""
    file, names = request_type.file, [facts["file_name"]]
    if file.name_pattern and (old_id := facts.get("corrects_file_id")):
        family = files.family(connection, files.get(connection, old_id))
        for one in family:
            if one.layout is not None and one.constants.keys() >= {*file.name_value_names}:
                return {name: one.constants[name] for name in file.name_value_names}
        # It was refused unread, or came before the pattern did.
        names.insert(0, family[0].file_name)
    for name in names:
        if (values := values_in(name, file)) is not None:
            return values
    raise FtranError(
        Code.WRONG_NAME,
        f"The file's name does not match '{file.name_pattern}', the name_pattern of {request_type.code}. "
        "Nothing was applied.",
        "Send it again under a name that does.",
    )


def require_fit(connection: Connection, old: File) -> None:
    """Raises where the file cannot be corrected."""
    require_correctable(connection, old)
    _require_fit_zip(connection, old)
    require_not_held(old)
    require_not_declined(old)
    for other in files.family(connection, old):
        if other.undo_conflicts:
            raise FtranError(
                Code.WRONG_STATUS,
                f"{other} was undone in part, so a correction cannot tell which of its records still apply.",
                "Send the records that you want as a new file, under a new name.",
            )
    if old.error_code == Code.DUPLICATE_FILE:
        raise FtranError(
            Code.WRONG_STATUS,
            f"{old} was refused as a duplicate, so a correction of it would repeat another file's records.",
            f"Correct the file that was taken. `ftran records {old.file_id}` names it.",
        )
    if old.status == "PENDING" and old.start_tick and files.request_type(connection, old).posts:
        raise FtranError(
            Code.WRONG_STATUS,
            f"{old} is still PENDING, and its endpoint may have records that a correction would post again.",
            "Run its feed again first: that repeats them under the same idempotency keys.",
        )


def _require_fit_zip(connection: Connection, old: File) -> None:
    """A correction must not go ahead of earlier members, nor apply a part of what is all or none."""
    members, zipped = files.members(connection, old), files.zip_of(connection, old)
    if any(member.processed for member in members):
        require_no_zip(connection, old)
    is_lost = old.status != "COMPLETE" and files.is_in_atomic_zip(connection, old)
    if is_lost or files.request_type(connection, old).members:
        raise FtranError(
            Code.WRONG_STATUS,
            f"Nothing of {zipped or old} was applied, so there is nothing to correct.",
            "Have all of the zip sent again. The same name is fine, once this one has ended or is cancelled.",
        )
    if zipped and not (old.start_tick or zipped.ended_at):
        raise FtranError(
            Code.WRONG_STATUS,
            f"{old} still waits for its turn in {zipped}.",
            f"Run that feed again to finish the zip, or give it up with `ftran cancel {zipped.file_id}`.",
        )


def _marked(connection: Connection, stream: BinaryIO, request_type: RequestType) -> _Source | None:
    if request_type.file.format != "xlsx":
        return None
    from ftran.formats.xlsx.package import Mark

    mark = Mark.read(stream)
    if mark.request_type not in (None, request_type.code):
        other = str(mark.request_type)[:_MAX_SHOWN]
        raise FtranError(
            Code.WRONG_TEMPLATE,
            f"The workbook is a template of {other}, not of {request_type.code}. Nothing was applied.",
            f"Send it as {other}, or copy its rows into the template of {request_type.code}.",
        )
    old = files.find(connection, mark.file_id) if mark.file_id else None
    return (
        (old, mark.written_after, mark.applied)
        if old and (old.sha256, old.request_type) == (mark.sha256, request_type.code)
        else None
    )


def _named(connection: Connection, request_type: RequestType, name: str) -> _Source:
    stem, file_id, after, applied = rejects.origin_in(name)
    old = files.find(connection, file_id) if file_id else None
    # Another database may have another file under the same id.
    is_same = old and old.request_type == request_type.code and rejects.stem_of(old).lower() == stem.lower()
    return (old, after, applied) if is_same else (None, 0, None)


def _refusal(old: File, why: str, hint: str) -> FtranError:
    return FtranError(Code.CANNOT_CORRECT, f"It has the rejects of {old}, {why}.", hint)
