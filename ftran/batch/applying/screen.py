"""What is decided once for a whole file, before any of it is applied."""

from collections.abc import Collection, Iterator

import polars as pl

from ftran.batch.applying import skips
from ftran.batch.applying.other_files import values_of
from ftran.batch.applying.statuses import change_status, give_up
from ftran.batch.applying.work import Work
from ftran.errors import Code, FtranError
from ftran.records.keys import Key
from ftran.reports.rejects import given_up, posts
from ftran.store import details, files
from ftran.store.files import NOW, File


def screen(work: Work) -> None:
    """Skip duplicates and, for a correction, take over from the old file. Call it in a transaction."""
    file = work.file
    if file.screened_at or not (work.request_type.skip_duplicates or file.corrects_file_id):
        return
    if work.request_type.skip_duplicates:
        skips.skip_duplicates(work)
    if file.corrects_file_id:
        _take_over(work, files.get(work.engine.connection, file.corrects_file_id))
    files.update(work.engine.connection, file.file_id, screened_at=NOW)


def _take_over(work: Work, old_file: File) -> None:
    connection, file = work.engine.connection, work.file
    old = Work.of(work.engine, old_file)
    # What waits goes on waiting, unless this is the whole file again: nearer its size than its rejects'.
    not_applied = old_file.failed + old_file.skipped
    is_whole = 2 * file.total > old_file.total + not_applied
    if is_whole:
        give_up(old)
        if old_file.status == "PENDING":
            message = f"It was given up for its correction, {file}."
            files.end(connection, old_file, FtranError(Code.CANCELLED, message, "Nothing more is needed."))
    # What an endpoint may have taken without an answer stays with the file whose keys it was posted under.
    in_doubt = ("RETRY", "RETRYLIMITEXCEED") if posts(old.request_type) else ()
    for status in (*given_up(old.request_type), *(details.WAITING if is_whole else ())):
        if status not in in_doubt:
            change_status(old, status, "IGNORE", corrected_by=file.file_id)

    key = sameness(work, of_rejects=bool(old_file.rejects_written_at) and file.total <= not_applied)
    statuses = ("PROCESSED", *details.WAITING, *in_doubt)
    taken = (
        values for other in _kin(work, key, statuses) for values in values_of(work, other, key, statuses)
    )
    skips.skip_already_taken(work, key, taken)


def sameness(work: Work, *, of_rejects: bool) -> Key:
    """What a header says, such as the date, may differ in a file that is sent again.

    Rejects keep their groups' headers, which then tell equal records of two groups apart.
    """
    request_type = work.plan.request_type
    of_addenda = [name for addendum in request_type.addenda for name in addendum.values]
    inherited = request_type.inherited_names if of_rejects else of_addenda
    own = request_type.fields[:1] if request_type.whole else request_type.located_fields
    return Key([*own, *map(request_type.field, inherited)] or request_type.fields[:1])


def _kin(work: Work, key: Key, statuses: Collection[str]) -> list[File]:
    """The files whose records a correction must not repeat, including those that were simply dropped."""
    connection = work.engine.connection
    kin = {other.file_id: other for other in files.relatives(connection, work.file)}
    for other in list(kin.values()):
        strays = list(_dropped_rejects(work, other, key, statuses, known={*kin, work.file.file_id}))
        by = work.request_type.duplicate_file_by
        by = (*by, "content") if other.undone_at else by
        may_come_again = other.status != "COMPLETE" or other.undone_at
        if may_come_again and (sent_again := files.original(connection, by, vars(other))):
            strays.append(files.get(connection, sent_again[0]))
        for stray in strays:
            kin |= {one.file_id: one for one in (stray, *files.relatives(connection, stray))}
    return [
        other for other in kin.values() if other.file_id != work.file.file_id and not other.is_wholly_undone
    ]


def _dropped_rejects(
    work: Work, source: File, key: Key, statuses: Collection[str], known: Collection[int]
) -> Iterator[File]:
    """Later files no larger than a file's rejects, whose every record taken is in the correction too."""
    if not source.rejects_written_at:
        return
    later = files.search(
        work.engine.connection, request_type=source.request_type, since=source.rejects_written_at
    )
    most = source.total - source.processed
    small = [f for f in later if f.file_id not in known and f.processed + f.pending and f.total <= most]
    own = hashes_of(work, work.file, key, details.STATUSES).implode() if small else pl.Series()
    yield from (other for other in small if hashes_of(work, other, key, statuses).is_in(own).all())


def hashes_of(work: Work, file: File, key: Key, statuses: Collection[str]) -> pl.Series:
    parts = [key.exact(values).hash() for values in values_of(work, file, key, statuses)]
    return pl.concat(parts) if parts else pl.Series(dtype=pl.UInt64)
