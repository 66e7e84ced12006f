"""Each guide with a console session, and each recipe, runs from its own text in a new home and database.

A recipe is a `##` section of its page. Examples are followed from top to bottom:

- one whose first line names a file is saved there, and `# ftran.toml` is added to the settings;
- other SQL is run;
- in a console, `$ cat FILE` saves the lines below it or, if the file is there, expects them in it.
  `$ ftran …` must print the lines below it, in order, among any others.
  `$ psql … -c "QUERY"` must give just the table below it;
- `sh` examples are only parsed, by test_commands.py.
"""

import re
import shlex
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import pytest

from tests.docs.pages import README, RECIPES, WITH_SESSIONS, blocks_in

_, *_PARTS = re.split(r"^## (.*)\n", RECIPES.read_text(), flags=re.MULTILINE)
TEXTS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
TEXTS |= {page.name: page.read_text() for page in WITH_SESSIONS if page not in (README, RECIPES)}
# The guides' month stands for the days around today.
DAYS = {"2027-01-01": date.today() - timedelta(days=1), "2027-01-31": date.today() + timedelta(days=1)}


def comparable(text):
    """The lines without what differs between runs: times, the user's name and the widths of columns."""
    text = re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?", "WHEN", text)
    return [" ".join(line.split()) for line in re.sub(r" by \S+, file", " by WHO, file", text).splitlines()]


def cat(_site, arguments, shown):
    path = Path(*arguments)
    if path.exists():
        assert [line.rstrip() for line in path.read_text().splitlines()] == shown.splitlines()
    else:
        save(path, shown)


def ftran(site, arguments, shown):
    done = site.ftran(*(DAYS.get(word, word) for word in arguments))
    printed = iter(comparable(done.output))
    assert all(line in printed for line in comparable(shown)), done.output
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


def follow(site, text):
    """Returns the programs that its sessions ran."""
    programs, settings = [], ""
    for block in blocks_in(text, None):
        if block.file == "ftran.toml":
            settings += block.text
            site.configure(rest=settings)
        elif block.file:
            save(Path(block.file), block.text)
        elif block.language == "sql":
            site.sql(block.text)
        elif block.language != "sh":
            assert block.language == "console", "Nothing would run this example."
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
                program, *arguments = shlex.split(command, comments=True)
                {"cat": cat, "ftran": ftran, "psql": psql}[program](site, arguments, shown)
                programs.append(program)
    return programs


@pytest.mark.parametrize("title", TEXTS)
def test_a_session_gives_what_it_shows(site, monkeypatch, title):
    monkeypatch.chdir(site.home)
    assert "ftran" in follow(site, TEXTS[title])
    ftran(site, ["check", "--offline"], "")


def test_the_readme_shows_a_real_request_type_and_its_summary(site, monkeypatch):
    monkeypatch.chdir(site.home)
    site.sql("CREATE TABLE payment (payment_id text PRIMARY KEY, amount numeric(12,2), paid_on date)")
    example = blocks_in(README.read_text(), README)[0]
    assert len(example.text.splitlines()) == 10
    save(Path(example.file), example.text)

    def drop(name, count):
        amounts = [0 if number == 500 else 5 for number in range(1, count + 1)]
        rows = "".join(f"P{number},{amount},2026-04-12\n" for number, amount in enumerate(amounts, 1))
        site.drop(name, f"payment_id,amount,paid_on\n{rows}TRL,{count},{sum(amounts)}\n")

    drop("PAY_0412.csv", 2)
    assert site.run(code="PAYMENTS").counts == (2, 0, 0, 0)
    drop("PAY_0413.csv", 1000)
    assert follow(site, README.read_text()) == ["ftran"]
    assert site.sql("SELECT count(*) FROM payment") == [(999,)]
