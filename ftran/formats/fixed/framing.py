"""Records that no line end parts: those of one length, and those behind a record descriptor word (RDW)."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.errors import FtranError
from ftran.formats.pieces import unreadable
from ftran.formats.text import CTRL_Z
from ftran.records.columns import LINE, TEXT

CHECK_LENGTH = "Check `record_length`, `positions` and `encoding` under [file]."
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f]")

_RDW = struct.Struct(">HH")
"""The record's length, with these four bytes, and two zero bytes."""
_MAX_RDW_LENGTH = 32_760
_AFTER_LAST_RECORD = re.compile(b"(?:\r?\n)?\x1a?")


def possible_gaps(head: str, length: int, ends: str, *, binary: bool) -> list[str | None]:
    """What may stand between records of that length, likeliest first; None means lines of any length."""
    line_end = re.compile(f"\r\n|[{ends}]")
    if binary:
        after_first = line_end.match(head, length)
        return [after_first[0], ""] if after_first else [""]
    body = head.rstrip(ends + CTRL_Z)
    lines = line_end.split(body)
    fit = all(len(line.rstrip(" ")) <= length for line in lines)
    if len(lines) == 1:
        return [None if fit and line_end.search(head) else ""]
    if fit and not CONTROL_CHARACTER.search(body):
        return [None]
    after_first = line_end.match(body, length)
    return [after_first[0], "", None] if after_first else ["", None]


def cut_by_length(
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
                    CHECK_LENGTH,
                )
        yield lines.with_columns(pl.col(TEXT).str.strip_suffix(gap)) if gap else lines
    # A record that is too short would take its line end for its last bytes.
    last = rest if gap and len(rest) == length and not rest.endswith(gap) else rest.rstrip(ends + CTRL_Z)
    if whole and last.strip(ends + CTRL_Z):
        if len(last) != length:
            raise unreadable(
                f"The file ends with {len(last)} characters left over, where record_length is {length}.",
                f"It may have been cut short. If not: {CHECK_LENGTH}",
            )
        yield _numbered([last], line)


def cut_by_rdw(stream: BinaryIO, codec: str, size: int) -> Iterator[pl.DataFrame]:
    """Frames of LINE and TEXT, without the RDWs. The codec has a character for each byte."""
    stream.seek(0)
    if _is_blocked(stream.read(4 * _MAX_RDW_LENGTH)):
        raise unreadable(
            "The file has block descriptor words, each around records with their own RDW.",
            "Have it transferred with record descriptor words alone.",
        )
    stream.seek(0)
    line, rest = 1, b""
    while block := stream.read(size):
        data = rest + block
        spans, stop = _walk(data)
        text, rest = data.decode(codec), data[stop:]
        yield _numbered([text[span] for span in spans], line)
        line += len(spans)
        if len(rest) >= _RDW.size:
            _check_rdw(rest, line)
    if not _AFTER_LAST_RECORD.fullmatch(rest):
        raise _bad_rdw(line, "runs past the end of the file, which may have been cut short")


def with_rdws(texts: pl.Series, codec: str) -> bytes:
    lengths = texts.str.len_chars() + _RDW.size
    rdws = {length: _RDW.pack(length, 0).decode(codec) for length in lengths.unique()}
    records: str = (lengths.replace_strict(rdws, return_dtype=pl.String) + texts).str.join().item()
    return records.encode(codec)


def _walk(data: bytes) -> tuple[list[slice], int]:
    """The whole records, and where they stop. Only one record's length tells where the next begins."""
    spans, start, unpack, size = [], 0, _RDW.unpack_from, len(data)
    while start + 4 <= size:
        length, segment = unpack(data, start)
        if segment or not 4 <= length <= _MAX_RDW_LENGTH or start + length > size:
            break
        spans.append(slice(start + 4, start := start + length))
    return spans, start


def _is_blocked(head: bytes) -> bool:
    """A block's descriptor looks like a record's, so a block would be read as its first record."""
    blocks = [head[span] for span in _walk(head)[0]]
    return any(blocks) and all(_walk(block)[1] == len(block) for block in blocks)


def _check_rdw(data: bytes, line: int) -> None:
    length, segment = _RDW.unpack_from(data)
    if segment:
        raise _bad_rdw(line, "does not end in two zero bytes, so it is none, or the record is spanned")
    if not _RDW.size <= length <= _MAX_RDW_LENGTH:
        raise _bad_rdw(line, f"gives a length of {length:,}, where 4 to {_MAX_RDW_LENGTH:,} is allowed")


def _bad_rdw(line: int, cause: str) -> FtranError:
    return unreadable(
        f"The RDW of record {line} of the file {cause}.",
        "Check `record_prefix` under [file]. The file must be transferred in binary, with its RDWs.",
    )


def _numbered(texts: list[str], first: int) -> pl.DataFrame:
    lines = pl.Series(TEXT, texts, pl.String).to_frame()
    return lines.with_columns(pl.int_range(first, first + len(texts)).alias(LINE))
