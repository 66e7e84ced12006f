"""A file's errors, grouped by each record's first cause."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ftran.batch.engine import Engine
from ftran.batch.mishaps import explaining
from ftran.config.template_columns import column_name
from ftran.errors import FtranError
from ftran.portal.access import rights
from ftran.portal.access.user import User
from ftran.portal.operations.masking import Masking
from ftran.portal.operations.statements import SQL, wanted
from ftran.secrecy.causes import of_records
from ftran.store import files
from ftran.store.files import File

COUNTED_AT_ONCE = 10_000
_SHOWN = 20
_FILES_REMEMBERED = 200

Groups = list[tuple[Any, ...]]
_counted: dict[tuple[Path, int], tuple[object, Groups]] = {}
_counting = threading.Lock()


@dataclass(frozen=True)
class Cause:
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
    causes: list[Cause]
    """The commonest first."""
    others: int
    """How many records have a cause that is not listed."""
    by_status: dict[str, int]
    is_whole: bool
    """If not, these are of the first COUNTED_AT_ONCE records, and the rest are being counted."""


def of_file(user: User, engine: Engine, file_id: int) -> Causes:
    file = rights.file_for(engine, user, file_id)
    groups, is_whole = _groups(engine, file)
    parameters = {"file_id": file_id, "records": [group[-1] for group in groups[:_SHOWN]]}
    rows = engine.connection.execute(SQL["examples"].format(cause_id=SQL["cause_id"]), parameters).fetchall()
    shown = of_records([row[-1] for row in rows], Masking(user, engine).quoting(file)) if rows else []
    examples = {row[0]: (row[1], row[2], its_causes) for row, its_causes in zip(rows, shown, strict=True)}
    columns = {field.name: column_name(field) for field in files.request_type(engine.connection, file).fields}
    causes = []
    for status, field, message, count, first in groups[:_SHOWN]:
        if message and first in examples:
            line, cause_id, (cause, *_) = examples[first]
            example = cause["detail"] or cause["value"]
            what = (field, columns.get(field, field), cause["code"], message)
            causes.append(Cause(cause_id, status, *what, count, first, line, example))
    by_status = {status: sum(g[3] for g in groups if g[0] == status) for status in {g[0] for g in groups}}
    others = sum(by_status.values()) - sum(cause.count for cause in causes)
    return Causes(causes, others, dict(sorted(by_status.items())), is_whole)


def records_with(engine: Engine, file: File, status: str, cause_id: str) -> list[int]:
    parameters = {"file_id": file.file_id, "status": status, "cause": wanted(cause_id)}
    query = SQL["with_cause"].format(cause_id=SQL["cause_id"])
    return list(engine.connection.execute(query, parameters, prepare=False, binary=True).fetchall()[0][0])


def _groups(engine: Engine, file: File) -> tuple[Groups, bool]:
    if file.purged_at or not (file.failed or (file.pending and file.status != "PENDING")):
        return [], True
    stamp, groups = _counted.get((engine.home.path, file.file_id), (None, []))
    if stamp == file:
        return groups, True
    groups = _count(engine, file, COUNTED_AT_ONCE)
    if sum(group[3] for group in groups) < COUNTED_AT_ONCE:
        return groups, True
    if _counting.acquire(blocking=False):
        own = Engine(engine.home, engine.actor)
        threading.Thread(target=_count_all, args=(own, file), name="causes", daemon=True).start()
    return groups, False


def _count(engine: Engine, file: File, limit: int | None) -> Groups:
    parameters = {"file_id": file.file_id, "limit": limit}
    return engine.connection.execute(SQL["causes"], parameters, prepare=False).fetchall()


def _count_all(engine: Engine, file: File) -> None:
    """The result holds for as long as the file's row, with its counts and its batch, is the same."""
    try:
        with suppress(FtranError), explaining(), engine:
            groups = _count(engine, file, None)
            if len(_counted) >= _FILES_REMEMBERED:
                del _counted[next(iter(_counted))]
            _counted[engine.home.path, file.file_id] = (file, groups)
    finally:
        _counting.release()
