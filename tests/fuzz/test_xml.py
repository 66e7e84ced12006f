"""What the standard library reads as XML is read the same, unless docs/reference/formats.md refuses it."""

import re
from xml.etree import ElementTree
from xml.parsers import expat

from ftran.errors import Code, FtranError
from ftran.records.columns import FAULT, LINE, TEXT, cell
from tests.formats.samples import read, request_type
from tests.fuzz.mutation import fuzzed, mutated
from tests.fuzz.test_readers import XML

KIND = request_type(
    'fields = [{ name = "a" }, { name = "b", source = "@b" }, { name = "c", source = "../c" }]\n'
    '[file]\nformat = "xml"\nrecord_tag = "r"'
)
ITEMS = (
    '<r b="1 &lt;2"><a>x &amp; y</a></r>\n<r\nb=""><a>é<!--c-->&#49;</a></r>'
    '<g xmlns:p="urn:p">text<p:r><p:a/></p:r><c>in</c></g>\n'
)
STARTS = ["", '<?xml version="1.0"?>', '<!DOCTYPE d [<!ENTITY e "E">]>']
# Most damage leaves nothing to compare, so these come more often than the rest.
WELL_FORMED = [
    "<R/>",
    "é",
    "<xr>r></xr>",
    "<A/>",
    "<r/>",
    "<a>x</a>",
    "<a><i/></a>",
    "<c/>",
    "<?p <r>?>",
    "<![CDATA[<r>]]>",
    "\n",
]
# The standard library follows an edition of XML in which no name has these.
AS_LETTERS = str.maketrans("😀\ufeff", "êë")


def name(tag):
    return tag.rpartition("}")[2]


def walk(element, parent=None):
    """Each element that is not inside a record, with its parent."""
    yield element, parent
    for child in element if name(element.tag) != "r" else ():
        yield from walk(child, element)


def children(element, wanted):
    return [child for child in ([] if element is None else element) if name(child.tag) == wanted]


def fields(record, parent):
    """None where a path matches twice, or matches an element that holds elements."""
    a, c = children(record, "a"), children(parent, "c")
    b = [value for key, value in record.items() if name(key) == "b"]
    if max(map(len, (a, b, c))) > 1 or any(len(element) for element in a + c):
        return None
    return ["".join(one.text or "" for one in a), "".join(b), "".join(one.text or "" for one in c)]


def start_lines(content):
    parser, lines = expat.ParserCreate(), []
    parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
    parser.Parse(content, True)
    return lines


def is_misspelled(elements, path):
    """It matches nothing in the whole file, but would in another letter case, or with or without an @."""
    names = {name(child.tag) for element in elements for child in element}
    names |= {f"@{name(key)}" for element in elements for key in element.attrib}
    return path not in names and any(re.sub(r"[\W_]", "", one).lower() == path[-1] for one in names)


def broken_rules(root, records):
    """For each documented rule that refuses this well-formed file, words of its refusal."""
    outside = {name(element.tag) for element, _ in walk(root)}
    around = {name(one.tag) for one in root.iter() if any(record in one.iter() for record, _ in records)}
    own, parents = [one for one, _ in records], [one for _, one in records if one is not None]
    rules = {
        "in another spelling": "R" in outside - around - {name(root.tag)},
        "has the fields' elements": not records and "a" in outside,
        "would in the file's own spelling": is_misspelled(own, "a")
        or is_misspelled(own, "@b")
        or is_misspelled(parents, "c"),
    }
    return [words for words, is_broken in rules.items() if is_broken]


@fuzzed(60)
def test_xml_reads_as_element_tree_reads_it(rng):
    start, items = rng.choice(STARTS), ITEMS * rng.randint(1, 2)
    for _ in range(rng.randint(0, 3)):
        at = rng.choice([0, *(tag.end() for tag in re.finditer(">", items))])
        items = items[:at] + rng.choice(WELL_FORMED) + items[at:]
    content = rng.choice(["<d>", '<d xmlns="urn:d">']) + f"{items}<c>out</c></d>\n"
    content = start + (mutated(rng, content, XML) if rng.random() < 0.7 else content)
    try:
        found = read(content, KIND, rng.choice([rng.randint(14, 200), 2**20]))
    except FtranError as error:
        found = error
        assert error.code == Code.UNREADABLE, content
    plain = content.removeprefix("\ufeff").removesuffix("\x1a").translate(AS_LETTERS)
    try:
        root = ElementTree.fromstring(plain)
    except ElementTree.ParseError:
        assert isinstance(found, FtranError), content
        return
    records = [(element, parent) for element, parent in walk(root) if name(element.tag) == "r"]
    if isinstance(found, FtranError) and "not a valid URI" in found.values:
        # The rule against a namespace that is no URI, which the standard library does not have.
        assert re.search(r"""xmlns[^=]*=\s*(?!"(?:urn:\w*|u)")["']""", content), content
        return
    if rules := broken_rules(root, records):
        assert isinstance(found, FtranError), content
        assert any(words in found.message for words in rules), content
        return
    assert not isinstance(found, FtranError), content
    lines = dict(zip(root.iter(), start_lines(plain), strict=True))
    rows = found.records.select(LINE, TEXT, FAULT, *map(cell, range(3))).rows() if found.rows else []
    assert [
        (line, None if fault else [(value or "").translate(AS_LETTERS) for value in values])
        for line, _, fault, *values in rows
    ] == [(lines[record], fields(record, parent)) for record, parent in records], content
    written = re.split("\r\n|[\r\n]", content)
    assert all(text in "\n".join(written[line - 1 :]) for line, text, *_ in rows), content
