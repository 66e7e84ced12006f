"""`record_id`: remembers each record's id, and finds the other records that have it.

The index says only where an id has been. What became of that record is read from its row each time, so a
retry, a correction or an undo has nothing to keep up to date.
"""

import json
import logging
from collections.abc import Iterator
from datetime import timedelta

import polars as pl
import psycopg

from ftran.config.request_type import RequestType
from ftran.engine.outcomes import WAITS
from ftran.engine.work import Work, typed_by
from ftran.errors import RecordCode
from ftran.features.duplicates import hash_index
from ftran.features.duplicates.files import SQL, Hasher, kept_records
from ftran.features.duplicates.hash_index import HASH, TARGET
from ftran.records import children, digests, failures
from ftran.records.columns import RECORD_NO
from ftran.records.digests import DIGEST, ID
from ftran.records.values import Parsed
from ftran.services.applier import Applier
from ftran.services.stages import Applied, Waiting, combined
from ftran.store import details, files, frames, queries, seals, units
from ftran.store.database import Connection
from ftran.store.files import File

PURGED_FATE = "purged_fate"
_ENTRIES_AT_ONCE = 2**20
_RECORDS_AT_ONCE = 2**16

_SQL = queries.load(__package__, "record_ids.sql")

log = logging.getLogger("ftran")

_SIGNED_DIGEST = pl.col(DIGEST).reinterpret(signed=True)
_FIRST = "first_no"
_REPEAT = {RECORD_NO: pl.Int64, _FIRST: pl.Int64}
_DECIDED = {_FIRST: pl.Int64, "twin": pl.Int64, "fate": pl.String, "theirs": pl.String}


def take_in(connection: Connection, file: File, typed: RequestType) -> None:
    """Have the ids of this file and of the type's others at hand. `typed` is the present type, as planned."""
    ids_by = digests.basis(typed.id_fields)
    behind = files.where(connection, SQL["ids_not_indexed"], request_type=typed.code, ids_by=ids_by)
    for one in {other.file_id: other for other in (*behind, files.get(connection, file.file_id))}.values():
        with connection.transaction():
            if one.ids_by != ids_by:
                one = _hash_kept(connection, one, typed)
            if one.file_id != file.file_id:
                index(connection, one)


def _hash_kept(connection: Connection, file: File, typed: RequestType) -> File:
    hash_index.drop_ids(connection, file.file_id)
    request_type = typed_by(files.request_type(connection, file), typed)
    if {*typed.record_id} <= {field.name for field in request_type.fields}:
        id_fields = [request_type.field(name) for name in typed.record_id]
        hasher = Hasher(connection, file.file_id, request_type, id_fields, keeps_digests=False)
        for records, transform in kept_records(connection, file, request_type):
            hasher.add(records, transform)
        hasher.finish()
    if file.erased_at:
        _keep_erased(connection, file)
    return files.update(connection, file.file_id, ids_by=digests.basis(typed.id_fields), ids_indexed_by="")


def _keep_erased(connection: Connection, file: File) -> None:
    """An erased record has no values to make an id of, so it is known by its digest, after a purge too."""
    ((listed,),) = connection.execute(_SQL["erased_and_applied"], {"file_id": file.file_id})
    is_wanted = pl.col(RECORD_NO).is_in(details.as_numbers(listed).cast(pl.Int32).implode())
    for block in hash_index.digests(connection, file.file_id, str(file.compared_by)) if listed else ():
        of_file = {"request_type": pl.lit(file.request_type), "file_id": file.file_id}
        rows = block.filter(is_wanted).select(**of_file, record_no=RECORD_NO, digest=_SIGNED_DIGEST)
        if key := seals.key_of(connection):
            texts = [key.seal_text(str(digest)) for digest in rows["digest"]]
            rows = rows.with_columns(digest=pl.Series(texts, dtype=pl.String))
        frames.copy_into(connection, "ftran.erased_digest", rows)


def erased_twins(connection: Connection, file: File, current: RequestType) -> Iterator[pl.DataFrame]:
    """Its records that equal such an erased one: `record_no`, with that one's `twin_file` and `twin_no`."""
    facts = vars(file) | {"days": current.record_id_days}
    for basis, *lists, texts in connection.execute(_SQL["erased_digests"], facts).fetchall():
        # Equal digests say that the ids are equal only if they take in the id.
        if {*current.record_id} <= {field.name for field in digests.fields_in(basis)}:
            lists.append([int(seals.opened_text(connection, text)) for text in texts])
            erased = pl.DataFrame(lists, ["twin_file", "twin_no", "digest"], orient="col")
            for block in hash_index.digests(connection, file.file_id, basis):
                own = block.select(record_no=RECORD_NO, digest=_SIGNED_DIGEST)
                if (pairs := own.join(erased, "digest")).height:
                    yield pairs


def index(connection: Connection, file: File) -> None:
    """Let later files find its ids, if they cannot yet. Call it in a transaction, under the type lock."""
    if file.ids_by is None or connection.execute(SQL["are_ids_indexed"], [file.file_id]).rowcount:
        return
    entries: list[pl.DataFrame] = []
    seal = bool(file.sealed_at)
    for block_id, block in hash_index.ids(connection, file.file_id):
        # A sender who repeats the whole year each day would otherwise have an id found hundreds of times.
        skipped = details.numbers(connection, file.file_id, ["SKIPPED"], near=block[RECORD_NO]).cast(pl.Int32)
        if (rest := block.filter(~pl.col(RECORD_NO).is_in(skipped.implode()))).height < block.height:
            hash_index.set_ids(connection, block_id, rest, seal=seal)
        entries.append(
            rest.select(pl.col(ID).alias(HASH)).with_columns(pl.lit(block_id, pl.UInt32).alias(TARGET))
        )
        if sum(part.height for part in entries) >= _ENTRIES_AT_ONCE:
            hash_index.add(connection, f"id {file.request_type}", pl.concat(entries), seal=seal)
            entries = []
    if entries:
        hash_index.add(connection, f"id {file.request_type}", pl.concat(entries), seal=seal)
    files.update(connection, file.file_id, ids_indexed_by=file.ids_by)


def keep_through_purge(connection: Connection, file: File, *, posts: bool) -> None:
    """Its rows are about to go, and with them what tells a record that was not applied."""
    index(connection, file)
    for block_id, block in hash_index.ids(connection, file.file_id) if file.failed + file.skipped else ():
        span = {"first": block[RECORD_NO].min(), "last": block[RECORD_NO].max()}
        facts = {"file_id": file.file_id, "posts": posts, **span}
        others = frames.fetch(
            connection, SQL["not_applied"], facts, {RECORD_NO: pl.Int32, PURGED_FATE: pl.String}
        )
        if others.height:
            applied = block.join(others, RECORD_NO, how="anti")
            remembered = block.join(others.drop_nulls(), RECORD_NO)
            kept = pl.concat([applied, remembered], how="diagonal")
            hash_index.set_ids(connection, block_id, kept, seal=bool(file.sealed_at))


def contested(connection: Connection, file: File, days: int | None) -> Iterator[pl.DataFrame]:
    """The records that share an id with one of its waiting records, and those waiting ones.

    They have the columns of their blocks, and `file_id`.
    """
    since = file.accepted_at - timedelta(days=days) if days else None
    is_all_in_rows = not units.of_file(connection, file.file_id)
    waiting = (
        details.numbers(connection, file.file_id, details.WAITING).cast(pl.Int32) if is_all_in_rows else None
    )
    for part in hash_index.hash_ranges(file.total):
        blocks = [
            block.filter(hash_index.in_range(ID, part))
            for _, block in hash_index.ids(connection, file.file_id)
        ]
        if not blocks:
            return
        own = pl.concat(blocks)
        if waiting is not None:
            asked = own.filter(pl.col(RECORD_NO).is_in(waiting.implode()))[ID]
            own = own.filter(pl.col(ID).is_in(asked.implode()))
        ids = own[ID].sort()
        met = [ids.filter(ids == ids.shift())]
        hits = hash_index.find(connection, f"id {file.request_type}", ids, since).partition_by(
            TARGET, as_dict=True
        )
        facts = {"blocks": [block_id for (block_id,) in hits], "file_id": file.file_id, "since": since}
        for block_id, file_id in connection.execute(SQL["id_blocks"], facts).fetchall() if hits else ():
            met.append(hits[block_id,][HASH])
            block = hash_index.id_block(connection, block_id)
            yield block.filter(pl.col(ID).is_in(met[-1].implode())).with_columns(file_id=file_id)
        if (shared := pl.concat(met)).len():
            own = own.filter(pl.col(ID).is_in(shared.implode())).with_columns(file_id=file.file_id)
            yield from own.iter_slices(_RECORDS_AT_ONCE)


def still_failing(connection: Connection, file: File, errors: pl.DataFrame) -> pl.DataFrame:
    """Those of a unit that was rolled back. An id is not reused if its first record is no longer applied."""
    reused = errors.filter(pl.col("code") == RecordCode.ID_REUSED.value)
    if reused.is_empty():
        return errors
    facts = {"file_id": file.file_id, "records": reused[RECORD_NO].to_list()}
    undecided = frames.fetch(connection, _SQL["undecided"], facts, _REPEAT)
    for record_no, first_no in undecided.head(1).iter_rows():
        log.warning("Record %d has the id of record %d, with other values. It waits.", record_no, first_no)
    return failures.without(errors, undecided)


class RecordIdApplier(Applier):
    """Applies each id once: a record is judged by what became of those before it with the same id.

    A file's records of one id must be in one lane.
    """

    def __init__(
        self, work: Work, connection: Connection, waiting: Waiting, *, dry_run: bool = False
    ) -> None:
        super().__init__(connection, work.plan, work.engine.home, work.file, waiting, dry_run)
        self._can_take_back = dry_run or all(
            one.kind not in ("python", "http") for one in work.request_type.services
        )

    def apply(self, valid: pl.DataFrame, *, are_dependent: bool | None = None) -> Applied:
        if valid.is_empty():
            return Applied(failures.NONE)
        span = {"file_id": self._file.file_id, "first": valid[RECORD_NO][0], "last": valid[RECORD_NO][-1]}
        repeats = failures.among(frames.fetch(self._connection, _SQL["within"], span, _REPEAT), valid)
        if repeats.is_empty():
            return super().apply(valid, are_dependent=are_dependent)
        fields = self._plan.request_type.compared_fields
        own = children.compared_values(failures.among(valid, repeats), self._plan.request_type.children)
        hashes = digests.of_fields({f.name: Parsed(own[f.name], own[f.name]) for f in fields}, fields)
        repeats = own.select(RECORD_NO, hashes=hashes).join(repeats, RECORD_NO, maintain_order="left")
        parts = [valid]
        done: list[Applied] = []
        while parts:
            part = parts.pop()
            if (cut := self._try(part, failures.among(repeats, part), done)) is not None:
                parts += [part[cut:], part[:cut]]
        return combined(done)

    def _try(self, part: pl.DataFrame, repeats: pl.DataFrame, done: list[Applied]) -> int | None:
        """Apply the first of each id, and judge the rest by it. Or else say where the part must be cut."""
        judged = self._judged(repeats)
        self.waiting.add(failures.among(part, judged.filter(pl.col("code").is_in(WAITS))))
        repeats = failures.without(repeats, judged)
        firsts, later = (
            repeats.filter(pl.col(_FIRST).is_first_distinct() == is_first) for is_first in (True, False)
        )
        if later.height and not self._can_take_back:
            return int(part[RECORD_NO].search_sorted(later[RECORD_NO][0]))
        with self._connection.transaction() as savepoint:
            applied = super().apply(failures.without(failures.without(part, judged), later))
            if failures.among(firsts, applied.failed).join(later, _FIRST, how="semi").height:
                raise psycopg.Rollback(savepoint)
            waiting = failures.among(firsts, applied.failed.filter(pl.col("code").is_in(WAITS)))
            for fate, records in (
                ("applied", failures.without(firsts, applied.failed)),
                ("waiting", waiting),
            ):
                lists = {"records": records[RECORD_NO].to_list(), "hashes": records["hashes"].to_list()}
                self._connection.execute(
                    _SQL["decide"], {"file_id": self._file.file_id, "fate": fate, **lists}
                )
            done += [Applied(judged), applied, Applied(self._judged(later))]
            return None
        return part.height // 2

    def _judged(self, repeats: pl.DataFrame) -> pl.DataFrame:
        """As failures, those whose id has been applied, or waits."""
        facts = {"file_id": self._file.file_id, "firsts": repeats[_FIRST].unique().to_list()}
        met = repeats.join(frames.fetch(self._connection, _SQL["decided"], facts, _DECIDED), _FIRST)
        twin = pl.format(f"record {{}} of file {self._file.file_id}", "twin")
        waiting = met.filter(pl.col("fate") == "waiting")
        same = met.filter(pl.col("fate") == "applied", pl.col("hashes") == pl.col("theirs"))
        other = met.filter(pl.col("fate") == "applied", pl.col("hashes") != pl.col("theirs"))
        fields = pl.Series(map(_differing, other["hashes"], other["theirs"]), dtype=pl.String)
        # An atomic file is rolled back for this, and its first record with it.
        how = "came earlier" if self._plan.request_type.atomic else "was applied"
        message = f"has the id of a record that {how} with other values"
        return failures.joined(
            [
                failures.of(waiting, RecordCode.HELD_BACK, "has the id of a record that waits", detail=twin),
                failures.of(same, RecordCode.ALREADY_APPLIED, "was already applied, as " + twin),
                failures.of(
                    other, RecordCode.ID_REUSED, message, detail=twin + ", which differs in " + pl.lit(fields)
                ),
            ]
        )


def _differing(mine: str, theirs: str) -> str:
    other = json.loads(theirs)
    return ", ".join(name for name, value in json.loads(mine).items() if other[name] != value)
