"""What each format must do for a new file: make its pieces from values. Its `write` then writes them."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import NamedTuple, Protocol

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Child, Control, Field, FileFormat, Locator, unqualified
from ftran.errors import Code, FtranError
from ftran.formats.structure import Level
from ftran.records.columns import RECORD_NO, Layout
from ftran.records.spelling import spell
from ftran.records.values import comparable, configured, parse, plain, trimmed

_LINE_ENDS = {"lf": "\n", "crlf": "\r\n", "none": ""}
_ALIKE = 0.85
_MAX_SHOWN = 100
_AS_THE_DATABASE_WRITES = FileFormat(decimal_mark=".")


class Spot(NamedTuple):
    """Where one value of a piece goes."""

    column: str
    locator: Locator
    field: Field
    is_nested: bool = False
    """Its text is the record's children, as they are written inside it."""

    @classmethod
    def of(cls, column: str, locator: Locator, field: Field) -> "Spot":
        # An `expr` cannot be turned round, so the query gives the text that it starts from.
        return cls(column, locator, Field(name=field.name) if field.expr else field)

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


class NestingComposer(Composer, Protocol):
    """That of a format whose records hold their children."""

    def nested(self, child: Child, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        """Each child's text."""

    def joined(self, texts: pl.Series) -> pl.Series:
        """From a list of those for each record, the text of its spot."""


def spelled(rows: pl.DataFrame, spot: Spot, file: FileFormat) -> pl.Series:
    """From the database's text to the file's. Raises for a value that would not be read back as itself."""
    field, values = spot.field, rows[spot.column]
    if field.type != "text":
        parsed = parse(rows.select(trimmed(spot.text)).to_series(), plain(field), _AS_THE_DATABASE_WRITES)
        for problem in () if parsed.problem is None else parsed.problem.drop_nulls():
            refuse(rows, pl.lit(parsed.problem).is_not_null(), problem, spot)
        values = parsed.value.alias(spot.column)
    if field.default is not None:
        values = values.replace("", None).fill_null(configured(field.default, field, "default"))
    if field.type == "decimal" and field.scale is not None and field.scale >= 0:
        values = _with_places(values, field.scale)
    if (texts := spell(values, field, file)) is not None:
        read = pl.lit(parse(texts, field, file).value)
        differs = comparable(read, field).ne_missing(comparable(pl.lit(values), field))
        how = f"the format {field.format}" if field.format else "the decimal places of its field"
        refuse(rows, differs, f"would lose something in {how}", spot)
        values = texts
    if nulls := field.nulls_in(file):
        refuse(rows, values.str.strip_chars().is_in(nulls), "is one of the null_values", spot)
    return values


def _with_places(values: pl.Series, places: int) -> pl.Series:
    """Only zeros come or go. In PostgreSQL, 10 / 4.0 has sixteen places."""
    halves = pl.first().str.splitn(".", 2).struct
    fraction = halves[1].fill_null("").str.strip_chars_end("0").str.pad_end(places, "0")
    text = (halves[0] + "." + fraction).str.strip_suffix(".")
    return values.to_frame().select(text.alias(values.name)).to_series()


def require_no_slip(absent: Field, unused: Sequence[str]) -> None:
    """A field may be left out, or a column left over. Both at once are likely a name that is wrong."""
    name = unqualified(absent.name)
    if absent.default is not None:  # Most of these are constants, for which no column is meant.
        unused = [column for column in unused if get_close_matches(name.lower(), [column.lower()], 1, _ALIKE)]
    if unused or (absent.required and absent.default is None):
        others = f" It has {', '.join(unused)}, which no field takes." * bool(unused)
        raise Mistake(
            f"the query gives no column {absent.name}.{others}",
            f"Name each column after its field, with AS. For one without a value, give NULL AS {name}.",
        )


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
        if spot.field.type == "text" and not spot.is_nested:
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
