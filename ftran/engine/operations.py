"""What operators do to files that were already taken."""

from pathlib import Path

from ftran.engine.batch import Batch, as_batch
from ftran.engine.context import Engine, Options
from ftran.engine.outcomes import change_status, keep_waiting
from ftran.engine.state import require_no_zip, require_not_declined, require_not_held
from ftran.engine.work import Work
from ftran.errors import Code, FtranError, NeedsChoiceError, RecordCode
from ftran.features.corrections import renamed
from ftran.features.duplicates import overlap
from ftran.features.duplicates.files import original
from ftran.features.recovery.manifests import changing
from ftran.features.retention.purge import require_records
from ftran.features.zips import applying as zips
from ftran.records.columns import RECORD_NO
from ftran.reports import rejects
from ftran.reports.rejects import require_unshared
from ftran.store import details, error_groups, files, marks
from ftran.store.error_groups import LEFT_BY_CANCEL
from ftran.store.files import File

MARKS = {
    "RETRY": ("ERROR", "RETRYLIMITEXCEED", "IGNORE"),
    "IGNORE": ("ERROR", "RETRYLIMITEXCEED", "RETRY", "PENDING"),
}
"""For each status that an operator can give, those that a record may have before."""

FORCEABLE = [code.value for code in (RecordCode.SUPERSEDED, RecordCode.GIVEN_UP, RecordCode.PARTLY_UNDONE)]
"""The causes that a forced retry overrules."""


def process(engine: Engine, request_type: str, options: Options) -> Batch:
    """Apply the PENDING and RETRY records of the files that have ended, oldest file first."""

    def body(batch: Batch) -> None:
        current = engine.home.request_type(request_type)
        if not current.services:
            raise FtranError(
                Code.INVALID_CONFIG,
                f"{current.file_name} has no services, so its records cannot be applied.",
                "Add [[services]] to it.",
            )
        for due in (files.with_only_a_retrys_end_left, files.with_waiting_records):
            for file in due(engine.connection, request_type):
                batch.advance(engine, file, options, retry=True)
        if options.accept_config:
            # The portal runs posts, but may not decide this, and no other command does.
            for file in files.unfinished(engine.connection, request_type, files.POSTS_FEED):
                batch.advance(engine, file, options)

    return as_batch(engine, request_type, vars(options) | {"command": "process"}, body)


def cancel(engine: Engine, file_id: int) -> File:
    connection = engine.connection
    with changing(engine, file_id):
        file = files.get(connection, file_id)
        require_not_held(file)
        is_half_cancelled = file.state == "CANCELLED" and not file.closed_at
        if file.status != "PENDING" and not is_half_cancelled:
            raise FtranError(
                Code.WRONG_STATUS,
                f"{file} is {file.status}, and only a PENDING file can be cancelled.",
                "To give up single records, use `ftran mark`.",
            )
        if file.status == "PENDING":
            applied = sum(one.processed for one in (file, *files.members(connection, file)))
            message = f"It was cancelled by {engine.actor}. {applied:,} of its records had been applied."
            hint = f"`ftran rejects {file_id}` writes the others, to fix and `ftran correct`."
            with connection.transaction():
                zips.give_up_with_members(engine, file, FtranError(Code.CANCELLED, message, hint))
        return zips.close(engine, file)


def mark(
    engine: Engine,
    file_id: int,
    before: str,
    after: str,
    records: list[int] | None,
    *,
    force: bool,
    reason: str | None = None,
    with_left: bool = False,
) -> int:
    """Returns how many records changed. A retry `with_left` is also of those that a cancel left."""
    connection = engine.connection
    with changing(engine, file_id), connection.transaction():
        work = Work.of(engine, files.get(connection, file_id))
        require_records(work.file)
        require_no_zip(connection, work.file)
        require_not_held(work.file)
        if before not in MARKS.get(after, ()):
            allowed = "; ".join(f"{', '.join(sources)} to {status}" for status, sources in MARKS.items())
            raise FtranError(
                Code.WRONG_STATUS, f"No record can go from {before} to {after}.", f"Allowed: {allowed}."
            )
        if after == "RETRY":
            require_not_declined(work.file)
        if work.file.undone_at and after == "RETRY":
            raise FtranError(
                Code.WRONG_STATUS,
                f"{work.file} was undone, so none of its records can be tried again.",
                "Have the right file sent.",
            )
        if work.file.status == "PENDING" and (after == "RETRY" or before in details.WAITING):
            raise FtranError(
                Code.WRONG_STATUS,
                f"{work.file} is still PENDING.",
                f"Run its feed again to finish it, or give it up with `ftran cancel {file_id}`.",
            )
        if work.file.status != "PENDING":
            keep_waiting(work)
        marks.note(connection, file_id, (before, after), records, engine.actor, reason)
        if after == "IGNORE":
            return change_status(work, before, after, records=records, ignored_by=engine.actor)
        changed = _mark_for_retry(work, before, records, force=force)
        if with_left and (left := error_groups.records_of(connection, file_id, "IGNORE", LEFT_BY_CANCEL)):
            marks.note(connection, file_id, ("IGNORE", after), left, engine.actor, reason)
            changed += _mark_for_retry(work, "IGNORE", left, force=force)
        return changed


def _mark_for_retry(work: Work, before: str, records: list[int] | None, *, force: bool) -> int:
    # What an endpoint may have taken is in no rejects file, and corrections leave it alone.
    is_checked = before in rejects.given_up(work.request_type)
    doubt = _doubt_about_retry(work, before, records) if is_checked else None
    if doubt and not force:
        hint = "If that is not so, or is what you want, add --force."
        raise NeedsChoiceError(Code.WRONG_STATUS, doubt, hint, "force")
    # Whoever overrules a doubt has not yet heard of a later record.
    forced = FORCEABLE if doubt else force
    details.note_retry(work.engine.connection, work.file.file_id, before, records, forced)
    return change_status(work, before, "RETRY", records=records)


def _doubt_about_retry(work: Work, status: str, records: list[int] | None) -> str | None:
    file, home = work.file, work.engine.home
    is_known = file.request_type in home.request_type_codes()
    current = home.request_type(file.request_type) if is_known else work.request_type
    if not (current.sets or current.record_id) and (doubt := _may_apply_twice(work, status, records)):
        return doubt
    if file.status == "ERROR" and files.is_in_atomic_zip(work.engine.connection, file):
        return f"{file} came in an atomic zip, and this would apply a part of that."
    if file.status == "ERROR" and work.request_type.snapshot:
        return f"{file} is no snapshot any more, so a retry ends none of the rows that it lacks."
    if records is not None and work.request_type.atomic and len(set(records)) < file.total:
        return f"{file} is atomic, and this would apply a part of it."
    if file.processed and (guards := work.request_type.guards) and guards.watches_writes:
        return f"A part of {file} is applied, so its guards will not judge a retry, as they do a correction."
    return None


def _may_apply_twice(work: Work, status: str, records: list[int] | None) -> str | None:
    """For records that add, and have no id to be known by."""
    connection, file = work.engine.connection, work.file
    numbers = details.numbers(connection, file.file_id, [status])
    numbers = numbers if records is None else numbers.filter(numbers.is_in(records))
    if file.rejects_written_at:
        return f"The rejects of {file} were written out, and may be applied twice if they come renamed."
    if file.status == "ERROR" and (found := original(connection, file, work.request_type)):
        return f"{file} seems to have been sent again as {found[0]}, so a retry applies its records twice."
    if "content" in work.request_type.duplicate_file_by and (
        later := overlap.later_copy(connection, file, numbers)
    ):
        return f"{later} has taken a record that equals one of these, so a retry may apply it twice."
    for other, pairs in (
        renamed.resent(work, file) if "content" in work.request_type.duplicate_file_by else ()
    ):
        if pairs[RECORD_NO].is_in(numbers.implode()).any():
            return f"{other} has a record that is one of these but for a cell, so a retry may apply it twice."
    for other in files.relatives(connection, file) if file.kind == "correction" else ():
        if (
            other.corrects_file_id not in (None, file.file_id)
            and other.file_id > file.file_id
            and other.processed
        ):
            return f"{other} is a later correction of the same file, so a retry may apply a record twice."
    return None


def save_rejects(engine: Engine, file_id: int, path: Path) -> tuple[Path, int]:
    """In a folder, it gets the name that carries its origin. Also returns how many records it holds."""
    connection = engine.connection
    with changing(engine, file_id):
        file = files.get(connection, file_id)
        require_records(file)
        require_no_zip(connection, file)
        count = details.count_outstanding(
            connection, file_id, rejects.given_up(files.request_type(connection, file))
        )
        if not count:
            refused = f" It was refused whole, with {file.error_code}." if file.layout is None else ""
            raise FtranError(
                Code.WRONG_STATUS,
                f"{file} has no record that failed or that a cancel left, and is still outstanding.{refused}",
                f"`ftran records {file_id}` lists its records.",
            )
        if path.is_dir():
            path /= rejects.name_for(connection, file)
        require_unshared(path, connection, engine.home, file)
        rejects.save(path, connection, file)
        files.note_rejects_written(connection, file)
        return path, count
