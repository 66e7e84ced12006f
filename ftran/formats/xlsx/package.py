"""The zip that a workbook is, its XML parts within limits, and the mark that ftran leaves in it."""

import os
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO
from urllib.parse import unquote
from xml.parsers import expat

from ftran.errors import Code, FaultKind, FtranError
from ftran.formats.pieces import BLOCK_BYTES, MAX_NESTING, MAX_RECORD_BYTES, MAX_VALUES, unreadable
from ftran.formats.zips import DAMAGE, open_zip

MAX_SETTINGS_BYTES = 64 * 2**20
"""For the parts that hold no cells: the list of sheets, the styles."""

SAVE_AGAIN = "Ask the sender to open it in Excel and save it as an Excel Workbook (.xlsx)."

Attributes = dict[str, str]

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"

GUIDE_SHEET = "How to fill in"
DUPLICATES_SHEET = "Duplicates"

_TYPE_PROPERTY = "ftran request type"
_SOURCE_PROPERTY = "ftran errors of"


def damaged(why: str) -> FtranError:
    return unreadable(f"The workbook is damaged: {why}.", SAVE_AGAIN).about(FaultKind.NOT_A_WORKBOOK)


def too_large(message: str) -> FtranError:
    return FtranError(Code.TOO_LARGE, message, "Ask the sender to split the workbook, or to send CSV.")


def _local(name: str) -> str:
    """A name without its prefix. Strict OOXML has other namespaces, but the same names."""
    return name[name.find(":") + 1 :]


class Package:
    def __init__(self, stream: BinaryIO, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._unpacked_bytes = 0
        mark = stream.read(len(_OLE_SIGNATURE))
        if mark == _OLE_SIGNATURE:
            raise unreadable(
                "The file is a workbook with a password, or an old .xls workbook under another name.",
                "Ask the sender to save it as an Excel Workbook (.xlsx), with no password.",
            ).about(FaultKind.PASSWORD)
        if not mark.startswith(b"PK"):
            raise unreadable(
                "The file is not an xlsx workbook. It may be CSV or HTML under another name.",
                f"{SAVE_AGAIN} Or set the request type's format to what the file is.",
            ).about(FaultKind.NOT_A_WORKBOOK)
        try:
            self._zip = open_zip(stream)
        except DAMAGE:
            raise damaged("it is cut short, or its zip cannot be read") from None
        entries = [entry for entry in self._zip.infolist() if not entry.filename.endswith("/")]
        self._parts = {entry.filename.replace("\\", "/").lstrip("/").lower(): entry for entry in entries}
        if len(self._parts) < len(entries):
            raise damaged("two of its parts have the same name")

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._parts

    def blocks(self, part: str, max_bytes: int | None = None) -> Iterator[bytes]:
        """A part, unpacked. zipfile stops at the size that the zip states, and checks the CRC there."""
        entry = self._parts.get(part.lower())
        if entry is None or entry.header_offset < 0:
            raise damaged("one of its parts is missing")
        if entry.flag_bits & 1:
            raise unreadable("The file is a zip with a password.", "Ask for the workbook with no password.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged("it is packed in a way that Excel does not use")
        self._unpacked_bytes += entry.file_size
        if self._unpacked_bytes > self._max_bytes:
            raise too_large(f"The workbook unpacks to more than the limit of {self._max_bytes:,} bytes.")
        if max_bytes and entry.file_size > max_bytes:
            raise too_large(
                f"The workbook's strings or styles unpack to more than the limit of {max_bytes:,} bytes."
            )
        try:
            with self._zip.open(entry) as unpacked:
                while block := unpacked.read(BLOCK_BYTES):
                    yield block
        except DAMAGE:
            raise damaged("one of its parts cannot be unpacked") from None

    def elements(self, part: str, *wanted: str) -> dict[str, list[Attributes]]:
        """The attributes of a part's elements, for each "parent/name" that is wanted."""
        found: dict[str, list[Attributes]] = {path: [] for path in wanted}
        count = 0

        def start(parent: str, name: str, attributes: Attributes) -> None:
            nonlocal count
            if (kept := found.get(f"{parent}/{name}")) is not None:
                if (count := count + 1 + len(attributes)) > MAX_VALUES:
                    raise too_large(f"The workbook's styles or links have over {MAX_VALUES:,} values.")
                kept.append({_local(key): value for key, value in attributes.items()})

        parser = Parser(start)
        for block in self.blocks(part, MAX_SETTINGS_BYTES):
            parser.feed(block)
        parser.feed(b"", last=True)
        return found

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        """By id, the kind and the name of each part that a part links to. "" is the package itself."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing not in self:
            return {}
        links = {}
        for link in self.elements(listing, "Relationships/Relationship")["Relationships/Relationship"]:
            target = posixpath.join("/", folder, link.get("Target", "").replace("\\", "/"))
            target = posixpath.normpath(target).lstrip("/")
            kind = posixpath.basename(link.get("Type", ""))
            links[link.get("Id", "")] = kind, target if target in self else unquote(target)
        return links


class Parser:
    """Calls `start(parent, name, attributes)`, `end(name)` and `text(parent, text)` as XML is fed to it."""

    def __init__(
        self,
        start: Callable[[str, str, Attributes], None],
        end: Callable[[str], None] = lambda name: None,
        text: Callable[[str, str], None] = lambda parent, text: None,
    ) -> None:
        path = [""]

        def on_start(name: str, attributes: Attributes) -> None:
            name = _local(name)
            start(path[-1], name, attributes)
            path.append(name)
            if len(path) > MAX_NESTING:
                raise damaged(f"its XML is nested over {MAX_NESTING} deep")

        def on_doctype(*_: object) -> None:
            raise damaged("its XML has a DOCTYPE, which a workbook may not")

        self._fed = 0
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = on_start
        self._expat.EndElementHandler = lambda name: end(path.pop())
        self._expat.CharacterDataHandler = lambda data: text(path[-1], data)
        self._expat.StartDoctypeDeclHandler = on_doctype

    def feed(self, block: bytes, *, last: bool = False) -> None:
        try:
            self._expat.Parse(block, last)
        except (expat.ExpatError, LookupError, ValueError):  # The last two are for a declared encoding.
            raise damaged("its XML is not well formed") from None
        self._fed += len(block)
        if self._fed - self._expat.CurrentByteIndex > MAX_RECORD_BYTES:
            raise damaged(f"its XML has a tag of over {MAX_RECORD_BYTES:,} bytes")


@dataclass(frozen=True)
class Mark:
    """What a workbook of ftran's says about itself, in custom document properties, which a save keeps."""

    request_type: str | None = None
    file_id: int | None = None
    """The file whose failed rows it holds."""
    sha256: str | None = None
    """Of that file: another database may have another file under the same id."""
    written_after: int = 0
    """The latest correction of that file at the time."""
    applied: int | None = None
    """If it holds the waiting rows of a stopped file too: how many that file had applied."""

    @classmethod
    def read(cls, stream: BinaryIO) -> "Mark":
        if not stream.seek(0, os.SEEK_END):
            return cls()
        stream.seek(0)
        found = _properties(Package(stream, 2 * MAX_SETTINGS_BYTES))
        stream.seek(0)
        return cls.of(found.get(_TYPE_PROPERTY), found.get(_SOURCE_PROPERTY, ""))

    @classmethod
    def of(cls, request_type: str | None, origin: str) -> "Mark":
        source = re.fullmatch(r"([0-9]{1,18}) (\w+)(?: ([0-9]{1,18}))?(?: ([0-9]{1,18}))?", origin)
        if not source:
            return cls(request_type)
        applied = int(source[4]) if source[4] else None
        return cls(request_type, int(source[1]), source[2], int(source[3] or 0), applied)

    @property
    def origin(self) -> str:
        parts = (self.file_id, self.sha256, self.written_after, self.applied)
        return " ".join(str(part) for part in parts if part is not None)

    def put(self, workbook: Any) -> None:
        workbook.set_custom_property(_TYPE_PROPERTY, self.request_type, "text")
        if self.file_id:
            workbook.set_custom_property(_SOURCE_PROPERTY, self.origin, "text")


def _properties(package: Package) -> dict[str, str]:
    links = package.links("").values()
    part = next((part for kind, part in links if kind in ("custom-properties", "customProperties")), "")
    if part not in package:
        return {}
    found: dict[str, list[str]] = {}
    texts: list[str] = []

    def start(parent: str, name: str, attributes: Attributes) -> None:
        nonlocal texts
        if name == "property":
            texts = []
            if attributes.get("name") in (_TYPE_PROPERTY, _SOURCE_PROPERTY):
                found[attributes["name"]] = texts

    parser = Parser(start, text=lambda parent, text: texts.append(text))
    for block in package.blocks(part, MAX_SETTINGS_BYTES):
        parser.feed(block)
    parser.feed(b"", last=True)
    return {name: "".join(parts).strip() for name, parts in found.items()}
