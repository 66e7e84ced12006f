"""Reads a sample, and works out what its request type should say."""

import re
from dataclasses import dataclass
from typing import Any, BinaryIO

from ftran.config.layout import FileFormat, Locator
from ftran.drafting.controls import Table, control_tables
from ftran.drafting.evidence import Evidence, gather
from ftran.drafting.field_types import Choice, choose, settle_marks
from ftran.drafting.json_shape import describe_json
from ftran.drafting.names import field_names
from ftran.drafting.shape import Shape, check_width
from ftran.drafting.sniffing import sniff
from ftran.drafting.table_shape import describe_table
from ftran.drafting.xml_shape import describe_xml

_KEY_NAME = re.compile(r"(?:^|_)(?:id|uuid|guid|code|key|no|nr|number|ref|reference|sku)$")
_NO_KEY_NAME = re.compile("zip|post|phone|mobile|fax|currency|status|type")


@dataclass(frozen=True)
class DraftField:
    name: str
    source: Locator
    choice: Choice


@dataclass(frozen=True)
class Survey:
    file: dict[str, Any]
    controls: dict[str, Table]
    fields: list[DraftField]
    key: str | None
    records: int
    notes: list[str]


def survey(stream: BinaryIO, extension: str, encoding: str) -> Survey:
    shape = _shape(stream, extension, encoding)
    evidence = gather(stream, shape)
    columns = shape.columns
    numbers = [c.source if isinstance(c.source, int) else n for n, c in enumerate(columns, 1)]
    names = field_names([column.label for column in columns], numbers)
    described = list(zip(columns, names, evidence.values, strict=True))
    marks = settle_marks([(name, values) for column, name, values in described if not column.native])
    if marks == {} and shape.file.get("delimiter") == ";":
        marks = {"decimal_mark": "."}  # Among semicolons, a run would doubt 1.500.
    fields = [
        DraftField(name, column.source, choose(name, values, {} if column.native else marks))
        for column, name, values in described
    ]
    summed = {n: field.name for n, field in enumerate(fields) if field.choice.type in ("integer", "decimal")}
    controls = control_tables(stream, shape, summed, marks or {}, evidence.total)
    file = shape.file | (marks or {})
    if FileFormat(**file).suffix != extension:
        file["extension"] = extension.lstrip(".")
    if evidence.malformed:
        shape.notes.append(
            f"{evidence.malformed:,} of the sample's records cannot be taken apart, the first on line "
            f"{evidence.first_malformed}. A run will fail them, and say why."
        )
    return Survey(file, controls, fields, _key(fields, evidence), evidence.total, shape.notes)


def _shape(stream: BinaryIO, extension: str, encoding: str) -> Shape:
    shape, head = sniff(stream, extension, encoding)
    if shape.file["format"] == "json":
        describe_json(stream, shape)
    elif shape.file["format"] == "xml":
        describe_xml(stream, shape)
    else:
        describe_table(stream, shape, head)
    check_width(len(shape.columns))
    return shape


def _key(fields: list[DraftField], evidence: Evidence) -> str | None:
    """`id` itself, else the first column that is named like an id or a code, filled and unique."""
    keys = [
        field.name
        for field, texts, filled in zip(fields, evidence.first, evidence.filled, strict=True)
        if _KEY_NAME.search(field.name)
        and not _NO_KEY_NAME.search(field.name)
        and not str(field.source).startswith("../")
        and field.choice.type == "text"
        and filled
        and texts.n_unique() == len(texts) > 1
    ]
    return min(keys, key=lambda name: name != "id", default=None)
