"""What a workbook of ftran's says about itself, in custom document properties, which a save keeps."""

import os
import re
from dataclasses import dataclass
from typing import Any, BinaryIO

from ftran.formats.xlsx_package import MAX_SETTINGS_BYTES, Attributes, Package, Parser

GUIDE_SHEET = "How to fill in"
DUPLICATES_SHEET = "Duplicates"

_TYPE = "ftran request type"
_SOURCE = "ftran errors of"


@dataclass(frozen=True)
class Mark:
    request_type: str | None = None
    file_id: int | None = None
    """The file whose failed rows it holds."""
    sha256: str | None = None
    """Of that file: another database may have another file under the same id."""
    written_after: int = 0
    """The latest correction of that file at the time."""

    @classmethod
    def read(cls, stream: BinaryIO) -> "Mark":
        if not stream.seek(0, os.SEEK_END):
            return cls()
        stream.seek(0)
        found = _properties(Package(stream, 2 * MAX_SETTINGS_BYTES))
        stream.seek(0)
        return cls.of(found.get(_TYPE), found.get(_SOURCE, ""))

    @classmethod
    def of(cls, request_type: str | None, origin: str) -> "Mark":
        source = re.fullmatch(r"([0-9]{1,18}) (\w+)(?: ([0-9]{1,18}))?", origin)
        return (
            cls(request_type, int(source[1]), source[2], int(source[3] or 0)) if source else cls(request_type)
        )

    def put(self, workbook: Any) -> None:
        workbook.set_custom_property(_TYPE, self.request_type, "text")
        if self.file_id:
            workbook.set_custom_property(
                _SOURCE, f"{self.file_id} {self.sha256} {self.written_after}", "text"
            )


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
            if attributes.get("name") in (_TYPE, _SOURCE):
                found[attributes["name"]] = texts

    parser = Parser(start, text=lambda parent, text: texts.append(text))
    for block in package.blocks(part, MAX_SETTINGS_BYTES):
        parser.feed(block)
    parser.feed(b"", last=True)
    return {name: "".join(parts).strip() for name, parts in found.items()}
