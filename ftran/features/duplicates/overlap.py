"""Finds the records of a file that earlier files have applied, or that wait in them.

Each file leaves a sample of its digests in an index. A new file looks all of its own up there, and is then
compared in full with the files that it met. No sample shows that a few records are from last year's million,
so a large file also leaves all its digests in a second index, in which a new file looks up a few of its own.
"""

from collections.abc import Collection, Iterator
from itertools import chain

import polars as pl
from msgspec import Struct

from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.duplicates import hash_index
from ftran.features.duplicates.files import SQL, takes_no_record_twice
from ftran.features.duplicates.hash_index import HASH, TARGET
from ftran.records.columns import FORMULAS, RECORD_NO
from ftran.records.digests import DIGEST
from ftran.store import details, files, frames
from ftran.store.database import Connection
from ftran.store.files import File

_SAMPLE = 2048  # It misses a file of which 1% is shared once in a thousand million times.
_SLACK = 4  # How far too low an estimate from a sample may be.
_MANY = 10
# Of a file that is half repeats, fewer than three probes hit once in eight million times.
_PROBES, _PROBES_MET = 32, 3
_IS_EXACT = "is_exact"
_HITS = pl.Schema({HASH: pl.UInt64, "file_id": pl.Int64, _IS_EXACT: pl.Boolean})
_NTH = pl.int_range(pl.len()).over(DIGEST).alias("nth")


class Overlap(Struct, frozen=True):
    shared: dict[int, int]
    """By the id of an earlier file, how many records the two have in common."""
    records: int
    """How many of the file's are in any of those."""
    earlier: dict[int, File]

    @property
    def purged(self) -> list[File]:
        """With any of these, the figures are estimates."""
        return [self.earlier[file_id] for file_id in self.shared if self.earlier[file_id].purged_at]

    def is_large(self, file: File) -> bool:
        return (2 * self.records >= file.total and self.records >= _MANY) or any(
            _is_large(count, file, self.earlier[file_id]) for file_id, count in self.shared.items() if count
        )


def _is_large(shared: int, file: File, earlier: File) -> bool:
    halves = [2 * shared >= size for size in (file.total, _standing(earlier))]
    # Such a file may be some of the corrected one's rejects, under another name.
    may_be_rejects = earlier.file_id > (file.corrects_file_id or earlier.file_id)
    return (
        all(halves)
        or (any(halves) and shared >= _MANY)
        or ((earlier.failed > 0 or may_be_rejects) and shared >= _standing(earlier))
        or (may_be_rejects and file.kind == "rejects")
        or file.records_sha256 == earlier.records_sha256
    )


def _standing(file: File) -> int:
    return 0 if file.is_wholly_undone else file.processed + file.pending


def refuses_repeats(work: Work) -> bool:
    """Whether the type is a lone insert, whose table would take no record twice."""
    engine, code = work.engine, work.file.request_type
    # The first release put a cell ="007" into the table whole, where it would not meet 007.
    if work.layout.dialect.get(FORMULAS) == "read" or not takes_no_record_twice(work.plan):
        return False
    if code not in engine.has_wrapped_cells:
        engine.has_wrapped_cells[code] = bool(engine.connection.execute(SQL["any_wrapped"], [code]).rowcount)
    return not engine.has_wrapped_cells[code]


def overlap_without_ids(connection: Connection, file: File, purged: Collection[int]) -> Overlap | None:
    """Any record that it shares with these purged files, unless a file whose ids are known has it too."""
    is_theirs = pl.col("file_id").is_in(list(purged))
    # The files that have ids are sampled and indexed only once this shows the need.
    if _met(connection, file, ())[1].filter(is_theirs).is_empty():
        return None
    earlier, hits = _candidates(connection, file, ())
    has_ids = hits.filter(~is_theirs)[HASH]
    hits = hits.filter(is_theirs, ~pl.col(HASH).is_in(has_ids.implode()))
    found = _compared(connection, file, earlier, hits, tie=False) if hits.height else None
    return found if found and found.purged else None


def large_overlap(connection: Connection, file: File, but: Collection[int] = ()) -> Overlap | None:
    """With the files other than those that it corrects, and other than `but`."""
    earlier, hits = _candidates(connection, file, but, only_if_large=file.kind != "rejects")
    if not earlier or not _estimate(hits, earlier, _SLACK).is_large(file):
        return None
    found = _compared(connection, file, earlier, hits, tie=False)
    # It leaves out a purged file whose shared records a kept file has too. That one may be much larger.
    of_purged = _estimate(_of_purged(hits, earlier), earlier)
    return found if found.is_large(file) or of_purged.is_large(file) else None


def tie_copies(connection: Connection, file: File) -> Overlap:
    """Tie each record to the one that it repeats, which then decides its fate. Call it in a transaction."""
    family = [one.file_id for one in files.family(connection, file)]
    connection.execute(SQL["forget_copies"], {"file_id": file.file_id, "family": family})
    return _compared(connection, file, *_candidates(connection, file, ()), tie=True)


def tie_copies_again(connection: Connection, file: File) -> None:
    """Where a file that it repeats was undone meanwhile, another may still have the record."""
    if file.pending and connection.execute(SQL["repeats_undone_file"], vars(file)).rowcount:
        with connection.transaction():
            for purged in tie_copies(connection, file).purged:
                raise FtranError(
                    Code.NEEDS_CHOICE,
                    f"{file} was approved for its new records. A file that it repeats has been undone "
                    f"since, and {purged} was purged, so nothing shows which are new now.",
                    f"Give up its waiting records with `ftran cancel {file.file_id}` or `ftran mark`, and "
                    "have those that are missing sent as a new file.",
                )


def later_copy(connection: Connection, file: File, numbers: pl.Series) -> File | None:
    """A later file that has taken a record equal to one of these."""
    candidates, hits = _candidates(connection, file, ())
    is_asked = pl.col(RECORD_NO).is_in(numbers.implode())
    for other in candidates.values():
        if int(other.start_tick or 0) <= int(file.start_tick or file.end_tick or 0):
            continue
        blocks = hash_index.digests(connection, file.file_id, str(other.compared_by))
        asked = pl.concat(
            [hits[HASH].clear(), *(block.filter(is_asked)[DIGEST] for block in blocks)]
        ).implode()
        sampled = hits.filter(pl.col("file_id") == other.file_id)[HASH]
        kept = (block[DIGEST] for block in _standing_digests(connection, other))
        if any(theirs.is_in(asked).any() for theirs in chain([sampled], kept)):
            return other
    return None


def sample(connection: Connection, listed: list[File], *, index_all: bool = True) -> None:
    """Call it under the type lock, for files whose applied and waiting records have changed in number."""
    if not listed:
        return
    samples = []
    with connection.transaction():
        for file in listed:
            facts = {"file_id": file.file_id, "sampled": file.processed + file.pending}
            ((number, is_first),) = connection.execute(SQL["note_sample"], facts)
            if index_all and is_first and file.total > _SAMPLE:
                _index_all(connection, file)
            # By place rather than by value, so that a record which comes many times counts as many.
            chance = pl.col(RECORD_NO).hash(file.file_id)
            chosen = pl.DataFrame()
            for block in _standing_digests(connection, file):
                chosen = pl.concat([chosen, block]) if chosen.height else block
                chosen = chosen.bottom_k(_SAMPLE, by=chance) if chosen.height > _SAMPLE else chosen
            if chosen.height:
                samples.append(
                    chosen.select(pl.col(DIGEST).alias(HASH), pl.lit(number, pl.UInt32).alias(TARGET))
                )
        if samples:
            seal = any(file.sealed_at for file in listed)
            hash_index.add(connection, f"sample {listed[0].request_type}", pl.concat(samples), seal=seal)


def _index_all(connection: Connection, file: File) -> None:
    """Once, and so with its failed records, which a retry may yet apply."""
    for block in hash_index.digests(connection, file.file_id, str(file.compared_by)):
        entries = block.select(pl.col(DIGEST).alias(HASH), pl.lit(file.file_id, pl.UInt32).alias(TARGET))
        hash_index.add(connection, f"all {file.request_type}", entries, seal=bool(file.sealed_at))


def unsampled(connection: Connection, request_type: str, file_id: int | None = None) -> list[File]:
    return files.where(connection, SQL["unsampled"], request_type=request_type, file_id=file_id)


def _candidates(
    connection: Connection, file: File, but: Collection[int], *, only_if_large: bool = False
) -> tuple[dict[int, File], pl.DataFrame]:
    """The files that may share records with it, and a row with `file_id` for each hash that was met."""
    sample(connection, unsampled(connection, file.request_type))
    return _met(connection, file, but, only_if_large=only_if_large)


def _met(
    connection: Connection, file: File, but: Collection[int], *, only_if_large: bool = False
) -> tuple[dict[int, File], pl.DataFrame]:
    """As `_candidates`, among the files that have been sampled."""
    bases = hash_index.bases(connection, file.file_id)
    hits = _found(connection, file, bases, "sample")
    numbers = hits[TARGET].unique().to_list()
    owners: dict[int, int] = dict(connection.execute(SQL["sampled"], [numbers]).fetchall()) if numbers else {}
    owner = pl.col(TARGET).replace_strict(owners, default=None, return_dtype=pl.Int64)
    hits = hits.select(HASH, file_id=owner, **{_IS_EXACT: False}).drop_nulls()
    if not only_if_large or _may_be_from_large_files(connection, file, bases, hits):
        exact = _found(connection, file, bases, "all").select(HASH, file_id=TARGET, **{_IS_EXACT: True})
        exact = exact.cast(_HITS)
        hits = pl.concat([hits.join(exact, "file_id", how="anti"), exact])
    ids = hits["file_id"].unique().to_list()
    met = files.where(connection, "WHERE file_id = ANY(%(ids)s)", ids=ids) if ids else []
    related = files.relatives(connection, file) if met else []
    left_out = {file.file_id, *but, *(one.file_id for one in related)}
    earlier = {one.file_id: one for one in met if one.file_id not in left_out and _standing(one)}
    return dict(sorted(earlier.items())), hits.filter(pl.col("file_id").is_in(list(earlier)))


def _found(connection: Connection, file: File, bases: list[str], index: str) -> pl.DataFrame:
    found = (
        hash_index.find(
            connection, f"{index} {file.request_type}", _own(connection, file, basis, part)[DIGEST]
        )
        for basis in bases
        for part in hash_index.hash_ranges(file.total)
    )
    return pl.concat([pl.DataFrame(schema={HASH: pl.UInt64, TARGET: pl.UInt32}), *found])


def _may_be_from_large_files(
    connection: Connection, file: File, bases: list[str], hits: pl.DataFrame
) -> bool:
    """Whether half of it may be repeats, and some of those from files that a sample cannot stand for."""
    scope = f"all {file.request_type}"
    if file.total < _MANY or not connection.execute(SQL["has_index"], [scope]).rowcount:
        return False
    chance, met = pl.col(RECORD_NO).hash(file.file_id), 0
    for basis in bases:
        blocks = hash_index.digests(connection, file.file_id, basis)
        probes = pl.concat(block.bottom_k(_PROBES, by=chance) for block in blocks).bottom_k(
            _PROBES, by=chance
        )
        known = pl.concat([hash_index.find(connection, scope, probes[DIGEST])[HASH], hits[HASH]])
        met += int(probes[DIGEST].is_in(known.implode()).sum())
    return met >= _PROBES_MET


def _estimate(hits: pl.DataFrame, earlier: dict[int, File], slack: int = 1) -> Overlap:
    weights = {
        file_id: _standing(one) / _SAMPLE * slack if _standing(one) > _SAMPLE else 1.0
        for file_id, one in earlier.items()
    }
    weight = pl.col("file_id").replace_strict(weights, default=0, return_dtype=pl.Float64)
    weight = pl.when(_IS_EXACT).then(1.0).otherwise(weight)
    each = hits.with_columns(weight=weight).group_by("file_id", HASH).agg(pl.col("weight").sum())
    shared = each.group_by("file_id").agg(pl.col("weight").sum().round().cast(pl.Int64)).sort("file_id")
    records = each.group_by(HASH).agg(pl.col("weight").max())["weight"].sum()
    return Overlap(dict(shared.iter_rows()), round(records), earlier)


def _compared(
    connection: Connection, file: File, earlier: dict[int, File], hits: pl.DataFrame, *, tie: bool
) -> Overlap:
    """Occurrence for occurrence: a record that was applied once stands for one copy of it."""
    shared: dict[int, int] = {}
    matched = pl.Series(dtype=pl.Int32)
    # A file that was undone in part may no longer have a record, so it must hide no other that does.
    kept = sorted(
        (one for one in earlier.values() if not one.purged_at), key=lambda one: bool(one.undo_conflicts)
    )
    sure = pl.Series(dtype=pl.Int32)
    for other in kept:
        for own, theirs in _sides(connection, file, other):
            theirs = theirs.with_columns(_NTH)
            count = own.with_columns(_NTH).join(theirs, [DIGEST, "nth"], how="semi").height
            shared[other.file_id] = shared.get(other.file_id, 0) + count
            free = own.filter(~pl.col(RECORD_NO).is_in(matched.implode())).with_columns(_NTH)
            pairs = free.join(theirs.rename({RECORD_NO: "root_record_no"}), [DIGEST, "nth"])
            matched.append(pairs[RECORD_NO])
            if not other.undo_conflicts:
                sure.append(pairs[RECORD_NO])
            if tie:
                place = {"root_file_id": other.file_id, "equals_file_id": other.file_id}
                rows = pairs.select("root_record_no", file_id=file.file_id, record_no=RECORD_NO, **place)
                frames.copy_into(connection, "ftran.record_tie", rows)
    guess = _estimate(_unmatched(connection, file, _of_purged(hits, earlier), sure), earlier)
    shared |= {file_id: min(count, file.total) for file_id, count in guess.shared.items()}
    in_common = {file_id: count for file_id, count in sorted(shared.items()) if count}
    return Overlap(in_common, min(matched.len() + guess.records, file.total), earlier)


def _of_purged(hits: pl.DataFrame, earlier: dict[int, File]) -> pl.DataFrame:
    return hits.filter(pl.col("file_id").is_in([one.file_id for one in earlier.values() if one.purged_at]))


def _unmatched(connection: Connection, file: File, hits: pl.DataFrame, matched: pl.Series) -> pl.DataFrame:
    """Without the hits for which a kept file accounts."""
    if hits.is_empty() or matched.is_empty():
        return hits
    is_free = pl.col(DIGEST).is_in(hits[HASH].implode()) & ~pl.col(RECORD_NO).is_in(matched.implode())
    free = [
        block.filter(is_free)[DIGEST]
        for basis in hash_index.bases(connection, file.file_id)
        for block in hash_index.digests(connection, file.file_id, basis)
    ]
    return hits.filter(pl.col(HASH).is_in(pl.concat(free).implode()))


def _sides(connection: Connection, file: File, other: File) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """The file's records and the other's standing ones whose digest the two share, a part at a time."""
    if other.compared_by not in hash_index.bases(connection, file.file_id):
        return
    for part in hash_index.hash_ranges(file.total):
        own = _own(connection, file, str(other.compared_by), part)
        is_shared = pl.col(DIGEST).is_in(own[DIGEST].implode())
        theirs = pl.concat(
            [own.clear(), *(b.filter(is_shared) for b in _standing_digests(connection, other))]
        )
        yield own.filter(pl.col(DIGEST).is_in(theirs[DIGEST].implode())), theirs


def _own(connection: Connection, file: File, basis: str, part: tuple[int, int]) -> pl.DataFrame:
    blocks = hash_index.digests(connection, file.file_id, basis)
    return pl.concat(block.filter(hash_index.in_range(DIGEST, part)) for block in blocks)


def _standing_digests(connection: Connection, file: File) -> Iterator[pl.DataFrame]:
    fallen = pl.Series(dtype=pl.Int32)
    if file.failed + file.skipped:
        fallen = details.numbers(connection, file.file_id, (*details.FAILED, *details.SKIPPED)).cast(pl.Int32)
    for block in hash_index.digests(connection, file.file_id, str(file.compared_by)):
        yield block.filter(~pl.col(RECORD_NO).is_in(fallen.implode()))
