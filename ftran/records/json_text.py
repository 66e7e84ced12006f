"""JSON text, built for a whole frame at once."""

import json
from collections.abc import Collection

import polars as pl

_SPECIAL = r'[\x00-\x1f"\\]'
_RAW = [*map(chr, range(32)), '"', "\\"]
_ESCAPED = [json.dumps(character)[1:-1] for character in _RAW]
_ORDINARY = bytes(byte for byte in range(256) if chr(byte) not in _RAW)


def escaped(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(_RAW, _ESCAPED)


def quoted(text: pl.Expr) -> pl.Expr:
    """A JSON string; null stays null."""
    return '"' + escaped(text) + '"'


def array_of(texts: pl.DataFrame) -> pl.Series:
    """Each row as an array of strings, in which null is ""."""
    arrays = _joined(texts, ())
    # Text seldom needs escaping, and counting bytes shows that four times as fast as a pattern does.
    special = arrays.str.join().cast(pl.Binary).item().translate(None, _ORDINARY)
    if len(special) == 2 * texts.width * texts.height:
        return arrays
    found = texts.select(pl.all().str.contains(_SPECIAL).any()).row(0, named=True)
    return _joined(texts, [name for name in texts.columns if found[name]])


def _joined(texts: pl.DataFrame, to_escape: Collection[str]) -> pl.Series:
    items = [
        (escaped(pl.col(name)) if name in to_escape else pl.col(name)).fill_null("") for name in texts.columns
    ]
    return texts.select(pl.format('["' + '","'.join(["{}"] * len(items)) + '"]', *items)).to_series()


def object_of(members: dict[str, pl.Expr]) -> pl.Expr:
    """An object of strings and nulls."""
    pairs = [
        json.dumps(key, ensure_ascii=False) + ":" + quoted(text).fill_null("null")
        for key, text in members.items()
    ]
    return "{" + pl.concat_str(pairs, separator=",") + "}"
