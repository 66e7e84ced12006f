"""JSON values exactly as written, and the dotted paths that find them in many records at once.

msgspec splits each object into its members' texts, with a Struct that is made from the keys that the file
has shown so far. So no number is ever converted, and the order of the keys does not matter.
"""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property, reduce
from itertools import chain
from operator import add
from typing import Any

import msgspec
import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Locator
from ftran.formats.documents import Fault, plain
from ftran.formats.pieces import MAX_COLUMNS, unreadable

Number = msgspec.Raw
"""A number's own characters."""
Steps = tuple[str, ...]

_MAX_EXPONENT = 400  # A float's ends at 324.
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_INDEX = re.compile("[0-9]{1,9}")
_NO_NAME_IN_A_STRUCT = re.compile(r'["\\\x00-\x1f]')
_MAX_STRUCT_KEYS = 200
_SAMPLE = 100
_DECODED_AT_ONCE = 250
# JSON never holds these characters unescaped.
_join_values = b"\0".join
_join_rows = b"\1".join
_FAULT = "!"
"""Among the texts of values, starts the reason why a path finds none."""


class NotJson(Fault):
    def __init__(self, error: json.JSONDecodeError) -> None:
        super().__init__(error.msg[0].lower() + re.sub(r"(?: starting)? at$", "", error.msg[1:]))
        self.lines_before, self.character = error.lineno - 1, error.colno


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        raise Fault("has a key twice", next(key for key, _ in members if found.pop(key, found) is found))
    return found


def _constant(_: str) -> None:
    raise Fault("holds NaN or Infinity, which JSON does not allow")


_PARSER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=Number, parse_float=Number, parse_constant=_constant
)
_ANY = msgspec.json.Decoder()
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])


def parse(text: str) -> Any:
    """One text, by the standard library: unlike msgspec, it can say which rule the text breaks."""
    value = _PARSER.decode(text)
    if _SURROGATE_ESCAPE.search(text) and _SURROGATE.search(
        json.dumps(value, ensure_ascii=False, default=characters_of)
    ):
        raise Fault("holds half of a surrogate pair, which is no character")
    return value


def value_or_fault(text: str) -> Any:
    try:
        try:
            return parse(text)
        except Fault as fault:
            json.loads(text, parse_int=len)  # A Fault stops the parser before it knows that the rest is JSON.
            return fault.with_traceback(None)
    except json.JSONDecodeError as error:
        return NotJson(error)


def characters_of(raw: msgspec.Raw) -> str:
    return bytes(raw).decode()


def text_of(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    if isinstance(value, dict | list):
        kind = "an object" if isinstance(value, dict) else "an array"
        raise Fault(f"is {kind}, where one value is expected")
    digits = msgspec.json.encode(value).decode()
    if isinstance(value, Number) and (exponent := digits.lower().partition("e")[2]):
        if int(exponent.lstrip("+-0")[:9] or 0) > _MAX_EXPONENT:
            raise Fault(f"has an exponent over {_MAX_EXPONENT}")
        return f"{Decimal(digits):f}"
    return digits


def cells_of(
    written: pl.Series, level: "ValueLevel", decimal_mark: str
) -> tuple[pl.Series, dict[int, Fault]]:
    """What a path found in the level, as text with this mark in numbers; and by row, why some have none."""
    faults: dict[int, Fault] = {}
    quoted = _start_with(written, '"')
    # Only a string that ends in an escaped quote loses too much here, and it is decoded next.
    cells = written.str.strip_chars('"')
    if level.has_escapes and _has_backslash(written):
        rows = (quoted & written.str.contains("\\", literal=True)).arg_true()
        strings = _ANY.decode(b"[%b]" % b",".join(_utf8(written.gather(rows))))
        cells.scatter(rows, pl.Series(strings, dtype=pl.String))
    if quoted.all():
        return cells, faults
    cells = cells.set(written.is_in(["", "null"]), None)
    if len(rows := written.str.contains(rf"^(?:[\[{{{_FAULT}]|[-0-9.]+[eE])").arg_true()):
        texts: list[str | None] = []
        for row, text in zip(rows, written.gather(rows), strict=True):
            try:
                if text.startswith(_FAULT):
                    raise Fault(text[1:])
                texts.append(text_of({"[": [], "{": {}}.get(text[0], Number(text))))
            except Fault as fault:
                texts.append(None)
                faults[row] = fault.with_traceback(None)
        cells.scatter(rows, pl.Series(texts, dtype=pl.String))
    if decimal_mark != ".":
        cells = cells.zip_with(quoted, cells.str.replace(".", decimal_mark, literal=True))
    return cells, faults


def is_fault(found: pl.Series) -> pl.Series:
    """Which of the texts that a path found are, after their first character, why it found none."""
    return _start_with(found, _FAULT)


def steps_of(locator: Locator) -> Steps:
    """`a.b[0]` is a, b, 0. A dot alone is the value itself."""
    path = re.sub(r"\[([0-9]+)\]", r".\1", re.sub(r"^\$\.|\[\*?\]", "", str(locator).strip()))
    return () if path == "." else tuple(path.removeprefix(".").split("."))


def is_place(locator: Locator) -> bool:
    """Whether a path starts at an element of the record, as `[0]` does."""
    return bool(re.match(r"\s*\[[0-9]{1,9}\]", str(locator)))


def has_array_records(request_type: RequestType) -> bool:
    return any(is_place(field.locator) for field in request_type.located_fields)


def is_near(wanted: str, key: str) -> bool:
    """Whether a key looks like a slip for another. line1 is no slip for line2."""
    first, second = plain(wanted), plain(key)
    if re.sub("[0-9]", "", first) == re.sub("[0-9]", "", second):
        return False
    return bool(difflib.get_close_matches(first.replace("-", ""), [second.replace("-", "")], cutoff=0.8))


def _each(decode: Callable[[bytes], Any], texts: Iterable[bytes], failed: Any) -> list[Any]:
    values: list[Any] = []
    remaining = iter(texts)
    while True:
        try:
            values.extend(map(decode, remaining))  # What it has decoded stays, if one fails.
        except (msgspec.DecodeError, RecursionError):
            values.append(failed)
        else:
            return values


def _utf8(texts: pl.Series) -> list[bytes]:
    return texts.cast(pl.Binary).to_list()


def elements_of(arrays: pl.Series) -> pl.Series:
    """For each array, a list of its elements' texts. One that is empty or unsound has one empty text."""
    joined = _each(lambda text: _join_values(_ELEMENTS.decode(text)), _utf8(arrays), b"")
    return pl.Series(joined, dtype=pl.Binary).cast(pl.String).str.split("\0")


def _start_with(texts: pl.Series, character: str) -> pl.Series:
    """polars compares texts several times faster than it tests their starts."""
    return (texts >= character) & (texts < chr(ord(character) + 1))


def _has_backslash(texts: pl.Series) -> bool:
    """One search through them all is quicker than one in each."""
    return texts.str.join().str.contains("\\", literal=True).any()


def _colons(texts: pl.Series) -> pl.Series:
    return texts.str.count_matches(":", literal=True)


def _rows_that_may_repeat_a_key(values: pl.Series) -> pl.Series:
    """Written again, a value that repeats a key lacks a colon, unless an escaped one makes up for it."""
    colons = _colons(values)
    rows = (colons > 1).arg_true()
    values, decode, encode = values.gather(rows), _ANY.decode, msgspec.json.Encoder().encode
    again = pl.Series(_each(lambda text: encode(decode(text)).count(b":"), _utf8(values), -1), dtype=pl.Int64)
    return rows.filter((again != colons.gather(rows)) | values.str.contains(r"\\u003[aA]"))


class Schema:
    """The keys that a file has shown at one place of its records, as a Struct."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.below: dict[str, Schema] = defaultdict(Schema)
        self.learn([""])  # So that each object has at least one text.

    def learn(self, keys: Iterable[str]) -> bool:
        known = set(self.keys)
        new = (key for key in dict.fromkeys(keys) if key not in known and len(key) < 1000)
        usable = [key for key in new if not _NO_NAME_IN_A_STRUCT.search(key)]
        if not (added := usable[: _MAX_STRUCT_KEYS - len(known)]):
            return False
        self.keys = self.keys + added
        names = {f"key_{number}": key for number, key in enumerate(self.keys)}
        fields = [(name, msgspec.Raw, msgspec.Raw()) for name in names]
        self._struct = msgspec.defstruct("Record", fields, rename=names, gc=False)
        return True

    def split(self, objects: pl.Series) -> tuple[dict[str, pl.Series], int]:
        """For each key the texts of its values, empty where it is absent; and the colons in all of them."""
        table = _join_rows(self._rows(objects))
        columns = pl.read_csv(
            table,
            separator="\0",
            eol_char="\1",
            quote_char=None,
            infer_schema=False,
            empty_string_is_null=False,
        )
        return dict(zip(self.keys, columns, strict=True)), table.count(b":")

    def _rows(self, objects: pl.Series) -> Iterator[bytes]:
        """A header, and then the objects' members as delimited text, which polars splits in one pass."""
        decode, failed, texts = msgspec.json.Decoder(self._struct).decode, self._struct(), _utf8(objects)
        yield _join_values(b"%d" % number for number in range(len(self.keys)))
        for start in range(0, len(texts), _DECODED_AT_ONCE):  # A few at a time stay in the processor's cache.
            structs = _each(decode, texts[start : start + _DECODED_AT_ONCE], failed)
            yield _join_rows(map(_join_values, map(msgspec.structs.astuple, structs)))
        yield b""


class ValueLevel:
    """The text of the value that each of some records has at one place. It is empty where one has none.

    The elements of a list under the records are a level too, with a row for each.
    """

    def __init__(self, texts: pl.Series, schema: Schema) -> None:
        self.texts, self.schema = texts, schema
        self.is_object = _start_with(texts, "{")
        self.has_others = not (self.is_object | (texts == "")).all()
        """Whether any value is no object."""
        self.nowhere = self.is_object & False
        self._below: dict[str, ValueLevel] = {}
        self._unlisted: dict[str, dict[int, msgspec.Raw]] = defaultdict(dict)
        """The members whose keys the Struct has no room or no name for."""
        objects = texts if self.is_object.all() else texts.set(~self.is_object, "{}")
        schema.learn(chain.from_iterable(_each(_MEMBERS.decode, _utf8(objects.head(_SAMPLE)), {})))
        for _ in range(2):  # The second time, with the keys that the sample lacked.
            self._split(objects)
            members = _each(_MEMBERS.decode, _utf8(objects.gather(self._incomplete)), {})
            if not schema.learn(chain.from_iterable(members)):
                break
        for row, found in zip(self._incomplete, members, strict=True):
            for key in found.keys() - self._members.keys():
                self._unlisted[key][row] = found[key]

    def _split(self, objects: pl.Series) -> None:
        self._members, colons_in_values = self.schema.split(objects)
        self._has = {key: values != "" for key, values in self._members.items()}
        self._sizes = _count(self._has.values())
        incomplete = (self._sizes == 0) & (objects != "{}")
        # A Struct drops an unknown key, and all but the last of a repeated one, without a word. Each member
        # has a colon, so counting them shows whether it has, and then where.
        colons = _colons(objects)
        if colons.sum() != self._sizes.sum() + colons_in_values:
            incomplete |= colons != reduce(add, map(_colons, self._members.values()), self._sizes)
        self._incomplete = incomplete.arg_true()

    @cached_property
    def has_escapes(self) -> bool:
        return self.texts.str.contains("\\", literal=True).any()

    @cached_property
    def keys(self) -> set[str]:
        return self.keys_without(())

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The keys, by their plain names."""
        found = defaultdict(list)
        for key in self.keys:
            if len(key) < 1000:
                found[plain(key)].append(key)
        return found

    def keys_without(self, absent: Iterable[str]) -> set[str]:
        """The keys of the objects that have none of these."""
        rows = _count([self.nowhere, *(self.member(key) != "" for key in absent)]) == 0
        chosen = rows.to_list() if self._unlisted else []
        unlisted = (key for key, found in self._unlisted.items() if any(chosen[row] for row in found))
        return {*unlisted, *(key for key, has in self._has.items() if (has & rows).any())}

    def rows_with_only(self, key: str) -> list[int]:
        others = {row for other, found in self._unlisted.items() if other != key for row in found}
        alone = (self.member(key) != "") & (self._sizes == int(key in self._has))
        return [row for row in alone.arg_true() if row not in others]

    def member(self, key: str) -> pl.Series:
        if key in self._members:
            return self._members[key]
        found = self._unlisted[key]
        return self._column(list(found), list(found.values()))

    def below(self, key: str) -> "ValueLevel":
        if key not in self._below:
            self._below[key] = ValueLevel(self.member(key), self.schema.below[plain(key)])
        return self._below[key]

    @cached_property
    def _elements(self) -> pl.Series:
        """For each value, a list of its elements' texts. What is no sound array has one empty text."""
        return elements_of(self.texts.set(~_start_with(self.texts, "["), "[]"))

    def element(self, index: int) -> pl.Series:
        return self._elements.list.get(index, null_on_oob=True).fill_null("")

    def doubtful_arrays(self, length: int) -> set[int]:
        """Among them are all whose value is no sound array of at least this length."""
        rows = ((self.element(length - 1) == "") & (self.texts != "")).arg_true()
        nested = self.texts.str.contains("{", literal=True).arg_true()
        return {*rows, *nested.gather(_rows_that_may_repeat_a_key(self.texts.gather(nested)))}

    def doubtful_rows(self) -> set[int]:
        """Among them are all whose object is not JSON or repeats a key, at any depth."""
        rows = set(self._incomplete).union(*(level.doubtful_rows() for level in self._below.values()))
        for key, values in self._members.items():
            if (values >= "[").any():  # Strings and numbers sort below it.
                unread = _start_with(values, "[") | (_start_with(values, "{") & (key not in self._below))
                rows.update(unread.arg_true().gather(_rows_that_may_repeat_a_key(values.filter(unread))))
        return rows

    def _column(self, rows: list[int], values: list[msgspec.Raw]) -> pl.Series:
        empty = pl.repeat("", len(self.texts), eager=True)
        return empty.scatter(rows, pl.Series(map(characters_of, values))) if rows else empty


class Paths:
    """Follows paths into values, and remembers those that have never led anywhere."""

    def __init__(self, locators: list[Locator]) -> None:
        self._steps = {locator: steps_of(locator) for locator in locators}
        self._spelled = {step for steps in self._steps.values() for step in steps}
        self.found: set[Locator] = set()
        self.instead: dict[tuple[Locator, str], set[str]] = {}
        """The keys that were there when a step of a path was not."""

    def follow(self, level: ValueLevel, locator: Locator) -> pl.Series:
        """For each value of the level, what the path leads to, as `cells_of` takes it."""
        if not self._steps[locator]:
            self.found.add(locator)
            return level.texts
        return self._follow(level, self._steps[locator], locator)

    def follow_keys(self, level: ValueLevel, steps: Steps, locator: Locator) -> pl.Series:
        """As `follow`, for a part of the path. Only its last part shows that the path leads somewhere."""
        was_found = locator in self.found
        found = self._follow(level, steps, locator)
        if not was_found and steps != self._steps[locator][-len(steps) :]:
            self.found.discard(locator)
        return found

    def refuse_slips(self) -> None:
        """At the file's end: a key that never came, while one much like it did, is no mere null."""
        claimed = set(map(plain, self._spelled))
        for (locator, step), keys in self.instead.items():
            for key in () if locator in self.found else sorted(keys):
                if plain(key) not in claimed and is_near(step, key):
                    raise unreadable(
                        f"The key {locator} is nowhere in the file, but a key much like it is.",
                        "Correct the `source`, or have the key renamed. If they are two different things, "
                        "add a field for the other key.",
                        f"The file has {key[:100]!r}.",
                    )

    def _follow(self, level: ValueLevel, steps: Steps, locator: Locator) -> pl.Series:
        matches = self._matches(level, steps)
        ends = {
            key: self._follow(level.below(key), steps[used:], locator) if steps[used:] else level.member(key)
            for key, used in matches.items()
        }
        if len(steps) in matches.values():
            self.found.add(locator)
        found = next(iter(ends.values())) if ends else pl.repeat("", len(level.texts), eager=True)
        if len(matches) > 1:
            rows, ambiguous = _choose(level, matches, steps)
            for key, end in ends.items():
                found = end.zip_with(rows[key], found)
            found = found.set(ambiguous, f"{_FAULT}matches more than one key")
        if level.has_others:
            for start, kind in (r"^\[", "an array"), (r"^[^\[{n]", "a single value"):
                problem = f"cannot be reached: its path leads into {kind}, where an object is expected"
                found = found.set(level.texts.str.contains(start), _FAULT + problem)
            if _INDEX.fullmatch(steps[0]):
                end = level.element(int(steps[0]))
                if steps[1:]:
                    end = self._follow(ValueLevel(end, level.schema.below[steps[0]]), steps[1:], locator)
                elif (end != "").any():
                    self.found.add(locator)
                found = end.zip_with(level.texts.str.starts_with("["), found)
        if locator not in self.found:
            self._note_absent(level, steps[0], matches, locator)
        return found

    def _matches(self, level: ValueLevel, steps: Steps) -> dict[str, int]:
        """The keys that could be meant, each with the number of steps that it spells: it may hold dots."""
        matches: dict[str, int] = {}
        for used in range(1, len(steps) + 1):
            name = ".".join(steps[:used])
            keys = [key for key in level.spellings.get(plain(name), ()) if key not in self._spelled]
            matches |= dict.fromkeys([*keys, *level.keys.intersection([name])], used)
        return matches

    def _note_absent(self, level: ValueLevel, step: str, matches: Iterable[str], locator: Locator) -> None:
        keys = self.instead.setdefault((locator, step), set())
        if len(keys) < MAX_COLUMNS:
            keys.update(key[:200] for key in sorted(level.keys_without(matches))[:MAX_COLUMNS])


def _choose(
    level: ValueLevel, matches: dict[str, int], steps: Steps
) -> tuple[dict[str, pl.Series], pl.Series]:
    """The rows in which each key is meant, and those in which several could be.

    One that is spelled as the path is comes first, and then one that the path can go on from.
    """
    rows = {key: level.member(key) != "" for key in matches}
    exact = [key for key, used in matches.items() if key == ".".join(steps[:used])]
    inexact = _count([level.nowhere, *map(rows.__getitem__, exact)]) == 0
    rows = {key: has if key in exact else has & inexact for key, has in rows.items()}
    several = _count(rows.values()) > 1
    for key, used in matches.items():
        if used < len(steps):
            rows[key] &= ~several | level.member(key).str.contains(r"^[\[{]")
    return rows, several & (_count(rows.values()) != 1)


def _count(masks: Iterable[pl.Series]) -> pl.Series:
    return reduce(add, (mask.cast(pl.UInt32) for mask in masks))
