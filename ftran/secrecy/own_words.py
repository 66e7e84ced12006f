"""Cuts a script's message to the words that the script itself has, since any other may be from a row.

The function ftran.in_own_words does the same in the database.
"""

import re
from collections.abc import Container

_BETWEEN = " \t\r\n.,;:!?()\"'/="
_WORD = re.compile(f"[^{_BETWEEN}]+")
_NUMBER_IN_A_PHRASE = re.compile(r"(?<=[a-z] )[0-9]+(?= [a-z]|['\"])")
_ROW_NUMBER = re.compile("[0-9]{1,5}")
_LEFT_OUT = "…"


def of_value(text: str) -> list[str]:
    return _WORD.findall(text)


def of_source(text: str) -> frozenset[str]:
    """A number counts only inside a phrase: most in a script are no part of a message."""
    words = of_value(re.sub(r"%s|[{}|]", " ", text))
    return frozenset([word for word in words if not word.isdigit()] + _NUMBER_IN_A_PHRASE.findall(text))


def cut(message: str, known: Container[str], *, keeps_row_numbers: bool) -> str | None:
    """With one mark for each run of other words. None if no word is left."""
    told, end, is_cut, has_any = "", 0, False, False
    for found in _WORD.finditer(message):
        word, gap, end = found[0], message[end : found.start()], found.end()
        if word in known or (keeps_row_numbers and _ROW_NUMBER.fullmatch(word)):
            told, is_cut, has_any = told + gap + word, False, True
        elif not is_cut:
            told, is_cut = told + gap + _LEFT_OUT, True
    return told + message[end:] if has_any else None
