"""Moves frames into PostgreSQL and out of it."""

import io
from collections.abc import Mapping
from typing import Any

import polars as pl

from ftran.store.database import Connection

# Text hardly ever holds these two, so hardly anything needs quotes.
_DELIMITER, _QUOTE = "\x1f", "\x1e"
_SMALL_BLOCK_BYTES = 2**16
_MARK = bytes.fromhex("a7f1c3e5d9b2f4e6")  # As a number, it is far above any length in a stream's header.


def quote_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def quote_text(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def copy_into(connection: Connection, table: str, frame: pl.DataFrame) -> None:
    """COPY the frame into the columns of the same names. `table` is SQL."""
    if frame.is_empty():
        return
    buffer = io.BytesIO()
    # In a single column, a bare \. would end the data.
    style: Any = "non_numeric" if frame.width == 1 else "necessary"
    frame.write_csv(buffer, include_header=False, separator=_DELIMITER, quote_char=_QUOTE, quote_style=style)
    rows = buffer.getvalue()
    # With no quote and no backslash, the same bytes are COPY's text format, which it reads twice as fast.
    is_plain = _QUOTE.encode() not in rows and b"\\" not in rows
    options = "FORMAT text, NULL ''" if is_plain else f"FORMAT csv, QUOTE '{_QUOTE}'"
    columns = ", ".join(map(quote_name, frame.columns))
    statement = f"COPY {table} ({columns}) FROM STDIN ({options}, DELIMITER '{_DELIMITER}')"
    with connection.cursor().copy(statement) as copy:
        copy.write(memoryview(rows))


def fetch(
    connection: Connection, query: str, parameters: Mapping[str, Any] | None, schema: Mapping[str, Any]
) -> pl.DataFrame:
    rows = connection.execute(query, parameters, prepare=False).fetchall()
    return pl.DataFrame(rows, schema=dict(schema), orient="row")


def pack(frame: pl.DataFrame) -> memoryview:
    """A frame as one compressed block.

    Parquet is half the size of Arrow's own format, but takes a millisecond to set up for however few rows.
    """
    block = io.BytesIO()
    whole = frame.rechunk() if frame.height > 1 else frame  # One row would only be copied.
    if whole.estimated_size() < _SMALL_BLOCK_BYTES:
        # Arrow keeps the bytes of a text that was made null and, in its newer layout, of one filtered out.
        anew = (pl.Series(one.name, one.to_list(), one.dtype) if one.has_nulls() else one for one in whole)
        oldest = pl.CompatLevel.oldest()
        pl.DataFrame(list(anew)).write_ipc_stream(block, compression="lz4", compat_level=oldest)
    else:
        whole.write_parquet(block, compression="lz4", statistics=False)
    return block.getbuffer()


def unpack(block: bytes) -> pl.DataFrame:
    return pl.read_parquet(block, parallel="none") if block[:4] == b"PAR1" else pl.read_ipc_stream(block)


def as_bytes(numbers: pl.Series) -> bytes:
    """Unsigned integers of 32 or 64 bits, with the low byte first.

    An Arrow stream holds them just so, behind the mark, and is ten times as quick to make as a list.
    """
    width = 4 if numbers.dtype == pl.UInt32 else 8
    mark = pl.Series([int.from_bytes(_MARK[:width], "little")], dtype=numbers.dtype)
    stream = io.BytesIO()
    pl.concat([mark, numbers], rechunk=True).to_frame().write_ipc_stream(stream, compression="uncompressed")
    start = (data := stream.getvalue()).index(_MARK[:width]) + width
    return data[start : start + width * numbers.len()]


def from_bytes(data: bytes, kind: type[pl.DataType]) -> pl.Series:
    count = len(data) // (4 if kind is pl.UInt32 else 8)
    return pl.Series([data]).bin.reinterpret(dtype=pl.Array(kind, count), endianness="little").explode()
