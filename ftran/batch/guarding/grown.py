"""Holds a file whose beginning was taken while its sender had stalled. An approval applies only the rest."""

from collections.abc import Callable, Iterator

from ftran.batch.applying.work import Work
from ftran.batch.guarding.holding import approval_of, held
from ftran.batch.guarding.preview import Preview, Trip
from ftran.batch.guarding.trial import preview_from
from ftran.errors import Code
from ftran.store import files, queries
from ftran.store.database import Connection
from ftran.store.files import File
from ftran.wording import counted

_SQL = queries.load(__package__, "grown.sql")


def doubt_about(work: Work, other_doubt: Callable[[], Preview | None]) -> Preview | None:
    connection, file = work.engine.connection, work.file
    if file.grew_from is None:
        return other_doubt()
    earlier = files.get(connection, file.grew_from)
    if not approval_of(connection, file, Code.GROWN_FILE):
        return held(preview_from(file), Code.GROWN_FILE, [Trip("grown_file", _message(file, earlier))])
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


def _message(file: File, earlier: File) -> str:
    more = counted(max(file.total - earlier.total, 0), "more record")
    cut = f"Record {file.cut_record} was cut in file {earlier.file_id}, so check what that did."
    return (
        f"{earlier} was taken with {counted(earlier.total, 'record')} while its sender had stalled, "
        f"and now has {more}. {cut if file.cut_record else 'No record was cut.'}"
    )
