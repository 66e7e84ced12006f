"""Turns TOML into models, and a mistake in it into an error that names the file and the key."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ftran.errors import Code, FtranError

T = TypeVar("T")

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a table",
    "array": "a list in [ ]",
}


class Model(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of a configuration file."""


def shaped(pattern: str, expects: str) -> msgspec.Meta:
    """For text that must match a pattern. A mistake's hint gives `expects` in its place."""
    return msgspec.Meta(pattern=pattern, extra={"expects": expects})


class Mistake(Exception):
    """Something wrong in a configuration file; `naming` adds which file."""

    def __init__(self, message: str, hint: str = "See docs/configuration.md.") -> None:
        super().__init__(message)
        self.hint = hint


@contextmanager
def naming(file: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise FtranError(Code.INVALID_CONFIG, f"{file}: {mistake}", mistake.hint) from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Mistake(f"{path.name} is not UTF-8.", "Save it as UTF-8.") from None
    except OSError as error:
        raise Mistake(f"cannot read {path}: {error.strerror}.", "Check its name and rights.") from None


def parse(text: str) -> dict[str, Any]:
    try:
        # A limit such as min = 0.1 must stay exact.
        return tomllib.loads(text, parse_float=lambda number: number.replace("_", ""))
    except tomllib.TOMLDecodeError as error:
        raise Mistake(f"not valid TOML: {error}.", "Correct that line.") from None


def nearest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest of the choices."""
    known = {choice.lower(): choice for choice in choices}
    match = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0)
    return f"Did you mean {known[match[0]]}?" if match else "None is defined."


def convert(data: Any, model: type[T], where: str = "", also: Iterable[str] = ()) -> T:
    """Build a model. `also` names keys that are valid at its top, but were taken out of `data`."""
    try:
        return msgspec.convert(data, model, strict=False)
    except msgspec.ValidationError as error:
        _check_words(data, inspect.type_info(model), where, also)
        problem, _, path = str(error).partition(" - at `$")
        problem = re.sub(r"`([\w |]+)`", lambda found: _in_words(found[1]), problem)
        problem = problem.replace("Object missing required field", "Missing key")
        path = re.sub(r"\[([0-9]+)\]", lambda index: f"[{int(index[1]) + 1}]", path.rstrip("`"))
        raise Mistake(f"{(where + path).lstrip('.') or 'at the top'}: {problem}.") from None


def known(data: Any, model: Any) -> Any:
    """Without the keys that the model no longer has."""
    kind = model if isinstance(model, inspect.Type) else inspect.type_info(model)
    match kind, data:
        case inspect.StructType(), dict():
            kinds = {field.encode_name: field.type for field in kind.fields}
            return {key: known(value, kinds[key]) for key, value in data.items() if key in kinds}
        case inspect.UnionType(), _:
            return reduce(known, kind.types, data)
        case inspect.DictType(), dict():
            return {key: known(value, kind.value_type) for key, value in data.items()}
        case inspect.VarTupleType(), list():
            return [known(item, kind.item_type) for item in data]
    return data


def load(path: Path, model: type[T]) -> T:
    return convert(parse(read_text(path)), model)


def _in_words(kinds: str) -> str:
    return " or ".join(_TYPE_WORDS.get(kind, kind) for kind in kinds.removesuffix(" | null").split(" | "))


def _check_words(data: Any, kind: inspect.Type, where: str, also: Iterable[str] = ()) -> None:
    """Raise for the first unknown key or choice, with the nearest valid one."""
    match kind, data:
        case inspect.StructType(), dict():
            kinds = {field.encode_name: field.type for field in kind.fields}
            for key, value in data.items():
                if key not in kinds:
                    place = f" in {where}" if where else ""
                    raise Mistake(f"unknown key {key}{place}.", nearest(key, [*kinds, *also]))
                _check_words(value, kinds[key], f"{where}.{key}".lstrip("."))
        case inspect.UnionType(), _:
            for option in kind.types:
                if not isinstance(option, inspect.LiteralType) or len(kind.types) == 2:
                    _check_words(data, option, where)
        case inspect.DictType(), dict():
            for key, value in data.items():
                _check_words(value, kind.value_type, f"{where}.{key}")
        case inspect.VarTupleType(), list():
            for number, item in enumerate(data, 1):
                _check_words(item, kind.item_type, f"{where}[{number}]")
        case inspect.Metadata(type=inspect.StrType() as text, extra={"expects": expects}), str():
            if not re.search(text.pattern or "", data):
                raise Mistake(f"{where} cannot be {data}.", f"Write {expects}.")
        case inspect.LiteralType(), str() if data not in kind.values:
            choices = ", ".join(map(str, kind.values))
            raise Mistake(f"{where} cannot be {data}.", f"Choose one of: {choices}.")
