"""Bytes to text and back, strictly, with the codec that the byte-order mark or `encoding` names."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ftran.errors import FtranError
from ftran.formats.pieces import BLOCK_BYTES, unreadable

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


def codec_of(stream: BinaryIO, encoding: str) -> tuple[str, bool]:
    """The file's codec, and whether a byte-order mark named it. Leaves the stream where the text starts."""
    stream.seek(0)
    start = stream.read(4)
    mark = next((mark for mark in _MARKS if start.startswith(mark)), b"")
    stream.seek(len(mark))
    return _MARKS.get(mark) or codecs.lookup(encoding).name.removesuffix("-sig"), bool(mark)


def line_end_characters(codec: str) -> str:
    """NL ends a line only in EBCDIC: in Latin-1 its code is most often a Windows ellipsis."""
    return "\r\n" + (EBCDIC_NL if EBCDIC_NL.encode(codec, "ignore") == b"\x15" else "")


def text_blocks(
    stream: BinaryIO, encoding: str, size: int = BLOCK_BYTES, *, keep_ctrl_z: bool = False
) -> Iterator[str]:
    """The file's text from its start, without byte-order mark or final Ctrl-Z. A block may end anywhere."""
    for _, text, last in _decoded(stream, encoding, size):
        if text := text.removesuffix(CTRL_Z) if last and not keep_ctrl_z else text:
            yield text


def utf8_blocks(stream: BinaryIO, encoding: str, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """The same text in UTF-8, which polars takes without a copy. A block may end inside a character."""
    already = codec_of(stream, encoding)[0] == "utf-8"
    for raw, text, last in _decoded(stream, encoding, size):
        block = raw if already else text.encode()
        yield block.removesuffix(CTRL_Z.encode()) if last else block


def head_of(stream: BinaryIO, encoding: str) -> str:
    """Enough of the file's start to see how it is laid out."""
    return next(text_blocks(stream, encoding, HEAD_BYTES), "")


def text_dialect(stream: BinaryIO, encoding: str) -> dict[str, str]:
    """What `write_text` needs to write a file like this one, and its first line end as `newline`."""
    codec, marked = codec_of(stream, encoding)
    newline = re.search(f"\r\n|[{line_end_characters(codec)}]", head_of(stream, encoding))
    return {"encoding": codec, "bom": "yes" if marked else "", "newline": newline[0] if newline else "\n"}


def write_text(stream: BinaryIO, texts: Iterable[str], dialect: dict[str, str]) -> None:
    encoder = codecs.getincrementalencoder(dialect["encoding"])()
    stream.write(encoder.encode("\ufeff" if dialect["bom"] else ""))
    for text in texts:
        stream.write(encoder.encode(text))
    stream.write(encoder.encode("", final=True))


def _decoded(stream: BinaryIO, encoding: str, size: int) -> Iterator[tuple[bytes, str, bool]]:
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


def _not_decodable(stream: BinaryIO, encoding: str, offset: int) -> FtranError:
    """Lines are counted only now, so that a good file does not pay for it."""
    codec, marked = codec_of(stream, encoding)
    decoder = codecs.getincrementaldecoder(codec)("replace")
    line, previous = 1, ""
    while raw := stream.read(max(0, min(BLOCK_BYTES, offset - stream.tell()))):
        text = decoder.decode(raw)
        line += sum(map(text.count, line_end_characters(codec))) - (previous + text).count("\r\n")
        previous = text[-1:]
    named_by = "its byte-order mark" if marked else "`encoding`"
    return unreadable(
        f"Line {line} of the file is not valid {codec}, the encoding that {named_by} names.",
        "Set `encoding` under [file] to the one that the sender uses, such as cp1252, "
        "or have the file saved as UTF-8.",
    )
