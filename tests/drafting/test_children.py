"""What repeats inside a record is drafted as its children."""

import json
from decimal import Decimal

import pytest

from tests.drafting.samples import drafted, load

ORDERS = [
    {"id": "A1", "lines": [{"id": "x", "price": "1.50", "tag": ["a", "b"]}, {"id": "y", "price": "2.25"}]},
    {"id": "A2", "lines": [{"id": "x", "price": "3.00", "tag": ["c"]}], "note": ["one", "two"]},
]
XML = """<all><order><id>A1</id><lines>
<line id="x"><price>1.50</price><tag>a</tag><tag>b</tag></line>
<line id="y"><price>2.25</price></line></lines></order>
<order><id>A2</id><lines><line id="x"><price>3.00</price><tag>c</tag></line></lines>
<note>one</note><note>two</note></order></all>"""


@pytest.mark.parametrize(
    ("name", "content", "child"), [("s.json", json.dumps(ORDERS), "lines"), ("s.xml", XML, "line")]
)
def test_a_draft_loads_the_children_into_tables_of_their_own(site, name, content, child):
    assert load(site, name, content) == [("A1",), ("A2",)]
    assert site.sql(f"SELECT id, child_no, {child}_id, price, tag FROM t_{child} ORDER BY 1, 2") == [
        ("A1", 1, "x", Decimal("1.50"), "a\nb"),
        ("A1", 2, "y", Decimal("2.25"), None),
        ("A2", 1, "x", Decimal("3.00"), "c"),
    ]
    assert site.sql("SELECT * FROM t_note ORDER BY 2") == [("A2", 1, "one"), ("A2", 2, "two")]


def test_a_batchs_items_stay_records_and_a_missing_key_is_named():
    batches = "<all>" + "<batch><n>1</n><item><a>1</a></item><item><a>2</a></item></batch>" * 2 + "</all>"
    assert drafted(batches, ".xml")[1]["file"]["record_tag"] == "item"
    text, data = drafted('[{"who": "a", "x": {"parts": [{"n": 1}]}}, {"x": {"parts": {"m": 2}}}]', ".json")
    (child,) = data["children"]
    assert (child["source"], [field["name"] for field in child["fields"]]) == ("x.parts", ["n", "m"])
    assert "tied to their record by who" in text
