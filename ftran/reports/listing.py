"""A file's records as people and programs see them: in a listing, and in its error log."""

import codecs
from collections.abc import Collection, Generator
from contextlib import closing
from typing import IO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.read_ahead import read_ahead
from ftran.records import children, failures, json_text
from ftran.records.children import OWNER
from ftran.records.columns import LINE, RECORD_NO, RETRY_COUNT, STATUS, Layout
from ftran.records.transform import Transform
from ftran.records.values import Parsed
from ftran.reports import stored
from ftran.reports.reasons import Reasons, words_of
from ftran.secrecy.causes import Quoting, of_records, shown
from ftran.store import details, files, units
from ftran.store.database import Connection
from ftran.store.files import File

_MAX_SHOWN_CHARACTERS = 100

_LOG_COLUMNS = ("record_no", "line", "field", "code", "message", "value")

_PLAIN_COLUMNS = {"Row": pl.Int64, "Column": pl.String, "Problem": pl.String, "Value": pl.String}

_MAX_STEM_BYTES = 200
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+][0-9.,]+$"


def records(
    connection: Connection, file: File, statuses: Collection[str] = details.STATUSES
) -> Generator[pl.DataFrame, None, None]:
    """Frames with the columns of file_request_detail that say where a record stands, and `fields` as JSON."""
    busy = {unit.unit_no for unit in units.of_file(connection, file.file_id)} - units.idle(
        connection, file.file_id
    )
    request_type = files.request_type(connection, file)
    transform = Transform(request_type, Layout.stored(file.layout), file.constants)
    with stored.snapshot(connection):
        for frame in stored.everywhere(connection, file, statuses, busy):
            yield frame.select(
                record_no=RECORD_NO,
                line=LINE,
                status=STATUS,
                retry_count=RETRY_COUNT,
                corrected_by="corrected_by",
                error_field="error_field",
                error_message=failures.stored_words(),
                fields=_fields_as_json(frame, transform, request_type),
            )


def _fields_as_json(frame: pl.DataFrame, transform: Transform, request_type: RequestType) -> pl.Series:
    """Each kind of children is a list under its name."""
    own = transform.values(frame)
    fields = _objects(own)
    for child in request_type.children:
        rows, parsed = transform.children(frame, child.name, own)
        listed = children.lists(_objects(parsed), rows[OWNER], frame.height).list.join(",")
        fields = fields.str.head(-1) + f',"{child.name}":[' + listed + "]}"
    return fields


def _objects(parsed: dict[str, Parsed]) -> pl.Series:
    values = pl.DataFrame({name: one.value for name, one in parsed.items()})
    return values.select(json_text.object_of({name: pl.col(name) for name in values.columns})).to_series()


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
    short = (
        pl.when(fields.str.len_chars() > _MAX_SHOWN_CHARACTERS)
        .then(fields.str.head(_MAX_SHOWN_CHARACTERS) + "...")
        .otherwise(fields)
    )
    corrected = pl.format("corrected by file {}", "corrected_by")
    return frame.select("record_no", "line", "status", pl.coalesce(corrected, "error_message", short)).rows()


def error_log_name(file: File) -> str:
    return name_after(file.file_name, f"{file.file_id}.errors.csv")


def name_after(file_name: str, ending: str) -> str:
    """For a file about another, whose name is cut so that the whole fits a file system's limit."""
    return f"{file_name.encode()[:_MAX_STEM_BYTES].decode(errors='ignore')}.{ending}"


def write_error_log(stream: IO[bytes], connection: Connection, file: File, quoting: Quoting) -> None:
    """A CSV row for each cause of each failed record."""
    stream.write(",".join(_LOG_COLUMNS).encode() + b"\n")
    if file.status in ("ERROR", "REJECT") and not file.failed:
        write_as_text(
            stream,
            pl.DataFrame(
                [(None, None, None, file.error_code, file.error_message, None)], _LOG_COLUMNS, orient="row"
            ),
        )
    failed = (details.read_errors(connection, file.file_id, window) for window in stored.windows(file))
    with closing(read_ahead(rows for rows in failed if rows.height)) as coming:
        for rows in coming:
            write_as_text(stream, _log_rows(rows, quoting))


def write_plain_list(stream: IO[bytes], connection: Connection, file: File, quoting: Quoting) -> None:
    """The error log for a sender: under the template's headings, and with one number for a row."""
    stream.write(codecs.BOM_UTF8 + ",".join(_PLAIN_COLUMNS).encode() + b"\n")  # Excel needs the mark.
    if file.status in ("ERROR", "REJECT") and not file.failed:
        write_as_text(
            stream, pl.DataFrame([(None, None, file.error_message, None)], _PLAIN_COLUMNS, orient="row")
        )
    reasons = Reasons(connection, file.file_id, files.request_type(connection, file))
    for window in stored.windows(file):
        failed = details.read_errors(connection, file.file_id, window)
        rows = [
            (line, reasons.heading(cause["field"]), words_of(cause), cause["value"])
            for line, causes in zip(
                failed["line"], reasons.plain(of_records(failed["errors"], quoting)), strict=True
            )
            for cause in causes
        ]
        write_as_text(stream, pl.DataFrame(rows, _PLAIN_COLUMNS, orient="row"))


def _log_rows(rows: pl.DataFrame, quoting: Quoting) -> pl.DataFrame:
    message = pl.concat_str("message", "detail", separator=": ", ignore_nulls=True)
    return shown(rows, quoting).with_columns(message=message).select(_LOG_COLUMNS)


def write_as_text(stream: IO[bytes], rows: pl.DataFrame) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    names = rows.select(pl.col(pl.String)).columns
    texts = [pl.col(name).cast(pl.String) for name in names]
    safe = [
        pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).then("'" + text).otherwise(text)
        for text in texts
    ]
    named = (text.alias(name) for text, name in zip(safe, names, strict=True))
    stream.write(rows.with_columns(named).write_csv(include_header=False).encode())
