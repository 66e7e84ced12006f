"""`max_errors`: the point at which a file stops, and stays PENDING."""

from ftran.batch.applying import outcomes
from ftran.batch.applying.work import Work
from ftran.errors import Code, FtranError
from ftran.records.columns import RECORD_NO
from ftran.store import files


def too_many_errors(work: Work, limit: int) -> FtranError:
    file = files.get(work.engine.connection, work.file.file_id)
    give_up = f"`ftran cancel {file.file_id}`" if file.status == "PENDING" else "`ftran mark`"
    return FtranError(
        Code.TOO_MANY_ERRORS,
        f"{file} has {file.failed:,} failed records, and the limit is {limit:,}. "
        f"{file.processed:,} records were applied, and {file.pending:,} wait.",
        f"See why with `ftran records {file.file_id} --status ERROR`. Then run again with a higher "
        f"--max-errors to apply the rest, or give them up with {give_up}.",
    )


def count_field_errors_first(work: Work, limit: int) -> None:
    """Raise, before anything more is applied, if the errors that the fields show are already too many."""
    connection = work.engine.connection
    file = files.get(connection, work.file.file_id)
    if file.failed + file.pending <= limit:
        return
    errors, faulty = file.failed, []
    with work.engine.progress(f"Checking {file.file_name}", file.pending) as count:
        for unit in work.units():
            records = work.read(connection, unit)
            if records is not None and (
                found := work.check(connection, records).failed[RECORD_NO].n_unique()
            ):
                errors += found
                faulty.append(unit)
            count(unit.record_count)
    if errors <= limit:
        return
    for unit in faulty:
        with connection.transaction():
            if (records := work.read(connection, unit)) is not None:
                outcomes.set_aside(connection, work, unit, work.check(connection, records).failed)
    raise too_many_errors(work, limit)
