"""Whether a file that has stopped growing may still be only a part."""

import codecs

from ftran.config.request_type import RequestType
from ftran.config.settings import Settings
from ftran.intake.unpack import is_packed
from ftran.locations.folder import Entry, Folder

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def may_be_cut_short(folder: Folder, entry: Entry, request_type: RequestType, settings: Settings) -> bool:
    """True for a text file that stops within a line, if no later check would notice a missing part."""
    layout = request_type.file
    checked_later = request_type.footer or settings.validate_checksum or settings.encryption
    if checked_later or layout.format in ("xml", "xlsx") or layout.records_path or not entry.size:
        return False
    start = folder.read(entry.name, 256)
    if is_packed(start):
        return False
    bom = next((bom for bom in _BOMS if start.startswith(bom)), b"")
    codec = _BOMS.get(bom, layout.encoding)
    if layout.format == "json" and start[len(bom) :].decode(codec, "replace").lstrip().startswith("["):
        return False
    newline = _encoded("\n", codec)
    if layout.record_length and (entry.size - len(bom)) % (layout.record_length * len(newline)) == 0:
        return False
    ebcdic = newline == "\n".encode("cp037") or newline == "\x85".encode("cp037")
    line_ends = tuple(_encoded(end, codec) for end in "\n\r\x1a" + "\x85" * ebcdic)
    return not folder.read(entry.name, 4, start=max(entry.size - 4, 0)).endswith(line_ends)


def _encoded(character: str, codec: str) -> bytes:
    """Without the byte-order mark that some codecs add."""
    return character.encode(codec).removeprefix("".encode(codec))
