"""Nothing points at a page or a heading that is not there."""

import re

import pytest

from tests.docs.pages import DOCS, PAGES, README, ROOT, prose, sections


def anchors(page):
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in sections(page)}


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in README.read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_pages_that_hints_and_comments_name_exist():
    sources = [*ROOT.glob("ftran/**/*.py"), *ROOT.glob("sql/*"), *ROOT.glob("systemd/*")]
    named = {name for source in sources for name in re.findall(r"docs/[\w-]+\.md", source.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
