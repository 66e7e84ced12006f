"""JSON records that are arrays."""

import io

import pytest

from ftran.errors import Code, FtranError
from ftran.intake.settle import content_proves_end
from ftran.records.columns import TEXT
from tests.formats.samples import read, request_type

PLAIN = """
fields = [{ name = "id", source = "[0]" }, { name = "amount", source = "[1]", type = "decimal" }]
[file]
format = "json"
"""
A, B = '["007", 1.10]', '[ "a\\"],[" , -2, {"more": []}]'
ROWS = [("007", "1.10"), ('a"],[', "-2")]


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (f"[{A},{B}]\r\n", ""),
        (f"[\n{A},\n{B}\n]", ""),
        (f"{A}\r\n\r\n{B}", ""),
        (f'{{"columns": ["id", "amount"], "data": [{A}, {B}]}}', 'records_path = "data"'),
    ],
)
def test_arrays_are_read_by_place_and_any_subset_reads_again(content, option):
    result = read(content, PLAIN + option)
    assert result.rows == ROWS
    for numbers in [], [1], [2], [1, 2]:
        assert read(result.subset(numbers), result.kind).rows == [ROWS[n - 1] for n in numbers]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("[1.10]", "1 of the 2 values"),
        ("[]", "0 of the 2 values"),
        ('{"0": "x", "1": 5}', "not a JSON array"),
        ("null", "not a JSON array"),
        ('["x", [1]]', "is an array"),
        ('["x", NaN]', "NaN"),
        ('["x", 1, "\\ud83d"]', "surrogate"),
        ('["x", 1, {"a": 1, "a": 2}]', "key twice"),
    ],
)
@pytest.mark.parametrize("form", ["[{},{},{}]", "{}\n{}\n{}"])
def test_a_bad_record_fails_alone(record, cause, form):
    first, bad, last = read(form.format(A, record, B), PLAIN).rows
    assert [first, last] == ROWS and cause in bad


def test_a_header_and_a_footer_stand_among_arrays():
    kind = PLAIN + '[header]\ntag = "H"\n[footer]\ntag = "T"\ntotals = { amount = "sum" }'
    result = read(f'{{"H": {{}}}}\n{A}\n{B}\n{{"T": {{"sum": -0.90}}}}', kind)
    assert result.rows == ROWS and b'"sum":1.10' in result.subset([1])


def test_a_long_run_of_arrays_is_cut_where_each_ends():
    texts = [f'["],[{number}", {number}, [[1],\n[2]]]' for number in range(1500)]
    assert read(f"[{','.join(texts)}]", PLAIN).records[TEXT].to_list() == texts


def test_places_and_keys_do_not_mix():
    with pytest.raises(FtranError) as raised:
        request_type(PLAIN.replace("[1]", "amount"))
    assert raised.value.code == Code.INVALID_CONFIG


@pytest.mark.parametrize(("content", "proves"), [(f"[{A},{B}]", True), (f"{A}\n{B[:9]}", False)])
def test_lines_of_arrays_may_have_been_cut_short(content, proves):
    assert content_proves_end(io.BytesIO(content.encode()), request_type(PLAIN)) == proves


def test_a_first_array_that_names_the_columns_is_not_applied():
    names, *rest = read(f'[["ID", "Amount"], {A}, {B}]', PLAIN.replace("decimal", "text")).rows
    assert "names the columns" in names and rest == ROWS
