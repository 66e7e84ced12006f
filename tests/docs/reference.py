"""The pages of docs/reference/ as the code defines them. scripts/reference runs this to write them."""

from pathlib import Path

import typer

from ftran.cli.main import app
from ftran.cli.reference import pages

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = pages(typer.main.get_command(app))
_NOTE = "<!-- Written by scripts/reference. Edit the descriptions in the code, and run it again. -->"


def texts():
    return {FOLDER / f"{name}.md": f"{_NOTE}\n\n{page.markdown()}\n" for name, page in PAGES.items()}


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text)
