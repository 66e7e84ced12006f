"""A request type: how a kind of file is read and applied."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ftran.config import toml
from ftran.config.bank_formats import STRUCTURES
from ftran.config.child_checks import check_child_names, check_children
from ftran.config.settings import SETTING_NAMES, take_overrides
from ftran.config.type_checks import (
    check_lookups,
    check_names,
    check_service_keys,
    check_spec,
    check_top_keys,
    check_zip_keys,
)
from ftran.config.type_spec import (
    CHILD_NO,
    PAYLOAD,
    Child,
    Field,
    FileFormat,
    Format,
    Locator,
    TypeSpec,
    child_of,
    qualified,
    span_of,
)

_PLAIN_XPATH = re.compile(r"(?:\./)?(?:\w[\w.:-]*/)*@?\w[\w.:-]*")

_Places = dict[str, tuple[str | None, tuple[Locator, ...]]]
"""For each field that is read, the tag of its line (None for a record) and its locators there."""


@dataclass(frozen=True)
class TypeSource:
    """A request type as written. It is kept with each file, so that a restart reads the file the same way."""

    code: str
    toml: str
    files: dict[str, str]
    """The SQL files and templates that its services name."""

    @classmethod
    def read(cls, path: Path) -> "TypeSource":
        with toml.naming(f"request_types/{path.name}"):
            text = toml.read_text(path)
            names = _files_named_in(text)
            return cls(path.stem, text, {name: toml.read_text(path.parent / name) for name in names})

    @property
    def hash(self) -> str:
        return hashlib.sha256(
            json.dumps([self.code, self.toml, self.files], sort_keys=True).encode()
        ).hexdigest()


@lru_cache(maxsize=256)
def _files_named_in(text: str) -> tuple[str, ...]:
    services = toml.parse(text).get("services")
    return tuple(
        service[key]
        for service in (services if isinstance(services, list) else [])
        for key in ("file", "template", "tangled")
        if isinstance(service, dict) and isinstance(service.get(key), str)
    )


class RequestType(TypeSpec, frozen=True, kw_only=True):
    """Its `fields` are all of them: those declared, then those that a `values` table only names."""

    source: TypeSource
    overrides: dict[str, Any]
    """The [master] keys in its [file]."""
    whole: bool
    """It declares no fields, so a record is the one field `payload`."""
    declared_names: tuple[str, ...] = ()
    """Those of its [[fields]]."""
    feed_value_names: tuple[str, ...] = ()
    absent_names: tuple[str, ...] = ()
    """The optional fields whose columns one file lacks, and of which it therefore says nothing."""

    @classmethod
    def build(cls, source: TypeSource) -> "RequestType":
        with toml.naming(f"request_types/{source.code}.toml"):
            data = toml.parse(source.toml)
            check_top_keys(data)
            overrides = take_overrides(data.get("file"), "file")
            toml.convert(data.get("file", {}), FileFormat, "file", also=SETTING_NAMES)
            spec = toml.convert(data, TypeSpec)
            check_service_keys(data.get("services", []))
            check_zip_keys(data)
            check_spec(spec)
            check_children(spec)
            return cls.of(spec, source, overrides)

    @classmethod
    def stored(cls, source: TypeSource) -> "RequestType":
        """A version that files were accepted under. It passed the checks of its day, and meets no others."""
        return _stored(source.code, source.toml, tuple(source.files.items()))

    @classmethod
    def of(cls, spec: TypeSpec, source: TypeSource, overrides: dict[str, Any]) -> "RequestType":
        declared = spec.fields or (Field(name=PAYLOAD),)
        fields = _completed(declared, [*spec.inherited_names, *spec.file_value_names], spec)
        keys: dict[str, Any] = msgspec.structs.asdict(spec) | {"fields": fields}
        keys |= STRUCTURES.get(spec.file.format, {})
        if spec.members:
            keys["file"] = msgspec.structs.replace(spec.file, format="zip")
        names = tuple(field.name for field in spec.fields)
        made = cls(**keys, source=source, overrides=overrides, whole=not spec.fields, declared_names=names)
        return made.with_secrecy_passed_on()

    def with_feed_values(self, value_names: list[str]) -> "RequestType":
        """Add the fields that a feed's `values` give."""
        fields = _completed(self.fields, value_names, self)
        completed = msgspec.structs.replace(self, fields=fields, feed_value_names=tuple(value_names))
        return completed.with_secrecy_passed_on()

    def with_secrecy_passed_on(self) -> "RequestType":
        fields = with_secrecy_passed_on(tuple(self.every_field), self)
        return self.amended("sensitive", {field.name: True for field in fields if field.sensitive})

    def amended(self, key: str, values: Mapping[str, Any]) -> "RequestType":
        """With one key of some fields set. A child's field goes by its qualified name."""

        def amend(field: Field, name: str) -> Field:
            return msgspec.structs.replace(field, **{key: values[name]}) if name in values else field

        children = (
            msgspec.structs.replace(c, fields=tuple(amend(f, qualified(c.name, f.name)) for f in c.fields))
            for c in self.children
        )
        fields = tuple(amend(field, field.name) for field in self.fields)
        return msgspec.structs.replace(self, fields=fields, children=tuple(children))

    def type_of(self, child: Child) -> "RequestType":
        """The children as a flat type. What their `expr` names besides their own fields comes first."""
        own = {field.name for field in child.fields}
        around = (
            Field(name=one.name, type=one.type, sensitive=one.sensitive)
            for one in (*self.fields, Field(name=CHILD_NO, type="integer"))
            if one.name not in own and any(field.expr_names(one.name) for field in child.fields)
        )
        fields = (*around, *child.fields)
        return RequestType(file=self.file, fields=fields, source=self.source, overrides={}, whole=False)

    def for_feed(self, value_names: list[str]) -> "RequestType":
        """Only with a feed's values can every use of a name be checked."""
        completed = self.with_feed_values(value_names)
        with toml.naming(self.file_name):
            check_child_names(completed)
            check_names(completed)
            check_lookups(completed, value_names)
        return completed

    def in_format(self, format: Format) -> "RequestType":
        """As it reads and writes the files of one of its formats."""
        if format == self.file.format:
            return self
        others = tuple(other for other in self.file.formats if other != format)
        file = msgspec.structs.replace(self.file, format=format, also=others, extension=None)
        return msgspec.structs.replace(self, file=file)

    def for_file(self, file_name: str) -> "RequestType":
        return self.in_format(self.file.format_of(file_name))

    def for_columns(self, found: Collection[str]) -> "RequestType":
        """`found` are the fields that a file has a place for."""
        absent = (field for field in self.located_fields if field.optional and field.name not in found)
        return msgspec.structs.replace(self, absent_names=tuple(field.name for field in absent))

    def with_services_of(self, other: "RequestType") -> "RequestType":
        source = TypeSource(self.code, self.source.toml, other.source.files)
        # An upload-only file that came before there were any services gets their guards with them.
        guarded = self if self.services else other
        keys = {"key": other.key, "serial": other.serial, "guards": self.guards or guarded.guards}
        return msgspec.structs.replace(self, services=other.services, source=source, **keys)

    def same_services(self, other: "RequestType") -> bool:
        return (self.services, self.source.files) == (other.services, other.source.files)

    @property
    def code(self) -> str:
        return self.source.code

    @property
    def file_name(self) -> str:
        return f"request_types/{self.code}.toml"

    @property
    def located_fields(self) -> list[Field]:
        """The fields that a reader finds in the record itself."""
        if self.whole:
            return []
        given = {*self.inherited_names, *self.file_value_names, *self.feed_value_names}
        return [field for field in self.fields if field.name not in given and not field.computed]

    @property
    def looked_up_names(self) -> list[str]:
        return [field.name for field in self.every_field if field.lookup]

    @property
    def compared_fields(self) -> list[Field]:
        """Those in which two records are the same or differ. What a file's header says is not among them."""
        given = {*self.inherited_names, *self.feed_value_names}
        own = [
            f
            for f in self.fields
            if f.name not in self.file_value_names and (f.name in given or not f.computed)
        ]
        own += [self.field(child.name) for child in self.children]
        return sorted((field for field in own if field.compare), key=lambda field: field.name)

    @property
    def compared_child_fields(self) -> list[Field]:
        names = (qualified(one.name, field.name) for one in self.children for field in one.compared_fields)
        return [self.field(name) for name in sorted(names)]

    @property
    def heading_fields(self) -> list[Field]:
        """What the name, the header and the footer say that makes the same records another file."""
        counted = {*self.declared_names, *self.record_id}
        return [f for f in map(self.field, self.file_value_names) if f.name in counted and f.compare]

    @property
    def id_fields(self) -> list[Field]:
        return [self.field(name) for name in self.record_id]

    @property
    def has_sensitive_fields(self) -> bool:
        return any(field.sensitive for field in self.every_field)

    def field(self, name: str) -> Field:
        """By the name of some children, a field that stands for them all where records are compared."""
        if owner := child_of(name):
            child = self.child(owner)
            return next(field for field in (child.number, *child.qualified_fields) if field.name == name)
        if any(child.name == name for child in self.children):
            return Field(name=name)
        return next(field for field in self.fields if field.name == name)

    @property
    def value_names(self) -> set[str]:
        """All that `field` knows."""
        of_children = (name for child in self.children for name in (child.name, child.number.name))
        return {*(field.name for field in self.every_field), *of_children}

    def may_be_absent(self, field: Field) -> bool:
        """Whether a file may lack the field's place, because the `transform` function can make it."""
        return self.transform is not None and field.source is None


@lru_cache(maxsize=256)
def _stored(code: str, text: str, files: tuple[tuple[str, str], ...]) -> RequestType:
    with toml.naming(f"request_types/{code}.toml, as it was"):
        data = toml.parse(text)
        overrides = take_overrides(data.get("file"), "file")
        spec = toml.convert(toml.known(data, TypeSpec), TypeSpec)
        return RequestType.of(spec, TypeSource(code, text, dict(files)), overrides)


def _completed(fields: tuple[Field, ...], names: list[str], spec: TypeSpec) -> tuple[Field, ...]:
    """With a text field for each name that is not declared."""
    declared = {field.name for field in fields}
    every = (*fields, *(Field(name=name) for name in dict.fromkeys(names) if name not in declared))
    with_ids = (msgspec.structs.replace(f, required=True) if f.name in spec.record_id else f for f in every)
    return tuple(with_ids)


def with_secrecy_passed_on(fields: tuple[Field, ...], spec: TypeSpec) -> tuple[Field, ...]:
    """A field that could show the value of a `sensitive` one is sensitive too.

    Where only the file or the user's code could tell, a field is sensitive unless it says otherwise.
    """
    if not (secret := [field for field in fields if field.sensitive]):
        return fields
    places = _places(fields, spec)

    def shows(field: Field, other: Field) -> bool:
        shared = _share_a_place(places, field, other, spec.file)
        may_show = shared is None or spec.transform is not None
        # What shows of a field with an expr is its result, for which its type may vouch.
        is_vouched_for = field.expr is not None and field.sensitive is False
        return (
            (bool(shared) and not is_vouched_for)
            or field.expr_names(other.name)
            or (may_show and field.sensitive is None)
        )

    passed_on = tuple(
        msgspec.structs.replace(field, sensitive=True) if any(shows(field, one) for one in secret) else field
        for field in fields
    )
    return fields if passed_on == fields else with_secrecy_passed_on(passed_on, spec)


def _places(fields: tuple[Field, ...], spec: TypeSpec) -> _Places:
    places: _Places = {name: (line.tag, (at,)) for line in spec.tagged for name, at in line.values.items()}
    for child in (child for child in spec.children if child.source):
        between = "/" if spec.file.format == "xml" else "."
        for field in child.located_fields:
            places[qualified(child.name, field.name)] = None, (f"{child.source}{between}{field.locator}",)
    for field in (field for field in fields if not child_of(field.name)):
        if field.source or not (field.name in places or field.computed or spec.file.format == "fixed"):
            places[field.name] = None, field.locators
    return places


def _share_a_place(places: _Places, field: Field, other: Field, file: FileFormat) -> bool | None:
    """None where that depends on the file."""
    if field.name not in places or other.name not in places:
        return False
    (tag, ones), (other_tag, twos) = places[field.name], places[other.name]
    one, two = ones[0], twos[0]
    if file.format == "xml" and not all(_PLAIN_XPATH.fullmatch(str(path)) for path in (one, two)):
        return True if one == two else None
    if tag != other_tag:
        return False
    if file.format == "fixed":
        first, second = span_of(one), span_of(two)
        return first.start < second.stop and second.start < first.stop
    if isinstance(one, int) != isinstance(two, int):
        return None
    return any(_bare(one, file) == _bare(two, file) for one in ones for two in twos)


def _bare(locator: Locator, file: FileFormat) -> str:
    """Without all that a reader overlooks in a name or a path."""
    text = re.sub(r"[\w.-]+:", "", str(locator)) if file.format == "xml" else str(locator)
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text


# The columns of a request type's template.


def has_template(request_type: RequestType) -> bool:
    """Whether a sheet with just column names and records is a whole file of the type."""
    file = request_type.file
    is_plain = file.column_names and not (request_type.tagged or file.record_tag)
    return "xlsx" in file.formats and is_plain and bool(request_type.located_fields)


def column_name(field: Field) -> str:
    return field.locator if isinstance(field.locator, str) else field.name


def template_fields(request_type: RequestType) -> list[Field | None]:
    """For each column, the first field that reads it. One that is found by number keeps its place."""
    by_locator = {field.locator: field for field in reversed(request_type.located_fields)}
    placed = {locator: field for locator, field in by_locator.items() if isinstance(locator, int)}
    free = (number for number in count(1) if number not in by_locator)
    for field in request_type.located_fields:
        if isinstance(field.locator, str) and by_locator[field.locator] is field:
            placed[next(free)] = field
    return [placed.get(number) for number in range(1, max(placed, default=0) + 1)]


def template_names(request_type: RequestType) -> list[str]:
    return [column_name(field) if field else "" for field in template_fields(request_type)]
