"""The keys of posted records. One that names no field is ignored, unless it seems meant for one."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field
from ftran.errors import Code, FtranError
from ftran.features.ingest.body import for_posts
from ftran.formats.documents import plain
from ftran.formats.json.values import is_near

_MAX_KEY_LENGTH = 200


def require_field_names(request_type: RequestType, records: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
    """Refuses a value under a column's heading or a misspelt name, in a record that lacks that field.

    A heading is not taken for its field, since a file may spell the value in a way that a post does not.
    """
    posted = for_posts(request_type).located_fields
    known = {plain(field.name) for field in posted}
    others = {field.name: _names_in_files(field) for field in request_type.fields}

    @cache
    def meant_by(key: str) -> list[str]:
        if len(key) > _MAX_KEY_LENGTH:
            return []
        exact = [field.name for field in posted if plain(key) in map(plain, others.get(field.name, ()))]
        return exact or [
            field.name
            for field in posted
            if any(is_near(name, key) for name in (field.name, *others.get(field.name, ())))
        ]

    @cache
    def misnamed(keys: tuple[str, ...]) -> list[tuple[str, str]]:
        given = set(map(plain, keys))
        unknown = (key for key in keys if plain(key) not in known)
        return [(key, name) for key in unknown for name in meant_by(key) if plain(name) not in given]

    for number, record in records:
        for key, name in misnamed(tuple(record)):
            if record[key] not in (None, ""):
                raise FtranError(
                    Code.INVALID_REQUEST,
                    f"Record {number} lacks the field {name}, and has a key that seems meant for it. "
                    "Nothing was applied.",
                    f"Call it {name}: a post has the fields' names, which "
                    f"/api/request-types/{request_type.code}/schema lists. "
                    f"If that key is something else, give {name} as null beside it.",
                    "" if request_type.has_sensitive_fields else f"The key is {key!r}.",
                )


def _names_in_files(field: Field) -> list[str]:
    """Its columns' headings or, of a path, the whole and either end."""
    names = []
    for locator in field.locators:
        if isinstance(locator, str) and (steps := re.findall(r"[^\W\d][\w -]*", locator)):
            names += [locator, steps[0], steps[-1]]
    return list(dict.fromkeys(names))
