"""XPaths that need no namespace prefix, and the one value that each finds."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from lxml import etree

from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.errors import Code, FtranError
from ftran.formats.json_xml_values import Fault, plain
from ftran.formats.pieces import unreadable
from ftran.formats.xml_markup import local

Element = etree._Element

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
_CHILD_STEPS = re.compile(rf"{_NAME}(?:/{_NAME})*")
_STRING = etree.XPath("string()", smart_strings=False)
_SLIP_SEARCHES = 200
_HINT = "Write a path from the record's tag, such as Amt/@Ccy, or up and then down, such as ../Dbtr/Nm."


class Path:
    """A locator. One that leaves the record goes `up` to an ancestor, and is evaluated from there."""

    def __init__(self, locator: Locator) -> None:
        if isinstance(locator, int):
            raise Mistake(f"{locator} is no XPath.", _HINT)
        self.locator = locator
        ups, downs = zip(*map(_up_and_down, _alternatives(locator)), strict=True)
        if len(set(ups)) > 1:
            raise Mistake(f"the sides of | in {locator} start from different elements.", "Use two fields.")
        self.up: int | str | None = ups[0]
        """So many levels, or to the nearest ancestor of this name, or "/"."""
        self.is_structural = all(map(_BY_NAMES_ALONE.fullmatch, downs))
        """Which node it finds depends on no value."""
        self.names: list[str] = []
        expression = "|".join("/" * (self.up == "/") + " ".join(self._tokens(down)) for down in downs)
        if self.up and not all(_DOWN.fullmatch(_without_predicates(down)) for down in downs):
            raise Mistake(f"{locator} leaves the record, so it must name each step down.", _HINT)
        try:
            self._xpath = etree.XPath(expression, smart_strings=False, regexp=False)
            trial = self._xpath(etree.Element("trial"))
        except (etree.XPathError, ValueError):
            raise Mistake(f"{locator} is not a valid XPath.", _HINT) from None
        if isinstance(trial, float) and not re.fullmatch(r"count\([^()]*\)", downs[0]):
            raise Mistake(f"{locator} computes with floats, which can change a number.", "Use `expr`.")
        self._found = False
        self._slip: str | None = None
        by_one_name = self.is_structural and self.names and len(downs) == 1 and self.up != "/"
        self._searches = _SLIP_SEARCHES if by_one_name else 0
        is_by_children = by_one_name and _CHILD_STEPS.fullmatch(downs[0])
        self._child_tags = [f"{{*}}{name}" for name in self.names] if is_by_children else []

    def nodes(self, element: Element, *, as_nodes: bool = False) -> Any:
        try:
            return element.xpath(self._xpath.path) if as_nodes else self._xpath(element)
        except etree.XPathError:
            raise FtranError(Code.INVALID_CONFIG, f"{self.locator} is not a valid XPath.", _HINT) from None

    def value(self, element: Element) -> str | None:
        found: Any = self._by_children(element) if self._child_tags else self.nodes(element)
        if type(found) is not list:
            return found if isinstance(found, str) else str(found).lower().removesuffix(".0")
        if not found:
            if self._searches and not self._found and not self._slip:
                self._searches -= 1
                self._slip = next(_much_like(element, self.names), None)
                self._slip = None if self._slip == self._written_plainly() else self._slip
            return None
        self._found = True
        if len(found) > 1:
            raise Fault(f"matches {len(found)} times, where one value is expected")
        node: str | Element = found[0]
        if isinstance(node, str):
            return node
        if not len(node):
            return node.text
        if node.find("*") is not None:
            raise Fault("is an element that holds other elements, where one value is expected")
        return str(_STRING(node))

    def refuse_slip(self) -> None:
        """At the file's end: a path that never matched, but would with another spelling, is no mere null."""
        if self._slip and not self._found:
            raise unreadable(
                f"{self.locator} matches nothing in the file, but would in the file's own spelling.",
                "In XML, letter case matters and an attribute needs its @. Correct the path.",
                f"The file has {self._slip[:200]}.",
            )

    def _by_children(self, element: Element) -> list[Element]:
        """What the XPath would find, without its comparing each child's name as a string."""
        found = [element]
        for tag in self._child_tags:
            parents, found = found, []
            for parent in parents:
                found += parent.iterchildren(tag)
        return found

    def _written_plainly(self) -> str:
        return "/".join([*self.names[:-1], "@" * ("@" in self.locator) + self.names[-1]])

    def _tokens(self, path: str) -> Iterator[str]:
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
                self.names.append(local(token))
                yield _name_test(token, attribute)
            else:
                yield token
            attribute = token == "@" or (token == "::" and before == "attribute")
            before = "operator" if not operand and (is_name or token == "*") else token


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


def _without_predicates(path: str) -> str:
    path = re.sub(r""""[^"]*"|'[^']*'|\s""", "", path)
    while path != (path := re.sub(r"\[[^\[\]]*\]", "", path)):
        pass
    return path


def _much_like(element: Element, names: list[str]) -> Iterator[str]:
    first, *rest = names
    for child in element.iterchildren("*"):
        if plain(name := local(str(child.tag))) == plain(first):
            yield from (f"{name}/{below}" for below in _much_like(child, rest)) if rest else [name]
    if not rest:
        yield from (f"@{local(name)}" for name in element.attrib if plain(local(name)) == plain(first))
