"""What a workbook's sheets share: their list, the strings, the styles, the calendar and their markup."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import permutations
from typing import BinaryIO

import polars as pl

from ftran.config.toml import nearest
from ftran.errors import FaultKind
from ftran.formats.pieces import MAX_RECORD_BYTES, unreadable
from ftran.formats.xlsx.package import (
    MAX_SETTINGS_BYTES,
    SAVE_AGAIN,
    Attributes,
    Package,
    Parser,
    damaged,
    too_large,
)

_BUILT_IN_FORMATS = {
    **dict.fromkeys(
        (14, 15, 16, 17, *range(27, 32), 36, 50, 51, 54, 57, 58, *range(71, 75), 81), "yyyy-mm-dd"
    ),
    **dict.fromkeys((18, 19, 20, 21, 32, 33, 45, 75, 76, 78), "hh:mm:ss"),
    # These are dates in some East Asian locales and times in others: the number tells which.
    **dict.fromkeys((34, 35, 52, 53, 55, 56), "hh:mm:ss"),
    **dict.fromkeys((22, 77), "yyyy-mm-dd hh:mm"),
    **dict.fromkeys((46, 79), "[h]:mm:ss"),
    **dict.fromkeys((47, 80), "mm:ss.0"),
}
_MAX_FORMAT_LENGTH = 1_000  # Excel takes 255 characters.
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[-+]|.', re.IGNORECASE | re.DOTALL)

SHEET_ROWS = 2**20
SHEET_COLUMNS = 2**14

_REFERENCE = r"&(?:amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9A-Fa-f]{1,6});"
_TEXT = rf"(?:[^<&\x00-\x08\x0b\x0c\x0e-\x1f]|{_REFERENCE})*"
_ATTRIBUTES = r'(?: [A-Za-z0-9:]+="[^"<>&]*")*'
_GAP = r"[ \t\r\n]*"
_CELL_ATTRIBUTES = {"r": "[A-Z]{1,3}[0-9]{1,7}", "s": "[0-9]{1,9}", "t": "[A-Za-z]+"}
_EACH_ONCE = [f'(?: {name}="{value}")?' for name, value in _CELL_ATTRIBUTES.items()]
_ROW_NUMBER = "[0-9]{1,7}"

_MAX_STRINGS_BYTES = 512 * 2**20
"""The shared strings are the one part that is held in memory."""

_MAX_SHEETS = 1_000
_TRUE = ("1", "true")


@dataclass(frozen=True)
class Moment:
    has_date: bool
    has_time: bool
    elapsed: bool = False
    """Hours run past 24."""
    has_fraction: bool = False


@dataclass(frozen=True)
class Mask:
    """A format that makes a code of a whole number, such as 00000 or 000-00-0000."""

    literals: tuple[str, ...]
    """What stands before each digit, and after the last."""


Style = Moment | Mask


@dataclass(frozen=True)
class Sheet:
    number: int
    name: str
    part: str
    visible: bool
    has_cells: bool
    """A chart on a tab of its own has none."""


class Workbook:
    def __init__(self, stream: BinaryIO, max_bytes: int) -> None:
        self.package = Package(stream, max_bytes)
        main = dict(self.package.links("").values()).get("officeDocument", "xl/workbook.xml")
        if main not in self.package or main.lower().endswith(".bin"):
            raise unreadable(
                "The file is a zip, but no xlsx workbook. It may be .ods or .xlsb under another name.",
                SAVE_AGAIN,
            ).about(FaultKind.NOT_A_WORKBOOK)
        links = self.package.links(main)
        found = self.package.elements(main, "sheets/sheet", "workbook/workbookPr", "workbook/calcPr")
        self._parts = dict(links.values())
        if len(found["sheets/sheet"]) > _MAX_SHEETS:
            raise too_large(f"The workbook has more than the limit of {_MAX_SHEETS:,} sheets.")
        self.sheets = []
        for number, sheet in enumerate(found["sheets/sheet"], 1):
            kind, part = links.get(sheet.get("id", ""), ("worksheet", ""))
            visible = sheet.get("state", "visible") not in ("hidden", "veryHidden")
            self.sheets.append(Sheet(number, sheet.get("name", ""), part, visible, kind == "worksheet"))
        if not self.sheets:
            raise unreadable("The file has no sheets, so it is no xlsx workbook.", SAVE_AGAIN).about(
                FaultKind.NOT_A_WORKBOOK
            )
        self.epoch = (
            1904 if any(each.get("date1904") in _TRUE for each in found["workbook/workbookPr"]) else 1900
        )
        # Libraries that cannot work formulas out store 0, and ask the spreadsheet to do so on opening.
        self.never_calculated = any(each.get("fullCalcOnLoad") in _TRUE for each in found["workbook/calcPr"])

    @property
    def visible_sheets(self) -> list[Sheet]:
        return [sheet for sheet in self.sheets if sheet.visible and sheet.has_cells]

    def sheet(self, wanted: int | str | None) -> Sheet:
        """By name, by number from 1, or else the first visible one."""
        sheets = [sheet for sheet in self.sheets if sheet.has_cells]
        if wanted is None:
            matches = self.visible_sheets
        elif isinstance(wanted, int):
            matches = [sheet for sheet in sheets if sheet.number == wanted]
        else:
            matches = [sheet for sheet in sheets if sheet.name == wanted]
            alike = [sheet for sheet in sheets if _folded(sheet.name) == _folded(wanted)]
            matches = matches or (alike if len(alike) == 1 else [])
        if not matches:
            names = [sheet.name for sheet in sheets]
            closest = f" {nearest(wanted, names)}" if isinstance(wanted, str) and names else ""
            raise unreadable(
                "The workbook has no visible sheet."
                if wanted is None
                else f"The workbook has no sheet {wanted}.",
                "Set `sheet` in the request type's [file] to a sheet's name, or its number from 1.",
                f"Its sheets are: {', '.join(names[:20])}.{closest}",
            ).about(FaultKind.NO_SHEET)
        return matches[0]

    @cached_property
    def styles(self) -> dict[int, Style]:
        return _read_styles(self.package, self._parts["styles"]) if "styles" in self._parts else {}

    def strings(self, indexes: pl.Series) -> pl.Series:
        """The shared strings that cells point to."""
        numbers = indexes.str.strip_chars().cast(pl.UInt32, strict=False)
        if numbers.has_nulls() or (numbers >= len(self._strings)).any():
            raise damaged("a cell points to a text that it does not have")
        return self._strings.gather(numbers)

    @cached_property
    def _strings(self) -> pl.Series:
        if "sharedStrings" not in self._parts:
            return pl.Series(dtype=pl.String)
        texts = [pl.Series(dtype=pl.String)]
        for block in plain_blocks(
            self.package.blocks(self._parts["sharedStrings"], _MAX_STRINGS_BYTES), _STRINGS
        ):
            items = pl.Series([block]).str.split("<si>").explode()[1:]
            texts.append(unescaped(items.str.extract("^<t[^>]*>([^<]*)")))
        return pl.concat(texts, rechunk=True)


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


# What a cell's number format says that its number is: a date, a time, a code, or just a number.


def _read_styles(package: Package, part: str) -> dict[int, Style]:
    """By a cell's `s`, the styles that make more of a number than a number."""
    found = package.elements(part, "numFmts/numFmt", "cellXfs/xf")
    codes = {str(number): code for number, code in _BUILT_IN_FORMATS.items()}
    codes |= {each.get("numFmtId", ""): each.get("formatCode", "") for each in found["numFmts/numFmt"]}
    if max(map(len, codes.values())) > _MAX_FORMAT_LENGTH:
        raise damaged(f"it has a number format of over {_MAX_FORMAT_LENGTH:,} characters")
    styles = {number: _style_of(code) for number, code in codes.items()}
    used = (styles.get(each.get("numFmtId", "0")) for each in found["cellXfs/xf"])
    return {index: style for index, style in enumerate(used) if style}


def _style_of(code: str) -> Style | None:
    tokens = _FORMAT_TOKEN.findall(code)
    for_positives = tokens[: tokens.index(";")] if ";" in tokens else tokens
    return _moment([token.lower() for token in for_positives]) or _mask(for_positives)


def _moment(tokens: list[str]) -> Moment | None:
    signs = "".join(token for token in tokens if len(token) == 1)
    elapsed = any(re.fullmatch(r"\[(?:h+|m+|s+)\]", token) for token in tokens)
    # Letters beside digit places are a unit that its writer did not quote, such as 0.00 USD.
    if re.search("[0#?]", re.sub(r"(?:(?<=s)|^)[.,]0+", "", signs) if elapsed or "s" in signs else signs):
        return None
    has_time = elapsed or bool({"h", "s", "am/pm", "a/p"} & {*tokens})
    has_date = bool({"y", "d"} & {*tokens}) or ("m" in tokens and not has_time)
    if "general" in tokens or not (has_date or has_time):
        return None
    return Moment(has_date, has_time, elapsed, "0" in signs)


def _mask(tokens: list[str]) -> Mask | None:
    literals = [""]
    for token in tokens:
        if token == "0":
            literals.append("")
        elif token[0] in '"\\':
            literals[-1] += token[1:-1] if token[0] == '"' else token[1:]
        elif token in "-+() ":
            literals[-1] += token
        elif token.startswith(("[<", "[>", "[=")) or token[0] not in "[_*":
            return None
    return Mask(tuple(literals)) if len(literals) > 2 else None


# Plain markup, which regular expressions read exactly.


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
_STRINGS = Listing("sst", "si", f"<si>{_T}</si>")


def plain_blocks(blocks: Iterator[bytes], listing: Listing) -> Iterator[str]:
    """Runs of whole items (a sheet's rows, or the shared strings), in plain markup.

    Spreadsheets write plain markup nearly always, so a block that matches its grammar passes as it is.
    Any other (rich text, comments, CDATA, indenting, UTF-16) is parsed as XML and written again as plain.
    """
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
        self._shared = ""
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
            self._formula, self._shared = [], _plain_attributes(attributes, {"si": "[0-9]+"})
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
            formula = _plain_element("f", self._formula, self._shared)
            self._item.append(f"{formula}{_plain_element('v', content)}</c>")
        elif name == "si":
            self._items.append(f"<si>{_plain_element('t', self._string or [])}</si>")
        elif name == "row":
            self._items.append("".join(self._item) + "</row>")
        elif name == "rPh":
            self._phonetic = False
        elif name == self._listing.container:
            self.inside = False


def _plain_element(name: str, texts: list[str] | None, attributes: str = "") -> str:
    return "" if texts is None else f"<{name}{attributes}>{escape(''.join(texts), quote=False)}</{name}>"


def _plain_attributes(attributes: Attributes, patterns: dict[str, str]) -> str:
    plain = ""
    for name, pattern in patterns.items():
        if value := attributes.get(name):
            if not re.fullmatch(pattern, value):
                raise damaged("a row or a cell has a place, a style or a type that cannot be")
            plain += f' {name}="{value}"'
    return plain
