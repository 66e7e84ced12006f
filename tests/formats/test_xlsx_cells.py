from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.xlsx_samples import NAMES, by_position, raw, records, request_type, texts, workbook

TEXT = by_position("text")


def one(value, kind=TEXT, **options):
    return texts(workbook([[value]], **options), kind)[0][0]


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("0.30000000000000004", "0.3"),
        ("29.020000000000003", "29.02"),
        ("123456789.09999999", "123456789.1"),
        ("0.33333333333333331", "0.333333333333333"),
        ("1.2E+11", "120000000000"),
        ("1.5E-9", "0.0000000015"),
        ("999999999999999", "999999999999999"),
        ("-999999999999999", "-999999999999999"),
        ("99999999999999.98", "100000000000000"),
        ("42.0", "42"),
        ("-0", "0"),
        ("0", "0"),
    ],
)
def test_a_number_is_its_15_digits_without_an_exponent(stored, text):
    assert texts(raw(f"<row><c><v>{stored}</v></c></row>"), TEXT) == [[text]]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(st.integers(-(10**15) + 1, 10**15 - 1), st.integers(0, 25)), min_size=1))
def test_any_number_of_up_to_15_digits_reads_as_it_was_typed(numbers):
    typed = [Decimal(digits).scaleb(-places) for digits, places in numbers]
    rows = "".join(f"<row><c><v>{float(number):.17G}</v></c></row>" for number in typed)
    assert texts(raw(rows), TEXT) == [[f"{number.normalize():f}"] for number in typed]


@pytest.mark.parametrize(
    ("number", "code", "text"),
    [
        (7, "00000", "00007"),
        (1234567, "00000", "1234567"),
        (7, "[$-409]00000_);(00000)", "00007"),
        (12345678, "000-00-0000", "012-34-5678"),
        (1234567890, r"000\-00\-0000", "1234-56-7890"),
        (7, '"INV-"0000', "INV-0007"),
        (7.5, "00000", "7.5"),
        (1234.5, "#,##0.00", "1234.5"),
        (0.15, "0%", "0.15"),
        (1234.5, '#,##0.00 "days"', "1234.5"),
        (1234.5, "0.00 USD", "1234.5"),
        (1234.5, "[Red]0.00E+00", "1234.5"),
        (1234.5, "_-* #,##0.00\\ [$kr.-406]_-;\\-* #,##0.00", "1234.5"),
        (12, 'General" h"', "12"),
    ],
)
def test_a_format_makes_a_code_of_a_whole_number_but_never_rounds(number, code, text):
    assert one((number, code)) == text


def test_a_number_field_gets_the_number_without_its_format():
    assert one((7, '"No. "0000'), by_position("integer")) == "7"


@pytest.mark.parametrize("marks", ['decimal_mark = ","', 'thousands_mark = "."'])
def test_only_number_cells_in_number_fields_take_the_decimal_mark(marks):
    data = workbook([[1.234, 1.234, "1.234"]])
    assert texts(data, by_position("decimal", "text", "decimal", file=marks)) == [["1,234", "1.234", "1.234"]]


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (date(2026, 1, 2), 14, "2026-01-02"),
        (date(2026, 1, 2), "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2026-01-02"),
        (date(2026, 1, 2), "mmm-yy", "2026-01-02"),
        (date(9999, 12, 31), "DD.MM.YYYY", "9999-12-31"),
        (date(2026, 1, 2), 22, "2026-01-02T00:00:00"),
        (datetime(2026, 1, 2, 12, 30), "yyyy-mm-dd", "2026-01-02T12:30:00"),
        (datetime(2026, 1, 2, 11, 29, 59, 998000), "m/d/yy h:mm AM/PM", "2026-01-02T11:30:00"),
        (datetime(2026, 1, 2, 23, 59, 59, 900000), "yyyy-mm-dd hh:mm:ss", "2026-01-03T00:00:00"),
        (datetime(2026, 1, 2, 3, 4, 5, 120000), "yyyy-mm-dd hh:mm:ss.000", "2026-01-02T03:04:05.12"),
        (datetime(2026, 1, 2, 9, 5), "h:mm", "2026-01-02T09:05:00"),
        (time(9, 5), "h:mm", "09:05:00"),
        (timedelta(hours=36), "[h]:mm", "36:00:00"),
    ],
)
def test_a_date_cell_is_iso_text_in_both_calendars(value, code, text, date_1904):
    assert one((value, code), date_1904=date_1904) == text


def test_days_before_march_1900_are_the_ones_that_excel_shows():
    data = workbook([[(serial, 14)] for serial in (1, 59, 61)])
    assert texts(data, TEXT) == [["1900-01-01"], ["1900-02-28"], ["1900-03-01"]]


@pytest.mark.parametrize(
    ("stored", "style", "text"),
    [
        ("2026-01-02", 1, "2026-01-02"),
        ("2026-01-02T00:00:00", 0, "2026-01-02"),
        ("2026-01-02T11:29:59.99999979045", 2, "2026-01-02T11:30:00"),
        ("11:29:59.9999999", 2, "11:30:00"),
        ("2026-01-02T10:00:00Z", 2, "2026-01-02T10:00:00Z"),
    ],
)
def test_a_strict_date_cell_reads_like_any_other(stored, style, text):
    data = raw(f'<row><c s="{style}" t="d"><v>{stored}</v></c></row>', formats=["d/m/yy", "d/m/yy h:mm"])
    assert texts(data, TEXT) == [[text]]


def test_booleans_and_cached_formulas_give_their_values():
    row = [True, False, {"formula": "=1+1", "value": 2}, {"formula": '="00"&7', "value": "007"}]
    assert texts(workbook([row]), by_position(*["text"] * 4)) == [["TRUE", "FALSE", "2", "007"]]


def test_a_calculated_zero_and_a_calculated_blank_are_values():
    data = raw('<row><c><f>1-1</f><v>0</v></c><c t="str"><f t="shared" si="0"/><v></v></c></row>')
    assert texts(data, by_position("text", "text")) == [["0", None]]


@pytest.mark.parametrize(
    ("markup", "cause"),
    [
        ('<c t="e"><f>1/0</f><v>#DIV/0!</v></c>', "error"),
        ('<c t="e"/>', "error"),
        ("<c><f>1+1</f></c>", "never calculated"),
        ("<c><f>1+1</f><v/></c>", "never calculated"),
        ('<c t="str"><f>A1</f></c>', "never calculated"),
        ("<c><v>4111111111111110</v></c>", "over 15 digits"),
        ("<c><v>-1E+15</v></c>", "over 15 digits"),
        ("<c><v>NaN</v></c>", "not of its cell's type"),
        ("<c><v>1,5</v></c>", "not of its cell's type"),
        ('<c t="b"><v>2</v></c>', "not of its cell's type"),
        ('<c s="1"><v>-1</v></c>', "calendar"),
        ('<c s="1"><v>60</v></c>', "calendar"),
        ('<c s="1"><v>20260102</v></c>', "calendar"),
        ("<c><f>SUM(B1:B1)</f><v>1</v></c>", "total"),
        ("<c><f>SUBTOTAL(109,Table1[Net amount])</f><v>1</v></c>", "total"),
    ],
)
@pytest.mark.parametrize("comment", ["", "<!-- read by the XML parser -->"])
def test_a_cell_without_a_sound_value_fails_its_record_alone(markup, cause, comment):
    good = "<row><c><v>1</v></c><c><v>1</v></c></row>"
    data = raw(f"{comment}{good}<row><c><v>2</v></c>{markup}</row>{good}", formats=["d/m/yy"])
    first, failed, last = records(data, by_position("text", "text"))
    assert (first["fault"], failed["fault_field"], last["fault"]) == (None, "f2", None)
    assert failed["fault"].startswith("Cell B2 (f2) ")
    assert cause in failed["fault"]
    assert len(texts(data, by_position("text"))) == 3


def test_the_zero_that_a_library_stores_for_a_formula_is_no_result():
    (record,) = records(workbook([NAMES, ["A", {"formula": "=2*50"}]]))
    assert "never calculated" in record["fault"]


def formulas(*written):
    """A row: an id, then a cell for each formula."""
    return f"<row><c><v>1</v></c>{''.join(f'<c>{formula}<v>5</v></c>' for formula in written)}</row>"


SHARING = '<f t="shared" si="7"/>'
TOTALS = {
    "filled across": formulas('<f t="shared" ref="B2:D2" si="7">SUM(B1:B1)</f>', "", SHARING),
    "added across": formulas("<f>SUM(B1:B1)</f>", "<f>SUM(C1:C1)</f>", "<f>B2+C2</f>"),
    "rounded": formulas("", "", "<f>ROUND(SUM($D$1:D1),2)</f>"),
    "of subtotals": formulas("", "", "<f>+D1+D7</f>"),
    "of two ranges": formulas("", "", "<f>SUM(D1:D1,D7:D9)</f>"),
}
FOURTH = request_type('fields = [{ name = "amount", source = 4 }]', "column_names = false")


@pytest.mark.parametrize("row", TOTALS.values(), ids=TOTALS)
@pytest.mark.parametrize("comment", ["", "<!-- read by the XML parser -->"])
def test_a_row_of_totals_fails_however_its_sum_is_written(row, comment):
    first, totals = records(raw(comment + formulas("", "", "") + row), FOURTH)
    assert first["fault"] is None
    assert "the row is a total" in totals["fault"]


def test_other_formulas_that_add_are_ordinary_values():
    rows = [
        formulas("", "", '<f t="shared" ref="D1:D2" si="7">SUM(B1:C1)</f>'),
        formulas("", "", SHARING),
        formulas("", "", "<f>D2+C3</f>"),
        formulas("", "", "<f>100-SUM(D1:D3)</f>"),
        formulas("", "", "<f>B5*2</f>", "<f>SUM(E1:E4)</f>"),
    ]
    assert texts(raw("".join(rows)), FOURTH) == [["5"]] * 5


def test_a_sum_of_other_columns_is_an_ordinary_value():
    data = workbook([NAMES, ["A", {"formula": "=SUM(C2:D2)", "value": 3}, 1, 2]])
    assert texts(data) == [["A", "3"]]


def test_a_fault_names_every_failed_field_in_their_order_and_no_value():
    (record,) = records(
        workbook([["amount", "id"], [{"formula": "=A1", "value": "#REF!"}, 4111111111111110]])
    )
    assert record["fault_field"] == "id"
    assert record["fault"].index("B2 (id)") < record["fault"].index("A2 (amount)")
    assert "4111" not in record["fault"]
    assert "#REF!" not in record["fault"]


def test_an_error_that_null_values_lists_is_no_fault():
    data = workbook([NAMES, ["A", {"formula": "=NA()", "value": "#N/A"}]])
    assert texts(data, request_type(file='null_values = ["#N/A"]')) == [["A", "#N/A"]]


def test_a_record_that_goes_whole_fails_for_any_of_its_cells():
    (record,) = records(workbook([NAMES, ["A", {"formula": "=NA()", "value": "#N/A"}]]), request_type(""))
    assert record["fault"] == "Cell B2 holds an Excel error."
