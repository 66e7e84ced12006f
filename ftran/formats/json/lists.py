"""The fields of JSON objects, and the lists in them: a record's children, and values that are joined."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Child, Field, Locator
from ftran.formats.attached import joined, names_of, refuse_too_many, with_children
from ftran.formats.documents import Fault, plain
from ftran.formats.json.values import Paths, Schema, ValueLevel, cells_of, elements_of, is_fault, steps_of
from ftran.formats.pieces import unreadable
from ftran.records import children
from ftran.records.children import OWNER
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, cell
from ftran.records.numbers import decimal_mark

_VALUE = pl.col("value")


class FieldCells(NamedTuple):
    cells: dict[str, pl.Series]
    faults: dict[int, str]
    fault_fields: dict[int, str]


def read_fields(
    level: ValueLevel, paths: Paths, fields: Mapping[str, Field | None], request_type: RequestType
) -> FieldCells:
    """Each field goes under the name by which a fault calls it. It is None where it cannot be there."""
    read = FieldCells({}, {}, {})
    for index, (name, field) in enumerate(fields.items()):
        failed: dict[int, Fault] = {}
        if field is None:
            column = level.texts.clear(len(level.texts))
        elif field.join is None:
            column, failed = cells_of(paths.follow(level, field.locator), level, mark_of(field, request_type))
        else:
            column, failed = _joined(level, paths, field.locator, field.join)
        read.cells[cell(index)] = column
        for row, fault in failed.items():
            read.faults[row] = fault.added_to(read.faults.get(row), name)
            read.fault_fields.setdefault(row, name)
    return read


def mark_of(field: Field, request_type: RequestType) -> str:
    """The decimal mark with which a JSON number must reach the field."""
    return decimal_mark(request_type.file) if field.type in ("integer", "decimal") else "."


def column_of_rows(texts: dict[int, str], height: int) -> pl.Series:
    nulls = pl.Series([None], dtype=pl.String).new_from_index(0, height)
    rows = sorted(texts)
    return nulls.scatter(rows, pl.Series([texts[row] for row in rows])) if rows else nulls


def _joined(
    level: ValueLevel, paths: Paths, locator: Locator, between: str
) -> tuple[pl.Series, dict[int, Fault]]:
    found = _each(level, paths, locator)
    texts, failed = cells_of(found["value"], level, ".")
    lists = children.lists(texts, found[OWNER], len(level.texts))
    faults = {found[OWNER][row]: fault for row, fault in reversed(failed.items())}
    return pl.select(joined(pl.lit(lists), between).replace("", None)).to_series(), faults


def _each(level: ValueLevel, paths: Paths, locator: Locator) -> pl.DataFrame:
    """OWNER and the text of each value that a path leads to. An array on the way stands for its elements."""
    found = level.texts.to_frame("value").with_row_index(OWNER)
    steps, schema = steps_of(locator), level.schema
    while steps:
        # A key may hold dots, and a number picks one element of the array before it.
        used = next((n for n in range(len(steps), 1, -1) if plain(".".join(steps[:n])) in level.spellings), 1)
        while used < len(steps) and steps[used].isdigit():
            used += 1
        ends = paths.follow_keys(level, steps[:used], locator)
        found = _spread(found.with_columns(ends.zip_with(~is_fault(level.texts), level.texts).alias("value")))
        if steps[used:]:
            schema = schema.below[f"{plain(steps[0])}[]"]
            level = ValueLevel(found["value"], schema)
        steps = steps[used:]
    return found if steps_of(locator) else _spread(found)


def _spread(found: pl.DataFrame) -> pl.DataFrame:
    found = found.filter(~_VALUE.is_in(["", "null"]))
    arrays = found.select(
        pl.when(_VALUE.str.starts_with("[")).then(_VALUE).otherwise(pl.lit("[]"))
    ).to_series()
    values = pl.when(_VALUE.str.starts_with("[")).then(elements_of(arrays)).otherwise(pl.concat_list(_VALUE))
    return found.with_columns(value=values).explode("value").filter(_VALUE != "")


class ChildLists:
    def __init__(self, child: Child, request_type: RequestType, of_records: Paths) -> None:
        self._child, self._type, self._of_records = child, request_type, of_records
        self._source = str(child.source)
        self._fields = dict(zip(names_of(child), child.located_fields, strict=True))
        self._paths, self._schema = Paths([field.locator for field in child.located_fields]), Schema()
        self._keys = {plain(steps[0]) for f in child.located_fields if (steps := steps_of(f.locator))}
        self._elsewhere: str | None = None

    def add_to(self, pieces: pl.DataFrame, records: ValueLevel, malformed: list[int]) -> pl.DataFrame:
        found = _each(records, self._of_records, self._source).filter(~pl.col(OWNER).is_in(malformed))
        owners, texts = found.get_columns()
        refuse_too_many(self._child, children.counts(owners, pieces.height), pieces[LINE])
        if self._source not in self._of_records.found and not self._elsewhere:
            self._look_elsewhere(records)
        unreachable = is_fault(texts)
        level = ValueLevel(texts.set(unreachable, ""), self._schema)
        cells, faults, fault_fields = read_fields(level, self._paths, self._fields, self._type)
        faults |= {row: f"{self._child.name} {texts[row][1:]}." for row in unreachable.arg_true()}
        rows = found.select(OWNER).with_columns(
            (pieces[LINE].gather(owners) + _lines_down(pieces[TEXT], found)).alias(LINE),
            column_of_rows(faults, found.height).alias(FAULT),
            column_of_rows(fault_fields, found.height).alias(FAULT_FIELD),
            **cells,
        )
        return with_children(pieces, self._child, rows)

    def refuse_unread(self) -> None:
        """At the file's end: children, or all their values, that the paths have missed are no mere nulls."""
        name, others = self._child.name, sorted(set().union(*self._paths.instead.values()))
        if self._elsewhere and self._source not in self._of_records.found:
            raise unreadable(
                f"The source of {name}, {self._source}, is nowhere in the file, "
                "but its records hold such children under another key.",
                "Correct the source, or have the key renamed.",
                f"The file has {self._elsewhere[:100]!r}.",
            )
        if others and not self._paths.found:
            raise unreadable(
                f"None of the {name} of the file has any of their fields' keys.",
                "Check each `source`. It starts inside the child.",
                f"They have: {', '.join(others)[:300]!r}.",
            )
        self._paths.refuse_slips()

    def _look_elsewhere(self, records: ValueLevel) -> None:
        """For a list that nothing reads, of objects with most of the fields' keys."""
        read = [str(child.source) for child in self._type.children]
        read += [str(field.locator) for field in self._type.located_fields if field.join is not None]
        for key in sorted(records.keys):
            if any(plain(steps_of(locator)[-1]) == plain(key) for locator in read if locator != self._source):
                continue
            lists = records.member(key).filter(records.member(key).str.contains(r"\[\s*\{")).head(20)
            keys = {plain(one[1:-1]) for one in lists.str.extract_all(r'"[^"\\]{1,100}"').explode() if one}
            if 2 * len(self._keys & keys) > len(self._keys):
                self._elsewhere = key


def _lines_down(texts: pl.Series, found: pl.DataFrame) -> pl.Series:
    """How far below its record's first line each child starts."""
    down = pl.repeat(0, found.height, dtype=pl.Int64, eager=True)
    rows = texts.str.contains("\n", literal=True).gather(found[OWNER]).arg_true()
    lines = []
    for owner, values in found[rows].group_by(OWNER, maintain_order=True).agg("value").iter_rows():
        text, at, end, line = texts[owner], 0, 0, 0
        for value in values:
            start = max(text.find(value, end), at)
            at, end, line = start, start + len(value), line + text.count("\n", at, start)
            lines.append(line)
    return down.scatter(rows, pl.Series(lines, dtype=pl.Int64)) if lines else down
