"""The wheel has no docs/ and no scripts/, so its help must suffice, and nothing in it may point there."""

import ast
import re
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from ftran.cli.common import TASKS
from ftran.cli.main import app
from ftran.config.new_home import SHIPPED

PACKAGE = SHIPPED.parent
IN_THE_CHECKOUT = re.compile(
    r"(?<![\w/.-])(docs|scripts|tests|benchmarks|systemd|config)/|\w\.md\b|README|CHANGELOG"
)
ROOT = typer.main.get_command(app)
GROUPS = {"": ROOT} | {name: one for name, one in ROOT.commands.items() if hasattr(one, "commands")}


def pointers(texts):
    return [
        (name, line) for name, text in texts for line in text.splitlines() if IN_THE_CHECKOUT.search(line)
    ]


def test_no_text_in_the_source_points_into_the_checkout():
    texts = [
        (path.name, node.value)
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    texts += [(path.name, path.read_text()) for path in PACKAGE.rglob("*.html")]
    assert len(texts) > 1000 and not pointers(texts)


def test_no_file_of_a_new_home_points_into_the_checkout(tmp_path):
    samples = {
        "a.csv": "id,amount\n1,2.50\n",
        "b.json": '[{"id": 1}]',
        "c.xml": "<r><p><id>1</id></p><p/></r>",
    }
    runs = [["--from", str(tmp_path / name)] for name in samples]
    for name, text in samples.items():
        (tmp_path / name).write_text(text)
    for arguments in runs:
        done = CliRunner().invoke(app, ["init", str(tmp_path / "home"), *arguments], catch_exceptions=False)
        assert done.exit_code == 0 and not pointers([("init", done.output)]), done.output
    folders = [tmp_path / "home", SHIPPED / "packs", SHIPPED / "request_types"]
    files = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".toml", ".sql")]
    assert {"ftran.toml", "A.toml", "B.toml", "C.toml", "pack.toml"} <= {path.name for path in files}
    assert not pointers((path.name, path.read_text()) for path in files)


def test_help_has_each_command_under_one_task():
    assert sorted(name for names in TASKS.values() for name in names) == sorted(ROOT.commands)
    shown = CliRunner().invoke(app, ["--help"]).output
    assert re.findall(r"(?m)^(\w.*):$", shown) == ["Options", *TASKS]


@pytest.mark.parametrize("width", [50, 80])
@pytest.mark.parametrize("group", GROUPS)
def test_help_gives_each_command_a_whole_sentence(group, width):
    shown = CliRunner().invoke(app, [*group.split(), "--help"], terminal_width=width).output
    listed = dict(re.findall(r"(?m)^  (\w\S*) +(.*(?:\n {4,}.*)*)", shown.partition("Options:")[2]))
    assert listed.keys() == GROUPS[group].commands.keys()
    for name, lines in listed.items():
        summary = " ".join(lines.split())
        assert re.fullmatch(r"[A-Z].*\w/?\]?\.", summary), summary
        assert GROUPS[group].commands[name].help.split()[: len(summary.split())] == summary.split()


def test_help_loads_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "ftran", "--help"]
    loaded = re.findall(r"(?m)\| +(\w+)$", subprocess.run(command, capture_output=True, text=True).stderr)
    assert "typer" in loaded and not {"rich", "polars", "psycopg", "paramiko", "gnupg"} & set(loaded)
