"""Headers, footers and addenda in XML: reading their values, and stating others."""

import re

from lxml import etree

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Locator
from ftran.errors import Code, FtranError
from ftran.formats.controls import padded_like
from ftran.formats.json_xml_values import Fault
from ftran.formats.pieces import unreadable
from ftran.formats.xml_markup import NAME, PREFIX, is_open
from ftran.formats.xml_paths import Element, Path
from ftran.formats.xml_records import elements_of


class XmlTagged:
    def __init__(self, request_type: RequestType, doctype: str) -> None:
        self._doctype = doctype
        self._paths = {line.tag: list(map(Path, line.locators)) for line in request_type.tagged}
        self.paths = [path for paths in self._paths.values() for path in paths]
        self._may_come_late: dict[str, list[Path]] = {}

    def values(self, line: int, tag: str, text: str, namespaces: str) -> dict[Locator, str | None]:
        element = elements_of([(line, _closed(text), namespaces)], self._doctype)[0]
        found: dict[Locator, str | None] = {}
        for path in self._paths[tag]:
            try:
                found[path.locator] = path.value(element)
            except Fault as fault:
                raise unreadable(
                    f"{path.locator} of {tag} (line {line} of the file) {fault}.",
                    "Make the path more exact, or ask the sender to check the export.",
                ) from None
        absent = [path for path in self._paths[tag] if path.names and not path.nodes(element)]
        self._may_come_late[tag] = [path for path in absent if path.locator[0] != "@" and is_open(text)]
        return found

    def refuse_late_values(self, line: int, filler: str) -> None:
        """A header that holds the records is read up to the first of them. A value after that is no null."""
        for tag, paths in self._may_come_late.items():
            for path in paths:
                if re.search(rf"<{PREFIX}(?:{'|'.join(map(re.escape, path.names))})[\s/>]", filler):
                    raise unreadable(
                        f"{path.locator} of {tag} comes after a record, near line {line} of the file.",
                        "Name that element as a footer, or give a field a `source` that starts with ../.",
                    )


def restated(text: str, values: list[tuple[Path, str]], doctype: str) -> str:
    # The piece's prefixes may be declared above it. They are only written back, so any namespace will do.
    prefixes = set(re.findall(r"[<\s]([^\W\d][\w.\-]*):[^\W\d]", text)) - {"xml", "xmlns"}
    whole = _closed(text)
    element = elements_of(
        [(1, whole, "".join(f' xmlns:{name}="urn:p{number}"' for number, name in enumerate(prefixes)))],
        doctype,
    )[0]
    for path, value in values:
        _set(path, element, value)
    element.text = element.text or ""
    holder = etree.tostring(element.getroottree().getroot()[0], encoding="unicode")
    written = holder[holder.index(">") + 1 : holder.rindex("<")]
    return written if whole == text else written[: written.rindex("<")]


def _set(path: Path, element: Element, value: str) -> None:
    nodes = path.nodes(element, as_nodes=True)
    if not isinstance(nodes, list):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{path.locator} computes its value, so no other count or total can be written there.",
            "Point it at an element or an attribute.",
        )
    for node in nodes:
        if not isinstance(node, str):
            node.text = padded_like(node.text or "", value)
        elif node.is_attribute:  # type: ignore[attr-defined]
            node.getparent().set(node.attrname, padded_like(node, value))  # type: ignore[attr-defined]
        else:
            setattr(node.getparent(), "tail" if node.is_tail else "text", value)  # type: ignore[attr-defined]


def _closed(text: str) -> str:
    return f"{text}</{re.findall(NAME, text[:1000])[0]}>" if is_open(text) else text
