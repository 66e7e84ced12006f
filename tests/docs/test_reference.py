"""The reference has every key, option, code and table, and none that is gone."""

import re
import tomllib

import msgspec
import pytest
from msgspec import inspect

from ftran.config import home
from ftran.config.settings import Feed
from ftran.config.type_spec import TypeSpec
from ftran.errors import Code, RecordCode
from ftran.features.history.mappings import Exports, Mapping
from tests.docs.command_line import COMMANDS, options_of, split
from tests.docs.pages import DOCS, ROOT, names, rows, sections

# The heading under which each model's keys are listed. Any other model has its table's name as its heading.
HEADINGS = {
    "Field": "`[[fields]]`",
    "Lookup": "`[fields.lookup]`",
    "TypeSpec": "Top-level keys",
    "Control": "`[header]` and `[footer]`",
    "Total": "`[footer.totals.NAME]`",
    "Count": "`[footer.counts.NAME]`",
    "RowLimits": "`[guards]`",
    "Section": "`[entities.NAME.sections]`",
    "Exports": "`history/exports.toml`",
    "Mapping": "`history/TABLE.toml`",
}


def models_in(kind, path=""):
    """Each model that a configuration file can hold, with its table as TOML writes it."""
    match kind:
        case inspect.StructType():
            yield kind, path
            for field in kind.fields:
                yield from models_in(field.type, f"{path}.{field.name}".lstrip("."))
        case inspect.UnionType():
            for option in kind.types:
                yield from models_in(option, path)
        case inspect.DictType():
            yield from models_in(kind.value_type, f"{path}.NAME")
        case inspect.VarTupleType():
            yield from models_in(kind.item_type, f"{path}[]")
        case inspect.Metadata():
            yield from models_in(kind.type, path)


def keys_by_heading():
    roots = {home._Written: "", Feed: "feeds.NAME", TypeSpec: "", Exports: "", Mapping: ""}
    found = {}
    for root, start in roots.items():
        for model, path in models_in(inspect.type_info(root), start):
            table = path.replace("[]", "")
            heading = f"`[[{table}]]`" if path.endswith("[]") else f"`[{table}]`"
            keys = {field.name: field for field in model.fields}
            found.setdefault(HEADINGS.get(model.cls.__name__, heading), {}).update(keys)
    del found["`[]`"]  # ftran.toml has only tables at its top.
    return found


@pytest.mark.parametrize(("heading", "keys"), keys_by_heading().items(), ids=keys_by_heading())
def test_every_key_is_listed_with_its_real_default(heading, keys):
    text = sections(DOCS / "configuration.md").get(heading, "")
    stated = {name: default for cell, default, *_ in rows(text) for name in names(cell)}
    tables = {name for name, key in keys.items() if any(models_in(key.type))}
    assert stated.keys() - tables == keys.keys() - tables
    for name, default in stated.items():
        key = keys[name]
        real = (
            None
            if key.default is msgspec.NODEFAULT
            else msgspec.json.decode(msgspec.json.encode(key.default))
        )
        if re.fullmatch("`[^`]+`", default):
            assert tomllib.loads(f"x = {default[1:-1]}")["x"] == real, name
        else:
            assert not real, f"{name} has a default"
            assert default == "required" or not key.required, f"{name} is required"


def test_every_variable_is_listed():
    read = {
        name for file in ROOT.glob("ftran/**/*.py") for name in re.findall(r"\bFTRAN_\w+", file.read_text())
    }
    assert read == set(re.findall(r"\bFTRAN_\w+", (DOCS / "configuration.md").read_text()))


def test_every_command_is_listed_with_just_its_options():
    listed = {}
    for first, second, *rest in rows((DOCS / "commands.md").read_text()):
        if first.startswith("`-"):
            takers, options = names(second), first
        else:
            takers, options = [split(names(first)[0].split())[0]], rest[0]
        for name in takers:
            listed.setdefault(name, set()).update(re.findall(r"`(--[\w-]+)", options))
    listed["plan"] = listed["run"]
    assert listed.keys() == COMMANDS.keys()
    for name, options in listed.items():
        real = options_of(name)
        assert {usual for usual, *_ in real} - options <= {"--home"}, name
        assert options <= {spelling for spellings in real for spelling in spellings}, name


def test_every_code_is_listed_with_its_real_exit():
    page = sections(DOCS / "errors.md")
    of_records = set(re.findall(r"^\| `(\w+)`", page.pop("Codes of a record"), re.MULTILINE))
    assert of_records == set(RecordCode)
    assert set(re.findall(r"`([A-Z][A-Z_]+)`", "".join(page.values()))) - {"RAISE"} == set(Code)
    for cell, _, _, status, exit in rows(page["Codes of a run"]):
        for code in map(Code, names(cell)):
            assert int(exit) == code.exit and code.file_status in (status, None), code
    assert {Code(name).exit for cell, *_ in rows(page["Other codes"]) for name in names(cell)} == {1}


def test_every_table_is_listed_with_its_real_columns(site):
    assert site.ftran("db", "migrate").exit == 0
    real = dict(
        site.sql(
            """SELECT table_name::text, array_agg(column_name::text) FROM information_schema.columns
                WHERE table_schema = 'ftran' AND table_name !~ '^procrastinate' GROUP BY 1"""
        )
    )
    page = sections(DOCS / "tables.md")
    in_full = real.keys() & page.keys()
    for table in in_full:
        assert {name for cell, _ in rows(page.pop(table)) for name in names(cell)} == set(real[table]), table
    others = rows("".join(page.values()))
    listed = {name for cell, *_ in others for name in names(cell)} - {"procrastinate_*"}
    assert listed | in_full | {"file_request_record"} == real.keys()
    for cell, _, columns in (row for row in others if len(row) == 3):
        assert set(names(columns.partition("`result` of")[0])) <= set(real[names(cell)[0]]), cell
