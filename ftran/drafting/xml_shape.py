"""The shape of an XML file: which element is a record, and the paths to its values."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain
from typing import BinaryIO

from lxml import etree

from ftran.drafting.shape import (
    FOOTER_WORDS,
    HEADER_WORDS,
    SampleColumn,
    Shape,
    Tagged,
    check_width,
    no_records,
    none_readable,
)
from ftran.formats.documents import Document, too_deep
from ftran.formats.pieces import MAX_NESTING
from ftran.formats.xml.document import (
    Element,
    local,
    malformed,
    name_of,
    parser_options,
    prolog_of,
    text_of_file,
)

Names = tuple[str, ...]

_BLOCK_BYTES = 2**20
_SCHEMA_INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"
_CELL_WORDS = "(?i)field|column|col|cell"
_NAMED_CELL = re.compile(r"\w+\[@\w+='(.*)'\]")
_PART_WORDS = "(?i)(?:line|item|detail|dtl|alloc|allocation|position|split|remit|remittance|invoice)s?$"
_BATCH_WORDS = "(?i)batch|group|deposit|statement|stmt|file|page|run$"
_SUMMARY_WORDS = "(?i)bal|(?:balance|total)s?|summary"


@dataclass
class _Node:
    """All the elements, or attributes, at one path."""

    count: int = 0
    parents: int = 0
    """How many elements hold at least one."""
    has_children: bool = False
    text: str = ""
    """The first that is not empty."""
    below: Counter[str] = field(default_factory=Counter)
    """The children, so far, of the one that is open."""

    @property
    def repeats(self) -> bool:
        return self.count > self.parents


Tree = dict[Names, _Node]


def describe_xml(stream: BinaryIO, shape: Shape) -> None:
    tree = _tree(Document(stream, shape.request_type(), _BLOCK_BYTES))
    root = next(iter(tree))
    shape.header = _take_control(tree, HEADER_WORDS)
    shape.footer = _take_control(tree, FOOTER_WORDS)
    record = _among_rivals(_record(tree, root), tree, shape)
    shape.file |= {"root_tag": root[0], "record_tag": record[-1]}
    left_out: dict[Names, None] = {}
    for path in sorted(_leaves(tree), key=lambda path: -_shared(path, record)):
        shared = _shared(path, record)
        steps = [path[:count] for count in range(shared + 1, len(path) + 1)]
        repeated = [step for step in steps if tree[step].repeats]
        # Inside a child, only a value that is repeated by itself can be joined without mixing things up.
        if repeated and shared == len(record) and repeated[1:] in ([], [path]):
            inner = path[len(repeated[0]) :]
            name = " ".join(_NAMED_CELL.sub(r"\1", step) for step in inner) or "value"
            column = SampleColumn(name, "/".join(inner) or ".", join="\n" if repeated[1:] else None)
            shape.children.setdefault("/".join(repeated[0][shared:]), []).append(column)
        elif repeated:
            left_out[repeated[shared == len(record)]] = None
        elif shared == len(record) or (path[shared:] and record[-1] not in path[shared:]):
            source = "../" * (len(record) - shared) + ("/".join(path[shared:]) or ".")
            label = path[shared:] if shared == len(record) else path[shared - 1 :]
            words = (_NAMED_CELL.sub(r"\1", step) for step in label or record[-1:])
            shape.columns.append(SampleColumn(" ".join(words), source))
    shape.notes += [
        f"Not read: {'/'.join(path[1:])} repeats. A field can take one, as in {path[-1]}[1]. "
        f"If it is the record, set record_tag to {path[-1]}."
        for path in left_out
    ]
    shape.notes += [
        f"Not read: {'/'.join(path)} has text of its own as well as elements."
        for path, node in tree.items()
        if node.text and node.has_children
    ]
    if not shape.columns:
        shape.notes += [f"{record[-1]}/{at} repeats, and they have no single value." for at in shape.children]
        raise none_readable(shape.notes[-1]) if left_out or shape.children else no_records()
    if any(_NAMED_CELL.fullmatch(path[-1]) for path in tree):
        shape.notes.append(
            "Some values are found by their name attribute. A name that the sample lacks is not read."
        )


def _tree(source: Document) -> Tree:
    options = parser_options(prolog_of(source).doctype)
    parser = etree.XMLPullParser(("start", "end"), **options, remove_pis=True)
    blocks = text_of_file(source)
    first = next(blocks)
    tree: Tree = defaultdict(_Node)
    path: Names = ()
    try:
        for block in chain([re.sub(r"\A\s*<\?xml\s[^>]*>", "", first)], blocks):
            parser.feed(block.encode())
            for event, element in parser.read_events():
                if event == "start":
                    path = _enter(tree, path, _step(element, path))
                    if len(path) > MAX_NESTING:
                        raise too_deep(element.sourceline or 1)
                    continue
                for name, text in element.attrib.items():
                    if not name.startswith(_SCHEMA_INSTANCE) and f"[@{name}=" not in path[-1]:
                        _keep_text(tree[_enter(tree, path, f"@{local(name)}")], text)
                _keep_text(tree[path], element.text)
                tree[path].below.clear()
                path = path[:-1]
                element.clear()
                if (parent := element.getparent()) is not None and element.getprevious() is not None:
                    del parent[0]
            check_width(len(tree) // 2)
        parser.close()
    except etree.XMLSyntaxError as error:
        raise malformed(error) from None
    return dict(tree)


def _step(element: Element, parent: Names) -> str:
    """A database's export tells a row's cells apart by an attribute: <field name="id">."""
    name = name_of(element)
    if len(parent) > 1 and re.fullmatch(_CELL_WORDS, name):
        for key in "name", "Name", "NAME":
            if re.fullmatch("[^'\n]{1,100}", text := element.get(key, "")):
                return f"{name}[@{key}='{text}']"
    return name


def _enter(tree: Tree, parent: Names, name: str) -> Names:
    node = tree[(*parent, name)]
    node.count += 1
    if parent:
        tree[parent].below[name] += 1
        tree[parent].has_children |= not name.startswith("@")
    node.parents += not parent or tree[parent].below[name] == 1
    return (*parent, name)


def _keep_text(node: _Node, text: str | None) -> None:
    node.text = node.text or (text or "").strip()[:100]


def _leaves(tree: Tree, under: Names = ()) -> list[Names]:
    """The paths that hold a value. An element that only ever has attributes holds none."""
    holders = {path[:-1] for path in tree}
    return [
        path
        for path, node in tree.items()
        if path[: len(under)] == under and not node.has_children and (node.text or path not in holders)
    ]


def _shared(path: Names, other: Names) -> int:
    return sum(path[:count] == other[:count] for count in range(1, min(len(path), len(other)) + 1))


def _take_control(tree: Tree, words: str) -> Tagged | None:
    """Remove a header or footer from the tree."""
    found = [path for path in tree if len(path) > 1 and re.fullmatch(words, path[-1], re.IGNORECASE)]
    if len(found) != 1 or tree[path := found[0]].count > 1:
        return None
    once = [leaf for leaf in _leaves(tree, path) if tree[leaf].count == 1]
    tagged = Tagged(path[-1], {"/".join(leaf[len(path) :]) or ".": tree[leaf].text for leaf in once})
    for inside in [other for other in tree if other[: len(path)] == path]:
        del tree[inside]
    return tagged


def _record(tree: Tree, root: Names) -> Names:
    """The innermost element that repeats and holds most of the values, and whose parents all have one."""
    leaves = _leaves(tree)
    values = {
        path: sum(tree[leaf].count for leaf in leaves if leaf[: len(path)] == path)
        for path, node in tree.items()
        if node.repeats and not _NAMED_CELL.fullmatch(path[-1])
    }
    if not values:
        record = root
        while len(inside := [p for p in tree if p[:-1] == record and p[-1][0] != "@"]) == 1:
            if _NAMED_CELL.fullmatch(inside[0][-1]) or not any(path[:-1] == inside[0] for path in tree):
                break
            record = inside[0]
        return record
    outer = max(values, key=values.__getitem__)
    inner = [
        path
        for path in values
        if path[: len(outer)] == outer
        and path not in leaves
        and not _is_part(path, outer, leaves)
        and values[path] * 2 > values[outer]
        and all(tree[path[: n + 1]].parents == tree[path[:n]].count for n in range(len(outer), len(path)))
    ]
    return max([outer, *inner], key=len)


def _is_part(path: Names, outer: Names, leaves: list[Names]) -> bool:
    """Whether it is named as an order's lines are, inside what has its own values and is no batch."""
    holder = next(
        (name for name in reversed(path[len(outer) - 1 : -1]) if not re.search(_PART_WORDS, name)), ""
    )
    has_values = any(leaf[: len(outer)] == outer and leaf[: len(path)] != path for leaf in leaves)
    return bool(re.search(_PART_WORDS, path[-1]) and holder and has_values) and not re.search(
        _BATCH_WORDS, holder
    )


def _among_rivals(likeliest: Names, tree: Tree, shape: Shape) -> Names:
    """The record, with a note if it is in doubt. A statement may well have two balances and one entry."""
    leaves = _leaves(tree)
    sizes = {
        path: sum(leaf[: len(path)] == path for leaf in leaves)
        for path, node in tree.items()
        if path[:-1] == likeliest[:-1] and (node.has_children or path == likeliest) and "[" not in path[-1]
    }
    rivals = [path for path in sizes if path != likeliest and sizes[path] >= sizes[likeliest]]
    record = likeliest
    if is_summary := re.fullmatch(_SUMMARY_WORDS, likeliest[-1]):
        later = list(sizes)[list(sizes).index(likeliest) :]
        record = max((path for path in rivals if path in later), key=sizes.__getitem__, default=likeliest)
        rivals = [path for path in sizes if path != record]
    if rivals or is_summary or not tree[record].repeats:
        others = f" Beside it: {', '.join(path[-1] for path in rivals)}." * bool(rivals)
        shape.notes.append(
            f"The sample does not show which element is the record. {record[-1]} is taken for it.{others} "
            "If that is wrong, draft again from a sample with more records."
        )
    return record
