"""Groups as the view and the summary show them, and the figures of statements."""

import io
import json

import polars as pl
import pytest

from ftran.errors import Code
from ftran.formats.groups import GroupRows
from ftran.formats.pieces import TAG, located
from ftran.formats.reading import Reading
from ftran.records.columns import LINE, RECORD_NO
from tests.formats.samples import read, refusal, request_type

NESTED = """
fields = [{name = "amount", source = 2, type = "integer"}]
file = {column_names = false, record_tag = "R"}
groups = [
  {name = "bank", header = {tag = "B", values = {bank = 2}}},
  {name = "deposit", header = {tag = "D", notes = {teller = 2}}, footer = {tag = "E", count = 2}},
]
"""


def test_every_group_is_in_the_view_and_the_summary_until_a_purge(site):
    site.request_type(
        'validator = "checks:named"\nfile_key = ["batch"]\nheader = {values = {batch = 1}}\n'
        'services = [{kind = "insert", table = "t"}]' + NESTED
    )
    (site.home / "checks.py").write_text(
        "def named(h, f, t):\n    assert (h['text'], f) == ('X7, ok', None)\n"
    )
    site.sql("CREATE TABLE t (amount int)")
    content = 'X7, ok\nB,b1\nD,"An\\n"\nE,0\nD,Bo\nR,1\nR,2\nE,2\nB,b2\n'
    path = site.drop("a.csv", content)
    words = "Groups: bank 2 (1 without records), deposit 2 (1 without records)"
    assert words in site.ftran("plan", "--request-type", "T", path).stdout
    assert site.run().file["groups"] == {
        "bank": {"total": 2, "empty": 1},
        "deposit": {"total": 2, "empty": 1},
    }
    columns = "name, group_no, parent_no, line, records, first_record, last_record, header, footer"
    assert site.sql(f"SELECT {columns} FROM ftran.file_group ORDER BY line") == [
        ("bank", 1, None, 2, 2, 1, 2, {"bank": "b1"}, None),
        ("deposit", 1, 1, 3, 0, None, None, {"teller": "An\\n"}, {"count": "0"}),
        ("deposit", 2, 1, 5, 2, 1, 2, {"teller": "Bo"}, {"count": "2"}),
        ("bank", 2, None, 9, 0, None, None, {"bank": "b2"}, None),
    ]
    site.drop("b.csv", content.replace("R,1", "R,5"))
    assert "the same batch as a.csv" in site.run().output
    site.ftran("purge", "--older-than", 0)
    assert site.sql("SELECT count(*) FROM ftran.file_group") == [(0,)]


def test_a_group_may_span_any_number_of_blocks():
    pieces = pl.DataFrame({TAG: ["B", "D", None, None, "E", "D", "E", "B", "D", None, "E"]}).with_columns(
        pl.int_range(pl.len()).alias(LINE),
        pl.col(TAG).is_null().cum_sum().cast(pl.Int64).alias(RECORD_NO),
        pl.int_range(pl.len()).cast(pl.String).alias(located(2)),
    )
    results = []
    for size in (1, 3, 11):
        kept = []
        rows = GroupRows(request_type(NESTED), kept.append)
        for part in pieces.iter_slices(size):
            rows.add(part)
        rows.finish(3)
        results.append(pl.concat(kept).sort("line").rows())
    assert results[0] == results[1] == results[2] and len(results[0]) == 5


@pytest.mark.parametrize(
    ("file", "tag", "source", "content"),
    [
        ('format = "fixed", record_tag = "R"', "S", "2-2", "Sa\nSb\nRx\nSc\n"),
        (
            'format = "json", records_path = "S.R"',
            "S",
            "id",
            '{"S": [{"id": "a", "R": []}, {"id": "b", "R": [{"id": "x"}]}, {"id": "c"}]}',
        ),
        (
            'format = "xml", record_tag = "R"',
            "S",
            "@id",
            '<D><S id="a"><Bal>1</Bal></S><S id="b"><R id="x"/></S><S id="c"/></D>',
        ),
    ],
    ids=["fixed", "json", "xml"],
)
def test_empty_groups_are_seen_in_every_format(file, tag, source, content):
    kind = request_type(
        f'file = {{{file}}}\nfields = [{{name = "id", source = "{source}"}}]\n'
        f'groups = [{{name = "s", header = {{tag = "{tag}", values = {{s = "{source}"}}}}}}]'
    )
    kept = []
    list(Reading(io.BytesIO(content.encode()), kind, {}, kept.append))
    groups = pl.concat(kept).select("header", "records").rows()
    assert [(json.loads(header)["s"], records) for header, records in groups] == [
        ("a", 0),
        ("b", 1),
        ("c", 0),
    ]


BALANCED = """
fields = [{name = "amount", source = 2, type = "decimal"}]
file = {column_names = false, record_tag = "R", ignore_lines = "^PAD"}
[footer]
tag = "T"
totals.balance = {field = "amount", opening = 2, opening_sign = 3, source = 4, sign = 5, signs = ["C", "D"]}
totals.sum = {field = "amount", source = 6, optional = true}
counts.debits = {source = 7, when = "amount < 0"}
counts.blocks = {source = 8, of = ["R", "T"], per = 2}
"""


def test_a_balance_runs_from_its_opening_and_is_restated_with_its_sign():
    content = "R,10.50\nR,-7\nT,2,D,1.50,C,,1,2\nPAD\nPAD\n"
    result = read(content, BALANCED)
    assert result.subset([2]) == b"R,-7\nT,2,D,9,D,,1,1\nPAD\nPAD\n"
    assert read(content.replace(",,1,2", ",3.5,1,3"), BALANCED).reading.total == 2
    for old, new, code, words in [
        ("1.50,C", "1.50,D", Code.TOTAL_MISMATCH, "The opening value and the records"),
        ("1.50,C", "1.50,X", Code.TOTAL_MISMATCH, "neither C nor D"),
        ("T,2,D", "T,x,D", Code.TOTAL_MISMATCH, "opening value cannot be read"),
        (",,1,2", ",3,1,2", Code.TOTAL_MISMATCH, "total sum"),
        (",,1,2", ",,2,2", Code.COUNT_MISMATCH, "count of debits"),
        (",,1,2", ",,1,4", Code.COUNT_MISMATCH, "count of blocks"),
    ]:
        error = refusal(content.replace(old, new), BALANCED)
        assert (error.code, words in error.message) == (code, True), error.message
