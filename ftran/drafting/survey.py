"""Reads a sample, and works out what its request type should say."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Context, Decimal, localcontext
from typing import Any, BinaryIO

import polars as pl

from ftran.config.type_spec import Field, FileFormat, Locator, qualified
from ftran.drafting.field_types import Choice, Marks, choose, reads, settle_marks
from ftran.drafting.json_shape import describe_json
from ftran.drafting.shape import (
    Evidence,
    SampleColumn,
    Shape,
    Tagged,
    check_width,
    gather,
    sniff,
    text_frames,
)
from ftran.drafting.summary_rows import MAX_NAMED
from ftran.drafting.table_shape import describe_table
from ftran.drafting.xml_shape import describe_xml
from ftran.records.numbers import MAX_DIGITS
from ftran.records.values import parse

_MAX_NAME_BYTES = 52  # PostgreSQL keeps 63, and a suffix may follow.
_MAX_CHILD_LABEL = 30

# PostgreSQL's reserved words and system columns, and ftran's own names.
_RESERVED_WORDS = """
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate
    collation column concurrently constraint create cross current_catalog current_date current_role
    current_schema current_time current_timestamp current_user default deferrable desc distinct do else end
    except false fetch for foreign freeze from full grant group having ilike in initially inner intersect into
    is isnull join lateral leading left like limit localtime localtimestamp natural not notnull null offset on
    only or order outer overlaps placing primary references returning right select session_user similar some
    symmetric system_user table tablesample then to trailing true union unique user using variadic verbose
    when where window with
    cmax cmin ctid tableoid xmax xmin
    child_no payload record_no records
"""
RESERVED = frozenset(_RESERVED_WORDS.split())
_UNACCENTED = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "'": "", "\u2019": ""})

Table = dict[str, Any]

_KEY_NAME = re.compile(r"(?:^|_)(?:id|uuid|guid|code|key|no|nr|number|ref|reference|sku)$")
_NO_KEY_NAME = re.compile("zip|post|phone|mobile|fax|currency|status|type")


@dataclass(frozen=True)
class DraftField:
    name: str
    source: Locator
    choice: Choice
    join: str | None = None


@dataclass(frozen=True)
class DraftChild:
    name: str
    source: str
    fields: list[DraftField]
    links: list[DraftField]
    """The record's fields that say whose child a row is."""


@dataclass(frozen=True)
class Survey:
    file: dict[str, Any]
    controls: dict[str, Table]
    fields: list[DraftField]
    key: str | None
    records: int
    notes: list[str]
    children: Sequence[DraftChild] = ()


def survey(stream: BinaryIO, extension: str, encoding: str) -> Survey:
    shape = _shape(stream, extension, encoding)
    evidence = gather(stream, shape)
    columns = shape.columns
    numbers = [c.source if isinstance(c.source, int) else n for n, c in enumerate(columns, 1)]
    names = field_names([column.label for column in columns], numbers)
    described = list(zip(columns, names, evidence.values, strict=True))
    inner = {source: gather(stream, shape, source).values for source in shape.children}
    of_children = (
        (column, column.label, values)
        for source, own in shape.children.items()
        for column, values in zip(own, inner[source], strict=True)
    )
    marks = settle_marks(
        [(name, values) for one, name, values in (*described, *of_children) if not one.native]
    )
    if marks == {} and shape.file.get("delimiter") == ";":
        marks = {"decimal_mark": "."}  # Among semicolons, a run would doubt 1.500.
    fields = [_field(*one, shape, marks) for one in described]
    summed = {n: field.name for n, field in enumerate(fields) if field.choice.type in ("integer", "decimal")}
    controls = _control_tables(stream, shape, summed, marks or {}, evidence.total)
    file = shape.file | (marks or {})
    if FileFormat(**file).suffix != extension:
        file["extension"] = extension.lstrip(".")
    key = _key(fields, evidence)
    link = key or min(names, key=lambda name: not _KEY_NAME.search(name))
    children = list(_children(shape, inner, fields, link, marks))
    every = [*fields, *(replace(f, name=qualified(one.name, f.name)) for one in children for f in one.fields)]
    notes = [*shape.notes, *_doubts(every, evidence)]
    if children and not key:
        notes.append(
            f"No field is plainly a key, so the children's rows are tied to their record by {link}. "
            "If that does not tell records apart, add the fields that do to the children's tables."
        )
    return Survey(file, controls, fields, key, evidence.total, notes, children)


def _field(
    column: SampleColumn, name: str, values: pl.Series, shape: Shape, marks: Marks | None
) -> DraftField:
    json_numbers = column.native and shape.file["format"] == "json"
    choice = choose(name, values, {} if column.native else marks, json_numbers=json_numbers)
    return DraftField(name, column.source, choice if column.join is None else Choice("text"), column.join)


def _children(
    shape: Shape, values: dict[str, list[pl.Series]], own: list[DraftField], link: str, marks: Marks | None
) -> Iterator[DraftChild]:
    names, links = [field.name for field in own], [field for field in own if field.name == link]
    labels = [re.split("[./]", source)[-1][:_MAX_CHILD_LABEL] for source in shape.children]
    for name, (source, columns) in zip(_names_beside(names, labels), shape.children.items(), strict=True):
        # A child's field would hide the record's of the same name.
        labels = [f"{name} {one.label}" if _words(one.label) == link else one.label for one in columns]
        described = zip(columns, _names_beside([link], labels), values[source], strict=True)
        yield DraftChild(name, source, [_field(*one, shape, marks) for one in described], links)


def _names_beside(taken: list[str], labels: list[str]) -> list[str]:
    numbers = [*[0] * len(taken), *range(1, len(labels) + 1)]
    return field_names([*taken, *labels], numbers)[len(taken) :]


def _doubts(fields: list[DraftField], evidence: Evidence) -> Iterator[str]:
    if evidence.malformed:
        yield (
            f"{evidence.malformed:,} of the sample's records cannot be taken apart, the first on line "
            f"{evidence.first_malformed}. A run will fail them, and say why."
        )
    if lines := evidence.summary_lines:
        yield (
            f"These lines look like balances or totals, but are read as records: {_listed(lines)}. If they "
            "are none, match them with ignore_lines under [file], and look at the fields' types again."
        )
    if names := [field.name for field in fields if field.choice.in_doubt]:
        yield f"These are text, since the sample does not show their type: {_listed(names)}."


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:MAX_NAMED])) + " and more" * (len(items) > MAX_NAMED)


def _shape(stream: BinaryIO, extension: str, encoding: str) -> Shape:
    shape, head = sniff(stream, extension, encoding)
    if shape.file["format"] == "json":
        describe_json(stream, shape, head)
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


def _control_tables(
    stream: BinaryIO, shape: Shape, numbers: dict[int, str], marks: Marks, total: int
) -> dict[str, Table]:
    """The keys of [header] and [footer], with the places whose count or total agrees with the records.

    `numbers` names the columns that can be summed.
    """
    lines = {name: line for name, line in (("header", shape.header), ("footer", shape.footer)) if line}
    tables: dict[str, Table] = {name: {"tag": line.tag} for name, line in lines.items()}
    sums = _sums(stream, shape, numbers, marks) if lines and numbers else {}
    counts = {total: [], total + len(lines): [line.tag for line in lines.values()]}
    counted = False
    # The footer first: a header's number that equals the count may well be a sequence number.
    for name, line in reversed(lines.items()):
        stated = _stated_numbers(line, shape, marks)
        for count, tags in () if counted else counts.items():
            places = [place for place in stated if stated[place] == count and line.texts[place].isdigit()]
            if places and (name == "footer" or not tags):
                tables[name] |= {"count": places[0]} | ({"count_of": tags} if tags else {})
                del stated[places[0]]
                counted = True
                break
        for field, found in list(sums.items()):
            if found and (places := [place for place in stated if stated[place] == found]):
                tables[name].setdefault("totals", {})[field] = places[0]
                del stated[places[0]], sums[field]
    return tables


def _stated_numbers(line: Tagged, shape: Shape, marks: Marks) -> dict[Locator, Decimal]:
    texts = pl.Series(list(line.texts.values()), dtype=pl.String)
    file = FileFormat() if shape.file["format"] in ("json", "xlsx") else FileFormat(**marks)
    values = parse(texts, Field(name="stated", type="decimal"), file).value
    return {place: Decimal(value) for place, value in zip(line.texts, values, strict=True) if value}


def _sums(stream: BinaryIO, shape: Shape, numbers: dict[int, str], marks: Marks) -> dict[str, Decimal]:
    sums = dict.fromkeys(numbers, Decimal(0))
    with localcontext(Context(prec=4 * MAX_DIGITS)):
        for frame in text_frames(stream, shape):
            for index in list(sums):
                values = reads(frame[f"c{index}"], "decimal", {} if shape.columns[index].native else marks)
                if values is None:
                    del sums[index]
                else:
                    sums[index] += sum(map(Decimal, values.drop_nulls().to_list()))
    return {numbers[index]: found for index, found in sums.items()}


# Names that are safe as a request type's code, as fields, and unquoted in SQL.


def code_of(stem: str) -> str:
    """PAY_2026-04-12_003 is PAY."""
    stem = re.sub(r"(?<=[0-9])T(?=[0-9])|(?<=[0-9]{4})Z\b", "_", stem)
    words = [re.sub("^[0-9]{4,}|[0-9]{2,}$", "", word) for word in _words(stem).split("_")]
    code = "_".join(word for word in words if word.isascii() and not re.fullmatch("v?[0-9]*", word))
    return code[:_MAX_NAME_BYTES].upper() or "FEED"


def table_name(code: str) -> str:
    name = _safe_name(code, "feed")
    return f"{name}_feed" if name in RESERVED or name.startswith("pg_") else name


def field_names(labels: list[str], numbers: list[int]) -> list[str]:
    """A distinct name for each label. One with no letters or digits is named by its number."""
    names: dict[str, None] = {}
    for label, number in zip(labels, numbers, strict=True):
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label).replace("%", " percent ").replace("#", " no ")
        stem = _safe_name(spaced, "column") or f"column_{number}"
        name = stem = f"{stem}_value" if stem in RESERVED else stem
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{stem}_{repeat}"
        names[name] = None
    return list(names)


def _safe_name(text: str, prefix: str) -> str:
    name = _words(text)
    name = f"{prefix}_{name}" if name[:1].isdigit() else name
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").rstrip("_")


def _words(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text).casefold().translate(_UNACCENTED)
    letters = unicodedata.normalize("NFC", re.sub("(?<=[a-z])[\u0300-\u036f]+", "", apart))
    return "_".join(re.findall(r"[^\W_]+", letters))
