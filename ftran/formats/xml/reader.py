"""Reads an XML file as frames of pieces: records, with values from their ancestors, and tagged elements."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice, repeat
from typing import BinaryIO, NamedTuple
from xml.sax.saxutils import quoteattr

import polars as pl
from lxml import etree

from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.documents import PIECE_SCHEMA, Document, layout_of, rows_at_a_time
from ftran.formats.pieces import (
    BLOCK_BYTES,
    FILLER,
    MAX_INHERITED_BYTES,
    MAX_RECORD_BYTES,
    TAG,
    located,
    too_long_to_inherit,
    unreadable,
)
from ftran.formats.text import text_dialect
from ftran.formats.xml.children import ChildElements
from ftran.formats.xml.document import (
    ELEMENT_NO,
    IS_OPEN,
    STARTS_RUN,
    Element,
    Prolog,
    TextBlock,
    Tree,
    blocks_of,
    encoding_of,
    local,
    name_of,
    namespaces_in,
    parse_tagged,
    prolog_of,
    release_memory,
    tags_in,
    text_of_file,
)
from ftran.formats.xml.extractor import Extractor, Found, Matches, faults_of
from ftran.formats.xml.paths import Path
from ftran.read_ahead import map_ahead
from ftran.records.columns import LINE, TEXT, cell

_DECLARATIONS = "#declarations"
"""The namespace declarations that a piece's ancestors make."""
_IS_RECORD = pl.col(TAG).is_null()
_IS_FILLER = pl.col(TAG) == FILLER
_MAX_NAMESPACE_CHARACTERS = 10_000
_TOO_LARGE = etree.XPath(f"count(//*) > 200000 or string-length(/) > {2 * MAX_RECORD_BYTES}")
_FIRST_STEP = re.compile(r"(?:[\w.-]+:)?(\w[\w.-]*)")


class _Stretch(NamedTuple):
    """A tagged element, or the first of some records with only white space between them."""

    line: int
    tag: str | None
    is_open: bool
    element: Element


class _Extracted(NamedTuple):
    """Some pieces, with all that is needed of their elements."""

    pieces: pl.DataFrame
    own: Matches
    children: list[tuple[Matches, pl.DataFrame]]
    """For each kind, with their places."""


class XmlReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        # A tree takes up to forty times the memory of its text.
        self._source = Document(stream, request_type, block_bytes // 2)
        self._type = request_type
        self.layout = layout_of(request_type, {})
        self._paths = [Path(field.locator, field.join) for field in request_type.located_fields]
        self._children = [ChildElements(child) for child in request_type.children]
        own = [path for path in self._paths if not path.up]
        self._own = Extractor(own, [kind.path_set for kind in self._children])
        self._ancestors: list[_Ancestor] = []

    def __iter__(self) -> Iterator[pl.DataFrame]:
        stream, request_type, _ = source = self._source
        is_blank = not any(block.strip() for block in text_of_file(source))
        dialect = text_dialect(stream, encoding_of(stream, request_type.file.encoding))
        self.layout = layout_of(request_type, dialect | {"doctype": "", "holders": ""})
        if is_blank:
            return
        prolog = prolog_of(source)
        tagged = _TaggedElements(request_type, prolog.doctype)
        placement = _Placement(request_type, prolog.root)
        self._ancestors = [
            _Ancestor(source, prolog, [path for path in self._paths if path.up == up])
            for up in dict.fromkeys(path.up for path in self._paths if path.up)
        ]
        before = pl.DataFrame([(1, FILLER, prolog.text.lstrip())], PIECE_SCHEMA, orient="row")
        frames = self._frames(prolog, placement)
        # Each frame's groups cost as much as thousands of records, and a tree's size keeps blocks small.
        for frame in _gathered(frames, 4 * source.block_bytes) if request_type.groups else frames:
            self.layout = layout_of(
                request_type, dialect | {"doctype": prolog.doctype, "holders": placement.holders}
            )
            yield _with_start_tags(pl.concat([before, tagged.with_values(frame)], how="diagonal")).drop(
                pl.selectors.by_name(ELEMENT_NO, IS_OPEN, STARTS_RUN, _DECLARATIONS)
            )
            before = before.clear()
        placement.finish()
        for extractor in (
            self._own,
            *(one.extractor for one in self._ancestors),
            *tagged.extractors.values(),
        ):
            extractor.own.refuse_misspelled()
        for children in self._children:
            children.refuse_unread()

    def _frames(self, prolog: Prolog, placement: "_Placement") -> Iterator[pl.DataFrame]:
        tags = _tags_of(self._type)
        # It is made on the thread that grows it. All that needs no element is left to this one.
        tree = cache(lambda: Tree(prolog, tags, self._empty_children))

        def extract(block: TextBlock) -> tuple[list[_Extracted], bool]:
            parts = self._extracted(block, tree(), placement)
            tree().prune()
            return parts, _is_huge(block)

        for parts, was_huge in map_ahead(extract, blocks_of(self._source, prolog, tags), _is_huge):
            if was_huge:  # Its tree and its block must go before its text is copied any further.
                release_memory()
            yield from self._with_cells(parts)

    def _extracted(self, block: TextBlock, tree: Tree, placement: "_Placement") -> list[_Extracted]:
        elements = tree.grow(block)
        runs = _runs(block.pieces, elements)
        placement.check(block.pieces, runs, tree)
        pieces = _with_declarations(block.pieces, runs)
        if self._type.whole:
            texts = map(_standing_alone, pieces[TAG], pieces[TEXT], pieces[_DECLARATIONS])
            pieces = pieces.with_columns(pl.Series(TEXT, list(texts), pl.String))
        parts = []
        for part in pieces.iter_slices(rows_at_a_time(self._type)):
            numbers = part[ELEMENT_NO].filter(part[TAG].is_null()).to_list()
            records = list(map(elements.__getitem__, numbers))
            own, *found = self._own.matches(records, tree.namespaces)
            kinds = zip(self._children, found, strict=True)
            children = [(one, kind.places(part, records, one.owners)) for kind, one in kinds]
            parts.append(_Extracted(part, own, children))
        return parts

    def _empty_children(self, root: Element) -> None:
        """Those of the record that is being parsed: its whole tree could take hundreds of megabytes."""
        record: Element | None = root
        while record is not None and name_of(record) != local(self._type.file.record_tag or ""):
            record = next(record.iterchildren("*", reversed=True), None)
        counted = {*_tags_of(self._type), *(kind.name for kind in self._children if kind.name)}
        for kind in self._children:
            if record is not None and kind.can_be_emptied(self._own, self._children):
                kind.empty(record, self._own, counted)

    def _with_cells(self, parts: list[_Extracted]) -> Iterator[pl.DataFrame]:
        """For the parts of one block."""
        starts = [part.pieces[STARTS_RUN] & part.pieces[TAG].is_null() for part in parts]
        of_runs: dict[Path, Found] = {}
        for ancestor in self._ancestors:
            found = ancestor.columns(sum(int(one.sum()) for one in starts))
            of_runs |= zip(ancestor.extractor.paths, found, strict=True)
        names = dict(zip(self._paths, (field.name for field in self._type.located_fields), strict=True))
        runs_before = 0
        for (pieces, own, children), starts_run in zip(parts, starts, strict=True):
            rows, runs = pieces.select(
                row=pl.when(_IS_RECORD).then(_IS_RECORD.cum_sum() - 1),
                run=pl.when(_IS_RECORD).then(pl.lit(starts_run).cum_sum() + runs_before - 1),
            )
            runs_before += int(starts_run.sum())
            columns = {path: one.gather(rows) for path, one in zip(own.paths, own.columns(), strict=True)}
            columns |= {path: column.gather(runs) for path, column in of_runs.items()}
            frame = pieces.with_columns(
                *(columns[path].values.alias(cell(index)) for index, path in enumerate(self._paths)),
                *faults_of({names[path]: column for path, column in columns.items()}),
            )
            for kind, (matches, places) in zip(self._children, children, strict=True):
                frame = kind.add_to(frame, places, matches.columns())
            yield frame


def _is_huge(block: TextBlock) -> bool:
    return len(block.text) > 2 * BLOCK_BYTES


def _gathered(frames: Iterator[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Joined until their text, or their cells if there are many, have about this size."""
    held: list[pl.DataFrame] = []
    held_bytes = 0
    for frame in frames:
        held.append(frame)
        # A tagged element is parsed again, as a tree.
        weight = pl.when(_IS_RECORD | _IS_FILLER).then(1).otherwise(8)
        text_bytes = frame.select((pl.col(TEXT).str.len_bytes() * weight).sum()).item()
        held_bytes += max(text_bytes, 8 * frame.height * frame.width)
        if held_bytes >= size:
            yield pl.concat(held, how="diagonal_relaxed", rechunk=True)
            held, held_bytes = [], 0
    if held:
        yield pl.concat(held, how="diagonal_relaxed", rechunk=True)


def _tags_of(request_type: RequestType) -> dict[str, str | None]:
    """The TAG of each element that the request type names."""
    tagged = {local(line.tag): line.tag for line in request_type.tagged}
    return {**tagged, local(request_type.file.record_tag or ""): None}


def _runs(pieces: pl.DataFrame, elements: list[Element]) -> list[_Stretch]:
    rows = pieces[[LINE, TAG, IS_OPEN, ELEMENT_NO]].filter(pieces[STARTS_RUN]).iter_rows()
    return [_Stretch(line, tag, is_open, elements[number]) for line, tag, is_open, number in rows]


def _with_declarations(pieces: pl.DataFrame, runs: list[_Stretch]) -> pl.DataFrame:
    numbers, of_runs, parent = {"": 0}, [0], None
    for run in runs:
        if parent is (parent := run.element.getparent()):
            of_runs.append(of_runs[-1])
            continue
        written = _declarations(tuple(parent.nsmap.items()) if parent is not None else ())
        if len(written) > _MAX_NAMESPACE_CHARACTERS:
            raise unreadable(
                f"The namespaces declared around line {run.line} of the file are longer than the limit of "
                f"{_MAX_NAMESPACE_CHARACTERS:,} characters.",
                "Ask the sender to declare only those that the file uses.",
            )
        of_runs.append(numbers.setdefault(written, len(numbers)))
    of_rows = pl.Series(of_runs).gather(pieces[STARTS_RUN].cum_sum())
    return pieces.with_columns(pl.Series(_DECLARATIONS, list(numbers)).gather(of_rows))


@lru_cache(maxsize=1)
def _declarations(namespaces: tuple[tuple[str | None, str], ...]) -> str:
    return "".join(f" xmlns{f':{prefix}' if prefix else ''}={quoteattr(uri)}" for prefix, uri in namespaces)


def _standing_alone(tag: str | None, text: str, declarations: str) -> str:
    """A payload must declare the prefixes that it uses."""
    if tag is not None or "xmlns:" not in declarations:
        return text
    start = next(tags_in(text))
    needed = [
        declaration[0]
        for declaration in re.finditer(r""" xmlns:([^=]+)=(["']).*?\2""", declarations)
        if f"{declaration[1]}:" in text
        and not re.search(rf"\sxmlns:{re.escape(declaration[1])}\s*=", text[: start.end])
    ]
    return "".join([f"<{start.name}", *needed, text[len(start.name) + 1 :]])


def _with_start_tags(pieces: pl.DataFrame) -> pl.DataFrame:
    """An open element's end tag is filler, and needs a start tag even where a subset leaves its piece out."""
    if not pieces[IS_OPEN].any():
        return pieces
    pieces = pieces.with_row_index()
    start_tag = pl.col(TEXT).str.extract(r"^(<[^ \t\n>]+)") + ">"
    fillers = pieces.filter(IS_OPEN).select("index", LINE, pl.lit(FILLER).alias(TAG), start_tag)
    return pl.concat([fillers, pieces], how="diagonal").sort("index", maintain_order=True).drop("index")


class _TaggedElements:
    """Headers, footers and addenda. Each is parsed again alone, so that no path sees the records in it."""

    def __init__(self, request_type: RequestType, doctype: str) -> None:
        self._doctype = doctype
        self.extractors = {
            line.tag: Extractor(list(map(Path, dict.fromkeys(line.locators)))) for line in request_type.tagged
        }
        self._may_come_late: dict[str, list[Path]] = {}

    def with_values(self, pieces: pl.DataFrame) -> pl.DataFrame:
        found: dict[str, pl.Series] = {}
        for tag, extractor in self.extractors.items():
            rows = pieces[TAG].eq_missing(tag).arg_true()
            if rows.is_empty() or not extractor.paths:
                continue
            elements = parse_tagged(pieces[rows].select(TEXT, _DECLARATIONS).iter_rows(), self._doctype)
            columns = extractor.columns(elements, namespaces_in(elements[0].getroottree().getroot()))
            for path, (values, faults) in zip(extractor.paths, columns, strict=True):
                for at in faults.is_not_null().arg_true() if faults.count() else ():
                    raise unreadable(
                        f"{path.locator} of {tag} (line {pieces[LINE][rows[at]]} of the file) {faults[at]}.",
                        "Make the path more exact, or ask the sender to check the export.",
                    )
                name = located(path.locator)
                column = found.get(name, pl.Series(name, dtype=pl.String).clear(pieces.height))
                found[name] = column.scatter(rows, values)
        pieces = pieces.with_columns(**found)
        if self._may_come_late or pieces[IS_OPEN].any():
            self._refuse_late_values(pieces)
        return pieces

    def _refuse_late_values(self, pieces: pl.DataFrame) -> None:
        """A header that holds the records is read up to the first of them. A value after that is no null."""
        for piece in pieces.filter(~_IS_RECORD).iter_rows(named=True):
            if tag := piece[TAG]:
                self._may_come_late[tag] = [
                    path
                    for path in self.extractors[tag].paths
                    if piece[IS_OPEN]
                    and path.locator[0] != "@"
                    and piece[located(path.locator)] == (None if path.finds_nodes else "")
                ]
            elif any(self._may_come_late.values()):
                for one in tags_in(piece[TEXT]):
                    self._refuse_if_late(local(one.name), piece[LINE], ends=one.depth_change < 0)

    def _refuse_if_late(self, name: str, line: int, *, ends: bool) -> None:
        for tag, paths in self._may_come_late.items():
            if ends and name == local(tag):
                paths.clear()
            for path in (path for path in paths if not ends and name in path.names):
                raise unreadable(
                    f"{path.locator} of {tag} comes after a record, near line {line} of the file.",
                    "Name that element as a footer, or give a field a `source` that starts with ../.",
                )


_Found = tuple[str | None, ...]
"""For each path its value, and then for each its fault."""


@dataclass(slots=True)
class _Wait:
    """Runs of records, one after another, that wait for the end of their ancestor."""

    ancestor: Element | None
    line: int
    runs: int = 1
    found: _Found | None = None


class _Ancestor:
    """The values of paths that all go up to the same ancestor.

    It reads the file itself, ahead of the records, so that a path sees the ancestor's later children too.
    """

    def __init__(self, source: Document, prolog: Prolog, paths: list[Path]) -> None:
        self.extractor = Extractor(paths)
        self._up, self._locator = paths[0].up, paths[0].locator
        self._needed = {name for path in paths for name in path.names}
        self._tree = Tree(prolog, _tags_of(source.request_type))
        self._of_runs = self._read(source, prolog)

    def columns(self, runs: int) -> list[Found]:
        """For the next so many runs of records."""
        width = len(self.extractor.paths)
        rows = list(islice(self._of_runs, runs))
        series = [pl.Series([row[index] for row in rows], dtype=pl.String) for index in range(2 * width)]
        return list(map(Found, series[:width], series[width:]))

    def _read(self, source: Document, prolog: Prolog) -> Iterator[_Found]:
        waiting: deque[_Wait] = deque()
        unfinished: list[_Wait] = []
        around_records: set[Element] = set()
        for whole in blocks_of(source, prolog, _tags_of(source.request_type)):
            block = whole.without_records(local(source.request_type.file.record_tag or ""))
            runs = _runs(block.pieces, self._tree.grow(block))
            unfinished += self._queue(runs, waiting)
            still_open = set(self._tree.unfinished())
            around_records = still_open.intersection(
                runs[-1].element.iterancestors() if runs else around_records
            )
            self._evaluate([wait for wait in unfinished if wait.ancestor not in still_open])
            unfinished = [wait for wait in unfinished if wait.found is None]
            del runs
            self._prune(around_records)
            if not block.last and _TOO_LARGE(self._tree.root):
                raise unreadable(
                    f"{self._locator} leads through too large a part of the file to hold in memory.",
                    "Go up no further than needed, as in ../Id, or take the value from a [header].",
                )
            while waiting and (found := waiting[0].found) is not None:
                yield from repeat(found, waiting.popleft().runs)

    def _queue(self, runs: list[_Stretch], waiting: deque[_Wait]) -> Iterator[_Wait]:
        for run in (run for run in runs if not run.tag):
            ancestor = self._above(run.element)
            if waiting and waiting[-1].ancestor is ancestor and waiting[-1].found is None:
                waiting[-1].runs += 1
            else:
                waiting.append(_Wait(ancestor, run.line))
                yield waiting[-1]

    def _above(self, record: Element) -> Element | None:
        for level, ancestor in enumerate(record.iterancestors(), 1):
            if self._up in (level, name_of(ancestor)) or (self._up == "/" and ancestor.getparent() is None):
                return ancestor
        return None

    def _evaluate(self, waits: list[_Wait]) -> None:
        paths = self.extractor.paths
        ancestors = list(dict.fromkeys(wait.ancestor for wait in waits if wait.ancestor is not None))
        found: dict[Element | None, _Found] = {None: (None,) * 2 * len(paths)}
        if ancestors:
            values, faults = zip(
                *self.extractor.columns(ancestors, self._tree.namespaces, in_order=False), strict=True
            )
            found |= zip(ancestors, zip(*values, *faults, strict=True), strict=True)
            for path, column in zip(paths, values, strict=True):
                for at in (column.str.len_bytes() > MAX_INHERITED_BYTES).arg_true():
                    line = next(wait.line for wait in waits if wait.ancestor is ancestors[at])
                    raise too_long_to_inherit(f"{path.locator}, for the record on line {line} of the file,")
        for wait in waits:
            wait.found, wait.ancestor = found[wait.ancestor], None

    def _prune(self, around_records: set[Element]) -> None:
        """Drop the finished elements, but for those that a path may need."""
        for level, element in enumerate(self._tree.unfinished()):
            if level and element not in around_records and name_of(element) in self._needed:
                break
            for child in element[:-1]:
                if name_of(child) not in self._needed:
                    child.clear()  # lxml would take quadratic time to detach it whole.
                    element.remove(child)


class _Placement:
    """Checks that the records are where the request type expects them, and that none is missed."""

    def __init__(self, request_type: RequestType, root: str) -> None:
        root_tag = request_type.file.root_tag
        if root_tag and local(root_tag) != root:
            raise unreadable(
                f"The file's root element is not {root_tag}, which root_tag names.",
                "Check that the file is of this request type, and root_tag under [file].",
                f"It is {root[:100]}.",
            )
        self._record_tag = local(request_type.file.record_tag or "")
        self._any_spelling = "(?i)" + "[-_]?".join(map(pl.escape_regex, re.sub("[-_]", "", self._record_tag)))
        self._other_spellings: dict[str, int] = {}
        self._groups: dict[str, Element | None] = dict.fromkeys(
            group.header.tag for group in request_type.groups
        )
        self._around = {root}
        # A stated count shows missed records by itself.
        is_counted = any(control.count for control in request_type.file_controls)
        steps = (_FIRST_STEP.match(str(field.locator)) for field in request_type.located_fields)
        self._field_elements = set() if is_counted else {step[1] for step in steps if step}
        self._seen_elements: set[str] = set()
        self.holders = ""
        """The names of the elements between the root and the first record."""

    def check(self, pieces: pl.DataFrame, runs: list[_Stretch], tree: Tree) -> None:
        checked = None
        for line, tag, is_open, element in runs:
            if tag in self._groups:
                self._groups[tag], checked = element if is_open else element.getparent(), None
            elif not tag and (checked is None or element.getparent() is not checked):
                self._check_record(element, line)
                checked = element.getparent()
        still_open = tree.unfinished()
        self._groups = {tag: group if group in still_open else None for tag, group in self._groups.items()}
        fillers = pieces.filter(_IS_FILLER)
        if not self.holders:
            names = (local(tag.name) for text in fillers[TEXT] for tag in tags_in(text))
            self._seen_elements |= self._field_elements.intersection(names)
        near = fillers.filter(pl.col(TEXT).str.contains(rf"[<:]{self._any_spelling}[\s/>]"))
        for line, text in near.select(LINE, TEXT).iter_rows():
            self._note_other_spellings(text, line)

    def finish(self) -> None:
        for name, line in self._other_spellings.items():
            if name not in self._around:
                raise unreadable(
                    f"Line {line} of the file has the record_tag {self._record_tag} in another spelling.",
                    "In XML, letter case matters. Correct record_tag, or have the file corrected.",
                    f"It has {name}.",
                )
        if not self.holders and 2 * len(self._seen_elements) > len(self._field_elements):
            raise unreadable(
                f"The file has no {self._record_tag}, which record_tag names, but it has the fields' "
                f"elements, such as {min(self._seen_elements)}.",
                "Set record_tag under [file] to the element around each record.",
            )

    def _check_record(self, record: Element, line: int) -> None:
        ancestors = list(record.iterancestors())
        names = list(map(name_of, ancestors[:-1]))
        self._around.update(names)
        self.holders = self.holders or " ".join(names) + " "
        for tag, group in self._groups.items():
            if group not in ancestors:
                raise FtranError(
                    Code.NO_HEADER,
                    f"The record on line {line} of the file has no {tag} around it or before it in its own "
                    "part of the file.",
                    "Ask the sender to check the export, or correct the group's tag.",
                )

    def _note_other_spellings(self, filler: str, line: int) -> None:
        for tag in tags_in(filler):
            name = local(tag.name)
            is_new = name not in self._other_spellings and len(self._other_spellings) < 100
            if is_new and tag.depth_change >= 0 and re.fullmatch(self._any_spelling, name):
                self._other_spellings[name] = line + filler.count("\n", 0, tag.start)
