"""A file's errors by cause, as a user may see them. Those of a large file are counted in the background."""

import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ftran.batch.engine import Engine
from ftran.batch.mishaps import explaining
from ftran.config.template_columns import column_name
from ftran.errors import FtranError
from ftran.portal.access import rights
from ftran.portal.access.user import User
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import SQL, wanted
from ftran.secrecy.causes import of_records
from ftran.store import error_groups, files
from ftran.store.error_groups import COUNTED_AT_ONCE, StoredErrorGroup
from ftran.store.files import File

_SHOWN = 20
_FILES_REMEMBERED = 200

Groups = list[StoredErrorGroup]
_counted: dict[tuple[Path, int], tuple[object, Groups]] = {}
_counting = threading.Lock()


@dataclass(frozen=True)
class CauseCount:
    cause_id: str
    """With `status`, it names the records for `records.search` and `mending.mark`."""
    status: str
    field: str | None
    column: str | None
    code: str
    message: str
    count: int
    first_record: int
    first_line: int
    example: str | None
    """The first record's value, or what a service said of it."""


@dataclass(frozen=True)
class Causes:
    causes: list[CauseCount]
    """The commonest first."""
    others: int
    """How many records have a cause that is not listed."""
    by_status: dict[str, int]
    is_whole: bool
    """If not, these are of the first COUNTED_AT_ONCE records, and the rest are being counted."""


def of_file(user: User, engine: Engine, file_id: int) -> Causes:
    file = rights.file_for(engine, user, file_id)
    groups, is_whole = _groups(engine, file)
    listed = [group for group in groups[:_SHOWN] if group.message]
    parameters = {"file_id": file_id, "records": [group.first_record for group in listed]}
    errors: dict[int, str] = dict(engine.connection.execute(SQL["examples"], parameters).fetchall())
    shown = of_records(list(errors.values()), Masking(user, engine).quoting(file)) if errors else []
    examples = {no: its[0]["detail"] or its[0]["value"] for no, its in zip(errors, shown, strict=True) if its}
    columns: dict[str | None, str] = {
        field.name: column_name(field) for field in files.request_type(engine.connection, file).fields
    }
    causes = [
        CauseCount(
            *(one.cause_id, one.status, one.field, columns.get(one.field, one.field), one.code, one.message),
            *(one.count, one.first_record, one.first_line, examples[one.first_record]),
        )
        for one in listed
        if one.first_record in examples
    ]
    by_status: Counter[str] = Counter()
    for group in groups:
        by_status[group.status] += group.count
    others = sum(by_status.values()) - sum(cause.count for cause in causes)
    return Causes(causes, others, dict(sorted(by_status.items())), is_whole)


def records_with(engine: Engine, file: File, status: str, cause_id: str) -> list[int]:
    return error_groups.records_of(engine.connection, file.file_id, status, wanted(cause_id))


def _groups(engine: Engine, file: File) -> tuple[Groups, bool]:
    if file.purged_at or not (file.failed or (file.pending and file.status != "PENDING")):
        return [], True
    stamp, groups = _counted.get((engine.home.path, file.file_id), (None, []))
    if stamp == file:
        return groups, True
    groups = error_groups.of_file(engine.connection, file.file_id, COUNTED_AT_ONCE)
    if sum(group.count for group in groups) < COUNTED_AT_ONCE:
        return groups, True
    if _counting.acquire(blocking=False):
        own = Engine(engine.home, engine.actor)
        threading.Thread(target=_count_all, args=(own, file), name="causes", daemon=True).start()
    return groups, False


def _count_all(engine: Engine, file: File) -> None:
    """The result holds for as long as the file's row, with its counts and its batch, is the same."""
    try:
        with suppress(FtranError), explaining(), engine:
            groups = error_groups.of_file(engine.connection, file.file_id, None)
            if len(_counted) >= _FILES_REMEMBERED:
                del _counted[next(iter(_counted))]
            _counted[engine.home.path, file.file_id] = (file, groups)
    finally:
        _counting.release()
