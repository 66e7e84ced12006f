"""Whether a file that has stopped growing may still be only a part."""

import io

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.formats.text import CTRL_Z, codec_of, line_end_characters
from ftran.intake.unpack import is_packed
from ftran.locations.folder import Entry, Folder


def may_be_cut_short(folder: Folder, entry: Entry, request_type: RequestType, settings: Settings) -> bool:
    """True for a text file that stops within a line, if no later check would notice a missing part."""
    layout = request_type.for_file(entry.name).file
    checked_later = request_type.footer or settings.validate_checksum or settings.encryption
    if checked_later or layout.format in ("xml", "xlsx") or layout.records_path or not entry.size:
        return False
    start = folder.read(entry.name, 256)
    if is_packed(start):
        return False
    head = io.BytesIO(start)
    codec, _ = codec_of(head, layout.encoding)
    text_bytes = entry.size - head.tell()
    if layout.format == "json" and head.read().decode(codec, "replace").lstrip().startswith("["):
        return False
    if layout.record_length and text_bytes % (layout.record_length * len(_encoded(" ", codec))) == 0:
        return False
    line_ends = tuple(_encoded(end, codec) for end in line_end_characters(codec) + CTRL_Z)
    return not folder.read(entry.name, 4, start=max(entry.size - 4, 0)).endswith(line_ends)


def _encoded(character: str, codec: str) -> bytes:
    """Without the byte-order mark that some codecs add."""
    return character.encode(codec).removeprefix("".encode(codec))
