from decimal import Decimal

import pytest

from ftran.errors import Code, FtranError
from ftran.records.columns import RECORD_SCHEMA, cell
from tests.formats.samples import read, refusal, request_type

KIND = """
fields = [{name = "id"}, {name = "amount", type = "decimal"}]
header = {tag = "HDR", sequence = 3, values = {day = 2}}
footer = {tag = "TRL", count = 2, totals = {amount = 3}}
"""
HEADER, BODY, FOOTER = "HDR,2026-01-02,0042\n", "id,amount\na,0.10\nb,0.2\n", "TRL,2,0.30\n"


@pytest.mark.parametrize("size", [5, 2**20])
@pytest.mark.parametrize("footer", [FOOTER, " TRL , 00002 ,+000.3,x,y\n\n,,\n", '"TRL","2","0.300"'])
def test_header_and_footer_are_checked_and_reported(footer, size):
    result = read(HEADER + BODY + footer, KIND, size)
    assert result.rows == [("a", "0.10", "2026-01-02"), ("b", "0.2", "2026-01-02")]
    assert result.records.columns == [*RECORD_SCHEMA, cell(0), cell(1)]
    assert [row[:3] for block in result.blocks for row in block.lines.rows()] == [
        (0, 1, "HDR"),
        (0, 2, ""),
        (2, 5, "TRL"),
    ]
    reading = result.reading
    assert (reading.total, reading.sequence, reading.totals) == (2, "42", {"amount": Decimal("0.3")})
    assert reading.header == {"sequence": "0042", "day": "2026-01-02"}
    assert Decimal(reading.footer["count"]) == 2


@pytest.mark.parametrize("size", [5, 2**20])
@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        ("", Code.NO_HEADER, "no header (HDR)"),
        (BODY + FOOTER, Code.NO_HEADER, "before its records"),
        ("HEAD,2026-01-02,1\n" + BODY + FOOTER, Code.NO_HEADER, "header (HDR)"),
        (BODY + HEADER + FOOTER, Code.NO_HEADER, "before its records"),
        (HEADER + BODY, Code.NO_FOOTER, "cut short"),
        (HEADER + BODY + "c,-", Code.NO_FOOTER, "cut short"),
        (HEADER + BODY + HEADER + FOOTER, Code.UNREADABLE, "second header, on line 5"),
        (HEADER + BODY + FOOTER + FOOTER, Code.UNREADABLE, "second footer"),
        (HEADER + BODY + FOOTER + "c,0\n", Code.UNREADABLE, "after its footer, on line 6"),
        ('HDR,"a"b,1\n' + BODY + FOOTER, Code.UNREADABLE, "Line 1"),
        (HEADER + BODY + "TRL,3,9\n", Code.COUNT_MISMATCH, "is 2, but its footer (line 5)"),
        (HEADER + BODY + "TRL,two,0.3\n", Code.COUNT_MISMATCH, "not a number"),
        (HEADER + BODY + "TRL,2,0.31\n", Code.TOTAL_MISMATCH, "footer (line 5)"),
        (HEADER + BODY + "TRL,2\n", Code.TOTAL_MISMATCH, "gives none"),
        (HEADER + BODY + "c,1x\nTRL,3,0.3\n", Code.TOTAL_MISMATCH, "amount on line 5"),
        (HEADER + BODY + f"c,{'9' * 38}\nTRL,3,0\n", Code.TOTAL_MISMATCH, "38 digits"),
        (HEADER + "id,amount\n" + f"c,{'9' * 38}\n" * 4 + "TRL,4,0\n", Code.TOTAL_MISMATCH, "38 digits"),
    ],
)
def test_a_file_that_breaks_its_controls_is_refused(content, code, cause, size):
    error = refusal(content, KIND, size)
    assert error.code == code
    assert cause in error.message


def test_amounts_are_quoted_only_where_they_can_be_withheld():
    error = refusal(HEADER + BODY + "TRL,2,77.5\n", KIND)
    assert error.values == "It says 77.5; they add up to 0.30."
    assert "77.5" not in error.message
    assert "0.30" not in error.message


def test_failed_records_count_towards_count_and_totals():
    assert read(HEADER + BODY + "c,1,extra\nd\nTRL,4,1.3\n", KIND).reading.total == 4


@pytest.mark.parametrize("names", ["", "id,amount\n"])
def test_a_file_of_header_and_footer_alone_is_taken(names):
    assert read(f"{HEADER}{names}TRL,0,0.00\n", KIND).reading.totals == {"amount": 0}


def test_sums_are_exact_beyond_floats_and_int64():
    kind = 'fields = [{name = "n", type = "integer"}]\nfooter = {tag = "T", totals = {n = 2}}'
    big = 2**63 - 1
    assert read(f"n\n{big}\n{big}\nT,{2 * big}\n", kind).reading.totals == {"n": 2 * big}


def test_a_header_may_state_partial_and_hash_totals():
    kind = """
    fields = [{name = "side"}, {name = "n", type = "integer"}]
    [header]
    tag = "H"
    count = 2
    count_of = ["H"]
    totals.debits = {field = "n", source = 3, when = "side = 'D' AND n > 0"}
    totals.hash = {field = "n", source = 4, last_digits = 2}
    """
    assert read("H,4,95,05\nside,n\nD,95\nC,100\n,10\n", kind, 7).reading.totals == {"debits": 95, "hash": 5}
    assert refusal("H,2,0,95\nside,n\nD,95\n", kind).code == Code.TOTAL_MISMATCH


def test_a_footer_may_use_a_column_name_and_give_values():
    kind = """
    fields = [{name = "amount", type = "decimal"}]
    footer = {tag = "Total", totals = {amount = "Amount"}, values = {by = 3}}
    """
    assert read(BODY + "Total,0.3,Jo\n", kind).reading.constants == {"by": "Jo"}


def test_with_a_record_tag_an_unknown_line_is_refused():
    kind = 'fields = [{name = "id"}]\n[file]\nrecord_tag = "D"'
    assert read("type,id\nD,1\n", kind).rows == [("1",)]
    assert "Line 3 of the file starts with none of the tags D" in refusal("type,id\nD,1\n,2\n", kind).message


def test_header_and_footer_of_different_files_are_refused():
    kind = 'header = {tag = "H", sequence = 2}\nfooter = {tag = "T", sequence = 2}'
    assert read("H,07\nT,7\n", kind).reading.sequence == "7"
    assert "different sequence" in refusal("H,7\nT,8\n", kind).message


def takes(header, footer, totals):
    assert (header["day"], footer["count"], totals["amount"]) == ("2026-01-02", "2", Decimal("0.3"))


def returns(header, footer, totals):
    return "Too late."


def raises(header, footer, totals):
    raise ValueError("Too late.")


def crashes(header, footer, totals):
    return header["nothing"]


def says_false(header, footer, totals):
    return False


def test_a_validator_sees_header_footer_and_totals():
    assert read(HEADER + BODY + FOOTER, f'validator = "{__name__}:takes"{KIND}').reading.total == 2


@pytest.mark.parametrize(
    ("function", "code", "values"),
    [
        ("returns", Code.VALIDATOR_REFUSED, "Too late."),
        ("raises", Code.VALIDATOR_REFUSED, "Too late."),
        ("crashes", Code.SETUP_FAULT, "'nothing'"),
        ("says_false", Code.SETUP_FAULT, ""),
    ],
)
def test_a_validator_may_refuse_but_its_own_fault_is_not_the_files(function, code, values):
    error = refusal(HEADER + BODY + FOOTER, f'validator = "{__name__}:{function}"{KIND}')
    assert (error.code, error.values) == (code, values)


@pytest.mark.parametrize(
    ("footer", "cause"),
    [
        ('count = 2, count_of = ["X"]', "no line's tag"),
        ('totals = {t = {field = "n", source = 2, when = "m > 1"}}', "names m"),
        ('totals = {t = {field = "n", source = 2, when = "n >"}}', "does not work"),
        ('totals = {t = {field = "n", source = 2, when = "n + 1"}}', "no condition"),
    ],
)
def test_a_control_that_cannot_work_is_a_mistake(footer, cause):
    with pytest.raises(FtranError, match=cause):
        request_type(f'fields = [{{name = "n", type = "integer"}}]\nfooter = {{tag = "T", {footer}}}')
