"""What a script, a trigger or a function names and writes, as far as its text shows.

It need not be exact, but it must err in one direction: towards naming and writing more.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ftran.secrecy import own_words
from ftran.services.script import tokens

ANY = "*"
"""In place of a column: any column, or any value."""

_BEFORE_A_VALUE = {"(", ",", "=", "|", "select", "returning", "using", "then", "else"}
_BEFORE_A_STATEMENT = {";", "begin", "then", "else", "loop"}
_AFTER_THE_VALUES = {"from", "where", "returning", "on", "order", "group", "limit"}
_KEYWORDS = {
    *("null", "true", "false", "default", "current_date", "current_timestamp", "as", "select", "from"),
    *("is", "not", "and", "or", "in", "distinct", "case", "when", "then", "else", "end"),
}
_COMMANDS = {
    *("insert", "update", "delete", "merge", "select", "with", "create", "alter", "begin", "declare"),
    *("if", "elsif", "while", "where", "on", "over", "filter", "conflict", "returning"),
}
_GIVE_WHOLE_ROWS = {(before, "*") for before in ("select", "returning", "distinct", ".", ",")}
_WHOLE_ROW = re.compile(r"(?:select|returning)\s+\*|\.\*|to_json|json\w*_agg|TD\[", re.IGNORECASE)


class Name(NamedTuple):
    schema: str | None
    name: str


class Write(NamedTuple):
    table: Name | None
    """None: the row for which a trigger fires."""
    column: str
    """Or its place, from 0, in an INSERT that names no columns."""
    sources: frozenset[str]
    """The names from which its value is made."""
    calls: frozenset[str] = frozenset()
    """The functions that help to make it, each as `name()`."""
    value: tuple[str, ...] = ()
    """The words and signs of the expression that makes it."""


class Alias(NamedTuple):
    """Another name under which values go on: of a result column, a variable, a parameter or a call."""

    name: str
    sources: frozenset[str]
    value: tuple[str, ...] = ()


@dataclass(frozen=True)
class SourceText:
    words: frozenset[str]
    names: frozenset[Name]
    """Whatever could be a table."""
    calls: frozenset[str] = frozenset()
    writes: tuple[Write, ...] = ()
    whole_rows: frozenset[str] = frozenset()
    """The tables and aliases of which it may read all columns at once."""
    is_opaque: bool = False
    """Its text does not show all that it does."""
    aliases: tuple[Alias, ...] = ()
    vocabulary: frozenset[str] = frozenset()
    """The words that a message of its own can have without quoting any row."""
    names_read: frozenset[Name] = frozenset()
    """Of SQL, its `names` without those that it only inserts into."""

    def as_function(self, name: str, parameters: Iterable[str]) -> "SourceText":
        """Any argument may reach any parameter, and anything that it names may be its result."""
        given = [Alias(one.lower(), frozenset({f"{name}(…)"})) for one in parameters]
        return replace(self, aliases=(*self.aliases, *given, Alias(f"{name}()", self.words)))


@lru_cache(maxsize=1024)
def of_sql(text: str) -> SourceText:
    parts = list(_parts(text, with_strings=False))
    if is_opaque := "execute" in parts:
        parts = list(_parts(text, with_strings=True))
    parts = [";", ";", *parts, ";", ";", ";", ";"]
    places = [at for at, part in enumerate(parts) if _is_word(part)]
    bare = {parts[at] for at in places if parts[at - 1] in _BEFORE_A_VALUE and parts[at + 1] not in ".("}
    aliased = {parts[at] for at in places if parts[at + 1 + (parts[at + 1] == "as")] in bare}
    has_star = not _GIVE_WHOLE_ROWS.isdisjoint(pairwise(parts)) or "diagnostics" in parts
    names = {at: _name_ending(parts, at) for at in places if parts[at + 1] != "."}
    return SourceText(
        frozenset(_bare(parts[at]).lower() for at in places),
        frozenset(names.values()),
        frozenset(_bare(parts[at]) for at in places if parts[at + 1] == "("),
        tuple(_writes(parts)),
        frozenset({_bare(one).lower() for one in bare | aliased} | ({ANY} if has_star else set())),
        is_opaque,
        tuple(_aliases(parts)),
        own_words.of_source(text),
        frozenset(name for at, name in names.items() if parts[at - (3 if name.schema else 1)] != "into"),
    )


@lru_cache(maxsize=1024)
def of_other_language(text: str) -> SourceText:
    words = set(re.findall(r"\w+", text))
    names = {Name(None, spelling) for word in words for spelling in (word, word.lower())}
    whole_rows = frozenset({ANY} if _WHOLE_ROW.search(text) else ())
    return SourceText(
        frozenset(map(str.lower, words)),
        frozenset(names),
        whole_rows=whole_rows,
        is_opaque=True,
        vocabulary=own_words.of_source(text),
    )


def table_name(written: str) -> Name:
    """From schema.table, as SQL spells it."""
    parts = [";", ";", *_parts(written, with_strings=False)]
    return _name_ending(parts, len(parts) - 1)


def _parts(text: str, *, with_strings: bool) -> Iterator[str]:
    for token in tokens(text):
        part = token[0]
        if token["tag"]:
            body = part[len(token["tag"]) : -len(token["tag"])]
            yield from ("(", "begin", *_parts(body, with_strings=with_strings), ")")
        elif part.endswith("'"):
            inner = part.partition("'")[2][:-1].replace("''", "'")
            yield from _parts(inner, with_strings=True) if with_strings else "'"
        else:
            yield part if part.startswith('"') else part.lower()


def _is_word(part: str) -> bool:
    return part[0].isalpha() or part[0] in '_"'


def _bare(word: str) -> str:
    return word.strip('"')


def _name_ending(parts: list[str], at: int) -> Name:
    return Name(_bare(parts[at - 2]) if parts[at - 1] == "." else None, _bare(parts[at]))


def _writes(parts: list[str]) -> Iterator[Write]:
    target = None
    for at, part in enumerate(parts[:-4]):
        before, after = parts[at - 1], parts[at + 1]
        if (before, part) in (("insert", "into"), ("merge", "into")) or (part == "update" and after != "set"):
            end = at + 1 + (after == "only")
            end += 2 * (parts[end + 1] == ".")
            rest = end + 1 + 2 * (parts[end + 1] == "as")
            if part == "into" or "set" in parts[rest : rest + 2]:
                target = _name_ending(parts, end)
            if before == "insert":
                yield from _inserted(target, parts[rest:])
        elif part == "insert" and after in ("(", "values") and target:
            yield from _inserted(target, parts[at + 1 :])
        elif part == "set" and before not in _BEFORE_A_STATEMENT and target:
            yield from _assigned(target, _items(parts[at + 1 :]))
        elif part == "new" and before in _BEFORE_A_STATEMENT:
            assignment = parts[at + 2 :] if after == "." else [ANY, *parts[at + 1 :]]
            yield from _assigned(None, _items(assignment)[:1])
        elif part == "into":
            for item in _until_clause(_items(parts[at + 1 + (after == "strict") :])):
                if item[:1] == ["new"]:
                    yield Write(None, _bare(item[2]).lower() if item[1:2] == ["."] else ANY, frozenset({ANY}))


def _inserted(table: Name | None, parts: list[str]) -> Iterator[Write]:
    columns, rest = [], parts
    if parts[0] == "(" and parts[1] not in ("select", "with", "values", "table", "("):
        columns = _items(parts[1:])
        rest = parts[1 + sum(len(column) + 1 for column in columns) :]
    statement = _items(rest)
    values = []
    if rest[:2] == ["values", "("] and len(_until_clause(statement)) == 1:
        values = _items(rest[2:])
    elif rest[:1] == ["select"] and not any("union" in item for item in statement):
        values = _until_clause(_items(rest[1:]))
    names = [_bare(column[0]).lower() if column else ANY for column in columns]
    names = names or [str(place) for place in range(len(values))] or [ANY]
    if len(values) != len(names) or any(ANY in _sources(value) for value in values):
        # Nothing tells which value goes where.
        names = [ANY if name.isdigit() else name for name in names]
        values = [[ANY, *(part for item in statement for part in (",", *item))]] * len(names)
    for name, value in zip(names, values, strict=True):
        yield Write(table, name, _sources(value), _calls(value), tuple(value))


def _assigned(table: Name | None, items: list[list[str]]) -> Iterator[Write]:
    for item in items:
        if "=" in item[1:]:
            left, (value,) = item[: item.index("=")], _until_clause([item[item.index("=") + 1 :]])
            for column in filter(_is_word, left) if left[:1] == ["("] else left[:1]:
                yield Write(table, _bare(column).lower(), _sources(value), _calls(value), tuple(value))


def _aliases(parts: list[str]) -> Iterator[Alias]:
    start = 0
    for at, part in enumerate(parts[:-4]):
        before, after = parts[at - 1], parts[at + 1]
        start = at + 1 if part == ";" else start
        if part in ("select", "returning"):
            yield from _result_columns(parts[at + 1 :])
        elif _is_word(part) and after == "(":
            items = _items(parts[at + 2 :])
            end = at + 2 + sum(len(item) + 1 for item in items)
            yield _alias(f"{_bare(part)}(…)", parts[at + 2 : end])
            names = [item[0] for item in items if item]
            if before == "table":
                places = (
                    frozenset({f"{_bare(part)}.{one}", f"{_bare(part)}.*"}) for one in range(len(names))
                )
                yield from map(Alias, map(_bare, names), places)
            elif part not in _KEYWORDS | {"values", "using"} and _names_columns(parts, at, end):
                statement = parts[start : parts.index(";", at)]
                yield from (_alias(name, statement) for name in names)
        elif _is_word(part) and before in (*_BEFORE_A_STATEMENT, "declare") and part not in _COMMANDS:
            # As in `v := x`, and `v text DEFAULT x`.
            (value, *_) = _items(parts[at + 1 :])
            is_declared = before in (";", "declare") and ("default" in value or (":", "=") in pairwise(value))
            if is_declared or value[:1] == ["="] or value[:2] == [":", "="]:
                yield _alias(part, value)
        if (part == "into" and before not in ("insert", "merge")) or part in ("for", "foreach"):
            statement = parts[start : parts.index(";", at)]
            for item in _until_clause(_items(parts[at + 1 + (after == "strict") :])):
                yield from (_alias(name, statement) for name in item[:1] if item[1:2] != ["."])
    for write in _writes(parts):
        # The catalog does not follow values through a temporary table.
        is_named = write.column != ANY and not write.column.isdigit()
        name = write.column if is_named or not write.table else f"{write.table.name}.{write.column}"
        yield Alias(name, write.sources | write.calls, write.value)


def _result_columns(parts: list[str]) -> Iterator[Alias]:
    """The first query of a UNION names the columns of all."""
    own = [part if depth or part != "union" else ";" for depth, part in _depths(parts)]
    starts = [0, *(at for at, part in enumerate(own) if part == ";")]
    queries = [_until_clause(_items(own[at + bool(at) :])) for at in starts]
    for items in zip(*queries, strict=False):
        # A CASE is named after its ELSE.
        *value, name = [";", ";", *items[0]][: -1 if items[0][-1:] == ["end"] else None]
        is_named = value[-1] in ("as", "else", "end", ")", "]", "'") or (
            value[-1][-1].isalnum() and value[-1] not in _KEYWORDS
        )
        if _is_word(name) and (is_named or len(items) > 1 or "case" in value or value[-1][0] == '"'):
            yield _alias(name, [part for item in items for part in (",", *item)])


def _names_columns(parts: list[str], at: int, end: int) -> bool:
    """Whether the brackets after a name are those of `WITH x (a, b) AS (…)` or `(…) AS x (a, b)`."""
    is_query = parts[end : end + 1] == ["as"] and parts[end + 1] in ("(", "materialized", "not")
    is_target = "into" in (parts[at - 3], parts[at - 5])
    return is_query or (parts[at - 1] in ("as", ")") and parts[at] not in _COMMANDS and not is_target)


def _alias(name: str, value: list[str]) -> Alias:
    return Alias(_bare(name).lower(), _sources(value) | _calls(value), tuple(value))


def _calls(value: list[str]) -> frozenset[str]:
    return frozenset(f"{_bare(part)}()" for part, after in pairwise(value) if after == "(" and _is_word(part))


def _depths(parts: list[str]) -> Iterator[tuple[int, str]]:
    """Up to the end of the statement, or of the brackets around it."""
    depth = 0
    for part in parts:
        depth -= part in ")]"
        if depth < 0 or (depth, part) == (0, ";"):
            return
        yield depth, part
        depth += part in "(["


def _items(parts: list[str]) -> list[list[str]]:
    items: list[list[str]] = [[]]
    for depth, part in _depths(parts):
        if (depth, part) == (0, ","):
            items.append([])
        else:
            items[-1].append(part)
    return items


def _until_clause(items: list[list[str]]) -> list[list[str]]:
    for number, item in enumerate(items):
        for at, (depth, part) in enumerate(_depths(item)):
            if not depth and part in _AFTER_THE_VALUES and item[at - 1 : at] != ["distinct"]:
                return [*items[:number], item[:at]]
    return items


def _sources(value: list[str]) -> frozenset[str]:
    around = zip([";", *value], value, [*value[1:], ";"], strict=False)
    return frozenset(
        _bare(part).lower()
        for before, part, after in around
        if (_is_word(part) and before not in (":", "as") and after not in ".(" and part not in _KEYWORDS)
        or (part == ANY and before in ";.")
    )
