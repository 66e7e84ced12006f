"""Error workbooks whose rows were sorted, deleted or copied before they came back."""

import re

from tests.uploads.conftest import edited, first_sheet, xlsx


def rearranged(workbook, *rows):
    """Each is a row's number in the workbook, the count that it has, and the one typed over that."""
    found = re.findall(r"<row .*?</row>", first_sheet(workbook), re.S)
    moved = [
        re.sub(r'( r="[A-Z]*)\d+"', rf'\g<1>{place}"', found[number - 1]).replace(f">{old}<", f">{new}<")
        for place, (number, old, new) in enumerate(rows, 2)
    ]
    return edited(workbook, "".join(found[1:]), "".join(moved))


def replaced_by(stock):
    query = "SELECT corrected_by_record FROM ftran.file_request_detail WHERE file_id = 1 ORDER BY record_no"
    return [number for (number,) in stock.site.sql(query)]


def errors_of(stock, *rows):
    stock.run("1.xlsx", xlsx(*rows))
    return stock.written("rejects", 1)


def test_rows_that_are_deleted_stay_failed_however_the_rest_are_sorted(stock):
    errors = errors_of(stock, "1,a,x,", "2,b,y,", "3,c,z,")
    stock.upload("fixed.xlsx", rearranged(errors, (4, "z", 3), (2, "x", 1)))
    stock.advance()
    assert (stock.counts(), replaced_by(stock)) == ({"a": 1, "c": 3}, [2, None, 1])
    assert stock.site.statuses(1) == ["IGNORE", "ERROR", "IGNORE"]


def test_sorting_the_fixes_of_one_key_does_not_let_the_older_one_win(stock):
    errors = errors_of(stock, "1,a,x,", "2,a,y,")
    stock.upload("fixed.xlsx", rearranged(errors, (3, "y", 2), (2, "x", 1)))
    stock.advance()
    assert (stock.counts(), stock.site.statuses(2)) == ({"a": 2}, ["PROCESSED", "ERROR"])
    assert stock.site.records(2)[1]["error_message"].endswith("record 1 of file 2 has set count")


def test_a_row_that_is_copied_replaces_no_other_record(stock):
    errors = errors_of(stock, "1,a,x,", "2,b,y,")
    for rows in ([(2, "x", 1), (2, "x", 1), (3, "y", 2)], [(2, "x", 1), (2, "x", 1)]):
        file = stock.upload("fixed.xlsx", rearranged(errors, *rows))
        stock.advance()
        assert (file.error_code, stock.counts(), replaced_by(stock)) == ("CANNOT_CORRECT", {}, [None, None])
