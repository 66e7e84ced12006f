"""Fixed-width files. A record's first cell is its whole line. A field that is decoded has its own."""

import codecs
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import FileFormat, Locator, span_of
from ftran.errors import Code, FtranError
from ftran.formats.end_lines import with_end_lines
from ftran.formats.fixed.byte_text import ByteText, byte_text, counts_bytes, of_file
from ftran.formats.fixed.framing import CHECK_LENGTH, cut_by_length, cut_by_rdw, possible_gaps, with_rdws
from ftran.formats.fixed.lengths import LENGTH, LineLengths
from ftran.formats.fixed.slots import (
    MAX_BYTES,
    Slot,
    Slots,
    has_binary,
    numbers_in,
    slots_in,
    slots_of,
    written_like,
)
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
    HEAD_BYTES,
    MAX_LINES,
    Decoding,
    ends_in_line_end,
    ignored,
    line_end_characters,
    line_frames,
    not_valid,
    text_blocks,
    text_dialect,
    write_lines,
)
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, Layout, Place, cell

_MAX_POSITION = MAX_RECORD_BYTES // 4  # A character takes up to four bytes.
BYTES_OF = "bytes of"
"""In the dialect of a file whose positions are bytes: the codec of its text."""
_TEXT, _TAG = pl.col(TEXT), pl.col(TAG)


def check(request_type: RequestType) -> None:
    file = request_type.file
    limit = file.record_length or _MAX_POSITION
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
    slots = slots_of(request_type)
    for locator in (*file.tag_positions, *(slot.locator for of_kind in slots.values() for slot in of_kind)):
        if span_of(locator).stop > limit:
            raise Mistake(f"{locator} ends past position {limit}.", "Check it, and record_length.")
    _check_usages(request_type, slots)
    in_bytes = _in_bytes(file, slots)
    if in_bytes:
        _check_bytes(request_type)
    room = sum(len(span_of(locator)) for locator in file.tag_positions)
    for tag in _tags(request_type):
        try:
            size = len(byte_text(file.encoding).of(tag) if in_bytes else tag)
        except UnicodeError:
            raise Mistake(f"the tag {tag} cannot be written in {file.encoding}.", "Check both.") from None
        if size > room > 0:
            raise Mistake(
                f"the tag {tag} is longer than tag_positions.",
                "Write only what stands at those positions, one after another.",
            )


def _check_usages(request_type: RequestType, slots: Slots) -> None:
    for control in request_type.controls:
        figures = [slot.name for slot in slots[control.tag] if not slot.field]
        for name in sorted(control.usage.keys() - figures):
            raise Mistake(
                f"usage of {control.tag} names {name}, which is not its count, its sequence or a total.",
                nearest(name, figures) if figures else "Give a field's usage under [[fields]].",
            )
    for tag, of_kind in slots.items():
        for slot in (slot for slot in of_kind if not slot.is_text):
            if len(slot.span) > MAX_BYTES[slot.usage]:
                raise Mistake(
                    f"{slot.name} is {slot.usage} and has {len(slot.span)} bytes, "
                    f"where the limit is {MAX_BYTES[slot.usage]}.",
                    "Its positions count bytes, not digits.",
                )
            if tag and any(one.locator == slot.locator and one.usage != slot.usage for one in of_kind):
                raise Mistake(f"{slot.locator} of {tag} has two usages.", "Give its values the same one.")
    if has_binary(slots) and not (request_type.file.record_length or request_type.file.record_prefix):
        raise Mistake(
            "a packed or binary number may hold the bytes of a line end, so lines cannot part its records.",
            'Give record_length under [file], or record_prefix = "rdw".',
        )


def _check_bytes(request_type: RequestType) -> None:
    file = request_type.file
    if file.positions == "characters":
        raise Mistake("with a usage or a record_prefix, positions are bytes.", 'Write positions = "bytes".')
    if not counts_bytes(file.encoding):
        raise Mistake(f"positions cannot be bytes in {file.encoding}.", "Count characters.")
    if request_type.whole and byte_text(file.encoding).needs_decoding:
        raise Mistake(f"records of bytes in {file.encoding} need fields.", "Add [[fields]].")


class FixedReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._stream, self._type, self._block_bytes = stream, request_type, block_bytes
        self._file, self._slots = request_type.file, slots_of(request_type)
        self._binary = has_binary(self._slots)
        self._bytes: ByteText | None = None
        self._encoding: str | Decoding = self._file.encoding
        if _in_bytes(self._file, self._slots):
            binary = self._binary or bool(self._file.record_prefix)
            self._bytes, self._encoding = of_file(stream, self._file.encoding, binary=binary)
        self._decodes = bool(self._bytes and self._bytes.needs_decoding)
        dialect = text_dialect(stream, self._encoding)
        dialect |= {BYTES_OF: self._bytes.codec} if self._bytes else {}
        self._ends = line_end_characters(dialect["encoding"])
        self._length = self._file.record_length or 0
        self._gap = self._find_gap() if self._length and not self._file.record_prefix else None
        self._apart = [slot for slot in self._slots[None] if self._decodes or not slot.is_text]
        places = {slot.name: Place(0, slot.span.start, len(slot.span)) for slot in self._slots[None]}
        places |= {slot.name: Place(index) for index, slot in enumerate(self._apart, 1)}
        self.layout = Layout(
            ("", *(slot.name for slot in self._apart)),
            places,
            dialect if self._gap is None else dialect | {"newline": self._gap},
        )

    def __iter__(self) -> Iterator[pl.DataFrame]:
        codec = self.layout.dialect["encoding"]
        lengths = LineLengths(self._file, self._slots, codec, in_bytes=bool(self._bytes))
        for tagged in with_end_lines(map(self.tagged, self._lines(codec)), self._type):
            pieces = tagged.with_columns(_TEXT.str.len_chars().alias(LENGTH))
            if self._gap is not None:
                self._check_in_step(pieces)
            elif self._length:
                self._check_lengths(pieces)
            if self._file.record_tag:
                refuse_unknown_tags(pieces, self._has_tag(self._file.record_tag), self._type)
            lengths.add(pieces)
            yield self._finished(pieces)
        if self._gap is None:
            lengths.check_lines(ends_in_line_end=ends_in_line_end(self._stream, codec))
        elif not self._gap:
            lengths.check_unparted()

    def _lines(self, codec: str) -> Iterator[pl.DataFrame]:
        if self._file.record_prefix:
            return cut_by_rdw(self._stream, codec, min(self._block_bytes, 8 * MAX_LINES))
        if self._gap is None:
            return line_frames(self._stream, self._encoding, self._block_bytes)
        size = min(self._block_bytes, MAX_LINES * self._length)
        blocks = text_blocks(self._stream, self._encoding, size, keep_ctrl_z=True)
        return cut_by_length(blocks, self._length, self._gap, self._ends)

    def _find_gap(self) -> str | None:
        """The first way of parting the records under which the file's start makes sense."""
        size = max(HEAD_BYTES, 16 * self._length)
        blocks = text_blocks(self._stream, self._encoding, size, keep_ctrl_z=True)
        head, whole = next(blocks, ""), not next(blocks, "")
        *likelier, last = possible_gaps(head, self._length, self._ends, binary=self._binary)
        for gap in likelier:
            try:
                for lines in cut_by_length([head], self._length, gap or "", self._ends, whole=whole):
                    self._check_in_step(self.tagged(lines))
            except FtranError:
                continue
            return gap
        return last

    def _has_tag(self, tag: str) -> pl.Expr:
        parts = [_slice(span).str.pad_end(len(span)) for span in map(span_of, self._file.tag_positions)]
        marks = pl.concat_str(parts) if parts else _TEXT
        return marks.str.starts_with(self._bytes.of(tag) if self._bytes else tag)

    def tagged(self, lines: pl.DataFrame) -> pl.DataFrame:
        tag = pl.lit(None, pl.String)
        for each in sorted(_tags(self._type), key=len):
            named = None if each == self._file.record_tag else each
            tag = pl.when(self._has_tag(each)).then(pl.lit(named, pl.String)).otherwise(tag)
        text = _TEXT
        if self._bytes and self._file.ignore_lines:
            text = pl.coalesce(self._bytes.decoded(lines[TEXT]), _TEXT)
        tag = pl.when(ignored(self._file, text)).then(pl.lit(FILLER)).otherwise(tag)
        pieces = lines.select(LINE, TEXT, tag.alias(TAG))
        if self._binary:
            # The bytes of a number may all be white space.
            return pieces.filter(_TEXT != "")
        return pieces.filter(_TAG.is_not_null() | (_TEXT.str.strip_chars_start() != ""))

    def _check_lengths(self, pieces: pl.DataFrame) -> None:
        longer = pieces.filter(pl.col(LENGTH) > self._length, _TAG.ne_missing(FILLER))
        for line in longer.filter(_TEXT.str.strip_chars_end(" ").str.len_chars() > self._length)[LINE]:
            raise unreadable(
                f"Line {line} of the file is longer than the record_length of {self._length}.", CHECK_LENGTH
            )

    def _check_in_step(self, pieces: pl.DataFrame) -> None:
        """A line end may be data where no text is read. In text, it shows that the records have slipped."""
        slots, line_end = self._slots[None], f"[{self._ends}]"
        spans = [slot.span for slot in slots if slot.is_text] if slots else [range(self._length)]
        if not spans:
            return
        candidates = pieces.filter(_TAG.is_null() & _TEXT.str.contains(line_end))
        for line in candidates.filter(pl.concat_str(map(_slice, spans)).str.contains(line_end))[LINE]:
            raise unreadable(
                f"Record {line} of the file, cut at record_length, has a line end inside a field.",
                CHECK_LENGTH,
            )

    def _finished(self, pieces: pl.DataFrame) -> pl.DataFrame:
        values = self._values(pieces)
        cut_numbers = [
            pl.when(_TAG.eq_missing(tag) & _stops_inside(slot.span)).then(pl.lit(slot.name))
            for tag, slots in self._slots.items()
            for slot in slots
            if slot.is_number
        ]
        pieces = pieces.with_columns(
            pl.coalesce(*cut_numbers, pl.lit(None, pl.String)).alias(FAULT_FIELD), **values
        )
        pieces = pieces.with_columns(self._fault().alias(FAULT))
        if self._bytes and self._decodes:
            pieces = _decoded(pieces, list(values), self._bytes)
        return pieces.select(
            LINE,
            TAG,
            FAULT_FIELD,
            FAULT,
            pl.when(_TAG.is_not_null() | pl.col(FAULT).is_not_null()).then(TEXT).alias(TEXT),
            _TEXT.alias(cell(0)),
            *values,
        )

    def _fault(self) -> pl.Expr:
        fault = pl.format("The line stops partway through the number {}.", FAULT_FIELD)
        for control in self._type.controls:
            if control.sequence and control.usage.get("sequence") == "packed":
                is_bad = _TAG.eq(control.tag) & pl.col(located(control.sequence)).str.starts_with("X")
                fault = pl.when(is_bad).then(pl.lit("Its sequence is not a number.")).otherwise(fault)
        if self._binary and any(slot.usage in ("display", "packed") for slot in self._slots[None]):
            # Spaces are also a valid binary number, so it can be neither dropped nor read.
            is_blank = _TAG.is_null() & (_TEXT.str.strip_chars_start(" ") == "")
            cause = "The record is all spaces. If such records are padding, match them with ignore_lines."
            fault = pl.when(is_blank).then(pl.lit(cause)).otherwise(fault)
        if self._binary and all(slot.usage == "packed" for slot in self._slots[None]):
            is_unset = _TAG.is_null() & (_TEXT.str.strip_chars_start("\0") == "")
            fault = pl.when(is_unset).then(pl.lit("The record is all low-values.")).otherwise(fault)
        return fault

    def _values(self, pieces: pl.DataFrame) -> dict[str, pl.Expr]:
        """The records' further cells, and the `located` columns. Two kinds of line may share a locator."""
        wanted = [(cell(index), None, slot) for index, slot in enumerate(self._apart, 1)]
        of_lines = [
            (located(slot.locator), tag, slot) for tag, slots in self._slots.items() if tag for slot in slots
        ]
        values: dict[str, pl.Expr] = {}
        for column, tag, slot in (*wanted, *of_lines):
            value = self._value(pieces, tag, slot)
            values[column] = pl.coalesce(values[column], value) if column in values else value
        return values

    def _value(self, pieces: pl.DataFrame, tag: str | None, slot: Slot) -> pl.Expr:
        text = _slice(slot.span, pl.when(_TAG.eq_missing(tag)).then(TEXT))
        if slot.is_text or not self._bytes:
            return text
        hexes = self._bytes.as_hex(pieces.select(text).to_series())
        return pl.lit(numbers_in(hexes, slot, " ".encode(self._bytes.codec)))


reader = FixedReader


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    usages = {slot.locator: slot.usage for slot in _slots_of_control(text, values, request_type, layout)}
    for locator, value in values.items():
        span = span_of(locator)
        text = text.ljust(span.stop)
        old = text[span.start : span.stop]
        written = written_like(old, value, usages[locator], layout.dialect["encoding"])
        if written is None:
            raise FtranError(
                Code.TOTAL_MISMATCH,
                f"A total of the chosen records does not fit positions {locator} of its line.",
                "Have the whole file corrected and sent again, and apply it with `ftran correct`.",
            )
        text = text[: span.start] + written + text[span.stop :]
    return text


def shown(text: str, layout: Layout) -> str:
    """Where positions are bytes, TEXT has a character for each byte."""
    if BYTES_OF not in layout.dialect:
        return text
    return text.encode(layout.dialect["encoding"]).decode(layout.dialect[BYTES_OF], "replace")


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    lines = (frame.select(pl.coalesce(TEXT, pl.col(f"^{cell(0)}$")))[TEXT] for frame in pieces)
    dialect = layout.dialect
    if request_type.file.record_prefix:
        stream.writelines(with_rdws(texts, dialect["encoding"]) for texts in lines)
        return
    if dialect["bom"] and BYTES_OF in dialect:
        stream.write(codecs.BOM_UTF8)
        dialect = dialect | {"bom": ""}
    write_lines(stream, lines, dialect)


def _in_bytes(file: FileFormat, slots: Slots) -> bool:
    return file.positions == "bytes" or bool(file.record_prefix) or has_binary(slots)


def _tags(request_type: RequestType) -> list[str]:
    return list(filter(None, [request_type.file.record_tag, *request_type.written_tags]))


def _slots_of_control(
    text: str, locators: Iterable[Locator], request_type: RequestType, layout: Layout
) -> list[Slot]:
    spans = map(span_of, request_type.file.tag_positions)
    marks = "".join(text[span.start : span.stop].ljust(len(span)) for span in spans) or text
    spelled = byte_text(layout.dialect[BYTES_OF]).of if BYTES_OF in layout.dialect else str
    stating = (control for control in request_type.controls if set(locators) <= set(control.locators))
    fitting = (one for one in stating if not one.has_tag or marks.startswith(spelled(one.tag)))
    return slots_in(max(fitting, key=lambda control: len(control.tag) * control.has_tag), request_type)


def _decoded(pieces: pl.DataFrame, columns: list[str], bytes_of: ByteText) -> pl.DataFrame:
    """In a valid line, a field that is not valid has slipped, and so may all the others."""
    for column in columns:
        decoded = bytes_of.decoded(pieces[column])
        if decoded.null_count() > pieces[column].null_count():
            is_invalid = decoded.is_null() & pieces[column].is_not_null()
            invalid = pieces.filter(is_invalid)
            for line in invalid[LINE].filter(bytes_of.decoded(invalid[TEXT]).is_null()):
                raise not_valid(line, bytes_of.codec)
            cause = pl.lit("A field begins or ends inside a character.")
            pieces = pieces.with_columns(
                pl.when(is_invalid).then(cause).otherwise(FAULT).alias(FAULT),
                pl.when(~is_invalid).then(FAULT_FIELD),
            )
        pieces = pieces.with_columns(pl.coalesce(decoded, column).alias(column))
    return pieces


def _slice(span: range, text: pl.Expr = _TEXT) -> pl.Expr:
    return text.str.slice(span.start, len(span))


def _stops_inside(span: range) -> pl.Expr:
    return pl.col(LENGTH).is_between(span.start, span.stop, closed="none")
