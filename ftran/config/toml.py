"""Turns TOML into models, and a mistake in it into an error.

The error names the file, the key, the value and what is allowed. msgspec judges every value, but its own
messages hold patterns and hide the keys of tables, so the words are made here from the model's types.
"""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import inspect

from ftran.errors import Code, FtranError
from ftran.wording import counted

T = TypeVar("T")

_MAX_SHOWN = 80
_SECRET = re.compile(r"(?i)password|passphrase|secret|token")
_ADDRESS_KEY = re.compile(r"(^|\.)url$|\.webhooks\b")
_URL = re.compile(r"([A-Za-z][\w+]*://)([\w.:\[\]-]*)(.*)", re.DOTALL)
_FLOAT = re.compile(r"[-+]?(inf|nan|[0-9]+(\.[0-9]+|(\.[0-9]+)?[eE][-+]?[0-9]+))")


class Model(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of a configuration file."""


def shaped(pattern: str, expects: str) -> msgspec.Meta:
    """For text that must match a pattern. A mistake's hint gives `expects` in its place."""
    return msgspec.Meta(pattern=pattern, extra={"expects": expects})


class Mistake(Exception):
    """Something wrong in a configuration file; `naming` adds which file."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class WrongValue(Mistake):
    def __init__(self, key: str, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.key = key


def wrong_value(key: str, value: object, allowed: str) -> Mistake:
    return WrongValue(key, f"{key} cannot be {_shown(key, value)}.", f"Write {allowed}.")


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
        is_bare = re.search(r"(?m)^[\w. ]+= *\$\{", text)
        quote = ' A variable goes in quotes, for a number too: port = "${PORT}".' * bool(is_bare)
        raise Mistake(f"not valid TOML: {error}.", f"Correct that line.{quote}") from None


def nearest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the closest of the choices."""
    known = {choice.lower(): choice for choice in choices}
    match = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0)
    return f"Did you mean {known[match[0]]}?" if match else "None is defined."


def convert(data: Any, model: type[T], where: str = "", also: Iterable[str] = ()) -> T:
    """Build a model. `also` names keys that are valid at its top, but were taken out of `data`."""
    try:
        return msgspec.convert(data, model, strict=False)
    except msgspec.ValidationError:
        raise _mistake_in(data, model, where, also) from None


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


def _fits(data: Any, annotation: Any) -> bool:
    try:
        msgspec.convert(data, annotation, strict=False)
    except msgspec.ValidationError:
        return False
    return True


def _mistake_in(data: Any, annotation: Any, key: str, also: Iterable[str] = ()) -> Mistake:
    """For data that does not fit: the first of its innermost parts that is wrong, or else the whole."""
    inner = (found for option in _options(annotation) for found in _inner_mistakes(data, option, key, also))
    return next(inner, None) or wrong_value(key, data, _allowed(inspect.type_info(annotation)))


def _options(annotation: Any) -> list[Any]:
    """The bare types of a union, or the one."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _options(arguments[0])
    if origin in (Union, UnionType):
        return [option for argument in arguments for option in _options(argument)]
    return [annotation]


def _inner_mistakes(data: Any, kind: Any, key: str, also: Iterable[str]) -> Iterator[Mistake]:
    def of_part(value: Any, annotation: Any, place: str) -> list[Mistake]:
        return [] if _fits(value, annotation) else [_mistake_in(value, annotation, place)]

    origin, arguments = get_origin(kind), get_args(kind)
    if isinstance(data, list) and origin is tuple:
        for number, item in enumerate(data, 1):
            yield from of_part(item, arguments[0], f"{key}[{number}]")
    elif isinstance(data, dict) and origin is dict:
        for name, value in data.items():
            if not _fits(name, arguments[0]):
                allowed = _allowed(inspect.type_info(arguments[0]))
                yield Mistake(f"{key} cannot have the key {_quoted(name)}.", f"Write {allowed}.")
            yield from of_part(value, arguments[1], key_below(key, name))
    elif isinstance(data, dict) and isinstance(kind, type) and issubclass(kind, Model):
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        for name, value in data.items():
            if name not in fields:
                yield _unknown_key(name, key, [*fields, *also])
            else:
                yield from of_part(value, fields[name].type, key_below(key, name))
        for name, field in fields.items():
            if field.required and name not in data:
                allowed = _allowed(inspect.type_info(field.type))
                yield Mistake(f"{key or 'it'} needs the key {name}.", f"Add it, with {allowed}.")


def _unknown_key(name: str, table: str, valid: list[str]) -> Mistake:
    is_slip = difflib.get_close_matches(name.lower(), valid)
    hint = nearest(name, valid) if is_slip else f"Choose one of: {', '.join(sorted(valid))}."
    return Mistake(f"unknown key {key_below('', name)}{f' in {table}' if table else ''}.", hint)


def key_below(table: str, name: str) -> str:
    written = name if re.fullmatch(r"[\w-]+", name) else _quoted(name)
    return f"{table}.{written}" if table else written


def _allowed(kind: inspect.Type) -> str:
    """What a type takes, to follow "Write"."""
    match kind:
        case inspect.Metadata():
            return str((kind.extra or {}).get("expects") or _allowed(kind.type))
        case inspect.UnionType():
            return ", or ".join(_allowed(one) for one in kind.types if not isinstance(one, inspect.NoneType))
        case inspect.LiteralType():
            return f"one of {', '.join(_quoted(str(value)) for value in kind.values)}"
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType():
            return f"a whole number{_range(kind)}"
        case inspect.FloatType():
            return f"a number{_range(kind)}"
        case inspect.DateType():
            return "a date, such as 2025-12-31"
        case inspect.StrType(max_length=int(most)):
            return f"text in quotes, of at most {counted(most, 'character')}"
        case inspect.StrType():
            return "text in quotes" + ", not empty" * bool(kind.min_length)
        case inspect.VarTupleType(item_type=inspect.StructType()):
            return "a list of tables, each under a heading in [[double brackets]]"
        case inspect.VarTupleType():
            items = "one or more items" if kind.min_length else "items"
            return f"a list in [ ] of {items}, each {_allowed(kind.item_type)}"
        case inspect.DictType():
            return "a table" + " with at least one key" * bool(kind.min_length)
        case inspect.StructType():
            needed = [field.name for field in kind.fields if field.required]
            return f"a table that has {' and '.join(needed)}" if needed else "a table"
    return "a plain value"


def _range(kind: inspect.IntType | inspect.FloatType) -> str:
    limits = {"above": kind.gt, "at least": kind.ge, "below": kind.lt, "at most": kind.le}
    # Without separators, which TOML would not take as they are shown.
    stated = [f"{words} {limit:.15g}" for words, limit in limits.items() if limit is not None]
    return f" that is {' and '.join(stated)}" if stated else ""


def _shown(key: str, value: object) -> str:
    """As it was written, unless it could be a secret, under its own key or a mistaken one."""
    if isinstance(value, list | dict):
        return f"{'a' if value else 'an empty'} {'list' if isinstance(value, list) else 'table'}"
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    if url := _URL.fullmatch(text):
        scheme, host, rest = url.groups()
        return _quoted(f"{scheme}..." if "@" in rest else f"{scheme}{host}{'/...' * bool(rest)}")
    has_login = re.search(r"://|:.*@", text)
    if text and (has_login or _ADDRESS_KEY.search(key) or _SECRET.search(f"{key.rpartition('.')[2]} {text}")):
        return f"this {'text' if isinstance(value, str) else 'value'}, which may be a secret and is not shown"
    # `parse` leaves a number with a fraction as text.
    return _quoted(text) if isinstance(value, str) and not _FLOAT.fullmatch(text) else text


def _quoted(text: str) -> str:
    return json.dumps(text[:_MAX_SHOWN] + "..." * (len(text) > _MAX_SHOWN), ensure_ascii=False)
