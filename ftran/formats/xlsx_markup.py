"""Gives a sheet's rows, or the shared strings, as plain markup, which regular expressions read exactly.

Spreadsheets write plain markup nearly always, so a block that matches its grammar passes as it is.
Any other (rich text, comments, CDATA, indenting, UTF-16) is parsed as XML and written again as plain.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import permutations

import polars as pl

from ftran.formats.pieces import MAX_RECORD_BYTES
from ftran.formats.xlsx_package import MAX_SETTINGS_BYTES, Attributes, Parser, damaged, too_large

SHEET_ROWS = 2**20
SHEET_COLUMNS = 2**14

_REFERENCE = r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9A-Fa-f]{1,6});"
_TEXT = rf"(?:[^<&\x00-\x08\x0b\x0c\x0e-\x1f]|{_REFERENCE})*"
_ATTRIBUTES = r'(?: [A-Za-z0-9:]+="[^"<>&]*")*'
_GAP = r"[ \t\r\n]*"
_CELL_ATTRIBUTES = {"r": "[A-Z]{1,3}[0-9]{1,7}", "s": "[0-9]{1,9}", "t": "[A-Za-z]+"}
_EACH_ONCE = [f'(?: {name}="{value}")?' for name, value in _CELL_ATTRIBUTES.items()]
_ROW_NUMBER = "[0-9]{1,7}"


def _element(name: str, content: str, attributes: str = "") -> str:
    return f"<{name}{attributes}(?: ?/>|>{content}</{name}>)"


_T = _element("t", _TEXT, '(?: xml:space="preserve")?')
_CELL = _element(
    "c",
    f"(?:{_element('f', _TEXT, _ATTRIBUTES)})?(?:{_element('v', _TEXT)}|<is>{_T}</is>)?",
    f"(?:{'|'.join(map(''.join, permutations(_EACH_ONCE)))})",
)
_ROW = _element(
    "row", f"(?:{_GAP}{_CELL})*{_GAP}", f'(?: r="{_ROW_NUMBER}"| [A-Za-z0-9:]{{2,}}="[^"<>&]*"| s="[0-9]+")*'
)
_NAMED = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'"}
_EXCEL_ESCAPE = re.compile(
    r"_x([Dd][89ABab][0-9A-Fa-f]{2})__x([Dd][C-Fc-f][0-9A-Fa-f]{2})_|_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_"
)


@dataclass(frozen=True)
class Listing:
    """A run of like elements inside one."""

    container: str
    item: str
    plain_item: str


ROWS = Listing("sheetData", "row", _ROW)
STRINGS = Listing("sst", "si", f"<si>{_T}</si>")


def plain_blocks(blocks: Iterator[bytes], listing: Listing) -> Iterator[str]:
    """Runs of whole items, in plain markup."""
    rewriter = _Rewriter(listing)
    rest = next(blocks, b"")
    head = re.match(
        rb"(?:\xef\xbb\xbf)?(?:<\?xml version=.1\.0.(?: encoding=.(?i:utf-8).)?(?: standalone=.\w+.)? ?\?>)?"
        rb"[^<\0]*+(?:<[^<!?\0]++)*?<(\w+:|)%b(?: [^<>]*)?(?<!/)>" % listing.container.encode(),
        rest,
    )
    prefix = head[1] if head else b""
    item_end = b"</%b%b>" % (prefix, listing.item.encode())
    if head:
        rewriter.feed(head[0])
        rest = rest[head.end() :] or next(blocks, b"")
    # The parser may be spared a block only while it is sure to stand between two items.
    cuts_are_sure = between_items = head is not None
    while rest:
        found = rest.rfind(item_end)
        cut = found + len(item_end) if found >= 0 else len(rest)
        block, rest = rest[:cut], rest[cut:] + next(blocks, b"")
        if between_items and rewriter.inside and (plain := _as_plain(block, prefix, listing)):
            yield plain
            continue
        cuts_are_sure &= not (b"<!" in block or b"<?" in block or block.endswith(b"<"))
        between_items = cuts_are_sure and found >= 0
        if plain := rewriter.feed(block):
            yield plain
    if plain := rewriter.feed(b"", last=True):
        yield plain


def unescaped(texts: pl.Series) -> pl.Series:
    """The text that plain markup stands for: XML's references undone, then Excel's own, such as _x000D_."""
    marked = texts.str.contains("&|_x").arg_true()
    if marked.is_empty():
        return texts
    found = texts.gather(marked)
    references = found.str.extract_all(_REFERENCE).explode().drop_nulls().unique()
    if len(references):
        found = found.str.replace_many({reference: _character(reference) for reference in references})
    if found.str.contains("_x[0-9A-Fa-f]{4}_").any():
        found = pl.Series([_EXCEL_ESCAPE.sub(_escaped_character, text) for text in found])
    return texts.clone().scatter(marked, found)


def _character(reference: str) -> str:
    if reference in _NAMED:
        return _NAMED[reference]
    code = int(reference[3:-1], 16) if reference[2] == "x" else int(reference[2:-1])
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF or (code < 32 and chr(code) not in "\t\n\r"):
        raise damaged("its XML is not well formed")
    return chr(code)


def _escaped_character(match: re.Match[str]) -> str:
    return bytes.fromhex("".join(match.groups(""))).decode("utf-16-be")


def _as_plain(block: bytes, prefix: bytes, listing: Listing) -> str | None:
    if b"]]>" in block:  # No text may hold it.
        return None
    if prefix:
        block = block.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</")
    if b"\r" in block:  # XML reads every line end as LF.
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = block.decode()
    except UnicodeDecodeError:
        return None
    return text if pl.Series([text]).str.contains(f"^(?:{_GAP}{listing.plain_item})+$").item() else None


class _Rewriter:
    """Parses XML, and writes the items in it as plain markup."""

    def __init__(self, listing: Listing) -> None:
        self.inside = False
        self._listing = listing
        self._found = False
        self._parser = Parser(self._start, self._end, self._text)
        self._items: list[str] = []
        self._item: list[str] = []
        self._bytes_since_item = 0
        self._formula: list[str] | None = None
        self._value: list[str] | None = None
        self._string: list[str] | None = None
        self._phonetic = False

    def feed(self, block: bytes, *, last: bool = False) -> str:
        """The items that this block completes."""
        self._parser.feed(block, last=last)
        if last and not self._found:
            raise damaged(f"one of its parts has no {self._listing.container} element")
        self._bytes_since_item = 0 if self._items else self._bytes_since_item + len(block)
        limit = MAX_RECORD_BYTES if self.inside else MAX_SETTINGS_BYTES
        if self._bytes_since_item > limit:
            raise too_large(f"The workbook has a row, or XML around its rows, of over {limit:,} bytes.")
        plain, self._items = "".join(self._items), []
        return plain

    def _start(self, parent: str, name: str, attributes: Attributes) -> None:
        if not self.inside:
            self.inside = name == self._listing.container
            self._found |= self.inside
        elif name == "c" and parent == "row":
            if len(self._item) > 2 * SHEET_COLUMNS:
                raise damaged(f"a row has over {SHEET_COLUMNS:,} cells")
            self._item.append(f"<c{_plain_attributes(attributes, _CELL_ATTRIBUTES)}>")
            self._formula, self._value, self._string = None, None, None
        elif name == "v":
            self._value = []
        elif name == "f":
            self._formula = []
        elif name in ("is", "si"):
            self._string = []
        elif name == "rPh":
            self._phonetic = True
        elif name == "row" and parent == self._listing.container:
            self._item = [f"<row{_plain_attributes(attributes, {'r': _ROW_NUMBER})}>"]
        elif name in ("c", "row"):
            raise damaged("a row or a cell is out of place in its XML")

    def _text(self, parent: str, text: str) -> None:
        if parent == "v" and self._value is not None:
            self._value.append(text)
        elif parent == "f" and self._formula is not None:
            self._formula.append(text)
        elif parent == "t" and self._string is not None and not self._phonetic:
            self._string.append(text)

    def _end(self, name: str) -> None:
        if not self.inside:
            return
        if name == "c":
            content = self._value if self._string is None else self._string
            self._item.append(f"{_plain_element('f', self._formula)}{_plain_element('v', content)}</c>")
        elif name == "si":
            self._items.append(f"<si>{_plain_element('t', self._string or [])}</si>")
        elif name == "row":
            self._items.append("".join(self._item) + "</row>")
        elif name == "rPh":
            self._phonetic = False
        elif name == self._listing.container:
            self.inside = False


def _plain_element(name: str, texts: list[str] | None) -> str:
    return "" if texts is None else f"<{name}>{escape(''.join(texts), quote=False)}</{name}>"


def _plain_attributes(attributes: Attributes, patterns: dict[str, str]) -> str:
    plain = ""
    for name, pattern in patterns.items():
        if value := attributes.get(name):
            if not re.fullmatch(pattern, value):
                raise damaged("a row or a cell has a place, a style or a type that cannot be")
            plain += f' {name}="{value}"'
    return plain
