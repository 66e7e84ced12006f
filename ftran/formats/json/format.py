"""JSON: an array of records, a record on each line, or records under `records_path`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, BinaryIO

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.errors import FtranError
from ftran.formats.controls import padded_like
from ftran.formats.documents import (
    Document,
    Fault,
    layout_of,
    plain,
    refuse_options,
    rows_at_a_time,
    with_located,
)
from ftran.formats.end_lines import with_end_lines
from ftran.formats.json.lists import ChildLists, column_of_rows, mark_of, read_fields
from ftran.formats.json.scanner import broken, check_all_bounds, check_bounds, frames_of, is_lines
from ftran.formats.json.values import (
    NotJson,
    Number,
    Paths,
    Schema,
    ValueLevel,
    cells_of,
    characters_of,
    has_array_records,
    is_place,
    parse,
    steps_of,
    value_or_fault,
)
from ftran.formats.pieces import BLOCK_BYTES, FILLER, TAG, unreadable
from ftran.formats.text import head_of, text_dialect, write_text
from ftran.read_ahead import map_ahead
from ftran.records.columns import FAULT, FAULT_FIELD, LINE, TEXT, Layout, are_huge, size_of

_IS_FILLER = pl.col(TAG).eq_missing(FILLER)
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_ROWS_AT_ONCE = 30_000  # Each gets a text for every key of the Struct.


def check(request_type: RequestType) -> None:
    file = request_type.file
    if file.record_tag:
        raise Mistake(
            "record_tag does not apply to JSON.",
            "Use records_path for the key above all records, or start each `source` with the key around one.",
        )
    refuse_options(file, "root_tag")
    of_fields = [field.locator for field in request_type.located_fields]
    of_fields += [str(child.source) for child in request_type.children]
    of_children = [field.locator for child in request_type.children for field in child.located_fields]
    for locator in [*of_fields, *of_children, *(at for line in request_type.tagged for at in line.locators)]:
        steps = steps_of(locator)
        if isinstance(locator, int) or "" in steps or (not steps and locator in of_fields):
            raise Mistake(f"{locator} is no path in JSON.", 'Write keys with dots between: "payer.name".')
    for field in request_type.located_fields if has_array_records(request_type) else ():
        if not is_place(field.locator) and not request_type.may_be_absent(field):
            raise Mistake(
                f"{field.name} is found by a key, but other fields by their place in an array.",
                'Where the records are arrays, start each `source` with a place, from 0: "[0]".',
            )
    if file.records_path:
        steps = steps_of(file.records_path)
        if not steps or "" in steps or re.search(r"\[[0-9]", file.records_path):
            raise Mistake("records_path must be keys with dots between.", "It crosses arrays by itself.")
        if request_type.addenda:
            raise Mistake("addenda cannot be under records_path.", "Give the fields a dotted `source`.")
        headers = [request_type.header, *(group.header for group in request_type.groups)]
        for control in request_type.controls:
            if plain(control.tag) in map(plain, steps[-1:] if control in headers else steps):
                raise Mistake(f"the tag {control.tag} is a key of records_path.", "Name a key beside it.")


class JsonReader:
    def __init__(self, stream: BinaryIO, request_type: RequestType, block_bytes: int = BLOCK_BYTES) -> None:
        self._source = Document(stream, request_type, block_bytes)
        self.layout = layout_of(request_type, text_dialect(stream, request_type.file.encoding))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        stream, request_type, _ = self._source
        head = head_of(stream, request_type.file.encoding).lstrip(" \t\r\n")
        lines = is_lines(head, request_type)
        may_be_json = not lines or head.startswith(("{", "["))
        return pieces_of(
            frames_of(self._source, lines=lines), request_type, lines=lines, may_be_json=may_be_json
        )


reader = JsonReader


def pieces_of(
    frames: Iterable[pl.DataFrame], request_type: RequestType, *, lines: bool, may_be_json: bool = True
) -> Iterator[pl.DataFrame]:
    """From frames of LINE, TAG and TEXT. Unless its start `may_be_json`, a first record must prove it."""
    records, tagged = _Records(request_type, lines=lines), _TaggedPieces(request_type)
    size = min(rows_at_a_time(request_type), _ROWS_AT_ONCE)
    parts = (part for frame in frames for part in frame.iter_slices(size))

    def with_cells(part: pl.DataFrame) -> pl.DataFrame:
        pieces = records.with_cells(part)
        if not (may_be_json or records.any_sound):
            raise broken(pieces[LINE][0], "expecting { or [")
        return pieces

    ahead = map_ahead(with_cells, parts, lambda part: are_huge(size_of(part), part.height))
    yield from map(tagged.with_values, with_end_lines(ahead, request_type))
    records.refuse_absent_keys()
    tagged.paths.refuse_slips()


class _Records:
    """From records' texts to their cells."""

    def __init__(self, request_type: RequestType, *, lines: bool) -> None:
        self._lines = lines
        self._request_type = request_type
        self._fields = request_type.located_fields
        sources = [str(child.source) for child in request_type.children]
        self._paths = Paths([*(field.locator for field in self._fields), *sources])
        self._children = [ChildLists(child, request_type, self._paths) for child in request_type.children]
        # Under records_path, tags are keys of the objects around the records.
        tagged = [] if request_type.file.records_path else request_type.tagged
        self._tags = {plain(line.tag): line.tag for line in tagged}
        self._schema = Schema()
        places = (int(steps_of(field.locator)[0]) for field in self._fields if is_place(field.locator))
        self._length = max(places, default=-1) + 1
        """The elements that each record needs; 0 where the records are objects."""
        self.any_sound = False

    def with_cells(self, pieces: pl.DataFrame) -> pl.DataFrame:
        """Add FAULT, FAULT_FIELD and the cells, and the TAG of each piece that proves to be no record."""
        check_all_bounds(pieces.filter(pl.col(TAG).is_null()))
        texts = pieces.select(pl.when(pl.col(TAG).is_null()).then(TEXT).otherwise(pl.lit(""))).to_series()
        level = ValueLevel(texts.str.strip_chars(" \t"), self._schema)
        filled = texts != ""
        if self._length:
            doubtful = level.doubtful_arrays(self._length)
        else:
            doubtful = set((~level.is_object & filled).arg_true())
        keys = (key for key in level.keys if plain(key[:1000]) in self._tags) if self._tags else ()
        tags = {row: self._tags[plain(key[:1000])] for key in keys for row in level.rows_with_only(key)}
        if tags:
            level = ValueLevel(level.texts.clone().scatter(sorted(tags), ""), self._schema)
        fields = {f.name: None if self._length and not is_place(f.locator) else f for f in self._fields}
        cells, faults, fault_fields = read_fields(level, self._paths, fields, self._request_type)
        if self._length:
            faults |= self._names_among(cells, filled)
        rows = sorted(doubtful.union(tags, level.doubtful_rows()))
        lengths = (0 if row in tags else self._length for row in rows)
        whys = map(self._fault_of, pieces[TEXT].gather(rows), pieces[LINE].gather(rows), lengths)
        if malformed := {row: why for row, why in zip(rows, whys, strict=True) if why}:
            cells = {name: column.scatter(list(malformed), None) for name, column in cells.items()}
        for row in malformed:
            tags.pop(row, None)
            fault_fields.pop(row, None)
        self.any_sound |= filled.sum() > len(malformed)
        sparse = {TAG: tags, FAULT: faults | malformed, FAULT_FIELD: fault_fields}
        columns = {name: column_of_rows(by_row, pieces.height) for name, by_row in sparse.items()} | cells
        pieces = pieces.with_columns(**columns | {TAG: pieces[TAG].fill_null(columns[TAG])})
        for lists in self._children:
            pieces = lists.add_to(pieces, level, list(malformed))
        return pieces

    def _names_among(self, cells: dict[str, pl.Series], filled: pl.Series) -> dict[int, str]:
        """The fault of a first array that names the columns, as a sheet's first row does."""
        if self.any_sound or not filled.any():
            return {}
        row, names = filled.arg_true()[0], {plain(field.name) for field in self._fields}
        named = sum(plain((column[row] or "")[:1000]) in names for column in cells.values())
        return {row: "The record names the columns: leave it out."} if 2 * named > len(names) else {}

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
                "Check each `source` against the keys that the reader yields."
                if self._request_type.file.reader
                else "If the records are under a key, set records_path under [file]. "
                "Else check each `source`.",
                f"It has: {', '.join(others)[:300]!r}.",
            )
        self._paths.refuse_slips()
        for lists in self._children:
            lists.refuse_unread()

    def _fault_of(self, text: str, line: int, length: int) -> str | None:
        """With a `length`, the text must be an array. Without one, an object."""
        check_bounds(text, line)
        value = value_or_fault(text)
        if isinstance(value, NotJson):
            if not self._lines:
                raise broken(line + value.lines_before, str(value))
            return f"The line is not valid JSON: {value}, at character {value.character}."
        if isinstance(value, Fault):
            names = [field.name for field in self._fields if steps_of(field.locator)[-1] == value.key]
            return f"The record {value}{f', that of {names[0]}' if names else ''}."
        if not length:
            hint = ' For an array, give each field a source such as "[0]".' * isinstance(value, list)
            return None if isinstance(value, dict) else f"The record is not a JSON object.{hint}"
        if not isinstance(value, list):
            return "The record is not a JSON array."
        # Whichever value is missing, those after it have moved.
        return f"The record has {len(value)} of the {length} values needed." if len(value) < length else None


class _TaggedPieces:
    """Headers, footers and addenda: reading their values, and stating others.

    Such a piece is an element `{"HDR": {...}}`, a member `"HDR": {...}` of an object around the records, or,
    for a header named after a step of records_path, all the other members of such an object.
    """

    def __init__(self, request_type: RequestType) -> None:
        self._locators = {line.tag: line.locators for line in request_type.tagged}
        self._keys = set(map(plain, self._locators))
        self._all = [locator for locators in self._locators.values() for locator in locators]
        self.paths = Paths(self._all)
        self._schemas: dict[str, Schema] = defaultdict(Schema)
        given = [
            *((line.tag, *value) for line in request_type.tagged for value in line.values.items()),
            *(
                (control.tag, total.field, locator)
                for control in request_type.controls
                for total in control.sums.values()
                for locator in filter(None, (total.source, total.opening))
            ),
        ]
        marks = {field.name: mark_of(field, request_type) for field in request_type.every_field}
        self._marks = {(tag, locator): marks.get(name, ".") for tag, name, locator in given}

    def with_values(self, pieces: pl.DataFrame) -> pl.DataFrame:
        found: dict[int, dict[Locator, str | None]] = defaultdict(dict)
        tagged = pieces.select(LINE, TAG, TEXT).with_row_index().filter(pl.col(TAG) != FILLER)
        for (tag,), group in tagged.group_by(TAG, maintain_order=True):
            rows, lines, _, texts = group.get_columns()
            starts = []
            for line, text in zip(lines, texts, strict=True):
                if isinstance(value := value_or_fault(_as_object(text)), Fault):
                    raise _bad_control(tag, line, value)
                starts.append(msgspec.json.encode(self._start_of_paths(value)).decode())
            level = ValueLevel(pl.Series(starts), self._schemas[tag])
            for locator in self._locators[tag]:
                cells, faults = cells_of(
                    self.paths.follow(level, locator), level, self._marks.get((tag, locator), ".")
                )
                for row, fault in faults.items():
                    raise _bad_control(f"{locator} of {tag}", lines[row], fault)
                for row, text in zip(rows, cells, strict=True):
                    found[row][locator] = text
        return with_located(pieces, dict(sorted(found.items())), self._all)

    def restate(self, text: str, values: dict[Locator, str]) -> str:
        leaves: list[Any] = []
        outline = _numbered(parse(_as_object(text)), leaves)
        start = json.dumps(self._start_of_paths(outline))
        for locator, value in values.items():
            if (index := _leaf_at(start, locator, tuple(self._all))) is not None:
                old, number = leaves[index], value.strip().replace(",", ".")
                if not isinstance(old, Number):
                    leaves[index] = padded_like(str(old), value)
                elif _NUMBER.fullmatch(number):
                    leaves[index] = Number(number)
                else:
                    leaves[index] = padded_like(characters_of(old), value)
        restated = _dump(outline, leaves)
        return restated if _as_object(text) == text else restated[1:-1]

    def _start_of_paths(self, members: dict[str, Any]) -> Any:
        if len(members) == 1 and plain(key := next(iter(members))) in self._keys:
            return members[key]
        return members


def _as_object(text: str) -> str:
    return text if text.lstrip().startswith("{") else f"{{{text}}}"


def _bad_control(what: str, line: int, fault: Fault) -> FtranError:
    return unreadable(
        f"{what} (line {line} of the file) {fault}.",
        'Check its paths in the request type. "." is the value of the tag\'s own key.',
    )


def _numbered(value: Any, leaves: list[Any]) -> Any:
    """With each single value moved to `leaves`, and its index there in its place."""
    if isinstance(value, dict):
        return {key: _numbered(item, leaves) for key, item in value.items()}
    if isinstance(value, list):
        return [_numbered(item, leaves) for item in value]
    leaves.append(value)
    return len(leaves) - 1


@lru_cache(maxsize=16)  # The footers of a file's groups are mostly alike.
def _leaf_at(outline: str, locator: Locator, locators: tuple[Locator, ...]) -> int | None:
    found = Paths(list(locators)).follow(ValueLevel(pl.Series([outline]), Schema()), locator).item()
    return int(found) if found.isdigit() else None


def _dump(outline: Any, leaves: list[Any]) -> str:
    """In ASCII, which the file's encoding is sure to have."""
    if isinstance(outline, dict):
        return (
            "{" + ",".join(f"{json.dumps(key)}:{_dump(item, leaves)}" for key, item in outline.items()) + "}"
        )
    if isinstance(outline, list):
        return "[" + ",".join(_dump(item, leaves) for item in outline) + "]"
    return characters_of(leaf) if isinstance(leaf := leaves[outline], Number) else json.dumps(leaf)


def restate(text: str, values: dict[Locator, str], request_type: RequestType, layout: Layout) -> str:
    return _TaggedPieces(request_type).restate(text, values)


def write(
    stream: BinaryIO, pieces: Iterable[pl.DataFrame], request_type: RequestType, layout: Layout
) -> None:
    newline = layout.dialect["newline"]
    write_text(stream, (text.replace("\n", newline) for text in _joined(pieces)), layout.dialect)


def _joined(frames: Iterable[pl.DataFrame]) -> Iterator[str]:
    """A piece to a line, with a comma between neighbours inside an array or an object."""
    text = pl.col(TEXT)
    opens, closes = _IS_FILLER & text.str.tail(1).is_in(["[", "{"]), _IS_FILLER & text.is_in(["]", "}"])
    change = opens.cast(pl.Int64) - closes.cast(pl.Int64)
    depth, after_opener, start = 0, False, 1
    for frame in frames:
        if (frame := frame.filter(text != "")).height:
            comma = (change.cum_sum() - change + depth > 0) & ~closes & ~opens.shift(fill_value=after_opener)
            joined, moved, after_opener = frame.select(
                joined=(pl.when(comma).then(pl.lit(",\n")).otherwise(pl.lit("\n")) + text).str.join(),
                moved=change.sum(),
                opened=opens.last(),
            ).row(0)
            yield joined[start:]
            depth, start = depth + moved, 0
    yield "" if start else "\n"
