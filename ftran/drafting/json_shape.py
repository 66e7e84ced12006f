"""The shape of a JSON file: where its records are, and the paths to their values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, BinaryIO

import polars as pl

from ftran.drafting.shape import (
    FOOTER_WORDS,
    HEADER_WORDS,
    SampleColumn,
    Shape,
    Tagged,
    check_width,
    no_records,
    none_readable,
)
from ftran.drafting.table_shape import is_names
from ftran.errors import FtranError
from ftran.formats.documents import Document, Fault, too_deep
from ftran.formats.json.scanner import STRING, Cursor, check_bounds
from ftran.formats.json.values import Number, parse, steps_of, text_of, value_or_fault
from ftran.formats.pieces import BLOCK_BYTES, MAX_NESTING
from ftran.formats.table import SAMPLE_ROWS, Row
from ftran.records.columns import FAULT, LINE, TEXT, cell

Keys = tuple[str, ...]

_ELEMENT = "[]"
"""In a path, any element of the array before it."""
_MAX_LOOKS = 10_000
_CONTROL_KEY = f'(?i)^"(?:{HEADER_WORDS}|{FOOTER_WORDS})":'
_COLUMN_WORDS = "(?i)(?:col|column|field|header)_?(?:name|header)?s"
_STARTS_WITH_ARRAYS = r"\s*\[(?:\s*\[|[^\r\n]*\][ \t]*[\r\n]\s*\[)"


@dataclass
class _Array:
    """The elements of an array that may hold the records."""

    objects: int = 0
    arrays: int = 0
    names: list[str] = field(default_factory=list)
    """Where its key says that it lists columns: each element, or its `name`."""

    def add(self, text: str, lists_columns: bool) -> None:
        self.objects += text.startswith("{")
        self.arrays += text.startswith("[")
        if lists_columns and not text.startswith("["):
            value = value_or_fault(text)
            name = value.get("name") if isinstance(value, dict) else value
            self.names.append(name if isinstance(name, str) else "")


def describe_json(stream: BinaryIO, shape: Shape, head: str) -> None:
    found = _arrays(Cursor(Document(stream, shape.request_type(), BLOCK_BYTES).blocks()))
    path = _records_path(found, shape)
    by_place = found[path].arrays > found[path].objects if path else bool(re.match(_STARTS_WITH_ARRAYS, head))
    kinds = _kinds(stream, shape, by_place)
    names = _names_of_places(found, len({keys[0] for keys in kinds}), shape) if by_place else {}
    inside = _take_elements(kinds)
    holders = {keys[:count] for keys in kinds for count in range(1, len(keys))}
    for keys, kind in kinds.items():
        source = ".".join([f"[{keys[0]}]", *keys[1:]] if by_place else keys)
        if list in kind and _is_path(".".join(keys)) and (own := _child_columns(inside[keys], source, shape)):
            shape.children[source] = own
        elif list in kind:
            records = (
                f" If its elements are the records, set records_path to {path}{'.' * bool(path)}{source}."
            )
            shape.notes.append(
                f"Not read: {source} is an array. A field can take one element, as in {source}[0]."
                + records * (not by_place)
            )
        elif keys in holders and not kind:
            continue
        elif not _is_path(".".join(keys)) or any(kinds.get(keys[:count]) for count in range(1, len(keys))):
            shape.notes.append(f"Not read: no path can reach {source} in every record.")
        elif keys in holders:
            shape.notes.append(f"Not read: {source} is an object in some records, and a value in others.")
        else:
            label = ".".join([names.get(keys[0], ""), *keys[1:]]) if by_place else source
            shape.columns.append(SampleColumn(label, source, native=kind == {Number}))
    if not shape.columns:
        shape.notes += [f"{source} is an array, and they have no single value." for source in shape.children]
        raise none_readable(shape.notes[-1]) if kinds else no_records()


def _take_elements(kinds: dict[Keys, set[type]]) -> dict[Keys, dict[Keys, set[type]]]:
    """Remove the paths inside arrays, and give them by their array. A lone object there is an element too."""
    inside: dict[Keys, dict[Keys, set[type]]] = defaultdict(lambda: defaultdict(set))
    for keys in list(kinds):
        if end := next((n for n in range(1, len(keys)) if list in kinds.get(keys[:n], ())), None):
            rest = keys[end + 1 :] if keys[end] == _ELEMENT else keys[end:]
            inside[keys[:end]][rest] |= kinds.pop(keys)
    return inside


def _child_columns(kinds: dict[Keys, set[type]], source: str, shape: Shape) -> list[SampleColumn]:
    """Of an array's elements. A list of plain values in one is joined."""
    inside, columns = _take_elements(kinds), []
    holders = {keys[:count] for keys in kinds for count in range(len(keys))}
    for keys, kind in kinds.items():
        path = ".".join(keys) or "."
        is_plain = list not in kind or (
            bool(keys) and all(not below and list not in its for below, its in inside[keys].items())
        )
        if is_plain and keys not in holders and (not keys or _is_path(path)):
            join = "\n" if list in kind else None
            columns.append(SampleColumn(path.strip(".") or "value", path, kind == {Number}, join))
        elif kind and keys:
            shape.notes.append(f"Not read: {path}, in {source}, is no single value. A child has no children.")
        elif kind and holders:
            shape.notes.append(f"Not read: the elements of {source} that are no objects fail their records.")
    return columns


def _kinds(stream: BinaryIO, shape: Shape, by_place: bool) -> dict[Keys, set[type]]:
    """What the records hold at each path. It also finds the header and the footer."""
    kinds: dict[Keys, set[type]] = defaultdict(set)
    cause, first_rows = "", list[Row]()
    # One field with a place has the reader take arrays for records.
    for block in replace(shape, columns=[SampleColumn("", "[0]")] * by_place).reading(stream):
        members = block.lines.filter(pl.col(TEXT).str.contains(_CONTROL_KEY))[TEXT]
        for record in _objects("{" + members.head(2) + "}"):
            _take_control(record, shape)
        for line, fault in block.records.drop_nulls(FAULT).head(1).select(LINE, FAULT).iter_rows():
            cause = cause or f"Line {line}: {fault}"
        texts = block.records.select(_whole(block.records)).to_series()
        if by_place:
            first_rows += map(_as_row, _objects(texts.head(SAMPLE_ROWS - len(first_rows)), list))
        # Records that differ only in their values show nothing new.
        outlines = texts.str.replace_all(rf'({STRING}\s*:)|(")[^"\\]*(?:\\.[^"\\]*)*"|[-0-9.]+', "${1}${2}")
        for record in _objects(texts.filter(outlines.is_first_distinct()), list if by_place else dict):
            if by_place or "records_path" in shape.file or not _take_control(record, shape):
                for keys, value in _leaves(record):
                    kinds[keys] |= set() if value is None else {type(value)}
                check_width(len(kinds))
    if cause and not kinds:
        raise none_readable(cause)
    if len(first_rows) > 1 and is_names(first_rows[0], first_rows[1:]):
        shape.notes.append(
            "The first array may name the columns, but is read as a record. If so, have it left out."
        )
    return kinds


def _as_row(record: dict[str, Any]) -> Row:
    return Row(
        0, [_text(value) if isinstance(value, str | Number) else "" for value in record.values()], None
    )


def _whole(records: pl.DataFrame) -> pl.Expr:
    return pl.coalesce(TEXT, *([cell(0)] if cell(0) in records.columns else []))


def _arrays(cursor: Cursor) -> dict[str, _Array]:
    """In a file that is one object, its arrays by their paths."""
    found: dict[str, _Array] = defaultdict(_Array)
    if cursor.peek() != "{":
        return {}
    with suppress(FtranError):  # This is only a look: the reader proper reports what is wrong.
        for keys, text in islice(_elements(cursor, ()), _MAX_LOOKS):
            if text and _is_path(path := ".".join(keys)):
                found[path].add(text, re.fullmatch(_COLUMN_WORDS, keys[-1]) is not None)
        if cursor.peek() == "{":
            return {}
    return found


def _records_path(found: dict[str, _Array], shape: Shape) -> str:
    """The longest array of objects or of arrays, other than one that names the columns of such arrays."""
    any_arrays = any(array.arrays for array in found.values())
    lengths = Counter(
        {
            path: array.objects + array.arrays
            for path, array in found.items()
            if not (any_arrays and array.names)
        }
    )
    if not (paths := [path for path, length in lengths.most_common() if length]):
        return ""
    shape.file["records_path"] = paths[0]
    shape.notes += [
        f"Not read: {other} is an array too. If its elements are the records, set records_path to it, "
        "and write the fields anew."
        for other in paths[1:10]
    ]
    return paths[0]


def _names_of_places(found: dict[str, _Array], width: int, shape: Shape) -> dict[str, str]:
    path = next((path for path, array in found.items() if len(array.names) == width), None)
    advice = f"Their names are from {path}, which a run does not read." if path else "Give them better names."
    shape.notes.append(f"The records are arrays, so the fields need their values to stay in place. {advice}")
    return {str(place): name for place, name in enumerate(found[path].names)} if path else {}


def _elements(cursor: Cursor, keys: Keys) -> Iterator[tuple[Keys, str]]:
    """The path and the text of each element of an array; for each other value, no text."""
    if len(keys) > MAX_NESTING:
        raise too_deep(cursor.line)
    if cursor.peek() == "{":
        for _ in cursor.items("}"):
            key = str(json.loads(cursor.value()))
            cursor.take(":")
            yield from _elements(cursor, (*keys, key))
    elif cursor.peek() == "[":
        for _ in cursor.items("]"):
            yield keys, cursor.value()
    else:
        cursor.value()
        yield keys, ""


def _is_path(source: str) -> bool:
    steps = steps_of(source)
    return "" not in steps and bool(steps) and ".".join(steps) == source


def _objects(texts: pl.Series, kind: type = dict) -> Iterator[dict[str, Any]]:
    """Those of the kind. An array comes as an object whose keys are its places."""
    for text in texts.drop_nulls():
        check_bounds(text, 1)
        with suppress(ValueError, Fault):
            value = parse(text)
            if issubclass(type(value), kind):
                yield value if kind is dict else {str(place): item for place, item in enumerate(value)}


def _leaves(value: dict[str, Any], keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _leaves(item, (*keys, key))
        else:
            yield (*keys, key), item
        for element in item if isinstance(item, list) else ():
            yield from _leaves({_ELEMENT: element}, (*keys, key))


def _take_control(member: dict[str, Any], shape: Shape) -> bool:
    """Whether an object is a header or a footer: one such key, with an object under it."""
    tag, inside = next(iter(member.items()), ("", None))
    if len(member) > 1 or not isinstance(inside, dict):
        return False
    single = ((keys, value) for keys, value in _leaves(inside) if _ELEMENT not in keys)
    leaves = {".".join(keys): value for keys, value in single if isinstance(value, str | Number)}
    tagged = Tagged(tag, {path: _text(value) for path, value in leaves.items() if _is_path(path)})
    if re.fullmatch(HEADER_WORDS, tag, re.IGNORECASE):
        shape.header = tagged
    elif re.fullmatch(FOOTER_WORDS, tag, re.IGNORECASE):
        shape.footer = tagged
    return tagged in (shape.header, shape.footer)


def _text(value: str | Number) -> str:
    with suppress(Fault):
        return text_of(value) or ""
    return ""
