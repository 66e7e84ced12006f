import gzip

import pytest

from tests.uploads.conftest import CODE, csv, xlsx


def test_each_file_is_read_as_its_extension_says(stock):
    stock.site.drop("1.CSV.gz", gzip.compress(csv("1,a,1,")))
    stock.site.drop("2.psv", "left alone")
    assert stock.run("3.xlsx", xlsx("1,b,2,")).exit == 0
    assert stock.counts() == {"a": 1, "b": 2}
    assert [stock.site.records(file)[0]["fields"]["item"] for file in (1, 2)] == ["a", "b"]


def test_the_same_records_in_another_format_are_a_duplicate(stock):
    stock.run("1.xlsx", xlsx("1,007,1,", "2,b,,x"))
    assert stock.run("2.csv", csv("1,007,1,", "2,b,,x")).file["error_code"] == "DUPLICATE_FILE"


def test_a_csv_corrects_a_workbook(stock):
    stock.run("1.xlsx", xlsx("1,a,1,", "2,b,x,"))
    fixed = stock.site.drop("fixed.csv", csv("1,a,1,", "2,b,2,"), "fixes")
    assert stock.site.ftran("correct", 1, fixed, "--json").counts == (1, 0, 1, 0)


def test_rejects_are_never_written_under_the_name_of_another_format(stock):
    stock.run("1.csv", csv("1,a,1,", "2,b,x,"))
    done = stock.site.ftran("rejects", 1, "-o", stock.site.home / "out.txt")
    assert (done.exit, "ends in .csv" in done.stderr) == (1, True)
    assert stock.written("rejects", 1, name="out.csv") == csv("2,b,x,")


@pytest.mark.parametrize("file", ['format = "json"\nalso = ["csv"]', 'also = ["csv"]'])
def test_also_takes_only_other_tabular_formats(site, file):
    site.request_type(f"process = false\n[file]\n{file}", CODE)
    assert site.run(code=CODE).json["error_code"] == "INVALID_CONFIG"
