"""Cuts text into lines by `record_length`, where line ends are absent or may also be data."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from ftran.formats.pieces import unreadable
from ftran.formats.text import CTRL_Z
from ftran.records.columns import LINE, TEXT

_BINARY = re.compile("[\x00-\x08\x0e-\x1f]")


def possible_gaps(head: str, length: int, ends: str) -> list[str | None]:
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


def cut_by_length(
    blocks: Iterable[str], length: int, gap: str, ends: str, *, whole: bool = True
) -> Iterator[pl.DataFrame]:
    """Frames of LINE and TEXT. `whole` says that the blocks reach the file's end."""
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
