import io
import tempfile
import zipfile
from datetime import date
from decimal import Decimal
from xml.etree import ElementTree

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ftran.errors import Code
from ftran.formats.pieces import TAG
from ftran.formats.reading import Block, Reading
from ftran.formats.rewriting import write_subset
from ftran.formats.xlsx import format
from ftran.formats.xlsx.writer import new_workbook
from ftran.records.columns import RECORD_NO, TEXT, Layout, cell
from tests.formats.xlsx_samples import NAMES, by_position, records, refusal, request_type, texts, workbook

CONTROLS = """
[header]
tag = "HDR"
sequence = 2
values = { rate = 3 }
[footer]
tag = "TRL"
count = 2
totals = { amount = 3 }
"""
WITH_RATE = """fields = [
  { name = "id" }, { name = "amount", type = "decimal" }, { name = "rate", type = "decimal" }
]"""
ADDENDUM = '[[addenda]]\ntag = "ADD"\nvalues = { note = 2 }'
NOT_AVAILABLE = {"formula": "=NA()", "value": "#N/A"}


def read_through(data, kind):
    reading = Reading(io.BytesIO(data), kind, {})
    return reading, list(reading)


def rewritten(data, kind, keep):
    reading, blocks = read_through(data, kind)
    chosen = [Block(block.records.filter(pl.col(RECORD_NO).is_in(keep)), block.lines) for block in blocks]
    stream = io.BytesIO()
    write_subset(stream, lambda: iter(chosen), kind, reading.layout, reading.constants)
    return stream.getvalue()


def written(values):
    frame = pl.DataFrame({cell(0): values}).with_columns(
        pl.lit(None, pl.String).alias(n) for n in (TAG, TEXT)
    )
    stream = io.BytesIO()
    format.write(stream, [frame], by_position("text"), Layout(("",)))
    return stream.getvalue()


def controlled(total):
    return workbook([["HDR", (7, "000"), 1.125], NAMES, ["A", 0.1], ["B", 1.234], ["TRL", 2, total]])


@pytest.mark.parametrize("marks", ["", 'decimal_mark = ","\nthousands_mark = "."'])
def test_a_header_and_a_footer_of_number_cells_are_read_and_restated(marks):
    kind = request_type(WITH_RATE, marks, CONTROLS)
    data = controlled({"formula": "=SUM(B3:B4)", "value": 0.1 + 1.234})
    before, _ = read_through(data, kind)
    after, _ = read_through(rewritten(data, kind, [2]), kind)
    assert (before.total, before.totals) == (2, {"amount": Decimal("1.334")})
    assert (after.total, after.totals) == (1, {"amount": Decimal("1.234")})
    assert before.constants == after.constants == {"rate": "1,125" if marks else "1.125"}
    assert after.sequence == "7"


def test_a_footer_may_add_up_its_own_column():
    kind = request_type(tables='[footer]\ntag = "Total"\ntotals = { amount = "amount" }')
    data = workbook([NAMES, ["A", 1], ["B", 2], ["Total", {"formula": "=SUM(B2:B3)", "value": 3}]])
    assert texts(data, kind) == [["A", "1"], ["B", "2"]]
    assert texts(rewritten(data, kind, [2]), kind) == [["B", "2"]]


def test_an_error_cell_in_a_footer_refuses_the_file_by_its_place():
    error = refusal(controlled(NOT_AVAILABLE), request_type(WITH_RATE, "", CONTROLS))
    assert error.code == Code.UNREADABLE
    assert "C5" in error.message


def test_an_error_cell_in_an_addendum_fails_its_record_again_when_rewritten():
    kind = request_type(tables=ADDENDUM)
    data = workbook([NAMES, ["A", 1], ["ADD", NOT_AVAILABLE], ["B", 2], ["ADD", "fine"]])
    for sample in (data, rewritten(data, kind, [1, 2])):
        assert [record["fault_field"] for record in records(sample, kind)] == ["note", None]


@pytest.mark.parametrize(
    "value",
    [
        NOT_AVAILABLE,
        {"formula": "=1+1", "value": ""},
        {"formula": "=SUM(A2:A2)", "value": 5},
        4111111111111110,
        (4111111111111110, "0000 0000 0000 0000"),
        (-1, 14),
    ],
    ids=["error", "uncached", "total", "long", "long with a format", "no date"],
)
def test_a_record_that_failed_for_a_cell_does_not_come_back_valid(value):
    kind = request_type(file='decimal_mark = ","')
    data = workbook([NAMES, ["A", 1], [value, 1.234]])
    (record,) = records(rewritten(data, kind, [2]), kind)
    assert (record["fault_field"], record["amount"]) == ("id", "1,234")


@pytest.mark.parametrize("sheet", ['"Q1 & Q2"', "2"])
def test_skipped_rows_a_title_and_the_sheet_survive_rewriting(sheet):
    kind = request_type(file=f"sheet = {sheet}\nskip_lines = 3")
    rows = {1: ["Export", (date(2026, 1, 2), 14)], 4: ["Payments"], 6: NAMES, 7: ["A", 1], 9: [(7, "000"), 2]}
    data = workbook(sheets={"Cover": [["Cover"]], "Q1 & Q2": rows})
    assert texts(rewritten(data, kind, [2]), kind) == [["007", "2"]]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.text(min_size=1) | st.text("_x0D4F\r<>r/&", min_size=1), min_size=1))
@example(["=1+1", "007", "https://example.com", "1e5", "TRUE", "#N/A", " a ", "{=A1}", "x" * 40_000])
@example(["<r>a</r>", "_x0041_x0042_", "_x0041\r", "a\r\nb", "\0", "\uffff"])
def test_every_value_is_written_as_text_and_reads_back_the_same(values):
    values = [value if value.strip() else f"x{value}" for value in values]
    data = written(values)
    assert texts(data, by_position("text")) == [[value] for value in values]
    sheet = zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")
    assert sheet.count(b'<c r="') == sheet.count(b't="inlineStr"') == len(values)


def test_a_failed_write_leaves_no_values_in_temporary_files(tmp_path, monkeypatch):
    def pieces():
        yield pl.DataFrame({TEXT: ['["secret"]'] * 3})
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        format.write(io.BytesIO(), pieces(), request_type(), Layout())
    assert list(tmp_path.iterdir()) == []


def test_no_file_with_a_name_ever_holds_a_workbooks_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    named = []

    class Watched(io.BytesIO):
        def write(self, data):
            named.extend(tmp_path.iterdir())
            return super().write(data)

    with new_workbook(stream := Watched()) as book:
        for sheet in (book.add_worksheet(), book.add_worksheet()):
            for row in range(500):
                sheet.write_string(row, 0, f"{sheet.name} é {row}")
        book.add_worksheet()
        named.extend(tmp_path.iterdir())
    sheets = [zipfile.ZipFile(stream).read(f"xl/worksheets/sheet{number}.xml") for number in (1, 2, 3)]
    texts_in = [[*ElementTree.fromstring(sheet).itertext()] for sheet in sheets]
    assert not named and texts_in == [*([f"Sheet{n} é {row}" for row in range(500)] for n in (1, 2)), []]
