"""A fix ranks where its row stood. It yields to later rows about the same thing, and to no others."""

from tests.bbu.steward import DUPLICATE, OK
from tests.uploads.conftest import edited

FACILITY = "NEW,Yard,NL,,,,,,,,,,"

# For each template: the row that fails, as wrong>right, a later one about another thing, and a later one
# about the same thing.
CASES = {
    "BLK_UPDATE_FACILITY": (
        f"{FACILITY}A,CUST001,wrong>LINK",
        f"{FACILITY}A,CUST002,LINK|{FACILITY}A,CUST002,DELINK",
        "NEW,Other Yard,NL,,,,,,,,,,A",
    ),
    "BLK_CUST_RELATIONSHIP": (
        "CUST003,CUST004,wrong>AGENT,2020-01-01,2020-12-31",
        "CUST003,CUST004,AGENT,2022-01-01,2022-12-31",
        "CUST003,CUST004,AGENT,2020-01-01,2020-06-30",
    ),
    "BLK_CUST_CBU": (
        "CUST001,MAIN,DK01,wrong>SALES,2020-01-01,#CLEAR",
        "CUST001,MAIN,DK02,SERVICE,2020-01-01,2020-12-31",
        "CUST001,MAIN,DK01,SALES,2020-01-01,2020-12-31",
    ),
    "BLK_CUST_CONTACT": (
        "CONT001,,,,new@example.com,#CLEAR,,,,,CUST001,wrong>DELINK",
        "CONT001,,,,,,,Clerk,,,CUST003,LINK",
        "CONT001,,,,,,,,,,CUST001,LINK",
    ),
    "BLK_CUST_SEG": (
        "CUST003,VALUE,KEY,wrong>ASSIGN",
        "CUST003,INDUSTRY,FOOD,ASSIGN|CUST003,INDUSTRY,FOOD,END",
        "CUST003,VALUE,KEY,END",
    ),
    "BLK_CUST_TAXNUM_REFNUM": (
        "CUST003,TAX,VAT,DK00000001,DK,wrong>ADD",
        "CUST003,TAX,VAT,NL000000001,NL,ADD|CUST003,REF,DUNS,000000003,,ADD",
        "CUST003,TAX,VAT,DK00000002,DK,CHANGE",
    ),
    "BLK_UPDATE_NAME_ADDRESS": (
        "CUST001,Example Holdings,wrong>DK,Aarhus",
        "CUST001,Example Holdings,DK,,8000",
        "CUST001,Example Holdings,DK,Odense",
    ),
    "BLK_UPDATE_CUST_STATUS": ("CUST001,wrong>S,Late", "CUST002,I,Gone", "CUST001,A"),
    "BLK_Contact_Life_Cycle_Status": ("CONT001,wrong>S,Away", "CONT002,I,Gone", "CONT001,A"),
}


def send(bbu, code, *rows):
    return bbu.send(code, [[cell or None for cell in row.split(",")] for row in rows], "xlsx")


def fix(bbu, code, file_id, wrong, right):
    """In the error workbook. Gives each row's status, and the first one's cause."""
    path = bbu.site.home / f"{file_id}.xlsx"
    assert bbu.site.ftran("rejects", file_id, "-o", path).exit == 0
    path.write_bytes(edited(path.read_bytes(), f">{wrong}<", f">{right}<"))
    done = bbu.site.ftran("upload", path, "--request-type", code, "--json")
    (record,) = bbu.site.records(done.file["file_id"])
    return record["status"], record["error_message"]


def test_a_fix_does_not_undo_what_a_later_row_confirmed(bbu):
    code = "BLK_UPDATE_FACILITY"
    link = f"{FACILITY}A,CUST001,LINK"
    assert send(bbu, code, link, f"{FACILITY}A,CUST001,DELNK", link) == [OK, "action", DUPLICATE]
    why = "would overwrite what a later record has set: record 3 of file {} has set {}"
    assert fix(bbu, code, 1, "DELNK", "DELINK") == ("ERROR", why.format(1, "action"))
    linked = "SELECT customer_code FROM mdm.facility_customer WHERE facility_code = 'NEW'"
    assert bbu.sql(linked) == [("CUST001",)]

    assert send(bbu, code, f"{FACILITY}A", f"{FACILITY}i", f"{FACILITY}A")[1] == "status"
    assert fix(bbu, code, 3, "i", "I") == ("ERROR", why.format(3, "status"))
    assert bbu.sql("SELECT status FROM mdm.facility WHERE facility_code = 'NEW'") == [("A",)]


def test_in_each_template_a_fix_yields_only_to_a_row_about_the_same_thing(bbu):
    for code, (failing, unrelated, related) in CASES.items():
        before, _, after = failing.partition("wrong>")
        right, comma, rest = after.partition(",")
        for later, expected in ((unrelated, OK), (related, "ERROR")):
            first, *others = send(bbu, code, f"{before}wrong{comma}{rest}", *later.split("|"))
            assert (first != OK, {*others}) == (True, {OK}), (code, bbu.messages)
            status, why = fix(bbu, code, bbu.file_id, "wrong", right)
            assert (status, "a later record" in (why or "")) == (expected, expected != OK), (code, why)
