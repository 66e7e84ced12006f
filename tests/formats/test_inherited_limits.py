import pytest

from ftran.errors import Code
from ftran.formats.pieces import MAX_INHERITED_BYTES
from ftran.records.columns import RECORD_NO
from tests.formats.samples import read, refusal

CSV = 'fields = [{name = "n", source = 2}]\nfile = {column_names = false, record_tag = "R"}\n'
JSON = 'fields = [{name = "n"}]\nfile = {format = "json", records_path = "r"}\n'
XML = 'fields = [{name = "n"}, {name = "v", source = "../v"}]\nfile = {format = "xml", record_tag = "R"}\n'


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        (CSV + 'header = {tag = "H", values = {v = 2}}', "H,VALUE\nR,1\n"),
        (CSV + 'groups = [{name = "g", header = {tag = "H", values = {v = 2}}}]', "H,VALUE\nR,1\n"),
        (JSON + 'header = {tag = "h", values = {v = "v"}}', '{"r": [{"n": 1}], "h": {"v": "VALUE"}}'),
        (XML, "<D><R><n>1</n></R><v>VALUE</v></D>"),
    ],
)
def test_a_value_that_records_share_has_a_limit(kind, content):
    longest = "é" * (MAX_INHERITED_BYTES // 2)
    assert read(content.replace("VALUE", longest), kind).rows == [("1", longest)]
    error = refusal(content.replace("VALUE", longest + "x"), kind)
    assert error.code == Code.UNREADABLE
    assert "line 1 of the file" in error.message
    assert "limit of 1,024 bytes" in error.message


def test_records_with_a_long_shared_value_come_in_smaller_blocks():
    kind = CSV + 'groups = [{name = "g", header = {tag = "H", values = {v = 2}}}]'
    result = read("".join(f"H,{letter * 1000}\n" + "R,1\n" * 20_000 for letter in "ab"), kind)
    assert max(block.records.estimated_size("mb") for block in result.blocks) < 24
    assert result.records[RECORD_NO].to_list() == list(range(1, 40_001))
    assert result.subset([20_000, 40_000]).decode() == f"H,{'a' * 1000}\nR,1\nH,{'b' * 1000}\nR,1\n"


def test_the_namespaces_around_a_record_have_a_limit():
    content = '<D xmlns:p="urn:LONG"><R><p:n>1</p:n></R></D>'
    assert read(content.replace("LONG", "x" * 9_000), XML).rows == [("1", None)]
    assert "limit of 10,000 characters" in refusal(content.replace("LONG", "x" * 10_000), XML).message


def test_dropping_large_parts_of_the_tree_spares_what_a_path_needs():
    large = f"<other><inner>{'<b/>' * 600}</inner></other>"
    groups = (f"<G><v>{n}</v>{large}<R><n>{n}</n></R>{large}</G>" for n in "123")
    rows = read(f'<D xmlns="urn:d">{"".join(groups)}</D>', XML, 6000).rows
    assert rows == [("1", "1"), ("2", "2"), ("3", "3")]
