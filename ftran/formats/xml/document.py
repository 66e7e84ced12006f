"""An XML file, a block at a time: the tree that lxml builds of it, and its pieces as they were written.

lxml parses all of the text, and alone decides what is well-formed. But it keeps neither an element's source
text nor the line on which its tag starts, so `blocks_of` finds the named tags in the text as well.
"""

import ctypes
import platform
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, BinaryIO, Final, NamedTuple, cast

import polars as pl
from lxml import etree

from ftran.errors import FaultKind, FtranError
from ftran.formats.documents import Document, too_deep, too_long
from ftran.formats.pieces import (
    FILLER,
    MAX_NESTING,
    MAX_VALUES,
    TAG,
    USUAL_LIMIT,
    XML_WITH_CHILDREN,
    RecordLimit,
    unreadable,
)
from ftran.formats.text import codec_of
from ftran.read_ahead import map_ahead
from ftran.records.columns import LINE, TEXT

Element = etree._Element

ELEMENT_NO = "#element_no"
"""A piece's place among the block's elements that have a tag of the request type. Null for filler."""
IS_OPEN = "#is_open"
"""The tagged element holds records. Its piece is its start tag and the children before those."""
STARTS_RUN = "#starts_run"
"""The piece is a tagged element, or the first of some records with only white space between them."""

# Outside a comment, CDATA or a processing instruction, every < in well-formed XML starts a tag.
_NO_TAGS_INSIDE = r"(?s:<!--.*?(?:-->|$)|<!\[CDATA\[.*?(?:\]\]>|$)|<\?.*?(?:\?>|$))"
_PREFIX = r"(?:[^ \t\n<>/:!?]+:)?"
_REST_OF_TAG = r"""(?:[ \t\n][^<>"']*(?:(?:"[^"<]*"|'[^'<]*')[^<>"']*)*|/)?>"""
_ANY_TAG = re.compile(rf"{_NO_TAGS_INSIDE}|</?([^ \t\n<>/!?]+){_REST_OF_TAG}")

_COMMENT, _INSTRUCTION = r"<!--(?:(?!-->).)*-->", r"<\?(?:(?!\?>).)*\?>"
_QUOTED = r""""[^"]*"|'[^']*'"""
_DECLARATION = rf"""<![A-Z](?:[^<>"']|{_QUOTED})*>"""
_SUBSET = rf"\[(?:[^\]<]|{_COMMENT}|{_INSTRUCTION}|{_DECLARATION})*\]"
_DOCTYPE = re.compile(rf"""<!DOCTYPE(?:[^\[>"']|{_QUOTED})*(?:({_SUBSET})\s*)?>""", re.DOTALL)
_BEFORE_ROOT = re.compile(r"\s+|<!--.*?-->|<\?.*?\?>", re.DOTALL)
_PLAIN_ENTITY = re.compile(r"""<!ENTITY\s+[^\s%]+\s+(["'])(?P<text>[^<%]*)\1\s*>""")
# A reference to another entity, or to the < or & from which markup could be put together.
_REFERENCE = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);|#(?!0*(?:38|60);|x0*(?:26|3[cC]);))")
_VALUE = r"""<[^/!]|=\s*["']"""
_MAX_DOCTYPE = 100_000
_ASCII_PROBE = r"<?xml \u0041+AEE-"
_XML_DECLARATION = re.compile(
    r"""\A\s*<\?xml(?:\s+(?:version|encoding|standalone)\s*=\s*(["'])[\w.:-]+\1)+\s*\?>""", re.ASCII
)
_ROOT = re.compile(rf"<{_PREFIX}([^\x00- <>/:!?*{{}}]+)(?=[\s/>])")
_MAX_PROLOG_BYTES = 2**20
_TAGS_PER_BLOCK = 200_000
_LARGE_BYTES = 2**21

ENGINE: Final = "in-memory"
"""On a block, the streaming engine takes longer to start than the work does."""

_MARKER = f"ftran-{secrets.token_hex(4)}"
_TOO_DEEP = etree.XPath("*" + "/*" * (MAX_NESTING - 1))
_SIZE_HINT = "Check record_tag under [file], and that every element and comment has its end."


class Prolog(NamedTuple):
    """What precedes the root element."""

    text: str
    doctype: str
    root: str


class Tag(NamedTuple):
    name: str
    start: int
    end: int
    depth_change: int


class TextBlock(NamedTuple):
    text: bytes
    """In UTF-8. It ends neither inside a piece nor inside markup."""
    pieces: pl.DataFrame
    """LINE, TAG, TEXT, ELEMENT_NO, IS_OPEN and STARTS_RUN. White space between pieces is left out."""
    elements: int
    """How many have a tag of the request type, inside records too."""
    lines: range
    last: bool

    def without_records(self, record_name: str) -> "TextBlock":
        """The same lines, on which an empty element stands for each run of records."""
        kept = self.pieces.filter(pl.col(TAG).is_not_null() | pl.col(STARTS_RUN)).with_columns(
            pl.when(pl.col(TAG).is_null()).then(pl.lit(f"<{record_name}/>")).otherwise(TEXT).alias(TEXT),
            pl.when(STARTS_RUN).then(pl.col(STARTS_RUN).cum_sum() - 1).alias(ELEMENT_NO),
        )
        line, text = self.lines.start, []
        for first, piece in kept.select(LINE, TEXT).iter_rows():
            text.append("\n" * (first - line) + piece)
            line = first + piece.count("\n")
        text.append("\n" * (self.lines[-1] - line))
        return self._replace(text="".join(text).encode(), pieces=kept, elements=int(kept[STARTS_RUN].sum()))


def local(name: str) -> str:
    return name.rpartition("}")[2].rpartition(":")[2]


def name_of(node: Element) -> str:
    return local(node.tag) if isinstance(node.tag, str) else ""


def namespaces_in(root: Element) -> set[str]:
    declarations: Any = etree.iterwalk(root, ("start-ns",))
    return {uri for _, (_, uri) in declarations}


def tags_in(text: str) -> Iterator[Tag]:
    for found in _ANY_TAG.finditer(text):
        if found[1]:
            change = -1 if found[0].startswith("</") else int(not found[0].endswith("/>"))
            yield Tag(found[1], *found.span(), change)


def is_open(piece: str) -> bool:
    """Whether a tagged piece is only the start of its element."""
    return sum(tag.depth_change for tag in tags_in(piece)) > 0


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


def text_of_file(source: Document) -> Iterator[str]:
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


def prolog_of(source: Document) -> Prolog:
    text = next(text_of_file(source._replace(block_bytes=_MAX_PROLOG_BYTES)))
    at, doctype = 0, ""
    while part := _BEFORE_ROOT.match(text, at) or _DOCTYPE.match(text, at, at + _MAX_DOCTYPE):
        at = part.end()
        if part.re is _DOCTYPE:
            doctype = part[0]
            _check_subset(part[1] or "")
    root = _ROOT.match(text, at)
    if not root:
        line = text.count("\n", 0, at) + 1
        raise unreadable(
            f"The file is not XML: it has no root element at line {line}.",
            "Check `format` under [file], and ask the sender whether the file is complete.",
        )
    return Prolog(text[:at], doctype, root[1])


def _check_subset(subset: str) -> None:
    """An entity may stand for plain text alone. lxml would show the declarations only after using them."""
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


def blocks_of(source: Document, prolog: Prolog, tags: dict[str, str | None]) -> Iterator[TextBlock]:
    """The text after the prolog. `tags` has the TAG of each element's name."""
    texts, start = chain.from_iterable(map(_divided, text_of_file(source))), ""
    while len(start) <= len(prolog.text):
        start += next(texts)
    line, rest = 1 + prolog.text.count("\n"), bytearray()
    limit = XML_WITH_CHILDREN if source.request_type.children else USUAL_LIMIT

    def cut(texts: tuple[str, str | None]) -> TextBlock:
        nonlocal line
        block = _cut(rest, texts[0], line, tags, limit, last=texts[1] is None)
        line = block.lines[-1]
        return block

    with_following = pairwise(chain([start[len(prolog.text) :]], texts, [None]))
    blocks = map_ahead(cut, cast(Iterator[tuple[str, str | None]], with_following))
    # Before the first text, not even the root may have begun.
    return filter(lambda block: block.text or block.last, blocks)


def _divided(text: str) -> list[str]:
    """A block's memory grows with its tags more than with its length."""
    parts = text.count("<") // _TAGS_PER_BLOCK + 1
    return [text[len(text) * part // parts : len(text) * (part + 1) // parts] for part in range(parts)]


def _cut(
    rest: bytearray, more: str, line: int, tags: dict[str, str | None], limit: RecordLimit, *, last: bool
) -> TextBlock:
    """The next block. What follows it is left in `rest`."""
    searched = len(rest)
    rest += more.encode()
    # Every tag that starts before the last < is whole.
    end = len(rest) if last else 0 if _goes_on(rest, searched, tags) else max(rest.rfind(b"<"), 0)
    block = _block(bytes(memoryview(rest)[:end]), line, tags, limit, last=last)
    del rest[: len(block.text)]
    _check_size(rest, "element or text", block.lines[-1], limit)
    return block


def _goes_on(text: bytearray, searched: int, tags: Iterable[str]) -> bool:
    """Whether a large element plainly does not end after the `searched` bytes, and need not be cut yet."""
    if searched < _LARGE_BYTES:
        return False
    name = rf"(?:{'|'.join(map(re.escape, tags))})[ \t\n/>]"
    is_named = re.match(f"<{_PREFIX}{name}".encode(), text)
    return bool(is_named) and not re.compile(name.encode()).search(text, text.rfind(b"<", 0, searched))


def _block(
    text: bytes, line: int, tags: dict[str, str | None], limit: RecordLimit, *, last: bool
) -> TextBlock:
    """As much of the text as is whole pieces; of the last, all."""
    spans, end = _spans(text, tags)
    elements = spans["elements"][0] if spans.height else 0
    if spans.height and spans["stop"][-1] is None:
        end, elements, spans = spans["start"][-1], spans[ELEMENT_NO][-1], spans[:-1]
    start, stop = pl.col("start"), pl.col("stop")
    if len(rows := spans[IS_OPEN].arg_true()):
        stops = [a + _before_records(text[a:b]) for a, b in spans[rows].select(start, stop).iter_rows()]
        spans = spans.with_columns(spans["stop"].scatter(rows, stops))
    text = text if last else text[:end]
    edges = pl.concat([pl.Series([0]), spans["stop"], spans["start"], pl.Series([len(text)])])
    between = pl.LazyFrame({"start": edges[: spans.height + 1], "stop": edges[spans.height + 1 :]})
    is_record = pl.col(TAG).is_null()
    newlines = pl.col(TEXT).str.count_matches("\n", literal=True).cast(pl.Int64)
    starts_run = pl.when(is_record).then(~is_record.shift(fill_value=False)).otherwise(pl.col(TAG) != FILLER)
    pieces = (
        pl.concat([between.with_columns(pl.lit(FILLER).alias(TAG)), spans.lazy()], how="diagonal")
        .sort(start, maintain_order=True)
        .with_columns(_with_second_row(text).new_from_index(0, 2 * spans.height + 1))
        .with_columns(pl.col(TEXT).bin.slice(start, stop - start).cast(pl.String))
        .with_columns((newlines.cum_sum().shift(fill_value=0) + line).alias(LINE))
        .filter(pl.col(TAG).ne_missing(FILLER) | pl.col(TEXT).str.contains("[^ \t\n]"))
        .select(LINE, TAG, TEXT, ELEMENT_NO, pl.col(IS_OPEN).fill_null(False), starts_run.alias(STARTS_RUN))
        .collect(engine=ENGINE)
    )
    for row in (pieces[TEXT].str.len_bytes() > MAX_VALUES).arg_true():
        if pieces[TAG][row] != FILLER:
            _check_size(pieces[TEXT].cast(pl.Binary)[row], "element", pieces[LINE][row], limit)
    line_ends = len(text) - len(text.replace(b"\n", b""))  # Four times as fast as `count`.
    return TextBlock(text, pieces, elements, range(line, line + line_ends + 1), last)


def _spans(text: bytes, tags: dict[str, str | None]) -> tuple[pl.DataFrame, int]:
    """Where each named element outside a record starts and stops, and where the text is surely whole.

    The last one's stop is null if it is unfinished. One that is open stops at the next one's start.
    """
    # Searching for the names is several times as fast as stopping at every <.
    pattern = f"{_NO_TAGS_INSIDE}|(?:{'|'.join(map(pl.escape_regex, tags))}){_REST_OF_TAG}"
    whole, string = _with_second_row(text).to_frame().lazy(), pl.col(TEXT).cast(pl.String).str
    found = whole.select(between=string.split(pattern, literal=False), matches=string.extract_all(pattern))
    between, matches = (lists[0] for lists in found.collect(engine=ENGINE))
    before, opening, match = (pl.col(name).str for name in ("before", "opening", "match"))
    tag = pl.lit(None, pl.String)
    for name in filter(tags.get, tags):
        tag = (
            pl.when(match.contains(rf"^{pl.escape_regex(name)}[ \t\n/>]"))
            .then(pl.lit(tags[name]))
            .otherwise(tag)
        )
    length = (before.len_bytes() + match.len_bytes()).cast(pl.Int64)
    start, stop, closes, opens, step = map(pl.col, ("start", "stop", "closes", "opens", "step"))
    spans = (
        pl.LazyFrame({"before": between[: len(matches)], "match": matches})
        .with_columns(stop=length.cum_sum(), opening=before.extract(f"</?{_PREFIX}$", 0))
        .filter(pl.col("opening").is_not_null(), ~match.starts_with("<"))
        .select(
            stop,
            tag.alias(TAG),
            start=stop - match.len_bytes() - opening.len_bytes(),
            closes=opening.starts_with("</"),
            opens=~opening.starts_with("</") & ~match.ends_with("/>"),
        )
        .with_columns(
            ((~closes).cum_sum().cast(pl.Int64) - 1).alias(ELEMENT_NO),
            elements=(~closes).sum(),
            step=pl.when(pl.col(TAG).is_null()).then(opens.cast(pl.Int64) - closes).otherwise(0),
        )
        .filter(step.cum_sum() - step.clip(0) <= 0)  # Not inside a record.
        .with_columns(
            (opens & ~closes.shift(-1)).alias(IS_OPEN),
            stop=pl.when(~opens)
            .then(stop)
            .when(closes.shift(-1))
            .then(stop.shift(-1))
            .otherwise(start.shift(-1)),
        )
        .filter(~closes)
        .collect(engine=ENGINE)
    )
    ends_in_comment = len(matches) > 0 and not between[-1] and matches[-1].startswith("<")
    return spans, len(text) - (len(matches[-1].encode()) if ends_in_comment else 0)


def _with_second_row(text: bytes) -> pl.Series:
    """An empty one. polars copies the value of a single row at each step of a query."""
    return pl.Series(TEXT, [text, b""])


def _before_records(start_of_element: bytes) -> int:
    """The length of its start tag and its whole children."""
    text, depth, whole = start_of_element.decode(), 0, 0
    for tag in tags_in(text):
        depth += tag.depth_change
        whole = tag.end if depth == 1 else whole
    return len(text[:whole].encode())


def _check_size(text: bytes | bytearray, what: str, line: int, limit: RecordLimit) -> None:
    """Before it is parsed. Its values are its elements and attributes."""
    if len(text) > limit.bytes or (
        len(text) > limit.values
        and text.count(b"<") - text.count(b"</") + text.count(b"=") > limit.values
        and _with_second_row(bytes(text)).cast(pl.String).str.count_matches(_VALUE)[0] > limit.values
    ):
        raise too_long(what, line, _SIZE_HINT, limit)


class Tree:
    """The file's tree, which grows by a block and is then pruned."""

    def __init__(
        self, prolog: Prolog, names: Iterable[str], shrink: Callable[[Element], None] = lambda _: None
    ) -> None:
        """`shrink` is given the root, now and then, while a large block is parsed."""
        self._shrink, self._may_be_shrunk = shrink, False
        # Events for elements would halve the speed. The event for a marker after each block leads to them.
        self._parser = etree.XMLPullParser(("pi",), **parser_options(prolog.doctype))
        self._names = [f"{{*}}{name}" for name in names]
        self._marker: list[Element] = []
        # The text is decoded already, whatever its declaration says.
        start = _XML_DECLARATION.sub(lambda old: "\n" * old[0].count("\n"), prolog.text)
        self._before_root = self._feed(start.encode(), last=False, is_begun=False)[-1]
        self.namespaces: set[str] = set()
        """Every namespace that an element now in the tree can have."""

    @property
    def root(self) -> Element:
        return self._before_root.getroottree().getroot()

    def grow(self, block: TextBlock) -> list[Element]:
        """Give the block's elements that have one of the names, in order."""
        earlier = len(self._named()) if self._marker else 0
        instructions = self._marker + self._feed(block.text, last=block.last)
        self._marker = [] if block.last else [instructions.pop()]
        _remove(instructions)
        elements = self._named()[earlier:]
        if len(elements) != block.elements:
            raise _not_well_formed(f"between lines {block.lines[0]} and {block.lines[-1]}.")
        if self._may_be_shrunk or block.text.rfind(b"xmlns") >= 0:  # Twice as fast as `in`.
            self.namespaces, self._may_be_shrunk = namespaces_in(self.root), False
        for deep in cast(list[Element], _TOO_DEEP(self.root)):
            around = {deep, *deep.iterancestors()}
            pieces = block.pieces.drop_nulls(ELEMENT_NO).filter(~pl.col(IS_OPEN)).select(ELEMENT_NO, LINE)
            lines = (line for number, line in pieces.iter_rows() if elements[number] in around)
            raise too_deep(next(lines, max(deep.sourceline or 1, block.lines.start)))
        return elements

    def unfinished(self) -> list[Element]:
        """The elements that go on in the next block, from the root."""
        return [element for marker in self._marker for element in marker.iterancestors()][::-1]

    def prune(self) -> None:
        """Drop the finished elements. Hold none of them: lxml takes quadratic time to detach those."""
        for element in self.unfinished():
            del element[:-1]

    def _named(self) -> list[Element]:
        return list(self._before_root.getroottree().iter(*self._names))

    def _offer_to_shrink(self) -> None:
        """Not before the root has begun, nor if that could hide a reason to refuse the file."""
        root: Element | None = self.root
        if root is not None and not _TOO_DEEP(root) and not self._parser.feed_error_log.filter_from_errors():
            self._shrink(root)
            self._may_be_shrunk = True

    def _feed(self, text: bytes, *, last: bool, is_begun: bool = True) -> list[Element]:
        """Give the processing instructions that were parsed. Unless the file ends, the marker is the last."""
        at_end = False
        try:
            # The parser keeps a copy of all that it is given at once.
            for at in range(0, len(text) or 1, _LARGE_BYTES):
                if at > _LARGE_BYTES and is_begun:
                    self._offer_to_shrink()
                self._parser.feed(text[at : at + _LARGE_BYTES])
            if not last:
                self._parser.feed(f"<?{_MARKER}?>".encode())
            # At some errors, such as an undeclared prefix, lxml would go on.
            for entry in self._parser.feed_error_log.filter_from_errors():
                raise etree.XMLSyntaxError(entry.message, entry.type, entry.line, entry.column)
            instructions: list[Any] = [node for _, node in self._parser.read_events()]
            # Where the marker was not reached, the parser waits for the end of something that has none.
            if (at_end := last) or not instructions or instructions[-1].target != _MARKER:
                self._parser.close()
        except etree.XMLSyntaxError as error:
            raise malformed(error, at_end=at_end) from None
        return instructions


def release_memory() -> None:
    """Of a large tree that was pruned. glibc would keep it, and polars has an allocator of its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _remove(instructions: list[Element]) -> None:
    """Take them out of the tree, and join the text around each."""
    texts: dict[tuple[Element, str], list[str]] = {}
    for instruction in instructions:
        previous, parent = instruction.getprevious(), instruction.getparent()
        if parent is not None and instruction.tail:
            place = (parent, "text") if previous is None else (previous, "tail")
            texts.setdefault(place, []).append(instruction.tail)
        etree.Element("removed").append(instruction)
    for (element, side), tails in texts.items():
        setattr(element, side, (getattr(element, side) or "") + "".join(tails))


def parser_options(doctype: str) -> dict[str, Any]:
    """With these, lxml fetches nothing."""
    return {
        "resolve_entities": "internal",
        "load_dtd": False,
        "no_network": True,
        "collect_ids": True,  # False makes libxml2 load an external DTD.
        "remove_comments": True,
        # Without it a value must be under 10 MB. With entities, libxml2's own limits stay on.
        "huge_tree": "<!ENTITY" not in doctype,
    }


def parse_tagged(pieces: Iterable[tuple[str, str]], doctype: str) -> list[Element]:
    """Tagged pieces of a file that was parsed, each given with the namespace declarations around it."""
    body = "".join(
        f"<around{declarations}>{text}{f'</{next(tags_in(text)).name}>' if is_open(text) else ''}</around>"
        for text, declarations in pieces
    )
    parser: etree.XMLParser = etree.XMLParser(**parser_options(doctype), remove_pis=True)
    try:
        return [around[0] for around in etree.fromstring(f"{doctype}<all>{body}</all>".encode(), parser)]
    except etree.XMLSyntaxError as error:
        raise malformed(error) from None


def malformed(error: etree.XMLSyntaxError, *, at_end: bool = False) -> FtranError:
    line = error.lineno or 1
    if "Excessive depth" in error.msg:
        return too_deep(line)
    if "amplification" in error.msg:
        return unreadable(
            "The file's entities would make it many times larger.", "Ask the sender for a file without them."
        )
    cause = " It may have been cut short." * at_end
    if error.code == etree.ErrorTypes.ERR_DOCUMENT_END:
        cause = " It goes on outside its root element, as when two files are joined."
    said = re.sub(r",? line [0-9]+(?:, column [0-9]+)?", "", error.msg).strip()
    return _not_well_formed(f"at line {line}.{cause}", f"The parser says: {said[:300]}.")


def _not_well_formed(where: str, values: str = "") -> FtranError:
    hint = "Ask the sender to check the export and drop the file again."
    return unreadable(f"The file is not well-formed XML {where}", hint, values).about(
        FaultKind.SYNTAX, format="XML", where=where
    )
