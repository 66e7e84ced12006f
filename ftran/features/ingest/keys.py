"""The keys of posted records. One that names no field is ignored, unless it seems meant for one."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Field, Locator
from ftran.errors import Code, FtranError
from ftran.features.ingest.body import for_posts
from ftran.formats.documents import plain
from ftran.formats.json.values import is_near

_MAX_KEY_LENGTH = 200


def require_field_names(request_type: RequestType, records: Iterable[tuple[int, Mapping[str, Any]]]) -> None:
    """Refuses a value under a column's heading or a misspelt name, in a record that lacks that field.

    A heading is not taken for its field, since a file may spell the value in a way that a post does not.
    """
    posted = {field.name for field in for_posts(request_type).located_fields}
    own = _places(field for field in request_type.fields if field.name in posted)
    keys = _PostedKeys(own | {child.name: (child.source or child.name,) for child in request_type.children})
    below = {plain(child.name): _PostedKeys(_places(child.located_fields)) for child in request_type.children}

    def misnamed(record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        yield from keys.misnamed(record)
        for key, children in record.items() if below else ():
            for child in children if plain(key) in below and isinstance(children, list) else ():
                yield from below[plain(key)].misnamed(child) if isinstance(child, dict) else ()

    for number, record in records:
        for name in keys.given_twice(record):
            raise FtranError(
                Code.INVALID_REQUEST,
                f"Record {number} has two values for {name}, under two spellings. Nothing was applied.",
                f"Send just one, as {name}.",
            )
        for key, name in misnamed(record):
            raise FtranError(
                Code.INVALID_REQUEST,
                f"Record {number} lacks the field {name}, and has a key that seems meant for it. "
                "Nothing was applied.",
                f"Call it {name}: a post has the fields' names, which "
                f"/api/request-types/{request_type.code}/schema lists. "
                f"If that key is something else, give {name} as null beside it.",
                "" if request_type.has_sensitive_fields else f"The key is {key!r}.",
            )


def _places(fields: Iterable[Field]) -> dict[str, tuple[Locator, ...]]:
    return {field.name: field.locators for field in fields}


class _PostedKeys:
    """The keys of one kind of object. Most of a post's objects have the same ones, so each is judged once."""

    def __init__(self, places: Mapping[str, tuple[Locator, ...]]) -> None:
        self._spellings = {name: [name, *_names_in_files(locators)] for name, locators in places.items()}
        self._known = set(map(plain, places))
        self._meant_by, self._among = cache(self._find_meant), cache(self._find_misnamed)
        self._twins = cache(self._find_twins)

    def misnamed(self, values: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Each key with a value, and the missing field that it seems meant for."""
        return [(key, name) for key, name in self._among(tuple(values)) if values[key] not in (None, "", [])]

    def given_twice(self, values: Mapping[str, Any]) -> list[str]:
        return [
            name for name, key in self._twins(tuple(values)) if values[key] not in (None, "", values[name])
        ]

    def _find_twins(self, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        names = {plain(key): key for key in keys if key in self._spellings}
        others = (key for key in keys if key not in self._spellings and len(key) <= _MAX_KEY_LENGTH)
        return [(names[plain(key)], key) for key in others if plain(key) in names]

    def _find_misnamed(self, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        short = [key for key in keys if len(key) <= _MAX_KEY_LENGTH]
        given = set(map(plain, short))
        unknown = (key for key in short if plain(key) not in self._known)
        return [(key, name) for key in unknown for name in self._meant_by(key) if plain(name) not in given]

    def _find_meant(self, key: str) -> list[str]:
        exact = [name for name, ways in self._spellings.items() if plain(key) in map(plain, ways)]
        return exact or [
            name for name, ways in self._spellings.items() if any(is_near(one, key) for one in ways)
        ]


def _names_in_files(locators: Iterable[Locator]) -> list[str]:
    """Columns' headings or, of a path, the whole and either end."""
    names = []
    for locator in locators:
        if isinstance(locator, str) and (steps := re.findall(r"[^\W\d][\w -]*", locator)):
            names += [locator, steps[0], steps[-1]]
    return list(dict.fromkeys(names))
