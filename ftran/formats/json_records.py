"""From a JSON record's text to its cells."""

import json
import re

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.formats.json_cursor import STRING, broken, check_bounds, problem_of
from ftran.formats.json_values import NUMBER, Paths, parse, steps_of, text_of
from ftran.formats.json_xml_shapes import MAX_SAMPLE_VALUES, Row, Shape, shape_from
from ftran.formats.json_xml_values import Fault, plain
from ftran.formats.pieces import unreadable
from ftran.records.columns import LINE, TEXT
from ftran.records.numbers import decimal_mark

_TOKEN = re.compile(rf'{STRING}\s*:|({STRING}|[^\s,"\[\]{{}}]+)')
_HEX = "[0-9a-fA-F]"
_ESCAPE = (
    rf'\\(?:["\\/bfnrt]|u(?:[0-9a-cefA-CEF]{_HEX}{{3}}'
    rf"|[dD](?:[0-7]{_HEX}{{2}}|[89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})))"
)
# Exponents and lone surrogates are left to the exact reader. No two branches start alike: that lets
# polars match in one pass, three times as fast.
_SCALAR = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"|{NUMBER}|true|false|null'


def mark_of(field: Field, request_type: RequestType) -> str:
    """The decimal mark with which a JSON number must reach the field."""
    return decimal_mark(request_type.file) if field.type in ("integer", "decimal") else "."


def _parse_whole(text: str) -> object:
    """A Fault stops the parser, which must not hide that the rest is no JSON."""
    try:
        return parse(text)
    except Fault:
        json.loads(text, parse_int=len)
        raise


class JsonRecords:
    def __init__(self, request_type: RequestType, *, lines: bool) -> None:
        self._lines = lines
        self._request_type = request_type
        fields = request_type.located_fields
        self._fields = [(field.name, field.locator, mark_of(field, request_type)) for field in fields]
        self._paths = Paths([field.locator for field in fields])
        # Under records_path, tags are keys of the objects around the records.
        tagged = [] if request_type.file.records_path else request_type.tagged
        self._tags = {plain(line.tag): line.tag for line in tagged}
        self.any_object = False

    def exact(self, records: pl.DataFrame) -> list[Row]:
        return list(map(self._row, records[LINE].to_list(), records[TEXT].to_list()))

    def shape_of(self, line: int, text: str) -> Shape | None:
        if any(self._row(line, text)[:2]):
            return None
        values = [token for token in _TOKEN.finditer(text) if token[1]]
        if len(values) > MAX_SAMPLE_VALUES:
            return None
        # A null may stand for an object that a path leads into: it is then part of the shape.
        not_null = [token for token in values if token[1] != "null"]
        return self._shape(line, text, values) or self._shape(line, text, not_null)

    def cell_of(self, written: pl.Series, index: int) -> pl.Series:
        bare = ~written.str.starts_with('"')
        # Only a string that ends in an escaped quote loses too much here, and it is decoded below.
        cells = written.str.strip_chars('"')
        if bare.any():
            if (mark := self._fields[index][2]) != ".":
                cells = written.str.replace(".", mark, literal=True).zip_with(bare, cells)
            cells = cells.set(written == "null", None)
        if len(escaped := written.str.contains("\\", literal=True).arg_true()):
            decoded = json.loads(f"[{written.gather(escaped).str.join(',').item()}]")
            cells = cells.scatter(escaped, pl.Series(decoded))
        return cells

    def refuse_absent_keys(self) -> None:
        """At the file's end."""
        others = sorted(set().union(*self._paths.instead.values()))
        needed = [
            field
            for field in self._request_type.located_fields
            if not self._request_type.may_be_absent(field)
        ]
        if others and needed and not self._paths.found:
            raise unreadable(
                f"No record of the file has any of the fields' keys, such as {needed[0].locator}.",
                "If the records are under a key, set records_path under [file]. Else check each `source`.",
                f"It has: {', '.join(others)[:300]!r}.",
            )
        self._paths.refuse_slips()

    def _shape(self, line: int, text: str, values: list[re.Match[str]]) -> Shape | None:
        starts, ends = [0, *(value.end() for value in values)], [*(value.start() for value in values), None]
        around = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        numbered = "".join(f'"{number}"{after}' if number else after for number, after in enumerate(around))
        patterns = list(map(pl.escape_regex, around))
        return shape_from(patterns, [_SCALAR] * len(values), self._row(line, numbered))

    def _row(self, line: int, text: str) -> Row:
        check_bounds(text, line)
        try:
            record = _parse_whole(text)
        except json.JSONDecodeError as error:
            if not self._lines:
                raise broken(line + error.lineno - 1, problem_of(error)) from None
            return self._failed(
                f"The line is not valid JSON: {problem_of(error)}, at character {error.colno}."
            )
        except Fault as fault:
            names = [name for name, locator, _ in self._fields if steps_of(locator)[-1] == fault.key]
            return self._failed(f"The record {fault}{f', that of {names[0]}' if names else ''}.")
        if not isinstance(record, dict):
            return self._failed("The record is not a JSON object.")
        self.any_object = True
        if len(record) == 1 and (tag := self._tags.get(plain(next(iter(record))[:1000]))):
            return [tag, None, None, *[None] * len(self._fields)]
        row: list[str | None] = [None, None, None]
        holder = [record]
        for name, locator, mark in self._fields:
            try:
                place = self._paths.place(holder, 0, locator)
                row.append(place and text_of(place[0][place[1]], mark))
            except Fault as fault:
                row.append(None)
                row[1:3] = fault.added_to(row[1], name), row[2] or name
        return row

    def _failed(self, fault: str) -> Row:
        return [None, fault, None, *[None] * len(self._fields)]
