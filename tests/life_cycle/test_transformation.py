import json

import pytest


def values(site, name, file_id=1):
    return [
        record["fields"][name] if record["status"] != "ERROR" else "fails" for record in site.records(file_id)
    ]


def computing(site, expr, kind="decimal"):
    site.request_type(f"""
        process = false
        fields = [
          {{ name = "code" }}, {{ name = "n", type = "integer" }}, {{ name = "price", type = "decimal" }},
          {{ name = "made", type = "{kind}", expr = {json.dumps(expr)} }},
        ]
    """)
    site.drop("a.csv", "code,n,price\n007,2,1.25\nab-c,4611686018427387905,0\n")
    return site.run("--allow-duplicate")


def test_expressions_are_exact_and_fail_only_the_record_that_they_cannot_take(site):
    cases = [
        ("price * 0.15", "decimal", ["0.1875", "0"]),
        ("5 / price", "decimal", ["4", "fails"]),
        ("n * 4", "integer", ["8", "fails"]),
        ("n * 4 * price", "decimal", ["10", "0"]),
        ("CAST(code AS INTEGER) + 1", "integer", ["8", "fails"]),
        ("UPPER(code) || '/' || CAST(n % 10 AS TEXT)", "text", ["007/2", "AB-C/5"]),
        ("SUBSTR(code, n % 3 + 1, 1)", "text", ["7", "-"]),
        ("code IN ('007') AND n < 3", "boolean", ["true", "false"]),
        ("'fixed'", "text", ["fixed", "fixed"]),
    ]
    for file_id, (expr, kind, expected) in enumerate(cases, 1):
        assert computing(site, expr, kind).exit == 0, expr
        assert values(site, "made", file_id) == expected, expr


@pytest.mark.parametrize("expr", ["n / 2", "SUM(price)", "DATE(code)", "prize * 2", "price *"])
def test_an_expression_that_is_inexact_or_wrong_is_a_fault_of_the_set_up(site, expr):
    done = computing(site, expr)
    assert (done.exit, site.sql("SELECT 1 FROM ftran.file_request_detail")) == (1, [])
    assert "expr of made" in done.stderr


def test_a_transform_function_makes_fields_that_are_then_checked(site):
    site.request_type("""
        process = false
        transform = "own:make"
        fields = [{ name = "name", max_length = 5 }, { name = "n", type = "integer" }]
    """)
    site.drop("a.csv", "First,Last,n\nA,B,1\nAlpha,B,2\nC,D,3,extra\n")
    start = "import sys, polars as pl\ndef make(frame):\n    return "
    for faulty in ("frame.head(1)", "frame.drop('n')", "frame.with_columns(n=1.5)", "1 / 0", "sys.exit(0)"):
        (site.home / "own.py").write_text(start + faulty)
        assert site.run().json["error_code"] == "SETUP_FAULT", faulty
    (site.home / "own.py").write_text(
        start + "frame.with_columns(name=pl.col('First') + ' ' + pl.col('Last'))"
    )
    assert values(site, "name", site.run().file["file_id"]) == ["A B", "fails", "fails"]


def test_a_validator_sees_header_footer_and_totals_and_may_refuse_the_file(site):
    site.request_type("""
        process = false
        validator = "own:check"
        fields = [{ name = "n", type = "decimal" }]
        header = { tag = "H", values = { limit = 2 } }
        footer = { tag = "T", totals = { n = 2 } }
    """)
    (site.home / "own.py").write_text(
        "def check(header, footer, totals):\n"
        "    return f'{footer[\"n\"]} is over the limit' if totals['n'] > int(header['limit']) else None"
    )
    site.drop("a.csv", "H,3\nn\n1.5\n2\nT,3.5\n")
    done = site.run()
    assert (done.exit, done.file["error_code"], done.file["total"]) == (3, "VALIDATOR_REFUSED", 0)
    assert "3.5 is over the limit" in done.stderr
    site.drop("a.csv", "H,4\nn\n1.5\n2\nT,3.5\n")
    assert site.run().counts == (0, 0, 0, 2)


@pytest.mark.parametrize(
    ("kind", "content", "payload"),
    [
        ("csv", "id,Note\n007,\n", '{"id":"007","Note":null}'),
        ("fixed", "007  a b\n", "007  a b"),
        ("json", '{"id": 1.10, "in": [1]}\n', '{"id": 1.10, "in": [1]}'),
        ("xml", "<all><r id='7'><a>&amp;</a></r></all>", "<r id='7'><a>&amp;</a></r>"),
    ],
)
def test_without_fields_a_record_reaches_the_services_whole(site, kind, content, payload):
    site.sql("CREATE TABLE inbox (payload text)")
    tag = 'record_tag = "r"' if kind == "xml" else ""
    site.request_type(f"""
        services = [{{ kind = "insert", table = "inbox" }}]
        [file]
        format = "{kind}"
        extension = "dat"
        {tag}
    """)
    site.drop("a.dat", content)
    site.run()
    assert site.ftran("correct", 1, site.shared / "archive/1/a.dat", "--json").counts == (0, 0, 1, 0)
    assert site.sql("SELECT payload FROM inbox") == [(payload,)]


@pytest.mark.parametrize(
    ("expr", "kind", "expected"),
    [
        ("code || '-' || price", "text", ["a-1.25", "b-0.0000000003", "c-3", None]),
        ("price / 3", "decimal", ["fails", "0.0000000001", "1", None]),
        ("ROUND(price / 3, 2)", "decimal", ["0.42", "0", "1", None]),
        ("n / 100000000.0", "decimal", ["fails", "1", "0.000001", "0"]),
        ("CAST(code AS INTEGER)", "integer", ["fails", "fails", "fails", "7"]),
    ],
)
def test_a_result_is_never_rounded_unasked_nor_changed_by_other_records(site, expr, kind, expected):
    computing(site, expr, kind)
    site.drop("b.csv", "code,n,price\na,12345,1.25\nb,100000000,0.0000000003\nc,100,3\n7,0,\n")
    assert values(site, "made", site.run().file["file_id"]) == expected
