"""The service `sql`: its statements, which run where they cannot commit, and its `tangled` query."""

import re
from collections.abc import Iterator
from itertools import product

import polars as pl

from ftran.config.request_type import RequestType
from ftran.config.type_spec import Service
from ftran.errors import Code, FtranError
from ftran.records.columns import RECORD_NO
from ftran.services import child_staging, staging, steps
from ftran.services.plan import Plan
from ftran.services.refusal import FAULTS
from ftran.store import queries
from ftran.store.database import Connection
from ftran.store.frames import quote_text

_TOKEN = re.compile(
    r"""(?P<blank> \s+ | --[^\r\n]* )
      | [eE]' (?: [^'\\] | \\. | '' )*+ '
      | '[^']*' | "[^"]*"
      | (?P<tag> \$ (?: [^\W\d]\w* )? \$ ) .*? (?P=tag)
      | \w[\w$]* | /\* | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")

_CONTROLS_TRANSACTION = re.compile(
    r"(begin|start|commit|end|rollback|abort|savepoint|release)\b", re.IGNORECASE
)

_BEFORE_A_TARGET = ("into", "update", "delete from", "truncate")

_SQL = queries.load(__package__, "script.sql")


def statements(number: int, service: Service, script: str, *, undo: bool) -> list[str]:
    """`undo` says that something before the script may have been written for the records that it fails."""
    *earlier, last = checked_statements(service.file, script)
    result = steps.SQL["script_result"].format(
        number=number,
        statement=quote_text(last),
        widen=steps.SQL["widen"] if service.handles_order else "",
        then=steps.without_found(undo=undo or service.undo),
        misuse=steps.MISUSE,
        refused=quote_text(f"was refused by {service.file}"),
        wrong_columns=quote_text(f"The last statement of {service.file} returns rows that lack record_no."),
        wrong_record=quote_text(f"{service.file} failed a record_no that is not in `records`."),
    )
    return [
        f"ftran_ignored := set_config('ftran.service', '{number}', true);",
        "IF EXISTS (SELECT FROM pg_temp.ftran_records) THEN",
        *(f"EXECUTE {quote_text(part)};" for part in earlier),
        result,
        "END IF;",
        "ftran_ignored := set_config('ftran.service', '0', true);",
    ]


def name_records(connection: Connection, request_type: RequestType) -> None:
    """Give scripts the view `records`, unless it would hide a table of that name from whoever means that."""
    if not _scripts(request_type):
        return
    if table := child_staging.namesake(connection, "records"):
        uses = [
            (file, before)
            for file in _scripts(request_type)
            for before in _uses(request_type, file, "records")
        ]
        may_be_meant = (
            any(before in _BEFORE_A_TARGET for _, before in uses)
            or any(service.kind == "python" for service in request_type.services)
            or connection.execute(_SQL["functions_name_records"]).rowcount
        )
        if may_be_meant and uses:
            raise FtranError(
                Code.SETUP_FAULT,
                f"{uses[0][0]} names records, which is both the file's records and a table.",
                f"Write ftran_records for the file's records, and {table} for the table.",
            )
        if not uses:
            return
    connection.execute("CREATE TEMP VIEW records AS TABLE pg_temp.ftran_records")


def refuse_ambiguous_names(connection: Connection, request_type: RequestType) -> None:
    """Where children and a table have one name, a script must say which it means."""
    for file, child in product(_scripts(request_type), request_type.children):
        name = child.name.lower()
        if _uses(request_type, file, name) and (table := child_staging.namesake(connection, name)):
            raise FtranError(
                Code.SETUP_FAULT,
                f"{file} names {name}, which is both the records' children and a table.",
                f"Write {child_staging.long_name(child)} for the children, and {table} for the table.",
            )


def _scripts(request_type: RequestType) -> list[str]:
    return [file for one in request_type.services for file in (one.file, one.tangled) if file]


def _uses(request_type: RequestType, file: str, name: str) -> list[str]:
    """What precedes each use of the name without a schema, in a DO block too."""
    words = ["", "", *_words(request_type.source.files[file]), ""]
    places = (at for at, word in enumerate(words) if word == name)
    bare = (at for at in places if words[at - 1] not in (".", "as") and words[at + 1] != ".")
    return ["delete from" if words[at - 2 : at] == ["delete", "from"] else words[at - 1] for at in bare]


def _words(script: str) -> Iterator[str]:
    for token in tokens(script):
        if tag := token["tag"]:
            yield from _words(token[0][len(tag) : -len(tag)])
        else:
            yield token[0].strip('"').lower()


def makes_tables(script: str) -> bool:
    return bool(re.search(r"\b(temp|temporary)\b", script, re.IGNORECASE))


def tangled_query(request_type: RequestType) -> str | None:
    """The file of the query that names the records whose fate may depend on records of other keys."""
    return next((service.tangled for service in request_type.services if service.tangled), None)


def split_dependent(
    connection: Connection, plan: Plan, valid: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The independent records, and the dependent ones: those that the query names, and all of their keys."""
    if valid.is_empty():
        return valid, valid
    numbers = named_as_dependent(connection, plan, valid)
    keys = valid.select(plan.order.key.hash()).to_series()
    is_dependent = keys.is_in(keys.filter(valid[RECORD_NO].is_in(numbers.implode())).implode())
    return valid.filter(~is_dependent), valid.filter(is_dependent)


def named_as_dependent(connection: Connection, plan: Plan, valid: pl.DataFrame) -> pl.Series:
    """The record numbers that the query returns. It is sent only the fields that it mentions."""
    file = str(tangled_query(plan.request_type))
    text = plan.request_type.source.files[file]
    *preparations, query = checked_statements(file, text)
    words = {*re.findall(r"\w+", text.lower())}
    used = [field.name for field in plan.request_type.fields if field.name.lower() in words]
    with connection.transaction(force_rollback=True):
        staging.load_plainly(connection, valid.select(RECORD_NO, *used))
        for child in plan.request_type.children:
            if words & {child.name.lower(), child_staging.long_name(child)}:
                child_staging.load_plainly(connection, valid, child)
        connection.execute(_SQL["function"])
        ((numbers,),) = connection.execute(_SQL["call"], [preparations, query, [*FAULTS]], prepare=False)
    return pl.Series(numbers, dtype=valid[RECORD_NO].dtype)


def checked_statements(file: str, script: str) -> list[str]:
    found = split_statements(script)
    if not found:
        raise FtranError(Code.SETUP_FAULT, f"{file} holds no statement.", "Write the SQL in it.")
    for control in filter(None, map(_CONTROLS_TRANSACTION.match, found)):
        raise FtranError(
            Code.SETUP_FAULT,
            f"{file} has {control[0].upper()}, but SQL that ftran runs cannot commit or roll back.",
            "Take it out: ftran commits this work together with its own record of it.",
        )
    return found


def split_statements(script: str) -> list[str]:
    """By PostgreSQL's own rules for quotes and comments. Each starts with its first word, and has no `;`.

    General SQL splitters read a backslash and # as MySQL does, and would join two statements.
    """
    statements, start = [], None
    for token in tokens(script):
        if token[0] != ";":
            start = token.start() if start is None else start
        elif start is not None:
            statements.append(script[start : token.start()])
            start = None
    return statements if start is None else [*statements, script[start:]]


def tokens(script: str) -> Iterator[re.Match[str]]:
    position = 0
    while token := _TOKEN.match(script, position):
        position = token.end()
        if token[0] == "/*" and (end := _end_of_comment(script, token.start())):
            position = end
        elif not token["blank"]:
            yield token


def _end_of_comment(script: str, start: int) -> int | None:
    depth = 0
    for mark in _COMMENT_MARK.finditer(script, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return None
