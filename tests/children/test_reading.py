"""What a file's children are, and the files and request types that are refused."""

import io
import json
import random

import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.engine.type_check import checked
from ftran.errors import FtranError
from ftran.formats import attached
from ftran.formats.reading import Reading
from ftran.formats.xml import children, document, reader
from ftran.records.validation import NO_REQUIREMENTS, Validator
from tests.children.payments import FORMATS, Payment, request_type, written

SERVICE = 'services = [{ kind = "insert", table = "t" }]'


def built(toml):
    return checked(RequestType.build(TypeSource("T", toml, {})), {})


def read(toml, text):
    """For each record its values, with its children's as tuples, or else its causes' messages."""
    kind, found = built(toml), {}
    reading = Reading(io.BytesIO(text.encode()), kind, {})
    for records, _ in reading:
        result = Validator(kind, reading.layout, {}, NO_REQUIREMENTS).check(records, None, None)
        for number, *values in result.valid.rows():
            found[number] = [[tuple(c.values()) for c in v] if isinstance(v, list) else v for v in values]
        for number, message in result.failed.select("#record_no", "message").rows():
            found[number] = f"{found.get(number, '')} {message}".strip()
    return [found[number] for number in sorted(found)]


def refusal(toml, text=""):
    with pytest.raises(FtranError) as raised:
        read(toml, text)
    return f"{raised.value.message} {raised.value.hint} {raised.value.values}"


def nested(format, source, fields, own='{ name = "id" }'):
    tag = ', record_tag = "R"' * (format == "xml")
    children = f'children = [{{ name = "lines", source = "{source}", fields = [{fields}] }}]' * bool(source)
    return f'file = {{ format = "{format}"{tag} }}\nfields = [{own}]\n{SERVICE}\n{children}'


def test_a_line_of_the_wrong_width_or_cut_in_a_number_fails_its_record():
    assert read(
        request_type("csv", rules=""), "P,1,5\nA,a,1\n\nA,b,4,,\nP,2,5\nA,c,1\nA,c,1,000\nP,3,5\nA,d\nA,e,1\n"
    ) == [
        ["1", "5", [("a", "1", 2), ("b", "4", 4)], []],
        "A line of allocations has 4 cells, not 3 (child 2, on line 7).",
        "A line of allocations has 2 cells, not 3 (child 1, on line 9).",
    ]
    assert read(request_type("fixed"), "P1    0000000012\nAa         00000001\n") == [
        "The line stops partway through the number allocations.part (child 1, on line 2)."
    ]


def test_a_childs_line_without_a_record_refuses_the_file():
    assert "The line of allocations (A) on line 1 of the file follows no record" in refusal(
        request_type("csv"), "A,a,1\nP,1,1\n"
    )


def test_stray_quotes_hide_no_child():
    assert "encloses lines" in refusal(request_type("csv", rules=""), 'P,1,1,x,y\nA,"a,1\nA,b",1\n')


def test_many_lines_of_each_width_are_read_as_a_few_are():
    text = "".join(f'P,{n},3\nA,"a,{n}",1\nN,x\nA,b,2{",9" * (n == 1400)}\n' for n in range(1500))
    found = read(request_type("csv"), text)
    assert found.pop(1400) == "A line of allocations has 4 cells, not 3 (child 2, on line 5604)."
    assert found == [
        [str(n), "3", [(f"a,{n}", "1", 4 * n + 2), ("b", "2", 4 * n + 4)], [("x", 4 * n + 3)]]
        for n in range(1500)
        if n != 1400
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_a_record_past_the_limit_refuses_the_file(monkeypatch, format):
    monkeypatch.setattr(attached, "MAX_CHILDREN", 3)
    payments = [
        Payment("P1", "3", [("A", "1")] * 3),
        Payment("P2", "4", [("A", "1")] * 4),
        Payment("P3", "1"),
    ]
    assert len(read(request_type(format), written(format, payments[::2]))) == 2
    assert "more than the limit of 3 allocations" in refusal(request_type(format), written(format, payments))


def test_a_json_path_crosses_arrays_and_takes_one_object_as_one_child():
    kind = nested("json", "boxes.lines", '{ name = "sku" }, { name = "tags", join = "|" }')
    records = [
        {
            "id": 1,
            "boxes": [{"lines": [{"sku": "a", "tags": ["x", " ", 1.50]}]}, {}, {"lines": {"sku": "b"}}],
        },
        {"id": 2, "boxes": None},
        {"id": 3, "boxes": {"lines": [{"sku": "c"}, {"sku": ["d", "e"]}]}},
        {"id": 4, "boxes": "none"},
        {"id": 5, "boxes": {"lines": [{"tags": [{}]}]}},
    ]
    assert read(
        kind,
        "\n".join([*map(json.dumps, records), '{"id": 6, "boxes": [{"lines": [{"sku": 1, "sku": 2}]}]}']),
    ) == [
        ["1", [("a", "x|1.5", 1), ("b", None, 1)]],
        ["2", []],
        "lines.sku is an array, where one value is expected (child 2, on line 3).",
        "lines cannot be reached: its path leads into a single value, where an object is expected "
        "(child 1, on line 4).",
        "lines.tags is an object, where one value is expected (child 1, on line 5).",
        "The record has a key twice.",
    ]


def test_an_xpath_picks_children_at_any_depth_and_each_has_its_line():
    fields = '{ name = "n", source = "@n" }, { name = "T", join = "\\n" }, { name = "U" }'
    text = """<All xmlns="urn:a" xmlns:p="urn:p"><R><id>1</id><L n="0"/>
<D><p:L n="1"><T>a</T><T/><T> b </T></p:L>
<L
 n="2"/></D>
<D><L n="3"/></D></R>
<R><id>2</id><D><L><U/><U/></L></D></R></All>"""
    twice = "lines.U matches 2 times, where one value is expected (child 1, on line 6)."
    children = [("1", "a\nb", None, 2), ("2", None, None, 3), ("3", None, None, 5)]
    assert read(nested("xml", "D/L", fields), text) == [["1", children], twice]
    assert read(nested("xml", "D/L[@n > 1]", fields), text) == [["1", children[1:]], ["2", []]]


def test_repeated_values_are_joined():
    xml = nested("xml", "", "", '{ name = "A", source = "B/A", join = ", " }')
    assert read(xml, "<All><R><B><A>x</A></B><B><A>y</A><A>z</A></B></R><R/></All>") == [["x, y, z"], [None]]
    of_json = nested("json", "", "", '{ name = "a", source = "b.a", join = "" }')
    assert read(of_json, '[{"b": [{"a": "x "}, {"a": ["y", "z"]}]}, {}]') == [["x yz"], [None]]
    lines = f"""file = {{ column_names = false }}\nfields = [{{ name = "id" }}]\n{SERVICE}
addenda = [{{ tag = "7", values = {{ info = 2 }}, join = "/" }}]"""
    assert read(lines, "a\n7, x\n7,\n7,y\nb\nc\n7,z\n") == [["a", "x/y"], ["b", None], ["c", "z"]]


@pytest.mark.parametrize(
    ("format", "source", "field", "words"),
    [
        ("xml", "L", "sku", "The file has D/L."),
        ("xml", "D/L", "Sku", "Sku matches nothing in the file"),
        ("json", "rows", "sku", "The file has 'items'."),
        ("json", "item", "sku", "The file has 'items'."),
        ("json", "items", "product", "They have: 'sku'."),
    ],
)
def test_children_that_a_wrong_path_would_drop_refuse_the_file(format, source, field, words):
    xml, of_json = (
        "<All><R><id>1</id><D><L><sku>a</sku></L></D></R></All>",
        '{"id": 1, "items": [{"sku": "a"}]}',
    )
    assert words in refusal(
        nested(format, source, f'{{ name = "{field}" }}'), xml if format == "xml" else of_json
    )


@pytest.mark.parametrize(
    ("format", "old", "new", "words"),
    [
        ("csv", 'tag = "A"', 'source = "A"', "need a tag"),
        ("xml", 'source = "Note"', 'tag = "Note"', "need a source"),
        ("xml", 'source = "Note"', 'source = "Note/@a"', "does not lead to elements"),
        ("xml", '"Inv"', '"../Inv"', "leads out of a child"),
        ("csv", 'tag = "N"', 'tag = "A"', "two kinds of line"),
        ("csv", 'each = "notes"', 'each = "note"', "Did you mean notes?"),
        ("csv", 'name = "words"', 'name = "child_no"', "child_no cannot be"),
        ("csv", '"notes"', '"amount"', "amount names children"),
        ("csv", '"notes"', '"records"', "cannot be the name of children"),
        ("csv", 'part = "amount"', 'amount = "part"', "no field of allocations"),
        ("csv", 'part = "amount"', 'invoice = "amount"', "is no number"),
        ("csv", 'table = "payment"', 'table = "payment", columns = { a = "part" }', 'each = "allocations"'),
        ("csv", 'name = "words"', 'name = "words", join = ""', "cannot be repeated"),
        ("json", 'name = "part"', 'name = "part", join = ""', "is not text"),
        ("json", 'name = "part"', 'name = "part", expr = "words"', "names words, which is no field"),
        ("fixed", ', source = "2-40"', "", "words of notes has no source"),
    ],
)
def test_a_mistake_is_named(format, old, new, words):
    assert words in refusal(request_type(format).replace(old, new))


def test_a_huge_xml_record_is_read_as_a_small_one_is(monkeypatch):
    payments = [Payment(f"P{n}", "9", [("é", "1")] * 9, ["ü"] * n) for n in range(3)]
    text = written("xml", payments).replace("<Note>", "<!-- </Pay> --><Note>", 1).encode()

    def records(block_bytes):
        frames = reader.XmlReader(io.BytesIO(text), built(request_type("xml")), block_bytes)
        return [row for frame in frames for row in frame.rows() if row[1] is None]

    whole = records(2**20)
    monkeypatch.setattr(document, "_LARGE_BYTES", 7)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 100)
    assert len(whole) == 3 and records(202) == whole


def _random_element(chance, depth):
    name = chance.choice(["A", "A", "B", "n:B", "C"] if depth > 1 else ["L", "L", "L", "n:L", "A"])
    name = chance.choice(["L", "R", "D"]) if chance.random() < 0.03 else name
    inside = chance.choice(["1", " é ", "&lt;\"'\n\t", "<![CDATA[&]]>", "x<!-- -->y", "x<?p?>y", ""])
    if chance.random() < (0.9 if depth == 1 else 0.4 / depth):
        inside = "".join(_random_element(chance, depth + 1) for _ in range(chance.randrange(3)))
    own = chance.choice(["", "", f' k="{chance.randrange(99)}"', ' xmlns="urn:own"'])
    return f"<{name}{own}>{inside}</{name}>" + chance.choice(["", "\n"])


@pytest.mark.parametrize(
    ("own", "is_emptied"),
    [
        (["D/L/A | D/A", "D/L/@k", "D/L/B/C", "string(E)", "(E | F)[1]"], True),
        (["D/L[3]/A", "string(D)"], False),
        (["count(.//A)"], False),
        (["D/L"], False),
    ],
)
def test_children_that_are_emptied_while_a_huge_record_is_parsed_give_the_same(own, is_emptied, monkeypatch):
    def fields(paths):
        joins = ('join = "+", ' * ("(" not in path and "C" not in path) for path in paths)
        return ", ".join(
            f'{{ name = "f{n}", {next(joins)}source = "{path}" }}' for n, path in enumerate(paths)
        )

    chance, emptied = random.Random(1), []
    kind = built(nested("xml", "D/L", fields(["A", "@k", "B/C", "A[2]/text()", "string(.)"]), fields(own)))
    groups = (f"<D>{''.join(_random_element(chance, 1) for _ in range(9))}</D>" for _ in range(40))
    body = "".join(f"<R><E>e</E>{one}{other}</R>\n" for one, other in zip(groups, groups, strict=True))

    def records():
        frames = reader.XmlReader(io.BytesIO(f'<All xmlns:n="urn:n">{body}</All>'.encode()), kind)
        return [row for frame in frames for row in frame.rows()]

    def empty(self, record, *others, real=children.ChildElements.empty):
        real(self, record, *others)
        emptied.extend(record.iter(f"{{{children.EMPTIED}}}L"))

    whole = records()
    monkeypatch.setattr(document, "_LARGE_BYTES", 150)
    monkeypatch.setattr(children.ChildElements, "empty", empty)
    assert len(whole) > 20 and records() == whole
    assert bool(emptied) == is_emptied


def test_another_spelling_is_found_in_a_child_that_is_emptied(monkeypatch):
    monkeypatch.setattr(document, "_LARGE_BYTES", 7)
    toml = nested("xml", "L", '{ name = "A" }', '{ name = "b", source = "L/B" }')
    lines = "<L><A>1</A></L>" * 3
    assert "The file has L/b." in refusal(toml, f"<All><R>{lines}<L><b>1</b></L>{lines}</R></All>")
