import json
from itertools import accumulate

import pytest

from ftran.errors import Code, FtranError
from ftran.formats.pieces import MAX_NESTING, MAX_RECORD_BYTES
from ftran.records.columns import FAULT_FIELD, TEXT
from tests.formats.samples import read, refusal, request_type

FIELDS = 'fields = [{ name = "payment_id" }, { name = "amount", type = "decimal" }]\n'
FILE = '[file]\nformat = "json"\n'
PLAIN = FIELDS + FILE
CONTROLS = """
[header]
tag = "HDR"
values = { day = "day" }
[footer]
tag = "TRL"
count = "count"
totals = { amount = "sum.all" }
"""
A, B = '{"payment_id": "007", "amount": 1.10}', '{"payment_id": "NA", "amount": -2}'
ROWS = [("007", "1.10"), ("NA", "-2")]


def one_field(source, options=""):
    return f'fields = [{{ name = "value", source = "{source}" }}]\n{FILE}{options}'


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (f"{A}\n{B}\n", [1, 2]),
        (f"\r\n{A}\r\n  \r\n{B}", [2, 4]),
        (f"{A}\r{B}\r\x1a", [1, 2]),
        (f"{A}{B}", [1, 1]),
        (f"[{A},{B}]", [1, 1]),
        (f"\ufeff\n[\r\n  {A},\r\n\r\n  {B}\r\n]\r\n", [3, 5]),
        (f"{A}\n{B}\n".replace("{", "{\n").replace(",", ",\n"), [1, 4]),
        (f"{A}\n" + B.replace(",", ",\n"), [1, 2]),
        (f"[{A},\n{B}]".encode("utf-16"), [1, 2]),
        (f'{A}\n{{"other": [1, {{}}], "amount": -2, "payment_id": "NA"}}', [1, 2]),
        (f'{A}\n{{"Payment ID": "NA", "AMOUNT": "-2"}}', [1, 2]),
        (f'{A}\n{{"paymentId": "N\\u0041", "amount": -2}}', [1, 2]),
    ],
)
@pytest.mark.parametrize("block_bytes", [6, 4096])
def test_every_way_of_writing_the_records_gives_the_same_values_on_true_lines(content, lines, block_bytes):
    result = read(content, PLAIN, block_bytes)
    assert (result.rows, result.line_numbers) == (ROWS, lines)


@pytest.mark.parametrize("content", ["", " \n", "[]", "[\n]\n"])
def test_an_empty_file_has_no_records(content):
    assert read(content, PLAIN).rows == []


def test_an_absent_key_and_null_are_both_null():
    assert read('{"payment_id": "1"}\n{"payment_id": null}', PLAIN).rows == [("1", None), (None, None)]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("12345678901234567.89", "12345678901234567.89"),
        ("-0", "-0"),
        ("1e3", "1000"),
        ("-1.50E-2", "-0.0150"),
        ("1" * 5000, "1" * 5000),
        ("true", "true"),
        ("false", "false"),
        ('"null"', "null"),
        ('"\\ud83d\\ude00 \\"\\\\\\n\u2028."', '\U0001f600 "\\\n\u2028.'),
    ],
)
@pytest.mark.parametrize("copies", [1, 40])
def test_a_value_reaches_its_field_exactly(written, value, copies):
    assert read(f'{{"a": {written}}}\n' * copies, one_field("a")).rows == [(value,)] * copies


@pytest.mark.parametrize("mark", ['decimal_mark = ","', 'thousands_mark = "."'])
@pytest.mark.parametrize("copies", [1, 20])
def test_a_json_number_keeps_its_meaning_under_a_decimal_comma(mark, copies):
    content = '{"payment_id": 1.5, "amount": 1.234}\n{"payment_id": "x", "amount": "1,5"}\n' * copies
    assert read(content, PLAIN + mark).rows == [("1.5", "1.234"), ("x", "1.5")] * copies


@pytest.mark.parametrize(
    ("line", "cause", "field"),
    [
        ('{"payment_id": "1", "amount": ', "not valid JSON", None),
        ('{"payment_id": "1"} x', "not valid JSON", None),
        ('{"amount": 01}', "not valid JSON", None),
        ("[1, 2]", "not a JSON object", None),
        ("5", "not a JSON object", None),
        ('{"amount": 1, "amount": 2}', "key twice, that of amount", None),
        ('{"amount": {"value": 1}}', "is an object", "amount"),
        ('{"amount": [1]}', "is an array", "amount"),
        ('{"payment_id": "\\ud83d"}', "surrogate", None),
        ('{"amount": NaN}', "NaN", None),
        ('{"amount": 1e999999999999}', "exponent", "amount"),
        ('{"Amount": 1, "AMOUNT": 2}', "more than one key", "amount"),
    ],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_bad_line_fails_alone_with_its_cause(line, cause, field, place):
    lines = [A, B]
    lines.insert(place, line)
    result = read("\n".join(lines), PLAIN)
    rows = result.rows
    assert cause in rows.pop(place)
    assert (rows, result.records[FAULT_FIELD][place], result.records[TEXT][place]) == (ROWS, field, line)


def test_an_element_of_an_array_fails_alone_where_the_array_is_whole():
    rows = read(f'[{A}, 5, {{"a": 1, "a": 2}}, {B}]', PLAIN).rows
    assert [rows[0], rows[3]] == ROWS
    assert rows[1:3] == ["The record is not a JSON object.", "The record has a key twice."]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"[{A},\n{B}", "ends before"),
        (f"[{A},\n{B[:20]}", "ends before"),
        (f"[{A}\n{B}]", "line 2"),
        (f"[{A},\n]", "line 2"),
        (f"[{A}]\n[{B}]", "line 2"),
        ("[" + f"{A},\n" * 400 + '{"amount": 1 2},\n' + f"{A}]", "line 401"),
        ('{\n"amount": 1,,\n}', "line 2"),
        ("payment_id,amount\n1,2\n", "not valid JSON"),
        (f'{{"payments": [{A}]}}', "No record"),
        ("[" * 100_000, "nested"),
        ('{"a":' * (MAX_NESTING + 1) + "1" + "}" * (MAX_NESTING + 1), "nested"),
    ],
    ids=range(11),
)
def test_a_file_that_is_not_whole_json_is_unreadable(content, words):
    error = refusal(content, PLAIN)
    assert (error.code, words in error.message) == (Code.UNREADABLE, True)


@pytest.mark.parametrize("start", ['{"a": "', '[{"a": "'])
def test_a_record_over_the_size_limit_is_refused(start):
    assert "limit of 16 MB" in refusal(start + "x" * (MAX_RECORD_BYTES + 100) + '"}]', PLAIN).message


def test_a_key_that_only_comes_misspelled_is_no_silent_null():
    error = refusal('{"payment_id": "1", "ammount": 5}', PLAIN)
    assert "amount" in error.message
    assert "ammount" in error.values
    assert "ammount" not in error.message + error.hint


def test_a_like_key_is_no_slip_if_it_is_numbered_or_has_its_own_field():
    kind = 'fields = [{ name = "payer" }, { name = "payee" }, { name = "line2" }]\n' + FILE
    assert read('{"payer": "a", "line1": "b"}', kind).rows == [("a", None, None)]


def test_keys_that_differ_only_in_case_go_to_the_fields_that_spell_them():
    kind = 'fields = [{ name = "small", source = "id" }, { name = "large", source = "ID" }]\n' + FILE
    assert read('{"id": 1, "ID": 2}\n{"ID": 3}', kind).rows == [("1", "2"), (None, "3")]


@pytest.mark.parametrize(
    ("source", "record", "value"),
    [
        ("a.b", '{"a": {"b": 1}}', "1"),
        ("$.a.b", '{"A": {"B": 1}}', "1"),
        ("a.b", '{"a.b": 1}', "1"),
        ("a[1].b", '{"a": [{"b": 0}, {"b": 1}]}', "1"),
        ("a[1]", '{"a": [0]}', None),
        ("a.b", '{"a": null}', None),
    ],
)
def test_a_dotted_path_finds_its_value(source, record, value):
    assert read(f"{record}\n" * 40, one_field(source)).rows == [(value,)] * 40


@pytest.mark.parametrize("record", ['{"a": [{"b": 1}]}', '{"a": "text"}'])
def test_a_path_that_meets_no_object_fails_its_record(record):
    assert "cannot be reached" in read(record, one_field("a.b")).rows[0]


@pytest.mark.parametrize("block_bytes", [500, 2**20])
def test_a_key_is_found_however_late_it_comes_and_however_many_come_before_it(block_bytes):
    records = [{f"key{number}": number} for number in range(300)] + [{"A": {'b"': 1}}, {"a": {'b"': 2}}]
    content = "\n".join(map(json.dumps, records))
    assert read(content, one_field('a.b\\"'), block_bytes).rows == [(None,)] * 300 + [("1",), ("2",)]


@pytest.mark.parametrize(
    "record",
    [
        '{"a": {"b": 1, "b": 2}}',
        '{"a": {"b": 1, "c": {"d": 1, "d": 2}}}',
        '{"a": {"b": 1}, "c": [{"d": 1, "\\u0064": 2}]}',
        '{"a": {"b": 1}, "c": {"d": 1, "d": "\\u003a"}}',
    ],
)
def test_a_key_twice_fails_its_record_at_any_depth(record):
    good, bad = read(f'{{"a": {{"b": 0}}}}\n{record}', one_field("a.b")).rows
    assert (good, "key twice" in bad) == (("0",), True)


def test_a_type_without_fields_gets_each_record_as_written():
    assert read(f"[{A}, {B}]", FILE).records[TEXT].to_list() == [A, B]


@pytest.mark.parametrize("join", ["\n".join, lambda parts: f"[{','.join(parts)}]"])
def test_a_header_and_a_footer_are_objects_under_their_tags(join):
    parts = ['{"HDR": {"day": "Mon"}}', A, B, '{"TRL": {"count": "002", "sum": {"all": -0.90}}}']
    result = read(join(parts), PLAIN + CONTROLS)
    assert result.rows == [(*row, "Mon") for row in ROWS]
    written = result.subset([1])
    assert b'{"TRL":{"count":"001","sum":{"all":1.10}}}' in written
    assert read(written, result.kind).rows == result.rows[:1]
    assert refusal(join(parts[1:]), result.kind).code == Code.NO_HEADER
    assert refusal(join(parts[:-1]), result.kind).code == Code.NO_FOOTER
    assert refusal(join(parts[:1] + parts[2:]), result.kind).code == Code.COUNT_MISMATCH


def test_an_addendum_gives_the_record_above_it_a_field():
    kind = PLAIN + '[[addenda]]\ntag = "note"\nvalues = { note = "." }'
    assert read(f'{A}\n{{"note": "n"}}\n{B}', kind).rows == [(*ROWS[0], "n"), (*ROWS[1], None)]


def test_a_subset_is_written_in_the_files_own_encoding_and_shape():
    result = read(f"[{A},\r\n{B}]".encode("utf-16"), PLAIN)
    assert result.subset([2]) == f"[\r\n{B}\r\n]\r\n".encode("utf-16")
    assert json.loads(result.subset([])) == []


@pytest.mark.parametrize(
    "toml",
    [
        "fields = [{ name = 'a', source = 1 }]\n" + FILE,
        one_field("a..b"),
        one_field("."),
        PLAIN + "record_tag = 'x'",
        PLAIN + "skip_lines = 1",
        PLAIN + "records_path = 'a[0].b'",
        PLAIN + "records_path = 'a'\n[header]\ntag = 'a'",
        PLAIN + "records_path = 'a'\n[[addenda]]\ntag = 'b'",
    ],
)
def test_what_json_cannot_use_is_a_mistake_in_the_request_type(toml):
    with pytest.raises(FtranError) as raised:
        request_type(toml)
    assert raised.value.code == Code.INVALID_CONFIG


def test_a_records_own_fault_does_not_hide_that_an_array_is_broken():
    content = "[" + '{"a": 1},' * 300 + '{"a": NaN 1},{"a": 1}]'
    assert "not valid JSON" in refusal(content, 'fields = [{ name = "a" }]\nfile.format = "json"').message


@pytest.mark.parametrize("gap", [",", ",\n\n", " \n"])
@pytest.mark.parametrize(
    "extra",
    ['[{"a": 1},\n{"a": 2}]', '"é},{}"', "NaN", '"NaN"', "[" + '{"a": 0},' * 600 + "{}]"],
    ids=["objects", "braces", "nan", "nan as text", "many objects"],
)
def test_a_long_run_of_records_is_cut_where_each_ends(gap, extra):
    texts = [f'{{\n"a": {number}, "x": {extra if number % 7 == 3 else 0}}}' for number in range(1500)]
    content = f"[{gap.join(texts)}]" if "," in gap else gap.join(texts)
    result = read(content, one_field("a"))
    assert result.records[TEXT].to_list() == texts
    assert (
        result.line_numbers == list(accumulate(((text + gap).count("\n") for text in texts), initial=1))[:-1]
    )
    sound = [number for number in range(1500) if extra != "NaN" or number % 7 != 3]
    assert [int(row[0]) for row in result.rows if isinstance(row, tuple)] == sound
