import logging
import random

import pytest

from ftran.errors import Code, FtranError
from tests.formats.samples import named_rows, read, refusal, request_type, shipped

BAI2 = shipped("BAI2")


def statement(*groups, header="01,BANK,ACME,270104,0630,1,,,2/"):
    """A group is its 02 and its accounts. An account is its records, each with what it adds to the total."""
    lines, file_total = [header], 0
    for group_header, *accounts in groups:
        group, group_total = [group_header], 0
        for account in accounts:
            own = [line for text, _ in account for line in text.split("\n")]
            total = sum(amount for _, amount in account)
            group += [*own, f"49,{total},{len(own) + 1}/"]
            group_total += total
        lines += [*group, f"98,{group_total},{len(accounts)},{len(group) + 1}/"]
        file_total += group_total
    return "\n".join([*lines, f"99,{file_total},{len(groups)},{len(lines) + 1}/", ""])


GROUP = "02,ACME,BANK,1,270103,,,2/"
FIRST = [
    ("03,111,,010,-900000,,,190,70,2,D,2,0,30,1,40,110/\n88,5,,S,1,2,2,072,+8,,V,270105,1200/", -899917),
    ("16,165,150000,Z,B1,C1,ACME, INC. 12/16,2026 A/C 1/88,5", 150000),
    ("16,115,1000,S,500,300,200/\n88,B2,C2,LOCKBOX 7   /\n88,SECOND, LINE/", 1000),
    ("16,475,2550,V,270105,0900,,1042,/", 2550),
    ("16,195,900,D,2,0,400/\n88,1,500,B4,,WIRE", 900),
    ("16,890,,,,,RATES CHANGE", 0),
    ("16,935,1/", 1),
    ("16,975,2,,,,FEE", 2),
]
YEN = [("03,222,JPY,015,5,,/", 5), ("16,301,500,0,,,", 500)]
DINAR = [("03,333/", 0), ("16,699,1234,1,,,É", 1234)]
FILE = statement(
    [GROUP, FIRST, [("03,444,USD,010,7,,,015,7,,/", 14)]], ["02,,BANK,1,270103,,KWD/", YEN, DINAR]
)
SHOWN = (
    "account",
    "amount",
    "currency",
    "value_date",
    "availability",
    "bank_reference",
    "customer_reference",
    "text",
)
ROWS = [
    ("111", "1500.00", "USD", None, None, "B1", "C1", "ACME, INC. 12/16,2026 A/C 1/88,5"),
    ("111", "10.00", "USD", None, "500,300,200", "B2", "C2", "LOCKBOX 7\nSECOND, LINE"),
    ("111", "-25.50", "USD", "2027-01-05", "270105,0900", None, "1042", None),
    ("111", "9.00", "USD", None, "2,0,400,1,500", "B4", None, "WIRE"),
    ("111", "0.00", "USD", None, None, None, None, "RATES CHANGE"),
    ("111", "0.01", "USD", None, None, None, None, None),
    ("111", "-0.02", "USD", None, None, None, None, "FEE"),
    ("222", "500", "JPY", None, None, None, None, None),
    ("333", "-1.234", "KWD", None, None, None, None, "É"),
]


def in_80_bytes(text, line_end):
    return "".join(
        line.ljust(80) + line_end for line in text.replace(",1,,,2/", ",1,80,1,2/", 1).splitlines()
    )


@pytest.mark.parametrize(
    "content",
    [
        FILE,
        "\ufeff" + FILE.replace("\n", "\r\n\r\n") + "\x1a",
        in_80_bytes(FILE, "\n"),
        in_80_bytes(FILE, "").rstrip(),
    ],
    ids=["plain", "windows", "padded", "no line ends"],
)
def test_details_are_read_by_the_specification_and_any_of_them_make_a_valid_file(content):
    for block_bytes in (300, 2**20):
        result = read(content, BAI2, block_bytes)
        assert named_rows(result, *SHOWN) == ROWS
        chosen = sorted(random.Random(block_bytes).sample(range(1, 10), 4))
        assert named_rows(read(result.subset(chosen), BAI2), *SHOWN) == [ROWS[n - 1] for n in chosen]
    assert read(result.subset([]), BAI2).rows == []


def test_records_may_share_a_line_and_trailers_may_be_continued():
    content = statement([GROUP, [("03,1,USD/", 0), ("16,165,5,Z,,,A/\n88,B/", 5), ("16,475,7,Z,,,C/", 7)]])
    continued = content.replace("49,12,5/", "49,12/\n88,6/").replace("98,12,1,7", "98,12,1,8")
    for written in (
        content.replace("\n", ""),
        content.replace("\n", "  "),
        continued.replace("1,9/", "1,10/"),
    ):
        result = read(written, BAI2)
        assert named_rows(result, "amount", "text") == [("0.05", "A\nB"), ("-0.07", "C")]
        assert result.subset([1, 2]).decode() == content


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("16,475,2550", "16,475,2551", Code.TOTAL_MISMATCH, "of the account"),
        ("16,475,2550", "16,475,25.50", Code.TOTAL_MISMATCH, "an amount on line 9"),
        ("88,SECOND, LINE/\n", "", Code.COUNT_MISMATCH, "number of records in the account is 12"),
        ("98,1739,2", "98,1739,3", Code.COUNT_MISMATCH, "number of accounts"),
        ("98,1739", "98,1738", Code.TOTAL_MISMATCH, "of the group"),
        ("\n99,-", "\n99,", Code.TOTAL_MISMATCH, "of the file"),
        ("49,14,2/\n", "", Code.NO_FOOTER, "statement footer (49)"),
        ("03,333/\n", "", Code.NO_HEADER, "statement header (03)"),
        (FILE[FILE.index("\n99,") :], "", Code.NO_FOOTER, "cut short"),
        ("01,BANK", "Dear customer\n01,BANK", Code.UNREADABLE, "Line 1 of the file is no BAI2 record"),
        (FILE, FILE + FILE, Code.UNREADABLE, "second header"),
        (FILE, "", Code.NO_HEADER, "no header"),
    ],
    ids=range(12),
)
def test_an_altered_file_is_refused(old, new, code, words):
    error = refusal(FILE.replace(old, new), BAI2)
    assert (error.code, words in error.message) == (code, True), error.message


@pytest.mark.parametrize("end", [",,/", ",,,/", ",,,", ",,,,,,/", ",,,,000,0,/"])
def test_an_account_record_may_have_empty_fields_before_its_continuation(end):
    account = [(f"03,1,USD,010,5{end}\n88,015,14,,/", 19), ("16,165,9/", 9)]
    kind = "file.format = 'bai2'\nfields = [{ name = 'opening_balance' }, { name = 'closing_balance' }]"
    assert read(statement([GROUP, account]), kind).rows == [("0.05", "0.14")]


def test_a_detail_without_a_direction_or_a_funds_type_fails_alone():
    details = [("16,010,5,Z/", 5), ("16,165,5,X,,,/", 5), ("16,165,5,D,x/", 5), ("16,165,5/", 5)]
    rows = read(statement([GROUP, [("03,1/", 0), *details]]), BAI2).rows
    assert [row[:14] for row in rows[:3]] == ["The type code ", "The funds type", "The funds type"]
    assert rows[3][4] == "0.05"
    (signed,) = read(statement([GROUP, [("03,1/", 0), ("16,475,-5/", -5)]]), BAI2).rows
    assert signed.startswith("A debit's amount has a minus sign")


def test_balances_must_agree_where_the_item_counts_show_that_no_detail_is_left_out(caplog, monkeypatch):
    def account(summary, total):
        return statement([GROUP, [(f"03,1,,{summary}/", total), ("16,165,30/", 30), ("16,475,10/", 10)]])

    monkeypatch.setattr(logging.getLogger("ftran"), "propagate", True)
    whole = account("010,100,,,015,120,,,100,30,1,,400,10,1,", 260)
    read(read(whole, BAI2).subset([1]), BAI2)
    assert "total credits and debits" in refusal(whole.replace("16,475", "16,175"), BAI2).message
    assert (
        "closing balances" in refusal(account("010,100,,,015,121,,,100,30,1,,400,10,1,", 261), BAI2).message
    )
    assert len(read(account("100,50,2,", 50), BAI2).rows) == 2, "Its count is of credits alone."
    assert not caplog.text
    read(account("010,100,,,015,121,,", 221), BAI2)
    assert "do not lead from the opening to the closing balance" in caplog.text


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ('fields = [{name = "amout"}]', "amount"),
        ('fields = [{name = "amount", type = "decimal", implied_decimals = 2}]', "come with their point"),
        ('footer = {tag = "99"}', "checked without that"),
    ],
)
def test_a_mistake_in_the_request_type_is_named(toml, words):
    with pytest.raises(FtranError) as raised:
        request_type('file = {format = "bai2"}\n' + toml)
    assert words in raised.value.hint
