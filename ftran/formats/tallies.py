"""Counts and sums the records of the file and of each group, to compare with headers and footers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from ftran.config.field import Field
from ftran.config.layout import Control, Locator, Total
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.pieces import TAG, located
from ftran.formats.structure import Level, Scopes, levels_of
from ftran.records.columns import LINE
from ftran.records.layout import Layout
from ftran.records.native import native
from ftran.records.numbers import MAX_DIGITS
from ftran.records.transform import Transform

SCOPE = "scope"
"""A group's number among those of its level, from 1."""
START = "start"
"""The line of a group's header."""


@dataclass(frozen=True)
class Figure:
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
