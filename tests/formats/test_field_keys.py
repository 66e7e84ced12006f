"""The keys that say how one field is written in a file."""

import pytest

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
