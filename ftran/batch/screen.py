"""What is decided once for a whole file, before any of it is applied."""

from ftran.batch import skips
from ftran.batch.other_files import values_of
from ftran.batch.statuses import change_status, give_up
from ftran.batch.work import Work
from ftran.errors import Code, FtranError
from ftran.records.keys import Key
from ftran.reports.rejects import GIVEN_UP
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
    # No more records than its rejects hold are not the whole file again, so what waits must go on waiting.
    is_whole = file.total > old_file.total - old_file.processed - old_file.pending
    if is_whole:
        give_up(old)
        if old_file.status == "PENDING":
            message = f"It was given up for its correction, {file}."
            files.end(connection, old_file, FtranError(Code.CANCELLED, message, "Nothing more is needed."))
    for status in (*GIVEN_UP, *(details.WAITING if is_whole else ())):
        change_status(old, status, "IGNORE", corrected_by=file.file_id)

    # What a header says, such as the date, may differ in a file that is sent again.
    request_type = work.plan.request_type
    of_addenda = [name for addendum in request_type.addenda for name in addendum.values]
    own = [*request_type.located_fields, *map(request_type.field, of_addenda)]
    key = Key(own or request_type.fields[:1])
    taken = (
        values
        for other in files.relatives(connection, file)
        for values in values_of(work, other, key, ("PROCESSED", *details.WAITING))
    )
    skips.skip_already_taken(work, key, taken)
