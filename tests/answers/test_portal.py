"""Find, reconcile and erase in the API and in a browser, under the user's rights and masking."""

import os

from playwright.sync_api import expect

from tests.answers import books
from tests.answers.books import run
from tests.answers.test_erase import CODE, left
from tests.uploads.conftest import sheets

SECRET_PAYMENTS = books.PAYMENTS.replace('"ref" }', '"ref", sensitive = true }').replace(
    '"decimal" }', '"decimal", sensitive = true }'
)


def test_no_answer_confirms_a_value_that_the_user_may_not_see(site, portal):
    books.set_up(site, payments=SECRET_PAYMENTS)
    run(site, "CUSTOMERS", "C1,Ann,a@x,1")
    run(site, "PAYMENTS", "P1,C1,10,rent", "P2,C1,2000,rent", "x,P3,1,2,3", "C1,C1,3,")
    portal.add_user("clerk", "operator", ["PAYMENTS"], ["customer"])
    viewer, clerk, operator = (portal.api(name) for name in ("viewer", "clerk", "operator"))

    def found(client, value, **more):
        answer = client.get("/api/find", params={"value": value, **more})
        assert "2000" not in answer.text
        return [(one["file_id"], one["record_no"], one["field"]) for one in answer.json()["records"]]

    assert found(viewer, "C1") == [(2, 1, "payer"), (2, 2, "payer"), (2, 4, "payer"), (1, 1, "code")]
    assert found(clerk, "C1", limit=2) == [(2, 1, "payer"), (2, 2, "payer")]
    assert (
        found(clerk, "C1", request_type="CUSTOMERS") == [] and len(found(viewer, "rent", field="memo")) == 2
    )
    for value, more in (("P1", {}), ("P1", {"field": "ref"}), ("10", {"field": "amount"}), ("P3", {})):
        assert found(operator, value, **more) == [], value
    assert books.find(site, "P1") == [(2, 1, "PROCESSED")]
    assert (
        clerk.get("/api/find", params={"value": "Ann", "field": "name"}).json()["code"] == "INVALID_REQUEST"
    )
    assert portal.api("outsider").get("/api/search", params={"value": "C1"}).json()["entities"] == []

    ((row,),) = [clerk.get("/api/reconciliation").json()]
    assert (row["request_type"], row["records"]["received"], row["sums"]) == ("PAYMENTS", 4, {})
    assert clerk.get("/api/reconciliation", params={"sum": "amount"}).json()["code"] == "INVALID_REQUEST"
    assert list(sheets(clerk.get("/api/reconciliation/workbook").content)) == ["Records"]

    path = "/api/entities/customer/erase"
    assert clerk.get(path, params={"code": "C1"}).status_code == 403
    assert operator.get(path, params={"code": "P1"}).json()["other_fields"] == []
    assert operator.get(path, params={"code": "P1", "field": "PAYMENTS.ref"}).status_code == 403
    body = {
        "code": "C1",
        "ticket": "T1",
        "fingerprint": operator.get(path, params={"code": "C1"}).json()["fingerprint"],
    }
    run(site, "PAYMENTS", "P9,C1,9,")
    assert operator.post(path, json=body).status_code == 409 and books.find(site, "P9")
    body["fingerprint"] = operator.get(path, params={"code": "C1"}).json()["fingerprint"]
    assert operator.post(path, json=body).json()["removed"]["records"] == 5
    site.ftran("purge", "--older-than", 0)
    assert found(operator, "P9") == []


def test_an_operator_finds_a_payment_gives_it_up_reconciles_and_erases_its_payer(site, portal, open_page):
    def shoot(name):
        if folder := os.environ.get("FTRAN_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}.png", full_page=True)

    books.set_up(site)
    file = {"file": ("customers.csv", books.csv("CUSTOMERS", "C1,Ann,a@x,1", f"{CODE},Zelda,zelda@x,2"))}
    portal.api("uploader").post("/api/request-types/CUSTOMERS/files", files=file, data={"ticket": "CHG0042"})
    portal.wait_for_uploads()
    run(site, "PAYMENTS", f"P1,{CODE},10.50,Quux", "P2,C1,1250,<b>", "P3,C1,30,", f"P4,C1,4,{CODE}")
    page = open_page("operator")

    def search(text):
        page.goto("/files")
        page.get_by_label("Find anything").fill(text)
        page.keyboard.press("Enter")

    search("chg0042")
    expect(page.get_by_role("link", name="customers.csv")).to_be_visible()
    search("P2")
    page.get_by_role("link", name="Row 3 of PAYMENTS-2.csv").click()
    page.get_by_label("Reason").fill("Paid by cheque")
    shoot("record")
    page.get_by_role("button", name="Ignore").click()
    expect(page.get_by_text("Paid by cheque")).to_be_visible()
    page.goto("/files/2")
    page.get_by_role("link", name="Who retried or ignored").click()
    expect(page.get_by_role("row").last).to_contain_text("Paid by cheque")
    shoot("marks")

    page.get_by_role("link", name="Reconcile").click()
    page.get_by_label("Also add up").fill("credti")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean credit?")
    page.get_by_label("Also add up").fill("credit")
    page.get_by_role("button", name="Show").click()
    figures = ["amount", "1,294.50", "44.50", "0.00", "1,250.00", "0.00", "0.00"]
    expect(page.get_by_role("row").last.get_by_role("cell")).to_have_text(figures)
    shoot("reconciliation")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a workbook").click()
    assert sheets(download.value.path().read_bytes())["Sums"][1][3:5] == ["credit", "3"]

    site.sql("DELETE FROM payment WHERE %s IN (payer, memo)", CODE)
    site.sql("DELETE FROM customer WHERE code = %s", CODE)
    search(CODE)
    shoot("search")
    page.get_by_role("link", name=f"Customer {CODE}").click()
    page.get_by_role("link", name="Erase").click()
    shoot("erase")
    page.get_by_label("of PAYMENTS, in memo").check()
    page.get_by_role("button", name="Show the new figures").click()
    page.get_by_label("Ticket", exact=True).fill(" ")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("alert")).to_contain_text("needs the ticket")
    page.get_by_label("Ticket", exact=True).fill("GDPR-7")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("Its values are gone")
    shoot("erased")
    assert left(site) == []
    assert site.sql("SELECT actor, ticket FROM ftran.erasure") == [("operator", "GDPR-7")]
    page.goto("/files/2/records/1")
    expect(page.get_by_text("Its values were erased.")).to_be_visible()
    search(CODE)
    expect(page.get_by_text("Nothing was found")).to_be_visible()
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto("/reconciliation")
    shoot("phone")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
