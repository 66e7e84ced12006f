"""A text file as frames of lines, whatever ends them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO

import polars as pl

from ftran.config.layout import FileFormat
from ftran.errors import FtranError
from ftran.formats.pieces import MAX_RECORD_BYTES, unreadable
from ftran.formats.text import EBCDIC_NL, codec_of, line_end_characters, utf8_blocks, write_text
from ftran.records.columns import LINE, TEXT

END = "#end"
"""The characters that end the line."""

MAX_LINES = 200_000  # A block of very short lines takes many times its size as a frame.
_SAMPLE_STEP = 1009  # A prime, so that lines of one length do not keep step with it.


def line_frames(stream: BinaryIO, encoding: str, size: int) -> Iterator[pl.DataFrame]:
    """Frames of LINE, TEXT and END."""
    frames = _frames(stream, encoding, size)
    for frame in frames:
        # polars copies the text of a frame of one row at every step, and shares that of a longer one.
        if frame.height == 1:
            frame = pl.concat([frame, *islice(frames, 1)], rechunk=True)
        yield frame


def _frames(stream: BinaryIO, encoding: str, size: int) -> Iterator[pl.DataFrame]:
    ebcdic = EBCDIC_NL in line_end_characters(codec_of(stream, encoding)[0])
    line, rest = 1, b""
    blocks = utf8_blocks(stream, encoding, size)
    blocks = (block.replace(EBCDIC_NL.encode(), b"\n") for block in blocks) if ebcdic else blocks
    for block in chain.from_iterable(map(_parts, blocks)):
        # A CR at the very end may be half of a CRLF.
        after_feed = block.rfind(b"\n") + 1
        cut = max(after_feed, block.rfind(b"\r", after_feed, -1) + 1)
        if cut or (rest.endswith(b"\r") and block):
            lines, rest = _split(b"".join([rest, memoryview(block)[:cut]]), line), b""
            line += lines.height
            yield from lines.iter_slices(MAX_LINES)
        rest += block[cut:]
        if len(rest) > MAX_RECORD_BYTES + 1:
            raise _too_long(line)
    if rest:
        yield _split(rest + b"\n", line)


def ignored(file: FileFormat, text: pl.Expr, lines_before: int = 0) -> pl.Expr:
    """Whether skip_lines or ignore_lines sets a line aside."""
    skipped = pl.col(LINE) <= lines_before + file.skip_lines
    return skipped | text.str.contains(file.ignore_lines) if file.ignore_lines else skipped


def write_lines(stream: BinaryIO, lines: Iterable[pl.Series], dialect: dict[str, str]) -> None:
    write_text(stream, ((texts + dialect["newline"]).str.join().item() for texts in lines), dialect)


def _parts(block: bytes) -> Iterator[bytes]:
    """A block whole, unless a sample shows it to be mostly line ends."""
    sample = block[::_SAMPLE_STEP]
    is_dense = (sample.count(b"\n") + sample.count(b"\r")) * _SAMPLE_STEP > 4 * MAX_LINES
    size = 2 * MAX_LINES if is_dense else len(block) or 1
    return (block[start : start + size] for start in range(0, len(block), size))


def _split(block: bytes, first: int) -> pl.DataFrame:
    whole, text = pl.Series(TEXT, [block]).cast(pl.String), pl.col(TEXT)
    if b"\r" not in block:
        lines = _at_line_feeds(whole).with_columns(pl.lit("\n").alias(END))
    elif not whole.str.contains(r"\r(?:[^\n]|\z)").item():
        end = pl.when(text.str.ends_with("\r")).then(pl.lit("\r\n")).otherwise(pl.lit("\n"))
        lines = _at_line_feeds(whole).with_columns(text.str.strip_suffix("\r"), end.alias(END))
    else:
        ends = whole.str.extract_all(r"\r\n?|\n").item().alias(END)
        lines = _at_line_feeds(whole.str.replace_all(r"\r\n?", "\n")).with_columns(ends)
    lines = lines.with_columns(pl.int_range(first, first + lines.height).alias(LINE))
    if len(block) > MAX_RECORD_BYTES:
        for line in lines.filter(text.str.len_bytes() > MAX_RECORD_BYTES)[LINE]:
            raise _too_long(line)
    return lines


def _at_line_feeds(whole: pl.Series) -> pl.DataFrame:
    texts: pl.Series = whole.str.split("\n").item()
    return texts.head(-1).to_frame(TEXT)


def _too_long(line: int) -> FtranError:
    return unreadable(
        f"Line {line} of the file is longer than the limit of {MAX_RECORD_BYTES // 2**20} MB.",
        "Check `format` and `encoding`. A fixed-width file without line ends needs `record_length`.",
    )
