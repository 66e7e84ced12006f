"""What the json module reads is read the same, unless a rule of the format, named here, refuses it."""

import json
import re
from decimal import Decimal
from unittest.mock import patch

import pytest

from ftran.errors import FtranError
from ftran.formats.json import scanner
from ftran.records.columns import FAULT, LINE, cell
from tests.formats.samples import read, request_type
from tests.fuzz.mutation import fuzzed, mutated

PATHS = [("a",), ("b",), ("c", "d")]
TYPE = 'fields = [{ name = "a" }, { name = "b" }, { name = "d", source = "c.d" }]\n[file]\nformat = "json"\n'
KINDS = {"": request_type(TYPE), "rows": request_type(TYPE + 'records_path = "rows"')}
TOKENS = [
    *'\n\r \t\0\x1a\x85\xa0\ufeff\u2028é😀09-.{}[],:""\\',
    "\r\n",
    "},{",
    "}\n{",
    "null",
    "NaN",
    "e400",
    "E-2",
]
TOKENS += ["\\u0041", "\\ud800", '"a":1,']
KEYS = ['"a"', '"b"', '"c"', '"d"', '"A"', '"b_"', '"c.d"', '"\\u0061"', '"x"', '"y:"', '"\\u003a"']
SOUND = [
    '"x\\n},{"',
    '"é:]"',
    '"\\"\\\\"',
    '"\\ud83d\\ude00"',
    '""',
    '"null"',
    '"\\u003A"',
    "null",
    "true",
    "false",
]
SOUND += ["1.50", "2", "-0", "-0.0", "1E3", "-1.5e-2", "9" * 25, "12345678901234567.890"]
UNSOUND = ["1e401", "NaN", "-Infinity", '"\\udc00"', "[]", '[{"a": 1}, {"x": 1, "x": 2}]']

# Each rule that fails a record, with the words that its message has.
BROKEN_LINE = "not valid JSON"
NO_OBJECT = "not a JSON object"
KEY_TWICE = "key twice"
NAN = "NaN"
HALF_A_PAIR = "surrogate"
NOT_ONE_VALUE = "where one value is expected"
PATH_INTO_A_VALUE = "cannot be reached"
TWO_KEYS_MATCH = "more than one key"
EXPONENT_OVER_400 = "exponent"
# And each that refuses a file.
BROKEN_FILE = "not valid JSON|ends before its JSON"
NO_FIELDS_KEY = "No record of the file has any"
KEY_MUCH_LIKE_IT = "much like it"


class Members(tuple):
    """An object's keys and values, with any that are repeated."""


class Digits(str):
    pass


class Refused(Exception):
    """By these rules."""


DECODER = json.JSONDecoder(object_pairs_hook=Members, parse_int=Digits, parse_float=Digits)


def some_value(rng, depth):
    if depth and rng.random() < 0.1:
        return some_object(rng, depth - 1)
    return rng.choice(UNSOUND if rng.random() < 0.03 else SOUND)


def some_object(rng, depth=2):
    members = [
        f"{key}: {some_value(rng, depth)}" for key in rng.sample(KEYS, rng.randint(0, 4)) if key != '"c"'
    ]
    if depth == 2 and rng.random() < 0.5:
        members.append(f'"c": {rng.choice([some_object(rng, 1)] * 4 + SOUND[-12:-9])}')
    return "{" + ",".join(members) + "}"


def broken_rules(value):
    if isinstance(value, Members) and len(dict(value)) < len(value):
        yield KEY_TWICE
    if isinstance(value, tuple | list):
        for item in value:
            yield from broken_rules(item)
    elif isinstance(value, float):
        yield NAN
    elif isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        yield HALF_A_PAIR


def found_at(value, path):
    """The value at the end of a path, in a list that is empty if a key is absent."""
    if not path:
        return [value]
    if value is None:
        return []
    if not isinstance(value, Members):
        raise Refused(PATH_INTO_A_VALUE)
    rests = {".".join(path[:count]): path[count:] for count in range(1, len(path) + 1)}
    loosely = [(re.sub(r"[\s_\ufeff]", "", key.lower()), item) for key, item in value]
    ways = [(item, rests[key]) for key, item in value if key in rests]
    ways = ways or [(item, rests[key]) for key, item in loosely if key in rests]
    if len(ways) > 1:
        ways = [(item, rest) for item, rest in ways if not rest or isinstance(item, tuple | list)]
        if len(ways) != 1:
            raise Refused(TWO_KEYS_MATCH)
    return found_at(*ways[0]) if ways else []


def as_text(value=None):
    if isinstance(value, tuple | list):
        raise Refused(NOT_ONE_VALUE)
    if isinstance(value, Digits) and "e" in value.lower():
        if abs(int(value.lower().partition("e")[2])) > 400:
            raise Refused(EXPONENT_OVER_400)
        return f"{Decimal(value):f}"
    return json.dumps(value) if isinstance(value, bool) else value


def expected_of(text, seen):
    """A record's cells, or the set of rules that it breaks. `seen` gains the paths that it has."""
    try:
        record = DECODER.decode(text)
    except json.JSONDecodeError:
        return {BROKEN_LINE}
    if rules := set(broken_rules(record)):
        return rules
    if not isinstance(record, Members):
        return {NO_OBJECT}
    cells = []
    for path in PATHS:
        try:
            found = found_at(record, path)
            seen.update([path] * len(found))
            cells.append(as_text(*found))
        except Refused as refused:
            rules.update(refused.args)
    return rules or cells


def elements(text):
    """The line and the text of each element of the first array, in text that is known to be JSON."""
    at = text.index("[") + 1
    while text[at := re.compile(r"[\s,]*").match(text, at).end()] != "]":
        start, at = at, DECODER.raw_decode(text, at)[1]
        yield text.count("\n", 0, start) + 1, text[start:at]


def check(rng, content, records, kind=KINDS[""]):
    """`records` has the line and the text of each, or is None if the file is broken."""
    seen = set()
    expected = [(line, expected_of(text, seen)) for line, text in records or ()]
    try:
        with patch.object(scanner, "RUN_AFTER", rng.choice([1, 1, scanner.RUN_AFTER])):
            found = read(content, kind, rng.choice([rng.randint(7, 90), 2**20])).records
    except FtranError as error:
        rules = [BROKEN_FILE] if records is None else [NO_FIELDS_KEY] * (not seen)
        rules += [KEY_MUCH_LIKE_IT] * bool(
            len(seen) < len(PATHS) and re.search(r"-[a-dA-D]|[a-dA-D]-", content)
        )
        assert any(re.search(rule, error.message) for rule in rules), (content, error.message)
        return
    assert records is not None, content
    rows = found.select(LINE, FAULT, *map(cell, range(len(PATHS)))).rows() if found.height else []
    assert [row[0] for row in rows] == [line for line, _ in expected], content
    for (_, fault, *cells), (_, wanted) in zip(rows, expected, strict=True):
        if isinstance(wanted, set):
            assert any(rule in (fault or "") for rule in wanted), (content, fault, wanted)
        else:
            assert (fault, cells) == (None, wanted), content


def some_records(rng, gap):
    text = gap.join(some_object(rng) for _ in range(12))
    return mutated(rng, text, TOKENS) if rng.random() < 0.6 else text


def as_read(content):
    return re.sub("\r\n?", "\n", content.removesuffix("\x1a"))


@pytest.mark.parametrize("path", KINDS)
@fuzzed(25)
def test_an_array_reads_as_the_json_module_reads_it(path, rng):
    array = "[\n" + some_records(rng, rng.choice([",", ",\n", " ,\r\n\n"])) + "]"
    content = f'{{"{path}": {array}}}' if path else array
    try:
        DECODER.decode(text := as_read(content))
        records = list(elements(text))
    except json.JSONDecodeError:
        records = None
    check(rng, content, records, KINDS[path])


@fuzzed(25)
def test_each_line_reads_as_the_json_module_reads_it(rng):
    # With a broken second line, the file cannot be taken for objects that span lines.
    content = "{}\nx\n" + some_records(rng, rng.choice(["\n", "\r\n\n"]))
    lines = enumerate(as_read(content).split("\n"), 1)
    check(rng, content, [(number, line) for number, line in lines if line.strip()])
