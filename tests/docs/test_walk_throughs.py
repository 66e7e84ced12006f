"""The walk-throughs run as they are written, in a shell."""

import os
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import GUIDES, blocks


def follow(commands, folder):
    """Returns what they print, without the indents."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FTRAN_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{environment['PATH']}", "HOME": str(folder)}
    script = "trap 'test ! -d var/postgres || ftran db stop' EXIT\n" + "".join(commands)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return unindented(done.stdout)


def unindented(text):
    return "".join(line.strip() + "\n" for line in text.splitlines())


def example(page, word, language="sh"):
    return next(block.text for block in blocks(language, pages=[page]) if word in block.text)


def test_the_first_feed_prints_what_its_page_shows_and_a_backup_restores_it(tmp_path):
    # Otherwise each run would wait five seconds for its sender.
    (tmp_path / "ftran.toml").write_text("[master]\nsettle_seconds = 0\n")
    page = [GUIDES / "first-feed.md"]
    commands = [block.text for block in blocks("sh", pages=page)]
    totals = "SELECT sum(amount), (SELECT count(*) FROM ftran.file_request_record) FROM payments"
    backup = [
        'as_ftran() { "$@"; }; url=$(ftran db url)\n',
        example(GUIDES / "backup.md", "pg_dump"),
        """psql "$url" -c 'TRUNCATE payments, ftran.file_request_detail'\n""",
        example(GUIDES / "backup.md", "pg_restore"),
        f"""psql "$url" -Atc '{totals}'\n""",
    ]
    printed = follow([*commands[:-1], *backup, commands[-1]], tmp_path)
    for shown in [*(block.text for block in blocks("text", pages=page)), "1312.49|5"]:
        assert unindented(shown) in printed


def test_the_upload_through_the_api_is_applied(site, portal):
    site.sql("CREATE TABLE payment (payment_id text PRIMARY KEY, amount numeric(12,2))")
    site.request_type(example(GUIDES / "request-types.md", "PAYMENTS", "toml"), "PAYMENTS")
    (site.home / "payments.csv").write_text("payment_id,Amount paid\nP1,1.10\n")
    commands = example(GUIDES / "portal.md", "curl").replace("http://127.0.0.1:8738", portal.url)
    follow(["export no_proxy=127.0.0.1\n", commands], site.home)
    portal.wait_for_uploads()
    assert site.sql("SELECT actor, ticket, processed FROM ftran.file_request") == [
        ("billing", "CHG0012345", 1)
    ]
