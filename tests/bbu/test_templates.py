"""Each template, with good and bad rows, from a workbook and from CSV."""

from datetime import date

import pytest

from tests.bbu.steward import DUPLICATE, MANIFEST, OK

both_forms = pytest.mark.parametrize("form", ["xlsx", "csv"])


def sends(bbu, code, form, cases):
    """`cases` are pairs of what must become of a row, and the row."""
    assert bbu.send(code, [row for _, row in cases], form) == [outcome for outcome, _ in cases]


def test_the_pack_installs_again_without_undoing_edits_and_explains_itself(bbu):
    bbu.sql("DELETE FROM mdm.segment WHERE segment = 'KEY'; UPDATE mdm.customer SET name = 'Renamed'")
    bbu.install()
    assert bbu.sql("SELECT count(*) FROM mdm.segment WHERE segment = 'KEY'") == [(0,)]
    assert bbu.sql("SELECT DISTINCT name FROM mdm.customer") == [("Renamed",)]
    assert bbu.sql("SELECT count(*) FROM mdm.country") == [(249,)]
    assert bbu.site.ftran("check").exit == 0
    assert len(MANIFEST["request_types"]) == 9
    for code in MANIFEST["request_types"]:
        fields = bbu.fields(code)
        assert fields[0]["source"] == "Sequence Number"
        assert all(field["description"] and ("pattern" in field) == ("expects" in field) for field in fields)


@both_forms
def test_facilities_are_created_changed_and_linked(bbu, form):
    new = {"facility_code": "NEW-1", "name": "New Yard", "country_code": "NA", "status": "A"}
    known = {"facility_code": "FAC001", "name": "Big Depot", "country_code": "NL", "status": "I"}
    cases = [
        (OK, new | {"postal_code": "007", "customer_code": "CUST001", "action": "LINK"}),
        (OK, known | {"postal_code": "#CLEAR", "customer_code": "CUST002", "action": "DELINK"}),
        ("country_code", new | {"country_code": "XX"}),
        (DUPLICATE, known | {"postal_code": "#CLEAR", "customer_code": "CUST002", "action": "DELINK"}),
    ]
    sends(bbu, "BLK_UPDATE_FACILITY", form, cases)
    assert bbu.sql(
        "SELECT facility_code, name, country_code, city, postal_code, status FROM mdm.facility"
        " WHERE facility_code IN ('FAC001', 'NEW-1') ORDER BY 1"
    ) == [
        ("FAC001", "Big Depot", "NL", "Rotterdam", None, "I"),
        ("NEW-1", "New Yard", "NA", None, "007", "A"),
    ]
    assert bbu.sql("TABLE mdm.facility_customer ORDER BY 1") == [("FAC003", "CUST004"), ("NEW-1", "CUST001")]
    assert bbu.changes("facility") == [(1, "insert"), (2, "update")]
    assert bbu.changes("facility_customer") == [(1, "insert"), (2, "delete")]


@both_forms
def test_names_and_addresses_are_changed(bbu, form):
    cases = [
        (OK, ["CUST001", "Exämple Holdings A/S", "DK", "", "#CLEAR", "", "New Street"]),
        ("city", ["CUST002", "Example Foods", "BE"]),
        ("city", ["CUST005", "Placeholder Trading", "BE"]),
        (OK, ["CUST005", "Placeholder Trading", "BE", "Ghent"]),
        ("customer_code", ["CUST999", "Nobody", "BE", "Ghent"]),
        ("name", ["CUST003", "=1+1", "US"]),
        ("region", ["CUST003", "Example Freight", "US", "", "", "Area 51"]),
    ]
    sends(bbu, "BLK_UPDATE_NAME_ADDRESS", form, cases)
    assert bbu.sql(
        "SELECT name, country_code, city, postal_code, street_name"
        " FROM mdm.customer JOIN mdm.customer_address USING (customer_code)"
        " WHERE customer_code IN ('CUST001', 'CUST002', 'CUST005') ORDER BY customer_code"
    ) == [
        ("Exämple Holdings A/S", "DK", "Copenhagen", None, "New Street"),
        ("Example Foods", "NL", "Rotterdam", "3000 AA", "Example Quay"),
        ("Placeholder Trading", "BE", "Ghent", None, None),
    ]
    assert bbu.changes("customer") == [(1, "update")]
    assert bbu.changes("customer_address") == [(1, "update"), (4, "insert")]


@both_forms
def test_numbers_are_added_changed_and_removed(bbu, form):
    cases = [
        (OK, ["CUST001", "TAX", "VAT", "SE0001", "SE", "ADD"]),
        (OK, ["CUST001", "TAX", "VAT", "SE0001", "SE", "ADD"]),
        ("action", ["CUST001", "TAX", "VAT", "SE0002", "SE", "ADD"]),
        (OK, ["CUST001", "TAX", "VAT", "SE0003", "SE", "CHANGE"]),
        ("number", ["CUST001", "TAX", "VAT", "DK11111111", "DK", "REMOVE"]),
        (OK, ["CUST001", "TAX", "VAT", "DK00000000", "DK", "REMOVE"]),
        (OK, ["CUST001", "REF", "DUNS", "000000001", "", "REMOVE"]),
        (OK, ["CUST002", "REF", "DUNS", "000000002", "", "ADD"]),
        ("number", ["CUST003", "REF", "DUNS", "12345678", "", "ADD"]),
        ("action", ["CUST003", "REF", "DUNS", "123456789", "", "CHANGE"]),
        ("number_type", ["CUST003", "REF", "VAT", "123456789", "", "ADD"]),
        ("country_code", ["CUST003", "TAX", "EIN", "00-0000000", "", "ADD"]),
    ]
    sends(bbu, "BLK_CUST_TAXNUM_REFNUM", form, cases)
    assert bbu.told_to_sender()[1:4] == [
        "number: the customer's VAT number is …",
        "number: a DUNS number must be 9 digits",
        "action: the customer has no such DUNS number to change",
    ]
    assert "must be 9 digits" in bbu.messages[8]
    assert "DUNS, EORI, LEI, REGISTRY" in bbu.messages[10]
    assert bbu.sql("TABLE mdm.customer_tax_number") == [("CUST001", "VAT", "SE", "SE0003")]
    assert bbu.sql("TABLE mdm.customer_reference_number") == [("CUST002", "DUNS", None, "000000002")]
    assert bbu.changes("customer_tax_number") == [(1, "insert"), (4, "update"), (6, "delete")]
    assert bbu.changes("customer_reference_number") == [(7, "delete"), (8, "insert")]


@both_forms
@pytest.mark.parametrize(
    ("code", "table", "prefix"),
    [("BLK_UPDATE_CUST_STATUS", "customer", "CUST"), ("BLK_Contact_Life_Cycle_Status", "contact", "CONT")],
)
def test_a_status_is_set_with_its_reason(bbu, form, code, table, prefix):
    cases = [
        (OK, [f"{prefix}001", "S", "Under review"]),
        (OK, [f"{prefix}001", "A"]),
        (OK, [f"{prefix}002", "I", "Gone"]),
        ("status_reason", [f"{prefix}001", "I"]),
        ("status_reason", [f"{prefix}001", "I", "#CLEAR"]),
        ("status", [f"{prefix}001", "X", "Unknown"]),
        (f"{table}_code", [f"{prefix}999", "A"]),
    ]
    sends(bbu, code, form, cases)
    query = f"SELECT status, status_reason FROM mdm.{table} ORDER BY {table}_code LIMIT 2"
    assert bbu.sql(query) == [("A", None), ("I", "Gone")]
    assert bbu.changes(table) == [(1, "update"), (2, "update"), (3, "update")]


def test_the_same_file_may_come_again(bbu):
    for status in ("S", "I", "S"):
        assert bbu.send("BLK_UPDATE_CUST_STATUS", [["CUST001", status, "Review"]]) == [OK]
        assert bbu.sql("SELECT status FROM mdm.customer WHERE customer_code = 'CUST001'") == [(status,)]


@both_forms
def test_contacts_are_created_changed_and_linked(bbu, form):
    bbu.sql("UPDATE mdm.contact SET status = 'I' WHERE contact_code = 'CONT002'")
    new = {"contact_code": "CONT003", "last_name": "Claims Desk", "phone": "+1 202-555-0100"}
    link = {"customer_code": "CUST003", "action": "LINK"}
    cases = [
        ("last_name", new | {"last_name": ""}),
        ("email", new | {"phone": ""}),
        (OK, new | link | {"salutation": "Mx", "language_code": "DA"}),
        (OK, {"contact_code": "CONT003", "email": "claims@example.com", "phone": "#CLEAR"} | link),
        (OK, {"contact_code": "CONT001", "customer_code": "CUST001", "action": "DELINK"}),
        ("action", {"contact_code": "CONT001", "job_title": "Lost"} | link | {"action": "DELINK"}),
        ("action", {"contact_code": "CONT002"} | link),
        ("email", {"contact_code": "CONT001", "email": "#CLEAR"}),
        ("last_name", {"contact_code": "CONT001", "last_name": "#clear"}),
        (OK, {"contact_code": "CONT001", "phone": "#CLear", "mobile": "#CLEAR"}),
        ("email", new | {"email": "claims@example"}),
        ("mobile", new | {"mobile": "5550100"}),
        ("language_code", new | {"language_code": "DK"}),
        ("action", new | {"customer_code": "CUST001"}),
    ]
    sends(bbu, "BLK_CUST_CONTACT", form, cases)
    assert bbu.messages[7:9] == [
        "email: a contact needs an email, a phone or a mobile",
        "last_name: a contact needs a last name",
    ]
    assert bbu.sql(
        "SELECT salutation, last_name, email, phone, job_title, language_code FROM mdm.contact"
        " WHERE status = 'A' ORDER BY contact_code"
    ) == [
        (None, "Accounts Desk", "accounts@example.com", None, None, "EN"),
        ("Mx", "Claims Desk", "claims@example.com", None, None, "DA"),
    ]
    assert bbu.sql("TABLE mdm.contact_customer ORDER BY 1") == [
        ("CONT002", "CUST002"),
        ("CONT003", "CUST003"),
    ]
    assert bbu.changes("contact") == [(3, "insert"), (4, "update")]
    assert bbu.changes("contact_customer") == [(3, "insert"), (5, "delete")]


@both_forms
def test_segments_are_assigned_and_ended(bbu, form):
    cases = [
        (OK, ["CUST001", "VALUE", "LARGE", "ASSIGN"]),
        ("segment", ["CUST001", "VALUE", "KEY", "END"]),
        (OK, ["CUST002", "INDUSTRY", "FOOD", "END"]),
        (OK, ["CUST003", "INDUSTRY", "LOGISTICS", "ASSIGN"]),
        ("segment", ["CUST003", "VALUE", "FOOD", "ASSIGN"]),
        ("segment_type", ["CUST003", "COLOUR", "KEY", "ASSIGN"]),
    ]
    sends(bbu, "BLK_CUST_SEG", form, cases)
    assert "KEY, LARGE, MEDIUM, SMALL" in bbu.messages[4]
    assert bbu.told_to_sender() == list(filter(None, bbu.messages))
    assert bbu.sql("TABLE mdm.customer_segment ORDER BY 1") == [
        ("CUST001", "VALUE", "LARGE"),
        ("CUST003", "INDUSTRY", "LOGISTICS"),
    ]
    assert bbu.changes("customer_segment") == [(1, "update"), (3, "delete"), (4, "insert")]


@both_forms
def test_business_units_follow_each_other_without_overlap(bbu, form):
    cases = [
        ("valid_from", ["CUST001", "MAIN", "DK02", "SALES", "2025-01-01"]),
        ("valid_from", ["CUST001", "MAIN", "DK02", "SALES", "2020-01-01", "2020-06-30"]),
        (OK, ["CUST001", "MAIN", "DK01", "SALES", "2020-01-01", "2024-12-31"]),
        ("valid_from", ["CUST001", "MAIN", "DK02", "SALES", "2024-12-31"]),
        (OK, ["CUST001", "MAIN", "DK02", "SALES", "2025-01-01"]),
        (OK, ["CUST001", "MAIN", "DK01", "SALES", "2020-01-01"]),
        ("valid_from", ["CUST001", "MAIN", "DK01", "SALES", "2020-01-01", "2025-01-01"]),
        ("valid_from", ["CUST001", "MAIN", "DK01", "SALES", "2020-01-01", "#CLEAR"]),
        ("valid_through", ["CUST002", "MAIN", "NL01", "SALES", "2020-01-02", "2020-01-01"]),
        ("brand", ["CUST002", "OTHER", "NL01", "SALES", "2020-01-01"]),
        ("valid_from", ["CUST002", "MAIN", "NL01", "SALES", "2020-02-30"]),
    ]
    sends(bbu, "BLK_CUST_CBU", form, cases)
    assert bbu.sql("SELECT cbu_id, valid_from, valid_through FROM mdm.customer_business_unit ORDER BY 1") == [
        ("DK01", date(2020, 1, 1), date(2024, 12, 31)),
        ("DK02", date(2025, 1, 1), None),
    ]
    assert bbu.changes("customer_business_unit") == [(3, "update"), (5, "insert")]


@both_forms
def test_relationships_are_created_and_ended_without_cycles(bbu, form):
    cases = [
        (OK, ["CUST002", "CUST003", "BRANCH", "2021-01-01"]),
        ("child_code", ["CUST003", "CUST001", "AGENT", "2025-01-01"]),
        (OK, ["CUST001", "CUST002", "SUBSIDIARY", "2020-01-01", "2024-12-31"]),
        (OK, ["CUST003", "CUST001", "AGENT", "2025-01-01"]),
        ("child_code", ["CUST001", "CUST002", "SUBSIDIARY", "2020-01-01", "2025-01-01"]),
        ("child_code", ["CUST004", "CUST004", "AGENT", "2025-01-01"]),
        ("valid_from", ["CUST002", "CUST003", "BRANCH", "2022-01-01"]),
        ("valid_through", ["CUST004", "CUST005", "AGENT", "2025-01-02", "2025-01-01"]),
        ("parent_code", ["CUST999", "CUST005", "AGENT", "2025-01-01"]),
    ]
    sends(bbu, "BLK_CUST_RELATIONSHIP", form, cases)
    assert "cycle: CUST001 is already above CUST003" in bbu.messages[1]
    assert bbu.sql(
        "SELECT parent_code, child_code, valid_through FROM mdm.customer_relationship ORDER BY 1"
    ) == [
        ("CUST001", "CUST002", date(2024, 12, 31)),
        ("CUST002", "CUST003", None),
        ("CUST003", "CUST001", None),
    ]
    assert bbu.changes("customer_relationship") == [(1, "insert"), (3, "update"), (4, "insert")]
