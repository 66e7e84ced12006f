"""Finds failed records that came again as a regular file, as rejects do once they are renamed.

Such a file is no larger than the rejects, and half of its records or more each differ from a failed one in
one cell at most. New records can look like that too, so it is only ever a reason to ask.
"""

import operator
from collections.abc import Iterator
from functools import reduce

import polars as pl

from ftran.engine.work import Work, parsed_of
from ftran.features.duplicates.overlap import Overlap
from ftran.records import digests
from ftran.records.columns import RECORD_NO
from ftran.store import details, files, queries
from ftran.store.files import File

_SQL = queries.load(__package__, "renamed.sql")

_MAX_FILES = 100
_PROBES = 32
_NOT_APPLIED = tuple(status for status in details.STATUSES if status != "PROCESSED")
_STANDING = ("PROCESSED", *details.WAITING)
_HASH, _TWIN = "hash", "twin_no"


def resent(work: Work, file: File) -> Iterator[tuple[File, pl.DataFrame]]:
    """Each such file, with the RECORD_NO of the records that it may repeat, and the _TWIN of each."""
    facts = vars(file) | {"posts": files.POSTS_FEED, "most": _MAX_FILES}
    later = {one.file_id: one for one in files.where(work.engine.connection, _SQL["later"], **facts)}
    first = pl.int_range(1, _PROBES + 1, eager=True)
    parts = [
        hashes.with_columns(file_id=file_id)
        for file_id, other in later.items()
        for hashes in _hashes(work, other, _STANDING, first)
    ]
    if not parts:
        return
    probes = pl.concat(parts)
    met = [probes.join(own, _HASH, how="semi") for own in _hashes(work, file, _NOT_APPLIED)]
    counts = pl.concat([probes.clear(), *met]).group_by("file_id").agg(pl.col(RECORD_NO).n_unique())
    for file_id, count in sorted(counts.rows()):
        other = later[file_id]
        if 2 * count >= probes.filter(file_id=file_id)[RECORD_NO].n_unique():
            theirs = pl.concat(_hashes(work, other, _STANDING)).unique(_HASH).rename({RECORD_NO: _TWIN})
            pairs = pl.concat(own.join(theirs, _HASH) for own in _hashes(work, file, _NOT_APPLIED))
            yield other, pairs.group_by(RECORD_NO).agg(pl.col(_TWIN).min())


def overlap_of_correction(work: Work, *, tie: bool = False) -> Overlap | None:
    """Its rows that replace such records. With `tie`, each is taken for a copy of the record that came."""
    connection, shared, earlier = work.engine.connection, {}, {}
    rows: set[int] = set()
    for (root_id,) in connection.execute(_SQL["corrected"], vars(work.file)).fetchall():
        for other, pairs in resent(work, files.get(connection, root_id)):
            facts = {"file_id": work.file.file_id, "root": root_id, "other": other.file_id, "tie": tie}
            facts_of_pairs = {"records": pairs[RECORD_NO].to_list(), "twins": pairs[_TWIN].to_list()}
            if found := [row for (row,) in connection.execute(_SQL["replacing"], facts | facts_of_pairs)]:
                shared[other.file_id], earlier[other.file_id] = len(found), other
                rows.update(found)
    return Overlap(shared, len(rows), earlier) if rows else None


def _hashes(
    work: Work, file: File, statuses: tuple[str, ...], numbers: pl.Series | None = None
) -> Iterator[pl.DataFrame]:
    """For each record, a hash of all its cells, and one without each cell that leaves two filled ones."""
    fields = work.plan.request_type.compared_fields
    for records, parsed in parsed_of(work, file, fields, statuses, numbers=numbers) if fields else ():
        cells = records.select(
            RECORD_NO, **{f"c{n}": digests.of_value(parsed[one.name], one) for n, one in enumerate(fields)}
        )
        own = [pl.col(name) for name in cells.columns[1:]]
        cells = cells.with_columns(
            whole=reduce(operator.xor, (one.fill_null(0) for one in own)),
            filled=pl.sum_horizontal(one.is_not_null() for one in own),
        )
        whole, filled = pl.col("whole"), pl.col("filled")
        hashes = [pl.when(filled > 0).then(whole), *(pl.when(filled > 2).then(whole ^ one) for one in own)]
        yield cells.select(RECORD_NO, pl.concat_list(hashes).alias(_HASH)).explode(_HASH).drop_nulls()
