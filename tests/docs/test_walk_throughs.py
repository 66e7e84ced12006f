"""The walk-throughs run as they are written, in a shell."""

import os
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import DOCS, README, blocks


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


def test_the_readme_loads_a_sample_and_a_backup_restores_it(tmp_path):
    sample = tmp_path / "payments.csv"
    sample.write_text("Payment ID,Amount\nP-1,1.10\nP-2,2.20\n")
    os.utime(sample, (0, 0))
    totals = "SELECT sum(amount), (SELECT count(*) FROM ftran.file_request_record) FROM payments"
    commands = [
        example(README, "ftran init"),
        'as_ftran() { "$@"; }; url=$(ftran db url)\n',
        example(DOCS / "recovery.md", "pg_dump"),
        """psql "$url" -c 'TRUNCATE payments, ftran.file_request_detail'\n""",
        example(DOCS / "recovery.md", "pg_restore"),
        f"""psql "$url" -Atc '{totals}'""",
    ]
    assert "\n3.30|2\n" in follow(commands, tmp_path)


def test_the_first_feed_prints_what_its_page_shows(tmp_path):
    page = [DOCS / "first-feed.md"]
    commands = [block.text for block in blocks("sh", pages=page)]
    printed = follow(commands, tmp_path)
    for shown in [commands[1], *(block.text for block in blocks("text", pages=page))]:
        assert unindented(shown) in printed


def test_the_upload_through_the_api_is_applied(site, portal):
    site.sql(example(DOCS / "services.md", "CREATE TABLE", "sql"))
    site.request_type(example(DOCS / "services.md", "PAYMENTS", "toml"), "PAYMENTS")
    (site.home / "payments.csv").write_text("payment_id,Amount paid\nP1,1.10\n")
    commands = example(DOCS / "api.md", "curl").replace("http://127.0.0.1:8738", portal.url)
    follow(["export no_proxy=127.0.0.1\n", commands], site.home)
    portal.wait_for_uploads()
    assert site.sql("SELECT actor, ticket, processed FROM ftran.file_request") == [
        ("billing", "CHG0012345", 1)
    ]
