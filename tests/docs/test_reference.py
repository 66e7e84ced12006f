"""The reference describes every key, option, code and table, is current, and answers in a terminal."""

import re

import pytest
from typer.testing import CliRunner

from ftran.cli.main import app
from ftran.config.toml import Model
from ftran.engine import context
from ftran.features.retention import purge
from ftran.reference import docstrings
from ftran.workers import run as pool_run
from tests.docs import reference
from tests.docs.command_line import COMMANDS, options_of
from tests.docs.pages import DOCS, ROOT, names, rows, sections

PAGES = list(reference.PAGES.values())
TOPICS = [topic for page in PAGES for topic in page.walk()]
TEXT = "\n".join(reference.texts().values())


def explain(*words):
    return CliRunner().invoke(app, ["help", *words], env={"COLUMNS": "80"}, catch_exceptions=False)


def models_below(model):
    for below in model.__subclasses__():
        yield below
        yield from models_below(below)


def test_the_pages_are_current():
    stale = [path.name for path, text in reference.texts().items() if path.read_text() != text]
    assert not stale, "Run scripts/reference, and commit what it writes."


def test_every_key_option_and_code_is_described():
    bare = [f"{topic.title}: {term.name}" for topic in TOPICS for term in topic.terms if not term.text]
    bare += [topic.title for topic in TOPICS if not all(topic.paragraphs)]
    assert not bare, "Give each a docstring, or for an option a help. Then run scripts/reference."


def test_no_model_of_a_file_is_left_out():
    models = [model for model in models_below(Model) if model.__module__.startswith("ftran.")]
    # These two add what ftran works out to what was read.
    written = [model for model in models if model.__name__ not in ("Home", "RequestType")]
    missing = [
        model for model in written if any(t not in TEXT for t in docstrings.of_attributes(model).values())
    ]
    assert len(written) > 30 and not missing, "List its file in ftran/reference/keys.py."


def test_every_variable_is_listed():
    read = {
        name
        for file in ROOT.glob("ftran/**/*.py")
        if file.parent.name != "reference"
        for name in re.findall(r"\bFTRAN_\w+", file.read_text())
    }
    assert read == {term.name for topic in TOPICS for term in topic.terms if term.name.startswith("FTRAN_")}


def test_descriptions_name_only_options_that_exist():
    real = {spelling for name in COMMANDS for spellings in options_of(name) for spelling in spellings}
    assert set(re.findall(r"(?<![\w!-])--[a-z][a-z-]+", TEXT)) - real == {
        "--help",
        "--version",
        "--tag",
        "--fingerprint",
    }


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--threads", f"up to {context._MAX_DEFAULT_THREADS},"),
        ("--wait-for-workers", f"is {pool_run._WAIT_FOR_WORKERS_SECONDS}."),
        ("--older-than", f"or else {purge.USUAL_DAYS}."),
    ],
)
def test_an_option_states_the_default_that_the_engine_takes(option, words):
    assert any(words in term.text for topic in TOPICS for term in topic.terms if term.name.startswith(option))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("RECORD_ID", "record_id in a request type  (list)"),
        ("key", "key in history/TABLE.toml  ("),
        ("daemon.stop_seconds", "daemon.stop_seconds  (number >=0, <=3600; default 5)"),
        ("feeds.acme.encryption", "feeds.NAME.encryption  (boolean; default false)"),
        ("feeds.path", "feeds.NAME.path  (text; required)"),
        ("fields[2].scale", "fields.scale, children.fields.scale in a request type  (integer >=0, <=38)"),
        ("groups.footer.count", "groups.footer.count in a request type  (integer >0 or text)"),
        ("services.file", "services.file in a request type  (text; required for sql)"),
        ("[[services]]", "[[services]]\n==="),
        ("id_reused", "record error ID_REUSED\n"),
        ("OVERLAP:", "error OVERLAP  (exit 3; file HELD; HTTP 409)"),
        ("Run", "\n--max-errors N\n"),
        ("user", "ftran user passwd NAME"),
        ("ftran db migrate", "ftran db migrate\n==="),
        ("--Json", "Taken by: run, plan,"),
        ("3", "exit 3\n    A file was refused"),
        ("ftran.toml", "[portal.oidc]"),
    ],
)
def test_a_name_is_found_as_people_write_it(name, shown):
    done = explain(*name.split())
    assert done.exit_code == 0 and shown in done.stdout, done.output


def test_every_page_and_example_that_help_lists_fits_a_terminal():
    listed = re.findall(r"(?m)^  ftran help (\S+)", explain().stdout)
    assert listed[:3] == list(reference.PAGES)
    for done in map(explain, listed):
        assert done.exit_code == 0 and "\x1b" not in done.stdout
        assert [line for line in done.stdout.splitlines() if len(line) > 80 and " " in line.strip()] == []


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("recrod_id", "record_id"),
        ("ID_REUSE", "ID_REUSED"),
        ("config", "configuration"),
        ("daemon.poll_seconds", "feeds.NAME.every_seconds"),
        ("backoff", "daemon.retry_seconds"),
    ],
)
def test_a_near_miss_gets_suggestions_that_can_be_looked_up(name, meant):
    done = explain(name)
    offered = re.search(r"Did you mean (.*)\?", done.stderr)[1].split(", ")
    assert (done.exit_code, done.stdout) == (2, "") and meant in offered
    assert explain(offered[-1]).exit_code == 0


@pytest.mark.parametrize("name", ["", "...", "zzzz", "(*\\", "zz\x1b[2J\nzz"])
def test_any_other_text_gets_a_plain_refusal(name):
    done = explain(name)
    assert done.exit_code == 2 and done.stderr.count("\n") == 2 and "\x1b" not in done.stderr


def test_every_table_is_listed_with_its_real_columns(site):
    assert site.ftran("db", "migrate").exit == 0
    real = dict(
        site.sql(
            """SELECT table_name::text, array_agg(column_name::text) FROM information_schema.columns
                WHERE table_schema = 'ftran' AND table_name !~ '^procrastinate' GROUP BY 1"""
        )
    )
    page = sections(DOCS / "reference/tables.md")
    in_full = real.keys() & page.keys()
    for table in in_full:
        assert {name for cell, _ in rows(page.pop(table)) for name in names(cell)} == set(real[table]), table
    others = rows("".join(page.values()))
    listed = {name for cell, *_ in others for name in names(cell)} - {"procrastinate_*"}
    assert listed | in_full | {"file_request_record"} == real.keys()
    for cell, _, columns in (row for row in others if len(row) == 3):
        assert set(names(columns.partition("`result` of")[0])) <= set(real[names(cell)[0]]), cell
