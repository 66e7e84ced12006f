"""A request type as it reads posted records: JSON lines by field name, whatever its files look like.

It is a version of the type like any other, kept with the file, so a restart reads the file the same way.
"""

from functools import lru_cache
from typing import Any

import tomli_w

from ftran.batch.type_check import checked
from ftran.config import toml
from ftran.config.field import Field
from ftran.config.request_type import RequestType
from ftran.config.type_source import TypeSource

_OF_FILES_ONLY = ("header", "footer", "groups", "addenda", "validator")
_OF_A_FILES_SPELLING = ("source", "format", "implied_decimals")


def for_posts(request_type: RequestType) -> RequestType:
    source = request_type.source
    return _derived(source.code, source.toml, tuple(source.files.items()))


@lru_cache(maxsize=256)
def _derived(code: str, text: str, files: tuple[tuple[str, str], ...]) -> RequestType:
    original = RequestType.build(TypeSource(code, text, dict(files)))
    data = {key: value for key, value in toml.parse(text).items() if key not in _OF_FILES_ONLY}
    written = {field["name"]: field for field in data.get("fields", [])}
    data["file"] = {"format": "json", "decimal_mark": ".", "thousands_mark": ""} | original.overrides
    data["file"] = {key: value for key, value in data["file"].items() if value is not None}
    data["fields"] = [_as_posted(field, written.get(field.name), original) for field in original.fields]
    return checked(RequestType.build(TypeSource(code, tomli_w.dumps(data), dict(files))), {})


def _as_posted(field: Field, written: dict[str, Any] | None, original: RequestType) -> dict[str, Any]:
    if written is None:
        return {"name": field.name}
    if field.computed and field.name not in (*original.inherited_names, *original.file_value_names):
        return written
    kept = {key: value for key, value in written.items() if key not in _OF_A_FILES_SPELLING}
    # Without a source, it would count as one that `expr` or `transform` makes.
    return kept if field.source is None and not field.expr else kept | {"source": field.name}
