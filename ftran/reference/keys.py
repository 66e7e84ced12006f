"""The configuration reference: every TOML file that users write, from the models that read them."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec
from msgspec import inspect

from ftran.config.home import WrittenSections
from ftran.config.new_home import Pack
from ftran.config.settings import Feed, Settings
from ftran.config.type_spec import KEYS_OF_KIND, Service, TypeSpec
from ftran.features.cases.case import CaseSpec, Expected
from ftran.features.history.mappings import Exports, Mapping
from ftran.reference import docstrings
from ftran.reference.topics import Term, Topic

_INTRODUCTION = (
    "Run `ftran check` after each edit. `ftran help KEY` shows any entry of this page, as in "
    "`ftran help record_id`. Keys are optional unless marked as required."
)
_HOME = (
    "ftran works in a folder called the home, which `ftran init` creates. Relative paths start there. It "
    "holds `ftran.toml`, `request_types/`, `keys/`, the default drop folders in `shared/`, and private state "
    "in `var/`.",
    'Any value in `ftran.toml`, even a number, can come from the environment: write `"${NAME}"` or '
    '`"${NAME:-default}"`, and `$${` for a literal `${`. An unset or empty variable without a default is an '
    "error. For a secret, use a key that ends in `_env`, which is read only when it is needed.",
    "Proxies are ignored unless a table sets `use_proxy`. It then follows `https_proxy`, `http_proxy`, "
    "`all_proxy` and `no_proxy`.",
)
_VARIABLES = {
    "FTRAN_HOME": "The home, if `--home` is not given.",
    "FTRAN_DATABASE_URL": "Overrides `database.url`.",
    "FTRAN_VAR": "A folder to use instead of `var/`, for a read-only home. Give each home its own, on "
    "persistent storage.",
    "FTRAN_LOG_FORMAT": "The default for `--log-format`.",
    "FTRAN_POSTGRES_BIN": "The folder of PostgreSQL's server programs, for the embedded database.",
    "FTRAN_DEBUG": "With `1`, an internal error prints its traceback, which may contain record values.",
}
_REQUEST_TYPES = (
    "A request type says how one kind of file is read and applied. It is a TOML file in `request_types/`, "
    "whose name is its code. Python functions come from a module in the home or an installed package."
)
_FIRST_TABLES = ("database", "locations", "master", "feeds", "exports", "daemon")
_OVERRIDING = ("feeds.NAME", "file")
"""The tables that also take the keys of [master]."""


def page() -> Topic:
    variables = tuple(Term(name, "", text, (name,)) for name, text in _VARIABLES.items())
    _, *tables = _tables(WrittenSections)
    tables.sort(key=_rank)
    files = (
        Topic("The home and the environment", _HOME, variables, paths=("home", "environment")),
        Topic("ftran.toml", ("Every table is optional.",), topics=tuple(tables), paths=("ftran.toml",)),
        _file("Request types", TypeSpec, "request-types", _REQUEST_TYPES),
        _file("Test cases: `case.toml`", CaseSpec, "case.toml"),
        _file("Test cases: `expected.toml`", Expected, "expected.toml"),
        _file("Old history: `history/exports.toml`", Exports, "history/exports.toml"),
        _file("Old history: `history/TABLE.toml`", Mapping, "history/TABLE.toml"),
        _file("Packs: `pack.toml`", Pack, "pack.toml"),
    )
    return Topic("Configuration reference", (_INTRODUCTION,), topics=files, paths=("configuration",))


def _rank(table: Topic) -> int:
    name = table.paths[0].partition(".")[0]
    return (*_FIRST_TABLES, name).index(name)


def _file(title: str, model: type, name: str, *introduction: str) -> Topic:
    file = name if name.endswith(".toml") else "a request type"
    top, *tables = (
        replace(table, terms=tuple(replace(term, file=file) for term in table.terms))
        for table in _tables(model)
    )
    return Topic(title, (*introduction, *top.paragraphs), top.terms, tuple(tables), (name,))


def _tables(root: type) -> Iterator[Topic]:
    """The top level, and then each table once, however many places it can stand in."""
    places: dict[type, list[str]] = {}
    for model, place in models_in(inspect.type_info(root), ""):
        places.setdefault(model, []).append(place)
    for model, written in places.items():
        paths = [place.replace("[]", "") for place in written]
        # A deeper place, such as a group's header, has an entry that refers to this table.
        headings = [place for place in written if place.count(".") == written[0].count(".")]
        terms = _keys(model, [*paths, *(_OVERRIDING if model is Settings else ())])
        title = " and ".join(map(_heading, headings))
        inside = [
            _heading(other)
            for other, *_ in places.values()
            if paths[0] and re.fullmatch(rf"{re.escape(written[0])}\.\w+(\.NAME|\[\])?", other)
        ]
        about = docstrings.of_class(model)
        about += f" See also {' and '.join(inside)}." if about and inside else ""
        yield Topic(title, (about,), tuple(terms), paths=tuple(filter(None, paths)))


def _heading(place: str) -> str:
    table = place.replace("[]", "")
    return f"`[[{table}]]`" if place.endswith("[]") else f"`[{table}]`"


def models_in(kind: inspect.Type, place: str) -> Iterator[tuple[type, str]]:
    """Each model that a value can hold, with its place, as in `feeds.NAME` or `fields[]`."""
    match kind:
        case inspect.StructType():
            yield kind.cls, place
            for field in kind.fields:
                yield from models_in(field.type, f"{place}.{field.name}".lstrip("."))
        case inspect.UnionType():
            for option in kind.types:
                yield from models_in(option, place)
        case inspect.DictType() if place == "feeds":
            # A feed's model is applied only once the keys of [master] have been taken out of it.
            yield from models_in(inspect.type_info(Feed), "feeds.NAME")
        case inspect.DictType():
            yield from models_in(kind.value_type, f"{place}.NAME")
        case inspect.VarTupleType():
            yield from models_in(kind.item_type, f"{place}[]")
        case inspect.Metadata():
            yield from models_in(kind.type, place)


def _keys(model: type, tables: list[str]) -> Iterator[Term]:
    """A key that holds a table needs no entry, since the table has a topic of its own."""
    texts, kind = docstrings.of_attributes(model), inspect.type_info(model)
    assert isinstance(kind, inspect.StructType)
    for field in kind.fields:
        if field.name in texts or not any(models_in(field.type, field.name)):
            facts = [_type(field.type), _default(field), _kinds(field.name) if model is Service else ""]
            paths = tuple(f"{table}.{field.name}".lstrip(".") for table in tables)
            yield Term(field.name, "; ".join(filter(None, facts)), texts.get(field.name, ""), paths)


def _default(field: inspect.Field) -> str:
    if field.required:
        return "required"
    if field.default is msgspec.NODEFAULT or field.default in (None, "", ()):
        return ""
    return f"default `{json.dumps(field.default)}`"


def _kinds(key: str) -> str:
    kinds = {kind: keys[0] for kind, keys in KEYS_OF_KIND.items() if key in keys}
    return f"{'required ' * (key in kinds.values())}for {', '.join(kinds)}" if kinds else ""


def _type(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata():
            expects = (kind.extra or {}).get("expects")
            # Its example is shared by many keys, and suits only some.
            return re.sub(r", such as \S+$", "", expects) if expects else _type(kind.type)
        case inspect.UnionType():
            return " or ".join(_type(one) for one in kind.types if not isinstance(one, inspect.NoneType))
        case inspect.LiteralType():
            return " or ".join(filter(None, ", ".join(f'`"{one}"`' for one in kind.values).rsplit(", ", 1)))
        case inspect.IntType():
            return f"integer{_bounds(kind)}"
        case inspect.FloatType():
            return f"number{_bounds(kind)}"
        case inspect.VarTupleType(item_type=inspect.StrType() | inspect.AnyType()):
            return "list"
        case inspect.VarTupleType(item_type=inspect.StructType()):
            return "list of tables"
        case inspect.VarTupleType():
            return f"list, each {_type(kind.item_type)}"
        case inspect.DictType(value_type=inspect.LiteralType()):
            return f"table of {_type(kind.value_type)}"
        case inspect.DictType() | inspect.StructType():
            return "table"
    return _PLAIN_TYPES[type(kind)]


_PLAIN_TYPES: dict[type, str] = {
    inspect.AnyType: "any value",
    inspect.BoolType: "boolean",
    inspect.DateType: "a date",
    inspect.StrType: "text",
}


def _bounds(kind: inspect.IntType | inspect.FloatType) -> str:
    limits = {">": kind.gt, ">=": kind.ge, "<": kind.lt, "<=": kind.le}
    return ",".join(f" {sign}{limit:.15g}" for sign, limit in limits.items() if limit is not None)
