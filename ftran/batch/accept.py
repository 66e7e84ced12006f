"""The one way in: check a file whole, then keep it as a row and its work units, or refuse it."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import msgspec

from ftran.batch import originals
from ftran.batch.applying.dealer import Dealer
from ftran.batch.applying.late_rejects import refuse_if_corrected
from ftran.batch.applying.outcomes import require_not_held
from ftran.batch.engine import Engine, Options
from ftran.batch.mishaps import explaining
from ftran.batch.purge import require_correctable
from ftran.batch.type_check import try_expressions
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.formats.reading import Block, Reading
from ftran.intake.arrival import Arrival
from ftran.intake.names import plain_name
from ftran.intake.private_copy import PrivateCopy, fetch
from ftran.intake.unwrap import unwrap
from ftran.read_ahead import read_ahead
from ftran.records.columns import are_huge, size_of
from ftran.records.fingerprint import Fingerprint
from ftran.records.transform import Transform
from ftran.safe_text import storable
from ftran.secrecy.causes import is_confidential
from ftran.services.plan import Plan
from ftran.store import files, locks, units
from ftran.store.files import NOW, File


@dataclass(frozen=True)
class Origin:
    """Where a file came from. The names are columns of file_request."""

    batch_id: int | None = None
    feed: str | None = None
    """The line in which it waits its turn, and within which its name and sequence number are its own."""
    feed_name: str | None = None
    feed_values: dict[str, str] = field(default_factory=dict)
    origin: str | None = None
    """The folder in which it lies until it is archived."""
    origin_stamp: str | None = None
    corrects_file_id: int | None = None
    encrypted: bool = False
    """Whether its values came encrypted, even if this file did not."""
    uploaded: bool = False
    """It lies in no folder, so its bytes are kept with it."""
    ticket: str | None = None
    email: str | None = None
    merge_seconds: int = 0


def accept(
    engine: Engine,
    arrival: Arrival,
    request_type: RequestType,
    settings: Settings,
    origin: Origin,
    options: Options,
) -> File:
    """Returns the file as PENDING, or as ERROR or REJECT if it was refused. Either way, `advance` it.

    Raises, and keeps nothing, where the fault is not the file's.
    """
    connection = engine.connection
    request_type = request_type.for_feed(list(origin.feed_values)).for_file(arrival.name)
    version = files.keep_version(connection, request_type.source)
    files.list_request_type(connection, request_type)
    encrypted = settings.encryption or origin.encrypted
    confidential = encrypted or is_confidential(connection, engine.home, request_type.code)
    facts: dict[str, Any] = vars(origin) | {
        "file_id": files.next_id(connection),
        "request_type": request_type.code,
        "file_name": arrival.name,
        "plain_name": plain_name(arrival.name),
        "size_bytes": arrival.size,
        "version": version,
        "services_version": version,
        "actor": engine.actor,
        "encrypted": encrypted,
        "confidential": confidential,
        "error_log_path": options.error_log_path,
    }
    copy = None
    with ExitStack() as held:
        try:
            with explaining(confidential=confidential):
                copy = held.enter_context(fetch(arrival, settings, engine.home))
                facts |= {"sha256": copy.sha256, "size_bytes": copy.size}
                stream = held.enter_context(unwrap(arrival, copy, request_type, settings, engine.home))
                facts |= _of_correction(engine, stream, request_type, facts)
            with explaining(confidential=facts["confidential"]), connection.transaction():
                content = _read_into_units(engine, stream, request_type, settings, options, facts)
                if not (options.allow_duplicate or facts["corrects_file_id"]):
                    _refuse_duplicate(engine, request_type, facts | content)
                file = _insert(engine, copy, status="PENDING", **facts, **content)
                if file.corrects_file_id:
                    require_not_held(files.get(connection, file.corrects_file_id))
                    require_correctable(connection, file)
                elif not options.allow_duplicate:
                    refuse_if_corrected(engine, file, request_type)
                return file
        except FtranError as error:
            if error.code.file_status is None:
                raise
            refusal = {"error_code": error.code.value, "error_hint": error.hint, "ended_at": NOW}
            refusal["error_message"] = storable(error.text)
            with connection.transaction():
                return _insert(engine, copy, status=error.code.file_status, **facts, **refusal)


def _insert(engine: Engine, copy: PrivateCopy | None, **columns: Any) -> File:
    if copy and columns["uploaded"]:
        originals.keep(engine.connection, columns["file_id"], copy.file)
    return files.insert(engine.connection, **columns)


def _of_correction(
    engine: Engine, stream: BinaryIO, request_type: RequestType, facts: dict[str, Any]
) -> dict[str, Any]:
    """An error workbook corrects its file, however it arrives."""
    if request_type.file.format != "xlsx":
        return {}
    from ftran.batch.workbook_marks import corrected_file

    if not (old := corrected_file(engine.connection, stream, request_type, facts)):
        return {}
    secrecy = {"encrypted": True, "confidential": True} if old.encrypted else {}
    return {"corrects_file_id": old.file_id, **secrecy}


def _read_into_units(
    engine: Engine,
    stream: BinaryIO,
    request_type: RequestType,
    settings: Settings,
    options: Options,
    facts: dict[str, Any],
) -> dict[str, Any]:
    connection, file_id = engine.connection, facts["file_id"]
    plan = None
    if request_type.process and not request_type.atomic:
        # A fault of the set-up is for `advance` to report, once the file is safely PENDING.
        with suppress(FtranError):
            plan = Plan.make(connection, request_type)
    if plan:
        try_expressions(plan.request_type)
    # A workbook is unpacked by its reader, which knows no [master] or feed.
    bounded = msgspec.structs.replace(request_type, overrides={"max_file_bytes": settings.max_file_bytes})
    reading = Reading(stream, bounded, facts["feed_values"])
    fingerprint, record_bytes = Fingerprint(request_type), 0
    dealer = Dealer(
        connection, file_id, plan.order if plan else None, options.thread_count, settings.unit_records
    )
    progress = engine.progress(f"Reading {facts['file_name']}", None)
    with dealer, progress as count, closing(read_ahead(reading, _is_large)) as blocks:
        for block_no, (records, lines) in enumerate(blocks):
            if lines.height:
                units.add_lines(connection, file_id, block_no, lines)
            if records.height:
                typed = plan.request_type if plan else request_type
                dealer.add(records, Transform(typed, reading.layout, reading.constants))
                fingerprint.add(records, reading.layout)
                record_bytes += size_of(records)
                count(records.height)
    return {
        "total": reading.total,
        "record_bytes": record_bytes,
        "records_sha256": fingerprint.sha256 if reading.total else None,
        "sequence": _storable(reading.sequence),
        "layout": _storable(msgspec.to_builtins(reading.layout)),
        "header": _storable(reading.header),
        "footer": _storable(reading.footer),
        "constants": _storable(reading.constants),
    }


def _is_large(block: Block) -> bool:
    return are_huge(size_of(block.records), max(block.records.height, 1))


def _storable(value: Any) -> Any:
    if b"\\u0000" in msgspec.json.encode(value).replace(b"\\\\", b""):
        raise FtranError(
            Code.UNREADABLE,
            "The file's header, footer or column names hold a NUL character.",
            "It may be UTF-16 without a byte-order mark: check `encoding` in the request type.",
        )
    return value


def _refuse_duplicate(engine: Engine, request_type: RequestType, facts: dict[str, Any]) -> None:
    # Uploads are accepted without the type's turn, and two at once must still see each other.
    locks.lock_for_transaction(engine.connection, f"accept {request_type.code}")
    if found := files.original(engine.connection, request_type.duplicate_file_by, facts):
        file_id, name, shared = found
        what = {"name": "name", "sequence": "sequence number", "content": "records"}[shared]
        raise FtranError(
            Code.DUPLICATE_FILE,
            f"It has the same {what} as {name} (file {file_id}), which was taken. Nothing was applied.",
            f'If this sender\'s files may share their {what}, take "{shared}" out of duplicate_file_by. '
            f"To take it all the same, drop it again and add --allow-duplicate. To mend file {file_id}, "
            "use `ftran correct`.",
        )
