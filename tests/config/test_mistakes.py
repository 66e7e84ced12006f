"""A mistake in the configuration names its file and key, and what was probably meant."""

import pytest
from typer.testing import CliRunner

from ftran.cli.main import app
from ftran.config.home import Home
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError

FIELD = '[[fields]]\nname = "a"\n'


def said(caught):
    assert caught.value.code is Code.INVALID_CONFIG
    return f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("[mastr]", ["mastr", "master?"]),
        ("[master]\narchiv = true", ["archiv in master", "archive?"]),
        ("[master]\narchive = 'maybe'", ["master.archive", "true or false"]),
        ("[master]\nsettle_seconds = -1", ["master.settle_seconds"]),
        ("[master]\nsettle_seconds = inf", ["master.settle_seconds"]),
        ("[master]\nsigned_by = ['ABCD']", ["signed_by", "fingerprint"]),
        ("[locations.X]\nkeyfile = 'k'", ["locations.X", "key_file?"]),
        ("[feeds.a]\nrequest_type = 'T'", ["feeds.a", "path"]),
        ("[feeds.a]\nencrypton = true", ["feeds.a", "encryption?"]),
        ("[feeds]\na = 1", ["feeds.a", "a table"]),
        ("[master\n", ["line 1"]),
    ],
)
def test_a_mistake_in_the_master_configuration_is_named(tmp_path, toml, words):
    (tmp_path / "ftran.toml").write_text(toml)
    with pytest.raises(FtranError) as caught:
        Home.load(tmp_path)
    assert all(word in said(caught) for word in ["ftran.toml", *words]), said(caught)


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("atomc = true", ["atomic?"]),
        ("key = 'a'", ["key", "a list"]),
        ("key = ['b']\n" + FIELD, ["key names b", "a?"]),
        ("transform = 'module.function'", ["transform", "module:function"]),
        ("[file]\nencrypton = true", ["encryption?"]),
        ("[file]\nformat = 'tsv'", ["file.format", "psv"]),
        ("[file]\nencoding = 'ansi-x'", ["encoding"]),
        ("[file]\nignore_lines = '('", ["ignore_lines"]),
        ("[file]\ndelimiter = '\\t'", ["delimiter", '"\\t"']),
        ("[file]\natomic = true", ["atomic", "top of the file"]),
        (FIELD + "max_errors = 1", ["max_errors", "top of the file"]),
        (FIELD + "requird = true", ["fields[1]", "required?"]),
        (FIELD + "type = 'float'", ["decimal"]),
        (FIELD + "pattern = '('", ["pattern of field a, '(', is not valid: unclosed group. Patterns"]),
        (FIELD + "references = 'account'", ["table.column"]),
        (FIELD + "min = 5", ["min", "as text"]),
        (FIELD + "max = 0.5", ["max", "as text"]),
        (FIELD + "values = [[1]]", ["values"]),
        (FIELD + "default = { a = 1 }", ["default"]),
        (FIELD + "type = 'integer'\nmin = 'x'", ["min"]),
        (FIELD + "type = 'integer'\ndefault = 'x'", ["default"]),
        (FIELD + "type = 'date'\nformat = 'DD/MM/YYYY'", ["%d/%m/%Y"]),
        (FIELD + "expr = 'upper('", ["expr"]),
        (FIELD + "expr = 'upper(aa)'", ["expr", "aa", "a?"]),
        (FIELD * 2, ["two fields"]),
        ("[[services]]\nkind = 'insert'", ["table"]),
        ("[[services]]\nkind = 'sql'\nfile = 'absent.sql'", ["absent.sql"]),
    ],
)
def test_a_mistake_in_a_request_type_is_named(tmp_path, toml, words):
    (tmp_path / "ftran.toml").touch()
    (tmp_path / "request_types").mkdir()
    (tmp_path / "request_types/T.toml").write_text(f"process = false\n{toml}")
    with pytest.raises(FtranError) as caught:
        checked(Home.load(tmp_path).request_type("T"), {})
    assert all(word in said(caught) for word in ["request_types/T.toml", *words]), said(caught)


@pytest.mark.parametrize("command", ["run --feed a", "check", "files", "cancel 1", "db url"])
def test_every_command_reports_a_mistake_without_a_traceback(tmp_path, command):
    (tmp_path / "ftran.toml").write_text("[mastr]")
    done = CliRunner().invoke(app, [*command.split(), "--home", str(tmp_path)], catch_exceptions=False)
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr == "INVALID_CONFIG: ftran.toml: unknown key mastr.\nHINT: Did you mean master?\n"
