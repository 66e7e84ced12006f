"""Cuts XML text into records, tagged elements and filler, each as written and with its true line."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from ftran.formats.json_xml_frames import Source, is_too_long, too_long
from ftran.formats.pieces import FILLER, MAX_VALUES
from ftran.formats.xml_markup import (
    ANY_TAG,
    ASIDE,
    ASIDE_ENDS,
    PREFIX,
    REST_OF_TAG,
    XML_DECLARATION,
    depth_change,
    local,
    prolog_of,
    tags_in,
    text_of_file,
)

MARK = f"ftran-{secrets.token_hex(4)}"
"""The processing instruction that stands in the skeleton for each Mark. No file can hold it."""

_MAX_PROLOG_BYTES = 2**20
_SPACE = " \t\n"
_HINT = "Check record_tag under [file], and that every element and comment has its end."


@dataclass(slots=True)
class Mark:
    """A tagged element, or records with only white space between them."""

    row: int
    tag: str | None
    is_open: bool = False
    """The tagged element holds records. Its piece is its start tag and the children before those."""
    count: int = 1


@dataclass
class Stretch:
    lines: list[int] = field(default_factory=list)
    tags: list[str | None] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    skeleton: list[str] = field(default_factory=list)
    """The text without the records, on the same lines."""
    last: bool = False

    def add(self, line: int, tag: str, text: str) -> None:
        self.lines.append(line)
        self.tags.append(tag)
        self.texts.append(text)


@lru_cache(maxsize=64)
def _own_tags(name: str, asides: bool) -> re.Pattern[str]:
    """The start and end tags of one name."""
    name = re.escape(name)
    if asides:
        return re.compile(rf"<(?:{ASIDE}|(?:/()|){name}{REST_OF_TAG})")
    # Looking for the name first is ten times as fast as stopping at every <.
    return re.compile(rf"{name}(?:(?<=</{name})()|(?<=<{name})){REST_OF_TAG}")


class Scanner:
    def __init__(self, source: Source) -> None:
        request_type = source.request_type
        self._blocks = text_of_file(source)
        self._tags: dict[str, str | None] = {local(line.tag): line.tag for line in request_type.tagged}
        self._tags[local(request_type.file.record_tag or "")] = None
        names = "|".join(map(re.escape, self._tags))
        self._starts = re.compile(rf"<(?:{ASIDE}|({PREFIX}({names})){REST_OF_TAG})")
        self._line = 1
        self.prolog = prolog_of(next(text_of_file(source._replace(block_bytes=_MAX_PROLOG_BYTES))))
        self.root_is_record = self._tags.get(self.prolog.root, FILLER) is None

    def __iter__(self) -> Iterator[Stretch]:
        stretch = Stretch()
        text = ""
        while len(text) <= self.prolog.end:
            text += next(self._blocks)
        prolog, text = text[: self.prolog.end], text[self.prolog.end :]
        stretch.add(1, FILLER, prolog.lstrip())
        # The text is decoded already, whatever its declaration says.
        stretch.skeleton.append(XML_DECLARATION.sub(lambda old: "\n" * old[0].count("\n"), prolog))
        if self.root_is_record:
            stretch.skeleton.append("<root/>")
        self._line += prolog.count("\n")
        for block in self._blocks:
            # Every tag that starts before the last < is whole.
            text = text[self._scan(text, max(text.rfind("<"), 0), stretch) :]
            if _is_too_large(text):
                raise too_long("element or text", self._line, _HINT)
            yield stretch
            stretch = Stretch()
            text += block
        stretch.skeleton.append(text[self._scan(text, len(text), stretch) :])
        stretch.last = True
        yield stretch

    def _scan(self, text: str, limit: int, stretch: Stretch) -> int:
        """Take the whole pieces before `limit`, and say where they end."""
        last_aside = max(text.rfind("<!", 0, limit), text.rfind("<?", 0, limit))
        lines, tags, texts, skeleton = stretch.lines, stretch.tags, stretch.texts, stretch.skeleton
        search, count = self._starts.search, text.count
        done = at = counted = 0
        line = fed_line = self._line
        run: Mark | None = None

        def feed(start: int, end: int) -> None:
            nonlocal line, fed_line, counted
            line, counted = line + count("\n", counted, start), start
            skeleton.append("\n" * (line - fed_line) + text[start:end])
            fed_line = line + count("\n", start, end)

        while match := search(text, at, limit):
            start, at = match.span()
            if not match[1]:
                at = text.find(ASIDE_ENDS[match[0]], at, limit)
                if at < 0:
                    limit = start
                    break
                continue
            tag, is_open = self._tags[match[2]], False
            if text[at - 2] != "/":
                if tag is None:
                    at = _record_end(text, _own_tags(match[1], start < last_aside), at, limit)
                else:
                    at, is_open = self._tagged_end(text, at, limit)
                if at < 0:
                    limit = start
                    break
            if text[done:start].strip(_SPACE):
                feed(done, start)
                stretch.add(line, FILLER, text[done:start])
                run = None
            line, counted, done = line + count("\n", counted, start), start, at
            piece = text[start:at]
            if at - start > MAX_VALUES and _is_too_large(piece):
                raise too_long("element", line, _HINT)
            if run and tag is None:
                run.count += 1
            else:
                if is_open:
                    # The element's end needs a start even where its piece is left out.
                    stretch.add(line, FILLER, f"<{match[1]}>")
                stretch.marks.append(Mark(len(texts), tag, is_open))
                skeleton.append(f"<?{MARK}?>")
                run = None if tag else stretch.marks[-1]
                if tag:
                    feed(start, at)
            lines.append(line)
            tags.append(tag)
            texts.append(piece)
        feed(done, limit)
        if text[done:limit].strip(_SPACE):
            stretch.add(line, FILLER, text[done:limit])
        self._line = fed_line
        return limit

    def _tagged_end(self, text: str, start: int, limit: int) -> tuple[int, bool]:
        """Where a tagged piece ends, -1 if not before `limit`, and whether its element goes on."""
        depth, whole = 0, start
        for tag in tags_in(text, ANY_TAG, start, limit):
            if not tag[1] and local(tag[2]) in self._tags:
                return whole, True
            depth += depth_change(tag)
            if depth < 0:
                return tag.end(), False
            whole = whole if depth else tag.end()
        return -1, False


def _is_too_large(text: str) -> bool:
    """Its values are its elements and attributes."""
    if len(text) <= MAX_VALUES:
        return False
    return (
        is_too_long(text) or pl.Series([text]).str.count_matches(r"""<[^/!]|=\s*["']""").item() > MAX_VALUES
    )


def _record_end(text: str, own_tags: re.Pattern[str], start: int, limit: int) -> int:
    first = own_tags.search(text, start, limit)
    if first and first.lastindex:
        return first.end()
    depth = 0
    for tag in tags_in(text, own_tags, start, limit):
        depth += -1 if tag.lastindex else not tag[0].endswith("/>")
        if depth < 0:
            return tag.end()
    return -1
