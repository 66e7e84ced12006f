"""Each recipe of the manual runs from the page's own text, in a home and a database of its own.

A recipe is a `##` section. Its examples are followed from top to bottom:

- one whose first line names a file is saved there, and `# ftran.toml` is added to the settings;
- other SQL is run;
- in a console, `$ cat FILE` saves the lines below it or, if the file is there, expects them in it.
  `$ ftran …` must print the lines below it, in order, among any others.
  `$ psql … -c "QUERY"` must give just the table below it.
"""

import re
import shlex
from itertools import product
from pathlib import Path

import pytest

from tests.docs.pages import RECIPES, blocks_in

_, *_PARTS = re.split(r"^## (.*)\n", RECIPES.read_text(), flags=re.MULTILINE)
TEXTS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def cat(_site, arguments, shown):
    path = Path(*arguments)
    if path.exists():
        assert [line.rstrip() for line in path.read_text().splitlines()] == shown.splitlines()
    else:
        save(path, shown)


def ftran(site, arguments, shown):
    done = site.ftran(*arguments)
    printed = (line.strip() for line in done.output.splitlines())
    assert all(line.strip() in printed for line in shown.splitlines()), done.output
    assert shown or done.exit == 0, done.output


def psql(site, arguments, shown):
    result = site.db.execute(arguments[-1]).pgresult
    found = [result.fname(column) for column in range(result.nfields)]
    found += [result.get_value(*at) or b"" for at in product(range(result.ntuples), range(result.nfields))]
    rows = [line for line in shown.splitlines() if not re.fullmatch(r"[-+]+|\(\d+ rows?\)", line)]
    assert [cell.decode().strip() for cell in found] == [c.strip() for row in rows for c in row.split("|")]


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("title", TEXTS)
def test_a_recipe_gives_what_it_shows(site, monkeypatch, title):
    monkeypatch.chdir(site.home)
    programs = []
    for block in blocks_in(TEXTS[title], RECIPES):
        if block.file == "ftran.toml":
            site.configure(rest=block.text)
        elif block.file:
            save(Path(block.file), block.text)
        elif block.language == "sql":
            site.sql(block.text)
        else:
            assert block.language == "console", "Nothing would run this example."
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
                program, *arguments = shlex.split(command, comments=True)
                {"cat": cat, "ftran": ftran, "psql": psql}[program](site, arguments, shown)
                programs.append(program)
    assert "ftran" in programs and programs[-1] != "ftran", "Run the recipe, and then show its result."
