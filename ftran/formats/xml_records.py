"""From an XML record's text to its cells."""

import re
from itertools import groupby

import polars as pl

from ftran.config.type_spec import Field
from ftran.formats.json_xml_frames import too_deep
from ftran.formats.json_xml_shapes import MAX_SAMPLE_VALUES, Row, Shape, shape_from
from ftran.formats.json_xml_values import Fault
from ftran.formats.xml_markup import NAME, REST_OF_TAG
from ftran.formats.xml_parsing import parse, too_deep_in
from ftran.formats.xml_paths import Element, Path
from ftran.records.columns import LINE, TEXT

NAMESPACES = "#namespaces"
"""A number for the declarations that a piece's ancestors make."""

_TAG = re.compile(rf"(</?{NAME}{REST_OF_TAG})")
_ATTRIBUTE = re.compile(r"""(\s(?P<name>[^\s=]+)\s*=\s*(?P<quote>["']))(.*?)(?P=quote)""", re.DOTALL)
_NAMED = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
# These patterns admit only what is surely well-formed, and leave the rest to lxml.
# No two of their branches start alike: that lets polars match in one pass, three times as fast.
_FROM_32 = "[12][0-9]{2,3}|3(?:[01][0-9]{1,2}|[2-9][0-9]{0,2})|[4-9][0-9]{1,3}|x[2-9A-Fa-f][0-9A-Fa-f]{1,2}"
_REFERENCE = f"&(?:a(?:mp|pos)|lt|gt|quot|#(?:{_FROM_32}));"
_NOT_PLAIN = r"<&\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}"
_CONTENT = f"(?:[^>{_NOT_PLAIN}]|{_REFERENCE})*"
_SPACE = r"[ \t\n]*"


def elements_of(pieces: list[tuple[int, str, str]], doctype: str) -> list[Element]:
    """Parse pieces that are given as line, text and namespaces."""

    def line_in_file(line: int) -> int:
        for first, text, _ in pieces:
            if line <= (length := text.count("\n") + 1):
                return first + line - 1
            line -= length
        return pieces[-1][0]

    body = "\n".join(
        f"<pieces{namespaces}>" + "\n".join(text for _, text, _ in same) + "</pieces>"
        for namespaces, same in groupby(pieces, key=lambda piece: piece[2])
    )
    root = parse(f"<all>{body}</all>", doctype, line_in_file)
    elements = [element for holder in root for element in holder]
    if too_deep_in(root) is not None:
        for (line, _, _), element in zip(pieces, elements, strict=True):
            if too_deep_in(element) is not None:
                raise too_deep(line)
    return elements


class XmlRecords:
    def __init__(self, fields: list[tuple[Field, Path]], doctype: str, namespaces: dict[int, str]) -> None:
        """`namespaces` are those of the records to be read. A path that leaves the record gives null here."""
        self._fields, self._doctype, self._namespaces = fields, doctype, namespaces

    def exact(self, records: pl.DataFrame) -> list[Row]:
        rows = records.select(LINE, TEXT, NAMESPACES).rows()
        pieces = [(line, text, self._namespaces[number]) for line, text, number in rows]
        return list(map(self._row, elements_of(pieces, self._doctype)))

    def shape_of(self, line: int, text: str) -> Shape | None:
        by_names = all(path.up or path.is_structural for _, path in self._fields)
        if not by_names or len(self._namespaces) > 1 or "[" in self._doctype or re.search("<[!?]", text):
            return None
        around, values, numbered = [""], [], []

        def fixed(written: str) -> None:
            around[-1] += pl.escape_regex(written)
            numbered.append(written)

        def value(pattern: str) -> None:
            values.append(pattern)
            around.append("")
            numbered.append(str(len(values)))

        parts = _TAG.split(text)
        for tag, content, following in zip(parts[1::2], parts[2::2], [*parts[3::2], ""], strict=False):
            at = 0
            for attribute in _ATTRIBUTE.finditer(tag):
                if not attribute["name"].startswith("xml"):
                    fixed(tag[at : attribute.start(4)])
                    value(rf"(?:[^{attribute['quote']}\t\n{_NOT_PLAIN}]|{_REFERENCE})*")
                    at = attribute.end(4)
            fixed(tag[at:])
            if following.startswith("</") and not tag.startswith("</") and not tag.endswith("/>"):
                value(_CONTENT)
            elif content.strip(" \t\n"):
                return None
            elif following:
                around[-1] += _SPACE
                # White space between elements must never pass for a value's number.
                numbered.append("0")
        self._parsed(line, text)
        if len(values) > MAX_SAMPLE_VALUES:
            return None
        row = self._row(self._parsed(line, "".join(numbered)))
        return None if "0" in row else shape_from(around, values, row)

    def cell_of(self, written: pl.Series, index: int) -> pl.Series:
        rows = written.str.contains("&", literal=True).arg_true()
        if not len(rows):
            return written
        escaped = written.gather(rows)
        numeric = escaped.str.extract_all("&#[^;]+;").explode(empty_as_null=False).unique()
        characters = {name: chr(int(name[3:-1], 16) if "x" in name else int(name[2:-1])) for name in numeric}
        return written.scatter(rows, escaped.str.replace_many(_NAMED | characters))

    def _parsed(self, line: int, text: str) -> Element:
        (namespaces,) = self._namespaces.values()
        return elements_of([(line, text, namespaces)], self._doctype)[0]

    def _row(self, record: Element) -> Row:
        row: list[str | None] = [None, None, None]
        for field, path in self._fields:
            try:
                row.append(None if path.up else path.value(record))
            except Fault as fault:
                row.append(None)
                row[1:3] = fault.added_to(row[1], field.name), row[2] or field.name
        return row
