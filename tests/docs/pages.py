"""The manual's pages, and the examples and tables in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
GUIDES = DOCS / "guides"
REFERENCE = DOCS / "reference"
RECIPES = GUIDES / "recipes.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
WITH_SESSIONS = [page for page in (README, *sorted(GUIDES.glob("*.md"))) if "```console" in page.read_text()]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    language: str
    text: str

    @property
    def file(self):
        """The file of a home that the example is, where its first line is a comment that names one."""
        named = re.match(r"(?:#|--) ([\w/]+\.\w+)\n", self.text)
        return named and named[1]


def blocks_in(text, page):
    return [Block(page, *block) for block in _BLOCK.findall(text)]


def blocks(*languages, pages=tuple(page for page in PAGES if page not in WITH_SESSIONS)):
    """A page with a session has a home and tables of its own, so its examples are not among the others."""
    found = [block for page in pages for block in blocks_in(page.read_text(), page)]
    return [block for block in found if block.language in languages]


def label(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return _BLOCK.sub("", page.read_text())


def sections(page):
    """The text under each heading."""
    _, *parts = re.split(r"^#+ (.*)\n", prose(page), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def rows(text):
    """The cells of each table row that begins with a name in backticks."""
    lines = re.findall(r"^\| (`.*)\|$", text, re.MULTILINE)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)] for line in lines]


def names(text):
    return re.findall(r"`([^`]+)`", text)
