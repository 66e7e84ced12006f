import pytest

from tests.formats.xlsx_samples import records, request_type, workbook

KIND = 'fields = [{ name = "payee" }, { name = "city" }, { name = "amount" }]'
ROWS = [["payee", "city", "amount"], ["Al", "Oslo", 0.1], ["Bo", "Rome", 0.2], ["Cy", "Bern", 5]]


def faults(rows, kind=KIND):
    return [record["fault"] for record in records(workbook(rows), request_type(kind))]


@pytest.mark.parametrize(
    "last",
    [
        ["Total", None, 5.3],
        [None, "Total", 5.3],
        [None, None, 5.3],
        ["Total EUR", "3 payees", 5.3],
        ["Yhteensä", None, 5.3],
    ],
)
def test_a_row_of_typed_totals_fails(last):
    *others, total = faults([*ROWS, last])
    assert others == [None] * 3 and "row of totals" in str(total)


def test_a_total_of_one_record_in_two_columns_fails():
    kind = 'fields = [{ name = "payee" }, { name = "amount", type = "decimal" }]'
    assert "row of totals" in str(faults([["payee", "amount"], ["Al", 5], ["Total:", 5]], kind)[1])


@pytest.mark.parametrize("last", [["Di", "Graz", 5.3], ["Total", "Paris", 7], ["Di", None, 7]])
def test_a_record_with_only_one_sign_of_a_total_is_read(last):
    assert faults([*ROWS, last]) == [None] * 4


def test_ids_that_add_up_make_no_total():
    rows = [ROWS[0], [1, "Oslo", 4], [2, "Rome", 5], [3, "Total", 6]]
    assert faults(rows) == [None] * 3


def test_the_sum_is_carried_from_block_to_block(monkeypatch):
    monkeypatch.setattr("ftran.formats.xlsx.format.MAX_CELLS", 3)
    assert [bool(fault) for fault in faults([*ROWS, [None, None, 5.3]])] == [False, False, False, True]
