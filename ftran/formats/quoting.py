"""The grammar of a delimited row, as patterns for polars."""

import polars as pl


class Grammar:
    """A quote opens a cell only at the cell's start, spaces aside. Elsewhere it is a character."""

    def __init__(self, delimiter: str, quote: str) -> None:
        self.delimiter, self.quote = delimiter, quote
        self._d = d = _escaped(delimiter)
        # With quoting off, the quote is a line feed, which no line holds.
        self._q = q = _escaped(quote or "\n")
        spaces = "".join(_escaped(space) for space in " \t\xa0" if space not in (delimiter, quote))
        inside = f"(?:[^{q}]|{q}{q})*"
        opened = f"[{spaces}]*{q}{inside}"
        bare = f"[{spaces}]*(?:[^{q}{d}{spaces}][^{d}]*)?"
        self._quoted = f"{opened}{q}[{spaces}]*"
        self._strict_cell = f"(?:[^{q}{d}]*|{q}{inside}{q})"
        sound_cell = f"(?:{self._quoted}|{bare})"
        any_cell = f"(?:{opened}{q}(?:[^{q}{d}][^{d}]*)?|{bare})"

        self.cell = any_cell + d
        """Each cell of a row to which a delimiter was added."""
        self.sound = rf"\A{sound_cell}(?:{d}{sound_cell})*\z"
        """A row with nothing but spaces after each closing quote."""
        self.opens = rf"\A(?:{self.cell})*{opened}\z"
        """A line that ends inside quotes."""
        self.closes_badly = rf"\A{inside}{q}(?:[^{q}{d}{spaces}]|[{spaces}]+[^{d}{spaces}])"
        """A line that starts inside quotes, and has text right after the closing one."""

    def strict(self, width: int) -> str:
        """A row of that many cells in RFC 4180's form, which polars' reader takes as written."""
        return rf"\A{self._strict_cell}(?:{self._d}{self._strict_cell}){{{width - 1}}}\z"

    def cells(self, rows: pl.Series) -> pl.Series:
        """Each row's cells as written, each with a delimiter after it."""
        return (rows + self.delimiter).str.extract_all(self.cell)

    def unquoted(self, written: pl.Expr) -> pl.Expr:
        """The value of one of `cells`."""
        text = written.str.strip_suffix(self.delimiter)
        if not self.quote:
            return text
        inside = text.str.strip_chars(" \t\xa0".replace(self.quote, ""))
        inside = inside.str.strip_prefix(self.quote).str.strip_suffix(self.quote)
        value = inside.str.replace_all(self.quote * 2, self.quote, literal=True)
        return pl.when(text.str.contains(rf"\A{self._quoted}\z")).then(value).otherwise(text)

    def quoted(self, value: pl.Expr, *, always: bool = False) -> pl.Expr:
        """A value as a cell."""
        value = value.fill_null("")
        if not self.quote:
            return value
        doubled = value.str.replace_all(self.quote, self.quote * 2, literal=True)
        needed = value.str.contains(rf"[{self._q}{self._d}\r\n]") | always
        return pl.when(needed).then(pl.lit(self.quote) + doubled + self.quote).otherwise(value)


def _escaped(character: str) -> str:
    return rf"\U{ord(character):08x}"
