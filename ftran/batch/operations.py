"""What operators do to files that were already taken."""

from pathlib import Path

from ftran.batch.advance import advance
from ftran.batch.applying.outcomes import require_not_declined, require_not_held
from ftran.batch.applying.statuses import change_status, ignore_the_rest, shelve
from ftran.batch.applying.work import Work
from ftran.batch.engine import Engine, Options
from ftran.batch.purge import require_records
from ftran.batch.result import Batch, as_batch
from ftran.errors import Code, FtranError
from ftran.reports import rejects
from ftran.reports.saving import require_unshared
from ftran.store import details, files, locks
from ftran.store.files import File

MARKS = {
    "RETRY": ("ERROR", "RETRYLIMITEXCEED", "IGNORE"),
    "IGNORE": ("ERROR", "RETRYLIMITEXCEED", "RETRY", "PENDING"),
}
"""For each status that an operator can give, those that a record may have before."""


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
        for file in files.with_waiting_records(engine.connection, request_type):
            batch.advance(engine, file, options, retry=True)
        if options.accept_config:
            # The portal runs posts, but may not decide this, and no other command does.
            for file in files.unfinished(engine.connection, request_type, files.POSTS_FEED):
                batch.advance(engine, file, options)

    return as_batch(engine, request_type, vars(options) | {"command": "process"}, body)


def cancel(engine: Engine, file_id: int) -> File:
    connection = engine.connection
    with locks.turn(connection, files.get(connection, file_id).request_type):
        file = files.get(connection, file_id)
        require_not_held(file)
        is_half_cancelled = file.error_code == Code.CANCELLED and not file.closed_at
        if file.status != "PENDING" and not is_half_cancelled:
            raise FtranError(
                Code.WRONG_STATUS,
                f"{file} is {file.status}, and only a PENDING file can be cancelled.",
                "To give up single records, use `ftran mark`.",
            )
        if file.status == "PENDING":
            work = Work.of(engine, file)
            with connection.transaction():
                ignore_the_rest(work)
                applied = files.get(connection, file_id).processed
                message = f"It was cancelled by {engine.actor}. {applied:,} of its records had been applied."
                hint = f"`ftran rejects {file_id} -o FILE` writes the others, to fix and `ftran correct`."
                files.end(connection, file, FtranError(Code.CANCELLED, message, hint))
        return advance(engine, file_id, Options())


def mark(
    engine: Engine, file_id: int, before: str, after: str, records: list[int] | None, *, force: bool
) -> int:
    """Returns how many records changed."""
    connection = engine.connection
    with locks.turn(connection, files.get(connection, file_id).request_type), connection.transaction():
        work = Work.of(engine, files.get(connection, file_id))
        require_records(work.file)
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
        # What an endpoint may have taken is in no rejects file, and corrections leave it alone.
        is_checked = after == "RETRY" and not force and before in rejects.given_up(work.request_type)
        if is_checked and (doubt := _doubt_about_retry(work, some=records is not None)):
            raise FtranError(Code.WRONG_STATUS, doubt, "If that is not so, or is what you want, add --force.")
        if work.file.status != "PENDING":
            shelve(work)
        return change_status(work, before, after, records=records)


def _doubt_about_retry(work: Work, *, some: bool) -> str | None:
    file = work.file
    if file.rejects_written_at:
        return f"The rejects of {file} were written out. If they are dropped, a retry applies them twice."
    by = work.request_type.duplicate_file_by
    found = files.original(work.engine.connection, by, vars(file)) if file.status == "ERROR" else None
    if found:
        return (
            f"{file} seems to have been sent again as file {found[0]}, so a retry applies its records twice."
        )
    for other in files.relatives(work.engine.connection, file) if file.corrects_file_id else ():
        # Its own correction has taken its records over, and leaves none to retry.
        if (
            other.corrects_file_id not in (None, file.file_id)
            and other.file_id > file.file_id
            and other.total
            and not other.is_wholly_undone
        ):
            return f"{other} is a later correction of the same file, so a retry may apply a record twice."
    if file.status == "ERROR" and work.request_type.snapshot:
        return f"{file} is no snapshot any more, so a retry ends none of the rows that it lacks."
    if some and work.request_type.atomic:
        return f"{file} is atomic, and this would apply a part of it."
    if file.processed and (guards := work.request_type.guards) and guards.watches_writes:
        return f"A part of {file} is applied, so its guards will not judge a retry, as they do a correction."
    return None


def save_rejects(engine: Engine, file_id: int, path: Path) -> int:
    """Returns how many records it holds."""
    connection = engine.connection
    with locks.turn(connection, files.get(connection, file_id).request_type):
        file = files.get(connection, file_id)
        require_records(file)
        count = details.count_uncorrected(
            connection, file_id, rejects.given_up(files.request_type(connection, file))
        )
        if not count:
            refused = f" It was refused whole, with {file.error_code}." if file.layout is None else ""
            raise FtranError(
                Code.WRONG_STATUS,
                f"{file} has no record that failed or was given up, and is not yet corrected.{refused}",
                f"`ftran records {file_id}` lists its records.",
            )
        require_unshared(path, connection, engine.home, file)
        rejects.save(path, connection, file)
        files.note_rejects_written(connection, file)
        return count
