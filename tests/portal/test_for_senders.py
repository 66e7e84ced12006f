"""What an uploader is told, and can do, when a file or its rows are wrong."""

import io
import re
import time
import zipfile

import lxml.html
import msgspec
import pytest

from ftran import advice
from ftran.config.settings import SETTING_NAMES
from ftran.config.type_spec import Field, FileFormat, Guards, TypeSpec
from ftran.errors import Code, FaultKind
from tests.formats.xlsx_samples import workbook
from tests.portal import ledger

KEYS = {
    *SETTING_NAMES,
    *(f.name for spec in (TypeSpec, FileFormat, Field, Guards) for f in msgspec.structs.fields(spec)),
}
TECHNICAL = re.compile(
    r"`|\s--[a-z]|\[(?:file|footer|header)\]|\.sql|\.toml|SQLSTATE|%[dmY]|inner_|"
    r"[Rr]ecord [0-9]|\bfile [0-9]|ftran [a-z]+ [0-9]|" + "|".join(key for key in KEYS if "_" in key)
)
TABLE = """
CREATE TABLE inner_table (
    inner_code text PRIMARY KEY, inner_note varchar(3) NOT NULL CHECK (inner_note <> 'bad'),
    inner_day date, inner_sum numeric(4, 1))"""
TYPE = """
key = ["inner_code"]
skip_duplicates = true
service_logs = true
file = { format = "xlsx", also = ["csv"] }
fields = [
  { name = "inner_code", source = "Code" },
  { name = "inner_note", source = "Note" },
  { name = "inner_day", source = "Day", type = "date", required_with = "inner_sum" },
  { name = "inner_sum", source = "Sum", type = "decimal" },
]
services = [{ kind = "sql", file = "inner_check.sql" }, { kind = "insert", table = "inner_table" }]
"""
CHECK = "SELECT record_no, 'that code is reserved', 'inner_code' FROM records WHERE inner_code = 'no'"
NAMES = ["Code", "Note", "Day", "Sum"]
ROWS = {
    "a,ok,,": None,
    "a,ok,, ": None,
    "a,two,,": "Code: is already stored",
    "no,ok,,": "Code: that code is reserved",
    "b,bad,,": "breaks a rule for what may be stored",
    "c,long,,": "Note: must have at most 3 characters",
    "d,,,": "Note: is required",
    "e,ok,31/01/2027,": "Day: must be a date, written like 2025-01-31",
    'f,ok,2027-01-31,"1,234"': "Sum: must be a number, written like 1234.5",
    "g,ok,2027-01-31,12345": "Sum: must have at most 3 digits and 1 decimal place",
    "h,ok,,1": "Day: is required when Sum has a value",
    "Total,,,5": "row of totals",
}


def csv(*rows):
    return "\n".join([",".join(NAMES), *rows, ""]).encode()


def text_of(answer):
    if answer.content.startswith(b"PK"):
        return sheets_of(answer.content)
    if "html" not in answer.headers["Content-Type"]:
        return answer.text
    page = lxml.html.fromstring(answer.text)
    return " ".join(" ".join([*page.itertext(), *page.xpath("//@title | //@aria-label")]).split())


def sheets_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        xml = "".join(package.read(name).decode() for name in package.namelist() if "worksheets/s" in name)
    return " ".join(re.findall("<t[^>]*>([^<]*)", xml))


def post(client, name, content, path="/upload"):
    return client.post(
        path, data={"request_type": "T"}, files={"file": (name, content)}, follow_redirects=True
    )


def test_every_code_and_problem_has_a_senders_words_that_name_nothing_of_the_set_up():
    for code in Code:
        assert all(advice.for_sender(code, "Own words.", "Own hint."))
        assert not TECHNICAL.search(" ".join(advice.for_sender(code, "", "")))
    assert advice.for_sender(Code.SETUP_FAULT, "inner_table", "`ftran run`").message.startswith(
        "A fault of the"
    )
    facts = dict.fromkeys(
        ["line", "encoding", "sheet", "quoted", "columns", "column", "first", "second"], "x"
    )
    facts |= dict.fromkeys(["format", "where", "what", "job"], "x")
    said = {advice.for_sender(None, "", "", facts | {"problem": problem}) for problem in FaultKind}
    assert len(said - {advice.for_sender(None, "", "")}) == len(FaultKind)
    assert not TECHNICAL.search(str(said))


def test_no_page_workbook_or_mail_shows_an_uploader_the_set_up(site, portal, smtp):
    site.configure(rest=smtp.toml())
    site.sql(TABLE)
    site.request_type(TYPE, inner_check=CHECK)
    client, rows = portal.client("uploader"), csv(*ROWS)
    refused = {
        "This file has no rows": ("template.xlsx", client.get("/request-types/T/template").content),
        "Fill in the first sheet": ("blank.xlsx", workbook([])),
        '"CSV UTF-8 (Comma delimited)"': ("windows.csv", csv("z,é,,").decode().encode("cp1252")),
        "Encrypt with Password": ("locked.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)),
        "drag the tab": (
            "notes.xlsx",
            workbook(sheets={"Notes": [["Read me"]], "Rows": [NAMES, ["z", "ok"]]}),
        ),
        "no column Day, Sum among the names in row 1": ("narrow.csv", b"Code,Note\nz,ok\n"),
        "quotation mark in row 2": ("quote.csv", csv('"z,ok,,')),
        "The file is empty": ("zero.csv", b""),
    }
    seen = {"preview": text_of(post(client, "rows.csv", rows, "/upload/preview"))}
    post(client, "rows.csv", rows)
    for expected, file in {**refused, "same records as job 1": ("rows.csv", rows)}.items():
        for path in ("/upload/preview", "/upload"):
            seen[path, expected] = text_of(post(client, *file, path))
            assert expected in seen[path, expected] and "Apply this file" not in seen[path, expected]
    portal.wait_for_uploads()
    site.request_type(TYPE + "guards = { max_changed = 0, approval = true }", inner_check=CHECK)
    post(client, "held.csv", csv("y,ok,,", "no,new,,"))
    deadline = time.monotonic() + 30
    while (last := site.sql("SELECT state FROM ftran.file_request ORDER BY file_id")[-1]) != ("HELD",):
        assert time.monotonic() < deadline, last
        time.sleep(0.02)

    jobs = [f"/files/{number}" for (number,) in site.sql("SELECT file_id FROM ftran.file_request ORDER BY 1")]
    paths = ["/audit", "/files", "/upload", f"{jobs[0]}/fix", f"{jobs[0]}/records"]
    paths += [job + part for job in jobs for part in ("", "/errors", "/error-list")]
    paths += [f"{jobs[0]}/records/{number}" for number in range(1, len(ROWS) + 1)]
    paths += [f"/search?q={code}" for code in ("a", "no", "c")]
    seen |= {path: text_of(client.get(path)) for path in paths}
    assert site.ftran("outbox", "--deliver").exit == 0 and smtp.messages
    for message in smtp.messages:
        seen[message["Subject"]] = f"{message['Subject']} {message.get_body().get_content()}"
    assert {place: found for place, text in seen.items() if (found := TECHNICAL.findall(text))} == {}
    for expected in filter(None, ROWS.values()):
        assert expected in seen["preview"] and expected in seen[f"{jobs[0]}/errors"]
    assert "repeats row 2" in seen[f"{jobs[0]}/records/2"] and "second person's approval" in seen[jobs[-1]]
    assert "Code: that code is reserved" in seen["/search?q=no"]
    assert "inner_check.sql" in portal.client("operator").get(f"{jobs[0]}/records/4").text


def test_a_preview_counts_an_upload_that_waits_and_is_applied_once_without_its_file(site, portal):
    site.sql(TABLE)
    site.request_type(TYPE.replace("also =", "merge_seconds = 300, also ="), inner_check=CHECK)
    client = portal.client("uploader")
    post(client, "first.csv", csv("a,ok,,"))
    answer = post(client, "second.csv", csv("b,ok,,", "a,two,,"), "/upload/preview")
    assert "Code: is already stored Row 3" in text_of(answer) and site.sql("TABLE inner_table") == []
    form = dict(lxml.html.fromstring(answer.text).xpath("//form[.//@name='previewed']")[0].form_values())
    form.pop("csrf_token")
    assert "this one is gone" in portal.client("operator").post("/upload", data=form).text
    assert len({client.post("/upload", data=form).headers["Location"] for _ in range(2)}) == 1
    assert site.sql("SELECT file_name, state, total, ticket FROM ftran.file_request ORDER BY file_id") == [
        ("first.csv", "INIT", 1, None),
        ("second.csv", "INIT", 2, None),
    ]


@pytest.mark.parametrize(
    ("way", "has_template"),
    [("goes on", True), ("goes on", False), ("is cancelled", False), ("still waits", True)],
)
def test_the_rows_that_a_fault_left_can_be_downloaded_and_are_applied_once(site, portal, way, has_template):
    portal.runs_uploads = False
    site.configure("unit_records = 2")
    ledger.set_up(site)
    toml = ledger.TYPE.format(top="serial = true")
    broken = (
        "SELECT FROM records WHERE CASE account WHEN 'c' THEN (SELECT stop(n) FROM fault) END;" + ledger.ADD
    )
    site.request_type(toml if has_template else toml.replace('also = ["xlsx"]', ""), add=broken)
    site.sql("CREATE TABLE fault AS SELECT 1 AS n")
    site.sql(
        "CREATE FUNCTION stop(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE insufficient_privilege; END'"
    )
    client = portal.client("uploader")
    post(client, "a.csv", ledger.csv("a,1", "b,?", "c,3", "d,4"))
    assert site.ftran("uploads").exit == 1
    page = text_of(client.get("/files/1"))
    assert "so it is incomplete" in page and not TECHNICAL.search(page)
    assert "/files/1/errors" in client.get("/audit").text
    rows = client.get("/files/1/errors")
    name = rows.headers["Content-Disposition"].partition("''")[2]
    assert re.findall(r"\b([a-d])[ ,][0-9?]", text_of(rows))[:3] == ["b", "c", "d"]

    site.sql("DELETE FROM fault")
    if way != "still waits":
        assert site.ftran(*(["uploads"] if way == "goes on" else ["cancel", 1])).exit != 1
    answer = text_of(post(client, name, rows.content))
    site.ftran("uploads")
    assert ("has gone on since" in answer) == (way == "goes on" and not has_template)
    assert ledger.balances(site) == {"a": "1.00", "c": "3.00", "d": "4.00"}
