"""Whether a file that has stopped growing may still be only a part. It looks at private copies alone."""

import os
from typing import BinaryIO

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.formats.text import CTRL_Z, codec_of, line_end_characters
from ftran.intake.downloads import Downloads, State
from ftran.intake.unpack import is_packed
from ftran.locations.folder import Entry


def type_proves_end(request_type: RequestType, settings: Settings) -> bool:
    """Whether any file that was cut would be refused."""
    layout = request_type.file
    is_checked = request_type.footer or settings.validate_checksum or settings.encryption
    return bool(is_checked or layout.format in ("xml", "xlsx") or layout.records_path)


def content_proves_end(file: BinaryIO, request_type: RequestType) -> bool:
    """It is packed, or a JSON array."""
    file.seek(0)
    if is_packed(file.read(4)):
        return True
    codec, _ = codec_of(file, request_type.file.encoding)
    return request_type.file.format == "json" and file.read(256).decode(codec, "replace").lstrip()[:1] == "["


def may_be_cut_short(
    downloads: Downloads, entry: Entry, request_type: RequestType, settings: Settings
) -> bool:
    """True for a text file that stops within a line, if no later check would notice a missing part.

    It fetches the file, so ask only once that has settled.
    """
    request_type = request_type.for_file(entry.name)
    if type_proves_end(request_type, settings):
        return False
    download = downloads.fetch(entry, settings)
    if download.state == State.CONSUMED:
        return False  # No more of it can come.
    with download.open() as file:
        size = file.seek(0, os.SEEK_END)
        return not content_proves_end(file, request_type) and is_within_line(file, size, request_type)


def is_within_line(file: BinaryIO, position: int, request_type: RequestType) -> bool:
    """Whether no line begins or ends at that byte."""
    layout = request_type.file
    codec, _ = codec_of(file, layout.encoding)
    text_bytes = position - file.tell()
    if not position or (
        layout.record_length and text_bytes % (layout.record_length * len(_encoded(" ", codec))) == 0
    ):
        return False
    line_ends = tuple(_encoded(end, codec) for end in line_end_characters(codec) + CTRL_Z)
    file.seek(max(position - 4, 0))
    return not (file.read(min(position, 4)).endswith(line_ends) or file.read(4).startswith(line_ends))


def _encoded(character: str, codec: str) -> bytes:
    """Without the byte-order mark that some codecs add."""
    return character.encode(codec).removeprefix("".encode(codec))
