"""Wherever a record's cause is shown, its subject is said once."""

import io
import re
import zipfile

import pytest

from tests.portal.test_pages import links, said

TYPE = """
file = {{ {file} }}
fields = [{{ name = "id" }}, {{ name = "info", type = "integer" }}]
services = [{{ kind = "insert", table = "item" }}]
"""
CASES = {
    "a sentence on the record": (
        "csv",
        ', also = ["xlsx"]',
        "id,info\n1,1\n2\n3,3\n",
        "record has 1 cell, not 2",
    ),
    "a sentence on a field": (
        "xml",
        ', record_tag = "r"',
        "<f><r><id>1</id><info>1</info></r><r><id>2</id><info>1</info><info>2</info></r></f>",
        "info matches 2 times",
    ),
    "no subject of its own": (
        "csv",
        ', also = ["xlsx"]',
        "id,info\n1,1\n2,x\n",
        "info:? ('x' )?(is not|must be) a",
    ),
}
DOUBLED = re.compile(r"(?i)\b(the record|info)\b:? \1\b|\w\.\.(?!\.)")


def assert_said_once(texts, words):
    for where, text in texts.items():
        assert re.search(words, text), (where, text)
        assert not DOUBLED.search(text), (where, text)


@pytest.mark.parametrize("case", CASES)
def test_no_command_page_or_workbook_doubles_a_subject(site, portal, case):
    format, keys, content, words = CASES[case]
    site.sql("CREATE TABLE item (id text PRIMARY KEY, info int)")
    site.request_type(TYPE.format(file=f'format = "{format}"{keys}'))
    site.drop(f"a.{format}", content)
    client, batch = portal.client("operator"), ("--request-type", "T", "--file-path", "@SHARED_DIR/in")
    upload = {"data": {"request_type": "T"}, "files": {"file": (f"a.{format}", content)}}
    texts = {"preview": said(client.post("/upload/preview", **upload))}
    texts |= {command: site.ftran(command, *batch).output for command in ("plan", "run")}
    ((file_id,),) = site.sql("SELECT file_id FROM ftran.file_request")
    file = f"/files/{file_id}"
    texts["records"] = site.ftran("records", file_id).output
    ((texts["stored"],),) = site.sql(
        "SELECT error_message FROM ftran.file_request_detail WHERE record_no = 2"
    )

    mark = links(client.get(file), r"/mark\?.*cause=")[0]
    paths = [file, f"{file}/records", f"{file}/records/2", mark]
    texts |= {path: said(client.get(path)) for path in paths}
    if format == "csv":
        with zipfile.ZipFile(
            io.BytesIO(client.get(links(client.get(file), "/errors")[0]).content)
        ) as workbook:
            texts["workbook"] = "".join(workbook.read(name).decode() for name in workbook.namelist())
    assert_said_once(texts, words)


def test_a_cause_that_the_first_release_stored_reads_as_a_new_one(site):
    _, keys, content, words = CASES["a sentence on a field"]
    site.sql("CREATE TABLE item (id text PRIMARY KEY, info int)")
    site.request_type(TYPE.format(file=f'format = "xml"{keys}'))
    site.drop("a.xml", content)
    site.run()
    stored = "info: info matches 2 times, where one value is expected."
    site.sql("UPDATE ftran.file_request_detail SET error_message = %s WHERE record_no = 2", stored)
    assert_said_once(
        {"table": site.ftran("records", 1).output, "json": site.records()[1]["error_message"]}, words
    )
