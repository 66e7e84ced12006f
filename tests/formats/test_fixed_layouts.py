"""Positions in bytes, lines that hold several records, and tags inside a line."""

import pytest

from ftran.errors import Code, FtranError
from tests.formats.samples import read, refusal, request_type

KIND = """
fields = [
  {name = "name", source = "1-6"},
  {name = "amount", source = "7-11", type = "decimal", implied_decimals = 2},
  {name = "code", source = "12-14"},
]
[file]
format = "fixed"
"""
LENGTH, BYTES = "record_length = 14\n", 'positions = "bytes"\n'


def in_bytes(names, codec="utf-8", end="\n", tail=""):
    return b"".join(name.encode(codec).ljust(6) + f"04210777{tail}{end}".encode() for name in names)


@pytest.mark.parametrize(
    ("names", "codec", "keys", "end", "tail"),
    [
        (["Ines", "Léa"], "utf-8", LENGTH, "\n", ""),
        (["Ines", "Léa"], "utf-8", "", "\r\n", " unread"),
        (["Léa"], "utf-8", "", "\n", ""),
        (["Léa", "Éloï"], "utf-8", "", "\n", "  "),
        (["Ines", "山田", "表"], "shift_jis", "", "\n", ""),
        (["Ines", "Léa"], "utf-8", LENGTH, "", ""),
        (["Léa"] * 14, "utf-8", LENGTH, "", ""),
    ],
)
def test_widths_in_bytes_are_refused_until_positions_says_so(names, codec, keys, end, tail):
    content, kind = in_bytes(names, codec, end, tail), f'{KIND}{keys}encoding = "{codec}"\n'
    error = refusal(content, kind, 20)
    assert error.code == Code.UNREADABLE and "`positions`" in error.message + error.hint
    result = read(content, kind + BYTES, 20)
    assert result.rows == [(name, "42.10", "777") for name in names]
    assert result.subset(range(1, 20)) == content


def test_one_short_line_does_not_hide_widths_in_bytes():
    assert "Line 2 " in refusal(in_bytes(["Ines", "Léa", "Bo"]) + b"Al\n", KIND).message


@pytest.mark.parametrize("keys", ["", "record_length = 30\n"])
@pytest.mark.parametrize("codes", [["7", "77", "7", "", "777"], ["7", "77", "7"], ["777 x", "777 yy"]])
def test_lines_that_are_trimmed_to_many_lengths_are_refused_until_positions_says_which(codes, keys):
    names = ["Ines", "Léa", "Bo", "Al", "Éloï"]
    lines = [
        name.encode().ljust(6) + f"04210{code}\n".encode() for name, code in zip(names, codes, strict=False)
    ]
    assert "Line 2 " in (error := refusal(b"".join(lines), KIND + keys)).message and "positions" in error.hint
    assert {row[1] for row in read(b"".join(lines), KIND + keys + BYTES).rows} == {"42.10"}


def test_an_accent_that_moves_no_value_needs_no_positions():
    assert read("Léa\nInes  04210\nBo    04210é\n", KIND).rows[2] == ("Bo", "42.10", "é")


def test_an_accent_in_a_header_alone_shows_widths_in_bytes():
    kind = KIND + '[header]\ntag = "H"\nvalues = {day = "7-11"}'
    assert "Line 1 " in refusal(in_bytes(["Hé", "Ines"]), kind).message


@pytest.mark.parametrize(
    ("lines", "keys"),
    [
        (["Ines  04210777", "Léa   04210777"], ""),
        (["Léa   04210777", "Ines  04210", "Bo    042107"], LENGTH),
        (["Léa   04210777"], ""),
        (["Léa   0421077", "Ines  04210", "Bo    042107"], ""),
        (["Ines  04210777", "Bo    04210é7"], ""),
        (["Léa   0421077"], 'positions = "characters"'),
    ],
)
def test_widths_in_characters_are_read(lines, keys):
    assert [row[1] for row in read("\n".join(lines), KIND + keys).rows] == ["42.10"] * len(lines)


def test_in_bytes_a_byte_order_mark_takes_no_position_and_tags_and_patterns_are_text():
    content = b"\xef\xbb\xbf" + in_bytes(["Éa", "# ü", "Léa"])
    result = read(content, KIND + BYTES + 'ignore_lines = "^# ü"\n[header]\ntag = "É"\nvalues = {by = "1-6"}')
    assert result.rows == [("Léa", "42.10", "777", "Éa")]
    assert result.subset([1]) == content


def test_in_bytes_a_parted_character_fails_its_record_and_another_encoding_the_file():
    content = "Ines é4210777\n".encode() + in_bytes(["Léa"])
    result = read(content, KIND + BYTES)
    assert result.rows == ["A field begins or ends inside a character.", ("Léa", "42.10", "777")]
    assert result.subset([1, 2]) == content
    assert (
        "Line 2 of the file is not valid" in refusal(in_bytes(["Bo", "Léa"], "cp1252"), KIND + BYTES).message
    )
    assert "utf-16" in refusal("Bo    04210777".encode("utf-16"), KIND + BYTES).message


RECORD = "Ines  04210777"


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (RECORD * 2, ""),
        (RECORD.ljust(40) * 3 + "\r\n", ""),
        (RECORD * 3 + "Bo", ""),
        ("H".ljust(14) + RECORD * 2 + "\n", '[header]\ntag = "H"'),
        ("title".ljust(14) + RECORD * 2, "skip_lines = 1"),
        (f"{RECORD}\n{RECORD * 2}\n{RECORD}\n", ""),
        (f"{RECORD}\0\0{RECORD}\0\n{RECORD}\0\0", ""),
    ],
)
def test_records_that_share_a_line_are_refused_without_record_length(content, keys):
    error = refusal(content, KIND + keys)
    assert error.code == Code.UNREADABLE and "record_length" in error.message


@pytest.mark.parametrize(
    "content",
    [
        RECORD.ljust(80),
        RECORD + "unread",
        RECORD + "a remark that no field reads\n",
        f"{RECORD}\n{RECORD}one long remark that no field reads\n{RECORD}",
        f"{RECORD * 2}\n{RECORD * 2}\n",
    ],
)
def test_text_after_the_last_field_is_no_record(content):
    assert read(content, KIND).rows == [("Ines", "42.10", "777")] * len(content.splitlines())


SEGMENTS = """
fields = [{name = "doc", source = "7-9"}, {name = "paid", type = "integer"}]
file = {format = "fixed", tag_positions = ["3-3", "6-6"], record_tag = "3T"}
header = {tag = "0"}
groups = [{name = "batch", header = {tag = "1"}, footer = {tag = "5", totals = {paid = "4-7"}}}]
addenda = [{tag = "3U", values = {paid = "7-9"}}]
footer = {tag = "9", count = "4-7"}
"""


def test_tags_may_stand_in_several_places():
    lines = ["000", "011xxT", "01301Tabc", "01302U120", "01303Tdef", "01304U003", "0150123", "9990002"]
    result = read("\n".join(lines), SEGMENTS)
    assert result.rows == [("abc", "120"), ("def", "3")]
    assert result.subset([2]).decode().split() == [*lines[:2], *lines[4:6], "0150003", "9990001"]
    error = refusal("\n".join(lines).replace("2U", "2Y"), SEGMENTS)
    assert error.message.startswith("Line 4 of the file has at its tag_positions none of the tags 3T")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (SEGMENTS.replace('"3U"', '"3..U"'), "longer than tag_positions"),
        (SEGMENTS.replace('"6-6"', '"6"'), "not a range"),
        (SEGMENTS.replace('"fixed"', '"csv"'), "only for fixed-width"),
        (KIND + BYTES + 'encoding = "utf-16"', "cannot be bytes"),
    ],
    ids=range(4),
)
def test_keys_that_cannot_work_are_mistakes(kind, cause):
    with pytest.raises(FtranError, match=cause):
        request_type(kind)
