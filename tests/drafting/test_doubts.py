"""A draft states nothing that its sample does not show, and holds for the next day's file."""

import io
import json
import re

import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.formats.reading import Reading
from tests.drafting.samples import delimited, drafted, xlsx
from tests.formats.samples import Result


def tried(sample, extension=".csv", next_file=None):
    """The fields' names, the rows that the draft reads, and its CHECK lines."""
    text, toml = drafted(sample, extension)
    kind = RequestType.build(TypeSource("T", text, {})).for_feed([])
    checks = re.sub(r"\n# ?", " ", text.partition("\n\n")[0]).partition("CHECK:")[2]
    content = next_file or sample
    reading = Reading(io.BytesIO(content.encode() if isinstance(content, str) else content), kind, {})
    return [field["name"] for field in toml["fields"]], Result(kind, reading, list(reading)).rows, checks


def test_a_plain_sample_has_nothing_to_check():
    assert tried("who,amount,note\nAl,1.50,Total Energies\nBo,2.00,\n")[2] == ""


def test_a_column_that_is_empty_in_the_sample_has_a_field():
    _, rows, checks = tried("A,1.50, ,x,\nB,2.00, ,y,\n", next_file="C, ,90.00,z,late\n")
    assert rows == [("C", None, "90.00", "z", "late")] and "column_3, column_5" in checks


def test_a_sheets_column_without_a_name_has_a_field_or_a_check():
    rows = [["x", 1.5]] * 120 + [["y", 2.5, "late", None, "aside"], ["z", 3.5]]
    names, rows, checks = tried(xlsx(["who", "amount"], rows), ".xlsx")
    assert (names[2:], rows[120]) == (["column_3"], ("y", "2.5", "late")) and "column 5" in checks


@pytest.mark.parametrize(("write", "extension"), [(xlsx, ".xlsx"), (delimited, ".csv")])
def test_two_rows_of_names_make_one_name_for_each_column(write, extension):
    rows = [["", "Net", "Tax", "Net", "Tax"], ["Al", 1.5, 2.5, 3.5, 4.5], ["Bo", 5.5, 6.5, 7.5, 8.5]]
    names, rows, checks = tried(write(["Payee", "Goods", "", "Freight", ""], rows), extension)
    assert names == ["payee", "goods_net", "goods_tax", "freight_net", "freight_tax"]
    assert rows == [("Al", "1.5", "2.5", "3.5", "4.5"), ("Bo", "5.5", "6.5", "7.5", "8.5")]
    assert "Lines 1 and 2" in checks


def test_a_row_that_may_be_units_stays_a_record_and_is_named():
    _, rows, checks = tried("who,load\n,kg\nAl,1.5\nBo,2.5\n")
    assert len(rows) == 3 and "Line 2 has words" in checks


@pytest.mark.parametrize(
    "sample",
    [
        "Al,Oslo\nBo,Rome\n",
        "Al,Oslo,\nBo,Rome,1.50\n",
        "Al,Oslo,n/a\nBo,Rome,1.50\n",
        "INV-1,Al,Oslo,waived\nINV-2,Bo,Rome,1.50\n",
    ],
)
def test_names_that_may_be_a_record_are_named(sample):
    assert "Line 1 is taken for the column names" in tried(sample)[2]


def test_whole_numbers_keep_the_next_days_zeros():
    _, rows, checks = tried("symbol;betrag\n1148;-1,50\n3558;2,00\n", next_file="symbol;betrag\n0308;1,25\n")
    assert rows == [("0308", "1.25")] and "symbol" in checks


@pytest.mark.parametrize("names", ["amount;x;y", "a;x;y"])
def test_one_value_with_a_point_leaves_the_amounts_decimal(names):
    text, toml = drafted(f"{names}\n-3,49;1000.123;1.234\n12,00;;\n")
    assert [field.get("type") for field in toml["fields"]] == ["decimal", None, None]
    assert toml["file"]["decimal_mark"] == "," and "their type: x, y" in text


def test_balances_and_totals_among_the_records_are_named():
    sample = (
        "Day,Account,Payee,Amount\nOpening balance,,,10.00\n"
        + "2026-01-13,Giro,Balance Gym,-1.00\n" * 150
        + "January,,,-150.00\nTOTAL OUT,,,-150.00\nNET TOTAL,,,-140.00\n"
    )
    assert "read as records: 2, 153, 154, 155." in tried(sample)[2]


BALANCES = "<Bal><Cd>OPBD</Cd><Amt>9.00</Amt></Bal><Bal><Cd>CLBD</Cd><Amt>5.00</Amt></Bal>"
ENTRY = "<Ntry><Amt>4.00</Amt><Side>DBIT</Side><Ref>E1</Ref></Ntry>"


@pytest.mark.parametrize(
    ("inside", "record", "other"),
    [
        (BALANCES + ENTRY, "Ntry", "Bal"),
        (BALANCES + "<Ntry><Amt>4.00</Amt></Ntry>", "Bal", "Ntry"),
        (BALANCES.replace("Bal>", "Limit>") + ENTRY, "Limit", "Ntry"),
    ],
)
def test_an_element_that_may_be_the_record_instead_is_named(inside, record, other):
    checks = tried(f"<Doc><Stmt><Id>S</Id>{inside}</Stmt></Doc>", ".xml")[2]
    assert f"{record} is taken for it. Beside it: {other}." in checks


@pytest.mark.parametrize("count", [1, 3])
def test_cells_that_an_attribute_names_are_fields(count):
    row = '<row><field name="id">07</field><field name="Home town">Oslo</field><field name="x"/></row>'
    names, rows, _ = tried(f"<resultset>{row * count}</resultset>", ".xml")
    assert (names, rows) == (["id", "home_town", "x"], [("07", "Oslo", None)] * count)


@pytest.mark.parametrize(
    ("sample", "names"),
    [
        ('{"columns": [{"name": "who"}, {"name": "n"}], "data": [["a", 1.10]]}', ["who", "n"]),
        ('{"data": [["a", 1.10]], "fields": ["who", "n"]}', ["who", "n"]),
        ('[["a", 1.10]]', ["column_1", "column_2"]),
        ('["a", 1.10]\n["a", 1.10]\n', ["column_1", "column_2"]),
        ('[[{"who": "a"}, 1.10]]', ["who", "column_2"]),
    ],
)
def test_records_that_are_arrays_are_drafted(sample, names):
    found, rows, checks = tried(sample, ".json")
    assert (found, set(rows)) == (names, {("a", "1.10")}) and "The records are arrays" in checks


def test_an_array_that_may_hold_names_or_the_records_is_named():
    assert "first array may name" in tried('[["who", "n"], ["a1", 1]]', ".json")[2]
    sample = json.dumps({"balances": [{"a": 1}, {"a": 2}], "entries": [{"b": 1}]})
    assert "entries is an array too" in tried(sample, ".json")[2]
