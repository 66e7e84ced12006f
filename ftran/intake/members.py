"""Finds a request type's `members` in a zip. Nothing is ever written under a name that the zip gives."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.config.type_spec import Member
from ftran.errors import Code, FtranError
from ftran.formats.zips import DAMAGE, open_zip
from ftran.intake.arrival import Arrival, Write
from ftran.intake.downloads import check_size
from ftran.intake.pickup import Wanted
from ftran.intake.unpack import base_name, cannot_unpack, files_in, is_zip, require_readable
from ftran.wording import printable

_MAX_NAME_LENGTH = 255


@contextmanager
def opened(name: str, stream: BinaryIO, settings: Settings) -> Iterator[list[Arrival]]:
    """Its files. zipfile gives no more of one than the size that it states, so that is what is limited."""
    if not is_zip(stream.read(4)):
        raise cannot_unpack(name, "it is no zip", several=True)
    try:
        archive = open_zip(stream)
    except DAMAGE:
        raise cannot_unpack(name, "it is cut short or damaged", several=True) from None
    with archive:
        entries = files_in(archive)
        check_size(f"{name}, once unpacked,", sum(entry.file_size for entry in entries), settings)
        for entry in entries:
            require_readable(name, entry, several=True)
        yield [
            Arrival(printable(base_name(one)[:_MAX_NAME_LENGTH]), one.file_size, partial(_copy, archive, one))
            for one in entries
        ]


def _copy(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, write: Write) -> None:
    def blocks() -> Iterator[bytes]:
        try:
            with archive.open(entry) as inner:
                yield from iter(partial(inner.read, 2**20), b"")
        except DAMAGE:
            raise cannot_unpack("It", "it is cut short or damaged", several=True) from None

    for block in blocks():
        write(block)


def in_order(
    found: list[Arrival], zip_type: RequestType, types: dict[str, RequestType]
) -> list[tuple[Arrival, RequestType]]:
    """Each file with its request type. Raises unless the files and the members pair off."""
    fitting = [
        (member, [one for one in found if _names(member, types[member.request_type], one.name)])
        for member in zip_type.members
    ]
    for one in found:
        patterns = [member.name for member, files in fitting if one in files]
        if not patterns:
            raise _refusal(zip_type, f"has {one.name}, which is no member of {zip_type.code}")
        if len(patterns) > 1:
            raise _refusal(zip_type, f"has {one.name}, which is both {patterns[0]} and {patterns[1]}")
    for member, files in fitting:
        if len(files) > 1:
            raise _refusal(zip_type, f"has both {files[0].name} and {files[1].name} for {member.name}")
        if not files and not (member.optional and found):
            raise _refusal(zip_type, f"has no file named {member.name}")
    return [(one, types[member.request_type]) for member, files in fitting for one in files]


def _names(member: Member, request_type: RequestType, name: str) -> bool:
    """In any letter case, as the systems that make zips have it."""
    return Wanted(member.name.lower(), request_type.file.suffixes, False, "").is_named(name.lower())


def _refusal(zip_type: RequestType, what: str) -> FtranError:
    names = ", ".join(member.name + " (optional)" * member.optional for member in zip_type.members)
    return FtranError(
        Code.WRONG_MEMBERS,
        f"The zip {what}. Nothing was applied.",
        f"Ask the sender for one file of each: {names}. Or change `members` in {zip_type.file_name}.",
    )
