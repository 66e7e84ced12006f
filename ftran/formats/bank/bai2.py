"""BAI2, the Bank Administration Institute's cash management balance reporting format, version 2.

A piece is a logical record: a physical one, and the 88s that continue it. A record is a 16.
"""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from ftran.config.request_type import RequestType
from ftran.formats.bank.bai2_records import BODY, DETAIL_NAMES, with_all_values, with_amounts
from ftran.formats.bank.bai2_totals import ControlTotals, SummaryCheck
from ftran.formats.bank.statement import (
    RESEND,
    STARTS,
    Above,
    check_sources,
    pieces_of,
    split_where,
    with_cells,
    without_ignored,
)
from ftran.formats.documents import layout_of
from ftran.formats.fixed.framing import cut_by_length
from ftran.formats.pieces import BLOCK_BYTES, FILLER, TAG, unreadable
from ftran.formats.text import (
    head_of,
    line_end_characters,
    line_frames,
    text_blocks,
    text_dialect,
    write_lines,
)
from ftran.records.columns import LINE, TEXT, Layout

_CODES = ["01,", "02,", "03,", "16,", "49,", "98,", "99,"]
# Text may hold a slash and "16,", so a record that follows another on its line must look like one.
_RECORD = "|".join(
    [
        "02,[^,/]*,[^,/]*,[1-4]?,[0-9]{6}",
        "03,[^,/]+,(?:[A-Z]{3})?(?:,[0-9]{3},|,,|,?/)",
        "16,[0-9]{3},[-+]?[0-9]*,",
        "49,[-+]?[0-9]+,[0-9]+ *(?:/|$)",
        "9[89],[-+]?[0-9]+,[0-9]+,[0-9]+ *(?:/|$)",
    ]
)
_FILE_HEADER = re.compile(r"01,(?:[^,/\r\n]*,){5}([0-9]{2,4}),[^/\r\n]*/ *")
_TEXT, _TAG = pl.col(TEXT), pl.col(TAG)


def check(request_type: RequestType) -> None:
    check_sources(request_type, DETAIL_NAMES)


class Bai2Reader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._stream, self._type, self._block_bytes = stream, request_type, block_bytes // 2
        self._file = file = request_type.file
        dialect = text_dialect(stream, file.encoding)
        self._ends = line_end_characters(dialect["encoding"])
        head = head_of(stream, file.encoding)
        first = _FILE_HEADER.match(head)
        self._length = first.end() if first and first.end() == int(first[1]) else 0
        """Of each physical record, if they are padded to the one that the file states."""
        if self._length and head[self._length :].startswith(("02,", "99,")):
            dialect["newline"] = ""
        self.layout = layout_of(request_type, dialect | {"length": str(self._length)})

    def __iter__(self) -> Iterator[pl.DataFrame]:
        above, totals, summaries = Above(), ControlTotals(), SummaryCheck()
        for records in pieces_of(map(self._physical_records, self._lines()), self._marked):
            pieces = with_all_values(_with_body(records), above)
            yield with_cells(pieces, self._type)
            # Only now, since a record that is missing or out of place explains a wrong total.
            totals.check(pieces)
            summaries.check(pieces)
        summaries.finish()

    def _lines(self) -> Iterator[pl.DataFrame]:
        encoding, size = self._file.encoding, self._block_bytes
        if self.layout.dialect["newline"]:
            return line_frames(self._stream, encoding, size)
        return cut_by_length(
            self._padded(text_blocks(self._stream, encoding, size)), self._length, "", self._ends
        )

    def _padded(self, blocks: Iterable[str]) -> Iterator[str]:
        """The last record may lack its padding."""
        size = 0
        for block in blocks:
            size += len(block)
            yield block
        yield " " * (-size % self._length)

    def _physical_records(self, lines: pl.DataFrame) -> pl.DataFrame:
        is_read = pl.col(LINE) > self._file.skip_lines
        lines = without_ignored(lines, self._file)
        follows = f"/ *({_RECORD})"
        # Twice, since a match may take the slash that the next one needs.
        parted = _TEXT.str.replace_all(follows, "/\n$1").str.replace_all(follows, "/\n$1")
        has_several = _TEXT.str.contains(follows) | _TEXT.str.contains("^ *(?:0[1-3]|49|9[89]),.*/88,|/ +88,")
        lines = split_where(lines, is_read & has_several, parted.str.replace_all("/ *88,", "/\n88,"))
        return lines.with_columns(_TEXT.str.strip_chars()).filter((_TEXT != "") | ~is_read)

    def _marked(self, lines: pl.DataFrame) -> pl.DataFrame:
        code, is_skipped = pl.col("code"), pl.col(LINE) <= self._file.skip_lines
        lines = lines.with_columns(code=_TEXT.str.head(3)).with_columns(
            (code.is_in(_CODES) | is_skipped).alias(STARTS),
            pl.when(is_skipped).then(pl.lit(FILLER)).when(code != "16,").then(code.str.head(2)).alias(TAG),
        )
        # Some banks wrap a long text without an 88. The counts show if such a line was a record.
        of_record = pl.when(STARTS).then(pl.when(is_skipped).then(None).otherwise(code)).forward_fill()
        is_stray = ~pl.col(STARTS) & (of_record.is_null() | ((code != "88,") & (of_record != "16,")))
        for line, text in lines.filter(is_stray).select(LINE, TEXT).iter_rows():
            raise unreadable(
                f"Line {line} of the file is no BAI2 record.",
                f"If the bank adds such lines, set skip_lines or ignore_lines under [file]. Else: {RESEND}",
                f"It starts with {text[:20]!r}.",
            )
        return lines


reader = Bai2Reader


def _with_body(pieces: pl.DataFrame) -> pl.DataFrame:
    """A line feed stands for each continuation. It parts two fields, or two lines of text."""
    return pieces.with_columns(_TEXT.str.replace_all("/?\n(?:88,)?", "\n").str.strip_suffix("/").alias(BODY))


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    """Balances and summaries stay as the bank gave them. The trailers are stated anew."""
    totals = ControlTotals()
    texts = (totals.restated(with_amounts(_with_body(frame.select(LINE, TAG, TEXT)))) for frame in pieces)
    lines = (text.str.split("\n").explode(empty_as_null=False) for text in texts)
    write_lines(stream, (one.str.pad_end(int(layout.dialect["length"])) for one in lines), layout.dialect)
