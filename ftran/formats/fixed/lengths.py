"""What a file's lines, and mostly their lengths, show to be missing from its request type.

Without `positions`, widths that are bytes would shift every value after an accent. Without
`record_length`, all but the first of the records in a line would be lost.
"""

import math
import re
from collections import Counter

import polars as pl

from ftran.config.type_spec import FileFormat
from ftran.errors import FtranError
from ftran.formats.fixed.byte_text import counts_bytes
from ftran.formats.fixed.framing import CONTROL_CHARACTER
from ftran.formats.fixed.slots import Slots, end_of
from ftran.formats.pieces import FILLER, TAG, unreadable
from ftran.records.columns import LINE, TEXT

LENGTH = "#length"
"""A line's length, in positions."""

_TEXT, _TAG, _BYTES = pl.col(TEXT), pl.col(TAG), pl.col("bytes")
_NUMBER = re.compile(r"[-+(]? *[0-9][0-9.,' ]*[-+){}A-R]?")
_SLIPPED = re.compile(r"^ +(?:0[0-9]|[^\W\d])|\ufffd")
"""Padding before a word or a leading zero, or half a character."""
_NO_COINCIDENCE = 4
"""So many lines of one length, where trailing spaces have been cut."""
_SAMPLED_RECORDS = 20
_SAMPLED_LINES = 200


class _Tally:
    def __init__(self) -> None:
        self.positions: Counter[int] = Counter()
        self.bytes: Counter[int] = Counter()
        self.shifted: dict[int, int] = {}
        """For a length in bytes, the first such line whose values differ between the two readings."""


class LineLengths:
    """Takes a file's frames of pieces, and judges them together: one line's length proves little."""

    def __init__(self, file: FileFormat, slots: Slots, codec: str, *, in_bytes: bool) -> None:
        self._file, self._slots, self._codec = file, slots, codec
        self._end = end_of(slots[None])
        self._may_be_bytes = not (file.positions or in_bytes) and _has_long_characters(codec)
        self._may_be_joined = bool(self._end) and not (file.record_length or file.record_prefix)
        self._records, self._lines = _Tally(), _Tally()
        self._pieces = 0
        self._shifted: list[tuple[str | None, str]] = []
        self._others: list[tuple[str | None, str]] = []
        """The tags and texts of the first lines whose values depend on what is counted, and of others."""
        self._longest: tuple[int, str | None, str] = (0, None, "")

    def add(self, pieces: pl.DataFrame) -> None:
        if pieces.is_empty() or not (self._may_be_bytes or self._may_be_joined):
            return
        self._pieces += pieces.height
        if self._pieces > 1 and pieces[TAG].null_count() < pieces.height:
            pieces = pieces.filter(_TAG.ne_missing(FILLER))
        if (index := pieces[LENGTH].arg_max()) is None:
            return
        if pieces[LENGTH][index] > len(self._longest[2]):
            self._longest = pieces[LINE][index], pieces[TAG][index], pieces[TEXT][index]
        sizes = self._sizes(pieces) if self._may_be_bytes else pieces[LENGTH]
        differs, is_tagged = sizes != pieces[LENGTH], pieces[TAG].is_not_null()
        for lengths, of_records, of_lines in (
            (pieces[LENGTH], self._records.positions, self._lines.positions),
            (sizes, self._records.bytes, self._lines.bytes),
        ):
            counts = _counts(lengths)
            of_lines.update(counts)
            of_records.update(counts - _counts(lengths.filter(is_tagged)))
        if differs.any() and (
            len(self._shifted) < _SAMPLED_LINES
            or not set(sizes.filter(differs).unique()) <= self._records.shifted.keys()
        ):
            self._others = (
                self._others
                or pieces.filter(~differs, _TAG.ne_missing(FILLER))
                .select(TAG, TEXT)
                .head(_SAMPLED_LINES)
                .rows()
            )
            self._note_shifted(pieces.with_columns(bytes=sizes).filter(differs))

    def check_lines(self, *, ends_in_line_end: bool) -> None:
        for tally in (self._records, self._lines):
            if line := self._fits_only_in_bytes(tally):
                raise _in_bytes(f"Line {line} of the file fits the layout in bytes, and not in characters")
        # An accent in a record shifts its values, whatever the lines around the records show.
        tally = self._records if self._records.shifted else self._lines
        if tally.shifted and not (self._fits_only_in_characters(tally) or self._values_slip_in_bytes()):
            line = min(tally.shifted.values())
            raise _in_bytes(f"Line {line} of the file has other values in bytes than in characters")
        if self._may_be_joined and self._holds_several_records(ends_in_line_end):
            line, _, text = self._longest
            raise unreadable(
                f"Line {line} of the file is {len(text):,} characters long and may hold several records, "
                "but there is no record_length to part them.",
                "Set `record_length` under [file] to the length of one record.",
            )

    def check_unparted(self) -> None:
        """Where only `record_length` parts the records, the file's size is all there is to go by."""
        size = sum(length * count for length, count in self._lines.bytes.items())
        if self._lines.shifted and size % (self._file.record_length or 1) == 0:
            raise _in_bytes("The file holds a whole number of records in bytes, and another in characters")

    def _sizes(self, pieces: pl.DataFrame) -> pl.Series:
        if self._codec == "utf-8":
            return pieces[TEXT].str.len_bytes()
        text = pieces[TEXT].str.replace_all("\n", " ", literal=True).str.join("\n").item()
        lines: pl.Series = pl.Series([text.encode(self._codec).decode("latin-1")]).str.split("\n").item()
        return lines.str.len_chars()

    def _note_shifted(self, pieces: pl.DataFrame) -> None:
        """An accent moves nothing if no field begins or ends between it and the end of the line's text."""
        filled = pieces.select(_BYTES - _TEXT.str.len_bytes() + _TEXT.str.strip_chars_end().str.len_bytes())
        reach = pl.lit(0)
        for tag, slots in self._slots.items():
            edges = pl.Series(
                sorted({0, *(at for slot in slots for at in (slot.span.start, slot.span.stop))})
            )
            before = edges.search_sorted(filled.to_series().cast(pl.Int64)).clip(1) - 1
            reach = pl.when(_TAG.eq_missing(tag)).then(edges.gather(before)).otherwise(reach)
        shifted = pieces.filter(_TEXT.str.find(r"[^\x00-\x7f]") < reach)
        self._shifted += shifted.select(TAG, TEXT).head(_SAMPLED_LINES - len(self._shifted)).rows()
        for tally, lines in ((self._records, shifted.filter(_TAG.is_null())), (self._lines, shifted)):
            for size, line in lines.group_by(_BYTES).agg(pl.col(LINE).min()).iter_rows():
                tally.shifted.setdefault(size, line)

    def _fits_only_in_bytes(self, tally: _Tally) -> int | None:
        size = _usual(tally.bytes)
        if size not in tally.shifted:
            return None
        in_bytes, in_characters = tally.bytes[size], max(tally.positions.values())
        if in_bytes == in_characters:
            fits = size == (self._file.record_length or self._end)
        else:
            fits = in_bytes > in_characters and (size >= self._end or in_bytes >= _NO_COINCIDENCE)
        return tally.shifted[size] if fits else None

    def _fits_only_in_characters(self, tally: _Tally) -> bool:
        """Lines that are trimmed to many lengths show nothing."""
        length = max(tally.positions)
        in_characters, in_bytes = tally.positions[length], max(tally.bytes.values())
        if in_characters <= tally.bytes[length]:
            return False
        if length == self._file.record_length:
            return True
        if length != _usual(tally.positions) or length < self._end:
            return False
        is_padded = in_characters >= _NO_COINCIDENCE or any(text.endswith(" ") for _, text in self._shifted)
        return length == self._end or (in_characters > in_bytes and is_padded)

    def _values_slip_in_bytes(self) -> bool:
        """Whether most shifted lines have a value out of place in bytes, and no line has in characters."""
        slipped = sum(self._has_slipped(tag, text.encode(self._codec)) for tag, text in self._shifted)
        in_characters = (self._has_slipped(*line) for line in (*self._shifted, *self._others))
        return 2 * slipped > len(self._shifted) and not any(in_characters)

    def _has_slipped(self, tag: str | None, line: str | bytes) -> bool:
        for slot in self._slots[tag]:
            cut = line[slot.span.start : slot.span.stop]
            value = cut if isinstance(cut, str) else cut.decode(self._codec, "replace")
            if _SLIPPED.search(value) or (
                slot.is_number and value.strip() and not _NUMBER.fullmatch(value.strip())
            ):
                return True
        return False

    def _holds_several_records(self, ends_in_line_end: bool) -> bool:
        _, tag, text = self._longest
        if len(text) < 2 * self._end or not text[self._end :].strip():
            return False
        others = self._records.positions - Counter([len(text)])
        usual = _usual(others)
        # Bytes of a binary number pass for line ends, anywhere in a record.
        is_split_by_chance = not _usual(self._records.positions) and CONTROL_CHARACTER.search(text)
        if not ends_in_line_end and (self._records.positions.total() <= 1 or is_split_by_chance):
            return self._pieces == 1 or tag is None
        lengths = [usual] if others else _divisors(len(text))
        if tag is not None and not any(slot.is_number for slot in self._slots[None]):
            return False
        return any(self._parts_into_records(text, length) for length in lengths)

    def _parts_into_records(self, text: str, length: int) -> bool:
        if not self._end <= length < len(text) or len(text) % length:
            return False
        starts = range(length, len(text), length)[:_SAMPLED_RECORDS]
        return 2 * sum(self._may_be_record(text[start : start + length]) for start in starts) >= len(starts)

    def _may_be_record(self, text: str) -> bool:
        values = [(slot, text[slot.span.start : slot.span.stop].strip()) for slot in self._slots[None]]
        numbers = [value for slot, value in values if slot.is_number]
        if numbers:
            return any(numbers) and all(_NUMBER.fullmatch(number) for number in numbers if number)
        return any(value for _, value in values)


def _has_long_characters(codec: str) -> bool:
    return counts_bytes(codec) and any(len(one.encode(codec, "ignore")) > 1 for one in "é一")


def _counts(lengths: pl.Series) -> Counter[int]:
    if lengths.len() and lengths.min() == lengths.max():
        return Counter({lengths[0]: lengths.len()})
    return Counter(dict(lengths.value_counts().rows()))


def _usual(lengths: Counter[int]) -> int:
    """The length of most lines; 0 if there is none."""
    return next((length for length, count in lengths.most_common(1) if 2 * count > lengths.total()), 0)


def _divisors(number: int) -> list[int]:
    small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
    return [*small, *(number // divisor for divisor in small)]


def _in_bytes(cause: str) -> FtranError:
    return unreadable(
        f"{cause}, and `positions` does not say which to count.",
        'Set positions = "bytes" under [file], or "characters" if that is what the sender counts.',
    )
