"""Whichever way a record is read, by its shape or one by one, it gives what a plain parser gives."""

import json
import sys
from unittest.mock import patch
from xml.sax.saxutils import escape, quoteattr

from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from ftran.errors import FtranError
from ftran.formats.json import scanner
from ftran.records.columns import FAULT, LINE, TEXT, cell
from tests.formats.samples import read, request_type

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)

JSON = 'fields = [{ name = "a" }, { name = "b", source = "in.b" }]\n[file]\nformat = "json"\n'
XML = request_type(
    'fields = [{ name = "a" }, { name = "b", source = "in/@b" }, { name = "up", source = "../late" }]\n'
    '[file]\nformat = "xml"\nrecord_tag = "r"'
)
AWKWARD = [
    '"',
    "\\",
    "},{",
    "}\n{",
    "</r>",
    "<r>",
    "&",
    "]]>",
    "'",
    "é",
    "\U0001f600",
    "\t",
    " ",
    "null",
    "1",
]
texts = st.lists(st.sampled_from(AWKWARD), max_size=3).map("".join)
scalars = st.one_of(texts, st.none(), st.booleans(), st.integers())
objects = st.fixed_dictionaries(
    {"a": scalars},
    optional={"in": st.none() | st.fixed_dictionaries({"b": scalars}), "x": st.just([{"a": 1}, {"a": 2}])},
)
block_sizes = st.sampled_from([97, 1000, 2**20])


def cells(content, kind, block_bytes=2**20, *, in_runs=True):
    """Lines, faults and cells, with the ways that take a frame at a time used at once or never."""
    least = 1 if in_runs else sys.maxsize
    with patch.object(scanner, "RUN_AFTER", least):
        result = read(content, kind, block_bytes)
    names = [LINE, TEXT, FAULT, *map(cell, range(len(result.kind.fields)))]
    rows = [row for block in result.blocks for row in block.records.select(names).rows()]
    return [tuple(value or None for value in row) for row in rows], result


def outcome(content, kind, *, in_runs):
    try:
        return cells(content, kind, in_runs=in_runs)[0]
    except FtranError as error:
        return error.code


def damaged(text, place, replacement):
    at = int(place * (len(text) - 1))
    return text[:at] + replacement + text[at + 1 :]


def as_json(records, shape, **options):
    if shape == "lines":
        return "\n".join(json.dumps(record, **options | {"indent": None}) for record in records), JSON
    if shape == "array":
        return json.dumps(records, **options), JSON
    wrappers = [{"id": 1, "rows": records[:2]}, {"rows": records[2:], "id": 2}]
    return json.dumps(wrappers, **options), JSON + 'records_path = "rows"'


def as_cell(value):
    return (value if isinstance(value, str) or value is None else json.dumps(value)) or None


@quick
@given(
    st.lists(objects, min_size=1, max_size=8),
    st.sampled_from(["lines", "array", "nested"]),
    st.sampled_from([None, 1]),
    st.booleans(),
    block_sizes,
    st.sets(st.integers(1, 16)),
)
def test_json_records_and_any_subset_of_them_read_as_written(
    records, shape, indent, ascii_only, size, chosen
):
    content, kind = as_json(records * 2, shape, indent=indent, ensure_ascii=ascii_only)
    rows, result = cells(content, kind, size)
    expected = [(None, as_cell(one["a"]), as_cell((one.get("in") or {}).get("b"))) for one in records * 2]
    assert [row[2:] for row in rows] == expected
    assert rows == cells(content, kind, in_runs=False)[0]
    again = cells(result.subset(chosen), kind)[0]
    assert [row[1:] for row in again] == [row[1:] for number, row in enumerate(rows, 1) if number in chosen]


@settings(quick, max_examples=50)
@given(
    objects,
    st.sampled_from(["lines", "array"]),
    st.integers(0, 1000),
    st.sampled_from(["", '"', "\\", "}", "{", "]", ",", "0", "e5", "\\ud800", "\t", '"a":1,"']),
)
def test_damaged_json_reads_the_same_in_runs_as_one_by_one(record, shape, place, replacement):
    content, kind = as_json([record] * 5, shape)
    content = damaged(content, place / 1000, replacement)
    assert outcome(content, kind, in_runs=True) == outcome(content, kind, in_runs=False)


pairs = st.tuples(texts, st.none() | texts)


def as_xml(batches, gap):
    def record(a, b):
        return f"<r>{gap}<a>{escape(a)}</a>{'' if b is None else f'<in b={quoteattr(b)}/>'}</r>{gap}"

    parts = (
        f"<g>{''.join(record(*one) for one in batch)}<late>{n}</late></g>" for n, batch in enumerate(batches)
    )
    return f'<d xmlns="urn:d">{gap.join(parts)}</d>'


@quick
@given(
    st.lists(st.lists(pairs, max_size=5), max_size=4),
    st.sampled_from(["", "\n ", "<!-- <r> -->"]),
    st.sampled_from(["utf-8", "ascii"]),
    block_sizes,
    st.sets(st.integers(1, 12)),
)
def test_xml_records_and_any_subset_of_them_read_as_written(batches, gap, encoding, size, chosen):
    content = as_xml(batches, gap).encode(encoding, "xmlcharrefreplace")
    rows, result = cells(content, XML, size)
    expected = [(None, a or None, b or None, str(n)) for n, batch in enumerate(batches) for a, b in batch]
    assert [row[2:] for row in rows] == expected
    assert [row[0] for row in rows] == [one.sourceline for one in etree.fromstring(content).iter("{*}r")]
    again = cells(result.subset(chosen), XML)[0]
    assert [row[1:] for row in again] == [row[1:] for number, row in enumerate(rows, 1) if number in chosen]


@settings(quick, max_examples=75)
@given(
    pairs,
    st.integers(0, 1000),
    st.sampled_from(["", "<", ">", "&", '"', "/", "]]>", "&#1;", "&#65;", "\x00", "\ufffe", "<!--", "<r/>"]),
)
def test_damaged_xml_is_refused_whenever_a_parser_of_whole_files_refuses_it(pair, place, replacement):
    content = damaged(as_xml([[pair] * 3] * 2, "\n"), place / 1000, replacement)
    found = outcome(content, XML, in_runs=True)
    try:
        assert len(found) == len(
            etree.fromstring(content.encode()).xpath("//*[name()='r'][not(ancestor::*[name()='r'])]")
        )
    except etree.XMLSyntaxError:
        assert found == "UNREADABLE"
