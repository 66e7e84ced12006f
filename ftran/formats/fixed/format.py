"""Fixed-width files. A record has one cell, its whole line."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator, span_of
from ftran.errors import Code, FtranError
from ftran.formats.pieces import (
    BLOCK_BYTES,
    FILLER,
    MAX_RECORD_BYTES,
    TAG,
    located,
    refuse_unknown_tags,
    unreadable,
)
from ftran.formats.text import (
    CTRL_Z,
    HEAD_BYTES,
    MAX_LINES,
    ignored,
    line_end_characters,
    line_frames,
    text_blocks,
    text_dialect,
    write_lines,
)
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, Layout, Place, cell

_MAX_POSITION = MAX_RECORD_BYTES // 4  # A character takes up to four bytes.
_PUNCHES = {False: "{ABCDEFGHI", True: "}JKLMNOPQR"}
_TEXT, _TAG = pl.col(TEXT), pl.col(TAG)

_BINARY = re.compile("[\x00-\x08\x0e-\x1f]")


def check(request_type: RequestType) -> None:
    limit = request_type.file.record_length or _MAX_POSITION
    if limit > _MAX_POSITION:
        raise Mistake(
            f"file.record_length, {limit}, is past the limit of {_MAX_POSITION:,}.",
            "Give the number of characters in one record.",
        )
    for field in request_type.located_fields:
        if field.source is None and not request_type.may_be_absent(field):
            raise Mistake(
                f"field {field.name} has no source.", 'Give its positions, such as source = "11-20".'
            )
    sources = [field.locator for field in request_type.located_fields if field.source]
    for locator in chain(sources, *(line.locators for line in request_type.tagged)):
        if span_of(locator).stop > limit:
            raise Mistake(f"{locator} ends past position {limit}.", "Check it, and record_length.")


class FixedReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._stream, self._type, self._block_bytes = stream, request_type, block_bytes
        self._spans = {
            field.name: span_of(field.locator) for field in request_type.located_fields if field.source
        }
        dialect = text_dialect(stream, request_type.file.encoding)
        self._ends = line_end_characters(dialect["encoding"])
        self._length = request_type.file.record_length or 0
        self._gap = self._find_gap() if self._length else None
        places = {name: Place(0, span.start, len(span)) for name, span in self._spans.items()}
        self.layout = Layout(
            ("",), places, dialect if self._gap is None else dialect | {"newline": self._gap}
        )

    def __iter__(self) -> Iterator[pl.DataFrame]:
        encoding = self._type.file.encoding
        if self._gap is None:
            frames = line_frames(self._stream, encoding, self._block_bytes)
        else:
            size = min(self._block_bytes, MAX_LINES * self._length)
            blocks = text_blocks(self._stream, encoding, size, keep_ctrl_z=True)
            frames = _cut_by_length(blocks, self._length, self._gap, self._ends)
        for lines in frames:
            pieces = self._tagged(lines)
            if self._gap is not None:
                self._check_in_step(pieces)
            elif self._length:
                self._check_lengths(pieces)
            if record_tag := self._type.file.record_tag:
                refuse_unknown_tags(pieces, _TEXT.str.starts_with(record_tag), self._type)
            yield self._finished(pieces)

    def _find_gap(self) -> str | None:
        """The first way of parting the records under which the file's start makes sense."""
        size = max(HEAD_BYTES, 16 * self._length)
        blocks = text_blocks(self._stream, self._type.file.encoding, size, keep_ctrl_z=True)
        head, whole = next(blocks, ""), not next(blocks, "")
        *likelier, last = _possible_gaps(head, self._length, self._ends)
        for gap in likelier:
            try:
                for lines in _cut_by_length([head], self._length, gap or "", self._ends, whole=whole):
                    self._check_in_step(self._tagged(lines))
            except FtranError:
                continue
            return gap
        return last

    def _tagged(self, lines: pl.DataFrame) -> pl.DataFrame:
        tags: dict[str, str | None] = {line.tag: line.tag for line in self._type.tagged}
        if self._type.file.record_tag:
            tags[self._type.file.record_tag] = None
        tag = pl.lit(None, pl.String)
        for prefix in sorted(tags, key=len):
            tag = pl.when(_TEXT.str.starts_with(prefix)).then(pl.lit(tags[prefix], pl.String)).otherwise(tag)
        tag = pl.when(ignored(self._type.file, _TEXT)).then(pl.lit(FILLER)).otherwise(tag)
        pieces = lines.select(LINE, TEXT, tag.alias(TAG))
        return pieces.filter(_TAG.is_not_null() | (_TEXT.str.strip_chars_start() != ""))

    def _check_lengths(self, pieces: pl.DataFrame) -> None:
        longer = pieces.filter(_TEXT.str.len_bytes() > self._length, _TAG.ne_missing(FILLER))
        for line in longer.filter(_TEXT.str.strip_chars_end(" ").str.len_chars() > self._length)[LINE]:
            raise unreadable(
                f"Line {line} of the file is longer than the record_length of {self._length}.",
                "Check `record_length` and `encoding` under [file].",
            )

    def _check_in_step(self, pieces: pl.DataFrame) -> None:
        """A line end may be data where no field reads. In a field, it shows that the records have slipped."""
        line_end = f"[{self._ends}]"
        candidates = pieces.filter(_TAG.is_null() & _TEXT.str.contains(line_end))
        read = pl.concat_str(map(_slice, self._spans.values() or [range(self._length)]))
        for line in candidates.filter(read.str.contains(line_end))[LINE]:
            raise unreadable(
                f"Record {line} of the file, cut at record_length, has a line end inside a field.",
                "Check `record_length` and `encoding` under [file].",
            )

    def _finished(self, pieces: pl.DataFrame) -> pl.DataFrame:
        kinds = [(_TAG.is_null(), self._spans)] + [
            (_TAG.eq(line.tag), {name: span_of(locator) for name, locator in line.values.items()})
            for line in self._type.tagged
        ]
        cut_numbers = [
            pl.when(kind & _stops_inside(span)).then(pl.lit(name))
            for kind, spans in kinds
            for name, span in spans.items()
            if self._type.field(name).type in ("integer", "decimal")
        ]
        pieces = pieces.with_columns(length=_TEXT.str.len_chars()) if cut_numbers else pieces
        pieces = pieces.with_columns(pl.coalesce(*cut_numbers, pl.lit(None, pl.String)).alias(FAULT_FIELD))
        locators = {locator for line in self._type.tagged for locator in line.locators}
        tagged = pl.when(_TAG.is_not_null()).then(TEXT)
        return pieces.select(
            LINE,
            TAG,
            FAULT_FIELD,
            pl.format("The line stops partway through the number {}.", FAULT_FIELD).alias(FAULT),
            pl.when(_TAG.is_not_null() | pl.col(FAULT_FIELD).is_not_null()).then(TEXT).alias(TEXT),
            _TEXT.alias(cell(0)),
            *(_slice(span_of(locator), tagged).alias(located(locator)) for locator in locators),
        )


reader = FixedReader


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    for locator, value in values.items():
        span = span_of(locator)
        text = text.ljust(span.stop)
        written = _written_like(text[span.start : span.stop], value)
        if len(written) > len(span):
            raise FtranError(
                Code.TOTAL_MISMATCH,
                f"A total of the chosen records does not fit positions {locator} of its line.",
                "Have the whole file corrected and sent again, and apply it with `ftran correct`.",
            )
        text = text[: span.start] + written + text[span.stop :]
    return text


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    lines = (frame.select(pl.coalesce(TEXT, pl.col(f"^{cell(0)}$")))[TEXT] for frame in pieces)
    write_lines(stream, lines, layout.dialect)


def _slice(span: range, text: pl.Expr = _TEXT) -> pl.Expr:
    return text.str.slice(span.start, len(span))


def _stops_inside(span: range) -> pl.Expr:
    return pl.col("length").is_between(span.start, span.stop, closed="none")


def _written_like(old: str, value: str) -> str:
    """A number with the width, padding and kind of sign of the one that it replaces."""
    negative, digits, number = value.startswith("-"), value.lstrip("-"), old.strip()
    if re.fullmatch("[0-9]*[{}A-R]", number):
        value = digits[:-1] + _PUNCHES[negative][int(digits[-1])]
    elif number.endswith(("+", "-")):
        value = digits + ("-" if negative else "+")
    elif number.startswith("+") and not negative:
        value = f"+{digits}"
    if old.startswith(" "):
        return value.rjust(len(old))
    return value.ljust(len(old)) if old.endswith(" ") else value.zfill(len(old))


def _possible_gaps(head: str, length: int, ends: str) -> list[str | None]:
    """What may stand between records of that length, likeliest first; None means lines of any length."""
    line_end = re.compile(f"\r\n|[{ends}]")
    body = head.rstrip(ends + CTRL_Z)
    lines = line_end.split(body)
    fit = all(len(line.rstrip(" ")) <= length for line in lines)
    if len(lines) == 1:
        return [None if fit and line_end.search(head) else ""]
    if fit and not _BINARY.search(body):
        return [None]
    after_first = line_end.match(body, length)
    return [after_first[0], "", None] if after_first else ["", None]


def _cut_by_length(
    blocks: Iterable[str], length: int, gap: str, ends: str, *, whole: bool = True
) -> Iterator[pl.DataFrame]:
    """Cuts text into lines by `record_length`, where line ends are absent or may also be data.

    Frames of LINE and TEXT. `whole` says that the blocks reach the file's end.
    """
    step = length + len(gap)
    record = re.compile(f".{{{step}}}", re.DOTALL)
    line, rest = 1, ""
    for block in blocks:
        text = rest + block
        cut = len(text) - len(text) % step
        rest = text[cut:]
        lines = _numbered(record.findall(text, 0, cut), line)
        line += lines.height
        if gap:
            for number in lines.filter(~pl.col(TEXT).str.ends_with(gap))[LINE]:
                raise unreadable(
                    f"Line {number} of the file is not {length} characters long, as those before it are.",
                    "Check `record_length` and `encoding` under [file].",
                )
        yield lines.with_columns(pl.col(TEXT).str.strip_suffix(gap)) if gap else lines
    last = rest if gap and len(rest) == length else rest.rstrip(ends + CTRL_Z)
    if whole and last.strip(ends + CTRL_Z):
        if len(last) != length:
            raise unreadable(
                f"The file ends with {len(last)} characters left over, where record_length is {length}.",
                "It may have been cut short. If not, check `record_length` and `encoding` under [file].",
            )
        yield _numbered([last], line)


def _numbered(texts: list[str], first: int) -> pl.DataFrame:
    lines = pl.Series(TEXT, texts, pl.String).to_frame()
    return lines.with_columns(pl.int_range(first, first + len(texts)).alias(LINE))
