"""Brings one file to how a manifest says that it stood. Any step of it can be killed and repeated.

Nothing is judged again: what was held, skipped or refused then, is so now. The records that had taken effect
and that the database lacks are applied, and the others are given the statuses that they had.
"""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import polars as pl
from psycopg.types.multirange import Multirange

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.engine import closing, outcomes, partition
from ftran.engine.accept import Origin, accept
from ftran.engine.advance import advance
from ftran.engine.context import Engine, Options
from ftran.engine.outcomes import keep_waiting
from ftran.engine.type_lock import type_lock
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.duplicates import verdicts
from ftran.features.exports import acknowledgements
from ftran.features.recovery.journal import ACCEPTED_WITH, STANDING, DamagedError, Manifest
from ftran.features.snapshots import snapshot
from ftran.features.undo.undo import undo
from ftran.intake import archive
from ftran.intake.arrival import Arrival, Write
from ftran.intake.downloads import Downloads
from ftran.intake.locations.folder import Folder
from ftran.records import failures
from ftran.records.columns import RECORD_NO
from ftran.store import details, files, queries
from ftran.store.database import Connection
from ftran.store.files import NOW, File

SQL = queries.load(__package__, "replay.sql")

_OPTIONS = Options(replay=True)
_JOINED_TO = {"corrects_file_id": "corrects", "grew_from": "grew from", "member_of": "came in"}

Blocks = Callable[[], Generator[bytes, None, None]]


def replay(engine: Engine, manifest: Manifest, sealed: Blocks | None) -> None:
    connection = engine.connection
    with type_lock(connection, manifest.file["request_type"]):
        file = held_by(connection, manifest) or _accept(engine, manifest, sealed)
        if manifest.was_read and not file.purged_at:
            _apply(engine, file, manifest)
            if manifest.file["undone_by"] and not file.undone_at:
                _undo(engine, manifest)
            _set_standing(engine, manifest)
        file = files.get(connection, file.file_id)
        if file.ended_at and file.status != "HELD" and not file.closed_at:
            acknowledgements.owe(engine, file)
            with contextlib.suppress(
                FtranError
            ):  # Its feed's next run closes it, and reports what is in the way.
                closing.put_away(engine, file, _settings(engine, manifest))


def held_by(connection: Connection, manifest: Manifest) -> File | None:
    """The file, if the database has it. Raises if it has another under that id."""
    file = files.find(connection, manifest.file_id)
    if file and not connection.execute(SQL["is_same_file"], manifest.file).rowcount:
        raise FtranError(
            Code.WRONG_STATUS,
            f"Its id is that of another file here, {file.file_name}.",
            "A copy of this database has written to the same archive.",
        )
    return file


def _request_type(engine: Engine, manifest: Manifest) -> RequestType:
    if not (source := files.version(engine.connection, manifest.file["version"])):
        message = "The manifest that has its request type is lost, and the type has been edited since."
        raise FtranError(Code.NO_FILE, message, "Put the request type back as it was.")
    return RequestType.stored(source)


def _settings(engine: Engine, manifest: Manifest) -> Settings:
    """Today's. It was admitted then, and its hash proves that these are the same bytes."""
    file, home = manifest.file, engine.home
    is_known = file["request_type"] in home.request_type_codes()
    request_type = home.request_type(file["request_type"]) if is_known else _request_type(engine, manifest)
    settings = home.settings(request_type, file["feed_name"])
    decrypted = settings.encryption if file["decrypted"] is None else file["decrypted"]
    return msgspec.structs.replace(settings, validate_checksum=False, signed_by=(), encryption=decrypted)


def _accept(engine: Engine, manifest: Manifest, sealed: Blocks | None) -> File:
    connection, facts = engine.connection, _accepted_with(manifest.file)
    for column, verb in _JOINED_TO.items():
        if facts[column] and not files.find(connection, facts[column]):
            message = f"It {verb} file {facts[column]}, which the database lacks."
            raise FtranError(Code.UNKNOWN_FILE, message, "Have its records sent again as a new file.")
    if not manifest.was_read:
        return files.insert(connection, **facts | _standing(manifest), manifest_is_due=False)
    arrival, origin = original_of(engine, manifest, sealed), Origin(feed_values=facts["feed_values"])
    request_type, settings = _request_type(engine, manifest), _settings(engine, manifest)
    members = [_accepted_with(one) for one in manifest.members]
    with connection.transaction():
        file = accept(
            engine, arrival, request_type, settings, origin, _OPTIONS, as_before=facts, members_before=members
        )
        if file.error_code:
            raise FtranError(Code(file.error_code), str(file.error_message), str(file.error_hint))
        if file.total != manifest.file["total"]:
            message = f"It had {manifest.file['total']:,} records, and is now read as {file.total:,}."
            raise FtranError(Code.COUNT_MISMATCH, message, "Recover with the release that took it.")
        connection.execute(SQL["ingest_keys"], _parameters(manifest))
    return file


def _accepted_with(file: dict[str, Any]) -> dict[str, Any]:
    """An older manifest lacks the newer columns."""
    return {name: file.get(name) for name in ACCEPTED_WITH}


def _apply(engine: Engine, file: File, manifest: Manifest) -> None:
    connection, stood = engine.connection, manifest.file
    has_ended_missing = connection.execute(SQL["has_ended_missing"], [file.file_id]).rowcount
    ends_missing = manifest.snapshot == "ended" and not has_ended_missing
    if stood["processed"] <= file.processed and not ends_missing:
        return
    with connection.transaction():
        # With screened_at, no record is skipped or replaced anew.
        columns = {
            name: stood[name] for name in ("services_version", "start_tick", "started_at", "confidential")
        }
        if not file.ended_at or file.status == "HELD":
            columns |= {
                "state": "RUNNING",
                "status": "PENDING",
                "ended_at": None,
                **files.cause_columns(None),
            }
        work = Work.of(engine, files.update(connection, file.file_id, screened_at=NOW, **columns))
        connection.execute(SQL["retries"], _parameters(manifest))
        wanted = _ranges(connection, SQL["unapplied"], {"file_id": file.file_id, "applied": manifest.applied})
        _queue_only(work, wanted, anew=file.services_version != work.file.services_version)
        if manifest.snapshot and not file.processed:
            snapshot.find_missing(work)
    _require_rows_looked_up(work, manifest)
    try:
        advance(engine, file.file_id, _OPTIONS)
    except FtranError as error:
        if error.code is not Code.TOO_MANY_ERRORS:
            raise
    if (lacking := stood["processed"] - files.get(connection, file.file_id).processed) > 0:
        raise FtranError(
            Code.WRONG_STATUS,
            f"A record that had taken effect fails now, so {lacking:,} of its records are still missing.",
            f"`ftran records {file.file_id}` shows why. The restore may have lost a row that it needs.",
        )
    if ends_missing:
        with connection.transaction():
            snapshot.end_missing(work)


def _require_rows_looked_up(work: Work, manifest: Manifest) -> None:
    """Or a payment that went to its account would now go, with no error, to suspense."""
    if manifest.found_nothing is None or work.plan.changing:
        return
    connection = work.engine.connection
    empty = {
        field.name: _ranges(connection, "SELECT %(all)s::int4multirange", {"all": numbers})
        for field in work.request_type.fields
        if field.lookup
        for numbers in [manifest.found_nothing.get(field.name, "{}")]
    }
    for unit in work.units():
        if (records := work.read(connection, unit)) is None:
            continue
        valid = work.check(connection, records).valid
        for name, numbers in empty.items():
            for record_no in valid[RECORD_NO].filter(valid[name].is_null() & ~_is_among(valid, numbers)):
                raise FtranError(
                    Code.WRONG_STATUS,
                    f"Record {record_no} found a row for {name}, and finds none now.",
                    "Put back the rows that your own programs wrote after the dump.",
                )


def _is_among(records: pl.DataFrame, numbers: Multirange[int]) -> pl.Series:
    bounds = pl.Series([bound for span in numbers for bound in (span.lower, span.upper)], dtype=pl.Int64)
    return bounds.search_sorted(records[RECORD_NO].cast(pl.Int64), side="right") % 2 == 1


def _undo(engine: Engine, manifest: Manifest) -> None:
    actor, engine.actor = engine.actor, manifest.file["undone_by"]
    try:
        undo(engine, manifest.file_id, skip_conflicts=bool(manifest.file["undo_conflicts"]))
    finally:
        engine.actor = actor


def _set_standing(engine: Engine, manifest: Manifest) -> None:
    connection, parameters, columns = engine.connection, _parameters(manifest), _standing(manifest)
    with connection.transaction():
        file = files.get(connection, manifest.file_id)
        work = Work.of(engine, replace(file, services_version=columns["services_version"]))
        in_units = _ranges(connection, "SELECT %(records)s::int4multirange", {"records": manifest.in_units})
        _queue_only(work, in_units, anew=file.services_version != work.file.services_version)
        for step in ("rows", "recount", "ties", "retries", "decide_holds", "add_holds", "marks"):
            connection.execute(SQL[step], parameters, prepare=False)
        if (job := manifest.file["merged_into"]) and not files.find(connection, job):
            job = file.file_id
        # Its uploader has had the report.
        told = {"reported_at": NOW} if columns["ended_at"] else {}
        files.update(connection, file.file_id, **columns, **told, merged_into=job)
        files.update(connection, file.file_id, manifest_is_due=False)


def _standing(manifest: Manifest) -> dict[str, Any]:
    return {name: manifest.file.get(name) for name in STANDING}


def _parameters(manifest: Manifest) -> dict[str, object]:
    lists = ("others", "ties", "retries", "holds", "ingest_keys", "marks")
    as_json = {name: msgspec.json.encode(getattr(manifest, name)).decode() for name in lists}
    return as_json | {"file_id": manifest.file_id}


def _ranges(connection: Connection, query: str, parameters: dict[str, object]) -> Multirange[int]:
    found: Multirange[int] = connection.execute(query, parameters).fetchall()[0][0]
    return found


def _queue_only(work: Work, wanted: Multirange[int], *, anew: bool) -> None:
    """Leave just these records in units. Any other that waited gets a row, as IGNORE."""
    connection, file_id = work.engine.connection, work.file.file_id
    verdicts.forget(connection, work.file)
    for unit in work.units():
        if (records := work.read(connection, unit)) is None:
            continue
        is_wanted = _is_among(records, wanted)
        if not is_wanted.all():
            others = records.filter(~is_wanted)
            # A field's own fault is worked out again, since a manifest does not quote its value.
            causes = work.check(connection, others).failed if _can_plan(work) else failures.malformed(others)
            outcomes.take_from(connection, work, unit, others)
            outcomes.settle(connection, work, others, causes, "IGNORE")
    facts = {"file_id": file_id, "records": wanted, "status": "RETRY" if work.file.ended_at else "PENDING"}
    if anew or connection.execute(SQL["has_rows_among"], facts, prepare=False).rowcount:
        keep_waiting(work)
    connection.execute(SQL["set_waiting"], facts, prepare=False)
    connection.execute(SQL["recount"], facts)
    if details.numbers(connection, file_id, details.WAITING).len():
        partition.requeue_rows(work, _OPTIONS.thread_count)


def _can_plan(work: Work) -> bool:
    """A file may have been cancelled just because its table was missing."""
    with contextlib.suppress(FtranError), work.engine.connection.transaction():
        return bool(work.plan)
    return False


def original_of(engine: Engine, manifest: Manifest, sealed: Blocks | None) -> Arrival:
    """`sealed` gives the original that its journal keeps. Raises NO_FILE unless the very bytes are found."""
    file, settings = manifest.file, _settings(engine, manifest)
    for blocks in [sealed] if sealed else _dropped(engine, manifest, settings):
        with contextlib.suppress(DamagedError):
            # Its sender may have gone on writing to it.
            if archive.sha256_of(archive.start_of(blocks(), file["size_bytes"])) == file["sha256"]:
                return Arrival(
                    file["file_name"], file["size_bytes"], partial(_copy, blocks, file["size_bytes"])
                )
    if not file["origin"]:
        message = "Its sealed copy in the archive's journal is missing or damaged."
        raise FtranError(Code.NO_FILE, message, "Restore the archive's .ftran-journal from its backup.")
    where = f"{settings.archive_path}/{manifest.file_id}" if settings.archive else file["origin"]
    raise FtranError(Code.NO_FILE, f"It is not in {where} as it was taken.", "Put it back there.")


def _copy(blocks: Blocks, size: int, write: Write) -> None:
    with contextlib.closing(archive.start_of(blocks(), size)) as start:
        for block in start:
            write(block)


def _dropped(engine: Engine, manifest: Manifest, settings: Settings) -> Iterator[Blocks]:
    name, origin = manifest.file["file_name"], manifest.file["origin"]
    if not origin:
        return
    for refused in (False, True):
        folder = archive.archive_of(engine.locations, engine.home, settings, Code.NO_FILE, refused=refused)
        for slot in itertools.takewhile(Folder.exists, archive.slots_of(folder, manifest.file_id)):
            if slot.stat(name):
                yield partial(slot.blocks, name)
    downloads = Downloads(engine.locations.folder(origin, Code.NO_FILE))
    for kept in downloads.of(name):
        yield kept.blocks
    if entry := downloads.stat(name):
        yield downloads.fetch(entry, settings).blocks
