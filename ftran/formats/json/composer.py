"""New pieces of a JSON file: an array of records, a record on each line, or records under `records_path`."""

import json
from collections.abc import Collection, Sequence

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Child
from ftran.formats.composers import Part, Spot, Spots, dialect_of, in_order, same_place
from ftran.formats.documents import layout_of, plain
from ftran.formats.json.values import steps_of
from ftran.formats.pieces import FILLER
from ftran.formats.structure import Level
from ftran.records import json_text
from ftran.records.columns import TEXT

_Paths = list[tuple[tuple[str, ...], pl.Expr]]
"""Values as JSON, each with the steps to it."""


class JsonComposer:
    filler_tag: str | None = FILLER

    def __init__(self, request_type: RequestType, spots: Spots) -> None:
        self._type, self._file = request_type, request_type.file
        self.layout = layout_of(request_type, dialect_of(self._file))
        self._steps = steps_of(self._file.records_path) if self._file.records_path else ()
        self._depths = self._depths_of_levels() if self._steps else []

    def _depths_of_levels(self) -> list[int]:
        """For the file and each kind of group, how many steps lead to its object. Then, to a record."""
        keys, groups = [*map(plain, self._steps[:-1])], self._type.groups
        depths = [0]
        for number, group in enumerate(groups):
            tag = plain(group.header.tag)
            depths.append(keys.index(tag) + 1 if tag in keys else len(keys) - len(groups) + number + 1)
            if depths[-1] <= depths[-2]:
                raise Mistake(
                    f"group {group.name} has no array of its own in records_path.",
                    'Write a key for each group, as in "batches.entries".',
                )
        return [*depths, len(self._steps)]

    def around(self, level: Level) -> tuple[list[Part], list[Part]]:
        header: list[Part] = [*filter(None, [level.header])]
        footer: list[Part] = [*filter(None, [level.footer])]
        if not self._steps:
            is_array = not level.depth and self._file.suffix not in (".jsonl", ".ndjson")
            return (["[", *header], [*footer, "]"]) if is_array else (header, footer)
        *objects, array = self._steps[self._depths[level.depth] : self._depths[level.depth + 1]]
        opening: list[Part] = [*(f"{_key(step)}{{" for step in objects), f"{_key(array)}["]
        keys = [*map(plain, objects)]
        inside = keys.index(tag) + 1 if level.header and (tag := plain(level.header.tag)) in keys else 0
        return ["{", *opening[:inside], *header, *opening[inside:]], ["]", *"}" * len(objects), *footer, "}"]

    def shared(self, spot: Spot, given: Collection[Spot]) -> pl.Expr | None:
        return same_place(spot, given)

    def texts(self, tag: str | None, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        order = next((control.order for control in self._type.controls if control.tag == tag), ())
        spots = in_order(spots, ["".join(steps_of(spot.locator)[:1]) for spot in spots], order)
        text = _nested([(steps_of(spot.locator), _value(spot)) for spot in spots])
        if tag and plain(tag) in map(plain, self._steps):
            text = text.str.slice(1).str.head(-1)
        elif tag in self._type.written_tags and tag:
            text = _key(tag) + text if self._steps else "{" + _key(tag) + text + "}"
        return values.with_columns(text.alias(TEXT))[TEXT]

    def nested(self, child: Child, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        return self.texts(None, spots, values)

    def joined(self, texts: pl.Series) -> pl.Series:
        return "[" + texts.list.join(",") + "]"


composer = JsonComposer


def _key(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) + ":"


def _value(spot: Spot) -> pl.Expr:
    if spot.is_nested:
        return spot.text
    if spot.is_number or spot.field.type == "boolean":
        return spot.text.str.replace(",", ".", literal=True).fill_null("null")
    return json_text.quoted(spot.text).fill_null("null")


def _nested(paths: _Paths) -> pl.Expr:
    if any(not steps for steps, _ in paths):
        if len(paths) > 1:
            raise Mistake("one JSON key would hold both a value and others.", "Check each `source`.")
        return paths[0][1]
    below: dict[str, _Paths] = {}
    for (step, *rest), value in paths:
        below.setdefault(step, []).append((tuple(rest), value))
    if below and all(step.isascii() and step.isdigit() for step in below):
        places = map(str, range(max(map(int, below)) + 1))
        items = [_nested(below[place]) if place in below else pl.lit("null") for place in places]
        return "[" + pl.concat_str(items, separator=",") + "]"
    parts = [pl.lit("{")]
    for number, (step, inner) in enumerate(below.items()):
        parts += [pl.lit("," * bool(number) + _key(step)), _nested(inner)]
    return pl.concat_str(*parts, pl.lit("}"))
