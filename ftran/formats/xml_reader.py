"""Reads an XML file as frames of pieces."""

import re
from collections.abc import Iterator
from itertools import repeat
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.json_xml_frames import PIECE_SCHEMA, Source, layout_of, rows_at_a_time, with_located
from ftran.formats.json_xml_shapes import with_cells
from ftran.formats.json_xml_values import Fault
from ftran.formats.pieces import BLOCK_BYTES, TAG, unreadable
from ftran.formats.text import text_dialect
from ftran.formats.xml_markup import REST_OF_TAG, encoding_of, text_of_file
from ftran.formats.xml_paths import Element, Path
from ftran.formats.xml_placement import Placement
from ftran.formats.xml_records import NAMESPACES, XmlRecords
from ftran.formats.xml_scanner import Scanner, Stretch
from ftran.formats.xml_skeleton import Skeleton, Values, values_from_ancestors
from ftran.formats.xml_tagged import XmlTagged
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, cell

_MAX_NAMESPACE_CHARACTERS = 10_000


class XmlReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        # A tree takes up to forty times the memory of its text.
        self._source = Source(stream, request_type, block_bytes // 2)
        self._fields = [(field, Path(field.locator)) for field in request_type.located_fields]
        self.layout = layout_of(request_type, {})

    def __iter__(self) -> Iterator[pl.DataFrame]:
        stream, request_type, _ = source = self._source
        is_blank = not any(block.strip() for block in text_of_file(source))
        dialect = text_dialect(stream, encoding_of(stream, request_type.file.encoding))
        self.layout = layout_of(request_type, dialect | {"doctype": "", "holders": ""})
        if is_blank:
            return
        scanner = Scanner(source)
        doctype = dialect["doctype"] = scanner.prolog.doctype
        skeleton, tagged = Skeleton(scanner), XmlTagged(request_type, doctype)
        placement = Placement(request_type, scanner)
        from_ancestors = [
            (indexes, values_from_ancestors(source, [self._fields[i][1] for i in indexes]))
            for indexes in self._by_ancestor()
        ]
        for stretch in scanner:
            nodes = skeleton.grow(stretch)
            placement.check(stretch, nodes)
            self.layout = msgspec.structs.replace(
                self.layout, dialect=dialect | {"holders": placement.holders}
            )
            namespaces = _namespaces(stretch, nodes)
            del nodes
            skeleton.prune()
            if request_type.whole:
                stretch.texts = list(map(_standing_alone, stretch.tags, stretch.texts, namespaces))
            numbers = {written: number for number, written in enumerate(dict.fromkeys(namespaces))}
            columns = {LINE: stretch.lines, TAG: stretch.tags, TEXT: stretch.texts}
            frame = pl.DataFrame(columns, schema=PIECE_SCHEMA).with_columns(
                pl.Series(NAMESPACES, list(map(numbers.get, namespaces)), pl.UInt32)
            )
            found = {}
            for row in frame[TAG].is_not_null().arg_true() if request_type.tagged else ():
                line, tag, text = stretch.lines[row], stretch.tags[row], stretch.texts[row]
                if tag:
                    found[row] = tagged.values(line, tag, text, namespaces[row])
                else:
                    tagged.refuse_late_values(line, text)
            frame = with_located(frame, found, (path.locator for path in tagged.paths))
            of_records = {namespaces[mark.row] for mark in stretch.marks if not mark.tag}
            records = XmlRecords(self._fields, doctype, {numbers[written]: written for written in of_records})
            outside = self._outside(stretch, from_ancestors)
            size = rows_at_a_time(request_type)
            for start in range(0, frame.height, size):
                pieces = with_cells(frame.slice(start, size), records, len(self._fields)).drop(NAMESPACES)
                yield pieces if outside is None else _merged(pieces, outside.slice(start, size))
        placement.finish()
        for path in (*(path for _, path in self._fields), *tagged.paths):
            path.refuse_slip()

    def _by_ancestor(self) -> list[list[int]]:
        """The fields whose paths leave the record, by where they go up to."""
        indexes: dict[int | str, list[int]] = {}
        for index, (_, path) in enumerate(self._fields):
            if path.up:
                indexes.setdefault(path.up, []).append(index)
        return list(indexes.values())

    def _outside(
        self, stretch: Stretch, sources: list[tuple[list[int], Iterator[Values]]]
    ) -> pl.DataFrame | None:
        """For each piece, the cells that come from ancestors, with FAULT and FAULT_FIELD."""
        if not sources:
            return None
        indexes = [index for some, _ in sources for index in some]
        rows: list[list[str | None]] = []
        run_of_row: list[int | None] = [None] * len(stretch.texts)
        for mark in (mark for mark in stretch.marks if not mark.tag):
            row: list[str | None] = [None, None]
            values = (value for _, source in sources for value in next(source))
            for index, value in zip(indexes, values, strict=True):
                row.append(None if isinstance(value, Fault) else value)
                if isinstance(value, Fault):
                    name = self._fields[index][0].name
                    row[:2] = value.added_to(row[0], name), row[1] or name
            if not rows or row != rows[-1]:
                rows.append(row)
            run_of_row[mark.row : mark.row + mark.count] = repeat(len(rows) - 1, mark.count)
        schema = dict.fromkeys([FAULT, FAULT_FIELD, *map(cell, indexes)], pl.String)
        runs = pl.DataFrame(rows, schema=schema, orient="row")
        return runs.select(pl.all().gather(pl.Series(run_of_row, dtype=pl.UInt32)))


def _merged(pieces: pl.DataFrame, outside: pl.DataFrame) -> pl.DataFrame:
    faults = pl.concat_str(FAULT, pl.lit(outside[FAULT]), separator=" ", ignore_nulls=True)
    return pieces.with_columns(
        *outside.drop(FAULT, FAULT_FIELD),
        faults.replace("", None),
        pl.col(FAULT_FIELD).fill_null(pl.lit(outside[FAULT_FIELD])),
    )


def _namespaces(stretch: Stretch, nodes: list[Element]) -> list[str]:
    """For each piece, the declarations that its ancestors make."""
    of_rows = [""] * len(stretch.texts)
    declared: dict[str | None, str] = {}
    written, parent = "", None
    for mark, node in zip(stretch.marks, nodes, strict=True):
        moved = parent is not (parent := node.getparent())
        if moved and (in_scope := {} if parent is None else parent.nsmap) != declared:
            declared = in_scope
            written = "".join(
                f" xmlns{f':{prefix}' if prefix else ''}={quoteattr(uri)}" for prefix, uri in declared.items()
            )
            if len(written) > _MAX_NAMESPACE_CHARACTERS:
                raise unreadable(
                    f"The namespaces declared around line {stretch.lines[mark.row]} of the file are longer "
                    f"than the limit of {_MAX_NAMESPACE_CHARACTERS:,} characters.",
                    "Ask the sender to declare only those that the file uses.",
                )
        of_rows[mark.row : mark.row + mark.count] = repeat(written, mark.count)
    return of_rows


def _standing_alone(tag: str | None, text: str, namespaces: str) -> str:
    """A payload must declare the prefixes that it uses."""
    if tag is not None or "xmlns:" not in namespaces:
        return text
    name, rest = re.findall(rf"\A(<[^\s/>]+)({REST_OF_TAG})", text)[0]
    needed = [
        declaration[0]
        for declaration in re.finditer(r""" xmlns:([^=]+)=(["']).*?\2""", namespaces)
        if f"{declaration[1]}:" in text and not re.search(rf"\sxmlns:{re.escape(declaration[1])}\s*=", rest)
    ]
    return "".join([name, *needed, text[len(name) :]])
