"""The one way in: check a file whole, then keep it as a row and its work units, or refuse it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine.context import AcceptedPlan, Engine, Options
from ftran.engine.error_mapping import explaining
from ftran.engine.partition import Partitioner
from ftran.engine.type_check import try_expressions
from ftran.engine.work import Work
from ftran.errors import Code, FaultKind, FtranError, NeedsChoiceError
from ftran.features.corrections.origin import Correction, correction_of, name_values_of
from ftran.features.corrections.ties import tie
from ftran.features.duplicates.files import Hasher, digest_as_before, refuse_duplicate
from ftran.features.duplicates.older_files import digest_older_files
from ftran.features.reconcile.sums import Totals, sums_of
from ftran.features.retention.purge import require_correctable
from ftran.features.search import index
from ftran.features.uploads import originals
from ftran.features.zips import admission
from ftran.formats.reading import Block, Reading
from ftran.intake.arrival import Arrival, PrivateCopy, fetch, settings_for_local_file, unwrap
from ftran.intake.names import plain_name
from ftran.read_ahead import Beside, read_ahead
from ftran.records import digests
from ftran.records.columns import are_huge, size_of
from ftran.records.transform import BlockTransform, Transform
from ftran.secrecy.causes import is_confidential
from ftran.services.plan import Plan
from ftran.store import files, units
from ftran.store.database import Connection
from ftran.store.files import NOW, File
from ftran.store.groups import GroupWriter

_Keeper = Hasher | index.Indexer | Totals
"""Each keeps something of a file's records as they are read."""


@dataclass(frozen=True)
class Origin:
    """Where a file came from. The names are columns of file_request."""

    batch_id: int | None = None
    feed: str | None = None
    """The line in which it waits, and within which its name and sequence number are its own."""
    feed_name: str | None = None
    feed_values: dict[str, str] = field(default_factory=dict)
    origin: str | None = None
    """The folder in which it lies until it is archived."""
    origin_stamp: str | None = None
    encrypted: bool = False
    """Whether its values came encrypted, even if this file did not."""
    uploaded: bool = False
    """It lies in no folder, so its bytes are kept with it."""
    ticket: str | None = None
    email: str | None = None
    merge_seconds: int = 0
    grew_from: int | None = None
    """The file that was taken while this one's sender had stalled."""
    cut_record: int | None = None
    member_of: int | None = None


def accept(
    engine: Engine,
    arrival: Arrival,
    request_type: RequestType,
    settings: Settings,
    origin: Origin,
    options: Options,
    correction: Correction | None = None,
    as_before: dict[str, Any] | None = None,
    members_before: Sequence[dict[str, Any]] = (),
) -> File:
    """Returns the file as PENDING, or as ERROR or REJECT if it was refused. Either way, `advance` it.

    Raises, and keeps nothing, where the fault is not the file's, or whoever gave `correction` must say more.
    A replay gives the columns `as_before`, and a zip's members' too. Its file is compared with no other.
    """
    connection = engine.connection
    request_type = request_type.for_feed(list(origin.feed_values)).for_file(arrival.name)
    version = files.keep_version(connection, request_type.source)
    files.list_request_type(connection, request_type)
    encrypted = settings.encryption or origin.encrypted
    confidential = encrypted or is_confidential(connection, engine.home, request_type.code)
    facts: dict[str, Any] = vars(origin) | {
        "file_id": as_before["file_id"] if as_before else files.next_id(connection),
        "request_type": request_type.code,
        "file_name": arrival.name,
        "plain_name": plain_name(arrival.name),
        "size_bytes": arrival.size,
        "version": version,
        "services_version": version,
        "actor": engine.actor,
        "encrypted": encrypted,
        "decrypted": settings.encryption,
        "confidential": confidential,
        "error_log_path": options.error_log_path,
        "allow_duplicate": options.allow_duplicate,
        **_as_correction(engine, correction),
        **(as_before or {}),
    }
    copy = None
    with ExitStack() as held:
        try:
            with explaining(confidential=confidential):
                copy = held.enter_context(fetch(arrival, settings, engine.home))
                facts |= {"sha256": copy.sha256, "size_bytes": copy.size}
                stream = held.enter_context(unwrap(arrival, copy, request_type, settings, engine.home))
                if request_type.members:
                    zipped = admission.Zip(
                        engine, request_type, facts, partial(_accept_member, engine, options, facts)
                    )
                    with connection.transaction():
                        content = zipped.accept_members(stream, settings, members_before)
                        file = _insert(
                            engine, copy, options, status="PENDING", state="READY", **facts, **content
                        )
                        if not (as_before or file.allow_duplicate):
                            refuse_duplicate(connection, file, request_type, ())
                        return file
                facts["is_empty"] = _is_empty(stream, request_type)
                said = (
                    None if as_before else correction_of(connection, stream, request_type, facts, correction)
                )
                facts |= _as_correction(engine, said)
            with explaining(confidential=facts["confidential"]):
                plan = _plan_of(engine, request_type)
                if plan and origin.batch_id:
                    engine.last_accepted = AcceptedPlan(origin.batch_id, facts["file_id"], request_type, plan)
                if plan and not facts["allow_duplicate"] and "content" in request_type.duplicate_file_by:
                    digest_older_files(engine, plan.request_type)
                with connection.transaction():
                    content = _read_into_units(engine, stream, request_type, plan, settings, options, facts)
                    if origin.uploaded and not (content["total"] or as_before):
                        _require_may_have_no_rows(request_type)
                    state = "INIT" if origin.merge_seconds else "READY"
                    file = _insert(engine, copy, options, status="PENDING", state=state, **facts, **content)
                    if as_before:
                        return file
                    return _compared(
                        engine, file, stream, plan.request_type if plan else request_type, settings, said
                    )
        except FtranError as error:
            if isinstance(error, NeedsChoiceError) and not correction:
                error.code = Code.CANNOT_CORRECT  # Nobody is there to ask, so it is refused.
            if error.code.file_status is None:
                raise
            refusal = files.cause_columns(error) | {"state": "FAILED", "ended_at": NOW, "end_tick": NOW}
            with connection.transaction():
                return _insert(engine, copy, options, status=error.code.file_status, **facts, **refusal)


def _accept_member(
    engine: Engine,
    options: Options,
    of_zip: dict[str, Any],
    arrival: Arrival,
    request_type: RequestType,
    as_before: dict[str, Any] | None,
) -> File:
    """Raises if it is refused, since its zip then is."""
    settings = engine.home.settings(request_type, of_zip["feed_name"])
    origin = Origin(
        of_zip["batch_id"],
        # A line of its own, which no run of its own type takes.
        f"{of_zip['request_type']} in {of_zip['feed']}",
        of_zip["feed_name"],
        of_zip["feed_values"],
        encrypted=of_zip["encrypted"] or settings.encryption,
        ticket=of_zip["ticket"],
        member_of=of_zip["file_id"],
    )
    # The zip has met the checksum and the signature.
    settings = settings_for_local_file(settings)
    file = accept(engine, arrival, request_type, settings, origin, options, as_before=as_before)
    if file.error_code:
        message = f"Its member {arrival.name} was refused. {file.error_message}"
        raise FtranError(Code(file.error_code), message, str(file.error_hint))
    return file


def _insert(engine: Engine, copy: PrivateCopy | None, options: Options, **columns: Any) -> File:
    columns["original_is_due"] = columns["status"] == "PENDING" and not (
        columns["origin"] or columns["member_of"] or options.replay
    )
    if copy and (columns["uploaded"] or columns["original_is_due"]):
        originals.keep(engine.connection, columns["file_id"], copy.file)
    return files.insert(engine.connection, **columns)


def _as_correction(engine: Engine, said: Correction | None) -> dict[str, Any]:
    if said is None:
        return {}
    # Its values are those of the old file, which may have come encrypted.
    is_secret = files.get(engine.connection, said.file_id).encrypted
    secrecy = {"encrypted": True, "confidential": True} if is_secret else {}
    return {"corrects_file_id": said.file_id, "kind": said.kind, **secrecy}


def _is_empty(stream: BinaryIO, request_type: RequestType) -> bool:
    is_empty = not stream.read(1)
    stream.seek(0)
    if is_empty and not (request_type.file.may_be_empty or request_type.file_controls):
        raise FtranError(
            Code.UNREADABLE,
            "The file has zero bytes, so it was never written, or not to its end.",
            "Ask the sender to drop it again. The same name is fine. "
            "If that is how they say that there is nothing, set allow_empty = true in [file].",
        ).about(FaultKind.ZERO_BYTES)
    return is_empty


def _require_may_have_no_rows(request_type: RequestType) -> None:
    """A person who uploads nothing has picked the wrong file, or has not saved it."""
    if not (request_type.file.allow_empty or request_type.file_controls):
        hint = (
            "Fill it in, and send it again. If no rows is a valid upload, set allow_empty = true in [file]."
        )
        raise FtranError(Code.NO_ROWS, "This file has no rows.", hint)


def _plan_of(engine: Engine, request_type: RequestType) -> Plan | None:
    # A fault of the set-up is for `advance` to report, once the file is safely PENDING.
    with suppress(FtranError):
        return Plan.make(engine.connection, request_type)
    return None


def _read_into_units(
    engine: Engine,
    stream: BinaryIO,
    request_type: RequestType,
    plan: Plan | None,
    settings: Settings,
    options: Options,
    facts: dict[str, Any],
) -> dict[str, Any]:
    connection, file_id = engine.connection, facts["file_id"]
    typed = plan.request_type if plan else request_type
    if plan:
        try_expressions(typed)
    # A workbook is unpacked by its reader, which knows no [master] or feed.
    bounded = msgspec.structs.replace(request_type, overrides={"max_file_bytes": settings.max_file_bytes})
    groups = GroupWriter(connection, file_id)
    given = facts["feed_values"] | name_values_of(connection, request_type, facts)
    reading = Reading(stream, bounded, given, groups.add)
    # An id that needs the footer, or its column's type, is hashed when the file is applied.
    is_late = not plan or any(name in typed.footer.values for name in typed.record_id if typed.footer)
    id_fields = [] if is_late else typed.id_fields
    hasher = Hasher(connection, file_id, typed, id_fields, keeps_digests=facts["feed"] != files.POSTS_FEED)
    keepers: list[_Keeper] = [hasher, *_keepers(connection, file_id, typed, plan)]
    order = plan.order if plan and request_type.process and not request_type.atomic else None
    partitioner = Partitioner(connection, file_id, order, options.thread_count, settings.unit_records)
    progress, record_bytes = engine.progress(f"Reading {facts['file_name']}", None), 0
    with (
        partitioner,
        progress as count,
        closing(read_ahead(((block, size_of(block.records)) for block in reading), _is_large)) as blocks,
        Beside() as beside,
    ):
        for block_no, ((records, lines), size) in enumerate(blocks):
            if lines.height:
                units.add_lines(connection, file_id, block_no, lines)
            if records.height:
                transform = BlockTransform(typed, reading.layout, reading.constants)
                transform.values(records, hasher.field_names)
                hashing = beside.submit(_add_to, keepers, records, transform)
                partitioner.add(records, transform)
                record_bytes += size
                hashing.result()
                count(records.height)
            groups.write()
    groups.write()
    key = [reading.constants.get(name) for name in request_type.file_key]
    for keeper in keepers[1:]:
        keeper.finish()
    return {
        "total": reading.total,
        "record_bytes": record_bytes,
        "records_sha256": hasher.finish(),
        "compared_by": hasher.compared_by,
        "ids_by": digests.basis(id_fields) or None,
        "sequence": _storable(reading.sequence),
        "file_key": msgspec.json.encode(key).decode() if any(key) else None,
        "group_counts": groups.counts or None,
        "layout": _storable(msgspec.to_builtins(reading.layout)),
        "header": _storable(reading.header),
        "footer": _storable(reading.footer),
        "constants": _storable(reading.constants),
    }


def _keepers(connection: Connection, file_id: int, typed: RequestType, plan: Plan | None) -> list[_Keeper]:
    """For `find` and `reconcile`. What needs the footer, or a column's type, is worked out later."""
    searched, summed = index.fields_of(typed, plan), sums_of(typed)
    of_footer = {*typed.footer.values} if typed.footer else set()
    may_be_made = typed.transform or any(field.expr for field in typed.fields)
    if not plan or (of_footer and may_be_made):
        return []
    keepers: list[_Keeper] = []
    if searched and not of_footer.intersection(field.name for field in searched):
        keepers.append(index.Indexer(connection, file_id, searched, typed))
    if summed and not of_footer.intersection(one.field for one in summed):
        keepers.append(Totals(connection, file_id, typed, summed))
    return keepers


def _add_to(keepers: list[_Keeper], records: pl.DataFrame, transform: Transform) -> None:
    for keeper in keepers:
        keeper.add(records, transform)


def _compared(
    engine: Engine,
    file: File,
    stream: BinaryIO,
    typed: RequestType,
    settings: Settings,
    said: Correction | None,
) -> File:
    """With the files that came before it."""
    connection, as_before = engine.connection, []
    if not file.allow_duplicate and file.total and "content" in typed.duplicate_file_by:
        as_before = digest_as_before(connection, file, stream, typed, settings.max_file_bytes)
    if file.member_of:
        if said:
            message = f"It has the rejects of file {said.file_id}."
            raise FtranError(
                Code.CANNOT_CORRECT, message, f"Hand it in alone: `ftran correct {said.file_id} FILE`."
            )
        typed = admission.compared_as_member(connection, engine.home, file, typed)
    if said:
        require_correctable(connection, file)
        return tie(Work.of(engine, file), said)
    if not (file.allow_duplicate or file.grew_from):
        refuse_duplicate(connection, file, typed, as_before)
    return file


def _is_large(sized: tuple[Block, int]) -> bool:
    block, size = sized
    return are_huge(size, max(block.records.height, 1))


def _storable(value: Any) -> Any:
    if b"\\u0000" in msgspec.json.encode(value).replace(b"\\\\", b""):
        raise FtranError(
            Code.UNREADABLE,
            "The file's header, footer or column names hold a NUL character.",
            "It may be UTF-16 without a byte-order mark: check `encoding` in the request type.",
        )
    return value
