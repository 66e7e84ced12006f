"""A file's error log: a CSV row for each cause of each failed record."""

from contextlib import closing
from typing import IO

import polars as pl

from ftran.read_ahead import read_ahead
from ftran.reports import stored
from ftran.secrecy.causes import Quoting, shown
from ftran.store import details
from ftran.store.database import Connection
from ftran.store.files import File

COLUMNS = ("record_no", "line", "field", "code", "message", "value")

_MAX_STEM_BYTES = 200
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+][0-9.,]+$"


def name_for(file: File) -> str:
    return name_after(file.file_name, f"{file.file_id}.errors.csv")


def name_after(file_name: str, ending: str) -> str:
    """For a file about another, whose name is cut so that the whole fits a file system's limit."""
    return f"{file_name.encode()[:_MAX_STEM_BYTES].decode(errors='ignore')}.{ending}"


def write(stream: IO[bytes], connection: Connection, file: File, quoting: Quoting) -> None:
    stream.write(",".join(COLUMNS).encode() + b"\n")
    if file.status in ("ERROR", "REJECT") and not file.failed:
        _write(
            stream,
            pl.DataFrame(
                [(None, None, None, file.error_code, file.error_message, None)], COLUMNS, orient="row"
            ),
        )
    failed = (details.read_errors(connection, file.file_id, window) for window in stored.windows(file))
    with closing(read_ahead(rows for rows in failed if rows.height)) as coming:
        for rows in coming:
            _write(stream, _causes(rows, quoting))


def _causes(rows: pl.DataFrame, quoting: Quoting) -> pl.DataFrame:
    message = pl.concat_str("message", "detail", separator=": ", ignore_nulls=True)
    return shown(rows, quoting).with_columns(message=message).select(COLUMNS)


def _write(stream: IO[bytes], rows: pl.DataFrame) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    texts = [pl.col(name).cast(pl.String) for name in rows.columns[2:]]
    safe = [
        pl.when(text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).then("'" + text).otherwise(text)
        for text in texts
    ]
    named = (text.alias(name) for text, name in zip(safe, rows.columns[2:], strict=True))
    stream.write(rows.with_columns(named).write_csv(include_header=False).encode())
