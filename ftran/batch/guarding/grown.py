"""Holds a file whose beginning was taken while its sender had stalled. An approval applies only the rest."""

from collections.abc import Callable, Iterator

from ftran.batch.applying.work import Work
from ftran.batch.guarding.holding import approval_of, held
from ftran.batch.guarding.preview import Preview, Trip
from ftran.batch.guarding.trial import preview_from
from ftran.config.request_type import RequestType
from ftran.errors import Code
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import counted

_SQL = queries.load(__package__, "grown.sql")


def doubt_about(
    work: Work, current: RequestType, other_doubt: Callable[[], Preview | None]
) -> Preview | None:
    connection, file = work.engine.connection, work.file
    if file.grew_from is None:
        return other_doubt()
    earlier = files.get(connection, file.grew_from)
    if not approval_of(connection, file, Code.GROWN_FILE):
        message = _message(file, earlier) + (_overtaking(connection, file) if current.sets else "")
        return held(preview_from(file), Code.GROWN_FILE, [Trip("grown_file", message)])
    # Last, since an approval of an overlap makes its ties anew.
    if not (doubt := other_doubt()):
        facts = {"earlier": earlier.file_id, "last": min(earlier.total, file.total)}
        facts |= {"file_id": file.file_id, "is_read_alike": file.version == earlier.version}
        connection.execute(_SQL["tie_beginning"], facts)
    return doubt


def beginnings(connection: Connection, file: File) -> Iterator[int]:
    """The files that it grew from, the latest first."""
    while file.grew_from:
        yield file.grew_from
        file = files.get(connection, file.grew_from)


def _overtaking(connection: Connection, file: File) -> str:
    own = [*beginnings(connection, file)]
    for later in files.where(connection, _SQL["overtaken_by"], own=own, **vars(file)):
        return f" {later} was applied meanwhile, and the rest would overwrite its newer values."
    return ""


def _message(file: File, earlier: File) -> str:
    more = counted(max(file.total - earlier.total, 0), "more record")
    cut = f"Record {file.cut_record} was cut in file {earlier.file_id}, so check what that did."
    return (
        f"{earlier} was taken with {counted(earlier.total, 'record')} while its sender had stalled, "
        f"and now has {more}. {cut if file.cut_record else 'No record was cut.'}"
    )
