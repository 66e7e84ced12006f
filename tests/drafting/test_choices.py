"""What a draft says, and what it leaves open."""

import pytest

from ftran.drafting.survey import code_of
from tests.drafting.samples import delimited, drafted


def column(name, values):
    text, toml = drafted(delimited(["label", name], [["x", value] for value in values]))
    return text, toml["fields"][1], toml["file"]


@pytest.mark.parametrize(
    ("name", "values", "kind", "written"),
    [
        ("n", ["1", "-20", ""], "integer", None),
        ("qty", ["0", "1"], "integer", None),
        ("n", ["0", "1"], None, None),
        ("Constant symbol", ["1148", "3558"], None, None),
        ("Konto", ["538900000"], None, None),
        ("Check", ["101", "99"], None, None),
        ("Cost centre", ["4010", "512"], None, None),
        ("price", ["5", "20"], "decimal", None),
        ("n", ["1.234", "2.5"], "decimal", None),
        ("n", ["007", "12"], None, None),
        ("n", ["4111111111111111", "5"], None, None),
        ("n", ["90210", "10001"], None, None),
        ("ZIP", ["9021", "100"], None, None),
        ("n", ["+4930123456", "+331234"], None, None),
        ("n", ["555 123 456"], None, None),
        ("n", ["1", "NA"], None, None),
        ("n", ["NO", "NO"], None, None),
        ("n", ["Y", "N"], "boolean", None),
        ("n", ["03/04/2026", "03/14/2026"], "date", "%m/%d/%Y"),
        ("n", ["13.04.2026 10:00"], "timestamp", "%d.%m.%Y"),
        ("n", ["13/04/2026", "04/13/2026"], None, None),
        ("n", ["25/12/55"], None, None),
        ("n", ["2026-02-30"], None, None),
        ("due_date", ["20260413"], "date", "%Y%m%d"),
        ("due_date", ["20122012"], "date", "%d%m%Y"),
        ("n", ["2026-04-13T10:00:00Z"], "timestamptz", None),
        ("n", ["2026-04-13T10:00:00Z", "2026-04-13T10:00:00"], None, None),
    ],
)
def test_a_type_is_chosen_only_where_every_value_has_it(name, values, kind, written):
    _, field, _ = column(name, values)
    assert (field.get("type"), field.get("format")) == (kind, written)


@pytest.mark.parametrize(
    ("value", "choices"),
    [("03/04/2026", ["%d/%m/%Y", "%m/%d/%Y"]), ("1,234", ["decimal_mark"]), ("1.234", ["decimal_mark"])],
)
def test_what_reads_in_two_ways_stays_text_with_the_choices(value, choices):
    text, field, file = column("n", [value])
    assert "type" not in field and "decimal_mark" not in file
    assert all(choice in text for choice in choices)


def test_one_column_settles_the_decimal_mark_for_the_others():
    _, toml = drafted("a;b\n1.234;12,5\n")
    assert (toml["file"]["decimal_mark"], toml["file"]["thousands_mark"]) == (",", ".")
    assert [field["type"] for field in toml["fields"]] == ["integer", "decimal"]


@pytest.mark.parametrize(("values", "scale"), [(["5", "20"], 2), (["1.5", "2.0005"], 4)])
def test_a_decimal_states_the_scale_that_the_sample_shows(values, scale):
    assert column("price", values)[1]["scale"] == scale


def test_a_json_number_is_in_no_doubt():
    assert drafted('[{"a": 1.234}]', ".json")[1]["fields"][0]["type"] == "decimal"


def test_a_code_or_a_gap_far_down_a_large_sample_counts():
    rows = "".join(f"{number},{number % 999},7\n" for number in range(150_000))
    _, toml = drafted(f"id,qty,items\n{rows},007,7\n")
    assert toml["fields"] == [{"name": "id"}, {"name": "qty"}, {"name": "items", "type": "integer"}]


@pytest.mark.parametrize(
    ("content", "is_key"),
    [
        ("id,b\nx,k\ny,k\n", True),
        ("id,b\nx,k\nx,l\n", False),
        ("id,b\nx,k\n,l\n", False),
        ("a,b\nx,k\ny,l\n", False),
    ],
)
def test_a_key_is_unique_filled_and_named_like_one(content, is_key):
    assert drafted(content)[1]["fields"][0].get("required", False) == is_key


def test_only_figures_that_agree_with_the_records_are_checked():
    _, toml = drafted("HDR,2\nwho,amount,fee\na,1.50,1\nb,2.25,2\nTRL,2,3.75,9\n")
    assert toml["header"] == {"tag": "HDR"}
    assert toml["footer"] == {"tag": "TRL", "count": 2, "totals": {"amount": 3}}


@pytest.mark.parametrize("last", ["T", "TRL"])
def test_a_record_that_starts_like_a_footer_stays_a_record(last):
    text, toml = drafted(f"symbol,price\nA,1.50\n{last},2.25\n")
    assert "footer" not in toml and "records: 2" in text


@pytest.mark.parametrize("top", ["Report for Zed\nHDR,Zed\nwho,n,day\n", ""])
def test_no_value_of_the_sample_is_in_the_draft(top):
    text, _ = drafted(f"{top}Zed,0471,03/04/2031\nZed,0472,05/04/2031\n")
    assert not any(value in text for value in ("Zed", "047", "2031"))


@pytest.mark.parametrize(
    ("content", "extension"),
    [
        ('[{"a": 1, "tags": []}]', ".json"),
        ('[{"a": 1, "b": [{"c": 1, "tags": [{"d": 1}]}]}]', ".json"),
        ("<f><r><a/><b><c/><tags><d/></tags><tags><d/></tags></b><b/></r><r><a/></r></f>", ".xml"),
    ],
)
def test_what_no_field_can_read_is_named(content, extension):
    assert "tags" in drafted(content, extension)[0].partition("CHECK: Not read:")[2].splitlines()[0]


@pytest.mark.parametrize(
    ("stem", "code"),
    [
        ("pay_2026-04-12_003", "PAY"),
        ("CUST20260412", "CUST"),
        ("20260412T101500Z Relevé (2)", "RELEVE"),
        ("b2b-orders.v2", "B2B_ORDERS"),
        ("0412", "FEED"),
    ],
)
def test_the_code_is_the_name_without_dates_and_counters(stem, code):
    assert code_of(stem) == code


@pytest.mark.parametrize(
    ("content", "delimiter", "columns"),
    [
        ("id||name||amount\n1||Ann||1.50\n2||Bo|b||-2.50\n3||||3.50\n", "||", 3),
        ("Payments\nid~|~name~|~amount\n1~|~Ann, B~|~1.50\n2~|~~|~2.50\n", "~|~", 3),
        ('id::name\n1::"a::b"\n2::c\n', "::", 2),
        ("id|#|name\n1|#|a\n", "|#|", 2),
        ("id|a|b|c\n1||x|\n2||y|\n3||z|\n", "|", 4),
        ("1,,2,,3\n4,,5,,6\n", ",", 5),
    ],
)
def test_a_delimiter_may_have_several_characters(content, delimiter, columns):
    _, toml = drafted(content)
    assert (toml["file"].get("delimiter", ","), len(toml["fields"])) == (delimiter, columns)
