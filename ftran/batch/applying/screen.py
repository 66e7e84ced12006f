"""What is done for a whole file, before any of it is applied."""

from ftran.batch.applying import skips
from ftran.batch.applying.statuses import ignore_the_rest, replace_outstanding
from ftran.batch.applying.work import Work
from ftran.errors import Code, FtranError
from ftran.file_states import Step, take_step
from ftran.store import files
from ftran.store.files import NOW


def screen(work: Work) -> None:
    """Skip duplicates, and take over from the records that it replaces. Call it in a transaction."""
    file = work.file
    if not file.screened_at and (work.request_type.skip_duplicates or file.corrects_file_id):
        if work.request_type.skip_duplicates:
            skips.skip_duplicates(work)
        if file.kind == "whole":
            _take_over(work)
        files.update(work.engine.connection, file.file_id, screened_at=NOW)
    replace_outstanding(work)


def _take_over(work: Work) -> None:
    """Nothing goes on waiting in a file that has come again whole."""
    connection = work.engine.connection
    for old in files.relatives(connection, work.file):
        is_queued = old.corrects_file_id and not old.start_tick
        if old.pending and not is_queued:
            ignore_the_rest(Work.of(work.engine, old))
            if old.status == "PENDING":
                message = f"It was given up for its correction, {work.file}."
                why = FtranError(Code.CANCELLED, message, "Nothing more is needed.")
                take_step(connection, old, Step.CANCEL, why)
