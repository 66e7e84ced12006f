import itertools
import json
from pathlib import Path

import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import Code
from ftran.formats.pieces import MAX_RECORD_BYTES
from ftran.records.columns import TEXT
from tests.formats.samples import read, refusal

NESTED = """
fields = [{ name = "amount", type = "integer" }]
[file]
format = "json"
records_path = "batches.entries"
"""
CONTROLS = """
[header]
tag = "head"
values = { day = "day" }
[footer]
tag = "count"
count = "."
[[groups]]
name = "batch"
header = { tag = "about", values = { batch = "id" } }
footer = { tag = "control", totals = { amount = "sum" } }
"""


def batch(name, *amounts):
    entries = [{"amount": amount} for amount in amounts]
    return {"about": {"id": name}, "entries": entries, "control": {"sum": sum(amounts)}}


def in_order(members, order):
    return dict(list(members.items())[index] for index in order)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("block_bytes", [40, 4096])
def test_headers_and_footers_are_found_whatever_the_order_of_keys(order, block_bytes):
    batches = [in_order(one, order) for one in (batch("a", 1, 2), batch("b"), batch("c", 4))]
    document = in_order({"head": {"day": "Mon"}, "batches": batches, "count": 3}, order) | {"more": [{}]}
    result = read(json.dumps(document, indent=1), NESTED + CONTROLS, block_bytes)
    assert result.rows == [("1", "a", "Mon"), ("2", "a", "Mon"), ("4", "c", "Mon")]
    written = result.subset([2])
    assert read(written, result.kind).rows == result.rows[1:2]
    kept = json.loads(written)
    assert (kept["count"], kept["more"], kept["batches"][0]) == (1, [{}], batch("a", 2))


def test_a_batch_without_its_header_does_not_take_that_of_the_batch_before():
    second = {"entries": [{"amount": 2}]}
    kind = NESTED + '[[groups]]\nname = "batch"\nheader = { tag = "about", values = { batch = "id" } }'
    assert refusal(json.dumps({"batches": [batch("a", 1), second]}), kind).code == Code.NO_HEADER


def test_the_object_around_the_records_can_itself_be_their_header():
    kind = (
        NESTED + '[[groups]]\nname = "b"\nheader = { tag = "batches", count = "n", values = { id = "id" } }'
    )
    batches = [
        {"n": 2, "entries": [{"amount": 1}, {"amount": 2}], "id": "a"},
        {"id": "b", "n": 1, "entries": [{"amount": 3}]},
    ]
    result = read(json.dumps({"batches": batches}), kind)
    assert result.rows == [("1", "a"), ("2", "a"), ("3", "b")]
    assert read(result.subset([2]), kind).rows == [("2", "a")]


@pytest.mark.parametrize(
    ("content", "amounts"),
    [
        ('{"Batches": {"Entries": [{"amount": 1}]}}', "1"),
        ('{"batches": [{"entries": {"amount": 1}}, {"entries": null}, {}]}', "1"),
        ('[{"batches": [[{"entries": [{"amount": 1}]}]]}, {"batches": {"entries": [{"amount": 2}]}}]', "12"),
        ('{"batches": {"entries": [{"amount": 1}]}}\n{"batches": {"entries": [{"amount": 2}]}}', "12"),
        ('{"batches": []}', ""),
    ],
)
def test_the_path_crosses_arrays_and_any_subset_reads_back(content, amounts):
    result = read(content, NESTED)
    assert result.rows == [(amount,) for amount in amounts]
    assert read(result.subset([2]), NESTED).rows == result.rows[1:]


@pytest.mark.parametrize(
    "content",
    [
        '{"other": []}',
        '[{"amount": 1}]',
        '{"batches": [{"items": [{"amount": 1}]}]}',
        '{"batches": [{"entries": [{"amount": 1}]}, {"entrie": [{"amount": 1}]}]}',
        '{"batches": {"entries": "none"}}',
        '{"batches": {"entries": [], "entries": []}}',
        '{"batches": {"entries": [{"amount": 1}]}',
        '{"batches": {entries: []}}',
    ],
)
def test_a_file_that_does_not_follow_the_path_is_unreadable(content):
    assert refusal(content, NESTED).code == Code.UNREADABLE


def test_a_value_beside_the_records_may_be_larger_than_a_record():
    other = json.dumps(["x" * (MAX_RECORD_BYTES // 16)] * 17)
    result = read(f'{{"other": {other}, "batches": {{"entries": [{{"amount": 1}}]}}}}', NESTED)
    assert result.rows == [("1",)]
    assert json.loads(result.subset([]))["other"] == json.loads(other)


@pytest.mark.parametrize("block_bytes", [1, 7, 40])
def test_a_value_beside_the_records_is_checked_and_kept_wherever_it_is_cut(block_bytes):
    other = json.dumps([{"a,]": [True, -1.5e30, [], {}], 'b"': {"c": None, "d": "\\,{"}}] * 3, indent=1)
    content = '{"other": ' + other + ',\n"batches": {"entries": [{"amount": 1}]}}'
    result = read(content, NESTED, block_bytes)
    assert result.line_numbers == [content.count("\n") + 1]
    assert json.loads(result.subset([1])) == json.loads(content)
    for good, bad in [("[]", "[,]"), ("{}", "{]"), ("null", "nul"), ('"d":', '"d"'), ("true,", "true,,")]:
        before, _, after = content.rpartition(good)
        line = before.count("\n") + 1
        assert f"not valid JSON at line {line}:" in refusal(before + bad + after, NESTED, block_bytes).message


@pytest.mark.parametrize("block_bytes", [64, 2**16])
def test_a_value_beside_the_records_comes_in_short_parts_however_deep_it_is(block_bytes):
    def content(depth):
        # Every block ends inside a word.
        return '{"ab":' + "[0," * depth + "false,  " * 20_000 + "0" + "]" * depth + ', "batches": null}'

    lines = [block.lines[TEXT] for block in read(content(96), NESTED, block_bytes * 8).blocks]
    assert max(text.str.len_chars().max() or 0 for text in lines) < block_bytes * 9
    assert sum(map(len, lines)) < 400
    assert "nested more" in refusal(content(101), NESTED, block_bytes).message


def test_the_shipped_earthquake_type_reads_a_feed_and_checks_its_count():
    path = Path(__file__).parents[2] / "config/request_types/USGS_EARTHQUAKES.toml"
    kind = RequestType.build(TypeSource.read(path)).for_feed([])
    feed = """{"type":"FeatureCollection","metadata":{"generated":1767225600000,"count":1},"features":[
      {"type":"Feature","properties":{"mag":1.10,"place":"At sea","time":1767220000000,"updated":null,
       "status":"automatic","tsunami":0,"magType":"ml","type":"earthquake"},
       "geometry":{"type":"Point","coordinates":[-116.7761667,33.6633333,11.008]},"id":"xx0001"}],
      "bbox":[-116.7761667,33.6633333,11.008,-116.7761667,33.6633333,11.008]}"""
    event = ("xx0001", "earthquake", "1.10", "ml", "At sea", "1767220000000", None, "automatic", "false")
    assert read(feed, kind).rows == [(*event, "-116.7761667", "33.6633333", "11.008", "1767225600000")]
    assert refusal(feed.replace('"count":1', '"count":2'), kind).code == Code.COUNT_MISMATCH
