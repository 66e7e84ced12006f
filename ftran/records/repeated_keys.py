"""Finds a key that comes twice in JSON or in an hstore. Their columns would keep one of its values."""

import json
import re
from typing import Any

import polars as pl

_WORD = r'\s*(?:"(?:[^"\\]|\\.?)*+"?|(?:[^\s{ends}\\]|\\.?)*+)\s*'
# It always matches, so a malformed value takes no longer than a sound one.
_PAIR = re.compile(f"({_WORD.format(ends='=')})(?:=>?)?{_WORD.format(ends=',')},?", re.DOTALL)


class _RepeatedError(Exception):
    pass


def in_json(texts: pl.Series) -> pl.Series:
    # Written anew, JSON has lost its repeated keys, and their quotes with them. Only such texts are read.
    anew = texts.str.json_path_match("$")
    quotes, quotes_anew = (one.str.count_matches('"', literal=True) for one in (texts, anew))
    is_sound = (quotes == quotes_anew) & ~texts.str.contains("\\u0022", literal=True)
    doubtful = (texts.is_not_null() & ~is_sound.fill_null(False)).arg_true()
    repeats = pl.Series([_repeats_in_json(text) for text in texts.gather(doubtful)], dtype=pl.Boolean)
    return pl.repeat(False, len(texts), eager=True).scatter(doubtful, repeats)


def in_hstore(texts: pl.Series) -> pl.Series:
    keys = (
        [re.sub(r'\\(.)|"', r"\1", key.strip()) for key in _PAIR.findall(text or "") if key] for text in texts
    )
    return pl.Series([len({*some}) < len(some) for some in keys], dtype=pl.Boolean)


def _repeats_in_json(text: str) -> bool:
    try:
        json.loads(text, object_pairs_hook=_refuse_repeats, parse_int=str, parse_float=str)
    except (_RepeatedError, RecursionError):
        return True
    except ValueError:
        pass  # The database says what is wrong with it.
    return False


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _RepeatedError
