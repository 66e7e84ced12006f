"""Finds the shipped request type that reads a sample. It knows its format better than a sample can show."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec
import polars as pl

from ftran.config.new_home import SHIPPED, types_of_packs
from ftran.config.request_type import RequestType, TypeSource
from ftran.config.type_spec import Field
from ftran.drafting.field_types import Choice
from ftran.drafting.survey import DraftChild, DraftField, Survey
from ftran.errors import FtranError
from ftran.formats.json.values import steps_of
from ftran.formats.reading import Reading
from ftran.formats.table import simplified
from ftran.formats.text import head_of
from ftran.records.validation import NO_REQUIREMENTS, Validator


@dataclass(frozen=True)
class Match:
    request_type: RequestType
    file: dict[str, Any]
    """The keys of [file] that the sample needs changed."""
    records: int
    failed: int

    @property
    def survey(self) -> Survey:
        shipped = self.request_type
        fields = list(map(_drafted, shipped.fields))
        notes = [
            f"The shipped type {shipped.code} reads the sample, so the draft is a copy of it. "
            "What it has no field for is not read."
        ]
        notes += [
            f"A record whose {field.name} is not {' or '.join(field.apply_only)} fails, until each service "
            f"has a `when` that names {field.name}."
            for field in shipped.fields
            if field.apply_only
        ]
        if self.failed:
            notes.append(f"{self.failed:,} of the sample's records break its rules. A run will say why.")
        # A joined value may have a part from every child, so its copies would grow with their square.
        single = [field for field in shipped.fields if field.join is None]
        links = shipped.id_fields or [f for f in single if f.required or "reference" in f.name]
        children = [
            DraftChild(
                child.name, child.source or "", [*map(_drafted, child.fields)], [*map(_drafted, links)]
            )
            for child in shipped.children
        ]
        file = {"format": shipped.file.format, **self.file}
        return Survey(file, {}, fields, None, self.records, notes, children)


def _drafted(field: Field) -> DraftField:
    return DraftField(field.name, field.locator, Choice(field.type))


def best_match(stream: BinaryIO, extension: str, encoding: str) -> Match | None:
    """The one under which most records pass."""
    types = (
        RequestType.build(TypeSource.read(path)) for path in sorted(SHIPPED.glob("request_types/*.toml"))
    )
    matches, of_packs = [], types_of_packs()
    for shipped in types:
        # One with services is of no use without their tables. A pack's others are for its exports.
        if not shipped.services and shipped.code not in of_packs:
            with suppress(FtranError):
                matches.append(_match(stream, shipped.for_file(f"sample{extension}"), extension, encoding))
    return max(filter(None, matches), key=lambda match: match.records - match.failed, default=None)


def _match(stream: BinaryIO, shipped: RequestType, extension: str, encoding: str) -> Match | None:
    changes = {} if extension in shipped.file.suffixes else {"extension": extension.lstrip(".")}
    if encoding != "utf-8":
        changes["encoding"] = encoding
    file = msgspec.structs.replace(shipped.file, **changes)
    # Looking for a path that is not there takes a slow walk through all of the file.
    for step in steps_of(file.records_path)[:1] if file.records_path else ():
        if f'"{simplified(step)}"' not in simplified(head_of(stream, file.encoding)):
            return None
    tried = msgspec.structs.replace(shipped, file=file).for_feed([])
    stream.seek(0)
    groups = deque[pl.DataFrame](maxlen=1)
    reading, failed = Reading(stream, tried, {}, groups.append), 0
    for records, _ in reading:
        if records.height:
            read = {place.cell for place in reading.layout.places.values()}
            if file.tabular and len(read) < len(reading.layout.columns):
                return None  # A draft of its own has a field for every column.
            validator = Validator(tried, reading.layout, reading.constants, NO_REQUIREMENTS)
            checked = validator.check(records, lambda _, values: values.clear(), None)
            failed += records.height - checked.valid.height
    # A file of another kind can pass the checks too, with no records or with empty ones.
    is_its_kind = failed * 2 < reading.total or any(reading.totals.values()) or (groups and not reading.total)
    return Match(tried, changes, reading.total, failed) if is_its_kind else None
