"""The tree around the records, of which only what is still needed stays in memory."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from lxml import etree

from ftran.formats.json_xml_frames import Source, too_deep
from ftran.formats.json_xml_values import Fault
from ftran.formats.pieces import MAX_INHERITED_BYTES, MAX_RECORD_BYTES, too_long_to_inherit, unreadable
from ftran.formats.xml_markup import local
from ftran.formats.xml_parsing import malformed, options, too_deep_in
from ftran.formats.xml_paths import Element, Path
from ftran.formats.xml_scanner import MARK, Scanner, Stretch

Values = list[str | Fault | None]

_TOO_LARGE = etree.XPath(f"count(//*) > 200000 or string-length(/) > {2 * MAX_RECORD_BYTES}")
_LARGE_CHILDREN = etree.XPath("*[descendant::*[500]]")


class Skeleton:
    def __init__(self, scanner: Scanner) -> None:
        prolog = scanner.prolog
        self._parser = etree.XMLPullParser(
            ("start", "pi"), tag=(f"{{*}}{prolog.root}", etree.PI), **options(prolog.doctype)
        )
        self.root: Element | None = None
        self._holders: list[Element] = []

    def grow(self, stretch: Stretch) -> list[Element]:
        """Give the node that stands for each of the stretch's marks."""
        at_end = False
        try:
            self._parser.feed("".join(stretch.skeleton).encode())
            if at_end := stretch.last:
                self._parser.close()
        except etree.XMLSyntaxError as error:
            raise malformed(error, error.lineno or 1, at_end=at_end) from None
        nodes: list[Element] = []
        for event, node in self._parser.read_events():
            if isinstance(node, etree._ProcessingInstruction) and node.target == MARK:
                nodes.append(node)
            elif event == "start" and self.root is None:
                self.root = node
        if self.root is not None and (deep := too_deep_in(self.root)) is not None:
            raise too_deep(deep.sourceline or 1)
        if len(nodes) != len(stretch.marks):
            # The parser still waits for the end of something that the marks are inside.
            raise unreadable(
                f"The file is not well-formed XML between lines {stretch.lines[0]} and {stretch.lines[-1]}.",
                "Ask the sender to check the export and drop the file again.",
            )
        self._holders = list(nodes[-1].iterancestors()) if nodes else self._holders
        return nodes

    def unfinished(self) -> Iterator[Element]:
        """The last element of each level, from the root: any of them may go on in the next stretch."""
        element = self.root
        while element is not None:
            yield element
            element = next(element.iterchildren(reversed=True), None)

    def prune(self, keep: frozenset[str] = frozenset()) -> None:
        """Drop the finished elements, but for those with these names."""
        for element in filter(len, self.unfinished()):
            if keep and element is not self.root and element not in self._holders and _name(element) in keep:
                break
            for child in _LARGE_CHILDREN(element):
                if child.getnext() is not None and _name(child) not in keep:
                    _empty(child)
            if not keep:
                del element[:-1]
                continue
            for child in element[:-1]:
                if _name(child) not in keep:
                    element.remove(child)


def _empty(element: Element) -> None:
    """From the inside out. lxml takes quadratic time to detach a tree in a namespace that is still in use."""
    for child in _LARGE_CHILDREN(element):
        _empty(child)
    element.clear()


@dataclass(slots=True)
class _Wait:
    ancestor: Element | None
    runs: int = 1
    values: Values | None = None


def values_from_ancestors(source: Source, paths: list[Path]) -> Iterator[Values]:
    """For each run of records, what these paths find. They all go up to the same ancestor.

    It reads the file itself, ahead of the records, so that a path sees the ancestor's later children too.
    """
    scanner = Scanner(source)
    skeleton = Skeleton(scanner)
    keep = frozenset(name for path in paths for name in path.names)
    waiting: deque[_Wait] = deque()
    unfinished: list[_Wait] = []
    for stretch in scanner:
        for mark, node in zip(stretch.marks, skeleton.grow(stretch), strict=True):
            if mark.tag is None:
                ancestor = _ancestor(node, paths[0].up)
                if waiting and waiting[-1].ancestor is ancestor and waiting[-1].values is None:
                    waiting[-1].runs += 1
                else:
                    waiting.append(_Wait(ancestor))
                    unfinished.append(waiting[-1])
        still_open = set() if stretch.last else set(skeleton.unfinished())
        for wait in unfinished:
            if wait.ancestor not in still_open:
                wait.values, wait.ancestor = [_value(path, wait.ancestor) for path in paths], None
        unfinished = [wait for wait in unfinished if wait.values is None]
        skeleton.prune(keep)
        if not stretch.last and skeleton.root is not None and _TOO_LARGE(skeleton.root):
            raise unreadable(
                f"{paths[0].locator} leads through too large a part of the file to hold in memory.",
                "Go up no further than needed, as in ../Id, or take the value from a [header].",
            )
        while waiting and (values := waiting[0].values) is not None:
            for _ in range(waiting.popleft().runs):
                yield values


def _name(node: Element) -> str:
    return local(node.tag) if isinstance(node.tag, str) else ""


def _ancestor(node: Element, up: int | str | None) -> Element | None:
    for level, ancestor in enumerate(node.iterancestors(), 1):
        if up in (level, _name(ancestor)) or (up == "/" and ancestor.getparent() is None):
            return ancestor
    return None


def _value(path: Path, ancestor: Element | None) -> str | Fault | None:
    if ancestor is None:
        return None
    try:
        value = path.value(ancestor)
    except Fault as fault:
        return fault
    if value and len(value.encode()) > MAX_INHERITED_BYTES:
        raise too_long_to_inherit(
            f"{path.locator}, in the element on line {ancestor.sourceline} of the file,"
        )
    return value
