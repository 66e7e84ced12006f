"""Each kind of mistake, in each key of each model, names the file, the key, the value and what is allowed."""

import re
from dataclasses import dataclass, replace
from datetime import date

import pytest
import tomli_w
from msgspec import inspect

from ftran.config import home, toml
from ftran.config.home import Home
from ftran.config.new_home import Pack
from ftran.config.settings import Feed, Settings
from ftran.config.type_spec import FileFormat, TypeSpec
from ftran.errors import Code, FtranError
from ftran.features.cases.case import Case as CaseFolder
from ftran.features.cases.case import CaseSpec, Expected
from ftran.features.history.mappings import Exports, Mapping, OldSystem

TEXTS = ["A", "06:00", "ops@example.com", "https://example.com"]
"""Every pattern of a required key takes one of these."""
SECRET_KEY = re.compile(r"(url|(password|passphrase|secret|token)\w*|\.webhooks(\.A)?)$")
INTERNALS = re.compile(r"regex|\$|\^|\\[wZ]|\[\.\.\.\]|`|Expected|\b(str|int|bool|float|array|object|null)\b")
TYPE_WORDS = {
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.StrType: "text",
    inspect.DateType: "a date",
    inspect.VarTupleType: "a list",
    inspect.DictType: "a table",
    inspect.StructType: "a table",
}


@dataclass(frozen=True)
class Case:
    kind: str
    data: object
    key: str
    shown: str
    allowed: list[str]


def bare(kind):
    return kind.type if isinstance(kind, inspect.Metadata) else kind


def options(kind):
    kinds = kind.types if isinstance(kind, inspect.UnionType) else [kind]
    return [one for one in kinds if not isinstance(one, inspect.NoneType)]


def words_for(kind):
    if isinstance(kind, inspect.Metadata):
        return [kind.extra["expects"]]
    if isinstance(kind, inspect.LiteralType):
        return [f'"{value}"' for value in kind.values]
    return [TYPE_WORDS[type(kind)]]


def valid(kind):
    """The least that a type takes."""
    match kind := bare(options(kind)[0]):
        case inspect.StructType():
            needed = {field.name: valid(field.type) for field in kind.fields if field.required}
            return needed | ({"issuer": "https://example.com"} if "issuer" in needed else {})
        case inspect.DictType():
            return {"A": valid(kind.value_type)}
        case inspect.VarTupleType():
            return [valid(kind.item_type)]
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.IntType():
            return 1
        case inspect.StrType():
            return next(text for text in TEXTS if re.search(kind.pattern or "", text))
    raise AssertionError(f"no example of {kind}")


def mistakes(kind, key):
    """Values for `key`, each with one mistake somewhere in it."""
    if isinstance(kind, inspect.AnyType):
        return
    allowed = [word for one in options(kind) for word in words_for(one)]
    taken = {type(bare(one)) for one in options(kind)}
    others = [
        (date(2001, 2, 3), "2001-02-03", {inspect.DateType}),
        (True, "true", {inspect.BoolType}),
        (77, "77", {inspect.IntType, inspect.FloatType}),
        (7.5, "7.5", {inspect.FloatType, inspect.StrType}),
        ("odd one", '"odd one"', {inspect.StrType, inspect.LiteralType}),
        ([[]], "a list", {inspect.VarTupleType}),
        ({"odd": 1}, "a table", {inspect.DictType, inspect.StructType}),
    ]
    for value, shown, takers in others:
        if not taken & takers:
            yield Case("wrong type", value, key, shown, allowed)
    for one in options(kind):
        yield from mistakes_of_its_own_type(bare(one), key, allowed)


def mistakes_of_its_own_type(kind, key, allowed):
    match kind:
        case inspect.IntType() | inspect.FloatType():
            steps = [(kind.gt, 0), (kind.ge, -1), (kind.lt, 0), (kind.le, 1)]
            limits = [(int(limit), step) for limit, step in steps if limit is not None]
            stated = [f" {limit}" for limit, _ in limits]
            for limit, step in limits:
                yield Case("out of range", limit + step, key, str(limit + step), allowed + stated)
        case inspect.LiteralType():
            yield Case("not a choice", "odd one", key, '"odd one"', allowed)
        case inspect.StrType(pattern=str()):
            yield Case("bad pattern", "odd one", key, '"odd one"', allowed)
        case inspect.StrType(max_length=int()):
            yield Case("out of range", "odd one", key, '"odd one"', [f"at most {kind.max_length}"])
        case inspect.StrType(min_length=int()):
            yield Case("out of range", "", key, '""', ["not empty"])
        case inspect.VarTupleType():
            if kind.min_length:
                yield Case("out of range", [], key, "an empty list", ["one or more"])
            yield from (replace(case, data=[case.data]) for case in mistakes(kind.item_type, f"{key}[1]"))
        case inspect.DictType():
            if kind.min_length:
                yield Case("out of range", {}, key, "an empty table", ["at least one"])
            if bare(kind.key_type).pattern:
                table = {"item": valid(kind.value_type)}
                yield Case("bad table key", table, key, '"item"', words_for(kind.key_type))
            yield from (
                replace(case, data={"A": case.data}) for case in mistakes(kind.value_type, f"{key}.A")
            )
        case inspect.StructType():
            least = valid(kind)
            yield Case("unknown key", least | {"zzz": 1}, key, "zzz", [field.name for field in kind.fields])
            for field in kind.fields:
                slip = least | {f"{field.name}_": 1}
                yield Case("unknown key", slip, key, f"{field.name}_", [f"Did you mean {field.name}?"])
                if field.required:
                    rest = {name: value for name, value in least.items() if name != field.name}
                    yield Case("missing key", rest, key, field.name, words_for(options(field.type)[0]))
                for case in mistakes(field.type, f"{key}.{field.name}".lstrip(".")):
                    yield replace(case, data=least | {field.name: case.data})


def cases(model, key="", beside=None):
    """Whole files, with a model's table at `key`."""
    for case in mistakes_of_its_own_type(inspect.type_info(model), key, []):
        data = case.data
        for name in reversed(key.split(".") if key else []):
            data = {name: data}
        yield replace(case, data=(beside or {}) | data)


def refusal(folder, file, data):
    files = {"ftran.toml": {}, "history/exports.toml": {"timezone": "UTC"}, "history/T.toml": {"key": ["A"]}}
    for name, content in (files | {file: data}).items():
        if name == file or not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(tomli_w.dumps(content))
    read = {
        "request_types": lambda: Home.load(folder).request_type("T"),
        "history": lambda: OldSystem.load(Home.load(folder)),
        "packs": lambda: Pack.read(folder / "packs/p"),
        "case": CaseFolder(folder / "case", "case").spec,
        "result": CaseFolder(folder / "result", "result").expected,
        "ftran.toml": lambda: Home.load(folder),
    }
    with pytest.raises(FtranError) as caught:
        read[file.partition("/")[0]]()
    assert caught.value.code is Code.INVALID_CONFIG
    return caught.value


FILES = {
    "ftran.toml": [*cases(home.WrittenSections), *cases(Feed, "feeds.A"), *cases(Settings, "feeds.A")],
    "request_types/T.toml": [*cases(TypeSpec), *cases(Settings, "file")],
    "history/exports.toml": [*cases(Exports), *cases(FileFormat, "file", {"timezone": "UTC"})],
    "history/T.toml": [*cases(Mapping)],
    "packs/p/pack.toml": [*cases(Pack)],
    "case/case.toml": [*cases(CaseSpec)],
    "result/expected.toml": [*cases(Expected)],
}


@pytest.mark.parametrize("file", FILES)
def test_a_mistake_names_its_file_key_and_value_and_what_is_allowed(tmp_path, file):
    for case in FILES[file]:
        error = refusal(tmp_path, file, case.data)
        said = (error.message, error.hint, case)
        assert error.message.startswith(f"{file}: ") and case.key in error.message, said
        if "not shown" in error.message:
            assert SECRET_KEY.search(case.key) and case.shown not in error.message, said
        else:
            assert case.shown in error.message, said
        assert all(word in error.hint for word in case.allowed), said
        assert not INTERNALS.search(f"{error.message} {error.hint}".replace("`gpg --fingerprint`", "")), said


def test_the_walk_makes_every_kind_of_mistake_and_reaches_every_model():
    kinds = {case.kind for cases in FILES.values() for case in cases}
    assert kinds == {
        *("wrong type", "out of range", "not a choice", "bad pattern"),
        *("bad table key", "unknown key", "missing key"),
    }

    def below(model):
        return [model, *(inner for child in model.__subclasses__() for inner in below(child))]

    slips = {case.shown for cases in FILES.values() for case in cases if case.kind == "unknown key"}
    written = [model for model in below(toml.Model) if model.__name__ not in ("Home", "RequestType")]
    assert {f"{name}_" for model in written for name in model.__struct_fields__} <= slips


def test_a_section_with_a_small_letter_is_told_to_take_a_capital(tmp_path):
    data = {"entities": {"Order": {"sections": {"item": {"table": "item", "code": "id"}}}}}
    error = refusal(tmp_path, "ftran.toml", data)
    assert error.message == 'ftran.toml: entities.Order.sections cannot have the key "item".'
    assert error.hint == "Write one word that begins with a capital, such as TaxNumbers."


@pytest.mark.parametrize(
    "secret",
    [
        "postgresql://ops:s3cr3t@db/pay",
        "postgresql://ops:s3cr3t/1@db/pay",
        "postgresql://ops:1@s3cr3t@db/pay",
        "htps://hooks.example.com/T0/s3cr3t",
        " htps://hooks.example.com?key=s3cr3t",
        "ops:s3cr3t@smtp.example.com",
        "host=db password=s3cr3t",
        ["s3cr3t"],
        {"url": ["s3cr3t"]},
    ],
)
def test_no_mistake_quotes_a_secret_even_under_the_wrong_key(tmp_path, secret):
    wrong = [
        {"database": secret},
        {"database": {"password": secret}},
        {"locations": {"BANK": secret}},
        {"alerts": {"webhooks": secret}},
        {"alerts": {"email": [secret]}},
        {"mail": {"host": secret, "sender": "ops@example.com"}},
        {"portal": {"oidc": {"issuer": secret, "client_id": "ftran"}}},
    ]
    errors = [refusal(tmp_path, "ftran.toml", data) for data in wrong]
    service = {"services": [{"kind": "http", "url": secret}]}
    errors.append(refusal(tmp_path / "other", "request_types/T.toml", service))
    assert not [error.message for error in errors if "s3cr3t" in error.message + error.hint]


@pytest.mark.parametrize("table", [{"database": {"url": 904511}}, {"master": {"passphrase_file": 904511}}])
def test_nothing_is_quoted_from_a_key_that_is_for_a_secret(tmp_path, table):
    assert "904511" not in refusal(tmp_path, "ftran.toml", table).message
