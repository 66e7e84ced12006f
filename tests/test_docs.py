"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest
import typer

from ftran.cli.main import app
from ftran.errors import Code, RecordCode

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNING = (ROOT / "docs" / "running.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_code_and_command_is_in_the_reference():
    names = [*Code, *RecordCode, *typer.main.get_command(app).commands]
    assert [name for name in names if not re.search(rf"`{name}\b", RUNNING)] == []


def test_every_table_is_in_the_reference():
    migrations = "".join(file.read_text() for file in (ROOT / "sql").glob("*.sql"))
    tables = re.findall(r"CREATE (?:TABLE|VIEW) ftran\.(\w+)", migrations)
    reference = (ROOT / "docs" / "tables.md").read_text()
    assert [table for table in tables if not re.search(rf"\b{table}\b", reference)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
