"""Nothing points at a page or a heading that is not there."""

import re

import pytest

from tests.docs.pages import DOCS, GUIDES, PAGES, ROOT, label, prose, sections


def anchors(page):
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in sections(page)}


def test_the_contents_list_every_page():
    contents = DOCS / "README.md"
    pages = [page.relative_to(DOCS) for page in DOCS.rglob("*.md") if page != contents]
    assert [page for page in pages if f"]({page})" not in contents.read_text()] == []


def test_the_guides_are_short_enough_to_finish():
    words = {page.name: len(page.read_text().split()) for page in GUIDES.glob("*.md")}
    assert 0 < sum(words.values()) <= 12_500, f"Move details to docs/reference/: {words}"


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_pages_that_hints_and_comments_name_exist():
    """Except in sql/, since a released migration is never edited."""
    patterns = ("ftran/**/*.py", "tests/**/*.py", "config/**/*.toml", "systemd/*", "scripts/*", "Dockerfile")
    sources = [source for pattern in patterns for source in ROOT.glob(pattern)]
    named = {name for source in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
