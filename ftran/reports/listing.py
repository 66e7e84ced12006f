"""A file's records as people and programs see them: status, cause and typed values."""

from collections.abc import Collection, Generator

import polars as pl

from ftran.records import failures, json_text
from ftran.records.columns import LINE, RECORD_NO, RETRY_COUNT, STATUS
from ftran.records.layout import Layout
from ftran.records.transform import Transform
from ftran.reports import stored
from ftran.store import details, files, units
from ftran.store.database import Connection
from ftran.store.files import File

_SHOWN = 100


def records(
    connection: Connection, file: File, statuses: Collection[str] = details.STATUSES
) -> Generator[pl.DataFrame, None, None]:
    """Frames with the columns of file_request_detail that say where a record stands, and `fields` as JSON."""
    busy = {unit.unit_no for unit in units.of_file(connection, file.file_id)} - units.idle(
        connection, file.file_id
    )
    transform = Transform(files.request_type(connection, file), Layout.stored(file.layout), file.constants)
    with connection.transaction():
        # One snapshot, so that a record which a run moves from its unit to its row is seen once.
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for frame in stored.everywhere(connection, file, statuses, busy):
            values = pl.DataFrame({name: parsed.value for name, parsed in transform.values(frame).items()})
            fields = values.select(json_text.object_of({name: pl.col(name) for name in values.columns}))
            yield frame.select(
                record_no=RECORD_NO,
                line=LINE,
                status=STATUS,
                retry_count=RETRY_COUNT,
                corrected_by="corrected_by",
                error_field="error_field",
                error_message=failures.stored_words(),
                fields=fields.to_series(),
            )


def as_json_lines(frame: pl.DataFrame) -> str:
    numbers = pl.struct("record_no", "line", "retry_count", "corrected_by").struct.json_encode()
    texts = json_text.object_of({name: pl.col(name) for name in ("status", "error_field", "error_message")})
    line = (
        numbers.str.head(-1) + "," + texts.str.slice(1).str.head(-1) + ',"fields":' + pl.col("fields") + "}\n"
    )
    return str(frame.select(line.str.join("")).item())


def as_rows(frame: pl.DataFrame) -> list[tuple[int, int, str, str]]:
    """For a terminal: the cause where there is one, else the start of the values."""
    fields = pl.col("fields")
    short = pl.when(fields.str.len_chars() > _SHOWN).then(fields.str.head(_SHOWN) + "...").otherwise(fields)
    corrected = pl.format("corrected by file {}", "corrected_by")
    return frame.select("record_no", "line", "status", pl.coalesce(corrected, "error_message", short)).rows()
