"""Headers, footers and addenda in JSON: reading their values, and stating others.

Such a piece is an element `{"HDR": {...}}`, a member `"HDR": {...}` of an object around the records, or,
for a header named after a step of records_path, all the other members of such an object.
"""

import re
from typing import Any

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Locator
from ftran.formats.controls import padded_like
from ftran.formats.json_records import mark_of
from ftran.formats.json_values import NUMBER, Number, Paths, dump, parse, text_of
from ftran.formats.json_xml_values import Fault, plain
from ftran.formats.pieces import unreadable


class JsonTagged:
    def __init__(self, request_type: RequestType) -> None:
        self._locators = {line.tag: line.locators for line in request_type.tagged}
        self._keys = set(map(plain, self._locators))
        self.locators = [locator for locators in self._locators.values() for locator in locators]
        self.paths = Paths(self.locators)
        given = [
            *((line.tag, *value) for line in request_type.tagged for value in line.values.items()),
            *(
                (control.tag, total.field, total.source)
                for control in request_type.controls
                for total in control.sums.values()
            ),
        ]
        marks = {field.name: mark_of(field, request_type) for field in request_type.fields}
        self._marks = {(tag, locator): marks.get(name, ".") for tag, name, locator in given}

    def values(self, line: int, tag: str, text: str) -> dict[Locator, str | None]:
        found, what = {}, tag
        try:
            holder, key = self._parsed(text)
            for locator in self._locators[tag]:
                what = f"{locator} of {tag}"
                if place := self.paths.place(holder, key, locator):
                    found[locator] = text_of(place[0][place[1]], self._marks.get((tag, locator), "."))
        except Fault as fault:
            raise unreadable(
                f"{what} (line {line} of the file) {fault}.",
                'Check its paths in the request type. "." is the value of the tag\'s own key.',
            ) from None
        return found

    def restate(self, text: str, values: dict[Locator, str]) -> str:
        holder, key = self._parsed(text)
        for locator, value in values.items():
            if place := self.paths.place(holder, key, locator):
                inner, inner_key = place
                number = value.strip().replace(",", ".")
                native = isinstance(inner[inner_key], Number) and re.fullmatch(NUMBER, number)
                inner[inner_key] = Number(number) if native else padded_like(str(inner[inner_key]), value)
        restated = dump(holder if isinstance(holder, dict) else holder[0])
        return restated if text.lstrip().startswith("{") else restated[1:-1]

    def _parsed(self, text: str) -> tuple[Any, Any]:
        """Paths start at holder[key]."""
        members = parse(text if text.lstrip().startswith("{") else f"{{{text}}}")
        if len(members) == 1 and plain(key := next(iter(members))) in self._keys:
            return members, key
        return [members], 0
