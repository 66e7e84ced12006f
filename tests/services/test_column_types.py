"""No column's type may bend a value, and a value that it refuses fails one record."""

import csv
import io
import json
import random

import polars as pl
import psycopg
import pytest

from ftran.records import column_rules
from tests.services.feeds import causes, define, feed

TYPES = """
CREATE EXTENSION hstore; CREATE EXTENSION ltree;
CREATE DOMAIN cents AS numeric(12,2);
CREATE DOMAIN days AS date[];
CREATE TYPE centsrange AS RANGE (subtype = cents);
CREATE TYPE price AS (label text, gone int, amount cents, since date[]);
ALTER TYPE price DROP ATTRIBUTE gone"""
# A type, a value with the text that it must be stored as, and values that must fail.
CASES = [
    ("date[]", '{2026-04-03, NULL,"Jan 2, 2026",infinity}', "{2026-04-03,NULL,2026-01-02,infinity}",
     ["{03/04/2026}", '{{2026-01-01},{"03/04/2026"}}', "{today}", '{"2026-01-01 10:00"}']),
    ("days", "[0:0]={2026-04-03}", None, ["{03/04/2026}"]),
    ("daterange", "[2026-04-03,)", None, ["[03/04/2026,2026-12-31)"]),
    ("datemultirange", "{[2026-04-03,2026-05-01)}", None, ["{[2026-01-01,2026-01-02),[03/04/2026,)}"]),
    ("daterange[]", '{"[2026-04-03,)",empty}', None, ['{"[03/04/2026,)"}']),
    ("tsrange", '["2026-04-03 10:00:00",)', None, ['["2026-04-03 10:00+02:00",)', "[03/04/2026,)"]),
    ("timestamptz(0)[]", '{"2026-04-03 10:00:00+00"}', None, ['{"2026-04-03 10:00:00.5+00"}']),
    ("real[]", "{1.5,123456,1e-05}", None, ["{1.5,16777217}", "{0.123456789}"]),
    ("cents[]", "{1.50,NaN}", None, ["{1.5,10.005}", "{1e-3}"]),
    ("numeric(6,-2)[]", "{1200}", None, ["{1234}"]),
    ("centsrange", "[1.50,2.00)", None, ["[1.005,2)"]),
    ("price", '("a,1.005 ""b""",1.50,{2026-04-03})', None, ["(a,1.005,)", "(,,{03/04/2026})"]),
    ("point", "(1.5,2)", None, ["(0.12345678901234567891,2)"]),
    ("jsonb", '{"a": [{"b": 1}, {"b": "\\""}]}', None, ['{"a": 1, "a": 2}', '[{"a": 1, "\\u0061": 2}]', "{"]),
    ("jsonb[]", '{"{\\"a\\": 1}"}', None, ['{"{\\"a\\": 1, \\"a\\": 2}"}']),
    ("hstore", '"a"=>"a=>1", "b"=>"1"', None, ["a=>", 'a=>1, "a"=>2']),
    ("ltree", "a.b", None, ["a..b"]),
    ("ltree[]", "{a.b}", None, ["{a..b}"]),
    ("tsvector", "'a':1", None, ["'a"]),
    ("jsonpath", "$", None, ["$$$."]),
    ("interval day", "3 days", None, ["3 days 04:00"]),
    ("time", "3:04 pm", "15:04:00", ["2026-01-02 10:00"]),
    ("name", "é" * 31, None, ["é" * 32]),
]  # fmt: skip


def send(site, rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    site.drop("a.csv", text.getvalue())
    return site.run()


@pytest.mark.parametrize("kind", ["insert", "upsert"])
def test_a_value_is_stored_as_written_or_fails_alone(site, kind):
    names = [f"c{number}" for number in range(len(CASES))]
    columns = ", ".join(f"{name} {case[0]}" for name, case in zip(names, CASES, strict=True))
    site.sql(f"{TYPES}; CREATE TABLE item (id int PRIMARY KEY, {columns})")
    define(site, ["id", *names], f'kind = "{kind}", table = "item"')
    bad = [(place, value) for place, case in enumerate(CASES) for value in case[3]]
    rows = [[value * (at == place) for at in range(len(CASES))] for place, value in bad]
    rows.append([case[1] for case in CASES])
    done = send(site, [["id", *names], *([number, *row] for number, row in enumerate(rows, 1))])
    assert [one for number, one in enumerate(bad, 1) if number not in causes(site)] == [], done.output
    stored = site.sql(f"SELECT {', '.join(f'{name}::text' for name in names)} FROM item")
    assert stored == [tuple(case[2] or case[1] for case in CASES)], site.records()[-1]


@pytest.mark.parametrize("type_name", ["hstore", "ltree", "tsvector"])
def test_a_bad_value_fails_one_record_of_a_plain_insert(site, type_name):
    site.sql(f"{TYPES}; CREATE TABLE item (v {type_name})")
    define(site, ["v"], 'kind = "insert", table = "item"')
    assert feed(site, "v", "a=>1" if type_name == "hstore" else "a", "'a..").counts == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("locale", "lines", "stored"),
    [
        ("de_DE.UTF-8", ["12.50,", ",{12.50}", ',"{""12,50""}"'], [("12.50", None), (None, "12.50")]),
        ("ja_JP.UTF-8", ["12.50,", "12,", ",{12.50}"], [("12", None)]),
    ],
)
def test_money_keeps_its_value_under_any_locale(site, locale, lines, stored):
    site.sql(f"ALTER DATABASE {site.db.info.dbname} SET lc_monetary = '{locale}'")
    site.sql("CREATE TABLE item (one money, many money[])")
    define(site, ["one", "many"], 'kind = "insert", table = "item"')
    feed(site, "one,many", *lines)
    with psycopg.connect(site.url) as reader:
        assert (
            reader.execute("SELECT one::numeric::text, many[1]::numeric::text FROM item").fetchall() == stored
        )


def test_a_long_malformed_value_is_soon_refused(site):
    site.sql(f"{TYPES}; CREATE TABLE item (a price, b date[], c hstore)")
    define(site, ["a", "b", "c"], 'kind = "insert", table = "item"')
    values = ["(" + '"' * 100_001, "{" + "x" * 100_000, "a" * 100_000]
    rows = [[value * (at == place) for at in range(3)] for place, value in enumerate(values)]
    assert send(site, [["a", "b", "c"], *rows]).counts == (0, 3, 0, 0)


def test_a_scale_keeps_a_script_from_rounding(site):
    site.sql("CREATE TABLE item (amount numeric(12,2))")
    field, script = (
        'name = "amount", type = "decimal", scale = 2',
        "INSERT INTO item SELECT amount FROM records",
    )
    define(site, [field], 'kind = "sql", file = "add.sql"', top="key = []", add=script)
    assert feed(site, "amount", "10.005", "10.500", "7").counts == (2, 1, 0, 0)
    assert "has more than 2 decimal places" in str(site.records())


def test_repeated_keys_are_found_in_any_json():
    chance = random.Random(1)

    def value(depth):
        kind = chance.choice(["scalar", "array", "object", "object"][: 4 if depth else 1])
        if kind == "scalar":
            return chance.choice(['"\\""', '"a\\":"', "1e400", "1" * 30, "null", '"\\u0022"', '"é"']), False
        texts, repeats = zip(*(value(depth - 1) for _ in range(chance.randint(1, 3))), strict=True)
        if kind == "array":
            return f"[{','.join(texts)}]", any(repeats)
        keys = chance.choices(
            ['"a"', '"\\u0061"', '"b"', '"c"', '"\\""', '"\\u0022"', '":"', '""'], k=len(texts)
        )
        members = ",".join(f"{key} : {text}" for key, text in zip(keys, texts, strict=True))
        return f"{{{members}}}", any(repeats) or len({*map(json.loads, keys)}) < len(keys)

    texts, expected = zip(*(value(2) for _ in range(3000)), strict=True)
    assert column_rules.repeats_json_key(pl.Series(texts)).to_list() == list(expected)
