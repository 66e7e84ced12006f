import pytest

from ftran.errors import Code, FtranError
from tests.formats.samples import read, refusal, request_type

FIELDS = 'fields = [{name = "id"}, {name = "amount", type = "decimal"}]\n'
CSV = FIELDS + "header = {values = {day = 1, sender = 2}}\nfooter = {count = 1, totals = {amount = 2}}\n"
FIXED = """
fields = [{name = "id", source = "1-2"}, {name = "amount", source = "3-6", type = "decimal"}]
file = {format = "fixed", ignore_lines = "^#"}
header = {values = {day = "1-8", sender = "9-12"}}
footer = {count = "1-2", totals = {amount = "3-6"}}
"""
JSON = FIELDS + (
    'file = {format = "json"}\nheader = {values = {day = "day", sender = "by"}}\n'
    'footer = {count = "n", totals = {amount = "sum"}}'
)
FILES = {
    "names": (CSV, "20270104,ACME\nid,amount\n{}\n", "P1,10\n", "P2,5\n", "2,15", "1,5"),
    "no names": (
        CSV + "file = {column_names = false}",
        "20270104,ACME\n{}\n",
        "P1,10\n",
        "P2,5\n",
        "2,15",
        "1,5",
    ),
    "fixed": (FIXED, "#a\n20270104ACME\n{}\n#z\n", "P10010\n", "P20005\n", "020015", "010005"),
    "json": (
        JSON,
        '{{"day":"20270104","by":"ACME"}}\n{}\n',
        '{"id":"P1","amount":10}\n',
        '{"id":"P2","amount":5}\n',
        '{"n":2,"sum":15}',
        '{"n":1,"sum":5}',
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_the_first_and_last_lines_are_read_checked_and_restated(name):
    toml, around, first, second, footer, restated = FILES[name]
    for block_bytes in (16, 4096):
        result = read(around.format(first + second + footer) + "\n", toml, block_bytes)
        assert result.rows == [("P1", "10", "20270104", "ACME"), ("P2", "5", "20270104", "ACME")]
    assert result.subset([2]).decode() == around.format(second + restated)
    assert refusal(around.format(first + second), toml).code == Code.COUNT_MISMATCH


def test_a_record_is_not_taken_for_a_missing_line_that_nothing_checks():
    unchecked = request_type(FIELDS + "file = {column_names = false}\nheader = {sequence = 2}\nfooter = {}")
    assert read("20270104,41\nP1,10.00\nP2,5.00\nEND,2\n", unchecked).rows == [
        ("P1", "10.00"),
        ("P2", "5.00"),
    ]
    assert refusal("P1,10.00\nP2,5.00\nEND,2\n", unchecked).code == Code.NO_HEADER
    assert refusal("20270104,41\nP1,10.00\nP22,-5.00\n", unchecked).code == Code.NO_FOOTER
    assert refusal("20270104,41\n", unchecked).code == Code.NO_FOOTER
    assert refusal("", unchecked).code == Code.NO_HEADER
    assert "has the column names" in refusal("id,amount\nP1,10\n1,10\n", CSV).message


@pytest.mark.parametrize(
    "toml",
    [
        'file = {format = "xml", record_tag = "R"}\nheader = {count = "n"}',
        'groups = [{name = "batch", header = {values = {a = 1}}}]',
    ],
)
def test_only_a_file_of_lines_has_a_first_and_a_last_one(toml):
    with pytest.raises(FtranError, match="has no tag"):
        request_type(toml)
