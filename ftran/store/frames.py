"""Moves frames into PostgreSQL and out of it."""

import io
from collections.abc import Mapping
from typing import Any

import polars as pl

from ftran.store.database import Connection

# Text hardly ever holds these two, so hardly anything needs quotes.
_DELIMITER, _QUOTE = "\x1f", "\x1e"


def quote_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def quote_text(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def copy_into(connection: Connection, table: str, frame: pl.DataFrame) -> None:
    """COPY the frame into the columns of the same names. `table` is SQL."""
    if frame.is_empty():
        return
    rows = io.BytesIO()
    # In a single column, a bare \. would end the data.
    style: Any = "non_numeric" if frame.width == 1 else "necessary"
    frame.write_csv(rows, include_header=False, separator=_DELIMITER, quote_char=_QUOTE, quote_style=style)
    columns = ", ".join(map(quote_name, frame.columns))
    statement = (
        f"COPY {table} ({columns}) FROM STDIN (FORMAT csv, DELIMITER '{_DELIMITER}', QUOTE '{_QUOTE}')"
    )
    with connection.cursor().copy(statement) as copy:
        copy.write(rows.getbuffer())


def fetch(
    connection: Connection, query: str, parameters: Mapping[str, Any] | None, schema: Mapping[str, Any]
) -> pl.DataFrame:
    rows = connection.execute(query, parameters, prepare=False).fetchall()
    return pl.DataFrame(rows, schema=dict(schema), orient="row")


def pack(frame: pl.DataFrame) -> memoryview:
    """A frame as one compressed block, in Arrow's format."""
    block = io.BytesIO()
    frame.rechunk().write_ipc_stream(block, compression="lz4", compat_level=pl.CompatLevel.oldest())
    return block.getbuffer()


def unpack(block: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(block)
