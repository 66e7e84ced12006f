from decimal import Decimal

import pytest

from ftran.config.request_type import RequestType, TypeSource
from ftran.errors import Code
from ftran.records.validation import NO_REQUIREMENTS, Validator
from tests.formats.samples import child_rows, named_rows, read, refusal, shipped

NACHA = shipped("NACHA")
BANK = 98765432


def entry(code, cents, trace, addendum=None):
    line = f"6{code}{BANK}0{'00123':17}{cents:010}{'ID':15}{'PAYEE':22}  {int(bool(addendum))}{trace:015}"
    return [line, f"705{addendum:80}0001{trace:07}"] if addendum else [line]


def batch(number, entries, debits, credits, entry_class="PPD", day="260105"):
    lines = [line for lines in entries for line in lines]
    return [
        f"5200{'PAYER':36}1234567890{entry_class}{'PAYROLL':16}{day:6}   1{BANK}{number:07}",
        *lines,
        f"8200{len(lines):06}{BANK * len(entries) % 10**10:010}{debits:012}{credits:012}".ljust(94),
    ]


def file(batches, entries, addenda, debits, credits, newline="\n"):
    figures = f"{entries + addenda:08}{BANK * entries % 10**10:010}{debits:012}{credits:012}"
    lines = [
        "101 987654320 1234567892601021200A094101".ljust(94),
        *(line for lines in batches for line in lines),
        f"9{len(batches):06}{(sum(map(len, batches)) + 11) // 10:06}{figures}".ljust(94),
        "9" * 94,
    ]
    return newline.join(lines) + newline


FIRST = batch(1, [entry(22, 1050, 1, "INVOICE 7"), entry(27, 200, 2)], 200, 1050)
# Enough entries for the hash to pass ten digits.
SECOND = batch(2, [entry(37, 1, trace) for trace in range(3, 113)], 110, 0)


@pytest.mark.parametrize("newline", ["\n", "\r\n", ""])
def test_entries_take_the_values_of_their_batch_and_addendum(newline):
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
        ("\n9000002", "\n9000003", Code.COUNT_MISMATCH, "count of batches"),
        ("\n9000002000012", "\n9000002000011", Code.COUNT_MISMATCH, "count of blocks"),
    ],
    ids=["direction", "bank", "lost addendum", "lost batch", "batches", "blocks"],
)
def test_an_altered_file_is_refused(old, new, code, cause):
    error = refusal(file([FIRST, SECOND], 112, 1, 310, 1050).replace(old, new), NACHA)
    assert error.code == code
    assert cause in error.message


def test_a_subset_has_its_own_batch_and_file_figures():
    subset = read(file([FIRST, SECOND], 112, 1, 310, 1050), NACHA).subset([1])
    assert subset.decode() == file([batch(1, [entry(22, 1050, 1, "INVOICE 7")], 0, 1050)], 1, 1, 0, 1050)


def test_each_class_is_read_by_its_own_layout_and_returns_and_changes_are_no_payments():
    def lines(code, middle, *addenda, digit=0, account="00123"):
        return [
            f"6{code}{BANK}{digit}{account:17}{0:010}{middle:39}1{1:015}",
            *(one.ljust(94) for one in addenda),
        ]

    person = f"{'ID':15}PAYEE"
    classes = [
        ("CTX", lines(22, f"{'ID':15}0002ACME", f"705{'ISA*00':80}", "705*GE~")),
        ("IAT", lines(22, "NL01BANK0123", f"710ANN{'':40}BEK LTD", "711PAYER", account="0002")),
        ("CIE", lines(22, f"{'PAYEE':15}ID")),
        ("PPD", lines(21, person, "799R01")),
        ("COR", lines(21, person, f"798C01{'':29}SECRET9")),
        ("PPD", lines(23, person)),
        ("ENR", lines(23, f"{'':15}0001AGENCY")),
        ("PPD", lines(22, person, digit=1)),
        ("ADV", lines(22, person)),
    ]
    batches = [
        batch(n, [one], 0, 0, name, "" if name == "ENR" else "260105")
        for n, (name, one) in enumerate(classes)
    ]
    result = read(file(batches, 9, 6, 0, 0), NACHA)
    assert named_rows(result, "kind", "account", "receiver_id", "receiver_name", "reason_code")[:7] == [
        ("payment", "00123", "ID", "ACME", None),
        ("payment", "NL01BANK0123", None, "BEK LTD", None),
        ("payment", "00123", "ID", "PAYEE", None),
        ("return", "00123", "ID", "PAYEE", "R01"),
        ("notice_of_change", "00123", "ID", "PAYEE", "C01"),
        ("prenote", "00123", "ID", "PAYEE", None),
        ("prenote", "00123", None, "AGENCY", None),
    ]
    assert named_rows(result, "addenda_type", "remittance")[0] == ("05", f"{'ISA*00':80}*GE~")
    assert [kind for (kind,) in child_rows(result, "addenda", "type")] == ["05", "05", "10", "11", "99", "98"]
    shown = [field.name for field in NACHA.fields if not field.sensitive]
    assert {"receiver_name", "remittance"} <= set(shown)
    assert not any(secret in str(named_rows(result, *shown)) for secret in ("00123", "NL01", "SECRET"))
    validator = Validator(NACHA, result.reading.layout, result.reading.constants, NO_REQUIREMENTS)
    failed = validator.check(result.records, lambda _, values: values.clear(), None).failed
    assert sorted(failed.select("#record_no", "field").rows()) == [(8, "routing_check"), (9, "entry_class")]


def test_only_payments_reach_a_service_that_does_not_choose_by_kind():
    def failed(*whens):
        services = "".join(f'[[services]]\nkind = "insert"\ntable = "t"\n{when}\n' for when in whens)
        kind = RequestType.build(TypeSource("T", NACHA.source.toml + services, {})).for_feed([])
        validator = Validator(kind, result.reading.layout, result.reading.constants, NO_REQUIREMENTS)
        return sorted(validator.check(result.records, None, None).failed.select("#record_no", "field").rows())

    returned = [entry(21, 0, 2, "X")[0], "799R01".ljust(94)]
    batches = [
        batch(1, [entry(22, 0, 1)], 0, 0),
        batch(2, [returned], 0, 0, day="000000"),
        batch(3, [entry(23, 0, 3)], 0, 0, "ppd"),
        batch(4, [entry(22, 0, 4)], 0, 0, day="000000"),
    ]
    result = read(file(batches, 4, 1, 0, 0), NACHA)
    assert named_rows(result, "effective_date")[1] == ("2026-01-02",)
    by_kind, undated = """when = "kind = 'payment'" """, [(4, "effective_date")]
    assert failed() == failed(by_kind) == undated
    assert failed("") == failed(by_kind, 'when = "amount > 0"') == [(2, "kind"), (3, "kind"), *undated]


def test_a_failed_expr_does_not_quote_the_secret_that_it_reads():
    result = read(
        "SECRET\n",
        """file.format = "fixed"
        fields = [
          { name = "card", source = "1-6", sensitive = true },
          { name = "tail", source = "1-6", sensitive = false, expr = "CAST(RIGHT(tail, 2) AS INT)" },
        ]""",
    )
    validator = Validator(result.kind, result.reading.layout, {}, NO_REQUIREMENTS)
    assert validator.check(result.records, None, None).failed.select("field", "value").rows() == [
        ("tail", None)
    ]
