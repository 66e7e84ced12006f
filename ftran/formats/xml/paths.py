"""XPaths that need no namespace prefix, and the XSLT that takes one value for each from many elements."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, pairwise
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

import polars as pl
from lxml import etree

from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.errors import Code, FtranError
from ftran.formats.attached import joined
from ftran.formats.documents import plain
from ftran.formats.pieces import unreadable
from ftran.formats.xml.document import ENGINE, Element, local, name_of
from ftran.records.columns import FAULT, FAULT_FIELD

_NAME = r"[^\W\d][\w.\-]*"
QUALIFIED_NAME = rf"(?:{_NAME}:)?{_NAME}"
_TOKEN = re.compile(rf""""[^"]*"|'[^']*'|{_NAME}:\*|{QUALIFIED_NAME}|[0-9.]+|::|//|\S""")
_BEFORE_OPERAND = {"", "@", "::", "(", "[", ",", "/", "//", "|", "+", "-", "=", "<", ">", "operator"}
_INWARD_AXES = {"child", "attribute", "self", "descendant", "descendant-or-self"}
# Not sum, whose floats would change amounts, nor id, which looks outside the record.
_FUNCTIONS = re.compile(
    "text|node|last|position|count|local-name|namespace-uri|name|string|concat|starts-with|contains|"
    "substring(-before|-after)?|string-length|normalize-space|translate|boolean|not|true|false|number"
)
_UP = re.compile(
    rf"(?:\./)?(?:(?P<dots>(?:\.\./)+)|(?:ancestor|parent)::(?P<name>{QUALIFIED_NAME})(?:\[1\])?/)|/(?!/)"
)
_DOWN = re.compile(rf"(?:{QUALIFIED_NAME}/)*@?{QUALIFIED_NAME}(?:/text\(\))?")
_BY_NAMES_ALONE = re.compile(rf"(?:(?:\.|@?{QUALIFIED_NAME}|text\(\))(?:\[(?:[0-9]+|not\(\*\))\])?(?:/|$))+")
_CHILD_STEPS = re.compile(rf"(?:{_NAME}/)*@?{_NAME}")
_UNNAMED_STEP = re.compile(r"\*|//|::|\(\s*\)|(?<![\w.])\.(?![\w.])")
_HINT = "Write a path from the record's tag, such as Amt/@Ccy, or up and then down, such as ../Dbtr/Nm."

# The XSLT writes a label before each value: BREAK, which no file can hold, and the path's number.
_BREAK = f"|{secrets.token_urlsafe(6)}"
_NEXT_ELEMENT, _HOLDS_ELEMENTS, _NEXT_OWNER = -1, -2, -3
"""The numbers of the labels that are no path's. The second is about the value before it."""
EMPTIED = f"urn:ftran:{secrets.token_hex(6)}"
"""The namespace of an element that has been emptied. Its attributes hold what each XSLT wrote of it."""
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

Steps = tuple[str, ...]


class Path:
    """A locator. One that leaves the record goes `up` to an ancestor, and is evaluated from there."""

    def __init__(self, locator: Locator, join: str | None = None) -> None:
        if isinstance(locator, int):
            raise Mistake(f"{locator} is no XPath.", _HINT)
        self.locator, self.join = locator, join
        ups, downs = zip(*map(_up_and_down, _alternatives(locator)), strict=True)
        if len(set(ups)) > 1:
            raise Mistake(f"the sides of | in {locator} start from different elements.", "Use two fields.")
        self.up: int | str | None = ups[0]
        """So many levels, or to the nearest ancestor of this name, or "/"."""
        self._downs = downs
        self.names: list[str] = []
        self.expression = self.expression_among(None)
        if self.up and not all(_DOWN.fullmatch(_without_predicates(down)) for down in downs):
            raise Mistake(f"{locator} leaves the record, so it must name each step down.", _HINT)
        try:
            self._xpath = etree.XPath(self.expression, regexp=False)
            trial = self._xpath(etree.Element("trial"))
        except (etree.XPathError, ValueError):
            raise Mistake(f"{locator} is not a valid XPath.", _HINT) from None
        if isinstance(trial, float) and not re.fullmatch(r"count\([^()]*\)", downs[0]):
            raise Mistake(f"{locator} computes with floats, which can change a number.", "Use `expr`.")
        self.finds_nodes = isinstance(trial, list)
        last_steps = (_without_predicates(down).rpartition("/")[2] for down in downs)
        self.ends_in_elements = all(re.fullmatch(rf"\*|{QUALIFIED_NAME}", step) for step in last_steps)
        self.is_by_names = len(downs) == 1 and self.up != "/" and bool(_BY_NAMES_ALONE.fullmatch(downs[0]))
        self.is_by_place = bool(re.search(r"(?:position|last)\(", _without_predicates(locator)))
        is_by_children = self.up != "/" and all(map(_CHILD_STEPS.fullmatch, downs))
        self.steps = {tuple(down.split("/")) for down in downs} if is_by_children else set()
        """For each side of |, if the path is nothing but the names of children and perhaps an attribute."""

    def nodes(self, element: Element) -> Any:
        try:
            return self._xpath(element)
        except etree.XPathError:
            raise FtranError(Code.INVALID_CONFIG, f"{self.locator} is not a valid XPath.", _HINT) from None

    def may_need_whole(self, steps: Steps) -> bool:
        """Whether it may look at the elements at these steps, other than by passing through them by name."""
        if self.steps:
            return any(own == steps[: len(own)] for own in self.steps)
        return steps[0] in self.names or bool(_UNNAMED_STEP.search(self.locator))

    def other_spelling(self, element: Element) -> str | None:
        """The path as it would match: in another letter case, or with or without an @."""
        own = "/".join([*self.names[:-1], "@" * ("@" in self.locator) + self.names[-1]])
        found = next(_much_like(element, self.names), None)
        return None if found == own else found

    def expression_among(self, prefixes: Sequence[str] | None) -> str:
        """Given a prefix for each namespace in the tree, names are matched several times as fast."""
        return "|".join("/" * (self.up == "/") + " ".join(self._tokens(one, prefixes)) for one in self._downs)

    def _tokens(self, path: str, prefixes: Sequence[str] | None) -> Iterator[str]:
        tokens = _TOKEN.findall(path)
        before, attribute = "", False
        for token, after in zip(tokens, [*tokens[1:], ""], strict=False):
            operand, is_name = before in _BEFORE_OPERAND, bool(re.match(_NAME, token))
            leaves = token == ".." or (token in ("/", "//") and operand)
            if leaves or (after == "::" and token not in _INWARD_AXES):
                raise Mistake(
                    f"{self.locator} can leave the record only at its start, by ../, ancestor::Name/ or /.",
                    "Join two values with `expr`. For an element before the records, use [[groups]].",
                )
            if token == "$" or (is_name and operand and after == "(" and not _FUNCTIONS.fullmatch(token)):
                raise Mistake(f"{self.locator} uses {token}, which is not available.", "Use `expr`.")
            if is_name and operand and after not in ("(", "::"):
                self.names += [local(token)] * (prefixes is None)
                # XPath allows a union as a path's first step alone.
                is_first = before in ("", "(", "[", ",", "|") and self.up != "/"
                if prefixes is not None and is_first and token.isascii() and ":" not in token:
                    yield f"({_in_any(token, prefixes)})"
                else:
                    yield _name_test(token, attribute)
            else:
                yield token
            attribute = token == "@" or (token == "::" and before == "attribute")
            before = "operator" if not operand and (is_name or token == "*") else token


class Found(NamedTuple):
    """What a path finds in each of some elements."""

    values: pl.Series
    """Null where it matches nothing, or there is a fault."""
    faults: pl.Series
    """Why there is no single value, in words that follow the name of the field."""

    def gather(self, rows: pl.Series) -> "Found":
        return Found(self.values[rows], self.faults[rows])


class Extractor:
    """Evaluates paths from any elements of one tree: records, their ancestors, or tagged elements.

    With `each`, it does so from all that this path finds in them.
    """

    def __init__(self, paths: Sequence[Path], each: Path | None = None) -> None:
        self.paths, self._each = paths, each
        self._compiled: dict[Steps | None, tuple[set[str], etree.XSLT]] = {}
        self.attribute = f"of{id(self)}"
        """Where an EMPTIED element holds what was `written_of` it."""
        self._batches: list[list[Element]] = []
        self._unmatched: dict[Path, str | None] = {
            path: None for path in paths if path.is_by_names and path.names
        }
        self._searches = _FIRST_SEARCHES

    def columns(self, elements: list[Element], namespaces: set[str], *, in_order: bool = True) -> list[Found]:
        """One for each path. `namespaces` are all that the tree's elements can have."""
        parts = self._parts(elements, namespaces, _BATCH if in_order else 1)
        columns = _columns(parts, len(elements), self.paths)
        self._search_spellings(elements, columns)
        return columns

    def of_each(self, elements: list[Element], namespaces: set[str]) -> tuple[pl.Series, list[Found]]:
        """For all that `each` finds: which of the elements it is in, and the paths' columns."""
        parts = self._parts(elements, namespaces, _BATCH)
        owners = ((parts["number"] == _NEXT_OWNER).cum_sum() - 1).filter(parts["number"] == _NEXT_ELEMENT)
        columns = _columns(parts, len(owners), self.paths)
        self._search_spellings([elements[row] for row in owners.unique()[:_FIRST_SEARCHES]], columns)
        return owners, columns

    def written_of(self, elements: list[Element], namespaces: set[str], steps: Steps) -> list[str]:
        """What each of some elements adds to the XSLT's text. They are so many steps down the paths."""
        text, start = (
            self._transformed(elements, namespaces, _BATCH, steps),
            _label(_NEXT_ELEMENT, self.paths),
        )
        return [start * bool(self._each) + one for one in text.decode().split(start)[1:]]

    def _parts(self, elements: list[Element], namespaces: set[str], batch: int) -> pl.DataFrame:
        """What the XSLT writes: each label's number, and the value after it."""
        text = self._transformed(elements, namespaces, batch) if elements else b""
        part, digits = pl.col("part"), _digits(len(self.paths))
        return (
            pl.LazyFrame({"part": [text]})
            .select(part.cast(pl.String).str.split(_BREAK).explode(empty_as_null=False).slice(1))
            .select(number=part.str.head(digits).cast(pl.Int32), value=part.str.slice(digits))
            .collect(engine=ENGINE)
        )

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

    def _transformed(
        self, elements: list[Element], namespaces: set[str], batch: int, down: Steps | None = None
    ) -> bytes:
        """XSLT takes the elements of a batch in the document's order."""
        if down not in self._compiled or self._compiled[down][0] != namespaces:
            self._compiled[down] = namespaces, self._xslt(namespaces, down)
        self._batches[:] = [elements[at : at + batch] for at in range(0, len(elements), batch)][::-1]
        try:
            written: Any = self._compiled[down][1](elements[0].getroottree())
        except etree.XSLTApplyError:
            for element in elements:
                for path in self.paths:
                    path.nodes(element)  # It says which path is at fault.
            raise
        return bytes(written)

    def _xslt(self, namespaces: set[str], down: Steps | None) -> etree.XSLT:
        batches = self._batches
        functions: Any = {
            ("urn:ftran", "one-for-each-batch"): lambda _: [batch[0] for batch in batches],
            ("urn:ftran", "next-batch"): lambda _: batches.pop(),
        }
        each = self._each if down is None else None
        return etree.XSLT(
            etree.XML(_stylesheet(self.paths, namespaces, each, down or (), self.attribute)),
            extensions=functions,
            regexp=False,
            access_control=etree.XSLTAccessControl.DENY_ALL,
        )

    def _search_spellings(self, elements: list[Element], columns: list[Found]) -> None:
        """In a sample, since a field that a sender never gives would have it search all of the file."""
        sample = elements[:: len(elements) // self._searches + 1]
        self._searches = max(self._searches - len(sample), _LATER_SEARCHES)
        for path, column in zip(self.paths, columns, strict=True):
            if column.values.count() or column.faults.count():
                self._unmatched.pop(path, None)
            elif path in self._unmatched and not self._unmatched[path]:
                starts = (self._each.nodes(one)[:1] if self._each else [one] for one in sample)
                spellings = map(path.other_spelling, chain.from_iterable(starts))
                self._unmatched[path] = next(filter(None, spellings), None)


def _stylesheet(
    paths: Sequence[Path], namespaces: set[str], each: Path | None, down: Steps, attribute: str
) -> str:
    """Names become templates, so that each child is looked at once, and not once for each path.

    With `down`, it starts from elements at those steps, and has only the paths that pass through them.
    """
    is_few = len(namespaces) <= _MAX_NAMESPACES
    prefixes = {f"n{number}": uri for number, uri in enumerate(namespaces - {""})} if is_few else {}
    templates: list[str] = []
    modes = count()
    label = partial(_label, paths=paths)

    def add_others(mode: str) -> None:
        templates.append(f'<template match="node()|@*" {mode}/>')
        if EMPTIED in namespaces:
            held = f'<value-of select="@{attribute}"/>'
            templates.append(f'<template match="emptied:*" priority="1" {mode}>{held}</template>')

    def pattern(step: str) -> str:
        axis, name = "@" * step.startswith("@"), step.lstrip("@")
        if not is_few or not name.isascii():  # Some letters are not allowed in a pattern's name.
            return f"{axis}*[local-name()='{name}']"
        return _in_any(name, list(prefixes), axis)

    def body(rests: list[tuple[int, Steps]], value: str) -> str:
        """For a node that these paths have reached, each with its number and its remaining steps."""
        written = "".join(label(number) + value for number, rest in rests if not rest)
        mode, steps = f'mode="m{next(modes)}"', {rest[0] for _, rest in rests if rest}
        for step in steps:
            further = [(number, rest[1:]) for number, rest in rests if rest[:1] == (step,)]
            inside = body(further, '<value-of select="."/>' if step[0] == "@" else "<apply-templates/>")
            templates.append(f'<template match="{pattern(step)}" {mode}>{inside}</template>')
        if steps:
            add_others(mode)
        selections = {'select="@*"' if step[0] == "@" else "" for step in steps}
        return written + "".join(f"<apply-templates {select} {mode}/>" for select in selections)

    by_steps = ((number, steps) for number, path in enumerate(paths) for steps in path.steps)
    start = body(
        [(number, steps[len(down) :]) for number, steps in by_steps if steps[: len(down)] == down], ""
    )
    for number, path in enumerate(() if down else paths):
        select = f"select={quoteattr(path.expression_among(list(prefixes) if is_few else None))}"
        if not path.finds_nodes:
            start += f"{label(number)}<value-of {select}/>"
        elif not path.steps:
            value = '<value-of select="."/><apply-templates select="*"/>'
            start += f"<for-each {select}>{label(number)}{value}</for-each>"
    start = label(_NEXT_ELEMENT) + start
    if each and len(each.steps) == 1:
        for step in reversed(min(each.steps)):
            mode = f'mode="m{next(modes)}"'
            templates.append(f'<template match="{pattern(step)}" {mode}>{start}</template>')
            add_others(mode)
            start = f"<apply-templates {mode}/>"
    elif each:
        start = f"<for-each select={quoteattr(each.expression)}>{start}</for-each>"
    return _STYLESHEET.format(
        declarations=" ".join(f"xmlns:{prefix}={quoteattr(uri)}" for prefix, uri in prefixes.items()),
        emptied=EMPTIED,
        holds_elements=label(_HOLDS_ELEMENTS),
        body=label(_NEXT_OWNER) * bool(each) + start,
        templates="".join(templates),
    )


def _label(number: int, paths: Sequence[Path]) -> str:
    return f"{_BREAK}{number:0{_digits(len(paths))}}"


def _digits(paths: int) -> int:
    """The width of a label's number, with room for a sign."""
    return len(str(paths)) + 1


def _columns(parts: pl.DataFrame, height: int, paths: Sequence[Path]) -> list[Found]:
    number, width = pl.col("number"), len(paths)
    row = (number == _NEXT_ELEMENT).cum_sum().cast(pl.Int32) - 1
    matches = (
        parts.lazy()
        # Each match's place among all the cells, column after column.
        .with_columns(place=number * height + row, holds=number.shift(-1) == _HOLDS_ELEMENTS)
        .filter(number >= 0)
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


def _alternatives(locator: str) -> list[str]:
    """The sides of each | that is outside brackets."""
    cuts, depth = [-1], 0
    for token in _TOKEN.finditer(locator):
        depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
        if token[0] == "|" and not depth:
            cuts.append(token.start())
    return [locator[start + 1 : end].strip() for start, end in pairwise([*cuts, len(locator)])]


def _up_and_down(path: str) -> tuple[int | str | None, str]:
    if not (up := _UP.match(path)):
        return None, path
    return len(up["dots"]) // 3 if up["dots"] else local(up["name"] or "/"), path[up.end() :]


def _name_test(name: str, attribute: bool) -> str:
    """A name matches in any namespace, unless it has a prefix that the file declares."""
    prefix, _, own = name.rpartition(":")
    tests = [] if own == "*" else [f"local-name()='{own}'"]
    if prefix:
        declared = f"{'../' * attribute}namespace::{prefix}"
        tests.append(f"(not({declared}) or namespace-uri()={declared})")
    return f"*[{' and '.join(tests)}]"


def _in_any(name: str, prefixes: Sequence[str], axis: str = "") -> str:
    """libxslt tries the last of a pattern's sides first."""
    return "|".join([axis + name, *(f"{axis}{prefix}:{name}" for prefix in ["xml", *prefixes])])


def _without_predicates(path: str) -> str:
    path = re.sub(r""""[^"]*"|'[^']*'|\s""", "", path)
    while path != (path := re.sub(r"\[[^\[\]]*\]", "", path)):
        pass
    return path


def _much_like(element: Element, names: list[str]) -> Iterator[str]:
    first, *rest = names
    for child in element.iterchildren("*"):
        if plain(name := name_of(child)) == plain(first):
            yield from (f"{name}/{below}" for below in _much_like(child, rest)) if rest else [name]
    if not rest:
        yield from (f"@{local(name)}" for name in element.attrib if plain(local(name)) == plain(first))
