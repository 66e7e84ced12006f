"""What each format must do for a new file: make its pieces from values. Its `write` then writes them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Control, Field, FileFormat, Locator
from ftran.errors import Code, FtranError
from ftran.formats.structure import Level
from ftran.records.columns import RECORD_NO, Layout

_LINE_ENDS = {"lf": "\n", "crlf": "\r\n", "none": ""}
_MAX_SHOWN = 100


class Spot(NamedTuple):
    """Where one value of a piece goes."""

    column: str
    locator: Locator
    field: Field

    @property
    def text(self) -> pl.Expr:
        return pl.col(self.column)

    @property
    def is_number(self) -> bool:
        return self.field.type in ("integer", "decimal")


Spots = dict[str | None, list[Spot]]
"""Those of each kind of piece, by its tag. A record's are under None."""

Part = Control | str
"""A header or a footer, or the text of some filler."""


class Composer(Protocol):
    """It is made for a request type and its Spots, and raises a Mistake if it cannot write them."""

    layout: Layout
    filler_tag: str | None
    """The TAG under which the format's `write` takes filler. It takes all else as records."""

    def around(self, level: Level) -> tuple[list[Part], list[Part]]:
        """What opens the file or one of its groups, and what closes it."""

    def shared(self, spot: Spot, given: Collection[Spot]) -> pl.Expr | None:
        """The text of a spot whose place the others of its piece fill. None if they do not."""

    def texts(self, tag: str | None, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        """A piece's TEXT for each row. Raises for a value that could be read as anything else."""


def unfit(record_no: int | None, what: str, value: object = None) -> FtranError:
    return FtranError(
        Code.CANNOT_EXPORT,
        f"{f'In record {record_no:,}' if record_no else 'In the header or footer'}, {what}.",
        "Correct the row, or have the query cut, replace or leave out such values, or change the layout.",
        "" if value is None else f"It is {str(value)[:_MAX_SHOWN]!r}.",
    )


def refuse(values: pl.DataFrame, is_unfit: pl.Expr | pl.Series, why: str, spot: Spot | None = None) -> None:
    """Raise for the first row of which it is true. `why` follows the field's name, and quotes nothing."""
    rows = (is_unfit if isinstance(is_unfit, pl.Series) else values.select(is_unfit).to_series()).arg_true()
    for row in rows:
        what = f"{spot.field.name if spot else 'the line'} {why}"
        raise unfit(values[RECORD_NO][row], what, values[spot.column][row] if spot else None)


def refuse_matching(values: pl.DataFrame, spots: Sequence[Spot], pattern: str, why: str) -> None:
    """Only for what no typed value could match."""
    for spot in spots:
        if spot.field.type == "text":
            refuse(values, spot.text.str.contains(pattern), why, spot)


def refuse_unencodable(values: pl.DataFrame, spots: Sequence[Spot], encoding: str) -> None:
    for spot in () if encoding.lower().startswith("utf") else spots:
        try:
            values[spot.column].str.join().item().encode(encoding)
        except UnicodeEncodeError as error:
            has_it = spot.text.str.contains(error.object[error.start], literal=True)
            refuse(values, has_it, f"has a character that {encoding} lacks", spot)


def written_tag(tag: str | None, request_type: RequestType) -> str | None:
    """What a line of that kind shows of it. The first line and the last may show nothing."""
    if tag is None:
        return request_type.file.record_tag
    return tag if tag in request_type.written_tags else None


def same_place(spot: Spot, given: Collection[Spot]) -> pl.Expr | None:
    return next((other.text for other in given if other.locator == spot.locator), None)


def dialect_of(file: FileFormat) -> dict[str, str]:
    """For `write_text`. The codecs utf-16 and utf-8-sig put their own byte-order mark."""
    if file.line_end == "none" and not (file.format == "fixed" and file.record_length):
        raise Mistake('line_end = "none" is for records of one length.', "Add record_length, or remove it.")
    return {"encoding": file.encoding, "bom": "", "newline": _LINE_ENDS[file.line_end or "lf"]}


def as_lines(level: Level, file: FileFormat, *, empty: str = "") -> tuple[list[Part], list[Part]]:
    """`around`, where each piece is a line."""
    opening: list[Part] = [empty] * (0 if level.depth else file.skip_lines)
    return [*opening, *filter(None, [level.header])], [*filter(None, [level.footer])]


def in_order(spots: Sequence[Spot], first_step: Sequence[str], order: Sequence[str]) -> list[Spot]:
    """Those that `order` names, by the first step of their paths, and then the rest."""
    for name in order:
        if name not in first_step:
            raise Mistake(
                f"`order` names {name}, where nothing is written.", f"It has: {', '.join(first_step)}."
            )
    ranks = [order.index(step) if step in order else len(order) for step in first_step]
    return [spots[index] for index in sorted(range(len(spots)), key=ranks.__getitem__)]
