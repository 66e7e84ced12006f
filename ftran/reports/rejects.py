"""The records of a file that are outstanding, as a file of the same type."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
import polars as pl

from ftran.config.home import Home
from ftran.config.request_type import RequestType, has_template
from ftran.errors import Code, FtranError
from ftran.formats.reading import AFTER, Block
from ftran.formats.rewriting import write_subset
from ftran.intake.names import split_name
from ftran.records.columns import RECORD_NO, RECORD_SCHEMA, Layout
from ftran.records.request import cells_of
from ftran.reports import stored
from ftran.secrecy.causes import EVERYTHING, Quoting
from ftran.secrecy.columns import Secrecy
from ftran.store import details, files, units
from ftran.store.database import Connection
from ftran.store.files import File

# A browser may add " (1)" to the name, and a sender's tool its own suffixes.
_ORIGIN = re.compile(
    r"\.errors-([0-9]{1,18})(?:-after-([0-9]{1,18}))?(?:-at-([0-9]{1,18}))?(?![0-9]).*", re.IGNORECASE
)
_MAX_STEM_BYTES = 180


def given_up(request_type: RequestType) -> tuple[str, ...]:
    """The statuses of rejects. A record that still waits is none: it would be applied from both files.

    Nor is one that an endpoint may have taken without an answer: in a new file it would get a new key.
    """
    return ("ERROR", "IGNORE") if request_type.posts else (*details.FAILED, "IGNORE")


def not_applied(request_type: RequestType) -> tuple[str, ...]:
    """For the uploader of a stopped file. Such rejects say how far it had come, since it may yet go on."""
    return given_up(request_type) + (() if request_type.posts else ("PENDING", "RETRY"))


def name_for(
    connection: Connection, file: File, *, as_workbook: bool = False, with_waiting: bool = False
) -> str:
    """Under this name, rejects correct their file however they come."""
    after = f"-after-{latest}" if (latest := _written_after(connection, file)) else ""
    suffix = ".xlsx" if as_workbook else split_name(file.plain_name).extension
    return f"{stem_of(file)}.errors-{file.file_id}{after}{f'-at-{file.processed}' * with_waiting}{suffix}"


def _written_after(connection: Connection, file: File) -> int:
    """The latest correction that has replaced records, which the rejects no longer hold. Else 0."""
    later = (one.file_id for one in files.relatives(connection, file) if one.screened_at)
    return max((file_id for file_id in later if file_id > file.file_id), default=0)


def stem_of(file: File) -> str:
    stem = _ORIGIN.sub("", split_name(file.plain_name).stem)
    return stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")


def origin_in(name: str) -> tuple[str, int | None, int, int | None]:
    """The stem and id of the file that a name points to, `written_after`, and how far a stopped one was."""
    if not (found := _ORIGIN.search(name)):
        return name, None, 0, None
    return name[: found.start()], int(found[1]), int(found[2] or 0), int(found[3]) if found[3] else None


def save(path: Path, connection: Connection, file: File) -> None:
    """In the format that the name will be read as, where the request type takes several."""
    request_type = files.request_type(connection, file)
    own = request_type.file
    named = RequestType.stored(request_type.source).file.format_of(path.name)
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
    stream: BinaryIO,
    connection: Connection,
    file: File,
    quoting: Quoting,
    *,
    as_workbook: bool = False,
    with_waiting: bool = False,
) -> None:
    """A workbook's rejects are its error workbook, if its type has a template. Other files' may be too."""
    from ftran.formats.xlsx.package import Mark

    layout = Layout.stored(file.layout)
    request_type = files.request_type(connection, file)
    statuses = not_applied(request_type) if with_waiting else given_up(request_type)
    applied = file.processed if with_waiting else None
    mark = Mark(request_type.code, file.file_id, file.sha256, _written_after(connection, file), applied)
    if as_workbook or (request_type.file.format == "xlsx" and has_template(request_type)):
        from ftran.reports import workbooks  # Other formats need not wait for XlsxWriter to load.

        return workbooks.write_error_workbook(stream, connection, file, statuses, quoting, mark)
    blocks = partial(_blocks, connection, file, statuses)
    if request_type.file.format == "xlsx":
        layout = msgspec.structs.replace(layout, dialect=layout.dialect | {"errors of": mark.origin})
    write_subset(stream, blocks, request_type, layout, file.constants)


def _blocks(connection: Connection, file: File, statuses: tuple[str, ...]) -> Iterator[Block]:
    frames = stored.everywhere(connection, file, statuses)
    return among_other_lines(connection, file, (rows.filter(details.IS_OUTSTANDING) for rows in frames))


def among_other_lines(connection: Connection, file: File, chosen: Iterable[pl.DataFrame]) -> Iterator[Block]:
    """Some of a file's records, in order, with all of its lines that are no record."""
    schema = RECORD_SCHEMA | dict.fromkeys(cells_of(Layout.stored(file.layout)), pl.String)
    none = pl.DataFrame(schema=schema)
    rejected = (rows.select(list(schema)) for rows in chosen if rows.height)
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


def is_shared(path: Path, home: Home) -> bool:
    """Whether it lies where others fetch or drop files."""
    written = [location.url for name, location in home.locations.items() if name != "INSTALL_DIR"]
    folders = [*(feed.path for feed in home.feeds.values()), *(one.path for one in home.exports.values())]
    written += [folder.replace("@INSTALL_DIR", ".") for folder in folders]
    return any(path.parent.resolve().is_relative_to((home.path / one).resolve()) for one in written)


def require_unshared(path: Path, connection: Connection, home: Home, file: File) -> None:
    """Raises if a file's secret values would be written, as plain text, where others fetch or drop files."""
    if not (file.encrypted or Secrecy(connection, home).fields(file.request_type)):
        return
    folder = path.parent.resolve()
    if is_shared(path, home):
        why = "came encrypted" if file.encrypted else "has sensitive fields"
        raise FtranError(
            Code.INVALID_PATH,
            f"{file} {why}, and {folder} is a shared folder. Nothing was written.",
            "Give a path outside the home's locations, in a folder that only you can read.",
        )


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """Only its owner can read it, and no one sees a part of it."""
    if not path.parent.is_dir():
        raise FtranError(
            Code.INVALID_PATH, f"There is no folder {path.parent}.", "Give a path on this machine."
        )
    if path.exists() and (not path.is_file() or path.stat().st_size):
        raise FtranError(
            Code.INVALID_PATH, f"{path} exists.", "It may hold your fixes, so choose another name."
        )
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
