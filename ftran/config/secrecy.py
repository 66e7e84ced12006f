"""Which fields could show the value of a `sensitive` one, and so are sensitive too."""

import re
import unicodedata

import msgspec

from ftran.config.field import Field
from ftran.config.layout import FileFormat, Locator, span_of
from ftran.config.type_spec import TypeSpec

_PLAIN_XPATH = re.compile(r"(?:\./)?(?:\w[\w.:-]*/)*@?\w[\w.:-]*")

Places = dict[str, tuple[str | None, Locator]]
"""For each field that is read, the tag of its line (None for a record) and its locator there."""


def with_secrecy_passed_on(fields: tuple[Field, ...], spec: TypeSpec) -> tuple[Field, ...]:
    """Where only the file or the user's code could tell, a field is sensitive unless it says otherwise."""
    if not (secret := [field for field in fields if field.sensitive]):
        return fields
    places = _places(fields, spec)

    def shows(field: Field, other: Field) -> bool:
        shared = _share_a_place(places, field, other, spec.file)
        may_show = shared is None or spec.transform is not None
        return bool(shared) or field.expr_names(other.name) or (may_show and field.sensitive is None)

    passed_on = tuple(
        msgspec.structs.replace(field, sensitive=True) if any(shows(field, one) for one in secret) else field
        for field in fields
    )
    return fields if passed_on == fields else with_secrecy_passed_on(passed_on, spec)


def _places(fields: tuple[Field, ...], spec: TypeSpec) -> Places:
    places: Places = {name: (line.tag, at) for line in spec.tagged for name, at in line.values.items()}
    for field in fields:
        if field.source or not (field.name in places or field.computed or spec.file.format == "fixed"):
            places[field.name] = None, field.locator
    return places


def _share_a_place(places: Places, field: Field, other: Field, file: FileFormat) -> bool | None:
    """None where that depends on the file."""
    if field.name not in places or other.name not in places:
        return False
    (tag, one), (other_tag, two) = places[field.name], places[other.name]
    if file.format == "xml" and not all(_PLAIN_XPATH.fullmatch(str(path)) for path in (one, two)):
        return True if one == two else None
    if tag != other_tag:
        return False
    if file.format == "fixed":
        first, second = span_of(one), span_of(two)
        return first.start < second.stop and second.start < first.stop
    if isinstance(one, int) != isinstance(two, int):
        return None
    return _bare(one, file) == _bare(two, file)


def _bare(locator: Locator, file: FileFormat) -> str:
    """Without all that a reader overlooks in a name or a path."""
    text = re.sub(r"[\w.-]+:", "", str(locator)) if file.format == "xml" else str(locator)
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text
