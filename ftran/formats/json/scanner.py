"""Cuts JSON text of any size into its records and the pieces around them, each with its line.

msgspec takes only whole documents and gives no positions. So the standard library steps over single values,
and says where one is broken; msgspec measures runs of records.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.errors import Code, FaultKind, FtranError
from ftran.formats.documents import PIECE_SCHEMA, Document, Piece, is_too_long, plain, too_deep, too_long
from ftran.formats.json.values import NotJson, has_array_records, is_near, steps_of
from ftran.formats.pieces import (
    BLOCK_BYTES,
    FILLER,
    MAX_NESTING,
    MAX_RECORD_BYTES,
    MAX_VALUES,
    TAG,
    unreadable,
)
from ftran.formats.text import line_frames
from ftran.records.columns import LINE, TEXT

Pieces = Iterator[Piece | pl.DataFrame]
Tagged = dict[str, Piece]

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
RUN_AFTER = 200
"""The elements of an array that make cutting a run of them at once worth its fixed cost."""

_SPACE = re.compile(r"[ \t\n]*")
# Unless told never to go back, `re` keeps a note of every escape in a string.
_LONG_STRING = STRING.replace("*", "*+")
_ALL_BUT_BRACKETS = re.compile(rf'(?:[^"\[\]{{}}]++|{_LONG_STRING}|".*)++', re.DOTALL)
_TO_LAST_COMMA = re.compile(rf'(?:(?:[^",]++|{_LONG_STRING})*+,)*+')
_BETWEEN_OBJECTS = re.compile(rb'\}(?=[\s,]*+\{\s*+(?:"[^"]*+"\s*+:|\}))')
_BETWEEN_ARRAYS = re.compile(rb"\](?=[\s,]*+\[)")
_GAP = re.compile(rb"[ \t\n,]*")
_STRING_OR_BRACKET = re.compile(_LONG_STRING.encode() + rb"?|[\[\]{}]")
_RAW = msgspec.json.Decoder(msgspec.Raw)
_RAW_LIST = msgspec.json.Decoder(list[msgspec.Raw])
_LONGEST_RUN = BLOCK_BYTES // 4
_SEARCHED_BYTES = 2**12
_HINT = "If the records are inside it, set records_path under [file]."
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_SKIPPER = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)


def has_more_values(text: str, most: int = MAX_VALUES) -> bool:
    """The text may stop anywhere. Each value but the first comes after a comma or an opening bracket."""
    if len(text) <= most or sum(map(text.count, ",[{")) <= most:
        return False
    outside_strings = pl.Series([text]).str.replace_all(f"{STRING}?", "")
    return bool(outside_strings.str.count_matches(r"[,\[{]").item() > most)


def check_bounds(text: str, line: int) -> None:
    if has_more_values(text):
        raise too_long("JSON value", line, _HINT)
    _check_nesting(text, line)


def check_all_bounds(pieces: pl.DataFrame) -> None:
    """Of those that are valid JSON, which takes two characters for each level."""
    text = pl.col(TEXT).str
    long = pieces.filter(text.len_bytes() > 2 * MAX_NESTING)
    large = (text.len_bytes() > MAX_VALUES) | (text.count_matches(r"[\[{]") > MAX_NESTING)
    for row in long.filter(large).select(TEXT, LINE).iter_rows():
        check_bounds(*row)


def _check_nesting(text: str, line: int) -> None:
    if len(text) > MAX_NESTING and text.count("[") + text.count("{") > MAX_NESTING:
        _left_open(text, line)


def _left_open(text: str, line: int) -> str:
    """The brackets that the text does not close."""
    opened = ""
    # An object that follows another is no deeper.
    for bracket in _ALL_BUT_BRACKETS.sub("", text).replace("}{", ""):
        opened = opened + bracket if bracket in "[{" else opened[:-1]
        if len(opened) > MAX_NESTING:
            raise too_deep(line)
    return opened


def broken(line: int, problem: str) -> FtranError:
    return unreadable(
        f"The file is not valid JSON at line {line}: {problem}.",
        "Ask the sender to check the export and drop the file again.",
    ).about(FaultKind.SYNTAX, format="JSON", where=f"at line {line}: {problem}.")


def _likely_end(window: bytes, stop: int) -> int:
    """Of the places shortly before `stop` where a record follows another, the last least nested; or 0."""
    between, opener, closer = (
        (_BETWEEN_ARRAYS, b"[", b"]") if window.startswith(b"[") else (_BETWEEN_OBJECTS, b"{", b"}")
    )
    end = depth = least = 0
    if first := between.search(window, max(0, stop - _SEARCHED_BYTES), stop):
        end = first.end()
        for token in _STRING_OR_BRACKET.finditer(window, end, stop):
            depth += (token[0] == opener) - (token[0] == closer)
            if depth <= least and between.match(window, token.start()):
                end, least = token.end(), depth
    return end


def _lengths_of_values(window: bytes, *, commas: bool) -> list[int]:
    """Of some of the values that the window starts with.

    msgspec takes no text that stops inside a value or runs past the array's end, so it checks the guess.
    """
    stop = len(window)
    while stop:
        if end := _likely_end(window, stop):
            run = window[:end]
            try:
                return list(map(len, _RAW_LIST.decode(b"[%b]" % run) if commas else _RAW.decode_lines(run)))
            except (msgspec.DecodeError, RecursionError):
                # These fail only their own records, later. For now, numbers of the same length stand in.
                window = window[:stop].replace(b"NaN", b"0.0").replace(b"Infinity", b"0.000000")
        stop = stop // 2 if stop > _SEARCHED_BYTES else 0
    return []


class Cursor:
    """Moves through the text one value at a time."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self._at = 0
        self._all_loaded = False
        self.line = 1

    def peek(self) -> str:
        """Skip white space and give the next character; empty at the file's end."""
        while (character := self._text[self._at : self._at + 1]) in " \t\n":
            if character:
                self._move_to(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            elif not self._load():
                break
        return character

    def take(self, expected: str) -> str:
        """Step over the next character, which must be one of these."""
        character = self.peek()
        if not character:
            raise self._cut_short()
        if character not in expected:
            raise broken(self.line, f"expecting {' or '.join(expected)}")
        self._at += 1
        return character

    def items(self, closer: str) -> Iterator[None]:
        """Stop before each item of the array or object that starts here. With no closer, of the file."""
        if not closer:
            while self.peek():
                yield
            return
        self.take("[{")
        if self.peek() == closer:
            self._at += 1
            return
        yield
        while self.take("," + closer) == ",":
            yield

    def value(self) -> str:
        """The next value as written."""
        self.peek()
        while (end := self._end_of_value()) is None:
            if has_more_values(self._text[self._at :]):
                raise too_long("JSON value", self.line, _HINT)
            self._load_more_of_value()
        text = self._text[self._at : end]
        if is_too_long(text):
            raise too_long("JSON value", self.line, _HINT)
        check_bounds(text, self.line)
        self._move_to(end)
        return text

    def parts(self) -> Iterator[str]:
        """The next value, of any size, cut at some of its commas."""
        self.peek()
        lead = ""
        while (end := self._end_of_value()) is None:
            checked = max(self._at, len(self._text) - _LONGEST_TOKEN)
            taken = _TO_LAST_COMMA.match(self._text, self._at, checked)[0]  # type: ignore[index]
            if len(taken) > len(lead):
                opened = _left_open(taken, self.line)
                yield taken[len(lead) : -1]
                self._move_to(self._at + len(taken))
                # A few characters stand for all that was taken, so that nothing is parsed again.
                lead = opened.replace("{", '{"":') + "0,"
                self._text, self._at = lead + self._text[self._at :], 0
            self._load_more_of_value()
        taken = self._text[self._at : end]
        _check_nesting(taken, self.line)
        yield taken[len(lead) :]
        self._move_to(end)

    def records(self, closer: str) -> Pieces:
        """The elements of the array that starts here. Those that come in frames may still be broken."""
        count = size = 0
        for _ in self.items(closer):
            self.peek()
            if count >= RUN_AFTER:
                size, run = self._run(min(size * 4, _LONGEST_RUN), commas=bool(closer))
                if count := run.height:
                    yield run
                    continue
            line, text = self.line, self.value()
            yield Piece(line, None, text)
            count, size = count + 1, size + len(text)

    def _run(self, size: int, *, commas: bool) -> tuple[int, pl.DataFrame]:
        """The characters taken by some of the next values, at most `size`; and those values as records."""
        if len(self._text) - self._at < _LONGEST_RUN // 2:
            self._load()
        window = self._text[self._at : self._at + size].encode()
        lines, texts, line, start, end = [], [], self.line, 0, 0
        for length in _lengths_of_values(window, commas=commas):
            before, start = start, _GAP.match(window, end).end()  # type: ignore[union-attr]
            lines.append(line := line + window.count(b"\n", before, start))
            texts.append(window[start : (end := start + length)])
        size = len(window[:end].decode())
        self._at, self.line = self._at + size, line + window.count(b"\n", start, end)
        column = pl.Series(texts, dtype=pl.Binary).cast(pl.String)
        columns = {LINE: pl.Series(lines, dtype=pl.Int64), TAG: column.clear(len(texts)), TEXT: column}
        return size, pl.DataFrame(columns)

    def _end_of_value(self) -> int | None:
        """None if more text is needed to tell."""
        try:
            end = _SKIPPER.raw_decode(self._text, self._at)[1]
        except RecursionError:
            raise too_deep(self.line) from None
        except json.JSONDecodeError as error:
            cut = error.pos >= len(self._text) or error.msg.startswith("Unterminated")
            if cut or self._may_go_on(error.pos):
                return None
            raise broken(
                self.line + self._text.count("\n", self._at, error.pos), str(NotJson(error))
            ) from None
        return None if self._text[end - 1].isdigit() and self._may_go_on(end) else end

    def _may_go_on(self, position: int) -> bool:
        """Whether the rest of a number, a word or an escape there may be in the next block."""
        return position >= len(self._text) - _LONGEST_TOKEN and not self._all_loaded

    def _load_more_of_value(self) -> None:
        if len(self._text) - self._at > MAX_RECORD_BYTES + _LONGEST_TOKEN:
            raise too_long("JSON value", self.line, _HINT)
        if self._all_loaded:
            raise self._cut_short()
        self._load()

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _load(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self._text, self._at = self._text[self._at :] + block, 0
        self._all_loaded = block is None
        return block is not None

    def _cut_short(self) -> FtranError:
        return unreadable(
            f"The file ends before its JSON is complete, at line {self.line} or after it.",
            "It may have been cut short. Ask the sender to drop it again.",
        )


class Walk:
    """Walks the objects and arrays around the records, down `records_path`.

    The keys of an object have no order, so its headers are yielded before its records and its footers after
    them, wherever they are written. A second walk runs ahead to fetch a header that comes late.
    """

    def __init__(self, source: Document, scouting: int | None = None) -> None:
        """A walk that is `scouting` a level of the path keeps the tagged pieces of each object there."""
        request_type = source.request_type
        self._source, self._scouting = source, scouting
        self._cursor = Cursor(source.blocks())
        self._path = steps_of(request_type.file.records_path or "")
        self._tags = {plain(control.tag): control.tag for control in request_type.controls}
        self._group_headers = [group.header.tag for group in request_type.groups]
        self._file_header = [request_type.header.tag] if request_type.header else []
        self._headers = self._file_header + self._group_headers
        footers = [*(group.footer for group in reversed(request_type.groups)), request_type.footer]
        self._footers = [footer.tag for footer in footers if footer]
        self._depth = 0
        self._reached = False
        self._objects: Counter[int] = Counter()
        self._scouts: dict[int, tuple[Walk, Pieces]] = {}
        self._scouted: deque[tuple[int, Tagged]] = deque()

    def __iter__(self) -> Pieces:
        for _ in self._cursor.items(""):
            yield from self._along_path("", 0, frozenset(self._group_headers), repeated=False)
        if self._objects and not self._reached:
            raise self._no_path("The file has nothing at")

    def _along_path(self, key: str, level: int, due: frozenset[str], *, repeated: bool) -> Pieces:
        """The value after `key`, which `level` steps lead to. `due` are the groups' headers yet to come."""
        cursor = self._cursor
        opener = cursor.peek()
        line = cursor.line
        if opener not in ("[", "{"):
            if cursor.value() != "null" or not level:
                raise self._no_path(f"Line {line} of the file has a single value on the way to")
            self._reached = True
            yield Piece(line, FILLER, key + "null")
        elif level == len(self._path):
            self._reached = True
            yield self._open(key + "[")
            # One record alone is written back as an array, so that it can be left out.
            for records in cursor.records("]") if opener == "[" else [Piece(line, None, cursor.value())]:
                if due and self._scouting is None:
                    raise _no_group_header(min(due), line)
                yield records
            yield self._close("]")
        elif opener == "{":
            yield from self._object(key, level, due, repeated=repeated)
        else:
            yield self._open(key + "[")
            empty = True
            for _ in cursor.items("]"):
                empty = False
                yield from self._along_path("", level, due, repeated=True)
            self._reached |= empty
            yield self._close("]")

    def _object(self, own_key: str, level: int, due: frozenset[str], *, repeated: bool) -> Pieces:
        cursor, step = self._cursor, self._path[level]
        self._objects[level] += 1
        own_tag = self._tags.get(plain(self._path[level - 1])) if level else None
        tagged: Tagged = {}
        given: Tagged | None = None
        members: list[str] = []
        line, size, slip = cursor.line, 0, None
        yield self._open(own_key + "{")
        for _ in cursor.items("}"):
            key, name = self._key()
            if plain(name) == plain(step):
                if given is not None:
                    raise _twice(step, cursor.line)
                late = self._file_header + list(due if repeated or level + 1 == len(self._path) else ())
                scout = self._scouting is None and (own_tag or any(tag not in tagged for tag in late))
                given = self._headers_among(self._scout(level) if scout else tagged)
                yield from given.values()
                yield from self._along_path(key, level + 1, due.difference(given), repeated=repeated)
            elif (tag := self._tags.get(plain(name))) and cursor.peek() != "n":
                if tag in tagged:
                    raise _twice(tag, cursor.line)
                tagged[tag] = Piece(cursor.line, tag, key + cursor.value())
            else:
                slip = name if given is None and cursor.peek() == "[" and is_near(step, name) else slip
                if not own_tag or tag:
                    yield from self._filler(key)
                    continue
                members.append(key + cursor.value())
                if (size := size + len(members[-1])) > MAX_RECORD_BYTES:
                    raise too_long(f"header {own_tag}", line, "Name a smaller part of it as the header.")
        if given is None and slip:
            raise self._no_path(f"The object on line {line} of the file has a key much like that of", slip)
        if own_tag:
            tagged[own_tag] = Piece(line, own_tag, ",".join(members))
        if self._scouting == level:
            self._scouted.append((self._objects[level], tagged))
        yield from (piece for tag, piece in self._headers_among(tagged).items() if tag not in (given or ()))
        yield from (tagged[tag] for tag in self._footers if tag in tagged)
        yield self._close("}")

    def _headers_among(self, tagged: Tagged) -> Tagged:
        self._file_header = [tag for tag in self._file_header if tag not in tagged]
        return {tag: tagged[tag] for tag in self._headers if tag in tagged}

    def _scout(self, level: int) -> Tagged:
        if level not in self._scouts:
            walk = Walk(self._source, level)
            self._scouts[level] = walk, iter(walk)
        walk, pieces = self._scouts[level]
        while True:
            while not walk._scouted:
                next(pieces)
            number, tagged = walk._scouted.popleft()
            if number == self._objects[level]:
                return tagged

    def _filler(self, key: str) -> Pieces:
        """A value off the path. The writer puts back the commas between its parts."""
        for part in self._cursor.parts():
            yield Piece(self._cursor.line, FILLER, key + part)
            key = ""

    def _key(self) -> tuple[str, str]:
        """A member's start as written, and its key."""
        written = self._cursor.value()
        if not written.startswith('"'):
            raise broken(self._cursor.line, "expecting a key in double quotes")
        name: str = json.loads(written) if "\\" in written else written[1:-1]
        return written + self._cursor.take(":"), name[:1000]

    def _open(self, text: str) -> Piece:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(self._cursor.line)
        return Piece(self._cursor.line, FILLER, text)

    def _close(self, text: str) -> Piece:
        self._depth -= 1
        return Piece(self._cursor.line, FILLER, text)

    def _no_path(self, start: str, key: str = "") -> FtranError:
        return unreadable(
            f"{start} records_path, {self._source.request_type.file.records_path}.",
            "Check records_path under [file]. Leave it out if the file is itself the records.",
            f"It has {key[:100]!r}." if key else "",
        )


def _twice(key: str, line: int) -> FtranError:
    return unreadable(
        f"An object has the key {key} twice, the second time on line {line} of the file.",
        "Ask the sender to check the export and drop the file again.",
    )


def _no_group_header(tag: str, line: int) -> FtranError:
    return FtranError(
        Code.NO_HEADER,
        f"No object around the records on line {line} of the file has the key {tag}, their group's header.",
        "Ask the sender to check the export, or correct the group's tag.",
    )


def is_lines(head: str, request_type: RequestType) -> bool:
    """Whether each line stands alone, so that a broken one spoils no other. `head` starts the file."""
    if request_type.file.records_path:
        return False
    head = re.sub(r"\r\n?", "\n", head).lstrip(" \t\n")
    first, _, rest = head.partition("\n")
    cursor = Cursor(iter([head]))
    if head.startswith("["):
        with suppress(FtranError):
            if cursor.value() != first.rstrip():
                return False
            if has_array_records(request_type):
                # One line alone is a record, unless it holds the records.
                return bool(cursor.peek()) or not re.match(r"\[\s*[\[\]{]", first)
            return cursor.peek() == "{"
        return False
    if not head or re.fullmatch(r"\{\s*", first) or re.match(r'\s*"[^"\n]*"\s*:', rest):
        return False
    with suppress(FtranError):
        while cursor.peek() == "{":
            if "\n" in cursor.value() or (cursor.peek() == "{" and cursor.line == 1):
                return False
    return True


def frames_of(source: Document, *, lines: bool) -> Iterator[pl.DataFrame]:
    """The file's pieces. A line or an element that is a header or the like has no tag yet."""
    file = source.request_type.file
    if lines:
        frames = line_frames(source.stream, file.encoding, source.block_bytes)
        filled, untagged = pl.col(TEXT).str.contains(r"\S"), pl.lit(None, pl.String).alias(TAG)
        return (frame.filter(filled).select(LINE, untagged, TEXT) for frame in frames)
    return _frames(iter(Walk(source)) if file.records_path else _top_level(source), source.block_bytes)


def _top_level(source: Document) -> Pieces:
    """One array, or objects one after another."""
    cursor = Cursor(source.blocks())
    if cursor.peek() != "[":
        yield from cursor.records("")
        return
    yield Piece(cursor.line, FILLER, "[")
    yield from cursor.records("]")
    yield Piece(cursor.line, FILLER, "]")
    if cursor.peek():
        raise broken(cursor.line, "there is more after the array's end")


def _frames(pieces: Pieces, block_bytes: int) -> Iterator[pl.DataFrame]:
    parts: list[pl.DataFrame] = []
    rows: list[Piece] = []
    size = 0

    def gather() -> None:
        parts.append(pl.DataFrame(rows, schema=PIECE_SCHEMA, orient="row"))
        rows.clear()

    for piece in pieces:
        if isinstance(piece, Piece):
            rows.append(piece)
            size += len(piece.text) + 32
        else:
            gather()
            parts.append(piece)
            size += int(piece.estimated_size())
        if size >= block_bytes * 3 // 4:
            gather()
            yield pl.concat(parts, rechunk=True)
            parts.clear()
            size = 0
    gather()
    yield pl.concat(parts, rechunk=True)
