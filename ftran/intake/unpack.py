"""Unpacks gzip and a zip of one file, and says what in a zip counts as a file."""

import gzip
import zipfile
from typing import IO, BinaryIO

from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.errors import Code, FtranError
from ftran.formats.zips import DAMAGE, open_zip
from ftran.intake.downloads import Scratch, check_size
from ftran.intake.names import split_name

_GZIP = b"\x1f\x8b\x08"  # With its method: the first two bytes alone are also the binary number 8075.
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_ENCRYPTED_FLAG = 1
_SYSTEM_FILES = (".ds_store", "thumbs.db", "desktop.ini")


def is_packed(start: bytes) -> bool:
    return start.startswith((_GZIP, *_ZIP))


def is_zip(start: bytes) -> bool:
    return start.startswith(_ZIP)


def unpack(
    name: str, file: BinaryIO, request_type: RequestType, settings: Settings, home: Home
) -> BinaryIO | None:
    """The file inside, for the caller to close; None if this one is not packed, or has `members`."""
    if request_type.members:
        return None
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    named_packed = split_name(name, request_type.file.suffix).pack
    if len(start) < 4 and named_packed:
        raise cannot_unpack(name, "it is empty or cut short")
    # What a reader takes may itself be a zip, as an .ods is.
    if not is_packed(start) or (request_type.file.reader and not named_packed):
        return None
    subject = f"{name}, once unpacked,"
    try:
        if start.startswith(_GZIP):
            with gzip.GzipFile(fileobj=file, mode="rb") as content:
                return _copy(content, Scratch(subject, settings, home))  # type: ignore[arg-type]
        with open_zip(file) as archive:
            if "[Content_Types].xml" in archive.namelist():
                if request_type.file.format == "xlsx":
                    return None
                raise FtranError(
                    Code.UNREADABLE,
                    f"{name} is a workbook or another Office file, not {request_type.file.format}.",
                    'Ask the sender to export it, or read it with format = "xlsx".',
                )
            member = _only_member(name, archive)
            check_size(subject, member.file_size, settings)
            with archive.open(member) as inner:
                return _copy(inner, Scratch(subject, settings, home))
    except DAMAGE:
        raise cannot_unpack(name, "it is cut short or damaged") from None


def _only_member(name: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    entries = files_in(archive)
    if len(entries) != 1:
        error = cannot_unpack(name, f"it holds {len(entries)} files")
        error.hint += " A zip of several needs a request type with `members`." * bool(entries)
        raise error
    require_readable(name, entries[0])
    return entries[0]


def files_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Without folders, and the files that macOS and Windows add by themselves."""
    return [
        entry
        for entry in archive.infolist()
        if (name := base_name(entry).lower())
        and not (name in _SYSTEM_FILES or name.startswith("._") or entry.filename.startswith("__MACOSX/"))
    ]


def base_name(entry: zipfile.ZipInfo) -> str:
    """Some Windows tools write backslashes."""
    return entry.filename.replace("\\", "/").rpartition("/")[2]


def require_readable(name: str, entry: zipfile.ZipInfo, *, several: bool = False) -> None:
    if entry.flag_bits & _ENCRYPTED_FLAG:
        raise cannot_unpack(name, "it has a password", several=several)
    # zipfile sets no bound on the memory that the other methods take.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise cannot_unpack(name, "its compression method is not Deflate", several=several)


def _copy(content: IO[bytes], scratch: Scratch) -> BinaryIO:
    with scratch:
        while block := content.read(2**20):
            scratch.write(block)
        return scratch.finish()


def cannot_unpack(name: str, cause: str, *, several: bool = False) -> FtranError:
    how = " as an ordinary zip" if several else ": plain, as gzip, or as an ordinary zip of one file"
    return FtranError(
        Code.UNREADABLE, f"{name} cannot be unpacked: {cause}.", f"Ask the sender to drop it again{how}."
    )
