"""The rules that a target column sets: no value may be rounded, cut or shifted on its way in."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from ftran.config.type_spec import Field, FileFormat
from ftran.errors import RecordCode
from ftran.records.columns import CLEARED
from ftran.records.moments import OFFSET
from ftran.records.rules import Rule, finer_than, too_long
from ftran.records.values import parse
from ftran.store.catalog import Capacity, Part

_HSTORE_WORD = r'\s*(?:"(?:[^"\\]|\\.?)*+"?|(?:[^\s{ends}\\]|\\.?)*+)\s*'
# It always matches, so a malformed value takes no longer than a sound one.
_HSTORE_PAIR = re.compile(
    f"({_HSTORE_WORD.format(ends='=')})(?:=>?)?{_HSTORE_WORD.format(ends=',')},?", re.DOTALL
)

_TIME_WITH_ZONE = r"(?i):[0-9.]+ *(?:[ap]m *)?(?:[-+][0-9]|[b-oq-z]|[ap][a-ln-z]|am[a-z])"
_DATE_BEFORE_TIME = r"^[^:]*(?:[0-9][-/.][0-9A-Za-z]+[-/.][0-9]|[0-9]{8}[ T]|[A-Za-z]{3}[^:]*:)"

# None of these can fail once it has begun, so a malformed value takes no longer than a sound one.
_QUOTED = r'"((?:[^"\\]|\\.?|"")*+)"?|\\.?'
_ITEMS = {
    "array": re.compile(rf'(?:{_QUOTED}|[^{{}},"\\])+', re.DOTALL),
    "range": re.compile(rf'(?:{_QUOTED}|[^][(){{}},"\\])+', re.DOTALL),
}
_MEMBER = re.compile(rf'((?:{_QUOTED}|[^,)"\\])*)(?:[,)]|\Z)', re.DOTALL)
_BOUNDS_OF_ARRAY = re.compile(r"^[-+0-9:\[\]\s]*=")
_MARKED = re.compile(_QUOTED, re.DOTALL)
_ESCAPE = re.compile(r'[\\"](.)', re.DOTALL)
_NO_VALUE = ["", "null", "empty", "infinity", "-infinity", "+infinity", "nan"]
_READ_BY_FTRAN = {
    "decimal": "a number in full, with {mark} as its only mark",
    "date": "a date such as 2026-01-31",
    "timestamp": "a time such as 2026-01-31 12:00:00",
    "timestamptz": "a time such as 2026-01-31 12:00:00+01:00",
}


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
            find = _repeats_hstore_key if capacity.keys == "hstore" else repeats_json_key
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


def part_rules(field: Field, parts: Sequence[Part], column: str) -> Iterator[Rule]:
    """For the values inside an array, a range or a row, which PostgreSQL would guess at and round."""
    # PostgreSQL refuses what does not suit an integer.
    for part in (part for part in parts if part.capacity.type != "integer"):
        item = _item(part.capacity)
        if item.type != "text" or any(fit_rules(item, part.capacity, column)):
            find = partial(_problems, part=part, column=column)
            problem = pl.col(field.name).map_batches(find, pl.String, is_elementwise=True)
            yield Rule(RecordCode.DOES_NOT_FIT, problem.is_not_null(), problem)


def _item(capacity: Capacity) -> Field:
    """A number without a scale may be written in any way that PostgreSQL reads."""
    if capacity.type not in _READ_BY_FTRAN or (capacity.type == "decimal" and capacity.scale is None):
        return Field(name="item")
    return Field(name="item", type="timestamp" if capacity.type == "timestamptz" else capacity.type)


def _problems(texts: pl.Series, part: Part, column: str) -> pl.Series:
    """For each text, why its first unfit item is so."""
    capacity, item = part.capacity, _item(part.capacity)
    found = pl.Series([_items(text, part.path) if text else [] for text in texts], dtype=pl.List(pl.String))
    items = found.to_frame("item").with_row_index().explode("item")
    items = items.filter(~pl.col("item").str.to_lowercase().is_in(_NO_VALUE))
    parsed = parse(items["item"], item, FileFormat(decimal_mark=capacity.decimal_mark, thousands_mark=""))
    wanted = _READ_BY_FTRAN.get(str(capacity.type), "").format(mark=f'"{capacity.decimal_mark}"')
    why = pl.coalesce(
        pl.when(pl.col("item").is_null()).then(pl.lit(f"is not {wanted}, for {column}")),
        *(pl.when(rule.broken).then(pl.lit(rule.message)) for rule in fit_rules(item, capacity, column)),
    )
    unfit = items.with_columns(item=parsed.value).select("index", why="holds a value that " + why)
    first = unfit.drop_nulls().unique("index", keep="first")
    return texts.clear(len(texts)).scatter(first["index"], first["why"])


def _items(text: str, path: Sequence[str]) -> list[str]:
    if not path:
        return [text]
    step, *rest = path
    if step in _ITEMS:
        found = [item[0] for item in _ITEMS[step].finditer(_BOUNDS_OF_ARRAY.sub("", text))]
    else:
        found = [member[1] for member in _MEMBER.finditer(text, 1)][int(step) - 1 : int(step)]
    return [item for one in found for item in _items(_unquoted(one), rest)]


def _unquoted(item: str) -> str:
    return _MARKED.sub(lambda part: _ESCAPE.sub(r"\1", part[0] if part[1] is None else part[1]), item).strip()


class _RepeatedKeyError(Exception):
    pass


def repeats_json_key(texts: pl.Series) -> pl.Series:
    """Which texts have a key twice. The column would keep only one of its values."""
    # Written anew, JSON has lost its repeated keys, and their quotes with them. Only such texts are read.
    anew = texts.str.json_path_match("$")
    quotes, quotes_anew = (one.str.count_matches('"', literal=True) for one in (texts, anew))
    is_sound = (quotes == quotes_anew) & ~texts.str.contains("\\u0022", literal=True)
    doubtful = (texts.is_not_null() & ~is_sound.fill_null(False)).arg_true()
    repeats = pl.Series([_repeats_in_json(text) for text in texts.gather(doubtful)], dtype=pl.Boolean)
    return pl.repeat(False, len(texts), eager=True).scatter(doubtful, repeats)


def _repeats_hstore_key(texts: pl.Series) -> pl.Series:
    keys = (
        [re.sub(r'\\(.)|"', r"\1", key.strip()) for key in _HSTORE_PAIR.findall(text or "") if key]
        for text in texts
    )
    return pl.Series([len({*some}) < len(some) for some in keys], dtype=pl.Boolean)


def _repeats_in_json(text: str) -> bool:
    try:
        json.loads(text, object_pairs_hook=_refuse_repeats, parse_int=str, parse_float=str)
    except (_RepeatedKeyError, RecursionError):
        return True
    except ValueError:
        pass  # The database says what is wrong with it.
    return False


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _RepeatedKeyError
