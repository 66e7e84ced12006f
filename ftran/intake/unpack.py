"""Unpacks gzip and single-file zip."""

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


def is_packed(start: bytes) -> bool:
    return start.startswith((_GZIP, *_ZIP))


def unpack(
    name: str, file: BinaryIO, request_type: RequestType, settings: Settings, home: Home
) -> BinaryIO | None:
    """The file inside, for the caller to close; None if this one is not packed."""
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    named_packed = split_name(name, request_type.file.suffix).pack
    if len(start) < 4 and named_packed:
        raise _unreadable(name, "it is empty or cut short")
    if not is_packed(start):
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
        raise _unreadable(name, "it is cut short or damaged") from None


def _only_member(name: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # A Mac adds files of its own to every archive.
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith(("/", ".DS_Store")) and not member.filename.startswith("__MACOSX/")
    ]
    if len(members) != 1:
        raise _unreadable(name, f"it holds {len(members)} files")
    if members[0].flag_bits & _ENCRYPTED_FLAG:
        raise _unreadable(name, "it has a password")
    # zipfile sets no bound on the memory that the other methods take.
    if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _unreadable(name, "its compression method is not Deflate")
    return members[0]


def _copy(content: IO[bytes], scratch: Scratch) -> BinaryIO:
    with scratch:
        while block := content.read(2**20):
            scratch.write(block)
        return scratch.finish()


def _unreadable(name: str, cause: str) -> FtranError:
    return FtranError(
        Code.UNREADABLE,
        f"{name} cannot be unpacked: {cause}.",
        "Ask the sender to drop it again: plain, as gzip, or as an ordinary zip of one file.",
    )
