import io
import re

import pytest

from ftran.formats.xlsx.package import GUIDE_SHEET
from ftran.records.columns import ORIGINAL_ROW
from ftran.reports import template
from ftran.reports.workbooks import CHANGED_LATER, REASONS
from tests.uploads.conftest import CODE, NAMES, csv, edited, first_sheet, sheets, xlsx


def with_row(template, *texts, row=2):
    cells = "".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in texts)
    return edited(template, "</sheetData>", f'<row r="{row}">{cells}</row></sheetData>')


def test_a_template_names_and_explains_its_columns(stock):
    template = stock.written("template", CODE)
    found = sheets(template)
    assert found["Records"] == [NAMES]
    assert ["Item", "Required", "What was counted", "One of: 007, a, b, c, d, e."] in found[GUIDE_SHEET]
    assert ["Count", "Optional", "A whole number. At least 0."] in found[GUIDE_SHEET]
    assert re.search(
        r'type="list"[^>]*sqref="B2:B1048576"><formula1>[^<]*\$A\$1:\$A\$5', first_sheet(template)
    )


@pytest.mark.parametrize("file", ["", 'sheet = "Stock"', "sheet = 1\nskip_lines = 2"])
def test_a_filled_template_runs_without_a_warning(stock, file):
    stock.define(file=file)
    done = stock.run("1.xlsx", with_row(stock.written("template", CODE), 1, "007", 5, row=9))
    assert (stock.counts(), "WARNING" in done.stderr) == ({"007": 5}, False)


def test_the_template_of_another_type_is_refused_with_both_names(stock):
    stock.define(code="OTHER")
    file = stock.upload("1.xlsx", with_row(stock.written("template", "OTHER"), 1, "a", 5))
    assert (file.error_code, stock.counts()) == ("WRONG_TEMPLATE", {})
    assert f"of OTHER, not of {CODE}" in file.error_message


def test_a_type_that_takes_no_workbook_has_no_template(site):
    site.request_type('process = false\n[[fields]]\nname = "a"')
    assert "has no template" in site.ftran("template", "T", "-o", site.home / "t.xlsx").stderr


def test_a_template_under_another_extension_is_wrong_usage(stock):
    done = stock.site.ftran("template", CODE, "-o", stock.site.home / "t.csv")
    assert (done.exit, "must end in .xlsx" in done.stderr) == (2, True)


@pytest.mark.parametrize(("name", "make"), [("1.xlsx", xlsx), ("1.csv", csv)])
def test_the_error_workbook_has_the_failed_rows_as_text_with_reasons_and_flags(stock, name, make):
    stock.run(name, make("1,b,1,", "2,a,-1,=1+1", "3,a,3,", "4,b,x,"))
    errors = stock.written("rejects", 1)
    head, first, second = sheets(errors)["Records"]
    assert head == [*NAMES, REASONS, CHANGED_LATER, ORIGINAL_ROW]
    assert first == [
        "2",
        "a",
        "-1",
        "=1+1",
        "Count: must be at least 0",
        f"Row 4 of {name} changed it since.",
        "3",
    ]
    assert (second[:3], second[4:]) == (["4", "b", "x"], ["5"])
    styles = dict(re.findall(r'<c r="(\w+)" s="(\d+)"', first_sheet(errors)))
    assert styles["A2"] == styles["B2"] != styles["C2"] == styles["C3"]
    assert "<f>" not in first_sheet(errors)


def test_text_that_looks_like_markup_stays_text(stock):
    stock.run("1.csv", csv("1,a,x,<r>a & b</r>"))
    assert sheets(stock.written("rejects", 1))["Records"][1][3] == "<r>a & b</r>"


@pytest.mark.parametrize("way", ["upload", "drop", "correct"])
def test_a_fixed_error_workbook_corrects_its_file_once(stock, way):
    stock.run("1.xlsx", xlsx("1,a,1,", "2,b,x,", "3,c,y,"))
    fixed = edited(stock.written("rejects", 1), "<t>x</t>", "<t>2</t>")
    path = stock.site.drop("1.xlsx", fixed, "fixes")
    send = {
        "upload": lambda: stock.site.ftran("upload", path, "--request-type", CODE, "--json"),
        "drop": lambda: stock.run("1.xlsx", fixed),
        "correct": lambda: stock.site.ftran("correct", 1, path, "--json"),
    }[way]
    assert send().counts == (1, 1, 0, 0)
    assert [record["corrected_by"] for record in stock.site.records(1)] == [None, 2, 2]
    head, row = sheets(stock.written("rejects", 2))["Records"]
    assert (head, row[:3]) == ([*NAMES, REASONS, CHANGED_LATER, ORIGINAL_ROW], ["3", "c", "y"])
    assert send().counts == (0, 1, 1, 0)
    assert stock.counts() == {"a": 1, "b": 2}


def test_an_error_workbook_corrects_no_other_file(stock):
    stock.run("1.csv", csv("1,a,x,"))
    stock.run("2.csv", csv("1,b,y,"))
    errors = stock.written("rejects", 1)
    done = stock.site.ftran("correct", 2, stock.site.home / "out.xlsx", "--json")
    assert (done.file["error_code"], stock.site.statuses(2)) == ("CANNOT_CORRECT", ["ERROR"])
    stock.site.sql("UPDATE ftran.file_request SET sha256 = 'of another database' WHERE file_id = 1")
    assert stock.upload("3.xlsx", errors).corrects_file_id is None


def test_a_line_with_shifted_cells_fails_again_until_it_is_looked_at(stock):
    stock.run("1.csv", csv("1,a,1,000,note"))
    errors = stock.written("rejects", 1)
    assert "The line was: 1,a,1,000,note" in sheets(errors)["Records"][1][-2]
    assert stock.run("2.xlsx", errors).counts == (0, 1, 0, 0)


def test_a_cancelled_file_gives_the_rows_that_were_not_tried(stock):
    stock.upload("1.csv", csv("1,a,1,"))
    stock.site.sql("DROP TABLE stock")
    stock.advance()
    stock.site.ftran("cancel", 1)
    assert sheets(stock.written("rejects", 1))["Records"][1][:3] == ["1", "a", "1"]


def test_a_template_can_be_written_to_a_stream(stock):
    stream = io.BytesIO()
    template.write(stream, stock.engine().home.request_type(CODE))
    assert sheets(stream.getvalue())["Records"] == [NAMES]


def test_reasons_name_columns_and_lists_as_the_template_does(site):
    site.sql("CREATE TABLE unit_size (code text)")
    site.request_type("""
        process = false
        file = { also = ["xlsx"] }
        fields = [
          { name = "a", source = "Size", references = "unit_size.code" },
          { name = "b", source = "Count", required_with = "a" },
        ]""")
    site.drop("1.csv", "Size,Count\nXL,\n")
    site.run()
    site.ftran("rejects", 1, "-o", site.home / "out.xlsx")
    reasons = sheets((site.home / "out.xlsx").read_bytes())["Records"][1][-2]
    assert reasons == "Size: is not a known unit size\nCount: is required when Size has a value"
