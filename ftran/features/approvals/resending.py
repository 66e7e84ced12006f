"""Holds a file that largely repeats another, comes after its successor, or has grown since it was taken."""

from collections.abc import Callable, Iterator

import msgspec

from ftran.config.request_type import RequestType
from ftran.engine.work import Work
from ftran.errors import Code
from ftran.features.approvals.holds import approval_of, held
from ftran.features.corrections import renamed
from ftran.features.dry_run.dry_run import preview_from
from ftran.features.dry_run.preview import Preview, Repeats, Trip
from ftran.features.duplicates import overlap
from ftran.features.duplicates.files import SQL, purged_without_ids
from ftran.features.duplicates.older_files import digest_older_files
from ftran.features.duplicates.overlap import Overlap
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import counted

_FILES_NAMED = 8

_SQL = queries.load(__package__, "resending.sql")


def reason_to_hold(work: Work, current: RequestType) -> Preview | None:
    """Why a file that has yet to start must be held. An approval with `--new` is carried out here."""
    if work.file.feed == files.POSTS_FEED:
        return None
    if work.file.start_tick:
        overlap.tie_copies_again(work.engine.connection, work.file)
        return None
    return _of_grown_file(
        work, current, lambda: _of_late_file(work, current) if current.sets else _of_overlap(work, current)
    )


def _of_late_file(work: Work, current: RequestType) -> Preview | None:
    connection, file = work.engine.connection, work.file
    if not (
        file.sequence
        and file.kind == "regular"
        and work.engine.home.holds_late_files(current, file.feed_name)
    ):
        return None
    query = SQL["overtaken_by"].format(since_restart=files.SINCE_RESTART)
    later = next(iter(files.where(connection, query, **vars(file))), None)
    if later is None or approval_of(connection, file, Code.LATE_FILE):
        return None
    # A header is content too.
    own, theirs = ("", "") if file.confidential else (f", {file.sequence},", f", {later.sequence},")
    message = f"Its sequence number{own} is below that of {later}{theirs} which was applied before it came."
    preview = msgspec.structs.replace(preview_from(file), overtaken_by=later.file_id)
    return held(preview, Code.LATE_FILE, [Trip("late_files", message)])


def _of_overlap(work: Work, current: RequestType) -> Preview | None:
    connection, file = work.engine.connection, work.file
    approval = approval_of(connection, file, Code.OVERLAP)
    if approval and approval.choice == "new":
        with connection.transaction():
            found = overlap.tie_copies(connection, file)
            if file.corrects_file_id:
                renamed.overlap_of_correction(work, tie=True)
        return _held_for(file, found) if found.purged else None
    feed = work.engine.home.feeds.get(file.feed_name or "")
    is_asked = (
        "content" in current.duplicate_file_by and ((feed and feed.overlap) or current.overlap) == "hold"
    )
    if not is_asked or file.allow_duplicate or not file.total:
        return None
    if current.record_id:
        purged = not approval and purged_without_ids(connection, file, work.planned(current))
        unknown = overlap.overlap_without_ids(connection, file, purged) if purged else None
        return _held_for(file, unknown) if unknown and not overlap.refuses_repeats(work) else None
    if overlap.refuses_repeats(work):
        return None
    digest_older_files(work.engine, work.plan.request_type)
    file = files.get(connection, file.file_id)
    seen = approval.preview.overlap.file_ids if approval and approval.preview.overlap else []
    seen = [*seen, *_beginnings(connection, file)]
    if not seen or overlap.large_overlap(connection, file, but=seen):
        large = overlap.large_overlap(connection, file)
        # A purged file is not named for records that a kept one has too, so it is no news that it has them.
        if large and large.shared.keys() - seen:
            return _held_for(file, large)
    alike = renamed.overlap_of_correction(work) if file.corrects_file_id else None
    return _held_for(file, alike, is_exact=False) if alike and alike.shared.keys() - seen else None


def _held_for(file: File, found: Overlap, *, is_exact: bool = True) -> Preview:
    ids = [str(file_id) for file_id in found.shared]
    named = (
        ids if len(ids) <= _FILES_NAMED else [*ids[: _FILES_NAMED - 1], f"{len(ids) - _FILES_NAMED + 1} more"]
    )
    where = f"file {ids[0]}" if len(ids) == 1 else f"files {', '.join(named[:-1])} and {named[-1]}"
    was = "was" if found.records == 1 else "were"
    verb = (
        "applied from, or wait in,"
        if any(found.earlier[one].pending for one in found.shared)
        else "applied from"
    )
    message = f"{found.records:,} of its {file.total:,} records {was} {verb} {where}."
    if not is_exact:
        message = (
            f"{found.records:,} of its {file.total:,} records would replace a failed one that seems to have "
            f"come again in {where}, with one cell changed at most."
        )
    if found.purged:
        message = f"About {message} That is an estimate, since {found.purged[0]} was purged."
    repeats = Repeats(found.records, list(found.shared), bool(found.purged))
    return held(
        msgspec.structs.replace(preview_from(file), overlap=repeats), Code.OVERLAP, [Trip("overlap", message)]
    )


def _of_grown_file(
    work: Work, current: RequestType, other_doubt: Callable[[], Preview | None]
) -> Preview | None:
    """Its beginning was taken while its sender had stalled. An approval applies only the rest."""
    connection, file = work.engine.connection, work.file
    if file.grew_from is None:
        return other_doubt()
    earlier = files.get(connection, file.grew_from)
    if not approval_of(connection, file, Code.GROWN_FILE):
        message = _growth_message(file, earlier) + (_overtaking(connection, file) if current.sets else "")
        return held(preview_from(file), Code.GROWN_FILE, [Trip("grown_file", message)])
    # Last, since an approval of an overlap makes its ties anew.
    if not (doubt := other_doubt()):
        facts = {"earlier": earlier.file_id, "last": min(earlier.total, file.total)}
        facts |= {"file_id": file.file_id, "is_read_alike": file.version == earlier.version}
        connection.execute(_SQL["tie_beginning"], facts)
    return doubt


def _beginnings(connection: Connection, file: File) -> Iterator[int]:
    """The files that it grew from, the latest first."""
    while file.grew_from:
        yield file.grew_from
        file = files.get(connection, file.grew_from)


def _overtaking(connection: Connection, file: File) -> str:
    own = [*_beginnings(connection, file)]
    for later in files.where(connection, _SQL["overtaken_by"], own=own, **vars(file)):
        return f" {later} was applied meanwhile, and the rest would overwrite its newer values."
    return ""


def _growth_message(file: File, earlier: File) -> str:
    more = counted(max(file.total - earlier.total, 0), "more record")
    cut = f"Record {file.cut_record} was cut in file {earlier.file_id}, so check what that did."
    return (
        f"{earlier} was taken with {counted(earlier.total, 'record')} while its sender had stalled, "
        f"and now has {more}. {cut if file.cut_record else 'No record was cut.'}"
    )
