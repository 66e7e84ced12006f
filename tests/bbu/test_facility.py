"""The rules of BLK_UPDATE_FACILITY, one by one."""

import pytest

from tests.bbu.steward import DUPLICATE, OK

CODE = "BLK_UPDATE_FACILITY"
SIGNS = "a.,:;$%&+][*\"( )'/^-Z"


def address(most):
    good = ["", "1", "x" * most, SIGNS[:10], SIGNS[11:]]
    return good, ["x" * (most + 1), "a_b", "#1", "é", "a\\b", "a|b", "=1+1", "a\nb"]


SIDES = {
    "sequence_number": (["0", "99999"], ["", "one", "1.5"]),
    "facility_code": (["A*-", "A1234567890"], ["", "AB", "A12345678901", "abc", "A B", "A_B"]),
    "name": (["abc", "x" * 128, "A-1,*'/()&+ z"], ["", "ab", "x" * 129, "St. Depot", "Dépôt", "#CLEAR"]),
    "country_code": (["NA", "AX"], ["", "nl", "NLD", "N", "XX", "UK"]),
    "city": (["", "ab", "x" * 100, SIGNS, "District 9"], ["a", "x" * 101, "Köln", "a_b"]),
    "postal_code": (["", "é#_", "0" * 20], ["0" * 21]),
    "region": (["", "a", "x" * 100, SIGNS], ["Area 51", "x" * 101, "a_b"]),
    "street_name": address(36),
    "street_number": address(10),
    "sub_area": address(36),
    "apartment_or_floor": address(36),
    "po_box_number": address(10),
    "district": address(36),
    "status": (["A", "I"], ["", "a", "S"]),
    "customer_code": (["CUST005"], ["", "cust001", "CU", "CUST999"]),
    "action": (["LINK"], ["", "link", "UNLINK"]),
}


def row(code="NEW", name=None, **cells):
    return {
        "facility_code": code,
        "name": name or f"Yard {code}",
        "country_code": "NL",
        "status": "A",
    } | cells


def link(customer, **cells):
    return row(customer_code=customer, action="LINK", **cells)


def delink(customer, **cells):
    return row(customer_code=customer, action="DELINK", **cells)


def far_apart(bbu, rows):
    """Sends the rows with more than a unit of others after each, and gives their outcomes."""
    bbu.configure("unit_records = 500")
    file = [one for n, given in enumerate(rows) for one in (given, *(row(f"X{n}-{k}") for k in range(700)))]
    outcomes = bbu.send(CODE, file)
    assert {outcome for number, outcome in enumerate(outcomes) if number % 701} == {OK}
    bbu.messages = bbu.messages[::701]
    return outcomes[::701]


@pytest.fixture(params=["together", "far apart"])
def send(request, bbu):
    return lambda rows: bbu.send(CODE, rows) if request.param == "together" else far_apart(bbu, rows)


def links(bbu):
    query = "SELECT customer_code FROM mdm.facility_customer WHERE facility_code = 'NEW' ORDER BY 1"
    return [customer for (customer,) in bbu.sql(query)]


def test_each_column_takes_and_refuses_what_its_rule_says(bbu):
    cases = [
        (field, value, outcome)
        for field, (good, bad) in SIDES.items()
        for values, outcome in ((good, OK), (bad, field))
        for value in values
    ]
    rows = [link("CUST001", code=f"F{n:03}") | {field: value} for n, (field, value, _) in enumerate(cases)]
    outcomes = bbu.send(CODE, rows)
    assert [(field, value, got) for (field, value, _), got in zip(cases, outcomes, strict=True)] == cases
    assert (
        "capital letters, digits, * and -; 3 to 11"
        in bbu.messages[cases.index(("facility_code", "AB", "facility_code"))]
    )
    assert not [message for message in bbu.messages if message and "A-Z" in message]
    assert bbu.sql("SELECT count(*) FROM mdm.facility WHERE city = %s", SIGNS) == [(1,)]


def test_links_follow_file_order(bbu, send):
    rows = [
        link("CUST001"),
        link("CUST002"),
        delink("CUST001"),
        delink("CUST003", city="Lost"),
        link("CUST001"),
    ]
    assert send(rows) == [OK, OK, OK, "action", OK]
    assert "not linked to customer CUST003" in bbu.messages[3]
    assert links(bbu) == ["CUST001", "CUST002"]
    assert bbu.sql("SELECT city FROM mdm.facility WHERE facility_code = 'NEW'") == [(None,)]


def test_linking_what_is_linked_changes_nothing_and_is_no_duplicate_in_a_new_file(bbu):
    assert bbu.send(CODE, [link("CUST001"), row("OTHER")]) == [OK, OK]
    assert bbu.send(CODE, [link("CUST001")]) == [OK]
    assert bbu.changes("facility") == bbu.changes("facility_customer") == []
    assert bbu.sql("SELECT file_id FROM mdm.facility_row") == [(bbu.file_id,)]


def test_a_repeat_is_a_duplicate_unless_a_row_between_changed_the_facility(bbu, send):
    cases = [
        (OK, link("CUST001")),
        (OK, row()),
        ("action", delink("CUST002")),
        (DUPLICATE, link("CUST001")),
        (DUPLICATE, row()),
        (OK, delink("CUST001")),
        (DUPLICATE, delink("CUST001")),
        (OK, link("CUST001")),
        (OK, row(status="I")),
        (OK, row()),
    ]
    assert send([one for _, one in cases]) == [outcome for outcome, _ in cases]
    assert bbu.messages[3] == "is a duplicate: it repeats the row with Sequence Number 1"
    assert links(bbu) == ["CUST001"]


def test_a_row_at_the_place_of_another_facility_fails_and_names_it(bbu, send):
    taken = {
        "name": "example  DEPOT",
        "city": "ROTTERDAM",
        "street_name": "ExampleQuay",
        "street_number": "10",
    }
    cases = [
        ("name", row("ONE", **taken, postal_code="1")),
        (OK, row("ONE", **taken | {"street_number": "11"})),
        ("name", row("TWO", **taken | {"street_number": "1 1"})),
        (OK, row("FAC001", "Moved Depot")),
        (OK, row("ONE", "Example Depot", street_number="10")),
        (OK, row("TWO", **taken | {"street_number": "1 1"})),
        (OK, row("THREE", **taken, country_code="BE")),
    ]
    assert send([one for _, one in cases]) == [outcome for outcome, _ in cases]
    assert "facility FAC001 has the same" in bbu.messages[0]
    assert "facility ONE has the same" in bbu.messages[2]


def test_a_row_with_two_faults_names_both(bbu):
    assert bbu.send(CODE, [row("ONE", "Yard"), delink("CUST001", name="Yard")]) == [OK, "name"]
    assert "facility ONE" in bbu.messages[1]
    assert "not linked" in bbu.messages[1]


def test_the_link_rows_of_one_facility_are_written_together(bbu):
    bbu.sql("INSERT INTO mdm.customer SELECT 'C-' || n, 'Trader' FROM generate_series(1, 300) AS n")
    assert bbu.send(CODE, [link(f"C-{n}") for n in range(1, 301)]) == [OK] * 300
    assert bbu.changes("facility") == [(1, "insert")]
    assert bbu.changes("facility_customer") == [(n, "insert") for n in range(1, 301)]
    assert bbu.sql("SELECT count(*) FROM ftran.history_change_set WHERE file_id = 1") == [(2,)]
