"""The records of a file that were given up, as a file of the same type."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.template_columns import has_template
from ftran.errors import Code, FtranError
from ftran.formats.reading import AFTER, Block
from ftran.formats.rewriting import write_subset
from ftran.records.columns import RECORD_NO, RECORD_SCHEMA
from ftran.records.layout import Layout
from ftran.records.request import cells_of
from ftran.reports import stored
from ftran.reports.saving import saving
from ftran.secrecy.causes import EVERYTHING, Quoting
from ftran.store import details, files, units
from ftran.store.database import Connection
from ftran.store.files import File


def given_up(request_type: RequestType) -> tuple[str, ...]:
    """The statuses of rejects. A record that still waits is none: it would be applied from both files.

    Nor is one that an endpoint may have taken without an answer: in a new file it would get a new key.
    """
    return ("ERROR", "IGNORE") if posts(request_type) else (*details.FAILED, "IGNORE")


def posts(request_type: RequestType) -> bool:
    return any(service.kind == "http" for service in request_type.services)


def save(path: Path, connection: Connection, file: File) -> None:
    """In the format that the name will be read as, where the request type takes several."""
    request_type = files.request_type(connection, file)
    own = request_type.file
    named = RequestType.build(request_type.source).file.format_of(path.name)
    as_workbook = named == "xlsx" and has_template(request_type) and path.suffix.lower() == ".xlsx"
    if named != own.format and not as_workbook:
        raise FtranError(
            Code.INVALID_PATH,
            f"{path.name} would be read as {named}, but the rejects of {file} are {own.format}.",
            f"Give a name that ends in {Path(file.plain_name).suffix or own.suffix}.",
        )
    with saving(path) as stream:
        write(stream, connection, file, EVERYTHING, as_workbook=as_workbook)


def write(
    stream: BinaryIO, connection: Connection, file: File, quoting: Quoting, *, as_workbook: bool = False
) -> None:
    """A workbook's rejects are its error workbook, if its type has a template. Other files' may be too."""
    layout = Layout.stored(file.layout)
    request_type = files.request_type(connection, file)
    if as_workbook or (request_type.file.format == "xlsx" and has_template(request_type)):
        from ftran.reports import error_workbook  # Other formats need not wait for XlsxWriter to load.

        return error_workbook.write(stream, connection, file, given_up(request_type), quoting)
    blocks = partial(_blocks, connection, file, layout, given_up(request_type))
    write_subset(stream, blocks, request_type, layout, file.constants)


def _blocks(connection: Connection, file: File, layout: Layout, statuses: tuple[str, ...]) -> Iterator[Block]:
    schema = RECORD_SCHEMA | dict.fromkeys(cells_of(layout), pl.String)
    none = pl.DataFrame(schema=schema)
    uncorrected = (
        rows.filter(pl.col("corrected_by").is_null()) for rows in stored.in_rows(connection, file, statuses)
    )
    rejected = (rows.select(list(schema)) for rows in uncorrected if rows.height)
    records, no_lines = next(rejected, None), pl.DataFrame(schema={AFTER: pl.Int64})
    for lines in units.lines(connection, file.file_id):
        no_lines = lines.clear()
        # Up to the record that the last of these lines follows.
        while records is not None and records[RECORD_NO][0] <= lines[AFTER][-1]:
            ready = records.filter(pl.col(RECORD_NO) <= lines[AFTER][-1])
            before = lines[AFTER].search_sorted(ready[RECORD_NO][-1], "left")
            yield Block(ready, lines[:before])
            lines = lines[before:]
            records = records[ready.height :] if ready.height < records.height else next(rejected, None)
        yield Block(none, lines)
    while records is not None:
        yield Block(records, no_lines)
        records = next(rejected, None)
