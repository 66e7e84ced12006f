"""The XSLT that takes one value for each path from many elements, and from their children, in one pass."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, count
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

import polars as pl
from lxml import etree

from ftran.formats.attached import joined
from ftran.formats.pieces import unreadable
from ftran.formats.xml.document import ENGINE, Element
from ftran.formats.xml.paths import Path, Steps, in_any
from ftran.records.columns import FAULT, FAULT_FIELD

# The XSLT writes a label before each value: BREAK, which no file can hold, and the path's number.
_BREAK = f"|{secrets.token_urlsafe(6)}"
_HOLDS_ELEMENTS = 0
"""The number of a label that is about the value before it."""
EMPTIED = f"urn:ftran:{secrets.token_hex(6)}"
"""The namespace of an element that has been emptied. Its WRITTEN holds what the XSLT wrote of it."""
WRITTEN = "written"
_STYLESHEET = """<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"
    xmlns:ftran="urn:ftran" xmlns:emptied="{emptied}" {declarations}>
  <output method="text" encoding="utf-8"/>
  <template match="/">
    <for-each select="ftran:one-for-each-batch()">
      <for-each select="ftran:next-batch()">{body}</for-each>
    </for-each>
  </template>
  <template match="*">{holds_elements}</template>
  {templates}
</stylesheet>"""
_BATCH = 250
"""lxml takes quadratic time to hand a list of elements to XSLT."""
_MAX_NAMESPACES = 30
_FIRST_SEARCHES, _LATER_SEARCHES = 200, 5


_Output = tuple[str, Steps]
"""Some XSLT, and the steps down to the nodes for which it runs."""


class Found(NamedTuple):
    """What a path finds in each of some elements."""

    values: pl.Series
    """Null where it matches nothing, or there is a fault."""
    faults: pl.Series
    """Why there is no single value, in words that follow the name of the field."""

    def gather(self, rows: pl.Series) -> "Found":
        return Found(self.values[rows], self.faults[rows])


class Matches(NamedTuple):
    """What the XSLT wrote for a set of paths. It holds no element, so any thread can make its columns."""

    parts: pl.DataFrame
    first: int
    """The number of the label that starts each row."""
    paths: Sequence[Path]
    owners: pl.Series
    """For each row, which of the elements it is, or is in."""

    def columns(self) -> list[Found]:
        return _columns(self.parts, self.first, len(self.owners), self.paths)


class PathSet:
    """Paths that start from the same elements. For children, those are all that `each` finds in a record."""

    def __init__(self, paths: Sequence[Path], each: Path | None = None) -> None:
        self.paths, self.each = paths, each
        self._unmatched: dict[Path, str | None] = {
            path: None for path in paths if path.is_by_names and path.names
        }
        self._searches = _FIRST_SEARCHES

    def search_spellings_in(self, element: Element) -> None:
        """Before parts of it are emptied."""
        for path, spelling in self._unmatched.items():
            self._unmatched[path] = spelling or path.other_spelling(element)

    def refuse_misspelled(self) -> None:
        """At the file's end: a path that never matched, but would with another spelling, is no mere null."""
        for path, spelling in self._unmatched.items():
            if spelling:
                raise unreadable(
                    f"{path.locator} matches nothing in the file, but would in the file's own spelling.",
                    "In XML, letter case matters and an attribute needs its @. Correct the path.",
                    f"The file has {spelling[:200]}.",
                )

    def search_spellings(self, elements: list[Element], matched: set[Path]) -> None:
        """In a sample, since a field that a sender never gives would have it search all of the file."""
        sample = elements[:: len(elements) // self._searches + 1]
        self._searches = max(self._searches - len(sample), _LATER_SEARCHES)
        for path in self.paths:
            if path in matched:
                self._unmatched.pop(path, None)
            elif path in self._unmatched and not self._unmatched[path]:
                starts = (self.each.nodes(one)[:1] if self.each else [one] for one in sample)
                spellings = map(path.other_spelling, chain.from_iterable(starts))
                self._unmatched[path] = next(filter(None, spellings), None)


class Extractor:
    """Evaluates paths from any elements of one tree: records, their ancestors, or tagged elements."""

    def __init__(self, paths: Sequence[Path], children: Sequence[PathSet] = ()) -> None:
        self.paths, self.own = paths, PathSet(paths)
        sets = [self.own, *children]
        *firsts, end = accumulate((1 + len(one.paths) for one in sets), initial=1)
        self._numbers = dict(zip(sets, firsts, strict=True))
        """Of the label that starts each element of a set. Its paths have the next numbers."""
        self._digits = len(str(end - 1))
        self._compiled: dict[Steps, tuple[set[str], etree.XSLT]] = {}
        self._batches: list[list[Element]] = []

    def columns(self, elements: list[Element], namespaces: set[str], *, in_order: bool = True) -> list[Found]:
        """One for each path. `namespaces` are all that the tree's elements can have."""
        return self.matches(elements, namespaces, in_order=in_order)[0].columns()

    def matches(
        self, elements: list[Element], namespaces: set[str], *, in_order: bool = True
    ) -> list[Matches]:
        """Those of the elements themselves, and then of each kind of children."""
        parts = self._parts(elements, namespaces, _BATCH if in_order else 1)
        numbers = parts["number"]
        element_no, written = (numbers == self._numbers[self.own]).cum_sum() - 1, set(numbers.unique())
        found = []
        for one, first in self._numbers.items():
            owners = element_no.filter(numbers == first)
            searched = [elements[row] for row in owners.unique()[:_FIRST_SEARCHES]] if one.each else elements
            matched = {path for number, path in enumerate(one.paths, first + 1) if number in written}
            one.search_spellings(searched, matched)
            found.append(Matches(parts, first, one.paths, owners))
        return found

    def written_of(self, elements: list[Element], namespaces: set[str], steps: Steps) -> list[str]:
        """What each of some elements adds to the XSLT's text. They are so many steps down the paths."""
        text = self._transformed(elements, namespaces, _BATCH, steps).decode()
        return text.split(self._label(self._numbers[self.own]))[1:]

    def _parts(self, elements: list[Element], namespaces: set[str], batch: int) -> pl.DataFrame:
        """What the XSLT writes: each label's number, the value after it, and whether that holds elements."""
        text = self._transformed(elements, namespaces, batch, ()) if elements else b""
        part = pl.col("part")
        return (
            pl.LazyFrame({"part": [text]})
            .select(part.cast(pl.String).str.split(_BREAK).explode(empty_as_null=False).slice(1))
            .select(number=part.str.head(self._digits).cast(pl.Int32), value=part.str.slice(self._digits))
            .with_columns(holds=pl.col("number").shift(-1) == _HOLDS_ELEMENTS)
            .collect(engine=ENGINE)
        )

    def _transformed(self, elements: list[Element], namespaces: set[str], batch: int, down: Steps) -> bytes:
        """XSLT takes the elements of a batch in the document's order."""
        if down not in self._compiled or self._compiled[down][0] != namespaces:
            self._compiled[down] = namespaces, self._xslt(namespaces, down)
        self._batches[:] = [elements[at : at + batch] for at in range(0, len(elements), batch)][::-1]
        try:
            written: Any = self._compiled[down][1](elements[0].getroottree())
        except etree.XSLTApplyError:
            for element in elements:
                for one in self._numbers:
                    for start in one.each.nodes(element) if one.each else [element]:
                        for path in one.paths:
                            path.nodes(start)  # It says which path is at fault.
            raise
        return bytes(written)

    def _xslt(self, namespaces: set[str], down: Steps) -> etree.XSLT:
        """With `down`, it starts from elements at those steps, and has only what passes through them."""
        batches, templates = self._batches, _Templates(namespaces)
        functions: Any = {
            ("urn:ftran", "one-for-each-batch"): lambda _: [batch[0] for batch in batches],
            ("urn:ftran", "next-batch"): lambda _: batches.pop(),
        }
        outputs = chain.from_iterable(self._outputs(one, templates) for one in self._numbers)
        body = templates.body(
            [(xsl, steps[len(down) :]) for xsl, steps in outputs if steps[: len(down)] == down]
        )
        stylesheet = _STYLESHEET.format(
            declarations=templates.declarations,
            emptied=EMPTIED,
            holds_elements=self._label(_HOLDS_ELEMENTS),
            body=self._label(self._numbers[self.own]) * bool(down) + body,
            templates="".join(templates.made),
        )
        return etree.XSLT(
            etree.XML(stylesheet),
            extensions=functions,
            regexp=False,
            access_control=etree.XSLTAccessControl.DENY_ALL,
        )

    def _outputs(self, one: PathSet, templates: "_Templates") -> list[_Output]:
        """With their steps from the record."""
        first = self._numbers[one]
        outputs: list[_Output] = [(self._label(first), ())]
        for number, path in enumerate(one.paths, first + 1):
            outputs += _values_of(path, self._label(number), templates.prefixes)
        if one.each is None:
            return outputs
        if len(one.each.steps) == 1:
            return [(xsl, min(one.each.steps) + steps) for xsl, steps in outputs]
        return [
            (f"<for-each select={quoteattr(one.each.expression)}>{templates.body(outputs)}</for-each>", ())
        ]

    def _label(self, number: int) -> str:
        return f"{_BREAK}{number:0{self._digits}}"


def _values_of(path: Path, label: str, prefixes: list[str] | None) -> Iterator[_Output]:
    for steps in path.steps:
        yield label + ('<value-of select="."/>' if steps[-1][0] == "@" else "<apply-templates/>"), steps
    if path.steps:
        return
    select = f"select={quoteattr(path.expression_among(prefixes))}"
    if path.finds_nodes:
        yield f'<for-each {select}>{label}<value-of select="."/><apply-templates select="*"/></for-each>', ()
    else:
        yield f"{label}<value-of {select}/>", ()


class _Templates:
    """Names become templates, so that each child is looked at once, and not once for each path."""

    def __init__(self, namespaces: set[str]) -> None:
        is_few = len(namespaces) <= _MAX_NAMESPACES
        uris = {f"n{number}": uri for number, uri in enumerate(namespaces - {""})} if is_few else {}
        self.prefixes = list(uris) if is_few else None
        self.declarations = " ".join(f"xmlns:{prefix}={quoteattr(uri)}" for prefix, uri in uris.items())
        self.made: list[str] = []
        self._has_emptied, self._modes = EMPTIED in namespaces, count()

    def body(self, outputs: list[_Output]) -> str:
        """For a node from which their steps start."""
        mode, firsts = f'mode="m{next(self._modes)}"', {steps[0] for _, steps in outputs if steps}
        for step in firsts:
            inside = self.body([(xsl, steps[1:]) for xsl, steps in outputs if steps[:1] == (step,)])
            self.made.append(f'<template match="{self._pattern(step)}" {mode}>{inside}</template>')
        if firsts:
            self.made.append(f'<template match="node()|@*" {mode}/>')
        if firsts and self._has_emptied:
            held = f'<value-of select="@{WRITTEN}"/>'
            self.made.append(f'<template match="emptied:*" priority="1" {mode}>{held}</template>')
        selections = {'select="@*"' if step[0] == "@" else "" for step in firsts}
        here = "".join(xsl for xsl, steps in outputs if not steps)
        return here + "".join(f"<apply-templates {select} {mode}/>" for select in selections)

    def _pattern(self, step: str) -> str:
        axis, name = "@" * step.startswith("@"), step.lstrip("@")
        if self.prefixes is None or not name.isascii():  # Some letters are not allowed in a pattern's name.
            return f"{axis}*[local-name()='{name}']"
        return in_any(name, self.prefixes, axis)


def _columns(parts: pl.DataFrame, first: int, height: int, paths: Sequence[Path]) -> list[Found]:
    number, width = pl.col("number"), len(paths)
    row = (number == -1).cum_sum().cast(pl.Int32) - 1
    matches = (
        parts.lazy()
        .with_columns(number - (first + 1))
        # Each match's place among all the cells, column after column.
        .with_columns(place=number * height + row)
        .filter(number >= 0, number < width)
        .collect(engine=ENGINE)
    )
    for between in {path.join for path in paths if path.join is not None}:
        is_joined = matches["number"].is_in([at for at, path in enumerate(paths) if path.join == between])
        own = matches.filter(is_joined)
        if own["place"].n_unique() < own.height:
            own = own.group_by("place").agg("value", number.first(), pl.col("holds").any())
            own = own.with_columns(joined(pl.col("value"), between)).select(matches.columns)
            matches = pl.concat([matches.filter(~is_joined), own])
    matches = matches.with_row_index()
    cells = pl.Series(dtype=pl.UInt32).clear(height * width).scatter(matches["place"], matches["index"])
    is_several, faults = cells.count() < matches.height, pl.Series(dtype=pl.String).clear(height * width)
    if matches["holds"].any():
        holders = matches["place"].filter(matches["holds"])
        faults.scatter(holders, "is an element that holds other elements, where one value is expected")
    if is_several:
        several = matches["place"].value_counts().filter(pl.col("count") > 1)
        sentence = pl.format("matches {} times, where one value is expected", "count")
        faults.scatter(several["place"], several.select(sentence).to_series())
    values = matches["value"][cells.set(faults.is_not_null(), None) if faults.count() else cells]
    return [
        Found(values.slice(at * height, height), faults.slice(at * height, height)) for at in range(width)
    ]


def faults_of(columns: Mapping[str, Found]) -> list[pl.Expr]:
    """FAULT and FAULT_FIELD, from what was found for each field."""
    faults = {name: column.faults for name, column in columns.items() if column.faults.count()}
    nothing = pl.lit(None, pl.String)
    sentences = (pl.lit(f"{name} ") + pl.lit(fault) + "." for name, fault in faults.items())
    fields = (pl.when(fault.is_not_null()).then(pl.lit(name)) for name, fault in faults.items())
    return [
        pl.concat_str(nothing, *sentences, separator=" ", ignore_nulls=True).replace("", None).alias(FAULT),
        pl.coalesce(nothing, *fields).alias(FAULT_FIELD),
    ]
