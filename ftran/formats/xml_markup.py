"""XML as text: its tags, its prolog and its encoding. lxml decides whether it is well-formed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from ftran.errors import FtranError
from ftran.formats.json_xml_frames import Source
from ftran.formats.pieces import unreadable
from ftran.formats.text import codec_of

PREFIX = r"(?:[^\s<>/:!?]+:)?"
NAME = r"[^\s<>/!?]+"
REST_OF_TAG = r"""(?=[\s/>])[^<>"']*(?:(?:"[^"<]*"|'[^'<]*')[^<>"']*)*+>"""
ASIDE = r"!--|!\[CDATA\[|\?"
"""After a `<`, the start of a comment, CDATA or processing instruction, in which tags are mere text."""
ASIDE_ENDS = {"<!--": "-->", "<![CDATA[": "]]>", "<?": "?>"}

_COMMENT, _INSTRUCTION = r"<!--(?:(?!-->).)*-->", r"<\?(?:(?!\?>).)*\?>"
_QUOTED = r""""[^"]*"|'[^']*'"""
_DECLARATION = rf"""<![A-Z](?:[^<>"']|{_QUOTED})*>"""
_SUBSET = rf"\[(?:[^\]<]|{_COMMENT}|{_INSTRUCTION}|{_DECLARATION})*\]"
_DOCTYPE = re.compile(rf"""<!DOCTYPE(?:[^\[>"']|{_QUOTED})*(?:({_SUBSET})\s*)?>""", re.DOTALL)
_BEFORE_ROOT = re.compile(r"\s+|<!--.*?-->|<\?.*?\?>", re.DOTALL)
_PLAIN_ENTITY = re.compile(r"""<!ENTITY\s+[^\s%]+\s+(["'])(?P<text>[^<%]*)\1\s*>""")
# A reference to another entity, or to the < or & from which markup could be put together.
_REFERENCE = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);|#(?!0*(?:38|60);|x0*(?:26|3[cC]);))")
_MAX_DOCTYPE = 100_000
_ASCII_PROBE = r"<?xml \u0041+AEE-"

XML_DECLARATION = re.compile(
    r"""\A\s*<\?xml(?:\s+(?:version|encoding|standalone)\s*=\s*(["'])[\w.:-]+\1)+\s*\?>""", re.ASCII
)
ANY_TAG = re.compile(rf"<(?:{ASIDE}|(/?)({NAME}){REST_OF_TAG})")
_START = re.compile(rf"<{PREFIX}([^\x00- <>/:!?*{{}}]+)(?=[\s/>])")


class Prolog(NamedTuple):
    end: int
    doctype: str
    root: str


def local(name: str) -> str:
    return name.rpartition("}")[2].rpartition(":")[2]


def tags_in(text: str, pattern: re.Pattern[str], start: int, end: int) -> Iterator[re.Match[str]]:
    """Matches of a pattern that also matches `<` ASIDE, outside asides. It stops at an unfinished one."""
    while match := pattern.search(text, start, end):
        start = match.end()
        if closer := ASIDE_ENDS.get(match[0]):
            start = text.find(closer, start, end)
            if start < 0:
                return
        else:
            yield match


def depth_change(tag: re.Match[str]) -> int:
    """For a match whose first group is the slash of an end tag."""
    return -1 if tag[1] else int(not tag[0].endswith("/>"))


def is_open(piece: str) -> bool:
    """Whether a tagged piece is only the start of its element."""
    return sum(map(depth_change, tags_in(piece, ANY_TAG, 0, len(piece)))) > 0


def encoding_of(stream: BinaryIO, default: str) -> str:
    """The encoding that the file declares. A byte-order mark still wins over it."""
    stream.seek(0)
    start = stream.read(200)
    declared = re.match(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)""", start)
    if not declared:
        return {b"<\0?\0": "utf-16-le", b"\0<\0?": "utf-16-be"}.get(start[:4], default)
    name = declared[1].decode()
    with suppress(LookupError, ValueError):
        if _ASCII_PROBE.encode().decode(name) == _ASCII_PROBE:
            return name
    raise unreadable(
        "The file's XML declaration names an encoding that is unknown, or that the file is not in.",
        "Have the file saved as UTF-8, and declared so.",
        f"It names {name}.",
    )


def text_of_file(source: Source) -> Iterator[str]:
    stream, default = source.stream, source.request_type.file.encoding
    encoding = encoding_of(stream, default)
    stream.seek(0)
    declares = b"encoding" in stream.read(200).partition(b"?>")[0] and not codec_of(stream, default)[1]
    try:
        yield from source.blocks(encoding)
    except FtranError as error:
        if not declares:
            raise
        raise unreadable(
            error.message.replace("`encoding`", "its XML declaration"),
            "Ask the sender to declare the file's true encoding, or to save it as UTF-8.",
        ) from None


def prolog_of(text: str) -> Prolog:
    """What precedes the root element. `text` starts the file, and may be all of it."""
    at, doctype = 0, ""
    while part := _BEFORE_ROOT.match(text, at) or _DOCTYPE.match(text, at, at + _MAX_DOCTYPE):
        at = part.end()
        if part.re is _DOCTYPE:
            doctype = part[0]
            _check_subset(part[1] or "")
    root = _START.match(text, at)
    if not root:
        line = text.count("\n", 0, at) + 1
        raise unreadable(
            f"The file is not XML: it has no root element at line {line}.",
            "Check `format` under [file], and ask the sender whether the file is complete.",
        )
    return Prolog(at, doctype, root[1])


def _check_subset(subset: str) -> None:
    """An entity may stand for plain text alone. A DTD that the file points to is never read."""
    for declaration in re.findall(f"{_COMMENT}|{_INSTRUCTION}|{_DECLARATION}", subset, re.DOTALL):
        if declaration.startswith("<!ENTITY"):
            entity = _PLAIN_ENTITY.fullmatch(declaration)
            if not entity or _REFERENCE.search(entity["text"]):
                raise unreadable(
                    "The file's DOCTYPE declares an external entity, or one that holds markup or other "
                    "entities. Nothing was fetched or expanded.",
                    "Ask the sender for a file without such entities.",
                )
        elif declaration.startswith("<!ATTLIST") and re.search("[\"']", declaration):
            raise unreadable(
                "The file's DOCTYPE gives attributes default values, which are not read.",
                "Ask the sender to write each value out.",
            )
