"""Control counts and totals: worked out from the records, checked when read, and spelled when restated."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Context, Decimal

import polars as pl
from msgspec import Struct

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Control, Count, Field, Locator, Total, child_of, unqualified
from ftran.errors import Code, FtranError
from ftran.formats.pieces import FILLER, TAG, located
from ftran.formats.structure import Level, Scopes, levels_of
from ftran.records import children
from ftran.records.children import OWNER
from ftran.records.columns import LINE, TEXT, Layout, without
from ftran.records.expressions import native
from ftran.records.numbers import MAX_DIGITS, decimal_mark, significant
from ftran.records.transform import Transform
from ftran.records.values import Parsed, parse, trimmed

SCOPE = "scope"
"""A group's number among those of its level, from 1."""
START = "start"
"""The line of a group's header."""

_Amounts = dict[Count | Total, tuple[pl.Expr, pl.Expr]]
"""For each figure, what each record adds to it, and whether that cannot be read."""

_HINT = "Ask the sender to check the export and drop the file again. The same name is fine."


class Figure(Struct, frozen=True):
    """A count or a sum. The properties name its columns in a frame of groups."""

    control: Control
    name: str
    rule: Count | Total

    @property
    def total(self) -> Total | None:
        return self.rule if isinstance(self.rule, Total) else None

    @property
    def locators(self) -> dict[str, Locator]:
        """What its line states of it, by the name of the part."""
        parts = {"stated": self.rule.source}
        if total := self.total:
            others = {"sign": total.sign, "opening": total.opening, "opening sign": total.opening_sign}
            parts |= {part: locator for part, locator in others.items() if locator}
        return parts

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
    def at_most(self) -> str:
        """A count of blocks may include those that ignored lines fill."""
        return self.column("at most")

    @property
    def stated_on(self) -> str:
        return self.column("stated on")

    @property
    def unreadable_on(self) -> str:
        """The first line whose amount is no number."""
        return self.column("unreadable on")


def figures_of(level: Level) -> list[Figure]:
    """Counts come first: a lost record explains a wrong total."""
    counts = [Figure(control, *item) for control in level.controls for item in control.tallies.items()]
    return counts + [Figure(control, *item) for control in level.controls for item in control.sums.items()]


def needed_to_restate(request_type: RequestType) -> list[str]:
    """The `located` columns that say whether a figure and its sign are there, and what it starts from."""
    figures = (figure for level in levels_of(request_type) for figure in figures_of(level))
    dependent = (one for one in figures if one.rule.optional or len(one.locators) > 1)
    return list(dict.fromkeys(located(locator) for one in dependent for locator in one.locators.values()))


def condition_names(when: str | None) -> list[str]:
    return list(dict.fromkeys(pl.sql_expr(when).meta.root_names())) if when else []


def included(when: str, values: Mapping[str, pl.Series], request_type: RequestType) -> pl.Series:
    """Which records a figure takes, from the canonical values of some fields and of those in its `when`."""
    typed = next(iter(values.values())).to_frame("#any")
    for name in condition_names(when):
        typed = typed.with_columns(native(values[name], request_type.field(name)).alias(name))
    return typed.with_columns(pl.sql_expr(when).alias("#included"))["#included"]


def addends(records: pl.DataFrame, transform: Transform, names: Collection[str]) -> dict[str, Parsed]:
    """These fields of the records. A child's gives each record's sum of it, and any problem with a part."""
    parsed = transform.values(records, [name for name in names if not child_of(name)])
    kinds = {each: transform.children(records, each, parsed) for each in {*map(child_of, names)} if each}
    for name in filter(child_of, names):
        rows, fields = kinds[str(child_of(name))]
        part = fields[unqualified(name)]
        each = rows.select(OWNER).with_columns(
            sum=_summable(part.value, name), problem=pl.lit(part.problem, pl.String)
        )
        found = each.group_by(OWNER, maintain_order=True).agg(pl.sum("sum"), pl.min("problem"))
        total, problem = (
            children.spread(found[column].cast(pl.String), found[OWNER], records.height)
            for column in ("sum", "problem")
        )
        parsed[name] = Parsed(total, total, problem)
    return parsed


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
        pieces = self._scopes.number(pieces if self._type.whole else without(pieces, TEXT))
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

    def _amounts(self, records: pl.DataFrame, transform: Transform) -> _Amounts:
        rules = {figure.rule for level in self._levels for figure in figures_of(level)}
        names = {name for rule in rules for name in condition_names(rule.when)}
        names |= {rule.field for rule in rules if isinstance(rule, Total)}
        parsed = addends(records, transform, names) if names else {}
        values = {name: field.value for name, field in parsed.items()}
        takes = {when: self._takes(when, values) for when in {rule.when for rule in rules}}
        amounts: _Amounts = {}
        for rule in rules:
            taken = takes[rule.when]
            if isinstance(rule, Total):
                amount = parsed[rule.field]
                unreadable = pl.lit(amount.problem, pl.String).is_not_null()
                amounts[rule] = pl.when(taken).then(amount.value), taken & unreadable
            else:
                counts_records = not rule.of or self._type.file.record_tag in rule.of
                amounts[rule] = (taken & counts_records).cast(pl.Int64), pl.lit(False)
        return amounts

    def _takes(self, when: str | None, values: dict[str, pl.Series]) -> pl.Expr:
        try:
            return pl.lit(included(when, values, self._type) if when and values else True)
        except (pl.exceptions.PolarsError, FtranError) as error:
            raise FtranError(
                Code.TOTAL_MISMATCH,
                f"The `when` of a total or a count, {when}, cannot be worked out for the file's records.",
                "Make it hold for any value, for instance with TRY_CAST in place of CAST.",
                str(error).splitlines()[0],
            ) from None

    def _of_lines(self, lines: pl.DataFrame, level: Level) -> pl.DataFrame:
        inside = [control.tag for inner in levels_of(self._type)[level.depth :] for control in inner.controls]
        inside += [FILLER] * (level.depth == 0 and any(map(_block_size, figures_of(level))))
        lines = lines.filter(pl.col(TAG).is_in([*inside, *(line.tag for line in self._type.attached)]))
        columns = {SCOPE: pl.col(level.scope), START: pl.col(LINE)}
        for figure in figures_of(level):
            states = pl.col(TAG) == figure.control.tag
            for part, locator in figure.locators.items():
                text = pl.col(located(locator)) if located(locator) in lines.columns else None
                columns[figure.column(part)] = trimmed(pl.when(states).then(text).cast(pl.String))
            counted = pl.col(TAG).is_in(pl.lit(list(_counted_tags(figure)), pl.List(pl.String)))
            if _block_size(figure):
                columns[figure.at_most] = (pl.col(TAG) == FILLER).cast(pl.Int64)
            columns |= {
                figure.found: pl.lit(None, pl.String) if figure.total else counted.cast(pl.Int64),
                figure.stated_on: pl.when(states).then(LINE),
                figure.unreadable_on: pl.lit(None, pl.Int64),
            }
        return lines.select(**columns)

    def _ended(self, groups: pl.DataFrame, level: Level) -> pl.DataFrame:
        for figure in figures_of(level):
            found = pl.col(figure.found).cast(pl.String)
            if size := _block_size(figure):
                lines = pl.col(figure.found) + size - 1
                groups = groups.with_columns((pl.col(figure.at_most) + lines) // size)
                found = (lines // size).cast(pl.String)
            if figure.total and figure.total.opening:
                groups = _with_opening(groups, figure, self._type)
            if figure.total and figure.total.last_digits:
                digits = figure.total.last_digits - (
                    self._type.field(figure.total.field).implied_decimals or 0
                )
                found = found.str.replace(rf"^(-?)[0-9]*([0-9]{{{max(0, digits)}}})(\.|$)", "${1}0${2}${3}")
                found = found.str.replace("^(-?)0+([0-9])", "${1}${2}")
            groups = groups.with_columns(found)
        return groups


def _block_size(figure: Figure) -> int | None:
    return figure.rule.per if isinstance(figure.rule, Count) else None


def _counted_tags(figure: Figure) -> tuple[str, ...]:
    if isinstance(figure.rule, Total):
        return ()
    return figure.rule.of if figure.name in figure.control.counts else figure.control.count_of


def _stated(groups: pl.DataFrame, figure: Figure, part: str, request_type: RequestType) -> Parsed:
    """The figure itself or its opening, with its sign."""
    texts, sign = groups[figure.column(part)], "sign" if part == "stated" else f"{part} sign"
    stated = parse(texts, field_of(figure, request_type), request_type.file)
    if not figure.total or sign not in figure.locators:
        return stated
    (plus, minus), mark, value = figure.total.signs, pl.col(figure.column(sign)), pl.lit(stated.value)
    negated = pl.when(value.str.starts_with("-")).then(value.str.slice(1)).otherwise("-" + value)
    is_unsigned = value.is_not_null() & ~mark.fill_null("").is_in([plus, minus])
    lacks_sign = pl.when(is_unsigned & mark.is_not_null()).then(
        pl.lit(f"has neither {plus} nor {minus} as its sign")
    )
    signed = groups.with_columns(
        value=pl.when(mark == minus).then(negated).when(lacks_sign.is_null()).then(value),
        problem=pl.coalesce(pl.lit(stated.problem, pl.String), lacks_sign),
    )
    return Parsed(texts, signed["value"], signed["problem"])


def _with_opening(groups: pl.DataFrame, figure: Figure, request_type: RequestType) -> pl.DataFrame:
    """The sum becomes the closing balance. It is null where the opening one cannot be read."""
    opening = _stated(groups, figure, "opening", request_type)
    starts = opening.value.set(opening.text.is_null(), "0")
    both = _summable(pl.concat([starts, groups[figure.found]]), figure.name)
    closing = both[: groups.height] + both[groups.height :]
    return groups.with_columns(closing.cast(pl.String).alias(figure.found))


def _of_records(records: pl.DataFrame, amounts: _Amounts, level: Level) -> pl.DataFrame | None:
    if records.is_empty():
        return None
    columns = {SCOPE: pl.col(level.scope)}
    for figure in figures_of(level):
        amount, unreadable = amounts[figure.rule]
        columns |= {figure.found: amount, figure.unreadable_on: pl.when(unreadable).then(LINE)}
    return records.select(**columns)


def _by_group(rows: pl.DataFrame, level: Level) -> pl.DataFrame:
    figures = figures_of(level)
    sums = [figure for figure in figures if figure.total]
    found = [figure.found for figure in figures] + [one.at_most for one in figures if _block_size(one)]
    return (
        rows.with_columns(_summable(rows[figure.found], figure.name) for figure in sums)
        .group_by(SCOPE)
        .agg(pl.col(found).sum(), pl.exclude(SCOPE, *found).min())
        .with_columns(pl.col(figure.found).cast(pl.String) for figure in sums)
        .sort(SCOPE)
    )


def _summable(amounts: pl.Series, name: str) -> pl.Series:
    try:
        numbers = native(amounts, Field(name=name, type="decimal"))
        numbers.abs().sum()  # This raises on overflow, which a sum by group would not.
    except (pl.exceptions.PolarsError, FtranError):
        raise FtranError(
            Code.TOTAL_MISMATCH,
            f"The file's total {name} needs more than the limit of {MAX_DIGITS} digits.",
            "Ask the sender to check the amounts.",
        ) from None
    return numbers


def is_stated(figure: Figure) -> pl.Expr:
    """Whether a group has the figure. One that is not optional is there, though blank."""
    parts = [figure.column(part) for part in ("stated", "opening") if part in figure.locators]
    return pl.all_horizontal(pl.col(parts).is_not_null()) if figure.rule.optional else pl.lit(True)


def check_figures(level: Level, groups: pl.DataFrame, request_type: RequestType) -> None:
    """Raise for the first of the groups, from Tallies, that states a wrong count or total."""
    wrong = []
    for order, figure in enumerate(figures_of(level)):
        checked = groups.filter(is_stated(figure))
        if checked.is_empty():
            continue
        stated = _stated(checked, figure, "stated", request_type)
        # A figure left blank can only stand for nothing.
        value = significant(pl.lit(stated.value.set(stated.text.is_null(), "0")))
        agrees = value == significant(pl.col(figure.found))
        if _block_size(figure):
            agrees = value.cast(pl.Int64, strict=False).is_between(
                pl.col(figure.found).cast(pl.Int64), figure.at_most
            )
        failed = checked.with_columns(problem=pl.lit(stated.problem, pl.String)).filter(
            ~agrees.fill_null(False) | pl.col(figure.unreadable_on).is_not_null()
        )
        if failed.height:
            wrong.append((failed[SCOPE][0], order, _mismatch(level, figure, failed.row(0, named=True))))
    if wrong:
        raise min(wrong)[2]


def to_restate(figure: Figure) -> Iterator[pl.Expr]:
    yield pl.when(is_stated(figure)).then(figure.found)
    if "sign" in figure.locators:
        yield pl.col(figure.column("sign"))


def restated(figure: Figure, group: Mapping[str, str], request_type: RequestType) -> dict[Locator, str]:
    """What to write at the figure's places, for a group that has the columns `to_restate`."""
    if not (found := group[figure.found]):
        return {}
    if not figure.total or not figure.total.sign or not group[figure.column("sign")]:
        return {figure.rule.source: _spelled(figure, found, request_type)}
    return {
        figure.rule.source: _spelled(figure, found.removeprefix("-"), request_type),
        figure.total.sign: figure.total.signs[found.startswith("-")],
    }


def _spelled(figure: Figure, found: str, request_type: RequestType) -> str:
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
    says = " ".join(
        filter(None, ["It says", str(stated)[:60], str(group.get(figure.column("sign")) or "")[:9]])
    )
    if stated is None:
        gives, says = "none", "It is blank"
    elif group["problem"]:
        gives = f"one that {group['problem']}"
    else:
        gives = "another"
    if not figure.total:
        counted = f"records and lines tagged {', '.join(figure.control.count_of)}"
        counted = counted if figure.control.count_of else "records"
        counted = figure.name if figure.name in figure.control.counts else counted
        return FtranError(
            Code.COUNT_MISMATCH,
            f"The count of {counted} in {whole} is {found}, but {part} gives {gives}.",
            _HINT,
            f"{says}.",
        )
    if line := group[figure.unreadable_on]:
        return FtranError(
            Code.TOTAL_MISMATCH,
            f"The total {figure.name} of {whole} cannot be checked: "
            f"{figure.total.field} {'of the record ' * bool(child_of(figure.total.field))}"
            f"on line {line} cannot be read as a number.",
            f"If the amount is right, check decimal_mark, thousands_mark and implied_decimals. Else: {_HINT}",
        )
    if found is None:
        cause = f"The total {figure.name} of {whole} cannot be checked: its opening value cannot be read."
        return FtranError(Code.TOTAL_MISMATCH, cause, _HINT)
    start = "opening value and the " * bool(figure.total.opening)
    return FtranError(
        Code.TOTAL_MISMATCH,
        f"The {start}records of {whole} add up to one total {figure.name}, but {part} gives {gives}.",
        _HINT,
        f"{says}; they add up to {found}.",
    )
