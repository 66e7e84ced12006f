import io
import json

import polars as pl
import pytest

from ftran.errors import Code
from ftran.formats.reading import Reading
from tests.formats.samples import named_rows, read, refusal, shipped

MT940 = shipped("MT940")
PAGE_1 = """\
:20:REF1
:25:NL00BANK0123456789
:28C:1/1
:60F:D261231EUR100,
:61:2612310102C250,5NTRFINV 7/8//B1
MORE DETAILS
:86:FIRST LINE
:20:15 IS A TIME
-
- A DASH
:61:2701021231DR10,NMSCNONREF
:61:270102RCR0,50S103X//B3
:86:ONE
:86:TWO
:62M:C270102EUR140,00
"""
PAGE_2 = """\
:20:REF1
:25:NL00BANK0123456789
:28C:1/2
:60M:C270102EUR140,00
:61:270102    RD000000000001,25FCHG
:62F:C270102EUR141,25
:64:D270102EUR5,
:65:C270103EUR6,
:65:C270104EUR7,
:86:NEW RATES FROM
:20:00 TODAY
"""
EMPTY = ":20:REF2\n:25:99\n:28:7\n:60F:C270102JPY5,\n:62F:C270102JPY5,\n"
MESSAGES = [PAGE_1, PAGE_2, EMPTY]
SHOWN = (
    "statement",
    "value_date",
    "booking_date",
    "amount",
    "reversal",
    "code",
    "customer_reference",
    "bank_reference",
)
ROWS = [
    ("1/1", "2026-12-31", "2027-01-02", "250.50", "false", "NTRF", "INV 7/8", "B1"),
    ("1/1", "2027-01-02", "2026-12-31", "-10.00", "false", "NMSC", "NONREF", None),
    ("1/1", "2027-01-02", None, "-0.50", "true", "S103", "X", "B3"),
    ("1/2", "2027-01-02", None, "1.25", "true", "FCHG", None, None),
]
BLOCKS = "{1:F01BANKNL2AAXXX0000000000}{2:O940BANKNL2AXXXXN}{3:{108:A}}{4:"
ENVELOPES = {
    "bare": ("", ""),
    "dashes": ("", "-\n"),
    "preamble": ("BANKNL2A\n940\nBANKNL2A\n", "-XXX\n\n"),
    "swift": (BLOCKS + "\n", "-}{5:{CHK:0}}\n"),
    "swift, run together": ("\x01" + BLOCKS, "-}\x03"),
}


def wrapped(messages, envelope="dashes"):
    before, after = ENVELOPES[envelope]
    return "".join(before + message + after for message in messages)


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_entries_are_read_by_the_specification_and_any_of_them_make_a_valid_file(envelope):
    for line_end, block_bytes in (("\n", 2**20), ("\r\n", 400)):
        content = wrapped(MESSAGES, envelope).replace("\n", line_end)
        result = read(content, MT940, block_bytes)
        assert named_rows(result, *SHOWN) == ROWS
        assert named_rows(result, "supplementary", "text")[:3] == [
            ("MORE DETAILS", "FIRST LINE\n:20:15 IS A TIME\n-\n- A DASH"),
            (None, None),
            (None, "ONE\nTWO"),
        ]
    assert named_rows(read(result.subset([2, 4]), MT940), *SHOWN) == [ROWS[1], ROWS[3]]
    kept = []
    list(Reading(io.BytesIO(content.encode()), MT940, {}, kept.append))
    groups = pl.concat(kept)
    assert groups["records"].to_list() == [3, 1, 0]
    assert json.loads(groups["header"][0])["opening_balance"] == "-100.00"
    footer = json.loads(groups["footer"][1])
    assert (footer["available_balance"], footer["forward_balances"]) == ("-5.00", "C270103EUR6, C270104EUR7,")
    assert footer["information"].startswith("NEW RATES FROM\n:20:00 TODAY")


def test_a_subset_has_its_own_closing_balance_and_no_empty_envelopes():
    subset = read(wrapped(MESSAGES, "swift"), MT940).subset([2]).decode()
    head = PAGE_1[: PAGE_1.index(":61:")]
    assert subset == wrapped([f"{head}:61:2701021231DR10,NMSCNONREF\n:62M:D270102EUR110,00\n"], "swift")


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (PAGE_1.replace("RCR", "RDR"), Code.TOTAL_MISMATCH, "closing balance (line 15)"),
        (PAGE_1.replace("C270102EUR", "C270102USD"), Code.TOTAL_MISMATCH, "closing balance"),
        (PAGE_1.replace("250,5", "250.5"), Code.TOTAL_MISMATCH, "entry (:61:) on line 5"),
        (PAGE_1.replace("140,00", "140.00"), Code.TOTAL_MISMATCH, "closing balance on line 15"),
        (PAGE_1[: PAGE_1.index(":62M:")], Code.NO_FOOTER, "at its end"),
        (PAGE_1[: PAGE_1.index(":62M:")] + PAGE_2, Code.NO_FOOTER, "before line 18"),
        (wrapped([PAGE_1]) + ":20:REF", Code.UNREADABLE, "no account"),
        (wrapped([PAGE_1, " " + EMPTY.replace("\n", "\n ")]), Code.UNREADABLE, "do not begin their lines"),
        (wrapped([PAGE_1], "swift") + BLOCKS, Code.NO_FOOTER, "cut short"),
        (PAGE_1 + ":61:270102C1,NTRFX\n", Code.NO_HEADER, "before line 16"),
        (PAGE_1.replace(":60F:D261231EUR100,", ":34F:EUR0,"), Code.UNREADABLE, "no opening balance"),
        (EMPTY.replace(":25:99\n", ""), Code.UNREADABLE, "no account"),
        (PAGE_1 + PAGE_2.replace("EUR14", "EUR15"), Code.TOTAL_MISMATCH, "one may be missing"),
        ("id,amount\n1,2\n", Code.UNREADABLE, "no MT940 statement"),
    ],
    ids=range(14),
)
def test_an_altered_file_is_refused(content, code, words):
    error = refusal(content, MT940)
    assert (error.code, words in error.message) == (code, True), error.message


def test_the_end_of_february_may_be_written_as_in_a_month_of_30_days():
    entries = "".join(f":61:{days}C0,NMSC\n" for days in ("2802300230", "2702290301", "2702280000"))
    result = read(EMPTY.replace(":62F:", entries + ":62F:"), MT940)
    assert named_rows(result, "value_date", "booking_date") == [
        ("2028-02-29", "2028-02-29"),
        ("2027-02-28", "2027-03-01"),
        ("2027-02-28", None),
    ]


def test_damaged_entries_that_cancel_out_are_not_lost():
    content = EMPTY.replace(":62F:", ":61: 270102C5,NMSC\n:61: 270102D5,NMSC\n:62F:")
    assert "entry (:61:) on line 5" in refusal(content, MT940).message
