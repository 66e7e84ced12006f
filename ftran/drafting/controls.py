"""Finds the count and the totals in a header and a footer: the places that agree with the records."""

from decimal import Context, Decimal, localcontext
from typing import Any, BinaryIO

import polars as pl

from ftran.config.field import Field
from ftran.config.layout import FileFormat, Locator
from ftran.drafting.evidence import text_frames
from ftran.drafting.field_types import Marks, reads
from ftran.drafting.shape import Shape, Tagged
from ftran.records.numbers import MAX_DIGITS
from ftran.records.values import parse

Table = dict[str, Any]


def control_tables(
    stream: BinaryIO, shape: Shape, numbers: dict[int, str], marks: Marks, total: int
) -> dict[str, Table]:
    """The keys of [header] and [footer]. `numbers` names the columns that can be summed."""
    lines = {name: line for name, line in (("header", shape.header), ("footer", shape.footer)) if line}
    tables: dict[str, Table] = {name: {"tag": line.tag} for name, line in lines.items()}
    sums = _sums(stream, shape, numbers, marks) if lines and numbers else {}
    counts = {total: [], total + len(lines): [line.tag for line in lines.values()]}
    counted = False
    # The footer first: a header's number that equals the count may well be a sequence number.
    for name, line in reversed(lines.items()):
        stated = _numbers(line, shape, marks)
        for count, tags in () if counted else counts.items():
            places = [place for place in stated if stated[place] == count and line.texts[place].isdigit()]
            if places and (name == "footer" or not tags):
                tables[name] |= {"count": places[0]} | ({"count_of": tags} if tags else {})
                del stated[places[0]]
                counted = True
                break
        for field, found in list(sums.items()):
            if found and (places := [place for place in stated if stated[place] == found]):
                tables[name].setdefault("totals", {})[field] = places[0]
                del stated[places[0]], sums[field]
    return tables


def _numbers(line: Tagged, shape: Shape, marks: Marks) -> dict[Locator, Decimal]:
    texts = pl.Series(list(line.texts.values()), dtype=pl.String)
    file = FileFormat() if shape.file["format"] in ("json", "xlsx") else FileFormat(**marks)
    values = parse(texts, Field(name="stated", type="decimal"), file).value
    return {place: Decimal(value) for place, value in zip(line.texts, values, strict=True) if value}


def _sums(stream: BinaryIO, shape: Shape, numbers: dict[int, str], marks: Marks) -> dict[str, Decimal]:
    sums = dict.fromkeys(numbers, Decimal(0))
    with localcontext(Context(prec=4 * MAX_DIGITS)):
        for frame in text_frames(stream, shape):
            for index in list(sums):
                values = reads(frame[f"c{index}"], "decimal", {} if shape.columns[index].native else marks)
                if values is None:
                    del sums[index]
                else:
                    sums[index] += sum(map(Decimal, values.drop_nulls().to_list()))
    return {numbers[index]: found for index, found in sums.items()}
