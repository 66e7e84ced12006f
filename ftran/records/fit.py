"""The rules that a target column sets: no value may be rounded, cut or shifted on its way in."""

from collections.abc import Iterator

import polars as pl

from ftran.config.field import Field
from ftran.errors import RecordCode
from ftran.records import repeated_keys
from ftran.records.columns import CLEARED
from ftran.records.moments import OFFSET
from ftran.records.rules import Rule, finer_than, too_long
from ftran.store.catalog import Capacity

_TIME_WITH_ZONE = r"(?i):[0-9.]+ *(?:[ap]m *)?(?:[-+][0-9]|[b-oq-z]|[ap][a-ln-z]|am[a-z])"
_DATE_BEFORE_TIME = r"^[^:]*(?:[0-9][-/.][0-9A-Za-z]+[-/.][0-9]|[0-9]{8}[ T]|[A-Za-z]{3}[^:]*:)"


def fit_rules(field: Field, capacity: Capacity, column: str) -> Iterator[Rule]:
    value = pl.col(field.name)

    def rule(broken: pl.Expr, message: str) -> Rule:
        return Rule(RecordCode.DOES_NOT_FIT, broken, f"{message} for {column}")

    if capacity.length is not None:
        yield too_long(value, capacity.length, RecordCode.DOES_NOT_FIT, f", the limit of {column}")
    if capacity.bytes is not None:
        yield rule(value.str.len_bytes() > capacity.bytes, "is too long")
    if capacity.significant_digits is not None:
        too_many = rf"[1-9]\.?(?:[0-9]\.?){{{capacity.significant_digits - 1},}}[1-9]"
        yield rule(value.str.contains(too_many), "has too many digits")
    if field.type == "text":
        # PostgreSQL reads it, as a time or an interval, say.
        if capacity.keys:
            find = repeated_keys.in_hstore if capacity.keys == "hstore" else repeated_keys.in_json
            repeats = value.map_batches(find, pl.Boolean, is_elementwise=True)
            yield rule(repeats, "repeats a key, whose other value would be dropped")
        if capacity.drops_date:
            yield rule(value.str.contains(_DATE_BEFORE_TIME), "has a date, which would be dropped")
        if capacity.scale is not None:
            yield rule(value.str.contains(finer_than(capacity.scale)), "is too precise")
        if capacity.drops_offset:
            yield rule(value.str.contains(_TIME_WITH_ZONE), "has an offset, which would be dropped")
    if field.type in ("integer", "decimal"):
        if capacity.scale is not None and (field.type == "decimal" or capacity.scale < 0):
            yield rule(value.str.contains(finer_than(capacity.scale)), "has too many decimal places")
        if capacity.whole_digits is not None:
            yield rule(
                value.str.contains(f"^-?[1-9][0-9]{{{max(capacity.whole_digits, 0)}}}"), "is too large"
            )
        if capacity.bits is not None and (capacity.bits < 64 or field.type == "decimal"):
            integer = {16: pl.Int16, 32: pl.Int32, 64: pl.Int64}[capacity.bits]
            whole = value.str.replace(r"\..*", "") if field.type == "decimal" else value
            yield rule(value.is_not_null() & whole.cast(integer, strict=False).is_null(), "is too large")
    if field.type in ("timestamp", "timestamptz"):
        if capacity.type == "date":
            yield rule(~value.str.ends_with("T00:00:00"), "has a time of day or an offset, which is too much")
        if capacity.type == "timestamp":
            yield rule(value.str.contains(OFFSET), "has an offset, which would be dropped")
        if capacity.scale is not None:
            yield rule(value.str.contains(finer_than(capacity.scale)), "is too precise")


def needed_by(field: Field, column: str) -> Rule:
    return Rule(RecordCode.REQUIRED, pl.col(field.name).is_null(), f"is required for {column}")


def not_clearable(field: Field, column: str) -> Rule:
    cleared = pl.col(CLEARED).str.contains(f",{field.name},", literal=True)
    return Rule(RecordCode.REQUIRED, cleared, f"cannot be cleared: a value is required for {column}")
