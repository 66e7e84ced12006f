"""The shape of a JSON file: where its records are, and the paths to their values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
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
)
from ftran.errors import FtranError
from ftran.formats.documents import Document, Fault, too_deep
from ftran.formats.json.scanner import STRING, Cursor, check_bounds
from ftran.formats.json.values import Number, parse, steps_of, text_of
from ftran.formats.pieces import BLOCK_BYTES, MAX_NESTING
from ftran.records.columns import FAULT, TEXT, cell

Keys = tuple[str, ...]

_MAX_LOOKS = 10_000
_CONTROL_KEY = f'(?i)^"(?:{HEADER_WORDS}|{FOOTER_WORDS})":'


def describe_json(stream: BinaryIO, shape: Shape) -> None:
    if path := _records_path(Cursor(Document(stream, shape.request_type(), BLOCK_BYTES).blocks())):
        shape.file["records_path"] = path
    kinds: dict[Keys, set[type]] = defaultdict(set)
    for block in shape.reading(stream):
        members = block.lines.filter(pl.col(TEXT).str.contains(_CONTROL_KEY))[TEXT]
        for record in _objects("{" + members.head(2) + "}"):
            _take_control(record, shape)
        texts = block.records.filter(pl.col(FAULT).is_null()).select(_whole(block.records)).to_series()
        # Records that differ only in their values show nothing new.
        outlines = texts.str.replace_all(rf'({STRING}\s*:)|(")[^"\\]*(?:\\.[^"\\]*)*"|[-0-9.]+', "${1}${2}")
        for record in _objects(texts.filter(outlines.is_first_distinct())):
            if path or not _take_control(record, shape):
                for keys, value in _leaves(record):
                    kinds[keys] |= set() if value is None else {type(value)}
                check_width(len(kinds))
    holders = {keys[:count] for keys in kinds for count in range(1, len(keys))}
    for keys, kind in kinds.items():
        source = ".".join(keys)
        if list in kind:
            shape.notes.append(
                f"Not read: {source} is an array. A field can take one element, as in {source}[0]. "
                f"If its elements are the records, set records_path to {path}{'.' * bool(path)}{source}."
            )
        elif keys in holders and not kind:
            continue
        elif not _is_path(source) or any(kinds.get(keys[:count]) for count in range(1, len(keys))):
            shape.notes.append(f"Not read: no path can reach {source} in every record.")
        elif keys in holders:
            shape.notes.append(f"Not read: {source} is an object in some records, and a value in others.")
        else:
            shape.columns.append(SampleColumn(source, source, native=kind == {Number}))
    if not shape.columns:
        raise no_records()


def _whole(records: pl.DataFrame) -> pl.Expr:
    return pl.coalesce(TEXT, *([cell(0)] if cell(0) in records.columns else []))


def _records_path(cursor: Cursor) -> str:
    """In a file that is one object, the path to its longest array of objects."""
    if cursor.peek() != "{":
        return ""
    lengths: Counter[Keys] = Counter()
    with suppress(FtranError):  # This is only a look: the reader proper reports what is wrong.
        lengths.update(filter(None, islice(_elements(cursor, ()), _MAX_LOOKS)))
        if cursor.peek() == "{":
            return ""
    paths = (".".join(keys) for keys, _ in lengths.most_common())
    return next(filter(_is_path, paths), "")


def _elements(cursor: Cursor, keys: Keys) -> Iterator[Keys]:
    """For each object in an array, the array's path; for each other value, an empty one."""
    if len(keys) > MAX_NESTING:
        raise too_deep(cursor.line)
    if cursor.peek() == "{":
        for _ in cursor.items("}"):
            key = str(json.loads(cursor.value()))
            cursor.take(":")
            yield from _elements(cursor, (*keys, key))
    elif cursor.peek() == "[":
        for _ in cursor.items("]"):
            yield keys if cursor.value().startswith("{") else ()
    else:
        cursor.value()
        yield ()


def _is_path(source: str) -> bool:
    steps = steps_of(source)
    return "" not in steps and bool(steps) and ".".join(steps) == source


def _objects(texts: pl.Series) -> Iterator[dict[str, Any]]:
    for text in texts.drop_nulls():
        check_bounds(text, 1)
        with suppress(ValueError, Fault):
            if isinstance(value := parse(text), dict):
                yield value


def _leaves(value: dict[str, Any], keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _leaves(item, (*keys, key))
        else:
            yield (*keys, key), item


def _take_control(member: dict[str, Any], shape: Shape) -> bool:
    """Whether an object is a header or a footer: one such key, with an object under it."""
    tag, inside = next(iter(member.items()), ("", None))
    if len(member) > 1 or not isinstance(inside, dict):
        return False
    leaves = {".".join(keys): value for keys, value in _leaves(inside) if isinstance(value, str | Number)}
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
