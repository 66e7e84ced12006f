"""The body of a post to the Ingest API, and the request type that reads it."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import tomli_w

from ftran.config import toml
from ftran.config.request_type import RequestType, TypeSource
from ftran.config.type_spec import Field
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.formats.documents import Fault
from ftran.formats.json.scanner import has_more_values
from ftran.formats.json.values import characters_of, parse, text_of
from ftran.formats.pieces import MAX_COLUMNS

MAX_RECORDS = 1000
MAX_KEY_LENGTH = 255

_MAX_VALUES = MAX_RECORDS * (MAX_COLUMNS + 100)
_FORM = 'Send {"records": [{"field": "value"}], "idempotency_keys": ["one for each record"]}, in UTF-8.'
_encode = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), check_circular=False, default=characters_of
).encode

_OF_FILES_ONLY = ("header", "footer", "groups", "addenda", "validator")
_OF_A_FILES_SPELLING = (
    "source",
    "optional",
    "join",
    "null_values",
    "format",
    "first_year",
    "implied_decimals",
    "usage",
)


@dataclass(frozen=True)
class IngestRequest:
    lines: list[str]
    """Each record as JSON, the same whatever the order of its keys and its spacing."""
    record_keys: list[str] | None
    key: str | None
    records: list[dict[str, Any]]

    @property
    def has_keys(self) -> bool:
        return self.record_keys is not None or self.key is not None


def read_post(body: bytes, key: str | None) -> IngestRequest:
    """No number in it ever becomes a float."""
    try:
        if has_more_values(text := body.decode("utf-8-sig"), _MAX_VALUES):
            message = f"The post has more than the limit of {_MAX_VALUES:,} values."
            raise FtranError(Code.TOO_LARGE, message, "Send its records in several posts.")
        data = parse(text)
        records = data.get("records") if isinstance(data, dict) else None
        if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
            raise _refusal("The body must have `records`, a list of objects.")
        if len(records) > MAX_RECORDS:
            message = f"The post has {len(records):,} records, and the limit is {MAX_RECORDS:,}."
            raise FtranError(Code.TOO_LARGE, message, "Send them in several posts.")
        lines = [_encode(_text(record)) for record in records]
    except (UnicodeDecodeError, json.JSONDecodeError) as error:
        raise _refusal(f"The body is not JSON: {error}.") from None
    except Fault as fault:
        raise _refusal(f"The body {fault}.") from None
    except RecursionError:
        raise _refusal("The body is nested too deeply.") from None
    if data.keys() - {"records", "idempotency_keys"}:
        # A misspelt idempotency_keys would let a repeat be applied twice.
        raise _refusal("The body has a key other than `records` and `idempotency_keys`.")
    record_keys = data.get("idempotency_keys")
    if record_keys is not None and not (isinstance(record_keys, list) and len(record_keys) == len(records)):
        raise _refusal("`idempotency_keys` must be a list with one key for each record.")
    for one in [*(record_keys or ()), *([] if key is None else [key])]:
        if type(one) is not str or not 0 < len(one) <= MAX_KEY_LENGTH:
            raise _refusal(f"An idempotency key is a string of 1 to {MAX_KEY_LENGTH} characters.")
    return IngestRequest(lines, record_keys, key, records)


def _text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _text(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_text, value))
    try:
        return text_of(value)
    except Fault:
        return value  # It fails its own record when the file is read.


def _refusal(message: str) -> FtranError:
    return FtranError(Code.INVALID_REQUEST, f"{message} Nothing was applied.", _FORM)


def for_posts(request_type: RequestType) -> RequestType:
    """The request type as it reads posted records: JSON lines by field name, whatever its files look like.

    It is a version of the type like any other, kept with the file, so a restart reads the file the same way.
    """
    source = request_type.source
    return _derived(source.code, source.toml, tuple(source.files.items()))


@lru_cache(maxsize=256)
def _derived(code: str, text: str, files: tuple[tuple[str, str], ...]) -> RequestType:
    original = RequestType.build(TypeSource(code, text, dict(files)))
    data = {key: value for key, value in toml.parse(text).items() if key not in _OF_FILES_ONLY}
    written = {field["name"]: field for field in data.get("fields", [])}
    data["file"] = {"format": "json", "decimal_mark": ".", "thousands_mark": ""} | original.overrides
    data["file"] = {key: value for key, value in data["file"].items() if value is not None}
    given = {*original.inherited_names, *original.file_value_names}
    data["fields"] = [_as_posted(one, written.get(one.name), one.name in given) for one in original.fields]
    for child, table in zip(original.children, data.get("children", []), strict=True):
        fields = [_as_posted(*pair, False) for pair in zip(child.fields, table["fields"], strict=True)]
        table.pop("tag", None)
        table |= {"source": child.name, "fields": fields}
    return checked(RequestType.build(TypeSource(code, tomli_w.dumps(data), dict(files))), {})


def _as_posted(field: Field, written: dict[str, Any] | None, is_given: bool) -> dict[str, Any]:
    if written is None:
        return {"name": field.name}
    if field.computed and not is_given:
        return written
    kept = {key: value for key, value in written.items() if key not in _OF_A_FILES_SPELLING}
    # Without a source, it would count as one that `expr` or `transform` makes.
    return kept if field.source is None and not field.expr else kept | {"source": field.name}
