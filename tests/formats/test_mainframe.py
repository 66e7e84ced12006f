"""Packed and binary numbers, and record descriptor words."""

import gzip

import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import Code, FtranError
from ftran.features.ingest.body import for_posts
from tests.formats.samples import read, refusal, request_type


def one_field(usage, size, keys='type = "decimal"', encoding="cp037"):
    return f"""
        fields = [{{name = "n", source = "1-{size}", usage = "{usage}", {keys}}}]
        file = {{format = "fixed", encoding = "{encoding}", record_length = {size}}}
    """


def packed(number, size):
    return bytes.fromhex(f"{abs(number)}{'D' if number < 0 else 'C'}".zfill(2 * size))


def rdw(data):
    return (len(data) + 4).to_bytes(2) + b"\0\0" + data


def values(content, kind):
    return [row[0] for row in read(content, kind).rows]


@pytest.mark.parametrize("encoding", ["cp037", "cp273", "cp1026"])
def test_a_zoned_number_has_the_same_bytes_in_every_code_page(encoding):
    kind = one_field("display", 3, 'type = "decimal", implied_decimals = 2', encoding)
    assert values(bytes.fromhex("f1f2c0 f1f2d0 f1f2d3"), kind) == ["1.20", "-1.20", "-1.23"]


def test_packed_signs_and_digits_are_ibms():
    kind = one_field("packed", 2, 'type = "decimal", implied_decimals = 2')
    content = bytes.fromhex("123A 123B 123C 123D 123E 123F 000D 1234 1A3C 4000 0040")
    assert values(content, kind) == ["1.23", "-1.23", "1.23", "-1.23", "1.23", "1.23", "0.00", *[None] * 4]
    assert values(packed(1 - 10**31, 16), one_field("packed", 16)) == ["-" + "9" * 31]


@pytest.mark.parametrize("size", [2, 4, 8])
def test_binary_numbers_reach_both_ends_of_their_range(size):
    half = 2 ** (8 * size - 1)
    numbers = [-2, 0, 1, -1, half - 1, -half]
    content = b"".join(number.to_bytes(size, signed=True) for number in numbers)
    assert values(content, one_field("binary", size)) == [str(number) for number in numbers]
    assert values(content, one_field("unsigned_binary", size)) == [str(n % (2 * half)) for n in numbers]


@pytest.mark.parametrize("encoding", ["cp037", "cp500", "cp1252", "utf-8"])
@pytest.mark.parametrize("gap", ["", "\n", "\r\n"])
def test_any_byte_in_a_number_is_data(encoding, gap):
    # The first two are byte-order marks, and the last is a Ctrl-Z.
    numbers = [0xFFFE, 0xFEFF, *range(0, 2**16, 257), 0x0D0A, 0x1A1A]
    records = [number.to_bytes(2) + gap.encode(encoding) for number in numbers]
    result = read(b"".join(records), one_field("unsigned_binary", 2, encoding=encoding), 301)
    assert result.rows == [(str(number),) for number in numbers]
    assert result.subset(range(1, 300)) == b"".join(records)


def test_a_second_record_may_begin_with_a_line_end():
    assert values(b"\0\0\1\n\0\0", one_field("binary", 3, encoding="ascii")) == ["1", "655360"]


@pytest.mark.parametrize("encoding", ["cp037", "latin-1"])
def test_a_packed_field_that_was_never_set_is_empty(encoding):
    kind = f"""
        fields = [{{name = "id", source = "1-1"}},
                  {{name = "n", source = "2-3", usage = "packed", type = "date"}}]
        file = {{format = "fixed", encoding = "{encoding}", record_length = 3}}"""
    result = read("a  b\0\0c \0".encode(encoding), kind)
    assert result.rows[:2] == [("a", None), ("b", None)]
    assert [text and text[:2] for text in result.records["#1"]] == [None, None, "X'"]
    alone = read("  \0\0".encode(encoding), one_field("packed", 2, encoding=encoding)).rows
    assert "all spaces" in alone[0] and "all low-values" in alone[1]


def test_a_packed_date_keeps_its_leading_zero():
    assert values(packed(20260102, 5), one_field("packed", 5, 'type = "date"')) == ["2026-01-02"]
    kind = one_field("packed", 4, 'type = "date", format = "%d%m%y"')
    assert values(packed(20126, 4), kind) == ["2026-01-02"]


LEDGER = """
fields = [
  {name = "name", source = "2-5"},
  {name = "amount", source = "6-8", type = "decimal", usage = "packed", implied_decimals = 2, max = 100},
  {name = "branch", type = "integer", usage = "binary"},
]
services = [{kind = "insert", table = "entry"}]
header = {tag = "H", sequence = "2-3", values = {branch = "4-5"}, usage = {sequence = "packed"}}
footer = {tag = "T", count = "2-3", totals = {amount = "4-8"}, usage = {count = "binary"}}
[file]
format = "fixed"
encoding = "cp1140"
record_tag = "D"
"""
RDW, LENGTH = 'record_prefix = "rdw"\n', "record_length = 8\n"
FRAMINGS = pytest.mark.parametrize(
    ("keys", "frame"), [(RDW, rdw), (LENGTH, lambda data: data.ljust(8, b"\x40"))], ids=["rdw", "length"]
)
ENTRIES = [("Zoë", 2515), ("5 €", -250), ("Al", 25150)]


def ledger(entries, frame, count=None, sequence=b"\x04\x2f"):
    lines = [
        b"\xc8" + sequence + b"\x00\x25",
        *(f"D{name:4}".encode("cp1140") + packed(cents, 3) for name, cents in entries),
        b"\xe3" + (count or len(entries)).to_bytes(2) + packed(sum(cents for _, cents in entries), 5),
    ]
    return b"".join(map(frame, lines))


@FRAMINGS
def test_headers_and_footers_are_checked_and_restated_in_their_usage(keys, frame):
    result = read(ledger(ENTRIES, frame), LEDGER + keys, 7)
    assert result.rows == [("Zoë", "25.15", "37"), ("5 €", "-2.50", "37"), ("Al", "251.50", "37")]
    assert result.reading.sequence == "42"
    assert result.subset([2]) == ledger(ENTRIES[1:2], frame)
    assert refusal(ledger(ENTRIES, frame, count=4), LEDGER + keys).code == Code.COUNT_MISMATCH
    assert "sequence" in refusal(ledger(ENTRIES, frame, sequence=b"\x04\x22"), LEDGER + keys).message
    for amount in (packed(251, 3), b"\x00\x2a\x0d"):
        wrong = ledger(ENTRIES, frame).replace(packed(-250, 3), amount)
        assert refusal(wrong, LEDGER + keys).code == Code.TOTAL_MISMATCH


def test_a_total_that_outgrows_its_bytes_is_not_written():
    kind = one_field("packed", 3) + '\nfooter = {tag = "T", totals = {n = "2-3"}}'
    result = read(packed(5000, 3) + packed(-4999, 3) + b"\xe3" + packed(1, 2), kind)
    with pytest.raises(FtranError, match="does not fit"):
        result.subset([1])


VARIABLE = """
fields = [{name = "id", source = "1-1"}, {name = "n", source = "2-3", type = "integer", usage = "binary"}]
file = {format = "fixed", encoding = "latin-1", record_prefix = "rdw"}
"""


def test_records_behind_an_rdw_may_have_any_length():
    content = b"".join(map(rdw, [b"a\r\n", b"b", b"c\1", b"d\0\x1a".ljust(32_756)]))
    result = read(content + rdw(b"") + b"\x1a", VARIABLE, 5000)
    assert result.rows == [
        ("a", "3338"),
        ("b", None),
        "The line stops partway through the number n.",
        ("d", "26"),
    ]
    assert result.subset([1, 2, 3, 4]) == content


def test_a_record_of_spaces_is_no_binary_number():
    assert "all spaces" in read(rdw(b"   "), VARIABLE).rows[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (rdw(b"abc") + b"\0\3\0\0abc", "record 2 of the file gives a length of 3"),
        (b"\x80\0\0\0" + bytes(2**15), "length of 32,768"),
        (b"\0\7\1\0abc", "spanned"),
        (rdw(b"abc") + rdw(b"abc")[:-1], "record 2 of the file runs past the end"),
        (rdw(b"abc") + b"\0", "runs past the end"),
        (rdw(rdw(b"abc") * 2) + rdw(rdw(b"abc")), "block descriptor"),
    ],
    ids=range(6),
)
def test_a_bad_length_refuses_the_file(content, cause):
    error = refusal(content, VARIABLE)
    assert error.code == Code.UNREADABLE and cause in error.message


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (LEDGER, "lines cannot part"),
        (LEDGER + RDW + 'positions = "characters"', "positions are bytes"),
        (LEDGER.replace("{count =", "{cuont =") + RDW, "names cuont"),
        (one_field("binary", 9), "limit is 8"),
        (one_field("packed", 2, 'type = "text"'), "its type is text"),
    ],
    ids=range(5),
)
def test_keys_that_cannot_work_are_mistakes(kind, cause):
    with pytest.raises(FtranError, match=cause):
        request_type(kind)


def test_posts_give_plain_numbers():
    kind = for_posts(RequestType.build(TypeSource("T", LEDGER + RDW, {})))
    assert read('{"name": "Al", "amount": 1.25, "branch": 7}', kind).rows == [("Al", "1.25", "7")]


def test_rejects_have_the_same_bytes_and_correct_their_file(site):
    site.sql("CREATE TABLE entry (name text, amount numeric, branch integer)")
    site.request_type(LEDGER.replace(', totals = {amount = "4-8"}', "") + RDW)
    good, bad = packed(-250, 3), b"\x00\x2a\x0d"
    site.drop("a.txt", ledger(ENTRIES[:2], rdw).replace(good, bad))
    assert site.run().exit == 0 and site.statuses() == ["PROCESSED", "ERROR"]
    assert "X'002A0D'" in site.records()[1]["error_message"]
    assert "not a packed number" in site.records()[1]["error_message"]
    rejects = site.home / "rejects.txt"
    site.ftran("rejects", 1, "-o", rejects)
    assert rejects.read_bytes() == ledger(ENTRIES[:2], rdw, count=1).replace(good, bad).replace(
        rdw("DZoë ".encode("cp1140") + packed(2515, 3)), b""
    )
    rejects.write_bytes(rejects.read_bytes().replace(bad, good))
    done = site.ftran("correct", 1, rejects, "--rejects")
    assert done.exit == 0, done.output
    assert site.sql("SELECT name, amount::text FROM entry ORDER BY 2") == [("5 €", "-2.50"), ("Zoë", "25.15")]


def test_a_number_that_begins_as_gzip_does_is_not_unpacked(site):
    site.request_type("process = false\n" + one_field("binary", 2))
    site.drop("a.txt", gzip.compress(b"")[:2] + b"\0\1")
    assert site.run().exit == 0
    assert [record["fields"]["n"] for record in site.records()] == ["8075", "1"]
