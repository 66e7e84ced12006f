"""Values and field rules, from a dropped file to their columns."""

import csv
import io
from datetime import date, datetime
from decimal import Decimal

import pytest

FAILS = object()


def each_row(site, columns):
    """`columns` maps a name to its SQL type, its field's keys, and what each written value becomes."""
    names = list(columns)
    site.sql(f"CREATE TABLE t (n int, {', '.join(f'{name} {columns[name][0]}' for name in names)})")
    fields = "".join(f'[[fields]]\nname = "{name}"\n{columns[name][1]}\n' for name in names)
    site.request_type(f'[[fields]]\nname = "n"\n{fields}[[services]]\nkind = "insert"\ntable = "t"')
    cases = [(name, *case) for name in names for case in columns[name][2].items()]
    writer = csv.DictWriter(text := io.StringIO(), ["n", *names])
    writer.writeheader()
    writer.writerows({"n": number, name: written} for number, (name, written, _) in enumerate(cases))
    site.drop("t.csv", text.getvalue())
    done = site.run()
    assert done.exit == 0, done.output
    rows = {row[0]: dict(zip(names, row[1:], strict=True)) for row in site.sql("TABLE t")}
    for number, ((name, written, expected), record) in enumerate(zip(cases, site.records(), strict=True)):
        if expected is FAILS:
            assert (record["error_field"], number in rows) == (name, False), written
        else:
            assert (record["error_message"], rows[number][name]) == (None, expected), written


def failing(*written):
    return dict.fromkeys(written, FAILS)


def test_a_value_reaches_its_column_as_written_or_fails(site):
    kept = ("007", "NA", "null", "a\\b", "\\N", "\\.", "a\tb", "a\n\\.\nb")
    money = {"+5": 5, ".5": Decimal(".5"), "5-": -5, "1,234.50": Decimal("1234.5"), "1.500": Decimal("1.5")}
    bad_money = failing("1,234", "12,50", "1.2E+11", "NaN", "10.005", "10000000000")
    days = dict.fromkeys(
        ("2026-1-2", "2026/01/02", "20260102", "2-Jan-2026", "2026-01-02 00:00:00"), date(2026, 1, 2)
    )
    bad_days = failing("03/04/2026", "26-01-02", "2026-02-30", "2026-01-02 10:00")
    moments = {"2026-01-02 03:04": datetime(2026, 1, 2, 3, 4)}
    bad_moments = failing("2026-01-02T03:04:05Z", "2026-01-02T03:04:05+01:00", "2026-01-02 03:04:05.5")
    each_row(
        site,
        {
            "words": ("text", "", {text: text for text in kept} | failing("a\0b")),
            "short": ("varchar(3)", "", {"ééé": "ééé"} | failing("abcd")),
            "money": ("numeric(12,2)", 'type = "decimal"', money | bad_money),
            "untyped": ("numeric(12,2)", "", money | bad_money),
            "whole": (
                "int2",
                'type = "integer"',
                {"5.0": 5, "-32768": -32768} | failing("1.5", "1.000", "32768"),
            ),
            "flag": (
                "bool",
                'type = "boolean"',
                dict.fromkeys(("Y", "yes", "TRUE", "1"), True) | failing("2"),
            ),
            "due": ("date", 'type = "date"', days | bad_days),
            "untyped_due": ("date", "", days | bad_days),
            "moment": ("timestamp(0)", 'type = "timestamp"', moments | bad_moments),
        },
    )


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ("", [None, None, "1.50", "0.500", "1234.500"]),
        ('decimal_mark = "."', ["1.500", "-12.250", "1.50", "0.500", "1234.500"]),
        ('thousands_mark = "."', ["1500", "-12250", None, None, None]),
    ],
)
def test_a_point_that_may_mark_thousands_is_not_guessed_among_semicolons(site, marks, expected):
    fields = 'fields = [{ name = "n" }, { name = "amount", type = "decimal" }]'
    site.request_type(f"process = false\n{fields}\n[file]\n{marks}")
    site.drop("t.csv", "n;amount\n1;1.500\n2;12.250-\n3;1.50\n4;0.500\n5;1234.500\n")
    assert site.run().exit == 0
    records = site.records()
    assert [record["fields"]["amount"] for record in records] == expected
    assert marks or "decimal_mark" in records[0]["error_message"]


def test_each_field_rule_passes_and_fails_at_its_edge(site):
    site.sql("CREATE TABLE known AS SELECT 'k' AS code")
    day = date(2026, 4, 3)
    each_row(
        site,
        {
            "digits": ("text", r"pattern = '\d{2}'", {"12": "12"} | failing("123", "٣٣")),
            "price": ("text", r"pattern = '\d\$'", {"1$": "1$"} | failing("x1$", "1$x")),
            "brief": ("text", "max_length = 2", {"éé": "éé"} | failing("abc")),
            "listed": ("text", 'values = ["A"]', {"A": "A"} | failing("a")),
            "rate": ("numeric", 'type = "decimal"\nvalues = [1.5]', {"1.50": 1.5} | failing("15")),
            "ranged": (
                "numeric",
                'type = "decimal"\nmin = -0.5\nmax = 10',
                {"-0.5": -0.5, "9": 9, "10.0": 10} | failing("-0.51", "10.000000000000000001"),
            ),
            "due": (
                "date",
                'type = "date"\nformat = "%d/%m/%Y"\nmax = 2026-04-03',
                {"03/04/2026": day} | failing("04/04/2026", "04/13/2025"),
            ),
            "cents": ("numeric", 'type = "decimal"\nimplied_decimals = 2', {"150": 1.5} | failing("1.50")),
            "filled": ("text", 'default = "d"\nrequired = true', {"": "d", "x": "x"}),
            "code": ("text", 'references = "known.code"', {"k": "k"} | failing("u")),
            "loud": ("text", 'expr = "upper(loud)"\nvalues = ["A"]', {"a": "A"} | failing("b")),
        },
    )


def test_required_with_asks_for_a_value_only_beside_its_partner(site):
    site.request_type('process = false\n[[fields]]\nname = "a"\n[[fields]]\nname = "b"\nrequired_with = "a"')
    site.drop("t.csv", "n,a,b\n1,,\n2,x,y\n3,x,\n")
    site.run()
    assert [record["error_field"] for record in site.records()] == [None, None, "b"]


def test_text_that_a_time_an_interval_or_an_array_would_round_or_shift_fails(site):
    cases = [
        ("time(0)", "10:00:00.6", None),
        ("time(0)", "10:00:01.000", "10:00:01"),
        ("time", "10:00+02", None),
        ("time", "10:00:00Z", None),
        ("time", "10:00 pm PST", None),
        ("time", "10:00:00.25 PM", "22:00:00.25"),
        ("timetz", "10:00+02", "10:00:00+02"),
        ("interval(1)", "0:00:01.25", None),
        ("interval", "0:00:01.25", "00:00:01.25"),
        ("numeric(5,2)[]", "{1,1.005}", None),
        ("numeric(5,2)[]", "{1,1.500}", "{1.00,1.50}"),
    ]
    names = [f"c{number}" for number in range(len(cases))]
    site.sql(f"CREATE TABLE t ({', '.join(f'c{number} {case[0]}' for number, case in enumerate(cases))})")
    fields = "".join(f'[[fields]]\nname = "{name}"\n' for name in names)
    site.request_type(f'{fields}[[services]]\nkind = "insert"\ntable = "t"')
    writer = csv.DictWriter(text := io.StringIO(), names)
    writer.writeheader()
    writer.writerows({name: case[1]} for name, case in zip(names, cases, strict=True))
    site.drop("a.csv", text.getvalue())
    site.run()
    assert site.statuses() == ["PROCESSED" if kept else "ERROR" for *_, kept in cases]
    stored = site.sql(f"SELECT concat({', '.join(names)}) FROM t")
    assert sorted(stored) == sorted((kept,) for *_, kept in cases if kept)


def test_a_text_field_may_refer_to_a_column_of_numbers(site):
    site.sql("CREATE TABLE t (code text); CREATE TABLE known AS SELECT 1 AS code")
    site.request_type("""
        fields = [{ name = "code", references = "known.code" }]
        services = [{ kind = "insert", table = "t" }]
    """)
    site.drop("a.csv", "code\n1\nx\n2\n")
    site.run()
    assert site.statuses() == ["PROCESSED", "ERROR", "ERROR"]
