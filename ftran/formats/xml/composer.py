"""New pieces of an XML file. Elements stand in the order of their fields, and empty ones are left out."""

import codecs
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from xml.sax.saxutils import quoteattr

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake
from ftran.config.type_spec import Child, Locator
from ftran.formats.composers import Part, Spot, Spots, dialect_of, in_order, refuse_matching, same_place
from ftran.formats.documents import layout_of
from ftran.formats.structure import Level
from ftran.formats.xml.document import local
from ftran.formats.xml.paths import QUALIFIED_NAME
from ftran.records.columns import TEXT

_STEP = re.compile(
    rf"""@?{QUALIFIED_NAME}(?:\[(?:(?P<nth>[0-9]{{1,3}})|@(?P<key>{QUALIFIED_NAME})=["'](?P<text>[^"']*)["'])\])?"""
)
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;", "\n": "&#10;", "\t": "&#9;"}
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"


@dataclass
class _NewElement:
    """An element. Each of its values is null where it is empty."""

    name: str
    fixed: str = ""
    """The attribute by which a path picks it."""
    nth: int = 0
    text: pl.Expr | None = None
    attributes: dict[str, pl.Expr] = field(default_factory=dict)
    children: dict[str, "_NewElement"] = field(default_factory=dict)
    written: pl.Expr | None = None
    """In place of all that, the text of any number of elements."""

    @classmethod
    def at(cls, step: re.Match[str]) -> "_NewElement":
        fixed = f" {local(step['key'])}={quoteattr(step['text'])}" if step["key"] else ""
        return cls(local(step[0].partition("[")[0].lstrip("@")), fixed, int(step["nth"] or 0))

    def add(self, steps: Sequence[re.Match[str]], spot: Spot) -> None:
        if not steps:
            self.written, self.text = (spot.text, None) if spot.is_nested else (None, spot.text)
            return
        child = self.at(steps[0])
        if steps[0][0].startswith("@"):
            self.attributes[child.name] = spot.text
            return
        # The second of a name is the second only after a first.
        for earlier in range(1, child.nth):
            self.children.setdefault(f"{child.name}[{earlier}]", _NewElement(child.name, nth=earlier))
        key = f"{child.name}[{child.nth}]" if child.nth else child.name + child.fixed
        self.children.setdefault(key, child).add(steps[1:], spot)

    @property
    def is_filled(self) -> pl.Expr:
        own = (
            value.is_not_null()
            for value in (self.text, self.written, *self.attributes.values())
            if value is not None
        )
        return pl.any_horizontal(False, *own, *(child.is_filled for child in self.children.values()))

    def start(self, more: str = "") -> list[pl.Expr]:
        """Its start tag and its content."""
        if self.text is not None and self.children:
            raise Mistake(
                f"the element {self.name} would hold both a value and elements.", "Check each `source`."
            )
        attributes = (f' {name}="' + value + '"' for name, value in self.attributes.items())
        parts = [pl.lit(f"<{self.name}{more}{self.fixed}"), *attributes, pl.lit(">")]
        for child in self.children.values():
            later = (
                one for one in self.children.values() if one.name == child.name and one.nth > child.nth > 0
            )
            parts.append(
                pl.when(pl.any_horizontal(one.is_filled for one in (child, *later))).then(child.whole())
            )
        return parts if self.text is None else [*parts, self.text]

    def whole(self) -> pl.Expr:
        if self.written is not None:
            if self.children or self.attributes:
                raise Mistake(
                    f"a field of the record lies in its children, {self.name}.", "Check each `source`."
                )
            return self.written
        return pl.concat_str(*self.start(), pl.lit(f"</{self.name}>"), ignore_nulls=True)


class XmlComposer:
    filler_tag: str | None = None

    def __init__(self, request_type: RequestType, spots: Spots) -> None:
        self._type, self._file = request_type, request_type.file
        if not self._file.root_tag:
            raise Mistake("XML that is written needs a root_tag.", 'Add one, such as root_tag = "Document".')
        self.layout = layout_of(request_type, dialect_of(self._file) | {"holders": ""})
        self._around = [*map(local, (self._file.root_tag, *self._file.parents))]
        for name in self._file.parents:
            if not re.fullmatch(QUALIFIED_NAME, name):
                raise Mistake(f"parents has {name}, which is no XML tag.", "List the elements' names.")
        for spot in (spot for of_kind in spots.values() for spot in of_kind):
            _steps_of(spot.locator)
        # Where each level's elements begin. A group whose header holds no records has none.
        self._starts = [len(self._around)]
        for group in reversed(request_type.groups):
            start = self._around.index(tag) if (tag := local(group.header.tag)) in self._around else None
            if start is not None and not 0 < start < self._starts[0]:
                raise Mistake(
                    f"{tag} is not inside the groups before it.", "List parents from the outermost."
                )
            self._starts.insert(0, self._starts[0] if start is None else start)
        self._starts.insert(0, 0)

    def around(self, level: Level) -> tuple[list[Part], list[Part]]:
        names = self._around[self._starts[level.depth] : self._starts[level.depth + 1]]
        header, is_held = level.header, level.header and local(level.header.tag) in names
        opening: list[Part] = [
            header if header and local(header.tag) == name else f"<{name}{self._namespace(name)}>"
            for name in names
        ]
        if not level.depth:
            codec = codecs.lookup(self._file.encoding).name.removesuffix("-sig").upper()
            opening.insert(0, f'<?xml version="1.0" encoding="{codec.replace("ISO8859", "ISO-8859")}"?>')
        opening += [header] if header and not is_held else []
        return opening, [*filter(None, [level.footer]), *(f"</{name}>" for name in reversed(names))]

    def _namespace(self, name: str) -> str:
        return f" xmlns={quoteattr(uri)}" if name == self._around[0] and (uri := self._file.namespace) else ""

    def shared(self, spot: Spot, given: Collection[Spot]) -> pl.Expr | None:
        return same_place(spot, given)

    def texts(self, tag: str | None, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        control = next((one for one in self._type.controls if one.tag == tag), None)
        firsts = ["".join(step[0] for step in _steps_of(spot.locator)[:1]) for spot in spots]
        spots = in_order(spots, firsts, control.order if control else ())
        element = _NewElement(local(tag or str(self._file.record_tag)))
        escaped = _fill(element, spots, values)
        if control and element.name in self._around:
            text = pl.concat_str(element.start(self._namespace(element.name)), ignore_nulls=True)
        else:
            text = element.whole()
        return escaped.with_columns(text.alias(TEXT))[TEXT]

    def nested(self, child: Child, spots: Sequence[Spot], values: pl.DataFrame) -> pl.Series:
        element = _NewElement.at(_steps_of(str(child.source))[-1])
        return _fill(element, spots, values).with_columns(element.whole().alias(TEXT))[TEXT]

    def joined(self, texts: pl.Series) -> pl.Series:
        return texts.list.join("").replace("", None)


composer = XmlComposer


def _fill(element: _NewElement, spots: Sequence[Spot], values: pl.DataFrame) -> pl.DataFrame:
    """Give the element its values. Returns the frame from which they are taken."""
    refuse_matching(values, spots, _NOT_XML, "has a control character, which XML cannot hold")
    for spot in spots:
        element.add(_steps_of(spot.locator), spot)
    single = (spot.text for spot in spots if not spot.is_nested)
    return values.with_columns(text.replace("", None).str.replace_many(_ESCAPES) for text in single)


def _steps_of(locator: Locator) -> list[re.Match[str]]:
    """Of its first alternative."""
    path = str(locator).partition("|")[0].strip().replace("[not(*)]", "")
    names = [
        name for name in re.findall(r"(?:[^/\[]|\[[^\]]*\])+|^/|//", path) if name not in (".", "text()")
    ]
    steps = [step for name in names if (step := _STEP.fullmatch(name))]
    if len(steps) < len(names) or any(step[0].startswith("@") for step in steps[:-1]):
        raise Mistake(
            f"{locator} does not say where a value is written.",
            "Name each step down, as in Amt/@Ccy. A value of an element around the records goes in the "
            "`values` of a header, or of a group's.",
        )
    return steps
