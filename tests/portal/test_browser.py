"""The portal as people use it. `open_page` fails a test on any CSP violation or console error."""

import io
import re
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from playwright.sync_api import expect

from tests.fixtures.portal import PASSWORD

FACILITY = "BLK_UPDATE_FACILITY"
MARKUP = "<img src=x onerror=alert(1)>\"'&lt;"
MOVED = {"A": "1", "B": "FAC001", "C": "Example Depot", "D": "NL", "E": "Amsterdam", "N": "A"}
MISPLACED = {"A": "2", "B": "FAC009", "C": "New Yard", "D": "XX", "N": "A"}

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def pack(site):
    assert site.ftran("init", "--pack", "bbu", "--sample-data").exit == 0


def edited(workbook, old, new):
    """As a spreadsheet would save it: the first sheet changed, and the rest as it was."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as source, zipfile.ZipFile(stream, "w") as copy:
        for name in source.namelist():
            part = source.read(name)
            if name.endswith("worksheets/sheet1.xml"):
                assert old.encode() in part
                part = part.replace(old.encode(), new.encode())
            copy.writestr(name, part)
    return stream.getvalue()


def filled(template, *rows):
    cell = '<c r="{}{}" t="inlineStr"><is><t>{}</t></is></c>'
    xml = "".join(
        f'<row r="{number}">{"".join(cell.format(at, number, escape(row[at])) for at in sorted(row))}</row>'
        for number, row in enumerate(rows, 2)
    )
    return edited(template, "</sheetData>", f"{xml}</sheetData>")


def as_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


class Mouse:
    def __init__(self, page):
        self.page = page

    def press(self, target):
        target.click()

    def type(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).select_option(label=option)

    def give(self, name, content):
        make = """([name, bytes]) => {
            const carried = new DataTransfer();
            carried.items.add(new File([new Uint8Array(bytes)], name));
            return carried;
        }"""
        carried = self.page.evaluate_handle(make, [name, list(content)])
        for event in ("dragover", "drop"):
            self.page.dispatch_event("[data-drop]", event, {"dataTransfer": carried})


class Keyboard:
    def __init__(self, page):
        self.page = page

    def reach(self, target):
        self.page.wait_for_load_state()
        expect(target).to_be_attached()
        for _ in range(60):
            if target.evaluate("one => one === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab never reaches {target}")

    def press(self, target):
        self.reach(target)
        self.page.keyboard.press("Enter")

    def type(self, label, text):
        self.reach(self.page.get_by_label(label, exact=True))
        self.page.keyboard.type(text)

    choose = type

    def give(self, name, content):
        with self.page.expect_file_chooser() as chooser:
            self.press(self.page.get_by_label("File", exact=True))
        chooser.value.set_files(as_file(name, content))


@pytest.mark.parametrize("hand", [Mouse, Keyboard])
def test_a_user_goes_from_the_empty_template_to_the_history_of_the_corrected_row(open_page, site, hand):
    page = open_page()
    user = hand(page)

    def link(name):
        return page.get_by_role("link", name=name, exact=True)

    def download(name):
        with page.expect_download() as started:
            user.press(link(name))
        return started.value.suggested_filename, Path(started.value.path()).read_bytes()

    def send(name, content):
        page.wait_for_load_state()
        user.give(name, content)
        expect(page.locator("[data-drop]")).to_contain_text(name)
        user.press(page.get_by_role("button", name="Upload and apply"))
        expect(page.get_by_role("status")).to_contain_text(f"{name} was uploaded")

    user.type("User name", "uploader")
    user.type("Password", PASSWORD)
    user.press(page.get_by_role("button", name="Sign in"))
    user.choose("Type of update", FACILITY)
    name, template = download("Download the template")
    assert name == f"{FACILITY}.xlsx"
    user.type("ServiceNow ticket", "RITM0000042")
    with site.db.transaction():
        site.sql("LOCK mdm.facility IN SHARE MODE")
        send("moves.xlsx", filled(template, MOVED, MISPLACED))
        expect(page.get_by_role("progressbar")).to_be_visible()
        user.press(link("Original of job 1"))
    expect(page.locator("#job-1")).to_contain_text(
        re.compile("uploader.*RITM0000042.*Completed with errors.*1 of 2.*1 failed", re.DOTALL)
    )
    expect(link("Original of job 1")).to_be_focused()
    expect(page.locator("#announcer")).to_have_text("moves.xlsx: Completed with errors")

    name, errors = download("Errors of job 1")
    user.press(link("moves.xlsx"))
    user.press(link("upload it as it is"))
    expect(page.get_by_label("ServiceNow ticket")).to_have_value("RITM0000042")
    send(name, edited(errors, "<t>XX</t>", "<t>GB</t>"))
    expect(page.locator("#job-2")).to_contain_text(
        re.compile(r"Completed\s*Corrects job 1.*1 of 1", re.DOTALL)
    )
    assert site.sql("SELECT country_code FROM mdm.facility WHERE facility_code = 'FAC009'") == [("GB",)]

    user.press(link("Entity history"))
    user.choose("Entity", "Facility")
    user.type("Code", "FAC001")
    user.press(page.get_by_role("button", name="Show history"))
    change = page.get_by_role("row", name="City Rotterdam Amsterdam")
    expect(page.locator("summary")).to_be_visible()
    expect(change).to_be_hidden()
    user.press(page.locator("summary"))
    expect(change).to_be_visible()
    user.press(link("row 2"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Row 2 Applied")


def test_without_javascript_a_wrong_template_is_refused_and_the_right_one_taken(open_page, portal):
    page = open_page("uploader", "/upload", java_script_enabled=False)
    page.get_by_label("Type of update").select_option(FACILITY)
    page.get_by_label("ServiceNow ticket").fill("RITM1")
    for code, role, words in (
        ("BLK_CUST_SEG", "alert", "is a template of BLK_CUST_SEG"),
        (FACILITY, "status", "was uploaded"),
    ):
        with page.expect_download() as started:
            page.get_by_role("link", name=code, exact=True).click()
        workbook = filled(Path(started.value.path()).read_bytes(), MOVED)
        page.get_by_label("File", exact=True).set_input_files(as_file("a.xlsx", workbook))
        page.get_by_role("button", name="Upload and apply").click()
        expect(page.get_by_role(role)).to_contain_text(words)
    portal.wait_for_uploads()
    assert portal.site.sql("SELECT city FROM mdm.facility WHERE facility_code = 'FAC001'") == [("Amsterdam",)]


def test_markup_stays_text_on_every_page_and_each_fits_a_phone_with_its_controls_named(open_page, portal):
    page = open_page("operator", f"/upload?request_type={FACILITY}", viewport={"width": 360, "height": 700})
    template = portal.client("operator").get(f"/request-types/{FACILITY}/template").content
    name, cell = "<img src=x onerror=alert(1)>&lt;.xlsx", "<svg onload=f()>&lt;"
    page.get_by_label("ServiceNow ticket").fill(MARKUP)
    Mouse(page).give(name, filled(template, MOVED | {"F": cell}, MISPLACED | {"D": MARKUP}))
    expect(page.locator("[data-drop]")).to_contain_text(name)
    page.get_by_role("button", name="Upload and apply").click()
    expect(page.locator("#job-1")).to_contain_text("Completed with errors")
    pages = {
        page.url: [name, MARKUP],
        "/": [name],
        "/files": [name],
        "/files/1": [name, MARKUP],
        "/files/1/records": [name, MARKUP],
        "/files/1/records/1": [cell],
        "/files/1/records/2": [MARKUP],
        "/files/1/mark?before=ERROR&after=IGNORE": [name],
        "/files/1/correct": [name],
        "/files/1/cancel": [name],
        "/files/1/records/9": [name],
        "/history?entity=facility&code=FAC001": [name, MARKUP, cell],
        f"/history?entity=facility&code={cell[:-4]}": [cell[:-4]],
        "/upload": [],
    }
    faults = """() => [
        ...document.querySelectorAll("main img, [onerror], [onload], [style], style, script:not([src])"),
        ...[...document.querySelectorAll("select, input")].filter(one => one.labels?.length === 0),
        ...[...document.querySelectorAll("a, button")].filter(one => !one.textContent.trim()),
        ...document.documentElement.scrollWidth > innerWidth ? [document.querySelector("title")] : [],
    ].map(one => one.outerHTML)"""
    for path, texts in pages.items():
        page.goto(path)
        shown = page.locator("main").text_content()
        assert ([text for text in texts if text not in shown], page.evaluate(faults)) == ([], []), path
