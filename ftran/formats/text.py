"""A text file: its bytes decoded strictly, and cut into frames of lines."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import polars as pl

from ftran.config.type_spec import FileFormat
from ftran.errors import FaultKind, FtranError
from ftran.formats.pieces import BLOCK_BYTES, MAX_RECORD_BYTES, unreadable
from ftran.records.columns import LINE, TEXT

CTRL_Z = "\x1a"
EBCDIC_NL = "\x85"

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
HEAD_BYTES = 2**17

END = "#end"
"""The characters that end the line."""

MAX_LINES = 200_000  # A block of very short lines takes many times its size as a frame.
_SAMPLE_STEP = 1009  # A prime, so that lines of one length do not keep step with it.


class Decoding(NamedTuple):
    """In place of an encoding's name: a codec that no byte-order mark overrides."""

    codec: str
    start: int


def codec_of(stream: BinaryIO, encoding: str | Decoding) -> tuple[str, bool]:
    """The file's codec, and whether a byte-order mark named it. Leaves the stream where the text starts."""
    if isinstance(encoding, Decoding):
        stream.seek(encoding.start)
        return encoding.codec, bool(encoding.start)
    stream.seek(0)
    start = stream.read(4)
    mark = next((mark for mark in _MARKS if start.startswith(mark)), b"")
    stream.seek(len(mark))
    return _MARKS.get(mark) or codecs.lookup(encoding).name.removesuffix("-sig"), bool(mark)


def line_end_characters(codec: str) -> str:
    """NL ends a line only in EBCDIC: in Latin-1 its code is most often a Windows ellipsis."""
    return "\r\n" + (EBCDIC_NL if EBCDIC_NL.encode(codec, "ignore") == b"\x15" else "")


def text_blocks(
    stream: BinaryIO, encoding: str | Decoding, size: int = BLOCK_BYTES, *, keep_ctrl_z: bool = False
) -> Iterator[str]:
    """The file's text from its start, without byte-order mark or final Ctrl-Z. A block may end anywhere."""
    for _, text, last in _decoded(stream, encoding, size):
        if text := text.removesuffix(CTRL_Z) if last and not keep_ctrl_z else text:
            yield text


def utf8_blocks(stream: BinaryIO, encoding: str | Decoding, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """The same text in UTF-8, which polars takes without a copy. A block may end inside a character."""
    already = codec_of(stream, encoding)[0] == "utf-8"
    for raw, text, last in _decoded(stream, encoding, size):
        block = raw if already else text.encode()
        yield block.removesuffix(CTRL_Z.encode()) if last else block


def head_of(stream: BinaryIO, encoding: str | Decoding) -> str:
    """Enough of the file's start to see how it is laid out."""
    return next(text_blocks(stream, encoding, HEAD_BYTES), "")


def text_dialect(stream: BinaryIO, encoding: str | Decoding) -> dict[str, str]:
    """What `write_text` needs to write a file like this one, and its first line end as `newline`."""
    codec, marked = codec_of(stream, encoding)
    newline = re.search(f"\r\n|[{line_end_characters(codec)}]", head_of(stream, encoding))
    return {"encoding": codec, "bom": "yes" if marked else "", "newline": newline[0] if newline else "\n"}


def write_text(stream: BinaryIO, texts: Iterable[str | pl.Series], dialect: dict[str, str]) -> None:
    """A Series holds one text."""
    encoder = codecs.getincrementalencoder(dialect["encoding"])()
    stream.write(encoder.encode("\ufeff" if dialect["bom"] else ""))
    for text in texts:
        if isinstance(text, pl.Series) and dialect["encoding"] == "utf-8":
            stream.write(text.cast(pl.Binary).item())  # It is UTF-8 already.
        else:
            stream.write(encoder.encode(text if isinstance(text, str) else text.item()))
    stream.write(encoder.encode("", final=True))


def _decoded(stream: BinaryIO, encoding: str | Decoding, size: int) -> Iterator[tuple[bytes, str, bool]]:
    codec, _ = codec_of(stream, encoding)
    decoder = codecs.getincrementaldecoder(codec)()
    raw = stream.read(size)
    while raw:
        following = stream.read(size)
        try:
            text = decoder.decode(raw, final=not following)
        except UnicodeError as error:
            # The error's bytes are the block's, after any that the decoder held back.
            unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else len(raw)
            raise _not_decodable(stream, encoding, stream.tell() - len(following) - unread) from None
        yield raw, text, not following
        raw = following


def _not_decodable(stream: BinaryIO, encoding: str | Decoding, offset: int) -> FtranError:
    """Lines are counted only now, so that a good file does not pay for it."""
    codec, marked = codec_of(stream, encoding)
    decoder = codecs.getincrementaldecoder(codec)("replace")
    line, previous = 1, ""
    while raw := stream.read(max(0, min(BLOCK_BYTES, offset - stream.tell()))):
        text = decoder.decode(raw)
        line += sum(map(text.count, line_end_characters(codec))) - (previous + text).count("\r\n")
        previous = text[-1:]
    return not_valid(line, codec, marked=marked)


def not_valid(line: int, codec: str, *, marked: bool = False) -> FtranError:
    problem = FaultKind.NOT_UTF8 if codec == "utf-8" else FaultKind.ENCODING
    named_by = "its byte-order mark" if marked else "`encoding`"
    return unreadable(
        f"Line {line} of the file is not valid {codec}, the encoding that {named_by} names.",
        "Set `encoding` under [file] to the one that the sender uses, such as cp1252, "
        "or have the file saved as UTF-8.",
    ).about(problem, line=line, encoding=codec)


# Lines, whatever ends them.


def line_frames(stream: BinaryIO, encoding: str | Decoding, size: int) -> Iterator[pl.DataFrame]:
    """Frames of LINE, TEXT and END."""
    frames = _frames(stream, encoding, size)
    for frame in frames:
        # polars copies the text of a frame of one row at every step, and shares that of a longer one.
        if frame.height == 1:
            frame = pl.concat([frame, *islice(frames, 1)], rechunk=True)
        yield frame


def _frames(stream: BinaryIO, encoding: str | Decoding, size: int) -> Iterator[pl.DataFrame]:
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


def ends_in_line_end(stream: BinaryIO, codec: str) -> bool:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - 8))
    return stream.read().decode(codec, "replace").rstrip(CTRL_Z).endswith(tuple(line_end_characters(codec)))


def ignored(file: FileFormat, text: pl.Expr, lines_before: int = 0) -> pl.Expr:
    """Whether skip_lines or ignore_lines sets a line aside."""
    skipped = pl.col(LINE) <= lines_before + file.skip_lines
    return skipped | text.str.contains(file.ignore_lines) if file.ignore_lines else skipped


def write_lines(stream: BinaryIO, lines: Iterable[pl.Series], dialect: dict[str, str]) -> None:
    end = dialect["newline"]
    # An empty text puts the last line's end. Adding that afterwards would copy all of them again.
    closed = (pl.concat([texts, pl.Series([""])]) for texts in lines if texts.count())
    write_text(stream, (texts.str.join(end) for texts in closed), dialect)


def _parts(block: bytes) -> Iterator[bytes]:
    """A block whole, unless a sample shows it to be mostly line ends."""
    sample = block[::_SAMPLE_STEP]
    is_dense = (sample.count(b"\n") + sample.count(b"\r")) * _SAMPLE_STEP > 4 * MAX_LINES
    size = 2 * MAX_LINES if is_dense else len(block) or 1
    return (block[start : start + size] for start in range(0, len(block), size))


def _split(block: bytes, first: int) -> pl.DataFrame:
    whole, text = pl.Series(TEXT, [block]).cast(pl.String), pl.col(TEXT)
    columns: list[pl.Expr | pl.Series]
    if b"\r" not in block:
        columns = [pl.lit("\n").alias(END)]
    elif not whole.str.contains(r"\r(?:[^\n]|\z)").item():
        end = pl.when(text.str.ends_with("\r")).then(pl.lit("\r\n")).otherwise(pl.lit("\n"))
        columns = [text.str.strip_suffix("\r"), end.alias(END)]
    else:
        columns = [whole.str.extract_all(r"\r\n?|\n").item().alias(END)]
        whole = whole.str.replace_all(r"\r\n?", "\n")
    texts: pl.Series = whole.str.split("\n").item()
    lines = texts.head(-1).to_frame(TEXT)
    lines = lines.with_columns(*columns, pl.int_range(first, first + lines.height).alias(LINE))
    if len(block) > MAX_RECORD_BYTES:
        for line in lines.filter(text.str.len_bytes() > MAX_RECORD_BYTES)[LINE]:
            raise _too_long(line)
    return lines


def _too_long(line: int) -> FtranError:
    return unreadable(
        f"Line {line} of the file is longer than the limit of {MAX_RECORD_BYTES // 2**20} MB.",
        "Check `format` and `encoding`. A fixed-width file without line ends needs `record_length`.",
    )
