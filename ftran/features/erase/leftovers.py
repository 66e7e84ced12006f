"""Finds an entity's code where nothing shows that it stands for the entity, such as inside a note."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

import polars as pl

from ftran.features.erase.erased import SQL
from ftran.features.erase.quotes import ERASED, as_word, is_telling
from ftran.features.history.events import Position
from ftran.store import frames
from ftran.store.database import Connection
from ftran.store.frames import quote_name


def _word(code: str) -> str:
    """A pattern for PostgreSQL. In JSON, the code may follow an escape such as that of a line end."""
    return rf"(?:(?<!\w)|(?<=\\[nrt])){re.escape(code)}(?!\w)"


def in_history(
    connection: Connection, codes: Collection[str]
) -> Iterator[tuple[Position, int, str, str, int | None]]:
    """Each change that has one as a word: with the column's place, the table, the column and the file."""
    for code in filter(is_telling, codes):
        rows = connection.execute(SQL["in_history"], {"code": code, "word": _word(code)})
        for set_id, row_no, place, table, column, file_id in rows:
            yield Position(set_id, row_no), place, table, column, file_id


def clear_in_history(
    connection: Connection, codes: Collection[str], place: int, rows: dict[str, list[int]]
) -> None:
    for code in filter(is_telling, codes):
        connection.execute(SQL["blank_words"], rows | {"place": place, "word": _word(code), "erased": ERASED})


def elsewhere(connection: Connection, codes: Collection[str]) -> dict[str, int]:
    """By table and column, ftran's rows that have one, other than in history and records' values."""
    found: Counter[str] = Counter()
    if not (telling := list(filter(is_telling, codes))):
        return {}
    # LIKE is far quicker, and spares nearly all rows the pattern.
    parts = ["%" + re.sub(r"[\\%_]", r"\\\g<0>", code) + "%" for code in telling]
    words = {"parts": parts, "word": "|".join(map(_word, telling))}
    count_of = "count(*) FILTER (WHERE {0}::text LIKE ANY(%(parts)s) AND {0}::text ~ %(word)s)"
    for table, columns in connection.execute(SQL["texts"]).fetchall():
        counts = ", ".join(count_of.format(quote_name(one)) for one in columns)
        (row,) = connection.execute(f"SELECT {counts} FROM ftran.{quote_name(table)}", words)
        found.update({f"{table}.{name}": count for name, count in zip(columns, row, strict=True)})
    with connection.transaction(), connection.cursor("ftran_lines", binary=True) as cursor:
        cursor.itersize = 16
        for (block,) in cursor.execute("SELECT block FROM ftran.file_request_lines"):
            has_it = pl.any_horizontal(pl.col(pl.String).str.contains(as_word(telling)))
            found["file_request_lines.block"] += frames.unpack(block).select(has_it.sum()).item()
    return dict(sorted((+found).items()))
