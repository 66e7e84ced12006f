"""Spellings, limits and capacities, against Decimal and datetime."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ftran.config.type_spec import Field, FileFormat
from ftran.records.column_rules import fit_rules
from ftran.records.rules import rules_of
from ftran.records.values import parse
from ftran.store.catalog import Capacity

quick = settings(derandomize=True, deadline=None, max_examples=20, database=None)
number = st.builds(
    lambda n, places: Decimal(n).scaleb(-places), st.integers(-(10**24), 10**24), st.integers(0, 6)
)
numbers = st.lists(number, min_size=1, max_size=30)


def read(texts, kind, file=None, **keys):
    return parse(pl.Series(texts, dtype=pl.String), Field(name="f", type=kind, **keys), file or FileFormat())


def broken(rules, values):
    frame = values.to_frame("f")
    return frame.select(pl.any_horizontal(rule.broken for rule in rules)).to_series().to_list()


@pytest.mark.parametrize(
    ("kind", "texts", "cause"),
    [
        (
            "decimal",
            ["1,234", "12,50", "1.234,50", "1,23,4.5", "1\u00a0234,50", "(12,50)"],
            "decimal_mark and thousands_mark",
        ),
        ("decimal", ["1.2E+11"], "lost digits"),
        ("decimal", ["NaN", "inf", "-", ".", "--5", "-5-", "(-5)", "1 2", "٣", "$5", "0x10"], "not a number"),
        ("decimal", ["9" * 39], "38 digits"),
        ("integer", ["1.5"], "whole"),
        ("integer", [str(2**63), str(-(2**63) - 1)], "too large"),
        ("date", ["03/04/2026", "26-01-02", "2-Jan-26", "2026111"], "format"),
        ("date", ["2026-02-30", "2025-02-29", "0000-01-01", "2-Foo-2026"], "calendar"),
        ("timestamp", ["2026-01-02 24:00", "2026-01-02 13:00 pm", "2026-01-02 23:59:60"], "time of day"),
        ("timestamp", ["2026-01-02 03:04:05.1234567"], "microsecond"),
        ("timestamptz", ["2026-01-02 03:04:05"], "offset"),
    ],
)
def test_a_doubtful_value_fails_with_its_cause(kind, texts, cause):
    parsed = read(texts, kind)
    assert parsed.value.null_count() == len(texts)
    assert all(cause in problem for problem in parsed.problem), parsed.problem.to_list()


def test_a_day_that_its_year_lacks_does_not_spill_into_the_next():
    assert read(["2024366", "2025366", "2025000"], "date", format="%Y%j").value.to_list() == [
        "2024-12-31",
        None,
        None,
    ]


@quick
@given(numbers, st.sampled_from([".,", ",.", ", ", ".'"]))
def test_a_number_is_exact_however_it_is_grouped_and_signed(values, marks):
    file = FileFormat(decimal_mark=marks[0], thousands_mark=marks[1])
    texts = [
        text.translate(str.maketrans(".,", marks))
        for n in values
        for text in (f"{n:f}", f"{n:+,f}", f"00{abs(n):f}{'-' * (n < 0)}")
    ]
    assert list(map(Decimal, read(texts, "decimal", file).value)) == [n for n in values for _ in range(3)]


@quick
@given(st.lists(st.integers(-(10**20), 10**20), min_size=1), st.integers(0, 6))
def test_implied_decimals_move_the_point(values, places):
    parsed = read([f"{n:08}" for n in values], "decimal", implied_decimals=places)
    assert list(map(Decimal, parsed.value)) == [Decimal(n).scaleb(-places) for n in values]


@quick
@given(numbers)
def test_min_compares_as_decimal_does(values):
    rules = rules_of(Field(name="f", type="decimal", min=f"{values[0]:f}"))
    assert broken(rules, read([f"{n:f}" for n in values], "decimal").value) == [n < values[0] for n in values]


@quick
@given(numbers, st.integers(0, 8), st.integers(-2, 4))
def test_a_number_fits_only_a_column_that_keeps_it(values, whole_digits, scale):
    rules = fit_rules(Field(name="f", type="decimal"), Capacity(whole_digits=whole_digits, scale=scale), "c")
    changed = [abs(n) >= 10**whole_digits or n.scaleb(scale) != int(n.scaleb(scale)) for n in values]
    assert broken(rules, read([f"{n:f}" for n in values], "decimal").value) == changed


@quick
@given(st.lists(st.dates(date(1000, 1, 1)), min_size=1))
def test_a_date_is_the_same_in_each_spelling(days):
    expected = [day.isoformat() for day in days]
    for form in ("%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%B %d, %Y"):
        assert read([day.strftime(form) for day in days], "date").value.to_list() == expected
    for form in ("%m/%d/%Y", "%d%m%Y", "%Y%j"):
        assert read([day.strftime(form) for day in days], "date", format=form).value.to_list() == expected


zones = st.integers(-840, 840).map(lambda minutes: timezone(timedelta(minutes=minutes)))


@quick
@given(st.lists(st.datetimes(datetime(1000, 1, 2), datetime(9999, 1, 1), timezones=zones), min_size=1))
def test_a_timestamp_keeps_its_instant_and_compares_by_it(moments):
    values = read([str(moment) for moment in moments], "timestamptz").value
    assert list(map(datetime.fromisoformat, values)) == moments
    rules = rules_of(Field(name="f", type="timestamptz", max=moments[0].astimezone(UTC)))
    assert broken(rules, values) == [moment > moments[0] for moment in moments]
