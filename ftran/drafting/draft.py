"""Drafts a request type and its table from a sample file, into a home."""

import re
import shlex
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, BinaryIO

import tomli_w

from ftran.config import toml
from ftran.config.home import Home
from ftran.config.request_type import RequestType, TypeSource
from ftran.config.type_checks import check_spec
from ftran.config.type_spec import CHILD_NO, FileFormat, TypeSpec
from ftran.drafting.field_types import Choice
from ftran.drafting.shape import Shape
from ftran.drafting.shipped import Match, best_match
from ftran.drafting.survey import RESERVED, DraftChild, DraftField, Survey, Table, code_of, survey, table_name
from ftran.engine.type_check import checked
from ftran.errors import Code, FtranError
from ftran.features.cases.case import Case, draft_case
from ftran.intake.names import split_name
from ftran.intake.unpack import unpack

MAX_CASE_BYTES = 2**24
_SQL_TYPES = {"integer": "bigint", "decimal": "numeric"}
_FILE_COMMENTS = {
    "extension": "only files with this extension are taken",
    "skip_lines": "what stands above the column names",
    "column_names": "the first row is already a record",
    "sheet": "its number, or its name in quotes",
    "record_tag": "what marks a record",
    "records_path": "the key that the records are under",
    "decimal_mark": "as the sample's numbers show",
}
_DATE_OR_COUNTER = re.compile(
    r"""(?<![0-9]) (?:20)?[0-9]{2} ([-_.]?) (?:0[1-9]|1[0-2]) \1 [0-3][0-9] (?:[0-9]{4}|[0-9]{6})? (?![0-9])
    | (?<![0-9]) [0-3][0-9] ([-_.]?) [0-3][0-9] \2 20[0-9]{2} (?![0-9])
    | (?<!pain)(?<!camt)(?<!pacs)(?<![0-9]) [-_ ] 0[0-9]+ $  # A counter, but no message's number or month.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_REUSED_NAME = "The sample's name has no date or counter, so a file is not refused for its name."


@dataclass(frozen=True)
class Draft:
    code: str
    sample: Path
    sql_path: Path
    survey: Survey
    case: Case | None


def draft(home: Home, sample: Path, code: str | None = None, encoding: str = "utf-8") -> Draft:
    name = split_name(sample.name)
    code = _default_code(name.stem) if code is None else code
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_-]{0,62}", code):
        raise FtranError(
            Code.INVALID_CONFIG,
            f"{code!r} cannot be a request type's code.",
            "Use up to 63 letters, digits, _ and -, such as PAYMENTS.",
        )
    with toml.naming("--encoding"):
        check_spec(TypeSpec(process=False, file=FileFormat(encoding=encoding)))
    paths = [home.path / "request_types" / f"{code}.{extension}" for extension in ("toml", "sql")]
    for path in paths:
        if path.exists() or path.is_symlink():
            raise FtranError(
                Code.INVALID_PATH,
                f"{path} exists already, and is left as it is.",
                f"Name another code with --request-type, or first remove {code}.toml and {code}.sql.",
            )
    with _opened(sample, home) as stream:
        match = best_match(stream, name.extension, encoding)
        found = match.survey if match else survey(stream, name.extension, encoding)
    reuses_name = not _DATE_OR_COUNTER.search(name.stem)
    text = _copy_text(code, match, reuses_name) if match else request_type_text(code, found, reuses_name)
    texts = [text, _table_text(code, found)]
    checked(RequestType.build(TypeSource(code, texts[0], {})), {})
    for path, text in zip(paths, texts, strict=True):
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    case = None
    if sample.stat().st_size <= MAX_CASE_BYTES:
        case = draft_case(home, code, sample, total=found.records, failed=match.failed if match else 0)
    return Draft(code, sample, paths[1], found, case)


def next_commands(made: Draft, home: Home, *, name_home: bool) -> list[str]:
    """Shell commands that load the sample. It is dropped inside the home, never on a server."""
    option = f" --home {shlex.quote(str(home.path))}" * name_home
    shared = "@SHARED_DIR" if home.locations["SHARED_DIR"].url == "shared" else "@INSTALL_DIR/shared"
    return [
        f'psql "$(ftran db url{option})" -f {_argument(made.sql_path)}',
        f"cp -p {_argument(made.sample.absolute())} {_argument(home.path / 'shared/in')}/",
        f"ftran check --request-type {made.code}{option}",
        f"ftran run --request-type {made.code} --file-path {shared}/in "
        f"--file-name {shlex.quote(made.sample.name)}{option}",
    ]


def _argument(path: Path) -> str:
    short = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{short}" if short.startswith("-") else short)


def _default_code(stem: str) -> str:
    code = code_of(stem)
    is_shipped = (resources.files("ftran") / "shipped" / "request_types" / f"{code}.toml").is_file()
    return f"MY_{code}" if is_shipped else code


@contextmanager
def _opened(sample: Path, home: Home) -> Iterator[BinaryIO]:
    # As xlsx, since a workbook is the one zip that must stay packed.
    request_type = Shape({"format": "xlsx"}).request_type()
    with ExitStack() as files:
        file = files.enter_context(sample.open("rb"))
        inside = unpack(sample.name, file, request_type, home.master, home)
        yield files.enter_context(inside) if inside else file


def _preamble(code: str, survey: Survey) -> list[str]:
    return [
        *_comment(
            f"Drafted from a sample (records: {survey.records:,}). Check it against the sender's layout: "
            f"a sample shows only what happened to be in it. Its table is in {code}.sql; where you change a "
            "field's name or type, change its column too. Then run `ftran check`."
        ),
        *(line for note in survey.notes for line in ["#", *_comment(f"CHECK: {note}")]),
        "",
    ]


def _copy_text(code: str, match: Match, reuses_name: bool) -> str:
    """A shipped type, with the keys that the sample needs and a service that fills the draft's table."""
    shipped, found = match.request_type, match.survey
    text = _with_key(shipped.source.toml, "", "process", None)
    if reuses_name and "name" in shipped.duplicate_file_by:
        others = [shared for shared in shipped.duplicate_file_by if shared != "name"]
        text = _with_key(text, "", "duplicate_file_by", others, _REUSED_NAME)
    for key, value in match.file.items():
        text = _with_key(text, "file", key, value)
    return "\n".join([*_preamble(code, found), text, *_service(code, found), ""])


def _with_key(text: str, table: str, key: str, value: Any, why: str = "") -> str:
    """With the key set or, for None, removed. Its old comment goes with it."""
    data = toml.parse(text)
    keys = data[table] if table else data
    keys.pop(key, None)
    edited = re.sub(rf"(?m)^(?:#.*\n)*{key} = .*\n", "", text, count=1)
    if value is not None:
        keys[key] = value
        lines = "\n".join([*_comment(why), f"{key} = {_toml_value(value)}", ""])
        before = rf"(?m)^\[{table}\].*\n" if table else r"(?m)^description = .*\n\n?"
        edited = re.sub(before, lambda line: line[0] + lines, edited, count=1)
    # Written in another style, it loses its comments rather than its meaning.
    return edited if toml.parse(edited) == data else tomli_w.dumps(data)


def request_type_text(code: str, survey: Survey, reuses_name: bool = False) -> str:
    """The survey as a commented request type."""
    by_name = "A file whose name or records were taken before is refused. If the sender reuses one name:"
    lines = [
        *_preamble(code, survey),
        f"description = {_toml_value(code.replace('_', ' ').capitalize())}",
        "",
        *_comment(_REUSED_NAME if reuses_name else by_name),
        "# " * (not reuses_name) + 'duplicate_file_by = ["content", "sequence"]',
        "",
        "# If the sender gives each record an id of its own, name it. Each is then applied once, however it",
        "# is sent again. Without one, a file that largely repeats another is held for a decision.",
        f"# record_id = {_toml_value([survey.key or 'a_field'])}",
        "",
        "# To apply all of a file's records or none:",
        "# atomic = true",
        "",
        "[file]",
    ]
    for key, value in survey.file.items():
        lines.append(
            f"{key} = {_toml_value(value)}" + (f"  # {why}" if (why := _FILE_COMMENTS.get(key)) else "")
        )
    for name, table in survey.controls.items():
        lines += ["", *_control(name, table)]
    lines += [
        "",
        *_comment(
            "A field is text unless it has a type, and `source` is its place in the file where that is not "
            "its name. Rules to add: required = true, values = [...], pattern, max_length, min, max. "
            "A decimal's `scale` is the most places that it may have, as far as the sample shows."
        ),
    ]
    for field in survey.fields:
        lines += ["", *_field(field, field.name == survey.key)]
    for child in survey.children:
        lines += ["", *_child(child)]
    return "\n".join([*lines, "", *_service(code, survey), ""])


def _child(child: DraftChild) -> list[str]:
    lines = [
        *_comment(
            f"{child.source} repeats inside a record, so each gets a row of its own. They pass or fail with "
            'their record. Rules to add: min, max, sums = { their_field = "record_field" }.'
        ),
        "[[children]]",
        f"name = {_toml_value(child.name)}",
        f"source = {_toml_value(child.source)}",
    ]
    return lines + [line for one in child.fields for line in ("", *_field(one, False, "children.fields"))]


def _child_table(code: str, child: DraftChild) -> str:
    """PostgreSQL keeps 63 bytes of a name."""
    start = table_name(code).encode()[: 62 - len(child.name.encode())].decode(errors="ignore")
    return f"{start}_{child.name}"


def _service(code: str, survey: Survey) -> list[str]:
    advice = (
        f'A record whose {survey.key} is in the table already fails. To update that row, use "upsert".'
        if survey.key
        else "No column is plainly a key, so every record adds a row. To refuse or update a record that "
        'comes again, give the table a primary key; to update, also use "upsert".'
    )
    insert = ["[[services]]", 'kind = "insert"']
    lines = [*_comment(advice), *insert, f"table = {_toml_value(table_name(code))}"]
    for child in survey.children:
        table = _toml_value(_child_table(code, child))
        lines += ["", *insert, f"table = {table}", f"each = {_toml_value(child.name)}"]
    return lines


def _table_text(code: str, survey: Survey) -> str:
    """The SQL for its table, and for one for each kind of children."""
    comments = [
        f"-- The table for the request type {code}. ftran never runs this file: run it once, with psql.",
        "-- Limits that you add, such as NOT NULL or numeric(12,2), fail each record that breaks them.",
    ]
    if survey.key:
        comments.append("-- The primary key is a suggestion: remove it if two records may share a value.")
    tables = [_create(table_name(code), survey.fields, {survey.key: " PRIMARY KEY"})]
    for child in survey.children:
        number = DraftField(CHILD_NO, CHILD_NO, Choice("integer"))
        fields = list({field.name: field for field in (*child.links, number, *child.fields)}.values())
        key = [f"PRIMARY KEY ({survey.key}, {CHILD_NO})"] if survey.key else []
        tables.append(
            _create(_child_table(code, child), fields, {survey.key: f" REFERENCES {table_name(code)}"}, *key)
        )
    return "\n".join([*comments, *tables])


def _create(table: str, fields: list[DraftField], rules: dict[str | None, str], *more: str) -> str:
    names = [f'"{field.name}"' if field.name in RESERVED - {CHILD_NO} else field.name for field in fields]
    width = max(map(len, names))
    columns = [
        f"{name:{width}} {_SQL_TYPES.get(field.choice.type, field.choice.type)}{rules.get(field.name, '')}"
        for name, field in zip(names, fields, strict=True)
    ]
    return f"CREATE TABLE {table} (\n    " + ",\n    ".join([*columns, *more]) + "\n);\n"


def _control(name: str, table: Table) -> list[str]:
    if len(table) > 1:
        about = "The figures at these places agreed with the sample's records, and must in every file."
    else:
        about = "To check a count or a sum in it, add `count` or `totals`."
    sequence = " If it numbers the files, add `sequence`." * (name == "header")
    keys = [f"{key} = {_toml_value(value)}" for key, value in table.items()]
    return [*_comment(f"A file without this {name} is refused. {about}{sequence}"), f"[{name}]", *keys]


def _field(field: DraftField, is_key: bool, table: str = "fields") -> list[str]:
    choice = field.choice
    keys = {
        "name": field.name,
        "source": field.source if field.source != field.name else None,
        "join": field.join,
        "type": choice.type if choice.type != "text" else None,
        "format": choice.format,
        "scale": choice.scale,
        "required": is_key,
    }
    note = "The suggested primary key: filled, unique, and named like one." if is_key else choice.note
    return [
        *_comment(note),
        f"[[{table}]]",
        *(f"{key} = {_toml_value(value)}" for key, value in keys.items() if value),
    ]


def _comment(text: str) -> list[str]:
    # A no-break space keeps `key = value` on one line, ready to copy.
    glued = _printable(text).replace(" = ", "\xa0=\xa0")
    lines = textwrap.wrap(glued, 100, break_long_words=False, break_on_hyphens=False)
    return ["# " + line.replace("\xa0", " ") for line in lines]


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{key if key.isascii() else _toml_value(key)} = {_toml_value(item)}"
            for key, item in value.items()
        )
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml_value, value)) + "]"
    if isinstance(value, str):
        return '"' + _printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    return str(value).lower()


def _printable(text: str) -> str:
    """With TOML's escapes for whatever could end a line or hide in one."""
    short = {"\t": "\\t", "\n": "\\n", "\r": "\\r"}
    return "".join(c if c.isprintable() else short.get(c, f"\\U{ord(c):08x}") for c in text)
