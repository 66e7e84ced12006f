"""The rules that a field's own configuration sets."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import polars as pl
from msgspec import Struct

from ftran.config.toml import Mistake
from ftran.config.type_spec import Field, Service, mentions, unqualified
from ftran.errors import RecordCode
from ftran.records.numbers import MAX_DIGITS
from ftran.records.values import comparable, configured
from ftran.wording import counted


class Rule(Struct, frozen=True):
    code: RecordCode
    broken: pl.Expr
    """Null counts as kept: only a rule that asks for a value is broken by an empty one."""
    message: str | pl.Expr


def text_of(name: str) -> str:
    """Beside a field's column of values, the column of its text as written."""
    return f"#text {name}"


def problem_of(name: str) -> str:
    return f"#problem {name}"


def rules_of(field: Field) -> tuple[Rule, ...]:
    """Kept, since making them takes longer than checking a small file does."""
    return _kept_rules(_FieldKey(repr(field), field))


@dataclasses.dataclass(frozen=True)
class _FieldKey:
    """Not every field can be hashed, and only their text tells `values = [1]` from `[true]`."""

    text: str
    field: Field = dataclasses.field(compare=False)


@lru_cache(maxsize=4096)
def _kept_rules(key: _FieldKey) -> tuple[Rule, ...]:
    return tuple(_rules(key.field))


def _rules(field: Field) -> Iterator[Rule]:
    value, text = pl.col(field.name), pl.col(text_of(field.name))
    if field.required:
        yield Rule(RecordCode.REQUIRED, value.is_null(), "is required")
    for partner in field.partners:
        given = pl.col(partner).is_not_null()
        yield Rule(RecordCode.REQUIRED, value.is_null() & given, f"is required when {partner} has a value")
    written = value if field.type == "text" else pl.when(value.is_not_null()).then(text)
    if field.max_length:
        yield too_long(written, field.max_length, RecordCode.NOT_ALLOWED)
    if field.scale is not None:
        message = f"has more than {counted(field.scale, 'decimal place')}"
        yield Rule(RecordCode.NOT_ALLOWED, value.str.contains(finer_than(field.scale)), message)
    if field.pattern:
        message = (
            f"must be {field.expects}" if field.expects else f"does not match the pattern {field.pattern}"
        )
        yield Rule(RecordCode.NOT_ALLOWED, ~written.str.contains(_pattern(field, field.pattern)), message)
    if field.values is not None:
        allowed = pl.Series([configured(one, field, "values") for one in field.values], dtype=pl.String)
        listed = ", ".join(allowed[:20]) + (f" or {len(allowed) - 20} more" if len(allowed) > 20 else "")
        equals = pl.select(comparable(pl.lit(allowed), field)).to_series().implode()
        yield Rule(
            RecordCode.NOT_ALLOWED, ~comparable(value, field).is_in(equals), f"must be one of {listed}"
        )
    if field.min is not None:
        least = configured(field.min, field, "min")
        yield Rule(RecordCode.NOT_ALLOWED, _less(value, pl.lit(least), field), f"must be at least {least}")
    if field.max is not None:
        most = configured(field.max, field, "max")
        yield Rule(RecordCode.NOT_ALLOWED, _less(pl.lit(most), value, field), f"must be at most {most}")


def unchosen(field: Field, services: Sequence[Service]) -> Iterator[Rule]:
    """A service that does not look at the field would take a return, say, for a payment."""
    name = unqualified(field.name)
    if field.apply_only and not all(mentions(service.when or "", name) for service in services):
        message = (
            f"is not {' or '.join(field.apply_only)}, so the record is applied only once every service has "
            f"a `when` that names {name}"
        )
        yield Rule(RecordCode.NOT_ALLOWED, ~pl.col(field.name).is_in(field.apply_only), message)


def too_long(text: pl.Expr, limit: int, code: RecordCode, whose: str = "") -> Rule:
    return Rule(code, text.str.len_chars() > limit, f"is longer than {limit} characters{whose}")


def finer_than(scale: int) -> str:
    """A pattern for numbers, and times, with more places than that."""
    if scale >= 0:
        return rf"\.[0-9]{{{scale}}}[0-9]*[1-9]"
    return rf"\.[0-9]*[1-9]|^[^.]*[1-9][0-9]{{0,{-scale - 1}}}(?:\.|$)"


def _pattern(field: Field, pattern: str) -> str:
    if not pattern.startswith("^") and not re.search(r"(?<!\\)\$$", pattern):
        pattern = f"^(?:{pattern})$"
    # polars' \d takes the digits of every script.
    pattern = "\\\\".join(part.replace(r"\d", "[0-9]") for part in pattern.split("\\\\"))
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        # The rest of polars' message shows the pattern as it was rewritten here.
        reason = "".join(re.findall(r"(?m)^error(: .*)", str(error))[:1])
        raise Mistake(
            f"the pattern of field {field.name}, '{field.pattern}', is not valid{reason}.",
            "Patterns are regular expressions without look-around and back-references.",
        ) from None
    return pattern


def _less(left: pl.Expr, right: pl.Expr, field: Field) -> pl.Expr:
    if field.type == "integer":
        return left.cast(pl.Int64) < right.cast(pl.Int64)
    left, right = comparable(left, field), comparable(right, field)
    if field.type != "decimal":
        return left < right
    # Compared as aligned digits, since a cast to one scale would round.
    negative, right_negative = left.str.starts_with("-"), right.str.starts_with("-")
    return (
        pl.when(negative != right_negative)
        .then(negative)
        .when(negative)
        .then(_aligned(left) > _aligned(right))
        .otherwise(_aligned(left) < _aligned(right))
    )


def _aligned(number: pl.Expr) -> pl.Expr:
    halves = number.str.strip_prefix("-").str.splitn(".", 2).struct
    return halves[0].str.pad_start(MAX_DIGITS, "0") + halves[1].fill_null("")
