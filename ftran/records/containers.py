"""The values inside an array, a range or a row, which PostgreSQL would read by guessing and rounding."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from ftran.config.field import Field
from ftran.config.layout import FileFormat
from ftran.errors import RecordCode
from ftran.records.fit import fit_rules
from ftran.records.rules import Rule
from ftran.records.values import parse
from ftran.store.catalog import Capacity, Part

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


def rules(field: Field, parts: Sequence[Part], column: str) -> Iterator[Rule]:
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
