"""Takes an entity's values out of whatever may quote them: causes, messages, previews and the outbox."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from ftran.features.erase.erased import SQL
from ftran.store.database import Connection

ERASED = "[erased]"

_TELLING_LENGTH = 4
_COMMON = re.compile(r"[-+]?[0-9]{1,5}|true|false|null", re.IGNORECASE)
_ROWS_AT_ONCE = 5000

_FREE_TEXT = ("message", "error_message", "detail", "lines", "causes", "reason", "before", "after")
"""The keys under which a JSON document may quote a value."""


def is_telling(text: str) -> bool:
    """A short text, or a number of fewer than six digits, stands in many places that are not about it."""
    return len(text) >= _TELLING_LENGTH and not _COMMON.fullmatch(text)


def as_word(texts: Iterable[str]) -> str:
    """A pattern for polars: any of them, other than inside a longer word."""
    return rf"(?:^|\W)(?:{'|'.join(pl.escape_regex(text) for text in texts)})(?:\W|$)"


class Redactor:
    def __init__(self, connection: Connection, codes: Collection[str], values: Iterable[str]) -> None:
        self._connection, self._codes = connection, codes
        self._values = set(filter(is_telling, (*values, *codes)))
        # PostgreSQL quotes the first 64 bytes of each value of a failing row.
        self._values |= {text.encode()[:64].decode(errors="ignore") for text in self._values}
        self._spellings = {
            spelled: text
            for text in (*self._values, *codes)
            for spelled in (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
        }

    def redact(self, records: Mapping[int, Collection[int]]) -> int:
        """`records` are the entity's, by file. Returns how many rows changed."""
        changed = sum(self._causes())
        for table, column, kind in self._connection.execute(SQL["messages"]).fetchall():
            query = f"SELECT DISTINCT {column}::text FROM ftran.{table} WHERE {column} IS NOT NULL"
            for (text,), met in self._rows(query):
                if kind == "text":
                    changed += self._set(
                        table, column, text, column, text, self._without(text, met & self._values)
                    )
                else:
                    document = self._within(json.loads(text), met, all_free=True)
                    changed += self._set_json(table, f"{column}::text", text, column, text, document, set())
        for (hold_id, file_id, text), met in self._rows(SQL["previews"], every=True):
            preview = json.loads(text)
            for table in preview.get("tables", ()):
                if examples := table.get("examples"):
                    table["examples"] = [
                        one for one in examples if not (file_id in records or self._is_about(one))
                    ]
            changed += self._set_json("file_hold", "hold_id", hold_id, "preview", text, preview, met)
        for (event_id, file_id, text), met in self._rows(SQL["events"], every=True):
            facts = json.loads(text)
            for error in facts.get("errors", ()):
                if error.get("record_no") in records.get(file_id, ()):
                    error |= {"value": None, "message": ERASED}
            changed += self._set_json("outbox_event", "event_id", event_id, "facts", text, facts, met)
        for (action_id, text), met in self._rows("SELECT action_id, facts::text FROM ftran.action_log"):
            facts = json.loads(text)
            facts |= {"code": ERASED} if facts.get("code") in self._codes else {}
            changed += self._set_json("action_log", "action_id", action_id, "facts", text, facts, met)
        return changed

    def _causes(self) -> Iterator[int]:
        """Of other records. Words that name the entity may quote anything of it, so they go whole."""
        for (file_id, record_no, message, errors), met in self._rows(SQL["causes"], last=2):
            causes, said = json.loads(errors), message
            for cause in (one for one in causes if one["detail"]):
                is_named = self._without(cause["detail"], met & {*self._codes}) != cause["detail"]
                detail = ERASED if is_named and met & self._values else self._without(cause["detail"], met)
                said, cause["detail"] = said.replace(cause["detail"], detail), detail
            if said != message:
                text = json.dumps(causes, ensure_ascii=False, separators=(",", ":"))
                yield self._connection.execute(SQL["set_cause"], [said, text, file_id, record_no]).rowcount

    def _rows(self, query: str, *, last: int = 1, every: bool = False) -> Iterator[tuple[Any, set[str]]]:
        """The rows whose last columns have any of the texts, each with those. One pass finds them all."""
        spellings = list(self._spellings)
        with self._connection.cursor("ftran_quotes") as cursor:
            cursor.execute(query)
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                texts = pl.Series(["\n".join(filter(None, row[-last:])) for row in rows], dtype=pl.String)
                hits = pl.select(pl.lit(texts).str.extract_many(spellings, overlapping=True)).to_series()
                for row, found in zip(rows, hits.to_list(), strict=True):
                    if found or every:
                        yield row, {self._spellings[one] for one in found}

    def _without(self, text: str, met: set[str]) -> str:
        for one in sorted(met, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(one)}(?!\w)", ERASED, text)
        return text

    def _is_about(self, example: dict[str, Any]) -> bool:
        cells = (*example["key"], *example["values"])
        return any(cell[side] in self._codes for cell in cells for side in ("before", "after"))

    def _within(self, node: Any, met: set[str], *, is_free: bool = False, all_free: bool = False) -> Any:
        if all_free and isinstance(node, str) and node in self._codes:
            return ERASED
        if isinstance(node, dict):
            return {
                name: self._within(one, met, is_free=name in _FREE_TEXT, all_free=all_free)
                for name, one in node.items()
            }
        if isinstance(node, list):
            return [self._within(one, met, is_free=is_free, all_free=all_free) for one in node]
        return (
            self._without(node, met & self._values)
            if (is_free or all_free) and isinstance(node, str)
            else node
        )

    def _set_json(
        self, table: str, key: str, place: object, column: str, old: str, document: Any, met: set[str]
    ) -> int:
        return self._set(
            table, key, place, column, json.dumps(json.loads(old)), json.dumps(self._within(document, met))
        )

    def _set(self, table: str, key: str, place: object, column: str, old: str, new: str) -> int:
        statement = f"UPDATE ftran.{table} SET {column} = %s WHERE {key} = %s"
        return self._connection.execute(statement, [new, place]).rowcount if new != old else 0
