"""`ftran erase`: removes one entity's values, in one transaction, and logs that it did.

Each of its records keeps its row, its place in the counts and sums and, sealed, the hashes by which it is
known should it come again. One that was not applied is given up.
"""

import hashlib
import json
import logging
import math
import re
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import polars as pl
import psycopg
from psycopg.types.json import Jsonb

from ftran.engine import closing, outcomes
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.operations import MARKS
from ftran.engine.type_lock import type_lock
from ftran.engine.work import Work, planned_type
from ftran.errors import Code, FtranError
from ftran.features.duplicates import record_ids
from ftran.features.duplicates.older_files import digest_older_files
from ftran.features.erase import hashes, leftovers
from ftran.features.erase.erased import SQL
from ftran.features.erase.naming import IN_TEXT, UNREAD
from ftran.features.erase.quotes import ERASED, Redactor
from ftran.features.erase.survey import Holdings, as_lists, survey
from ftran.features.exports.exported import ExportFile
from ftran.features.history import mappings
from ftran.features.reconcile import figures
from ftran.features.recovery import erasure_key, manifests
from ftran.features.recovery.journal import ErasureOrder, JournalEntry, archive_path, owner_of
from ftran.features.search import index
from ftran.formats.pieces import TAG
from ftran.formats.reading import AFTER
from ftran.records import failures
from ftran.records.columns import LINE, RECORD_NO
from ftran.reports import stored
from ftran.store import details, files, frames, marks, seals
from ftran.store.database import Connection
from ftran.store.files import NOW, File
from ftran.wording import storable

_MAX_TICKET_LENGTH = 100

log = logging.getLogger("ftran")


@dataclass(frozen=True)
class Removed:
    history_events: int
    records: int
    given_up: int
    """Of those records, the ones that waited or had failed. They become IGNORE."""
    files: int
    originals: int
    exports: int
    """The kept bytes of files that went out, which then cannot be sent again."""
    mentions: int
    """Changes to other entities that hold its code. They stay, without it."""


@dataclass(frozen=True)
class OutsideCopy:
    """A file outside the database that may still hold the values."""

    file_id: int | None
    kind: str
    path: str


@dataclass(frozen=True)
class OtherField:
    request_type: str
    field: str
    """As `--field` takes it: `:text` follows where the code is a word in a longer text."""
    records: int

    @property
    def place(self) -> str:
        if (name := self.field.removesuffix(IN_TEXT)) == UNREAD:
            return "in a column that no field reads"
        return f"in {name}" if name == self.field else f"inside the text of {name}"


@dataclass(frozen=True)
class OtherColumn:
    table: str
    column: str
    changes: int

    @property
    def option(self) -> str:
        return f"{self.table}.{self.column}{IN_TEXT}"


@dataclass(frozen=True)
class Erasure:
    entity: str
    codes: list[str]
    """Its code, then those that it had before."""
    erased: bool
    removed: Removed
    copies: list[OutsideCopy]
    live_rows: dict[str, int]
    """By table, its rows that are still there. ftran leaves those to their owner."""
    other_fields: list[OtherField]
    """Where records have the code, but are not known to be the entity's. They stay."""
    unpublished: int
    """Deliveries to subscribers that are still to be made, and will lack its changes."""
    fingerprint: str
    other_columns: list[OtherColumn]
    """Where other entities' history has the code, but is not known to mean this one. It stays."""
    elsewhere: dict[str, int] = field(default_factory=dict)
    """Once it is erased: by table and column, ftran's other rows that still have the code."""
    unsearched: list[str] = field(default_factory=list)
    """Request types of which its reader is not told whether they have the code."""
    complete: bool = False
    """It is erased, and its code is nowhere in ftran's tables or in its own."""


def plan(engine: Engine, entity: str, code: str, fields: Collection[str] = ()) -> Erasure:
    """Changes nothing, and holds nobody up."""
    with explaining(confidential=True), stored.snapshot(engine.connection):
        return _described(engine, survey(engine, entity, _code(code), fields))


def erase(
    engine: Engine,
    entity: str,
    code: str,
    ticket: str,
    fields: Collection[str] = (),
    agreed: str | None = None,
    wait_seconds: float = math.inf,
) -> Erasure:
    """`agreed` is the fingerprint of a plan, whose figures must still hold. It waits for runs to end."""
    if not re.fullmatch(rf"[^\x00-\x1f\x7f]{{1,{_MAX_TICKET_LENGTH}}}", ticket := ticket.strip()):
        hint = (
            f"Give one line of up to {_MAX_TICKET_LENGTH} characters. It is kept, so leave names out of it."
        )
        raise FtranError(Code.INVALID_REQUEST, "An erasure needs the ticket that asks for it.", hint)
    who = (secrets.token_hex(6), datetime.now(UTC), engine.actor, storable(ticket))
    return carry_out(engine, ErasureOrder(*who, entity, _code(code), list(fields)), agreed, wait_seconds)


def carry_out(
    engine: Engine, order: ErasureOrder, agreed: str | None = None, wait_seconds: float = math.inf
) -> Erasure:
    """A recovery calls it again, at the erasure's place in the order."""
    connection = engine.connection
    with _alone(engine, wait_seconds), manifests.keeping_manifests(engine, None):
        if not engine.is_recovering:
            manifests.write_due(engine)
        key = erasure_key.for_erasure(engine, manifests.archives_of(engine))
        with connection.transaction():
            found = survey(engine, order.entity, order.code, order.fields)
            report = _described(engine, found)
            if agreed and agreed != report.fingerprint:
                message = "The data has moved since the plan was shown. Nothing was erased."
                raise FtranError(
                    Code.WRONG_STATUS, message, "Ask for the erasure again, to see its new plan."
                )
            if not connection.execute(SQL["is_logged"], [order.erasure_id]).rowcount:
                _remove(engine, found, order, report.removed)
            hashes.seal(connection, key, found.file_ids)
        elsewhere = {} if engine.is_recovering else leftovers.elsewhere(connection, found.codes)
        stale_logs = list(_rewrite_error_logs(engine, found))
    log.info("An entity %s was erased by %s, under ticket %s.", found.entity, order.actor, order.ticket)
    if engine.is_recovering and found.live_rows:
        back = (found.entity, order.ticket, ", ".join(found.live_rows))
        log.warning(
            "The %s that was erased under ticket %s is back in %s. Delete it, and erase it again.", *back
        )
    unsent = not all(map(_has_gone_out, found.exports))
    is_left = bool(elsewhere or found.other_fields or found.other_columns or found.live_rows or unsent)
    copies = [*report.copies, *stale_logs]
    return replace(report, erased=True, copies=copies, elsewhere=elsewhere, complete=not is_left)


def seal_after_earlier_erasures(engine: Engine) -> None:
    """At an upgrade, for those that were made before hashes were sealed."""
    if engine.connection.execute(SQL["any_unsealed"]).rowcount:
        with _alone(engine, math.inf):
            key = erasure_key.for_erasure(engine, manifests.archives_of(engine))
            with engine.connection.transaction():
                hashes.seal(engine.connection, key, ())


@contextmanager
def _alone(engine: Engine, wait_seconds: float) -> Iterator[None]:
    """Under every type lock."""
    connection, deadline = engine.connection, time.monotonic() + wait_seconds

    def for_next_try() -> Connection:
        if time.monotonic() > deadline:
            raise FtranError(
                Code.BUSY, "A file is being applied. Nothing was erased.", "Ask again when it has ended."
            )
        return connection

    with ExitStack() as held, explaining(confidential=True):
        codes = {
            *engine.home.request_type_codes(),
            *(code for (code,) in connection.execute(SQL["request_types"])),
        }
        # As a run takes them: a zip's before those of its members.
        for code in sorted(codes, key=lambda code: (not _is_zip(engine, code), code)):
            held.enter_context(type_lock(connection, code, for_next_try))
        yield


def _is_zip(engine: Engine, code: str) -> bool:
    with suppress(FtranError):
        return bool(files.current_type(engine.connection, engine.home, code).members)
    return False


def _code(code: str) -> str:
    if not (kept := storable(code).strip()):
        raise FtranError(Code.INVALID_REQUEST, "The entity's code is empty.", "Give it as history shows it.")
    return kept


def _described(engine: Engine, found: Holdings) -> Erasure:
    connection, ids = engine.connection, sorted(found.file_ids)
    sha256s = [one.sha256 for one in files.where(connection, SQL["holding"], ids=ids, sha256s=[])]
    sha256s = [*seals.forms(seals.keyring_of(connection).all(), sha256s)]
    holding = files.where(connection, SQL["holding"], ids=ids, sha256s=sha256s)
    kept = [file for file in holding if not file.purged_at and found.records.get(file.file_id)]
    removed = Removed(
        len(found.history) + found.migrated,
        sum(len(found.records[file.file_id]) for file in kept),
        sum(found.statuses[status] for status in MARKS["IGNORE"]),
        len(kept),
        connection.execute(SQL["with_originals"], [ids]).rowcount,
        sum(map(_has_gone_out, found.exports)),
        len(set().union(*found.mentions.values(), *found.in_notes.values())),
    )
    copies = [OutsideCopy(file.file_id, *copy) for file in holding for copy in _copies_of(engine, file)]
    for query, kind in (("watched", "kept in case it grows"), ("receipts", "receipt")):
        copies += [
            OutsideCopy(file_id, kind, path) for file_id, path in connection.execute(SQL[query], [ids])
        ]
    copies.sort(key=lambda one: one.file_id or 0)
    for one in found.exports:
        kind = (
            "exported"
            if _has_gone_out(one)
            else "still to be exported, and in the database until you erase again"
        )
        copies += [OutsideCopy(None, kind, f"{one.path}/{one.file_name}")] * (one.state != "dismissed")
    ((unpublished,),) = connection.execute(SQL["unpublished"], [as_lists(found.history)["sets"]])
    return Erasure(
        found.entity,
        found.codes,
        False,
        removed,
        list({(one.file_id, one.path): one for one in reversed(copies)}.values())[::-1],
        found.live_rows,
        [OtherField(*place, count) for place, count in sorted(found.other_fields.items())],
        unpublished,
        hashlib.sha256(repr((found.codes, removed)).encode()).hexdigest()[:32],
        [OtherColumn(*place, count) for place, count in sorted(found.other_columns.items())],
    )


def _has_gone_out(file: ExportFile) -> bool:
    """One that has not must go as it was made: its rows are marked as sent."""
    return file.state in ("sent", "dismissed")


def _copies_of(engine: Engine, file: File) -> Iterator[tuple[str, str]]:
    if file.archived_to:
        yield "archived", file.archived_to
    elif file.origin:
        yield "in its folder", f"{file.origin}/{file.file_name}"
    elif (file.layout is not None or file.member_count) and not file.member_of:
        archive = archive_path(manifests.settings_of(engine, file)) or "@INSTALL_DIR/var/archive"
        yield "sealed in the journal", f"{archive}/.ftran-journal"
    if file.origin and not file.closed_at:
        yield "fetched, and not yet archived", "@INSTALL_DIR/var/downloads"


def _remove(engine: Engine, found: Holdings, order: ErasureOrder, removed: Removed) -> None:
    connection, ids = engine.connection, sorted(found.file_ids)
    for (file_id,) in () if engine.is_recovering else connection.execute(SQL["awaiting_archive"], [ids]):
        raise FtranError(
            Code.ARCHIVE_FAILED,
            f"File {file_id} is not yet in its archive's journal, as a recovery needs. Nothing was erased.",
            "Bring the archive back in reach, and ask again in a minute.",
        )
    entry = {name: getattr(order, name) for name in ("erasure_id", "erased_at", "actor", "ticket")}
    entry |= {"entity": found.entity, "removed": Jsonb(vars(removed))}
    connection.execute(SQL["log"], entry)
    for file in (files.get(connection, file_id) for file_id in ids):
        if records := sorted(found.records.get(file.file_id, ())):
            _drop_snapshots(connection, file, records)
            if file.purged_at:
                _blank(Work.of(engine, file), records, order)
            else:
                _erase_records(engine, file, records, order)
        if records or file.file_id in found.groups:
            _blank_lines(Work.of(engine, file), found, records)
        files.update(connection, file.file_id, erased_at=NOW)
    connection.execute(SQL["drop_history"], as_lists(found.history))
    for place, rows in found.mentions.items():
        facts = {"place": place, "codes": found.codes, "erased": ERASED}
        connection.execute(SQL["blank_mentions"], facts | as_lists(rows))
    for place, rows in found.in_notes.items():
        leftovers.clear_in_history(connection, found.codes, place, as_lists(rows))
    connection.execute(f"DELETE {SQL['its_migrated']}", found.of_migrated)
    connection.execute(SQL["drop_originals"], [ids])
    connection.execute(SQL["drop_fixes"], [found.codes])
    connection.execute(SQL["drop_exported"], [[one.event_id for one in found.exports if _has_gone_out(one)]])
    for file in () if found.live_rows else files.where(connection, SQL["snapshots_due"]):
        plan = planned_type(connection, engine.home, files.request_type(connection, file))
        if plan and plan.snapshot and plan.snapshot.table.name in dict(found.naming.sections):
            connection.execute(SQL["drop_missing"], [file.file_id, found.codes])
    values = (found.values - found.others_values) | hashes.quoted(connection)
    Redactor(connection, found.codes, values).redact(found.records)
    if not engine.is_recovering:
        archive = archive_path(engine.home.master)
        manifests.enqueue(engine, owner_of(engine), archive, JournalEntry(erasure=order))


def _drop_snapshots(connection: Connection, file: File, records: list[int]) -> None:
    if mappings.is_staging_toml(files.request_type(connection, file).source.toml):
        table = file.request_type.removesuffix(mappings.staging_type(""))
        facts = {"old_table": table, "file_id": file.file_id, "records": records}
        with suppress(psycopg.errors.UndefinedTable), connection.transaction():
            connection.execute(SQL["drop_snapshots"].format(staged=mappings.staging_table(table)), facts)


def _erase_records(engine: Engine, file: File, records: list[int], order: ErasureOrder) -> None:
    connection = engine.connection
    _hash_first(engine, file)
    work = Work.of(engine, files.get(connection, file.file_id))
    chosen = pl.DataFrame({RECORD_NO: records})
    for unit in work.units():
        if (taken := outcomes.take_from(connection, work, unit, chosen)).height:
            outcomes.settle(connection, work, taken, failures.NONE, outcomes.WAIT)
    for status in MARKS["IGNORE"]:
        marks.note(connection, file.file_id, (status, "IGNORE"), records, order.actor, _cause(order))
        outcomes.change_status(work, status, "IGNORE", records=records, ignored_by=order.actor)
    connection.execute(SQL["give_up"], {"file_id": file.file_id, "records": records, "actor": order.actor})
    sums = figures.lasting_sums(connection, engine.home, file)
    before = figures.of_family(connection, file.file_id, sums)[file.file_id]
    _blank(work, records, order)
    index.forget(connection, file.file_id, records)
    figures.keep_through_erasure(connection, file, before, sums)


def _hash_first(engine: Engine, file: File) -> None:
    """A run would hash them only when it needs to, and by then they are gone."""
    connection, current = (
        engine.connection,
        files.current_type(engine.connection, engine.home, file.request_type),
    )
    if plan := planned_type(connection, engine.home, current):
        digest_older_files(engine, plan.request_type)
        if current.record_id:
            record_ids.take_in(connection, file, plan.request_type)


def _cause(order: ErasureOrder) -> str:
    return f"Its values were erased under ticket {order.ticket}."


def _blank(work: Work, records: list[int], order: ErasureOrder) -> None:
    connection, file = work.engine.connection, work.file
    cells = json.dumps([""] * max(len(work.layout.columns), 1), separators=(",", ":"))
    facts = {
        "file_id": file.file_id,
        "erasure_id": order.erasure_id,
        "request": cells,
        "cause": _cause(order),
    }
    details.summarize(connection)
    connection.execute(SQL["blank"], facts | {"records": records, "first": records[0], "last": records[-1]})


def _blank_lines(work: Work, found: Holdings, records: list[int]) -> None:
    """The lines below its records, those of its groups, and a header that makes the whole file its own."""
    connection, file, request_type = work.engine.connection, work.file, work.request_type
    of_file = found.naming.fields(request_type).intersection(request_type.file_value_names)
    if is_all_its_own := bool(of_file) and len(records) == file.total:
        files.update(connection, file.file_id, header=None, footer=None, file_key=None, constants={})
    is_below = pl.col(TAG).is_in([line.tag for line in request_type.attached]) & pl.col(AFTER).is_in(records)
    is_of_group, names = pl.lit(False), [group.name for group in request_type.groups]
    for name, first, end in found.groups.get(file.file_id, ()):
        inside = request_type.groups[names.index(name) :]
        connection.execute(SQL["blank_groups"], [file.file_id, [group.name for group in inside], first, end])
        tags = [control.tag for group in inside for control in (group.header, group.footer) if control]
        is_of_group |= pl.col(TAG).is_in(tags) & pl.col(LINE).is_between(first, end, "left")
    for (block_no,) in connection.execute(SQL["blocks_of_lines"], [file.file_id]).fetchall():
        place = [file.file_id, block_no]
        lines = frames.unpack(connection.execute(SQL["block_of_lines"], place, binary=True).fetchall()[0][0])
        # A group's lines stay, empty, since the groups are counted.
        texts = [name for name, kind in lines.schema.items() if kind == pl.String and name != TAG]
        rest = lines.filter(~is_below.fill_null(False))
        stays = ~is_of_group.fill_null(False)
        rest = rest.with_columns(pl.when(stays).then(name).alias(name) for name in texts)
        if is_all_its_own or rest.is_empty():
            connection.execute(SQL["drop_lines"], place)
        elif not rest.equals(lines):
            connection.execute(SQL["set_lines"], [frames.pack(rest), *place])


def _rewrite_error_logs(engine: Engine, found: Holdings) -> Iterator[OutsideCopy]:
    """They quote the failed records. It yields those that could not be written anew."""
    for file in (files.get(engine.connection, file_id) for file_id in sorted(found.file_ids)):
        if file.error_log:
            with suppress(FtranError):
                if not file.purged_at and closing.write_error_log(engine, file).error_log == file.error_log:
                    continue
            yield OutsideCopy(file.file_id, "error log", file.error_log)
