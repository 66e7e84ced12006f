"""The table file_request_group."""

from collections import deque

import polars as pl

from ftran.store import frames
from ftran.store.database import Connection

GroupCounts = dict[str, list[int]]
"""For each kind of group, how many a file has, and how many of those have no records."""


class GroupWriter:
    """The thread that reads a file may `add`, while the one that has the connection writes."""

    def __init__(self, connection: Connection, file_id: int) -> None:
        self._connection, self._file_id = connection, file_id
        self._waiting: deque[pl.DataFrame] = deque()
        self.add = self._waiting.append
        self.counts: GroupCounts = {}

    def write(self) -> None:
        while self._waiting:
            rows = self._waiting.popleft().with_columns(file_id=self._file_id)
            frames.copy_into(self._connection, "ftran.file_request_group", rows)
            count, empty = self.counts.get(rows["name"][0], (0, 0))
            self.counts[rows["name"][0]] = [count + rows.height, empty + rows["first_record"].null_count()]


def in_words(counts: GroupCounts | None) -> str:
    """Such as "statement 3 (1 without records)". A group's name is the user's, and has no known plural."""
    return ", ".join(
        f"{name} {count:,}" + f" ({empty:,} without records)" * bool(empty)
        for name, (count, empty) in (counts or {}).items()
    )
