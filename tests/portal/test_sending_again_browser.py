from playwright.sync_api import expect

from tests.again.desk import Desk, hundred
from tests.portal.test_browser import as_file


def choose_file(page, label, desk, rows):
    page.get_by_label(label, exact=True).set_input_files(as_file("rows.csv", desk.text(rows).encode()))


def test_an_overlap_is_foreseen_and_approved_for_its_new_records(site, portal, open_page):
    postings = Desk(site).adding()
    postings.send(hundred(1, 20))
    sender = open_page("uploader", "/upload")
    sender.get_by_label("ServiceNow ticket").fill("CHG0000001")
    choose_file(sender, "File", postings, hundred(1, 22))
    sender.get_by_role("button", name="Preview first").click()
    expect(sender.get_by_role("status")).to_contain_text("20 of its 22 rows are in job 1")
    choose_file(sender, "File", postings, hundred(1, 22))
    sender.get_by_role("button", name="Upload and apply").click()
    expect(sender.get_by_role("row").filter(has_text="rows.csv").locator(".badge")).to_have_text("Held")

    page = open_page("operator", "/")
    page.get_by_role("region", name="Needs attention").get_by_role("link", name="rows.csv").click()
    expect(page.get_by_role("link", name="job 1")).to_have_attribute("href", "/files/1")
    page.get_by_label("Only the new records").check()
    page.get_by_role("button", name="Approve and apply").click()
    expect(page.locator("h1 .badge")).to_have_text("Completed")
    assert postings.total == 231


def test_an_operator_answers_a_correction_and_overrules_a_later_record(site, portal, open_page):
    customers = Desk(site).setting()
    customers.send("D1,Oslo,DK X2,Oslo,XX X3,Oslo,XX")
    site.sql("INSERT INTO country VALUES ('DK')")
    customers.send("D1,Bern,NO D2,Bern,NO")
    page = open_page("operator", "/files/1/correct")
    choose_file(page, "Corrected file", customers, "D2,Oslo,NO")
    page.get_by_role("button", name="Apply the correction").click()
    expect(page.get_by_role("alert")).to_contain_text("Which rows does it replace?")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    choose_file(page, "Corrected file", customers, "D2,Oslo,NO")
    page.get_by_label("Rows that it replaces").fill("3")
    page.get_by_label("even over what later records have set").check()
    page.get_by_role("button", name="Apply the correction").click()
    expect(page.get_by_text("2 failed records still to be fixed")).to_be_visible()
    assert customers.cities == {"D1": "Bern", "D2": "Oslo"}
    page.goto("/files/1/records/2")
    expect(page.get_by_role("link", name="row 2 of job")).to_be_visible()

    page.goto("/files/1/records/3")
    page.get_by_role("button", name="Ignore").click()
    expect(page.get_by_text("It was ignored by operator.")).to_be_visible()
    page.goto("/files/1/records/1")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("row 2 of job 2 has set city")).to_be_visible()
    page.goto("/files/1")
    page.get_by_role("link", name="Retry all").click()
    page.get_by_label("even where a later record has set other values").check()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("h1 .badge")).to_have_text("Completed")
    assert customers.cities == {"D1": "Oslo", "D2": "Oslo"}
