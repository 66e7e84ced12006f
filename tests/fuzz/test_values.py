"""Numbers and dates: the quick pattern and the general reader agree, and so does Python."""

import re
from datetime import datetime
from decimal import Decimal

import polars as pl

from ftran.config.type_spec import Field, FileFormat
from ftran.records.values import parse, spelling_of
from tests.fuzz.mutation import fuzzed, mutated, outcome


def values_of(rng, samples, tokens, field, file):
    """Each of many mutations that is taken, with its value."""
    texts = pl.Series(sorted({mutated(rng, rng.choice(samples), tokens).strip() for _ in range(300)} - {""}))
    parsed, general = parse(texts, field, file), spelling_of(field, file).general(texts.to_frame("written"))
    for text, value, slowly, problem in zip(texts, parsed.value, *general["value", "problem"], strict=True):
        assert (slowly is None) != (problem is None), text
        assert value == slowly or Decimal(value) == Decimal(slowly) == 0, text
        if value is not None:
            yield text, value


@fuzzed(20)
def test_a_number_keeps_its_digits_and_its_sign(rng):
    point, marks = rng.choice([(".", None), (",", None), (".", ","), (",", "."), (",", " "), (".", "")])
    kind, places = rng.choice(["integer", "decimal"]), rng.choice([None, None, None, 0, 2])
    field = Field(name="n", type=kind, implied_decimals=places)
    samples = ["0", "-0.50", "1,234.56", "1.234.567,8", "(12)", "007-", "1 000", "9223372036854775807"]
    tokens = [*"0019.,-+() 'eE_\xa0\u2212٣\n", "000", "9" * 20]
    file = FileFormat(decimal_mark=point, thousands_mark=marks)
    for text, value in values_of(rng, samples, tokens, field, file):
        sign = "-" * bool(re.search("[-\u2212(]", text))
        digits = re.sub(f"[^0-9{point}]", "", text).replace(point, ".")
        assert not re.search("[eE_٣\n]", text), text
        assert Decimal(value) == Decimal(f"{sign}{digits}e-{places or 0}"), text


FORMATS = ["%Y-%m-%d", "%d/%m/%Y %H:%M:%S", "%y%m%d", "%d %b %Y %I:%M %p", "%Y%j", "%Y-%m-%dT%H:%M:%S.%f%z"]
MOMENTS = ["2024-02-29T23:59:59.500000+01:00", "1999-12-31T00:00:00-14:00", "2023-10-01T12:30:00+00:00"]


@fuzzed(20)
def test_a_date_is_a_real_one_and_the_one_that_strptime_reads(rng):
    written = rng.choice(FORMATS)
    kind = rng.choice(["date", "timestamp", "timestamptz"])
    field = Field(name="d", type=kind, format=rng.choice([written, written, None]))
    samples = [datetime.fromisoformat(moment).strftime(written) for moment in MOMENTS]
    for text, value in values_of(rng, samples, [*"0001236-/.:+ TZ٣\u017f", "366", "24"], field, FileFormat()):
        moment = datetime.fromisoformat(value)
        try:
            expected = datetime.strptime(text, field.format or "%Y-%m-%d")
        except ValueError:
            continue
        assert moment == expected or (kind == "date" and moment == expected.replace(tzinfo=None)), text


@fuzzed(20)
def test_any_format_is_refused_or_gives_a_value_or_a_problem(rng):
    written = mutated(rng, rng.choice(FORMATS), [*"%-.:()[]\\?*<>\nfzbjé", "%%", "(?<Y>", "%F", "%p"])
    field = Field(name="d", type="timestamp", format=written)
    if parsed := outcome(parse, pl.Series([*MOMENTS, "x"]), field, FileFormat()):
        assert parsed.value.is_null().to_list() == parsed.problem.is_not_null().to_list(), written
