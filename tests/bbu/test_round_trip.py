"""For each template: download it, fill it in, upload it, fix the error workbook, and upload that."""

import re
from datetime import date
from xml.sax.saxutils import escape

import pytest

from ftran.records.columns import ORIGINAL_ROW
from ftran.reports.workbooks import CHANGED_LATER, REASONS
from tests.bbu.steward import MANIFEST
from tests.uploads.conftest import edited, first_sheet, sheets

FORMULA = "=1+1"
FACILITY = "BLK_UPDATE_FACILITY"

# A row is its cells after Sequence Number, between commas. The second row has a cell that its column
# refuses, and the third one that the data refuses: each is written as wrong>right.
# Then come the table, its columns that are checked, and what each of the three rows leaves in them.
TRIPS = {
    FACILITY: (
        "NEW1,First Yard,NL,Delft,007,,,,,,,,A,CUST001,LINK",
        "NEW2,Second Yard,NL,=1+1>Gouda,=1+1,,,,,,,,A",
        "NEW3,FIRST YARD>Third Yard,NL,Delft,,,,,,,,,I",
        "facility",
        "facility_code, city, postal_code",
        [("NEW1", "Delft", "007"), ("NEW2", "Gouda", FORMULA), ("NEW3", "Delft", None)],
    ),
    "BLK_UPDATE_NAME_ADDRESS": (
        "CUST001,Example Holdings,DK,Aarhus",
        "CUST002,Example Foods,=1+1>NL,Delft",
        "CUST003,Example Freight,XX>BE,Ghent",
        "customer_address",
        "customer_code, country_code, city",
        [("CUST001", "DK", "Aarhus"), ("CUST002", "NL", "Delft"), ("CUST003", "BE", "Ghent")],
    ),
    "BLK_CUST_TAXNUM_REFNUM": (
        "CUST001,REF,DUNS,000000007,,CHANGE",
        "CUST002,=1+1>REF,DUNS,000000002,,ADD",
        "CUST003,REF,DUNS,000000003,,CHANGE>ADD",
        "customer_reference_number",
        "customer_code, number",
        [("CUST001", "000000007"), ("CUST002", "000000002"), ("CUST003", "000000003")],
    ),
    "BLK_UPDATE_CUST_STATUS": (
        "CUST001,S,=1+1",
        "CUST002,=1+1>I,Gone",
        "CUST999>CUST005,A",
        "customer",
        "customer_code, status, status_reason",
        [("CUST001", "S", FORMULA), ("CUST002", "I", "Gone"), ("CUST005", "A", None)],
    ),
    "BLK_CUST_CONTACT": (
        "CONT003,,,Claims Desk,,+45 0000 0000,,,,DA,CUST003,LINK",
        "CONT004,,,Export Desk,=1+1>export@example.com",
        "CONT001,,,,,+45 0000 0001,,,,,CUST002>CUST001,DELINK",
        "contact",
        "contact_code, email, phone",
        [
            ("CONT003", None, "+45 0000 0000"),
            ("CONT004", "export@example.com", None),
            ("CONT001", "accounts@example.com", "+45 0000 0001"),
        ],
    ),
    "BLK_Contact_Life_Cycle_Status": (
        "CONT001,S,Away",
        "CONT002,=1+1>S,Away",
        "CONT999>CONT002,I,Left",
        "contact",
        "contact_code, status",
        [("CONT001", "S"), ("CONT002", "I"), ("CONT002", "I")],
    ),
    "BLK_CUST_SEG": (
        "CUST001,VALUE,LARGE,ASSIGN",
        "CUST002,VALUE,SMALL,=1+1>ASSIGN",
        "CUST003,VALUE,HUGE>KEY,ASSIGN",
        "customer_segment",
        "customer_code, segment",
        [("CUST001", "LARGE"), ("CUST002", "SMALL"), ("CUST003", "KEY")],
    ),
    "BLK_CUST_CBU": (
        "CUST001,MAIN,DK01,SALES,2020-01-01,2024-12-31",
        "CUST002,MAIN,NL01,SALES,2021-01-01,=1+1>2030-12-31",
        "CUST001,MAIN,DK02,SALES,2024-12-31>2025-01-01",
        "customer_business_unit",
        "cbu_id, valid_through",
        [("DK01", date(2024, 12, 31)), ("NL01", date(2030, 12, 31)), ("DK02", None)],
    ),
    "BLK_CUST_RELATIONSHIP": (
        "CUST002,CUST003,BRANCH,2021-01-01",
        "CUST002,CUST004,=1+1>AGENT,2021-01-01",
        "CUST003,CUST001>CUST005,AGENT,2021-01-01",
        "customer_relationship",
        "parent_code, child_code",
        [("CUST002", "CUST003"), ("CUST002", "CUST004"), ("CUST003", "CUST005")],
    ),
}


def written(bbu, *command):
    path = bbu.site.home / f"{command[0]}-{command[1]}.xlsx"
    done = bbu.site.ftran(*command, "-o", path)
    assert done.exit == 0, done.output
    return path.read_bytes()


def filled(template, rows):
    def row(number, cells):
        texts = (
            f'<c r="{chr(ord("A") + column)}{number + 1}" t="inlineStr"><is><t>{escape(text)}</t></is></c>'
            for column, text in enumerate([str(10 * number), *cells.split(",")])
            if text
        )
        return f'<row r="{number + 1}">{"".join(texts)}</row>'

    return edited(template, "</sheetData>", "".join(row(*one) for one in enumerate(rows, 1)) + "</sheetData>")


def typed_over(workbook, cell, text):
    old = re.search(rf'<c r="{cell}".*?</c>', first_sheet(workbook))[0]
    return edited(workbook, old, re.sub("<t>.*</t>", f"<t>{text}</t>", old))


def upload(bbu, code, workbook):
    path = bbu.site.drop("upload.xlsx", workbook, "desk")
    done = bbu.site.ftran("upload", path, "--request-type", code, "--ticket", "INC001", "--json")
    assert done.exit == 0, done.output
    bbu.file_id = done.file["file_id"]


def is_plain(text):
    return not re.search(r"mdm\.|[a-z]_[a-z]|A-Z|constraint|\.sql|%[dY]", text)


@pytest.mark.parametrize("code", MANIFEST["request_types"])
def test_a_filled_template_and_then_its_fixed_error_workbook_apply_every_row_once(bbu, code):
    *rows, table, columns, results = TRIPS[code]
    template = written(bbu, "template", code)
    assert all(is_plain(text) for line in sheets(template)["How to fill in"] for text in line)

    upload(bbu, code, filled(template, [re.sub(">[^,]*", "", row) for row in rows]))
    stored = bbu.sql(f"SELECT {columns} FROM mdm.{table}")
    assert [result in stored for result in results] == [True, False, False]
    assert [record for record, _ in bbu.changes(table)] == [1]

    errors = written(bbu, "rejects", bbu.file_id)
    names, *failed = sheets(errors)["Records"]
    assert names == [*sheets(template)["Records"][0], REASONS, CHANGED_LATER, ORIGINAL_ROW]
    assert [row[0] for row in failed] == ["20", "30"]
    assert FORMULA in failed[0]
    assert "<f>" not in first_sheet(errors)
    assert all(is_plain(row[-2]) and row[-2].split(":")[0] in names for row in failed)

    for line, row in enumerate(rows[1:], 2):
        column = chr(ord("B") + row.split(">")[0].count(","))
        errors = typed_over(errors, f"{column}{line}", re.search(">([^,]*)", row)[1])
    upload(bbu, code, errors)
    assert {*results} <= {*bbu.sql(f"SELECT {columns} FROM mdm.{table}")}
    assert [record for record, _ in bbu.changes(table)] == [1, 2]
    assert bbu.sql(
        "SELECT status, total_records, failed_records, snow_ticket_id, status_details"
        " FROM mdm.bbu_history ORDER BY bbu_id"
    ) == [("COMPLETED", 3, 2, "INC001", None), ("COMPLETED", 2, 0, "INC001", "corrects 1")]
    query = "SELECT bbu_id, bbu_record_sequence_number FROM mdm.bbu_error_history ORDER BY 2"
    assert bbu.sql(query) == [(1, "20"), (1, "30")]


def test_duplicates_are_listed_in_the_error_workbook_but_are_not_sent_back_with_it(bbu, caplog):
    link, delink = (f"NEW1,Yard,NL,,,,,,,,,,A,CUST001,{action}" for action in ("LINK", "DELINK"))
    rows = [link, link, delink, "NEW2,Dock,XX,,,,,,,,,,A"]
    upload(bbu, FACILITY, filled(written(bbu, "template", FACILITY), rows))
    errors = written(bbu, "rejects", 1)
    assert sheets(errors)["Duplicates"][3:] == [["Row 3", "it repeats the row with Sequence Number 10"]]
    assert [row[0] for row in sheets(errors)["Records"][1:]] == ["40"]
    upload(bbu, FACILITY, typed_over(errors, "D2", "NL"))
    assert (bbu.changes("facility"), bbu.changes("facility_customer")) == ([(1, "insert")], [])
    assert "not sheet" not in caplog.text


@pytest.mark.parametrize("day", ["01/02/2025", "tomorrow"])
def test_a_wrong_date_is_explained_by_an_example(bbu, day):
    bbu.send("BLK_CUST_RELATIONSHIP", [["CUST002", "CUST003", "BRANCH", day]])
    reason = sheets(written(bbu, "rejects", 1))["Records"][1][-2]
    assert reason == "Valid From: must be a date, written like 2025-01-31"
