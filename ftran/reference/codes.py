"""The reference of exit and error codes, from their enums."""

from collections.abc import Callable
from enum import Enum
from typing import TypeVar

from ftran.errors import USUAL_HTTP_STATUS, Code, ExitCode, RecordCode
from ftran.reference import docstrings
from ftran.reference.topics import Term, Topic

_E = TypeVar("_E", bound=Enum)

_INTRODUCTION = (
    "Every error has a fixed code, a message with the facts, and a `HINT:` line with the next step. "
    "`ftran help CODE` shows any entry of this page, as in `ftran help ID_REUSED` or `ftran help 3`.",
    'The API returns an error as `{"code": "...", "message": "...", "hint": "..."}`, with HTTP status '
    f"{USUAL_HTTP_STATUS} unless another is given here.",
)


def page() -> Topic:
    topics = (
        _listing("Exit codes", ExitCode, lambda _: "", "exit"),
        _listing("Error codes", Code, _consequences, "error"),
        _listing("Record error codes", RecordCode, lambda _: "", "record error"),
    )
    return Topic("Exit and error codes", _INTRODUCTION, topics=topics, paths=("errors",))


def _listing(title: str, codes: type[_E], facts: Callable[[_E], str], kind: str) -> Topic:
    texts = docstrings.of_attributes(codes)
    terms = tuple(
        Term(str(code.value), facts(code), texts.get(code.name, ""), (f"{kind} {code.value}",))
        for code in sorted(codes, key=lambda code: code.value)
    )
    return Topic(title, (docstrings.of_class(codes),), terms, paths=(f"{kind.replace(' ', '-')}-codes",))


def _consequences(code: Code) -> str:
    http = f"HTTP {code.http_status}" * (code.http_status != USUAL_HTTP_STATUS)
    return "; ".join(
        filter(None, (f"exit {code.exit}", code.file_status and f"file {code.file_status}", http))
    )
