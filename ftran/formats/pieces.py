"""What every format's reader yields and its writer takes: a file's pieces, in file order.

A piece is a record, a tagged line (a header, a footer, an addendum, a child), or filler: anything else that
a file of the format needs, such as the row of column names or the XML around the records.
"""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple, Protocol

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Locator
from ftran.errors import Code, FtranError
from ftran.records.columns import LINE, TEXT, Layout

TAG = "#tag"
"""Null for a record, FILLER for filler, else the tag as the request type spells it."""
FILLER = ""

BLOCK_BYTES = 4 * 2**20
MAX_RECORD_BYTES = 16 * 2**20
MAX_COLUMNS = 1_000
MAX_NESTING = 100
MAX_VALUES = 1_000_000
"""In one record. Parsed, a short value takes a hundred times the memory of its text."""
MAX_CHILDREN = 100_000
"""Of one kind, in one record."""
MAX_INHERITED_BYTES = 2**10
"""Of a value from a header, a footer or an ancestor. Each record gets a copy."""


class RecordLimit(NamedTuple):
    bytes: int = MAX_RECORD_BYTES
    values: int = MAX_VALUES


USUAL_LIMIT = RecordLimit()
XML_WITH_CHILDREN = RecordLimit(64 * 2**20, 2_000_000)
"""One entry of a bank statement may stand for tens of thousands of payments, of a kilobyte each."""


def block_bytes_for(request_type: RequestType, usual: int) -> int:
    """A child's line is short, and takes as many cells in a frame as its record's."""
    return max(usual // 3, 1) if request_type.children else usual


def located(locator: Locator) -> str:
    """The column in which tagged lines hold the text that a locator finds; null where it finds none."""
    return f"@{locator}"


def children_in(name: str) -> str:
    """The column in which a reader gives a record the children that it holds, packed."""
    return f"#children {name}"


def unreadable(message: str, hint: str, values: str = "") -> FtranError:
    return FtranError(Code.UNREADABLE, message, hint, values)


def too_long_to_inherit(what: str) -> FtranError:
    return unreadable(
        f"{what} is longer than the limit of {MAX_INHERITED_BYTES:,} bytes for a value that records share.",
        "Check where the request type takes it from, or ask the sender for a shorter one.",
    )


class Reader(Protocol):
    @property
    def layout(self) -> Layout:
        """Final once the first record has been yielded, or the file has ended."""

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Frames of about BLOCK_BYTES, with a row for each piece.

        Each has LINE, TAG, TEXT, FAULT and FAULT_FIELD. One that holds records has every cell of the
        layout. One that holds tagged lines has a `located` column for each of their locators. Every
        piece that is not a record has its TEXT.
        """


class Format(Protocol):
    """A module of this package that handles one format."""

    __package__: str

    def check(self, request_type: RequestType) -> None:
        """Raise a Mistake for a locator or an option that this format cannot use."""

    def reader(self, stream: BinaryIO, request_type: RequestType) -> Reader:
        """The stream is a plain file that can seek, at its start."""

    def restate(
        self, text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout
    ) -> str:
        """A tagged line's TEXT, with other values at some of its locators.

        A format whose figures are its own, and not the request type's, has none: `write` states them.
        """

    def write(
        self, stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
    ) -> None:
        """Write pieces that the reader yielded (TAG, TEXT and cells), with some left out, as a file."""


def refuse_unknown_tags(pieces: pl.DataFrame, has_record_tag: pl.Expr, request_type: RequestType) -> None:
    """With a `record_tag`, every line must have a tag that the request type names."""
    for line, text in pieces.filter(pl.col(TAG).is_null() & ~has_record_tag).select(LINE, TEXT).iter_rows():
        tags = [str(request_type.file.record_tag), *request_type.written_tags]
        has = "has at its tag_positions" if request_type.file.tag_positions else "starts with"
        elsewhere = " Tags that stand further on need tag_positions." * (request_type.file.format == "fixed")
        raise unreadable(
            f"Line {line} of the file {has} none of the tags {', '.join(tags)}.",
            "Name its tag as a header, footer, group or addendum, or match the line with ignore_lines."
            + elsewhere,
            f"It starts with {text[:20]!r}.",
        )
