"""`ftran test`."""

import os
import shutil
import socket
from xml.etree import ElementTree

import pytest

TYPE = """
record_id = ["id"]
fields = [{ name = "id" }, { name = "amount", type = "decimal", min = 0 }, { name = "note" }]
key = []
services = [
  { kind = "insert", table = "pay.entry" },
  { kind = "http", url = "http://ADDRESS/", token_env = "UNSET" },
]
[file]
encryption = true
validate_checksum = true
archive_path = "@SHARED_DIR/archive"
receipt_path = "@FAR/receipts"
"""
REAL = """
[locations.FAR]
url = "sftp://me@ADDRESS/${UNSET}"
[mail]
host = "127.0.0.1"
port = PORT
sender = "ftran@example.com"
[alerts]
email = ["ops@example.com"]
webhooks.chat = "http://ADDRESS/"
secret_env = "UNSET"
[feeds.acme]
request_type = "T"
path = "@FAR/${UNSET}"
values = { branch = "north" }
thread_pool = "far"
"""
SETUP = """\\restrict abc
SELECT set_config('search_path', '', false);
CREATE ROLE reader;
CREATE SCHEMA pay;
CREATE TABLE pay.untouched AS SELECT 1 AS one;
CREATE TABLE pay.entry (
    id text PRIMARY KEY, amount numeric(12,2), note text DEFAULT '', branch text, number serial,
    token uuid DEFAULT gen_random_uuid(), day date DEFAULT current_date);
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.mark.no_schema
def test_cases_are_recorded_compared_and_explained_and_touch_nothing_real(site, tmp_path, monkeypatch):
    monkeypatch.setenv("FTRAN_DATABASE_URL", site.url)
    monkeypatch.setenv("FTRAN_VAR", str(tmp_path / "var"))
    good, cases = site.home / "tests/good", site.home / "tests"
    files = {
        "files/a.csv": 'id,amount,note\nA,1.5,"x,\n""y"\nB,-1,\nC,3,\n',
        "files/2/b.csv": "id,amount,note\nA,1.5,z\n",
    }
    write(good, {"case.toml": 'feed = "acme"', "setup.sql": SETUP, "files/3/c.csv": "other\n1\n", **files})
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        port = str(server.getsockname()[1])
        site.request_type(TYPE.replace("ADDRESS", f"127.0.0.1:{port}"))
        site.configure(rest=REAL.replace("ADDRESS", "127.0.0.1:PORT").replace("PORT", port))
        done = site.ftran("test", "--update")
        assert (done.exit, "1 case: 1 updated." in done.stdout) == (0, True), done.output
        rows, expected = (good / "rows/pay.entry.csv").read_text(), (good / "expected.toml").read_text()
        assert rows == 'id,amount,note,branch,number\nA,1.50,"x,\n""y",north,1\nC,3.00,,north,2\n'
        assert [path.name for path in (good / "rows").iterdir()] == ["pay.entry.csv"]
        assert all(code in expected for code in ("NOT_ALLOWED", "ID_REUSED", "UNREADABLE"))
        variants = {
            "by_hand": {"rows/pay.entry.csv": "\ufeffAmount; id\r\n3;C\r\n1.5;A\r\n\r\n"},
            "differs": {
                "files/a.csv": "id,amount,note\nA,2,\nB,1,\nC,x,\n",
                "files/3/c.csv": "id,amount,note\n",
            },
            "no_column": {"rows/pay.entry.csv": "id,amuont\n"},
            "no_number": {"rows/pay.entry.csv": "id,amount\nA,x\n"},
            "not_taken": {"files/d.txt": ""},
            "wrong_sql": {"setup.sql": "SELECT 1;\nCRATE TABLE t ()"},
        }
        for name, changes in variants.items():
            write(shutil.copytree(good, cases / name), changes)
        before = sorted(site.home.rglob("*"))
        done = site.ftran("test", "--junit", tmp_path / "out/junit.xml")
        with pytest.raises(BlockingIOError):
            server.accept()
    assert done.exit == 1
    for said in [
        "ok   tests/by_hand\nFAIL tests/differs\n",
        "a.csv: record 2 is PROCESSED, expected ERROR\n",
        "a.csv: record 3 is ERROR, expected PROCESSED (line 4: amount: ",
        "c.csv: it is COMPLETE, expected ERROR",
        "pay.entry, id 'A': amount is '2.00', expected '1.50'; note is null, expected 'x,\\n\"y'",
        "pay.entry lacks the row id 'C', amount '3.00'",
        "pay.entry has the extra row id 'B'",
        "Did you mean amount?",
        "rows/pay.entry.csv cannot be read, line 2, column amount",
        "does not take the case's file d.txt",
        "setup.sql, line 2: syntax error",
        "7 cases: 2 passed, 5 failed.",
    ]:
        assert said in done.stdout, done.output
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["7", "1", "4"]
    assert "lacks the row" in suite.find("testcase[@name='differs']/failure").text
    assert sorted(site.home.rglob("*")) == before and not (tmp_path / "var").exists()
    assert site.sql("SELECT to_regnamespace('ftran'), to_regnamespace('pay')") == [(None, None)]
    assert os.environ["FTRAN_DATABASE_URL"] == site.url


def test_a_draft_starts_with_a_case_that_passes(site):
    assert "ftran init --from" in site.ftran("test").stderr
    site.ftran("init", "--from", site.drop("pay_01.csv", "id,amount\nA,1.50\nB,2.25\n"))
    done = site.ftran("test")
    assert done.exit == 0 and "ok   request_types/PAY.tests/sample" in done.stdout, done.output
