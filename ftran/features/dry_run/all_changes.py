"""Every change that a held file would make, where its preview has only figures and examples."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.changes import ColumnChange, RowChange
from ftran.engine.context import Engine
from ftran.engine.error_mapping import explaining
from ftran.engine.state import Step, take_step
from ftran.engine.type_lock import type_lock
from ftran.engine.work import Work
from ftran.errors import Code, FtranError
from ftran.features.dry_run.dry_run import preview_of
from ftran.features.snapshots import snapshot
from ftran.reports.listing import write_as_text
from ftran.store import files, locks

_COLUMNS = ("table", "action", "key", "column", "before", "after")
_HIDDEN = "(hidden)"


def write(
    stream: BinaryIO, engine: Engine, file_id: int, shown: Callable[[str, list[RowChange]], list[RowChange]]
) -> None:
    """CSV, with a line for each value, as the data stands now. `shown` masks a table's rows."""

    def write_rows(table: str, rows: list[RowChange]) -> None:
        lines = [(table, *line) for row in shown(table, rows) for line in _lines(row)]
        write_as_text(stream, pl.DataFrame(lines, dict.fromkeys(_COLUMNS, pl.String), orient="row"))

    def attempt() -> None:
        stream.seek(0)
        stream.truncate()
        stream.write(f"{','.join(_COLUMNS)}\n".encode("utf-8-sig"))
        file = files.get(clone.connection, file_id)
        if file.error_code != Code.HELD:
            message = f"No guard holds {file}, so there are no changes to list."
            raise FtranError(Code.WRONG_STATUS, message, "Its page shows how it stands now.")
        work = Work.of(clone, take_step(clone.connection, file, Step.APPROVE))
        with explaining(confidential=work.file.confidential, but=locks.IN_THE_WAY):
            preview_of(work, snapshot.find_missing(work), write_rows)

    code = files.get(engine.connection, file_id).request_type
    with explaining(), engine.clone() as clone, type_lock(clone.connection, code):
        locks.giving_way(clone.connection, attempt, keep=False)


def _lines(row: RowChange) -> Iterator[tuple[str | None, ...]]:
    def text(one: ColumnChange, value: str | None) -> str | None:
        return _HIDDEN if one.hidden else value

    key, names = (
        ", ".join(f"{one.column} {text(one, one.value)}" for one in row.key),
        {one.column for one in row.key},
    )
    values = [one for one in row.values if one.column not in names]
    for one in values:
        yield row.action, key or None, one.column, text(one, one.before), text(one, one.after)
    if not values:
        yield row.action, key, None, None, None
