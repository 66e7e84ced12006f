"""Changes of status that apply nothing. Call each in a transaction, with the type's turn."""

from ftran.batch.applying import outcomes
from ftran.batch.applying.work import Work
from ftran.records import failures
from ftran.store import details, files, queries
from ftran.store.files import Tally

_SQL = queries.load(__package__, "statuses.sql")


def change_status(
    work: Work, before: str, after: str, *, records: list[int] | None = None, ignored_by: str | None = None
) -> int:
    connection, file_id = work.engine.connection, work.file.file_id
    changed = details.mark(connection, file_id, (before, after), _audited_actor(work), records, ignored_by)
    if changed and before != after:
        files.count(connection, file_id, {before: -changed, after: changed}, Tally())
    return changed


def replace_outstanding(work: Work) -> None:
    """The failed records whose place this file's take become IGNORE, and point to those."""
    facts = {"file_id": work.file.file_id, "actor": _audited_actor(work)}
    work.engine.connection.execute(_SQL["replace"].format(conclude=_SQL["conclude"]), facts)


def restore_replaced(work: Work) -> None:
    """For a file that is taken back: the records that it replaced are outstanding again."""
    connection = work.engine.connection
    relatives = [other.file_id for other in files.relatives(connection, work.file)]
    facts = {"file_id": work.file.file_id, "actor": _audited_actor(work), "relatives": relatives}
    connection.execute(_SQL["restore"].format(conclude=_SQL["conclude"]), facts)


def _audited_actor(work: Work) -> str | None:
    return work.engine.actor if work.settings.audit_log else None


def give_up(work: Work) -> None:
    """The records that are still in units become IGNORE."""
    _empty_units(work, "IGNORE")


def ignore_the_rest(work: Work) -> None:
    """Every record that waits, in a unit or in a row, becomes IGNORE."""
    give_up(work)
    for status in details.WAITING:
        change_status(work, status, "IGNORE")


def shelve(work: Work) -> None:
    """The records that are still in units get their rows, and go on waiting."""
    _empty_units(work, outcomes.WAIT)


def _empty_units(work: Work, status: str | None) -> None:
    connection = work.engine.connection
    for unit in work.units():
        if (records := work.take(connection, unit)) is not None:
            # A malformed record must stay so, should it ever be retried.
            outcomes.settle(connection, work, records, failures.malformed(records), status)
