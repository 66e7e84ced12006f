"""JSON values exactly as written, and the dotted paths that find them."""

import difflib
import json
import re
from decimal import Decimal
from typing import Any

from ftran.config.type_spec import Locator
from ftran.formats.json_xml_values import Fault, plain
from ftran.formats.pieces import MAX_COLUMNS, unreadable

NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?"

_MAX_EXPONENT = 400  # A float's ends at 324.
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Number(str):
    """A number's own characters."""


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        raise Fault("has a key twice", next(key for key, _ in members if found.pop(key, found) is found))
    return found


def _constant(_: str) -> None:
    raise Fault("holds NaN or Infinity, which JSON does not allow")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=Number, parse_float=Number, parse_constant=_constant
)


def parse(text: str) -> Any:
    value = _DECODER.decode(text)
    if _SURROGATE_ESCAPE.search(text) and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        raise Fault("holds half of a surrogate pair, which is no character")
    return value


def dump(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dump, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value)


def text_of(value: Any, decimal_mark: str) -> str | None:
    if value is None or type(value) is str:
        return value
    if isinstance(value, Number):
        digits, _, exponent = value.lower().partition("e")
        if exponent:
            if int(exponent.lstrip("+-0")[:9] or 0) > _MAX_EXPONENT:
                raise Fault(f"has an exponent over {_MAX_EXPONENT}")
            digits = f"{Decimal(value):f}"
        return digits.replace(".", decimal_mark)
    if isinstance(value, bool):
        return "true" if value else "false"
    raise Fault(f"is {'an object' if isinstance(value, dict) else 'an array'}, where one value is expected")


def steps_of(locator: Locator) -> tuple[str, ...]:
    """`a.b[0]` is a, b, 0. A dot alone is the value itself."""
    path = re.sub(r"\[([0-9]+)\]", r".\1", re.sub(r"^\$\.|\[\*?\]", "", str(locator).strip()))
    return () if path == "." else tuple(path.removeprefix(".").split("."))


def is_near(wanted: str, key: str) -> bool:
    """Whether a key looks like a slip for another. line1 is no slip for line2."""
    first, second = plain(wanted), plain(key)
    if re.sub("[0-9]", "", first) == re.sub("[0-9]", "", second):
        return False
    return bool(difflib.get_close_matches(first.replace("-", ""), [second.replace("-", "")], cutoff=0.8))


class Paths:
    """Follows paths into values, and remembers those that have never led anywhere."""

    def __init__(self, locators: list[Locator]) -> None:
        self._steps = {locator: steps_of(locator) for locator in locators}
        self._spelled = {step for steps in self._steps.values() for step in steps}
        self.found: set[Locator] = set()
        self.instead: dict[tuple[Locator, str], set[str]] = {}
        """The keys that were there when a step of a path was not."""

    def place(self, holder: Any, key: Any, locator: Locator) -> tuple[Any, Any] | None:
        """From holder[key], the object or array in which a path ends, and its key or index there."""
        steps = self._steps[locator]
        while steps:
            holder = holder[key]
            if isinstance(holder, dict):
                key, used = (
                    (steps[0], 1) if len(steps) == 1 and steps[0] in holder else self._key(holder, steps)
                )
                if key is None:
                    self._note_absent(locator, steps[0], holder)
                    return None
            elif isinstance(holder, list) and re.fullmatch("[0-9]{1,9}", steps[0]):
                key, used = int(steps[0]), 1
                if key >= len(holder):
                    return None
            elif holder is None:
                return None
            else:
                kind = "an array" if isinstance(holder, list) else "a single value"
                raise Fault(f"cannot be reached: its path leads into {kind}, where an object is expected")
            steps = steps[used:]
        self.found.add(locator)
        return holder, key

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

    def _key(self, holder: dict[str, Any], steps: tuple[str, ...]) -> tuple[str | None, int]:
        """The key for the first steps, and how many: a key may hold dots itself."""
        spellings = [".".join(steps[:count]) for count in range(1, len(steps) + 1)]
        keys = [(step, count) for count, step in enumerate(spellings, 1) if step in holder] or [
            (key, count)
            for count, step in enumerate(map(plain, spellings), 1)
            for key in holder
            if key not in self._spelled and len(key) < 1000 and plain(key) == step
        ]
        if len(keys) > 1:
            keys = [key for key in keys if key[1] == len(steps) or isinstance(holder[key[0]], dict | list)]
            if len(keys) != 1:
                raise Fault("matches more than one key")
        return keys[0] if keys else (None, 0)

    def _note_absent(self, locator: Locator, step: str, holder: dict[str, Any]) -> None:
        if locator not in self.found:
            keys = self.instead.setdefault((locator, step), set())
            if len(keys) < MAX_COLUMNS:
                keys.update(key[:200] for key in holder)
