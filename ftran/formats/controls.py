"""Control counts and totals: worked out from the records, checked when read, and spelled when restated."""

import re
from collections.abc import Iterator, Mapping
from decimal import Context, Decimal

import polars as pl
from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Control, Field, Locator, Total
from ftran.errors import Code, FtranError
from ftran.formats.pieces import TAG, located
from ftran.formats.structure import Level, Scopes, levels_of
from ftran.records.columns import LINE, Layout
from ftran.records.expressions import native
from ftran.records.numbers import MAX_DIGITS, decimal_mark, significant
from ftran.records.transform import Transform
from ftran.records.values import parse, trimmed

SCOPE = "scope"
"""A group's number among those of its level, from 1."""
START = "start"
"""The line of a group's header."""

_HINT = "Ask the sender to check the export and drop the file again. The same name is fine."


class Figure(Struct, frozen=True):
    """A count, or with `total` a sum. The properties name its columns in a frame of groups."""

    control: Control
    name: str
    locator: Locator
    total: Total | None = None

    def column(self, part: str) -> str:
        return repr((self.control.tag, self.total is None, self.name, part))

    @property
    def found(self) -> str:
        """As counted or summed, in canonical text."""
        return self.column("found")

    @property
    def stated(self) -> str:
        return self.column("stated")

    @property
    def stated_on(self) -> str:
        return self.column("stated on")

    @property
    def unreadable_on(self) -> str:
        """The first line whose amount is no number."""
        return self.column("unreadable on")


def figures_of(level: Level) -> list[Figure]:
    """Counts come first: a lost record explains a wrong total."""
    counts = [Figure(control, "count", control.count) for control in level.controls if control.count]
    sums = [(control, *item) for control in level.controls for item in control.sums.items()]
    return counts + [Figure(control, name, total.source, total) for control, name, total in sums]


def condition_names(total: Total) -> list[str]:
    return list(dict.fromkeys(pl.sql_expr(total.when).meta.root_names())) if total.when else []


def included(total: Total, values: Mapping[str, pl.Series], request_type: RequestType) -> pl.Series:
    """Which records a total takes, from the canonical values of its field and of those in its `when`."""
    typed = values[total.field].to_frame("#amount")
    for name in condition_names(total):
        typed = typed.with_columns(native(values[name], request_type.field(name)).alias(name))
    return typed.with_columns(pl.sql_expr(total.when or "TRUE").alias("#included"))["#included"]


class Tallies:
    """Takes a file's frames of pieces in order, and yields a frame of each level's groups as they end."""

    def __init__(self, request_type: RequestType) -> None:
        self._type = request_type
        self._scopes = Scopes(request_type)
        self._levels = [level for level in reversed(levels_of(request_type)) if figures_of(level)]
        self._open: dict[int, pl.DataFrame] = {}

    def add(
        self, pieces: pl.DataFrame, layout: Layout, constants: Mapping[str, str | None]
    ) -> Iterator[tuple[Level, pl.DataFrame]]:
        if not self._levels:
            return
        pieces = self._scopes.number(pieces)
        records, lines = pieces.filter(pl.col(TAG).is_null()), pieces.filter(pl.col(TAG).is_not_null())
        amounts = self._amounts(records, Transform(self._type, layout, constants)) if records.height else {}
        for level in self._levels:
            rows = [
                self._open.get(level.depth),
                self._of_lines(lines, level),
                _of_records(records, amounts, level),
            ]
            groups = _by_group(pl.concat([part for part in rows if part is not None], how="diagonal"), level)
            self._open[level.depth] = groups.tail(1)
            if groups.height > 1:
                yield level, self._ended(groups.head(-1), level)

    def finish(self) -> Iterator[tuple[Level, pl.DataFrame]]:
        for level in self._levels:
            if level.depth in self._open and self._open[level.depth].height:
                yield level, self._ended(self._open[level.depth], level)

    def _amounts(self, records: pl.DataFrame, transform: Transform) -> dict[Total, tuple[pl.Expr, pl.Expr]]:
        """For each total, what each record adds to it, and whether that cannot be read."""
        totals = {total for control in self._type.controls for total in control.sums.values()}
        names = {name for total in totals for name in (total.field, *condition_names(total))}
        parsed = transform.values(records, names) if names else {}
        values = {name: field.value for name, field in parsed.items()}
        takes: dict[str | None, pl.Expr] = {}
        amounts: dict[Total, tuple[pl.Expr, pl.Expr]] = {}
        for total in totals:
            if total.when not in takes:
                takes[total.when] = self._takes(total, values)
            amount, taken = parsed[total.field], takes[total.when]
            unreadable = pl.lit(amount.problem, pl.String).is_not_null()
            amounts[total] = pl.when(taken).then(amount.value), taken & unreadable
        return amounts

    def _takes(self, total: Total, values: dict[str, pl.Series]) -> pl.Expr:
        try:
            return pl.lit(included(total, values, self._type) if total.when else True)
        except (pl.exceptions.PolarsError, FtranError) as error:
            raise FtranError(
                Code.TOTAL_MISMATCH,
                f"The `when` of a total of {total.field} cannot be worked out for the file's records.",
                "Make it hold for any value, for instance with TRY_CAST in place of CAST.",
                str(error).splitlines()[0],
            ) from None

    def _of_lines(self, lines: pl.DataFrame, level: Level) -> pl.DataFrame:
        inside = [control.tag for inner in levels_of(self._type)[level.depth :] for control in inner.controls]
        lines = lines.filter(pl.col(TAG).is_in([*inside, *(addendum.tag for addendum in self._type.addenda)]))
        columns = {SCOPE: pl.col(level.scope), START: pl.col(LINE)}
        for figure in figures_of(level):
            states = pl.col(TAG) == figure.control.tag
            text = pl.col(located(figure.locator)) if located(figure.locator) in lines.columns else None
            counted = pl.col(TAG).is_in(pl.lit(list(figure.control.count_of), pl.List(pl.String)))
            columns |= {
                figure.found: pl.lit(None, pl.String) if figure.total else counted.cast(pl.Int64),
                figure.stated: pl.when(states).then(text).cast(pl.String),
                figure.stated_on: pl.when(states).then(LINE),
                figure.unreadable_on: pl.lit(None, pl.Int64),
            }
        return lines.select(**columns)

    def _ended(self, groups: pl.DataFrame, level: Level) -> pl.DataFrame:
        for figure in figures_of(level):
            found = pl.col(figure.found).cast(pl.String)
            if figure.total and figure.total.last_digits:
                digits = figure.total.last_digits - (
                    self._type.field(figure.total.field).implied_decimals or 0
                )
                found = found.str.replace(rf"^(-?)[0-9]*([0-9]{{{max(0, digits)}}})(\.|$)", "${1}0${2}${3}")
                found = found.str.replace("^(-?)0+([0-9])", "${1}${2}")
            groups = groups.with_columns(found)
        return groups


def _of_records(
    records: pl.DataFrame, amounts: dict[Total, tuple[pl.Expr, pl.Expr]], level: Level
) -> pl.DataFrame | None:
    if records.is_empty():
        return None
    columns = {SCOPE: pl.col(level.scope)}
    for figure in figures_of(level):
        if figure.total:
            amount, unreadable = amounts[figure.total]
            columns |= {figure.found: amount, figure.unreadable_on: pl.when(unreadable).then(LINE)}
        else:
            columns[figure.found] = pl.lit(1, pl.Int64)
    return records.select(**columns)


def _by_group(rows: pl.DataFrame, level: Level) -> pl.DataFrame:
    figures = figures_of(level)
    sums = [figure for figure in figures if figure.total]
    found = [figure.found for figure in figures]
    return (
        rows.with_columns(_summable(rows[figure.found], figure) for figure in sums)
        .group_by(SCOPE)
        .agg(pl.col(found).sum(), pl.exclude(SCOPE, *found).min())
        .with_columns(pl.col(figure.found).cast(pl.String) for figure in sums)
        .sort(SCOPE)
    )


def _summable(amounts: pl.Series, figure: Figure) -> pl.Series:
    try:
        numbers = native(amounts, Field(name=figure.name, type="decimal"))
        numbers.abs().sum()  # This raises on overflow, which a sum by group would not.
    except (pl.exceptions.PolarsError, FtranError):
        raise FtranError(
            Code.TOTAL_MISMATCH,
            f"The file's total {figure.name} needs more than the limit of {MAX_DIGITS} digits.",
            "Ask the sender to check the amounts.",
        ) from None
    return numbers


def check_figures(level: Level, groups: pl.DataFrame, request_type: RequestType) -> None:
    """Raise for the first of the groups, from Tallies, that states a wrong count or total."""
    wrong = []
    for order, figure in enumerate(figures_of(level)):
        texts = groups.select(trimmed(pl.col(figure.stated))).to_series()
        stated = parse(texts, field_of(figure, request_type), request_type.file)
        # A figure left blank can only stand for nothing.
        value = (
            pl.when(pl.lit(texts).is_null()).then(pl.lit("0")).otherwise(significant(pl.lit(stated.value)))
        )
        differs = value.ne_missing(significant(pl.col(figure.found)))
        failed = groups.with_columns(texts, problem=pl.lit(stated.problem, pl.String)).filter(
            differs | pl.col(figure.unreadable_on).is_not_null()
        )
        if failed.height:
            wrong.append((failed[SCOPE][0], order, _mismatch(level, figure, failed.row(0, named=True))))
    if wrong:
        raise min(wrong)[2]


def spelled(figure: Figure, found: str, request_type: RequestType) -> str:
    """A count or a sum, written as its field is."""
    places = field_of(figure, request_type).implied_decimals
    if places is None:
        return found.replace(".", decimal_mark(request_type.file))
    exact = Context(prec=2 * MAX_DIGITS)
    return f"{Decimal(found).scaleb(places, exact).normalize(exact):f}"


def padded_like(old: str, new: str) -> str:
    """The new number, with leading zeros to the old one's width if that had any."""
    return new.zfill(len(old.strip())) if re.match(r"\s*[-+]?0[0-9]", old) else new


def field_of(figure: Figure, request_type: RequestType) -> Field:
    # Decimal even for an integer field, whose sum may be too large for one.
    summed = request_type.field(figure.total.field) if figure.total else Field(name=figure.name)
    usage = figure.control.usage.get(figure.name, summed.usage)
    return Field(name=figure.name, type="decimal", implied_decimals=summed.implied_decimals, usage=usage)


def _mismatch(level: Level, figure: Figure, group: dict[str, str | int | None]) -> FtranError:
    whole = (
        f"{level.name} {group[SCOPE]} of the file (from line {group[START]})" if level.depth else "the file"
    )
    part = f"its {'header' if figure.control is level.header else 'footer'} (line {group[figure.stated_on]})"
    found, stated = group[figure.found], group[figure.stated]
    says = f"It says {str(stated)[:60]}"
    if stated is None:
        gives, says = "none", "It is blank"
    elif group["problem"]:
        gives = f"one that {group['problem']}"
    else:
        gives = "another"
    if not figure.total:
        counted = f"records and lines tagged {', '.join(figure.control.count_of)}"
        return FtranError(
            Code.COUNT_MISMATCH,
            f"The count of {counted if figure.control.count_of else 'records'} in {whole} is {found}, "
            f"but {part} gives {gives}.",
            _HINT,
            f"{says}.",
        )
    if line := group[figure.unreadable_on]:
        return FtranError(
            Code.TOTAL_MISMATCH,
            f"The total {figure.name} of {whole} cannot be checked: "
            f"{figure.total.field} on line {line} cannot be read as a number.",
            f"If the amount is right, check decimal_mark, thousands_mark and implied_decimals. Else: {_HINT}",
        )
    return FtranError(
        Code.TOTAL_MISMATCH,
        f"The records of {whole} add up to one total {figure.name}, but {part} gives {gives}.",
        _HINT,
        f"{says}; they add up to {found}.",
    )
