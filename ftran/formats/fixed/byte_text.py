"""Records whose positions are bytes, held as text with one character for each byte.

Such text is cut, stored and written like any other, and gives back the bytes that it was made from.
"""

import codecs
from functools import cache
from typing import BinaryIO

import polars as pl

from ftran.formats.pieces import unreadable
from ftran.formats.text import Decoding, codec_of

_HEX = [f"{byte:02X}" for byte in range(256)]
# No character has a NUL among its bytes, so these pass through any codec that `counts_bytes`.
_NUL, _BETWEEN, _INVALID = "\0\x01", "\0\x02", "\0\x03"
_MARK_INVALID = "ftran.mark_invalid"
_LOOK_AHEAD = " " * 8  # Near the end of its input, a decoder takes all that is left for one bad character.

codecs.register_error(_MARK_INVALID, lambda error: (_INVALID, error.end))


def counts_bytes(encoding: str) -> bool:
    """Whether a field can be decoded apart from its line, and a line end is one byte."""
    return not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32", "utf-7", "iso2022", "hz"))


class ByteText:
    def __init__(self, codec: str) -> None:
        self.codec = codec
        self.carrier = "cp037" if " ".encode(codec) == b"\x40" else "latin-1"
        """A codec that has a character for every byte, and agrees with the file's on digits and line ends."""
        self._characters = list(bytes(range(256)).decode(self.carrier))
        self._differing = "".join(
            f"\\x{ord(character):02x}"
            for byte, character in enumerate(self._characters)
            if bytes([byte]).decode(codec, "replace") != character
        )

    @property
    def needs_decoding(self) -> bool:
        return bool(self._differing)

    def of(self, text: str) -> str:
        return text.encode(self.codec).decode(self.carrier)

    def as_hex(self, texts: pl.Series) -> pl.Series:
        return texts.str.replace_many(self._characters, _HEX)

    def decoded(self, texts: pl.Series) -> pl.Series:
        """Null where the bytes are not valid in the file's codec."""
        if not self._differing or (rows := texts.str.contains(f"[{self._differing}]").arg_true()).is_empty():
            return texts
        joined = (texts[rows].str.replace_all("\0", _NUL, literal=True) + _BETWEEN).str.join().item()
        text = (joined + _LOOK_AHEAD).encode(self.carrier).decode(self.codec, _MARK_INVALID)
        parts = pl.Series([text]).str.split(_BETWEEN).item().head(-1)
        parts = parts.set(parts.str.contains(_INVALID, literal=True), None)
        return texts.clone().scatter(rows, parts.str.replace_all(_NUL, "\0", literal=True))


@cache
def byte_text(encoding: str) -> ByteText:
    return ByteText(codecs.lookup(encoding).name.removesuffix("-sig"))


def of_file(stream: BinaryIO, encoding: str, *, binary: bool) -> tuple[ByteText, Decoding]:
    """A binary file may begin with a number that looks like a byte-order mark: -2 does."""
    codec, _ = codec_of(stream, encoding)
    start = stream.tell()
    if binary and not codec == byte_text(encoding).codec == "utf-8":
        codec, start = encoding, 0
    if not counts_bytes(codec):
        raise unreadable(
            f"The file's byte-order mark names {codec}, in which `positions` cannot be bytes.",
            "Have the file sent as the sender's system wrote it.",
        )
    return byte_text(codec), Decoding(byte_text(codec).carrier, start)
