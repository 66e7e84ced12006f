"""JSON: an array of records, a record on each line, or records under `records_path`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.errors import FtranError
from ftran.formats.json_cursor import Cursor, broken
from ftran.formats.json_records import JsonRecords
from ftran.formats.json_tagged import JsonTagged
from ftran.formats.json_values import steps_of
from ftran.formats.json_wrappers import Pieces, Walk
from ftran.formats.json_xml_frames import (
    PIECE_SCHEMA,
    Piece,
    Source,
    layout_of,
    refuse_options,
    rows_at_a_time,
    with_located,
)
from ftran.formats.json_xml_shapes import with_cells
from ftran.formats.json_xml_values import plain
from ftran.formats.pieces import BLOCK_BYTES, FILLER, TAG
from ftran.formats.text import head_of, line_frames, text_dialect, write_text
from ftran.records.columns import LINE, TEXT, Layout, size_of

_IS_FILLER = pl.col(TAG).eq_missing(FILLER)


def check(request_type: RequestType) -> None:
    file = request_type.file
    if file.record_tag:
        raise Mistake(
            "record_tag does not apply to JSON.",
            "Use records_path for the key above all records, or start each `source` with the key around one.",
        )
    refuse_options(file, "root_tag")
    of_fields = [field.locator for field in request_type.located_fields]
    for locator in [*of_fields, *(locator for line in request_type.tagged for locator in line.locators)]:
        steps = steps_of(locator)
        if isinstance(locator, int) or "" in steps or (not steps and locator in of_fields):
            raise Mistake(f"{locator} is no path in JSON.", 'Write keys with dots between: "payer.name".')
    if file.records_path:
        steps = steps_of(file.records_path)
        if not steps or "" in steps or re.search(r"\[[0-9]", file.records_path):
            raise Mistake("records_path must be keys with dots between.", "It crosses arrays by itself.")
        if request_type.addenda:
            raise Mistake("addenda cannot be under records_path.", "Give the fields a dotted `source`.")
        headers = [request_type.header, *(group.header for group in request_type.groups)]
        for control in request_type.controls:
            if plain(control.tag) in map(plain, steps[-1:] if control in headers else steps):
                raise Mistake(f"the tag {control.tag} is a key of records_path.", "Name a key beside it.")


class JsonReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._source = Source(stream, request_type, block_bytes)
        self.layout = layout_of(request_type, text_dialect(stream, request_type.file.encoding))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        stream, request_type, block_bytes = source = self._source
        encoding, path = request_type.file.encoding, request_type.file.records_path
        head = re.sub(r"\r\n?", "\n", head_of(stream, encoding)).lstrip(" \t\n")
        lines = not path and _is_lines(head)
        records, tagged = JsonRecords(request_type, lines=lines), JsonTagged(request_type)
        if lines:
            frames = _lines(source)
        else:
            frames = _frames(iter(Walk(source)) if path else _top_level(source), block_bytes)
        for frame in frames:
            for part in frame.iter_slices(rows_at_a_time(request_type)):
                pieces = with_cells(part, records, len(self.layout.columns))
                if lines and not records.any_object and not head.startswith(("{", "[")):
                    raise broken(pieces[LINE][0], "expecting { or [")
                rows = pieces.select(LINE, TAG, TEXT).with_row_index().filter(pl.col(TAG) != FILLER)
                found = {row: tagged.values(*piece) for row, *piece in rows.iter_rows()}
                yield with_located(pieces, found, tagged.locators)
        records.refuse_absent_keys()
        tagged.paths.refuse_slips()


reader = JsonReader


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    return JsonTagged(request_type).restate(text, values)


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    newline = layout.dialect["newline"]
    write_text(stream, (text.replace("\n", newline) for text in _joined(pieces)), layout.dialect)


def _joined(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    """A piece to a line, with a comma between neighbours inside an array or an object."""
    text = pl.col(TEXT)
    opens, closes = _IS_FILLER & text.str.tail(1).is_in(["[", "{"]), _IS_FILLER & text.is_in(["]", "}"])
    change = opens.cast(pl.Int64) - closes.cast(pl.Int64)
    depth, after_opener, start = 0, False, 1
    for frame in frames:
        if (frame := frame.filter(text != "")).height:
            comma = (change.cum_sum() - change + depth > 0) & ~closes & ~opens.shift(fill_value=after_opener)
            joined, moved, after_opener = frame.select(
                joined=(pl.when(comma).then(pl.lit(",\n")).otherwise(pl.lit("\n")) + text).str.join(),
                moved=change.sum(),
                opened=opens.last(),
            ).row(0)
            yield joined[start:]
            depth, start = depth + moved, 0
    yield "" if start else "\n"


def _is_lines(head: str) -> bool:
    """Whether each line stands alone, so that a broken one spoils no other. `head` starts the file."""
    first, _, rest = head.partition("\n")
    cursor = Cursor(iter([head]))
    if head.startswith("["):
        with suppress(FtranError):
            return cursor.value() == first.rstrip() and cursor.peek() == "{"
        return False
    if not head or re.fullmatch(r"\{\s*", first) or re.match(r'\s*"[^"\n]*"\s*:', rest):
        return False
    with suppress(FtranError):
        while cursor.peek() == "{":
            if "\n" in cursor.value() or (cursor.peek() == "{" and cursor.line == 1):
                return False
    return True


def _lines(source: Source) -> Iterator[pl.DataFrame]:
    for frame in line_frames(source.stream, source.request_type.file.encoding, source.block_bytes):
        filled = frame.filter(pl.col(TEXT).str.contains(r"\S"))
        yield filled.select(LINE, pl.lit(None, pl.String).alias(TAG), TEXT)


def _top_level(source: Source) -> Pieces:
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
            size += size_of(piece)
        if size >= block_bytes * 3 // 4:
            gather()
            yield pl.concat(parts)
            parts.clear()
            size = 0
    gather()
    yield pl.concat(parts)
