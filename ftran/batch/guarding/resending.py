"""Holds a file that largely repeats another, or that comes after its successor."""

import msgspec

from ftran.batch.applying.work import Work
from ftran.batch.duplicates import hashing, overlap
from ftran.batch.duplicates.overlap import Overlap
from ftran.batch.guarding import grown
from ftran.batch.guarding.holding import approval_of, held
from ftran.batch.guarding.preview import Preview, Repeats, Trip
from ftran.batch.guarding.trial import preview_from
from ftran.config.request_type import RequestType
from ftran.errors import Code
from ftran.store import files
from ftran.store.files import File

_FILES_NAMED = 8


def doubt_about(work: Work, current: RequestType) -> Preview | None:
    """Why a file that has yet to start must be held. An approval with `--new` is carried out here."""
    if work.file.feed == files.POSTS_FEED:
        return None
    if work.file.start_tick:
        overlap.tie_copies_again(work.engine.connection, work.file)
        return None
    return grown.doubt_about(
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
    query = hashing.SQL["overtaken_by"].format(since_restart=files.SINCE_RESTART)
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
        return _held_for(file, found) if found.purged else None
    feed = work.engine.home.feeds.get(file.feed_name or "")
    is_asked = (
        "content" in current.duplicate_file_by and ((feed and feed.overlap) or current.overlap) == "hold"
    )
    if not is_asked or current.record_id or file.allow_duplicate or not file.total:
        return None
    if overlap.refuses_repeats(work):
        return None
    hashing.digest_older_files(connection, work.plan.request_type)
    file = files.get(connection, file.file_id)
    seen = approval.preview.overlap.file_ids if approval and approval.preview.overlap else []
    seen = [*seen, *grown.beginnings(connection, file)]
    if seen and not overlap.large_overlap(connection, file, but=seen):
        return None
    large = overlap.large_overlap(connection, file)
    # A purged file is not named for records that a kept one has too, so it is no news that it has them.
    return _held_for(file, large) if large and large.shared.keys() - seen else None


def _held_for(file: File, found: Overlap) -> Preview:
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
    if found.purged:
        message = f"About {message} That is an estimate, since {found.purged[0]} was purged."
    repeats = Repeats(found.records, list(found.shared), bool(found.purged))
    return held(
        msgspec.structs.replace(preview_from(file), overlap=repeats), Code.OVERLAP, [Trip("overlap", message)]
    )
