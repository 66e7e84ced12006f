"""New lines of a fixed-width file. Text stands on the left, and a number on the right behind zeros."""

import io
from collections.abc import Collection, Sequence

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import span_of
from ftran.formats.composers import (
    Part,
    Spot,
    Spots,
    as_lines,
    dialect_of,
    refuse,
    refuse_matching,
    written_tag,
)
from ftran.formats.fixed.byte_text import byte_text
from ftran.formats.fixed.format import BYTES_OF, FixedReader
from ftran.formats.fixed.slots import has_binary, slots_of, written_like
from ftran.formats.pieces import TAG
from ftran.formats.structure import Level
from ftran.records.columns import LINE, TEXT, Layout

_CONTROL = r"[\p{Cc}\u2028\u2029\ufeff]"


class FixedComposer:
    filler_tag: str | None = None

    def __init__(self, request_type: RequestType, spots: Spots) -> None:
        self._type, self._file = request_type, request_type.file
        self._reader = FixedReader(io.BytesIO(), request_type)
        dialect, codec = dialect_of(self._file), self._reader.layout.dialect.get(BYTES_OF)
        self._bytes = byte_text(codec) if codec else None
        if self._bytes:
            dialect["encoding"] = self._bytes.carrier
        if has_binary(slots_of(request_type)) and not self._file.line_end:
            dialect["newline"] = ""
        self.layout = Layout(dialect=dialect)
        for spot in (spot for of_kind in spots.values() for spot in of_kind):
            if span_of(spot.locator).stop > (self._file.record_length or span_of(spot.locator).stop):
                raise Mistake(f"{spot.locator} ends past record_length.", "Check both.")

    def around(self, level: Level) -> tuple[list[Part], list[Part]]:
        return as_lines(level, self._file, empty=" " * (self._file.record_length or 0))

    def shared(self, spot: Spot, given: Collection[Spot]) -> pl.Expr | None:
        span = span_of(spot.locator)
        for other in given:
            around = span_of(other.locator)
            if around.start <= span.start and span.stop <= around.stop and other.field.usage == "display":
                return _padded(other.text, other).str.slice(span.start - around.start, len(span))
        return None

    def texts(self, tag: str | None, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        refuse_matching(values, spots, _CONTROL, "has a line end or another control character")
        filled = {span_of(spot.locator): self._filled(spot, values) for spot in spots}
        marks = self._marks(written_tag(tag, self._type))
        length = 0 if self._file.record_prefix else self._file.record_length or 0
        end = max([length, *(at + 1 for at in marks), *(span.stop for span in filled)])
        parts, at = [], 0
        for span in [*sorted(filled, key=lambda span: span.start), range(end, end)]:
            if span.start < at:
                raise Mistake(
                    f"two values of one line would be written at position {span.start + 1}.",
                    "Where one field lies inside another, have the query give only the wider one.",
                )
            parts.append(pl.lit("".join(marks.get(place, " ") for place in range(at, span.start))))
            parts += [filled[span]] if span else []
            at = span.stop
        lines = values.with_columns(pl.concat_str(parts).alias(TEXT))[TEXT]
        self._require_kind(tag, lines, values)
        return lines

    def _marks(self, tag: str | None) -> dict[int, str]:
        """The tag's characters, by their positions."""
        text = self._bytes.of(tag or "") if self._bytes else tag or ""
        places = [at for locator in self._file.tag_positions for at in span_of(locator)]
        return dict(zip(places or range(len(text)), text, strict=False))

    def _filled(self, spot: Spot, values: pl.DataFrame) -> pl.Expr:
        width, texts = len(span_of(spot.locator)), values[spot.column]
        too_wide = f"is too wide for positions {spot.locator}"
        if spot.field.usage != "display":
            refuse(values, texts.is_null(), f"is empty, which a {spot.field.usage} number cannot be", spot)
            old, codec = " " * width, self.layout.dialect["encoding"]
            stored = {text: written_like(old, text, spot.field.usage, codec) for text in texts.unique()}
            texts = texts.replace_strict(stored, return_dtype=pl.String)
            refuse(values, texts.is_null(), too_wide, spot)
            return pl.lit(texts)
        if spot.field.type == "text":
            texts = texts.str.strip_chars_end(" ")
            if self._bytes and self._bytes.needs_decoding:
                joined = self._bytes.of(texts.fill_null("").str.join("\0").item())
                texts = pl.Series([joined]).str.split("\0").item()
        refuse(values, texts.str.len_chars() > width, too_wide, spot)
        return _padded(pl.lit(texts), spot)

    def _require_kind(self, tag: str | None, lines: pl.Series, values: pl.DataFrame) -> None:
        """The reader must take each for what it is."""
        numbered = lines.to_frame().with_row_index(LINE, self._file.skip_lines + 1)
        read = numbered.join(
            self._reader.tagged(numbered).with_columns(is_read=True), LINE, "left", maintain_order="left"
        )
        refuse(values, read["is_read"].is_null(), "would be empty, and so no record")
        refuse(
            values,
            read[TAG].ne_missing(tag and written_tag(tag, self._type)),
            "would be read as another kind of line, or ignored",
        )


composer = FixedComposer


def _padded(text: pl.Expr, spot: Spot) -> pl.Expr:
    width = len(span_of(spot.locator))
    return (text.str.zfill(width) if spot.is_number else text.str.pad_end(width)).fill_null(" " * width)
