"""Counts and totals as headers and footers write them: checked when read, spelled when restated."""

import re
from decimal import Context, Decimal

import polars as pl

from ftran.config.field import Field
from ftran.config.request_type import RequestType
from ftran.errors import Code, FtranError
from ftran.formats.structure import Level
from ftran.formats.tallies import SCOPE, START, Figure, figures_of
from ftran.records.numbers import MAX_DIGITS, decimal_mark, significant
from ftran.records.values import parse, trimmed

_HINT = "Ask the sender to check the export and drop the file again. The same name is fine."


def check_figures(level: Level, groups: pl.DataFrame, request_type: RequestType) -> None:
    """Raise for the first of the groups, from Tallies, that states a wrong count or total."""
    wrong = []
    for order, figure in enumerate(figures_of(level)):
        texts = groups.select(trimmed(pl.col(figure.stated))).to_series()
        stated = parse(texts, _field_of(figure, request_type), request_type.file)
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
    places = _field_of(figure, request_type).implied_decimals
    if places is None:
        return found.replace(".", decimal_mark(request_type.file))
    exact = Context(prec=2 * MAX_DIGITS)
    return f"{Decimal(found).scaleb(places, exact).normalize(exact):f}"


def padded_like(old: str, new: str) -> str:
    """The new number, with leading zeros to the old one's width if that had any."""
    return new.zfill(len(old.strip())) if re.match(r"\s*[-+]?0[0-9]", old) else new


def _field_of(figure: Figure, request_type: RequestType) -> Field:
    # Decimal even for an integer field, whose sum may be too large for one.
    places = request_type.field(figure.total.field).implied_decimals if figure.total else None
    return Field(name=figure.name, type="decimal", implied_decimals=places)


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
