"""Cuts SQL into statements by PostgreSQL's own rules for quotes and comments.

General SQL splitters read '\\' and # as MySQL does, and would join a script's last statement to another.
"""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""(?P<blank> \s+ | --[^\r\n]* )
      | [eE]' (?: [^'\\] | \\. | '' )*+ '
      | '[^']*' | "[^"]*"
      | (?P<tag> \$ (?: [^\W\d]\w* )? \$ ) .*? (?P=tag)
      | \w[\w$]* | /\* | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


def split(script: str) -> list[str]:
    """Each statement starts with its first word, and has no semicolon after it."""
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
