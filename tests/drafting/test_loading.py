"""A draft, left as it is, loads its sample."""

import itertools
import re
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ftran.drafting.survey import field_names
from tests.drafting.samples import WRITERS, delimited, load, xlsx

NAMES = ["PaymentId", "Branch", "Amount", "Items", "Paid", "Country", "Order"]
ROWS = [
    ["P1", "007", "1250.00", "3", "13/04/2026", "NA", 'say "hi", <b>'],
    ["P2", "120", "-0.05", "", "02/04/2026", "DE", "two\nlines"],
]


@pytest.mark.parametrize("name", WRITERS)
def test_a_draft_loads_its_sample_as_written(site, name):
    assert load(site, name, WRITERS[name](NAMES, ROWS)) == [
        ("P1", "007", Decimal("1250.00"), 3, date(2026, 4, 13), "NA", 'say "hi", <b>'),
        ("P2", "120", Decimal("-0.05"), None, date(2026, 4, 2), "DE", "two\nlines"),
    ]


def test_a_draft_names_the_decimal_point_among_semicolons(site):
    sample = b"id;weight\nA;1.250\nB;7.5\n"
    assert load(site, "weights.csv", sample) == [("A", Decimal("1.25")), ("B", Decimal("7.5"))]


def spelled(values, spell=str):
    return values.map(lambda value: (spell(value), value))


KINDS = [
    spelled(st.integers(-9999, -1)),
    spelled(st.decimals(-(10**9), 10**9, places=2)),
    spelled(st.dates(date(1900, 1, 1), date(2099, 1, 1))),
    spelled(st.dates(date(1900, 1, 1), date(2099, 1, 1)).filter(lambda d: d.day > 12), "{:%m/%d/%Y}".format),
    spelled(st.booleans()),
    spelled(st.from_regex(r"0[0-9]{1,20}|NA", fullmatch=True)),
    spelled(st.text("aé中 ,;|\"'<&\\\n", max_size=8).map("x{}x".format)),
]


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=5))
    row = st.tuples(*(st.one_of(kind, st.just(("", None))) for kind in kinds))
    return [draw(st.tuples(*kinds)), *draw(st.lists(row, min_size=1, max_size=5))]


def test_any_table_in_any_format_is_loaded_with_its_values(site):
    numbers = itertools.count()

    @settings(derandomize=True, deadline=None, max_examples=8, suppress_health_check=list(HealthCheck))
    @given(tables(), st.sampled_from(list(WRITERS)))
    def loads(table, name):
        names = ["label", *"abcde"[: len(table[0])]]
        rows = [[f"r{number}", *(text for text, _ in row)] for number, row in enumerate(table)]
        loaded = load(site, name, WRITERS[name](names, rows), code=f"T{next(numbers)}")
        assert loaded == [(f"r{number}", *(value for _, value in row)) for number, row in enumerate(table)]

    loads()


def test_any_column_name_stays_text_and_gets_a_column_of_its_own(site):
    names = ["select", "Name", "name", "Name", "Prénom", "a\"b'\\", "x\n[file]\r--", "); DROP TABLE t; --"]
    names += ["", "record_no", "xmin", "1st", "名前", "é" * 80, "é" * 81, "%s", "\x7f\u2028z", "€", "payload"]
    row = [f"v{number}" for number in range(len(names))]
    assert load(site, "s.csv", delimited(names, [row])) == [tuple(row)]


def test_no_field_is_named_by_a_word_that_postgresql_reserves(site):
    reserved = [
        word for (word,) in site.sql("SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'T')")
    ]
    assert len(reserved) > 90
    assert not set(field_names(reserved, list(range(len(reserved))))) & set(reserved)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", "sep=;\nDaily report\n\nHDR;9\nwho;amount\nÅsa;1.000,50\nBo;2,25\nTRL;0002;1.002,75\n"),
        ("s.txt", "H|20260412\nD|Åsa|1000.50\nD|Bo|2.25\nT|4|1002.75\n"),
        (
            "s.xlsx",
            xlsx(["Report"], [[], ["who", "amount"], ["Åsa", 1000.5], ["Bo", 2.25], ["Total", 1002.75]]),
        ),
        (
            "s.jsonl",
            '{"header":{"v":1}}\n{"who":{"name":"Åsa"},"amount":1000.50}\n{"who":{"name":"Bo"},"amount":2.25}\n'
            '{"trailer":{"n":2,"sum":1002.75}}\n',
        ),
        (
            "s.json",
            '{"rows":[{"who":"Åsa","amount":1000.50},{"who":"Bo","amount":2.25}],"footer":{"sum":1002.75}}',
        ),
        (
            "s.xml",
            '<f><p who="Åsa"><amount>1000.50</amount></p><p who="Bo"><amount>2.25</amount></p>'
            '<Trailer n="2"><Sum>1002.75</Sum></Trailer></f>',
        ),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_titles_and_control_lines_are_no_records_and_their_totals_are_checked(site, name, content):
    rows = [set(row) for row in load(site, name, content)]
    assert rows == [{"Åsa", Decimal("1000.50")}, {"Bo", Decimal("2.25")}]
    assert re.search("totals = { (amount|column_3) = ", (site.home / "request_types/T.toml").read_text())


def test_a_named_encoding_goes_into_the_draft(site):
    content = "who,town\nÅsa,Malmö\n".encode("cp1252")
    assert load(site, "s.csv", content, "--encoding", "cp1252") == [("Åsa", "Malmö")]


def test_a_column_may_be_named_self(site):
    assert load(site, "s.csv", b"self,town\nAl,Ume\nBo,Lund\n") == [("Al", "Ume"), ("Bo", "Lund")]
