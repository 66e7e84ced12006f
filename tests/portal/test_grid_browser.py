"""A job with its mistakes, from the preview to the last fix, in a browser."""

from playwright.sync_api import expect

from tests.portal.test_browser import FACILITY, MARKUP, as_file, filled

ROWS = [
    {"A": "1", "B": "NEW001", "C": "North Yard", "D": "NL", "E": "Delft", "N": "A"},
    {"A": "2", "B": "NEW002", "C": "East Yard", "D": "UK", "E": "Leeds", "N": "A"},
    {"A": "3", "B": "NEW003", "C": "West Yard", "D": "UK", "E": "York", "F": "#CLear", "N": "active"},
    {"A": "4", "B": "NEW001", "C": "North Yard", "D": "DE", "N": "A"},
    {"A": "5", "B": "NEW005", "C": MARKUP, "D": "NL", "N": "A", "O": "CUST001", "P": "DELINK"},
]


def test_a_previewed_file_is_applied_and_its_failed_rows_are_fixed_by_keyboard(site, portal, open_page):
    assert site.ftran("init", "--pack", "bbu", "--sample-data").exit == 0
    template = portal.client("uploader").get(f"/request-types/{FACILITY}/template").content
    page = open_page("uploader", f"/upload?request_type={FACILITY}")
    page.get_by_label("File", exact=True).set_input_files(as_file("yards.xlsx", filled(template, *ROWS)))
    page.get_by_role("button", name="Preview first").click()
    expect(page.get_by_text("City: a city is required when the country changes")).to_be_visible()
    page.get_by_role("button", name="Apply this file").click()
    page.get_by_role("link", name="Fix the rows of job").click()

    def cell(label):
        return page.get_by_label(label, exact=True)

    keys, country = page.keyboard, cell("ISO Country Code, row 3")
    expect(country).to_have_accessible_description("Is not a known country")
    assert country.evaluate("input => [...input.list.options].some(option => option.value === 'GB')")
    expect(cell("Customer Facility Name, row 6")).to_have_value(MARKUP)
    cell("Sequence Number, row 3").focus()
    keys.press("Enter")
    keys.type("GB")
    keys.press("Enter")
    expect(country).to_have_attribute("aria-invalid", "false")
    expect(cell("ISO Country Code, row 4")).to_be_focused()
    cell("with").press("Enter")
    expect(page.get_by_text("Replaced in 1 row.")).to_be_visible()

    cell("Sequence Number, row 4").focus()
    for text in ("I", "Bonn", "South Yard"):
        keys.press("Enter")
        keys.type(text)
    keys.press("Enter")
    expect(cell("Customer Facility Name, row 6")).to_have_attribute("aria-invalid", "false")
    expect(page.locator("#saved")).to_have_text("Saved")
    page.reload()
    cell("City, row 5").press("Control+Enter")
    expect(page.get_by_text("Checked: 3 rows ready, 1 still to fix.")).to_be_visible()
    expect(cell("Action, row 6")).to_have_accessible_description(
        "The facility is not linked to customer CUST001"
    )
    cell("Action, row 6").fill("LINK")
    page.get_by_role("button", name="Check the rows").click()
    page.get_by_role("button", name="Send 4 ready rows").dblclick()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Completed")

    assert site.sql(
        "SELECT facility_code, name, country_code, city, postal_code, status, customer_code FROM mdm.facility"
        " LEFT JOIN mdm.facility_customer USING (facility_code) WHERE facility_code ~ '^NEW' ORDER BY 1"
    ) == [
        ("NEW001", "North Yard", "DE", "Bonn", None, "A", None),
        ("NEW002", "East Yard", "GB", "Leeds", None, "A", None),
        ("NEW003", "West Yard", "GB", "York", None, "I", None),
        ("NEW005", "South Yard", "NL", None, None, "A", "CUST001"),
    ]
    assert site.sql("SELECT processed, failed FROM ftran.file_request ORDER BY file_id") == [(1, 0), (4, 0)]
