import pytest

from ftran.errors import FtranError
from tests.formats.samples import read

CSV = """
fields = [{name = "id"}, {name = "amount", type = "decimal"}]
file = {decimal_mark = ",", ignore_lines = "^#"}
header = {tag = "H", sequence = 2, count = 3}
footer = {tag = "T", totals = {amount = 2}}
"""
FIXED = """
fields = [{name = "amount", source = "2-6", type = "decimal", implied_decimals = 2}]
file = {format = "fixed"}
footer = {tag = "T", count = "2-4", totals = {amount = "5-9"}}
"""


def test_a_subset_keeps_the_dialect_and_its_records_and_restates_the_figures():
    lines = [
        "H;0042;0004; x",
        "id;note;amount",
        "a;;1,00",
        '"#b"; n ;2,25',
        "# remark",
        'c;"1;""2""\n3";-0,5',
        'd;"x"y;1;extra',
        'T;"3,75"',
    ]
    result = read("\r\n".join(lines).encode("utf-16"), CSV)
    subset = result.subset([2, 3, 4])
    expected = ["H;0042;0003; x", lines[1], '"#b";" n ";"2,25"', *lines[4:7], 'T;"2,75"', ""]
    assert subset == "\r\n".join(expected).encode("utf-16")
    assert read(subset, CSV).rows == result.rows[1:]


def test_a_total_with_the_delimiter_in_it_is_quoted():
    assert read('H,1,2\nid,amount\na,"0,5"\nb,"0,5"\nT,1\n', CSV).subset([1]).endswith(b'T,"0,5"\n')


def test_an_empty_subset_is_a_valid_file():
    assert read("H,1,1\nid,amount\na,1\nT,1\n", CSV).subset([]) == b"H,1,0\nid,amount\nT,0\n"


def test_skipped_lines_are_written_again_so_that_no_record_takes_their_place():
    kind = 'fields = [{name = "id"}]\nfile = {skip_lines = 2, column_names = false}'
    assert read("sep=;\n\ntitle\n1\n2\n", kind).subset([2]) == b"sep=;\n\ntitle\n2\n"


@pytest.mark.parametrize(
    ("footer", "positive", "negative"),
    [
        ("T00200377 end", "T00100500 end", "T001-0123 end"),
        ("T  2  377", "T  1  500", "T  1 -123"),
        ("T2  377", "T1  500  ", "T1  -123 "),
        ("T0020037G", "T0010050{", "T0010012L"),
        ("T0020377+", "T0010500+", "T0010123-"),
        ("T002+0377", "T001+0500", "T001-0123"),
    ],
)
def test_fixed_width_figures_keep_their_padding_and_kind_of_sign(footer, positive, negative):
    result = read(f"R00500\nR-0123\n{footer}\n", FIXED)
    assert result.subset([1]).decode() == f"R00500\n{positive}\n"
    assert result.subset([2]).decode() == f"R-0123\n{negative}\n"
    assert read(result.subset([2]), FIXED).rows == [("-1.23",)]


def test_a_total_that_outgrows_its_positions_is_never_cut():
    result = read("R99999\nR00001\nR-0001\nT00399999\n", FIXED)
    with pytest.raises(FtranError, match="does not fit positions 5-9"):
        result.subset([1, 2])
