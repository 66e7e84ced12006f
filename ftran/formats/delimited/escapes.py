"""Escapes and delimiters of several characters, which neither polars' reader nor its patterns can take.

While a row is split, each is masked: the delimiter by one character, and whatever an escape keeps from being
a mark by characters that are none.
"""

from string import punctuation
from typing import TypeVar

import polars as pl

Texts = TypeVar("Texts", pl.Expr, pl.Series)

_LETTERS = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "Z": "\x1a"}
_CONTROLS = [chr(code) for code in range(0x0E, 0x1A)]
_PRIVATE_USE = 0xE000


def in_pattern(characters: str) -> str:
    return "".join(rf"\U{ord(character):08x}" for character in characters)


class Escapes:
    """As MySQL and PostgreSQL write text."""

    def __init__(self, escape: str, delimiter: str, quote: str) -> None:
        literal = f"{punctuation} \t\r\n{escape}{delimiter[0]}{quote}"
        meanings = _LETTERS | {character: character for character in literal}
        self._values = {escape + after: meaning for after, meaning in meanings.items()}
        self._null = escape + "N"
        self.marks = {mark: escape + mark for mark in escape + delimiter + quote if mark in literal}
        """Each character that means something in a row, as it is written where it does not."""
        self._written = {_LETTERS[letter]: escape + letter for letter in "0nr"} | self.marks
        e = in_pattern(escape)
        self._known = rf"\A(?:(?:[^{e}]|{e}[{in_pattern(''.join(meanings))}])*|\s*{e}N\s*)\z"
        self.continues = rf"(?:\A|[^{e}])(?:{e}{e})*{e}\z"
        """A line whose end is escaped."""

    def value(self, cell: pl.Expr) -> pl.Expr:
        return pl.when(cell.str.strip_chars() != self._null).then(cell.str.replace_many(self._values))

    def are_unknown(self, cell: pl.Expr) -> pl.Expr:
        return ~cell.str.contains(self._known)

    def written(self, value: pl.Expr) -> pl.Expr:
        return value.str.replace_many(self._written)


class Masks:
    def __init__(self, delimiter: str, quote: str, escapes: Escapes | None) -> None:
        hidden = [*escapes.marks.values(), "\r", "\n"] if escapes else []
        used = "".join([delimiter, quote, *hidden])
        single, shift, *_ = (control for control in _CONTROLS if control not in used)
        is_long = len(delimiter) > 1
        self.delimiter = single if is_long else delimiter
        """The one character between the cells of a masked row."""
        # The masks' own characters are masked too, so that no text is taken for one.
        hidden += [single, shift] if is_long or escapes else []
        self._masks = {text: shift + chr(_PRIVATE_USE + index) for index, text in enumerate(hidden)}
        self._masks |= {delimiter: single} if is_long else {}
        self._texts = {mask: text for text, mask in self._masks.items()}
        self.overlaps = [
            single + delimiter[length:]
            for length in range(1, len(delimiter))
            if delimiter.endswith(delimiter[:length])
        ]
        """What a masked row has where the delimiter could as well start later, as || could in a|||b."""

    def __bool__(self) -> bool:
        return bool(self._masks)

    def on(self, texts: Texts) -> Texts:
        return texts.str.replace_many(self._masks) if self else texts

    def off(self, texts: Texts) -> Texts:
        return texts.str.replace_many(self._texts) if self else texts
