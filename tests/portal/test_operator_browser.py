"""An operator's whole jobs in a browser, over SFTP, PGP, an endpoint and a mail server."""

import re

from playwright.sync_api import expect

from tests.fixtures.http import Reply
from tests.fixtures.portal import PASSWORD
from tests.portal import ledger
from tests.portal.test_browser import as_file
from tests.portal.test_pages import eventually

FEED = '[feeds.bank]\nrequest_type = "T"\npath = "@SHARED_DIR/in"\n'
NUMBERED = """name_pattern = 'pay(?P<sequence>[0-9]+).*'"""


def press(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).first.click()


def expect_state(page, words):
    expect(page.locator("h1 .badge")).to_have_text(words)


def test_an_encrypted_sftp_feed_is_run_continued_and_released(site, portal, open_page, sshd, keyring):
    site.configure(
        f"encryption = true\ngnupg_home = '{keyring.folder}'", sshd.location_toml(site.shared) + FEED
    )
    site.sql(ledger.TABLE)
    site.request_type(
        ledger.TYPE.format(top="max_errors = 0").replace('also = ["xlsx"]', NUMBERED), add=ledger.ADD
    )
    for number, rows in {1: ("a,1", "b,x"), 3: ("a,10",), 4: ("a,100",)}.items():
        site.drop(f"pay{number}.csv.gpg", keyring.encrypt(ledger.csv(*rows)))
    page = open_page("operator")
    press(page, "Run now feed bank", "button")
    attention = page.get_by_role("region", name="Needs attention")
    expect(attention).to_contain_text("the limit is 0")
    attention.get_by_role("link", name="pay1.csv.gpg").click()
    press(page, "Continue")
    page.get_by_label("Most records that may fail").fill("1")
    press(page, "Continue", "button")
    expect_state(page, "Completed with errors")

    page.goto("/files/2")
    expect(page.locator("main")).to_contain_text("If that will never come, release this file")
    page.goto("/files/3")
    press(page, "job 2")
    assert ledger.balances(site) == {"a": "1.00"}
    press(page, "Release")
    press(page, "Release and apply", "button")
    expect_state(page, "Completed")
    eventually(lambda: site.sql("SELECT count(closed_at) FROM ftran.file_request") == [(3,)])
    assert ledger.balances(site) == {"a": "111.00"} and not list((site.shared / "in").glob("*.gpg"))
    assert site.sql("SELECT released_by FROM ftran.file_request WHERE file_id = 2") == [("operator",)]


def test_a_cancelled_upload_is_retried_whole_past_an_endpoints_outage(
    site, portal, open_page, smtp, endpoint
):
    site.configure(rest=smtp.toml())
    site.sql("CREATE TABLE known (id text PRIMARY KEY); INSERT INTO known VALUES ('a')")
    site.request_type(f"""
        key = ["id"]
        max_errors = 0
        max_retries = 0
        fields = [{{ name = "id", references = "known.id" }}]
        services = [{{ kind = "http", url = "{endpoint.url}", attempts = 1 }}]""")
    endpoint.always = Reply(503)
    page = open_page("operator", "/upload")
    site.sql("DELETE FROM ftran.account_session")
    page.get_by_label("File", exact=True).set_input_files(as_file("large.csv", b"id\n" * 2**20))
    press(page, "Upload and apply", "button")
    page.get_by_label("User name").fill("operator")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in", "button")
    expect(page.get_by_role("alert")).to_contain_text("The file was not sent. Your session had ended. Please")
    page.get_by_label("ServiceNow ticket").fill("CHG0000001")
    page.get_by_label("File", exact=True).set_input_files(as_file("ids.csv", b"id\na\nb\n"))
    press(page, "Upload and apply", "button")
    page.wait_for_url(re.compile("audit|files"))
    page.goto("/files/1")
    expect_state(page, "Incomplete")
    press(page, "Cancel the file")
    press(page, "Cancel the file", "button")
    expect_state(page, "Cancelled")
    eventually(lambda: smtp.recipients == ["operator@example.com"])

    site.sql("INSERT INTO known VALUES ('b')")
    press(page, "Retry all records")
    expect(page.get_by_label("Also apply the 1 record that the cancel left")).to_be_checked()
    press(page, "Retry", "button")
    expect(page.get_by_role("alert")).to_contain_text("were written out")  # They went with the mail.
    page.get_by_label("I have checked this").check()
    press(page, "Retry", "button")
    expect(page.get_by_role("region", name="Errors by cause")).to_contain_text("Out of retries")
    assert site.statuses() == ["RETRYLIMITEXCEED"] * 2
    endpoint.always = None
    press(page, "Retry all records")
    press(page, "Retry", "button")
    eventually(lambda: site.statuses() == ["PROCESSED"] * 2)
    assert sorted(record["id"] for record in endpoint.taken.values()) == ["a", "b"]
    page.goto("/")
    expect(page.get_by_text("Everything is running")).to_be_visible()
