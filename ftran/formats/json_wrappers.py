"""Walks the objects and arrays around the records, down `records_path`.

The keys of an object have no order, so its headers are yielded before its records and its footers after
them, wherever they are written. A second walk runs ahead to fetch a header that comes late.
"""

import json
from collections import Counter, deque
from collections.abc import Iterator

import polars as pl

from ftran.errors import Code, FtranError
from ftran.formats.json_cursor import Cursor, broken
from ftran.formats.json_values import is_near, steps_of
from ftran.formats.json_xml_frames import Piece, Source, too_deep, too_long
from ftran.formats.json_xml_values import plain
from ftran.formats.pieces import FILLER, MAX_NESTING, MAX_RECORD_BYTES, unreadable

Pieces = Iterator[Piece | pl.DataFrame]
Tagged = dict[str, Piece]


class Walk:
    def __init__(self, source: Source, scouting: int | None = None) -> None:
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
