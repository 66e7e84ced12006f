"""Names that are safe as a request type's code, as fields, and unquoted in SQL."""

import re
import unicodedata

_MAX_BYTES = 52  # PostgreSQL keeps 63, and a suffix may follow.

# PostgreSQL's reserved words and system columns, and ftran's own names.
_RESERVED_WORDS = """
    all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate
    collation column concurrently constraint create cross current_catalog current_date current_role
    current_schema current_time current_timestamp current_user default deferrable desc distinct do else end
    except false fetch for foreign freeze from full grant group having ilike in initially inner intersect into
    is isnull join lateral leading left like limit localtime localtimestamp natural not notnull null offset on
    only or order outer overlaps placing primary references returning right select session_user similar some
    symmetric system_user table tablesample then to trailing true union unique user using variadic verbose
    when where window with
    cmax cmin ctid tableoid xmax xmin
    payload record_no records
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())
_UNACCENTED = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "'": "", "\u2019": ""})


def code_of(stem: str) -> str:
    """PAY_2026-04-12_003 is PAY."""
    stem = re.sub(r"(?<=[0-9])T(?=[0-9])|(?<=[0-9]{4})Z\b", "_", stem)
    words = [re.sub("^[0-9]{4,}|[0-9]{2,}$", "", word) for word in _words(stem).split("_")]
    code = "_".join(word for word in words if word.isascii() and not re.fullmatch("v?[0-9]*", word))
    return code[:_MAX_BYTES].upper() or "FEED"


def table_name(code: str) -> str:
    name = _safe(code, "feed")
    return f"{name}_feed" if name in _RESERVED or name.startswith("pg_") else name


def field_names(labels: list[str], numbers: list[int]) -> list[str]:
    """A distinct name for each label. One with no letters or digits is named by its number."""
    names: dict[str, None] = {}
    for label, number in zip(labels, numbers, strict=True):
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label).replace("%", " percent ").replace("#", " no ")
        stem = _safe(spaced, "column") or f"column_{number}"
        name = stem = f"{stem}_value" if stem in _RESERVED else stem
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{stem}_{repeat}"
        names[name] = None
    return list(names)


def _safe(text: str, prefix: str) -> str:
    name = _words(text)
    name = f"{prefix}_{name}" if name[:1].isdigit() else name
    return name.encode()[:_MAX_BYTES].decode(errors="ignore").rstrip("_")


def _words(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text).casefold().translate(_UNACCENTED)
    letters = unicodedata.normalize("NFC", re.sub("(?<=[a-z])[\u0300-\u036f]+", "", apart))
    return "_".join(re.findall(r"[^\W_]+", letters))
