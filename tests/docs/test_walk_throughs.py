"""The walk-throughs run as they are written, in a shell, on the embedded database."""

import os
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import DOCS, README, blocks


def follow(commands, folder):
    """Returns what they print, without the indents."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FTRAN_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{environment['PATH']}", "HOME": str(folder)}
    script = "trap 'ftran db stop' EXIT\n" + "".join(commands)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return unindented(done.stdout)


def unindented(text):
    return "".join(line.strip() + "\n" for line in text.splitlines())


def test_the_readme_loads_a_sample(tmp_path):
    sample = tmp_path / "payments.csv"
    sample.write_text("Payment ID,Amount\nP-1,1.10\nP-2,2.20\n")
    os.utime(sample, (0, 0))
    (steps,) = (block.text for block in blocks("sh", pages=[README]) if "ftran init" in block.text)
    assert "2 records: 2 processed\nRows: 2 inserted" in follow([steps], tmp_path)


def test_the_first_feed_prints_what_its_page_shows(tmp_path):
    page = [DOCS / "first-feed.md"]
    commands = [block.text for block in blocks("sh", pages=page)]
    printed = follow(commands, tmp_path)
    for shown in [commands[1], *(block.text for block in blocks("text", pages=page))]:
        assert unindented(shown) in printed
