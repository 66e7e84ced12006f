"""From text as it was written to typed values, which stay text so that nothing is rounded."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from msgspec import Struct

from ftran.config.toml import Mistake
from ftran.config.type_spec import Field, FileFormat
from ftran.records import moments, numbers
from ftran.records.numbers import WRITTEN, Spelling

FORMULA = r'\A\s*="(?:[^"]|"")*"\s*\z'
"""How exports keep Excel from taking the zeros off 000123."""

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), "false"),
}


class Parsed(Struct, frozen=True):
    text: pl.Series
    """As written, trimmed; null where empty."""
    value: pl.Series
    """Canonical text; null where empty or not of the type."""
    problem: pl.Series | None = None
    """Why a text is not of the type, else null. None where all are."""
    cleared: bool = False
    """Whether any text is #CLEAR, where that stands for null."""


def chosen(rows: pl.Series, one: Parsed, other: Parsed) -> Parsed:
    """The first in those rows, and the second elsewhere."""
    problems = [each.text.clear(len(rows)) if each.problem is None else each.problem for each in (one, other)]
    problem = problems[0].zip_with(rows, problems[1])
    return Parsed(
        one.text.zip_with(rows, other.text),
        one.value.zip_with(rows, other.value),
        problem if problem.null_count() < len(rows) else None,
        one.cleared or other.cleared,
    )


def trimmed(text: pl.Expr, null_values: tuple[str, ...] = ()) -> pl.Expr:
    return text.str.strip_chars().replace(list(dict.fromkeys(["", *null_values])), None)


def unwrapped(text: pl.Expr) -> pl.Expr:
    inside = text.str.strip_chars().str.slice(2).str.head(-1).str.replace_all('""', '"', literal=True)
    return pl.when(text.str.contains(FORMULA)).then(inside).otherwise(text)


def parse(texts: pl.Series, field: Field, file: FileFormat) -> Parsed:
    """Read trimmed texts as the field's type."""
    if field.type == "text":
        return Parsed(texts, texts)
    spelling = spelling_of(field, file)
    frame = texts.to_frame("written")
    values = texts if spelling.tidy is None else frame.select(spelling.tidy).to_series()
    unusual = texts.is_not_null() if spelling.usual is None else ~texts.str.contains(spelling.usual)
    if not unusual.any():
        return Parsed(texts, values)
    rows = unusual.arg_true()
    distinct = frame[rows].unique()
    parsed = frame[rows].join(distinct.hstack(spelling.general(distinct)), "written", maintain_order="left")
    values = values.clone().scatter(rows, parsed["value"])
    if parsed["problem"].null_count() == len(rows):
        return Parsed(texts, values)
    return Parsed(texts, values, texts.clear(len(texts)).scatter(rows, parsed["problem"]))


def spelling_of(field: Field, file: FileFormat) -> Spelling:
    if field.type in ("integer", "decimal"):
        return numbers.spelling(field, file)
    if field.type == "boolean":
        return Spelling(_parse_booleans, "^(?:true|false)$")
    return moments.spelling(field)


def plain(field: Field) -> Field:
    """The field as it reads values that ftran or the configuration wrote, rather than a sender."""
    return Field(name=field.name, type=field.type)


def configured(value: Any, field: Field, key: str) -> str:
    """The canonical text of a value in the field's own TOML, such as its `min`."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    parsed = parse(pl.Series([text]), plain(field), FileFormat())
    if parsed.problem is not None:
        raise Mistake(
            f"{key} of field {field.name}: {text} {parsed.problem[0]}.",
            f"Write a value of the field's type, which is {field.type}.",
        )
    return str(parsed.value[0])


def comparable(value: pl.Expr, field: Field) -> pl.Expr:
    """Text that is equal wherever the typed values are."""
    if field.type == "decimal":
        return numbers.significant(value)
    if field.type in ("timestamp", "timestamptz"):
        instant = value.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%:z", time_unit="us", strict=False)
        return pl.coalesce(instant.dt.to_string("%Y-%m-%dT%H:%M:%S%.6f"), _with_microseconds(value))
    return value


def _with_microseconds(value: pl.Expr) -> pl.Expr:
    return value.str.head(19) + "." + value.str.slice(20).str.pad_end(6, "0")


def _parse_booleans(frame: pl.DataFrame) -> pl.DataFrame:
    value = WRITTEN.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
    problem = pl.when(value.is_null()).then(pl.lit("is not true or false (or Y, N, yes, no, 1, 0)"))
    return frame.select(value=value, problem=problem)


def aliased(columns: Mapping[str, pl.Expr | pl.Series]) -> list[pl.Expr | pl.Series]:
    """For users' names. As keyword arguments, `self` would be taken for the method's own."""
    return [column.alias(name) for name, column in columns.items()]
