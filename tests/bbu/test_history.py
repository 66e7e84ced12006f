import re

from tests.bbu.steward import OK, PACK
from tests.fixtures.http import Reply
from tests.fixtures.webhook import SECRET
from tests.uploads.conftest import sheets


def history(bbu, code):
    return bbu.site.ftran("history", "customer", code, "--json").json["CustomerEntityHistory"]


def test_a_row_is_one_event_and_a_relationship_is_in_the_history_of_both(bbu, portal):
    rows = [["CUST003", "Renamed Freight", "US", "Oakland"], ["CUST003", "Renamed Again", "US", "Fresno"]]
    assert bbu.send("BLK_UPDATE_NAME_ADDRESS", rows) == [OK, OK]
    bbu.sql("UPDATE ftran.file_request SET ticket = '=CHG1'")
    assert bbu.send("BLK_CUST_RELATIONSHIP", [["CUST003", "CUST004", "AGENT", "2026-01-01"]]) == [OK]

    first, second, parent = history(bbu, "CUST003")
    assert first["CustomerInformation"]["name"]["after"] == "Renamed Freight"
    assert second["CustomerAddress"]["city"] == {"before": "Oakland", "after": "Fresno"}
    assert [list(event["sections"]) for event in (first, second)] == [
        ["CustomerInformation", "CustomerAddress"]
    ] * 2
    assert parent["CustomerRelationshipAsParent"] == history(bbu, "CUST004")[0]["CustomerRelationship"]

    viewer = portal.client("viewer")
    page = viewer.get("/history?entity=customer&code=CUST003").text
    assert "3 events" in page
    (link,) = re.findall(r'href="([^"]*/workbook[^"]*)"', page)
    heading, *rows = sheets(viewer.get(link).content)["History"]
    city = next(dict(zip(heading, row, strict=True)) for row in rows if "Fresno" in row)
    wanted = {"Event": "2", "Before": "Oakland", "File": "upload.csv", "Row": "3", "Ticket": "=CHG1"}
    assert {name: city[name] for name in wanted} == wanted
    assert "Placeholder Trading" in viewer.get("/history?entity=customer&code=CUST005").text


def test_rows_that_were_not_published_are_flagged_until_they_are_sent_again(bbu, portal, endpoint):
    endpoint.script, endpoint.always = [Reply()], Reply(500)
    (bbu.site.home / "secret").write_text(SECRET)
    erp = f'[subscribers.erp]\nurl = "{endpoint.url}"\nsecret_file = "secret"\nentities = ["customer"]\n'
    bbu.site.configure(rest=f"{(PACK / 'ftran.toml').read_text()}{erp}max_tries = 1\nmax_events = 1")
    bbu.migrate()
    bbu.send("BLK_UPDATE_CUST_STATUS", [[f"CUST00{number}", "S", "Late"] for number in (1, 2, 3)])
    bbu.send("BLK_UPDATE_CUST_STATUS", [["CUST004", "S", "Late"]])
    flagged = """SELECT bbu_id, bbu_record ->> 'customer_code', error_details -> 0 ->> 'code'
                   FROM mdm.bbu_error_history ORDER BY bbu_error_history_id"""
    (taken,) = {f"CUST00{n}" for n in (1, 2, 3)} - {code for _, code, _ in bbu.sql(flagged)}
    assert taken.encode() in endpoint.posts[0].body
    assert [(job, code) for job, _, code in bbu.sql(flagged)] == [(job, "NOT_PUBLISHED") for job in (1, 1, 2)]
    assert bbu.sql("SELECT status_details FROM mdm.bbu_history") == [("not published to erp",)] * 2

    uploader = portal.client("uploader")
    assert uploader.get("/audit").text.count("Not published to erp") == 2
    assert "The changes of 2 rows were applied, but not published to erp." in uploader.get("/files/1").text
    assert "The changes of this row were applied" in uploader.get("/files/2/records/1").text

    endpoint.always = Reply()
    portal.client("operator").post("/deliveries/send-again")
    assert bbu.sql(flagged) == []
    assert "Not published to" not in uploader.get("/audit").text
