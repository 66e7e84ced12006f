import io
import struct
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import Code, FtranError
from ftran.formats.reading import Reading, check
from ftran.records.transform import Transform
from tests.formats.xlsx_samples import (
    NAMES,
    by_position,
    parts_of,
    raw,
    records,
    refusal,
    request_type,
    texts,
    workbook,
    zipped,
)

TABLE = [NAMES, ["A", 1], ["B", 2.5]]
READ = [["A", "1"], ["B", "2.5"]]


def test_a_title_empty_rows_and_an_indent_change_nothing_but_the_lines():
    data = workbook({1: ["Payments"], 3: [None, "Amount", "ID"], 4: [None, 1, "A"], 9: [None, 2.5, "B"]})
    assert texts(data) == READ
    assert [record["line"] for record in records(data)] == [5, 10]


@pytest.mark.parametrize("column", [2, 25, 16_383])
@pytest.mark.parametrize("row", [1, 1_048_575])
def test_a_stray_cell_outside_the_table_changes_nothing(row, column):
    rows = {index: dict(enumerate(cells)) for index, cells in enumerate(TABLE)}
    rows.setdefault(row, {})[column] = "note"
    assert texts(workbook(rows)) == READ


def test_a_row_that_is_passed_over_is_logged_by_its_place(caplog):
    assert texts(workbook([*TABLE, [None, None, None, "secret"]])) == READ
    assert "D4" in caplog.text
    assert "secret" not in caplog.text


def test_a_row_with_only_an_unused_column_filled_is_still_a_record():
    assert texts(workbook([[*NAMES, "note"], [None, None, "x"]])) == [[None, None]]


def test_a_table_past_the_column_limit_is_refused():
    assert "ALM1" in refusal(workbook([[*NAMES, *map(str, range(999))]])).message


@pytest.mark.parametrize("data", [b"", workbook([]), workbook([NAMES])], ids=["no bytes", "no rows", "names"])
def test_a_file_without_records_has_none(data):
    assert records(data) == []


@pytest.mark.parametrize("sheet", ['"Second one"', '"second  ONE"', "2"])
def test_a_sheet_is_found_by_name_or_number_even_if_hidden(sheet):
    data = workbook(sheets={"First": [NAMES, ["X", 9]], "Second one": TABLE}, hidden=["Second one"])
    assert texts(data, request_type(file=f"sheet = {sheet}")) == READ


def test_the_default_is_the_first_visible_sheet(caplog):
    sheets = {"Old": [NAMES, ["X", 9]], "Data": TABLE, "Empty": [], "Notes": [["amount"], ["is in euros"]]}
    assert texts(workbook(sheets=sheets, hidden=["Old"])) == READ
    assert [record.args for record in caplog.records] == [(2, 4)]


@pytest.mark.parametrize("first", [TABLE, [["Cover"]], []])
def test_another_visible_sheet_with_the_columns_is_never_left_out_in_silence(first):
    data = workbook(sheets={"January": first, "February": [["Title"], *TABLE]})
    error = refusal(data)
    assert (error.code, "`sheet`" in error.hint) == (Code.UNREADABLE, True)
    assert "February" in error.values
    assert texts(data, request_type(file="sheet = 2")) == READ


def test_without_column_names_any_other_filled_sheet_may_hold_records():
    assert "Sheet 2" in refusal(workbook(sheets={"A": [[1]], "B": [[2]]}), by_position("text")).message


@pytest.mark.parametrize("sheet", ['"Paymnets"', "2"])
def test_a_missing_sheet_is_refused_with_those_there_are(sheet):
    error = refusal(workbook(sheets={"Payments": TABLE}), request_type(file=f"sheet = {sheet}"))
    assert error.code == Code.UNREADABLE
    assert "Payments" in error.values
    assert "Payments" not in error.message + error.hint


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504), "password, or an old .xls"),
        (b"id,amount\nA,1\n", "CSV"),
        (zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), ".ods"),
        (workbook(TABLE)[:-40], "cut short"),
        (zipped({name: xml for name, xml in parts_of().items() if name != "xl/sheet.xml"}), "missing"),
    ],
    ids=["ole", "csv", "ods", "cut", "part missing"],
)
def test_what_is_no_workbook_is_refused_with_its_cause(data, cause):
    error = refusal(data)
    assert error.code == Code.UNREADABLE
    assert cause in error.message


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(place, change):
    rows = '<row><c t="s"><v>0</v></c><c s="1"><v>7</v></c></row>'
    data = bytearray(raw(rows, strings="<si><t>A</t></si>", formats=["000"]))
    data[place % len(data)] ^= change
    try:
        assert texts(bytes(data), by_position("text", "text")) == [["A", "007"]]
    except FtranError as error:
        assert error.code in (Code.UNREADABLE, Code.TOO_LARGE)


def with_stated_size(data, part, size):
    entry = data.rindex(part.encode()) - 46
    return data[: entry + 24] + struct.pack("<I", size) + data[entry + 28 :]


@pytest.mark.parametrize(
    ("part", "size"), [("xl/sheet.xml", 2**31), ("xl/strings.xml", 2**30), ("xl/workbook.xml", 2**27)]
)
def test_a_part_past_its_limit_is_refused_before_it_is_unpacked(part, size):
    data = raw('<row><c t="s"><v>0</v></c></row>', strings="<si><t>A</t></si>")
    assert refusal(with_stated_size(data, part, size), by_position("text")).code == Code.TOO_LARGE


def test_a_part_that_understates_its_size_is_refused():
    data = with_stated_size(raw("<row><c><v>1</v></c></row>" * 1000), "xl/sheet.xml", 500)
    assert refusal(data, by_position("text")).code == Code.UNREADABLE


def test_one_string_in_many_cells_counts_each_time_towards_max_file_bytes():
    data = raw('<row><c t="s"><v>0</v></c></row>' * 100, strings=f"<si><t>{'x' * 10_000}</t></si>")
    assert refusal(data, by_position("text", file="max_file_bytes = 500_000")).code == Code.TOO_LARGE


def test_a_row_without_end_is_refused():
    data = raw(f'<row><c t="str"><v>{"x" * 25 * 2**20}</v></c></row>')
    assert refusal(data, by_position("text")).code == Code.TOO_LARGE


def test_the_shipped_mic_list_type_reads_its_layout():
    path = Path(__file__).parents[2] / "config/request_types/ISO10383_MIC.toml"
    kind = RequestType.build(TypeSource.read(path)).for_feed([])
    check(kind)
    names = (
        "MIC,OPERATING MIC,OPRT/SGMT,MARKET NAME-INSTITUTION DESCRIPTION,LEGAL ENTITY NAME,LEI,"
        "MARKET CATEGORY CODE,ACRONYM,ISO COUNTRY CODE (ISO 3166),CITY,WEBSITE,STATUS,CREATION DATE,"
        "LAST UPDATE DATE,LAST VALIDATION DATE,EXPIRY DATE,COMMENTS"
    )
    market = ["XNAM", "XNAM", "OPRT", "NAMIBIAN STOCK EXCHANGE", None, None, "NSPD", None, "NA", "WINDHOEK"]
    rows = [names.split(","), [*market, None, "ACTIVE", "20050627", 20260102, (date(2026, 3, 4), 14)]]
    reading = Reading(io.BytesIO(workbook(sheets={"All": rows, "Changes": rows})), kind, {})
    (block,) = [block for block in reading if block.records.height]
    parsed = Transform(kind, reading.layout, {}).values(block.records)
    wanted = ("mic", "country", "creation_date", "last_update_date", "last_validation_date", "expiry_date")
    values = [parsed[name].value.item() for name in wanted]
    assert values == ["XNAM", "NA", "2005-06-27", "2026-01-02", "2026-03-04", None]


def test_a_part_without_a_name_is_passed_over():
    data = zipped(parts_of("<row><c><v>1</v></c></row>") | {"nameless": ""})
    assert texts(data.replace(b"nameless", bytes(8)), by_position("text")) == [["1"]]
