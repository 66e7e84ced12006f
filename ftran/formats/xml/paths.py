"""XPaths that need no namespace prefix, and that leave their record only at their start."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from lxml import etree

from ftran.config.toml import Mistake
from ftran.config.type_spec import Locator
from ftran.errors import Code, FtranError
from ftran.formats.documents import plain
from ftran.formats.xml.document import Element, local, name_of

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
                    yield f"({in_any(token, prefixes)})"
                else:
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


def in_any(name: str, prefixes: Sequence[str], axis: str = "") -> str:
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
