"""Fixing failed rows on the page, as a browser without a script would."""

from concurrent.futures import ThreadPoolExecutor

import lxml.html
import pytest

from tests.formats.xlsx_samples import workbook
from tests.portal import ledger

PEOPLE = """
key = ["code"]
file = { format = "csv", encoding = "cp1252" }
fields = [
  { name = "code", source = "Code", required = true },
  { name = "iban", source = "IBAN", sensitive = true, pattern = "^NL[0-9]+$", expects = "NL and digits" },
  { name = "town", source = "Town", values = ["Delft", "Łódź"] },
]
services = [{ kind = "insert", table = "person" }]
"""
WITH_CHILDREN = """
file = { format = "FORMAT", column_names = false, record_tag = "P" }
fields = [{ name = "payment", source = 2 }, { name = "amount", source = 3, type = "decimal" }]
services = [{ kind = "insert", table = "part", each = "lines" }]
[[children]]
name = "lines"
tag = "L"
sums = { part = "amount" }
fields = [{ name = "invoice", source = 2 }, { name = "part", source = 3, type = "decimal" }]
"""


class Tab:
    """One page of the grid, with its form."""

    def __init__(self, client, file_id=1):
        self.client = client
        self.take(client.get(f"/files/{file_id}/fix"))

    def take(self, answer):
        self.answer, self.page = answer, lxml.html.fromstring(answer.text)
        self.text = " ".join(self.page.get_element_by_id("main").text_content().split())
        return self

    def input(self, label):
        (found,) = self.page.xpath("//input[@aria-label = $label]", label=label)
        return found

    def type(self, label, text):
        self.input(label).value = text
        return self

    def press(self, words, **more):
        (button,) = self.page.xpath("//button[starts-with(normalize-space(), $words)]", words=words)
        fields = dict(next(button.iterancestors("form")).form_values()) | more
        fields |= {button.get("name"): button.get("value")} if button.get("name") else {}
        return self.take(self.client.post(button.get("formaction"), data=fields, follow_redirects=True))


def upload(portal, content, name="a.csv", user="uploader"):
    form = {"request_type": "T", "ticket": "CHG7"}
    assert portal.client(user).post("/upload", data=form, files={"file": (name, content)}).status_code == 303
    portal.wait_for_uploads()


def test_fixes_survive_pages_and_a_failed_check_and_two_tabs_apply_them_once(site, portal):
    ledger.set_up(site)
    upload(portal, ledger.csv("ok,1", *(f"a{n},ten" for n in range(60)), "b,?", "c,?", "short"))
    client = portal.client("uploader")
    tab, stale = Tab(client), Tab(client)
    assert "Must be a number, written like 1234.5" in tab.text and "1 to 50 of 63" in tab.text
    tab.type("Amount, row 3", "7").press("Next").type("Amount, row 63", "-2000000")
    tab.input("Leave out row 64").checked = True
    assert "Replaced in 59 rows" in tab.press("Replace", find=" ten ", put="10").text
    assert "Must be at least -1000000" in tab.text
    stale.press("Check")
    assert "60 rows ready, 2 still to fix" in stale.text and stale.input("Amount, row 3").value == "7"
    assert ledger.balances(site) == {"ok": "1.00"} and site.sql(
        "SELECT count(*) FROM ftran.file_request"
    ) == [(1,)]
    assert "To fix 63" in Tab(portal.client("operator")).text

    tab.type("Amount, row 63", "5").type("Amount, row 65", "6").press("Check")
    assert "Nothing more was sent" in stale.press("Send 60").text
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda one: one.press("Send 62 ready rows").text, [tab, stale]))
    portal.wait_for_uploads()
    assert sum("Nothing more was sent" in text for text in answers) == 1
    fixed = {f"a{n}": "10.00" for n in range(1, 60)} | {"a0": "7.00", "b": "5.00", "short": "6.00"}
    assert ledger.balances(site) == fixed | {"ok": "1.00"}
    assert site.sql(
        "SELECT kind, corrects_file_id, actor, ticket, processed, failed"
        " FROM ftran.file_request ORDER BY file_id"
    ) == [("regular", None, "uploader", "CHG7", 1, 1), ("rejects", 1, "uploader", "CHG7", 62, 0)]
    assert site.sql("SELECT root_record_no FROM ftran.record_tie WHERE record_no = 62") == [(64,)]
    assert "Left out 1" in Tab(client).text


def test_rows_that_wait_in_a_correction_cannot_be_sent_again_by_anyone(site, portal):
    ledger.set_up(site)
    upload(portal, workbook([["Account No", "Amount"], ["a", "?"], ["b", "?"]]), "a.xlsx")
    portal.stop()
    portal.runs_uploads = False
    first, second = Tab(portal.client("uploader")), Tab(portal.client("operator"))
    emptied = first.type("Account No, row 2", "").type("Amount, row 2", "").press("Check")
    assert "A row is empty now" in emptied.text
    first.type("Account No, row 2", "a").type("Amount, row 2", "1").press("Check")
    second.type("Amount, row 2", "2").press("Check")
    first.press("Send 1")
    assert "Sent 1" in second.press("Send 1").text and "Nothing more was sent" in second.text
    assert site.ftran("uploads").exit == 0 and ledger.balances(site) == {"a": "1.00"}


def test_a_masked_cell_keeps_its_value_unless_it_is_typed_over(site, portal):
    site.sql("CREATE TABLE person (code text PRIMARY KEY, iban text, town text)")
    site.request_type(PEOPLE)
    upload(portal, b"Code,IBAN,Town\na,NL111,Lodz\nb,XX222,Delft\nNL333,Delft\n")
    tab = Tab(portal.client("uploader"))
    assert [one.get("value") for one in tab.page.xpath("//datalist/option")] == ["Delft", "Łódź"]
    seen = [
        tab.answer.text,
        tab.type("Town, row 2", "Łódź").type("IBAN, row 3", "NL444").press("Check").answer.text,
    ]
    assert "Nothing can be replaced" in tab.press("Replace", **{"in": "1", "find": "NL111"}).text
    seen.append(tab.press("Send 2", **{"cell-3-0-typed": "c"}).answer.text)
    portal.wait_for_uploads()
    assert site.sql("TABLE person ORDER BY 1") == [("a", "NL111", "Łódź"), ("b", "NL444", "Delft")]
    assert not [secret for secret in ("NL111", "XX222", "NL333", "NL444") if secret in "".join(seen)]


def test_an_atomic_file_goes_again_whole_with_its_footer_made_true(site, portal):
    ledger.set_up(site, 'atomic = true\nfooter = { tag = "END", count = 2, totals = { amount = 3 } }')
    upload(portal, ledger.csv("a,1", "b,-2000000", "END,2,-1999999"))
    tab = Tab(portal.client("uploader")).press("Check")
    assert "all rows or none" in tab.text and "Send" not in tab.text
    tab.type("Amount, row 3", "2").press("Check").press("Send 2")
    portal.wait_for_uploads()
    assert ledger.balances(site) == {"a": "1.00", "b": "2.00"}
    portal.stop()
    site.ftran("uploads")  # A file is purged only once its manifest is written.
    assert site.ftran("purge", "--older-than", 0).exit == 0
    assert site.sql("TABLE ftran.row_fix") == []


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_childs_cell_is_fixed_and_its_record_goes_with_all_its_children(site, portal, format):
    site.sql("CREATE TABLE part (payment text, invoice text, part numeric)")
    site.request_type(WITH_CHILDREN.replace("FORMAT", format))
    rows = [["P", "a", "1"], ["L", "i1", "1"], ["P", "b", "13"], *(["L", f"j{n}", "1"] for n in range(11))]
    rows += [["L", "j11", "two"], ["P", "c", "?"], ["L", "k", "5"]]
    content = workbook(rows) if format == "xlsx" else "\n".join(map(",".join, rows)).encode()
    upload(portal, content, f"a.{format}")
    tab = Tab(portal.client("uploader"))
    assert tab.input("part, row 15").get("aria-invalid") == "true" and "2 more lines" in tab.text
    assert "Is not the sum of part in its lines" in tab.type("part, row 15", "3").press("All").text
    tab.type("part, row 15", "2").type("invoice, row 15", 'x,"y"').type("amount, row 16", "5")
    tab.press("Check").press("Send 2")
    portal.wait_for_uploads()
    assert site.sql("SELECT payment, count(*), sum(part), max(invoice) FROM part GROUP BY 1 ORDER BY 1") == [
        ("a", 1, 1, "i1"),
        ("b", 12, 13, 'x,"y"'),
        ("c", 1, 5, "k"),
    ]


def test_a_delimiter_cannot_be_typed_where_it_would_move_a_masked_value(site, portal):
    site.sql("CREATE TABLE person (code text PRIMARY KEY, iban text, town text)")
    site.request_type(PEOPLE.replace('encoding = "cp1252"', 'quote = ""'))
    upload(portal, b"Code,IBAN,Town\n,NL111,\n")
    tab = Tab(portal.client("uploader")).type("Code, row 2", "a,").press("Check")
    assert 'Row 2 has ","' in tab.text and tab.input("Code, row 2").value == "a," and "Send" not in tab.text
