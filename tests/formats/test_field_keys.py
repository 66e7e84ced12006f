"""The keys that say how one field is written in a file."""

import pytest

from ftran.config.request_type import template_names
from ftran.errors import Code, FtranError
from ftran.features.ingest.body import for_posts
from tests.formats import xlsx_samples
from tests.formats.samples import read, refusal, request_type

CLEARING = """
fields = [
  { name = "cleared", type = "date", null_values = ["00000000"] },
  { name = "amount", type = "decimal", implied_decimals = 2 },
  { name = "country", null_values = [] },
  { name = "note" },
]
file.null_values = ["NA"]
"""


def test_a_fields_null_values_take_the_place_of_the_files():
    content = "cleared,amount,country,note\n00000000,00000000,NA,NA\n"
    assert read(content, CLEARING).rows == [(None, "0.00", "NA", None)]


def test_an_excel_error_is_empty_only_in_the_field_that_lists_it():
    kind = xlsx_samples.request_type('fields = [{ name = "a", null_values = ["#N/A"] }, { name = "b" }]')
    error = {"formula": "=NA()", "value": "#N/A"}
    found = xlsx_samples.records(xlsx_samples.workbook([["a", "b"], [error, 1], [1, error]]), kind)
    assert [record["fault_field"] for record in found] == [None, "b"]


def test_a_posted_value_is_no_marker():
    kind = for_posts(request_type('fields = [{ name = "a", null_values = ["0"] }]'))
    assert read('{"a": 0}\n', kind).rows == [("0",)]


@pytest.mark.parametrize(
    ("keys", "years"),
    [
        ("", [2000, 2026, 2027, 2068, 1969]),
        (", first_year = 1927", [2000, 2026, 1927, 1968, 1969]),
        (", first_year = 2000", [2000, 2026, 2027, 2068, 2069]),
    ],
)
def test_a_year_of_two_digits_is_among_the_hundred_from_first_year(keys, years):
    kind = request_type(f'fields = [{{ name = "born", type = "date", format = "%d.%m.%y"{keys} }}]')
    content = "born\n" + "".join(f"03.02.{year % 100:02}\n" for year in years)
    assert read(content, kind).rows == [(f"{year}-02-03",) for year in years]
    assert read('{"born": "1901-02-03"}\n', for_posts(kind)).rows == [("1901-02-03",)]


def test_first_year_needs_a_year_of_two_digits():
    with pytest.raises(FtranError, match="first_year") as raised:
        request_type('fields = [{ name = "born", type = "date", first_year = 1927 }]')
    assert raised.value.code == Code.INVALID_CONFIG


PLACES = """
fields = [
  { name = "id" },
  { name = "city", source = ["City", "Town"] },
  { name = "fee", type = "decimal", optional = true, default = 0 },
]
"""


@pytest.mark.parametrize(
    ("content", "fee"),
    [("id,City,fee\n1,Oslo,2\n", "2"), ("TOWN;id\nOslo;1\n", "0"), ("Report\nid\ttown\n1\tOslo\n", "0")],
)
def test_a_column_may_have_another_name_or_be_absent(content, fee):
    result = read(content, PLACES)
    assert result.rows == [("1", "Oslo", fee)]
    assert result.subset([1]).decode() == content


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        ("id,Town,City\n1,a,b\n", PLACES, "two columns for city"),
        ("id,Place\n1,a\n", PLACES, "no column City or Town among"),
        ("x,y\n1,2\n", 'fields = [{ name = "a", optional = true }]', "no column a"),
    ],
)
def test_two_of_its_names_or_none_make_a_file_unreadable(content, kind, cause):
    error = refusal(content, kind)
    assert (error.code, cause in error.message) == (Code.UNREADABLE, True)


def test_without_names_an_optional_column_is_in_all_records_or_none():
    kind = 'fields = [{ name = "a" }, { name = "b", optional = true }]\nfile.column_names = false'
    assert read("1\n2\n", kind).rows == [("1", None), ("2", None)]
    assert read("1,x\n2\n", kind).rows == [("1", "x"), "The record has 1 cell, not 2."]


def test_a_second_sheet_of_records_is_noticed_without_the_optional_columns():
    optional = ", ".join(f'{{ name = "{name}", optional = true }}' for name in "xyz")
    kind = xlsx_samples.request_type(f'fields = [{{ name = "a", source = ["A", "B"] }}, {optional}]')
    sheet = [["B"], ["1"]]
    assert xlsx_samples.texts(xlsx_samples.workbook(sheet), kind) == [["1"]]
    assert (
        "Sheet 2"
        in xlsx_samples.refusal(xlsx_samples.workbook(sheets={"N": sheet, "S": sheet}), kind).message
    )


def test_templates_take_the_first_name_and_posts_the_fields_own():
    kind = request_type(PLACES)
    assert template_names(kind) == ["id", "City", "fee"]
    assert read('{"id": 1, "city": "Oslo"}\n', for_posts(kind)).rows == [("1", "Oslo", "0")]


def test_secrecy_passes_to_a_field_that_shares_any_name():
    fields = '{ name = "a", source = ["PIN", "Code"], sensitive = true }, { name = "code" }, { name = "b" }'
    assert [field.sensitive for field in request_type(f"fields = [{fields}]").fields] == [True, True, None]


@pytest.mark.parametrize(
    ("keys", "file"),
    [
        ('source = ["a", "b"]', 'format = "json"'),
        ('source = ["a", "b"]', "column_names = false"),
        ("optional = true", 'format = "json"'),
    ],
)
def test_these_keys_need_columns(keys, file):
    with pytest.raises(FtranError) as raised:
        request_type(f'fields = [{{ name = "a", {keys} }}]\nfile.{file}')
    assert raised.value.code == Code.INVALID_CONFIG
