import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.errors import Code, FtranError
from ftran.records.columns import FAULT_FIELD, TEXT
from tests.formats.samples import read, refusal, request_type

KIND = """
fields = [
  {name = "id", source = "1-2"},
  {name = "amount", source = "5-8", type = "decimal", implied_decimals = 2},
  {name = "name", source = "9-12"},
]
[file]
format = "fixed"
"""
LENGTH = KIND + "record_length = 12\n"
LINES = ["é1  0123Zoë ", "02  0005    "]
ROWS = [("é1", "1.23", "Zoë"), ("02", "0.05", None)]


@pytest.mark.parametrize("size", [5, 2**20])
@pytest.mark.parametrize("kind", [KIND, LENGTH])
@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES),
        "\r\n".join(LINES) + "\r\n\r\n\x1a",
        "\r".join(line.rstrip() for line in LINES),
        f"\ufeff{LINES[0]}    \n   \n{LINES[1]}\r\n",
    ],
)
def test_line_ends_and_trailing_spaces_make_no_difference(content, kind, size):
    assert read(content, kind, size).rows == ROWS


@pytest.mark.parametrize("size", [5, 2**20])
@pytest.mark.parametrize("end", ["", "\n", "\r\n", "\x1a"])
def test_record_length_reads_a_file_without_line_ends(end, size):
    result = read("".join(LINES) + end, LENGTH, size)
    assert (result.rows, result.line_numbers) == (ROWS, [1, 2])


def test_one_trimmed_line_is_no_part_record():
    assert read("02  0005\n", LENGTH).rows == ROWS[1:]


@pytest.mark.parametrize(("kind", "gap"), [(KIND, "\x85"), (KIND, "\n"), (LENGTH, "\x85"), (LENGTH, "")])
def test_ebcdic_is_read_and_written_with_its_own_line_ends(kind, gap):
    content = (gap.join(LINES) + gap).encode("cp037")
    result = read(content, kind + 'encoding = "cp037"')
    assert result.rows == ROWS
    assert result.subset([1, 2]) == content


def test_outside_ebcdic_only_cr_and_lf_end_a_line():
    assert read(b"01\x85\x0c0123\n", KIND + 'encoding = "latin-1"').rows == [("01", "1.23", None)]


@pytest.mark.parametrize("amount", ["-123", "123-", "012L"])
def test_signs_are_read_wherever_they_stand(amount):
    assert read(f"01  {amount}\n", KIND).rows == [("01", "-1.23", None)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    unread=st.lists(st.sampled_from(["\0\0", "\0\n", "\r\0", "\x1a\x01", "\n\x02"]), min_size=1, max_size=5),
    gap=st.sampled_from(["", "\n", "\r\n"]),
    size=st.integers(5, 60),
)
def test_binary_data_that_no_field_reads_makes_no_difference(unread, gap, size):
    content = "".join(f"01{junk}0123Anna{gap}" for junk in unread)
    assert read(content, LENGTH, size).rows == [("01", "1.23", "Anna")] * len(unread)


def test_a_line_that_stops_partway_through_a_number_fails():
    result = read("01  012\n02\n03   \n", KIND)
    assert result.rows[:2] == ["The line stops partway through the number amount.", ("02", None, None)]
    assert result.records[FAULT_FIELD].to_list() == ["amount", None, "amount"]
    assert result.records[TEXT].to_list() == ["01  012", None, "03   "]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINES[0] + "02  00", "6 characters left over"),
        (LINES[0] + "  ", "2 characters left over"),
        (LINES[0] + "02  0005Ann\n", "line end inside a field"),
        (f"{LINES[0]}\n{LINES[1]}X\n", "Line 2 of the file is longer"),
        (LINES[0] * 20_000 + "\n" + LINES[1][:-1], "line end inside a field"),
        (f"{LINES[0]}\n".replace(" ", "\0") * 20_000 + "02\n" * 9, "Line 20001 of the file is not 12"),
    ],
    ids=range(6),
)
def test_records_that_do_not_fit_record_length_are_refused(content, cause):
    error = refusal(content, LENGTH)
    assert error.code == Code.UNREADABLE
    assert cause in error.message


def test_the_longest_tag_wins_and_ignored_lines_may_follow_the_footer():
    kind = KIND + 'record_tag = "01"\nignore_lines = "^0+$"\n[header]\ntag = "0"\n[footer]\ntag = "019"'
    assert read("0 head\n01  0123\n019\n0000\n", kind).rows == [("01", "1.23", None)]
    assert "none of the tags" in refusal("0 head\n11  0123\n019\n", kind).message


@pytest.mark.parametrize(
    "source", ["", ", source = 3", ', source = "0-2"', ', source = "5-2"', ', source = "9-13"']
)
def test_a_field_needs_positions_inside_the_record(source):
    with pytest.raises(FtranError) as raised:
        request_type(f'fields = [{{name = "a"{source}}}]\nfile = {{format = "fixed", record_length = 12}}')
    assert raised.value.code == Code.INVALID_CONFIG
