from playwright.sync_api import expect

from tests.portal.test_browser import as_file
from tests.portal.test_guards import AFTER, BEFORE, CSV, cities, set_up


def test_a_file_is_previewed_approved_by_a_second_person_and_undone(site, portal, open_page):
    set_up(site)
    portal.add_user("second", "operator")
    sender = open_page("operator", "/upload")
    sender.get_by_label("File", exact=True).set_input_files(as_file("people.csv", CSV))
    sender.get_by_role("button", name="Preview first").click()
    expect(sender.get_by_role("status")).to_contain_text("would be held for approval")
    expect(sender.get_by_role("region", name="Table")).to_contain_text("Oslo")
    assert site.sql("SELECT file_id FROM ftran.file_request") == []

    sender.get_by_label("ServiceNow ticket").fill("CHG0000001")
    sender.get_by_label("File", exact=True).set_input_files(as_file("people.csv", CSV))
    sender.get_by_role("button", name="Upload and apply").click()
    expect(sender.get_by_role("row").locator(".badge")).to_have_text("Held")
    sender.get_by_role("link", name="people.csv").click()
    expect(sender.get_by_text("another operator must approve it")).to_be_visible()
    expect(sender.get_by_role("button", name="Approve and apply")).to_have_count(0)

    second = open_page("second", "/")
    second.get_by_role("region", name="Needs attention").get_by_role("link", name="people.csv").click()
    expect(second.get_by_role("region", name="Table")).to_contain_text("Bern")
    assert cities(site) == BEFORE
    second.get_by_role("button", name="Approve and apply").click()
    expect(second.locator("h1 .badge")).to_have_text("Completed with errors")
    portal.wait_for_uploads()
    assert cities(site) == AFTER

    second.get_by_role("link", name="Undo", exact=True).click()
    expect(second.get_by_role("region", name="Table")).to_contain_text("Oslo")
    second.get_by_role("button", name="Undo the file").click()
    expect(second.locator("h1 .badge")).to_have_text("Undone")
    assert cities(site) == BEFORE
    second.goto("/history?entity=person&code=P1")
    second.get_by_role("link", name="Who set each value").click()
    expect(second.get_by_role("row").filter(has_text="Oslo")).to_contain_text("The undo of job")
