from decimal import Decimal
from pathlib import Path

import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import Code
from ftran.formats import reading
from tests.formats.samples import read, refusal

PATH = Path(__file__).parents[2] / "config/request_types/NACHA.toml"
NACHA = RequestType.build(TypeSource.read(PATH)).for_feed([])
BANK = 98765432


def entry(code, cents, trace, addendum=None):
    line = f"6{code}{BANK}0{'00123':17}{cents:010}{'ID':15}{'PAYEE':22}  {int(bool(addendum))}{trace:015}"
    return [line, f"705{addendum:80}0001{trace:07}"] if addendum else [line]


def batch(number, entries, debits, credits):
    lines = [line for lines in entries for line in lines]
    return [
        f"5200{'PAYER':36}1234567890PPD{'PAYROLL':16}260105   1{BANK}{number:07}",
        *lines,
        f"8200{len(lines):06}{BANK * len(entries) % 10**10:010}{debits:012}{credits:012}".ljust(94),
    ]


def file(batches, entries, addenda, debits, credits, newline="\n"):
    figures = f"{entries + addenda:08}{BANK * entries % 10**10:010}{debits:012}{credits:012}"
    lines = [
        "101 987654320 1234567892601021200A094101".ljust(94),
        *(line for lines in batches for line in lines),
        f"9000002000001{figures}".ljust(94),
        "9" * 94,
    ]
    return newline.join(lines) + newline


FIRST = batch(1, [entry(22, 1050, 1, "INVOICE 7"), entry(27, 200, 2)], 200, 1050)
# Enough entries for the hash to pass ten digits.
SECOND = batch(2, [entry(37, 1, trace) for trace in range(3, 113)], 110, 0)


@pytest.mark.parametrize("newline", ["\n", "\r\n", ""])
def test_entries_take_the_values_of_their_batch_and_addendum(newline):
    reading.check(NACHA)
    result = read(file([FIRST, SECOND], 112, 1, 310, 1050, newline), NACHA)
    first, _, third = (
        dict(zip((field.name for field in NACHA.fields), row, strict=True)) for row in result.rows[:3]
    )
    assert (first["account"], first["amount"], first["remittance"]) == ("00123", "10.50", "INVOICE 7")
    assert (first["effective_date"], first["entry_class"], first["origin"]) == (
        "2026-01-05",
        "PPD",
        "123456789",
    )
    assert (third["batch_number"], third["remittance"], third["trace_number"]) == ("2", None, f"{3:015}")
    assert result.reading.totals == {
        "entry_hash": BANK * 112 % 10**10,
        "debits": Decimal("3.10"),
        "credits": Decimal("10.50"),
    }


@pytest.mark.parametrize(
    ("old", "new", "code", "cause"),
    [
        (
            "\n627",
            "\n622",
            Code.TOTAL_MISMATCH,
            "batch 1 of the file (from line 2) add up to one total debits",
        ),
        (f"622{BANK}", f"622{BANK + 1}", Code.TOTAL_MISMATCH, "entry_hash"),
        (FIRST[2] + "\n", "", Code.COUNT_MISMATCH, "batch 1"),
        ("\n".join(SECOND) + "\n", "", Code.COUNT_MISMATCH, "in the file"),
    ],
    ids=["direction", "bank", "lost addendum", "lost batch"],
)
def test_an_altered_file_is_refused(old, new, code, cause):
    error = refusal(file([FIRST, SECOND], 112, 1, 310, 1050).replace(old, new), NACHA)
    assert error.code == code
    assert cause in error.message


def test_a_subset_has_its_own_batch_and_file_figures():
    subset = read(file([FIRST, SECOND], 112, 1, 310, 1050), NACHA).subset([1])
    assert subset.decode() == file([batch(1, [entry(22, 1050, 1, "INVOICE 7")], 0, 1050)], 1, 1, 0, 1050)
